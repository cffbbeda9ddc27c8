//! The switch between the untrained encoder, the trained one, and one with a bug.

use attnscope::internal::language::t;
use attnscope::internal::page::{Action, Stage, State, TrainingAction};
use leptos::prelude::*;
use strum::VariantArray;

use crate::app::App;
use crate::widgets::{action_button, when};

pub fn stages(app: App) -> impl IntoView {
    let chosen = app.watch(State::stage);
    let choice = move |&stage: &Stage| {
        view! {
            <button aria-pressed=move || (chosen.get() == stage).to_string() on:click=move |_| app.send(Action::SetStage(stage))>
                {stage.to_string()}
            </button>
        }
    };
    let has_curves = app.watch(|state| state.tabs.trained().is_some());
    let curves = move || {
        view! {
            <div on:click=|_| crate::browser::reveal(".panels .tabs")>
                {action_button(app, t("See how it trained"), "link", Action::Training(TrainingAction::OpenPanel))}
            </div>
        }
    };
    view! {
        <div class="tabs stages" role="group" aria-label=t("The encoder is")>{Stage::VARIANTS.iter().map(choice).collect_view()}</div>
        {progress(app)}
        {when(move || has_curves.get() && app.is_plain.get(), curves)}
    }
}

pub fn progress(app: App) -> impl IntoView {
    let steps = app.watch(State::training_steps);
    let bar = move || {
        let done = move || steps.get().map_or(0, |[done, _]| done);
        let all = move || steps.get().map_or(1, |[_, all]| all.max(1));
        view! {
            <div class="training">
                <progress aria-label=t("Training") max=all value=done />
                <span class="hint">{move || t!("Training: step {step}", step = done())}</span>
            </div>
        }
    };
    when(move || steps.read().is_some(), bar)
}
