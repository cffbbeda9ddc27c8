//! One view by itself, in a frame on another page. It neither reads nor writes what the visitor has stored.

use attnscope::internal::language::t;
use attnscope::internal::page::{State, View};
use leptos::prelude::*;
use strum::{EnumString, VariantArray};

use crate::app::{App, SELECTION};
use crate::host::address;
use crate::widgets::{Look, general_problems, memo, switch};
use crate::{detail, grid, sidebar, verdict};

#[derive(Debug, Clone, Copy, PartialEq, EnumString, VariantArray)]
#[strum(ascii_case_insensitive)]
pub enum Embedded {
    Heatmap,
    Grid,
    Steps,
    Sweep,
}

impl std::fmt::Display for Embedded {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Heatmap => t("Heatmap"),
            Self::Grid => t("Grid"),
            Self::Steps => t("Steps"),
            Self::Sweep => t("Sweep"),
        })
    }
}

/// The value of `embed` in the address, before the "#".
pub fn asked() -> Option<String> {
    crate::browser::query("embed")
}

impl Embedded {
    /// The HTML that shows this view of a link.
    pub fn frame(self, fragment: &str) -> String {
        let mut query = format!("?embed={self:?}").to_lowercase();
        let code = crate::language::spoken().code;
        if code != crate::language::ENGLISH {
            query += &format!("&lang={code}");
        }
        let source = address::of_site(&query, fragment);
        let source = source.replace('&', "&amp;");
        format!(
            r#"<iframe src="{source}" width="760" height="520" title="attnscope: {self}" style="border: 0"></iframe>"#
        )
    }

    fn view(self) -> View {
        match self {
            Self::Heatmap | Self::Grid => View::Heatmap,
            Self::Steps => View::Steps,
            Self::Sweep => View::Sweep,
        }
    }
}

pub fn page(app: App, name: &str) -> AnyView {
    let Ok(embedded) = name.parse::<Embedded>() else {
        let message = t!("“{name}” cannot be embedded. The views are heatmap, grid, steps and sweep.", name);
        return view! { <main class="embed"><p class="problem" role="alert">{message}</p>{footer(app)}</main> }
            .into_any();
    };
    // A link brings a view of its own, and may do so late.
    let view = app.watch(|state| state.tabs.work().selection.view);
    Effect::new(move || {
        if view.get() != embedded.view() {
            app.edit(SELECTION, |selection| selection.view = embedded.view());
        }
    });
    let content = move |missing| match missing {
        Some(text) => view! { <p class="empty" role="status">{text}</p> }.into_any(),
        None if embedded == Embedded::Grid => grid::grid(app).into_any(),
        None => detail::detail(app).into_any(),
    };
    let is_old = app.watch(State::is_old);
    view! {
        <main class="embed" class:old=is_old>
            <h1 class="unseen">"attnscope: "{embedded.to_string()}</h1>
            {general_problems(app, State::problems_without_controls)}
            {sidebar::hub::offer(app)}
            {switch(app.watch(State::what_is_missing), content)}
            {footer(app)}
        </main>
    }
    .into_any()
}

fn footer(app: App) -> impl IntoView {
    let link = app.watch(|state| address::of_site("", &state.fragment()));
    let verdict = app.watch(|state| state.verdict().filter(|_| state.what_is_missing().is_none()));
    let headline = memo(move || verdict.read().as_ref().map(|verdict| (verdict.level, verdict::headline(verdict))));
    let answer = move || {
        let (level, headline) = headline.get()?;
        let Look { class, sign } = Look::of_level(level);
        let name = move || app.shown.get().map(|shown| shown.name());
        Some(view! {
            <span class=format!("sign {class}") aria-hidden="true">{sign}</span>
            <b>{headline}</b>
            <span class="hint grow">{name}</span>
        })
    };
    view! {
        <footer class="row">
            {answer}
            {sidebar::stage::progress(app)}
            <a href=link target="_blank" rel="noopener">{t("Open in attnscope")}</a>
        </footer>
    }
}
