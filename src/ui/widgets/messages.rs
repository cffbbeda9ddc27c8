//! Problems, hints, and the look of a level.

use attnscope::Level;
use attnscope::Severity;
use attnscope::internal::language::t;
use attnscope::internal::page::{Action, Place, State};
use leptos::prelude::*;

use crate::app::App;

pub fn hint(text: impl Into<String>) -> AnyView {
    view! { <p class="hint">{text.into()}</p> }.into_any()
}

/// The problem at one place, if there is one.
pub fn problem(app: App, place: Place) -> AnyView {
    let message = app.watch(move |state| state.problem_at(place));
    (move || message.get().map(|message| alert(app, place, message))).into_any()
}

/// The problems whose place is not on screen. They stay in sight however far the page is scrolled.
pub fn general_problems(app: App, list: fn(&State) -> Vec<(Place, String)>) -> impl IntoView {
    let problems = app.watch(list);
    move || {
        let alerts: Vec<AnyView> =
            problems.get().into_iter().map(|(place, message)| alert(app, place, message)).collect();
        (!alerts.is_empty()).then(|| view! { <div class="stack general">{alerts}</div> })
    }
}

fn alert(app: App, place: Place, message: String) -> AnyView {
    let element = NodeRef::<leptos::html::Div>::new();
    // These follow a click or a drop, which may have been far from here. The others may follow a key being typed.
    if matches!(place, Place::Files | Place::Media | Place::Training) {
        element.on_load(|element| request_animation_frame(move || crate::browser::scroll_to(&element)));
    }
    let dismiss = view! { <button class="quiet" aria-label=t("Dismiss") on:click=move |_| app.send(Action::Dismiss(place))>"✕"</button> };
    view! { <div class="problem" node_ref=element><p role="alert">{message}</p>{place.can_be_dismissed().then_some(dismiss)}</div> }
        .into_any()
}

/// A mistake and its cure, as lines of PyTorch.
pub fn code_fix(wrong: impl Into<String>, right: impl Into<String>) -> AnyView {
    view! {
        <dl class="fix">
            <div class="error"><dt>{t("Wrong")}</dt><dd><code>{wrong.into()}</code></dd></div>
            <div class="healthy"><dt>{t("Right")}</dt><dd><code>{right.into()}</code></dd></div>
        </dl>
    }
    .into_any()
}

/// A class that sets the colour, and a sign, so that colour alone never carries a level.
#[derive(Clone, Copy)]
pub struct Look {
    pub class: &'static str,
    pub sign: &'static str,
}

impl Look {
    pub const WAITING: Self = Self { class: "note", sign: "…" };

    pub fn of_level(level: Level) -> Self {
        match level {
            Level::Ok => Self { class: "healthy", sign: "✓" },
            Level::Warning => Self { class: "warning", sign: "!" },
            _ => Self { class: "error", sign: "✕" },
        }
    }

    pub fn of_severity(severity: Severity) -> Self {
        match severity {
            Severity::Error => Self::of_level(Level::Error),
            Severity::Warning => Self::of_level(Level::Warning),
            _ => Self { class: "note", sign: "i" },
        }
    }
}
