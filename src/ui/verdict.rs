//! The answer in plain words, the name of the run that it is about, and the next step as a button.

use attnscope::internal::diagnosis::Verdict;
use attnscope::internal::page::{Action, MINILM, NextStep, State, TrainingAction, TrainingCommand};
use attnscope::{EmbeddingInit, Level};
use leptos::prelude::*;

use crate::app::{App, DESIGN};
use crate::browser;
use crate::panels::findings;
use crate::widgets::{Look, action_button, button, each};

pub fn verdict(app: App) -> impl IntoView {
    let verdict = Memo::new(move |_| app.shown.get().map(|shown| shown.verdict()));
    let look =
        move || verdict.with(|verdict| verdict.as_ref().map_or(Look::WAITING, |verdict| Look::of_level(verdict.level)));
    let is_running = app.watch(State::is_running);
    let text = move || match verdict.get() {
        Some(verdict) => verdict.detail,
        None if is_running.get() => "Starting…".to_owned(),
        None => "Nothing has run yet.".to_owned(),
    };
    let name = move || app.shown.get().map(|shown| shown.name());
    let is_stale = app.watch(|state| state.is_old() && state.shown().is_some());
    let is_training = app.watch(State::is_training);
    let steps = app.watch(State::next_steps);
    view! {
        <div class=move || format!("verdict {}", look().class)>
            <span class="sign" aria-hidden="true">{move || look().sign}</span>
            <div class="grow">
                <p class="headline">{move || verdict.get().map(|verdict| headline(&verdict))}</p>
                <p role="status" aria-label="Verdict" aria-live=move || if is_training.get() { "off" } else { "polite" }>{text}</p>
                <p class="hint">{name}<span class="stale" class:on=is_stale>" · Out of date"</span></p>
            </div>
            <div class="row">{each(move || steps.get(), move |step| step_button(app, step))}</div>
        </div>
    }
}

fn headline(verdict: &Verdict) -> String {
    match verdict.level {
        Level::Ok => verdict.headline.clone(),
        Level::Warning => format!("Warning: {}", verdict.headline),
        _ => format!("Error: {}", verdict.headline),
    }
}

fn step_button(app: App, step: NextStep) -> AnyView {
    match step {
        NextStep::ShowProblem => button("Show the problem", "", || browser::reveal("aside .problem")),
        NextStep::ShowFinding => button("Show me", "", move || {
            if let Some(finding) = app.shown.get_untracked().and_then(|shown| shown.first_alarm()) {
                findings::go_to(app, finding);
            }
        }),
        NextStep::RemoveBug => action_button(app, "Remove the bug", "", Action::Plant { bug: None, layer: None }),
        NextStep::ScaleEmbeddings => button("Use scaled embeddings", "primary", move || {
            app.edit(DESIGN, |design| design.embedding_init = EmbeddingInit::Scaled);
        }),
        NextStep::Train => {
            action_button(app, "Train", "primary", Action::Training(TrainingAction::Command(TrainingCommand::Start)))
        }
        NextStep::TryPretrained => {
            let host = app.watch(|state| state.hub_host());
            let title = move || format!("The same text through a pretrained model, fetched from {}", host.get());
            view! {
                <button title=title on:click=move |_| app.send(Action::TryModel(MINILM.repository.into()))>
                    "Try MiniLM "<small>{format!("{} MB", MINILM.megabytes)}</small>
                </button>
            }
            .into_any()
        }
    }
}
