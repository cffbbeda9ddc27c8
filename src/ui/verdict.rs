//! The answer in plain words, the name of the run that it is about, and the next step as a button.

use attnscope::internal::diagnosis::Verdict;
use attnscope::internal::language::t;
use attnscope::internal::page::{Action, MINILM, NextStep, OpenQuestion, Place, State};
use attnscope::{EmbeddingInit, Level};
use leptos::prelude::*;

use crate::app::{App, DESIGN};
use crate::browser;
use crate::checklist::checklist;
use crate::panels::findings;
use crate::widgets::{Look, action_button, button, code_fix, each, explained, memo, switch, when};

pub fn verdict(app: App) -> impl IntoView {
    let is_pending = app.watch(|state| state.open_question().is_some() || state.check_progress().is_some());
    switch(is_pending, move |is_pending| if is_pending { pending(app).into_any() } else { answer(app).into_any() })
}

/// Stands in for the verdict while a question is open, or while the user's code is being checked.
fn pending(app: App) -> impl IntoView {
    let question = app.watch(State::open_question);
    let progress = app.watch(|state| state.check_progress().cloned());
    let headline = move || if question.read().is_some() { t("One question first") } else { t("Checking your code") };
    let text = move || question.get().map_or(t("Looking for the encoder that gives your numbers."), OpenQuestion::text);
    let bar = move || {
        view! {
            <progress aria-label=t("Checking") max="1" prop:value=move || progress.get().map_or(0.0, |progress| progress.share) />
            <p class="hint">{move || progress.get().map(|progress| progress.doing)}</p>
        }
    };
    let steps = app.watch(State::next_steps);
    view! {
        <div class=format!("verdict {}", Look::WAITING.class)>
            <span class="sign" aria-hidden="true">{move || if question.read().is_some() { "?" } else { Look::WAITING.sign }}</span>
            <div class="grow">
                <p class="headline">{headline}</p>
                <p role="status" aria-label=t("Verdict")>{text}</p>
                {when(move || progress.read().is_some(), bar)}
            </div>
            <div class="row">{each(move || steps.get(), move |step| step_button(app, step))}</div>
        </div>
    }
}

fn answer(app: App) -> impl IntoView {
    let is_measured = app.watch(|state| (state.gradient_flow().is_some(), state.problem_at(Place::Gradients)));
    let verdict = memo(move || {
        app.shown.track();
        is_measured.track();
        app.peek(State::verdict)
    });
    let look =
        move || verdict.with(|verdict| verdict.as_ref().map_or(Look::WAITING, |verdict| Look::of_level(verdict.level)));
    let is_running = app.watch(State::is_running);
    let text = move || match verdict.get() {
        Some(verdict) => verdict.detail,
        None if is_running.get() => t("Starting…").to_owned(),
        None => t("Nothing has run yet.").to_owned(),
    };
    let name = move || app.shown.get().map(|shown| shown.name());
    // The mistake in a user's own code is the answer that they came for.
    let is_checked = app.result(|overview| overview.checked.is_some());
    let line = memo(move || verdict.get().filter(|_| is_checked.get())?.first()?.code.clone());
    let is_stale = app.watch(|state| state.is_old() && state.shown().is_some());
    let is_training = app.watch(State::is_training);
    let steps = app.watch(State::next_steps);
    let steps = move || {
        steps.get().into_iter().filter(|&step| !(step == NextStep::TryPretrained && app.is_plain.get())).collect()
    };
    let why = app.watch(State::stage_note);
    // The checklist shows most of what the verdict's sentences say, so those are whole only for screen readers.
    let brief = memo(move || {
        let verdict = verdict.read();
        verdict.as_ref().map(|verdict| verdict.beside_checklist.clone()).filter(|brief| *brief != text())
    });
    let not_tested = move || verdict.read().as_ref()?.not_tested.clone();
    view! {
        <div class=move || format!("verdict {}", look().class)>
            <span class="sign" aria-hidden="true">{move || look().sign}</span>
            <div class="grow">
                <p class="headline">{move || verdict.get().map(|verdict| headline(&verdict))}</p>
                <p class="why explained">{move || why.get().map(|why| explained(&why))}</p>
                <p role="status" aria-label=t("Verdict") class:unseen=move || brief.read().is_some() aria-live=move || if is_training.get() { "off" } else { "polite" }>{text}</p>
                <p class="brief" aria-hidden="true">{move || brief.get().filter(|brief| !brief.is_empty())}</p>
                {move || line.get().map(|code| code_fix(code.wrong, code.right))}
            </div>
            <div class="row">{each(steps, move |step| step_button(app, step))}</div>
            {checklist(app, verdict)}
            <div class="small-print">
                <p class="hint">{name}<span class="stale" class:on=is_stale>" · "{t("Out of date")}</span></p>
                <p aria-hidden="true">{not_tested}</p>
            </div>
        </div>
    }
}

pub fn headline(verdict: &Verdict) -> String {
    match verdict.level {
        Level::Ok => verdict.headline.clone(),
        Level::Warning => t!("Warning: {headline}", headline = verdict.headline),
        _ => t!("Error: {headline}", headline = verdict.headline),
    }
}

fn step_button(app: App, step: NextStep) -> AnyView {
    match step {
        NextStep::ShowProblem => button(t("Show the problem"), "", || browser::reveal("aside .problem")),
        NextStep::ShowQuestion => button(t("Show the question"), "", || browser::reveal("aside .question")),
        NextStep::CancelCheck => action_button(app, t("Cancel"), "", Action::Check(false)),
        NextStep::Check => action_button(app, t("Check my code"), "primary", Action::Check(true)),
        NextStep::ShowFinding => button(t("Show me"), "", move || {
            if let Some(finding) = app.shown.get_untracked().and_then(|shown| shown.where_alarm_shows()) {
                findings::show(app, finding);
            }
        }),
        NextStep::BreakIt => button(t("Break it"), "", || browser::unfold("#break-it details")),
        NextStep::RemoveBug => action_button(app, t("Remove the bug"), "", Action::Plant { bug: None, layer: None }),
        NextStep::ScaleEmbeddings => button(t("Use scaled embeddings"), "primary", move || {
            app.edit(DESIGN, |design| design.embedding_init = EmbeddingInit::Scaled);
        }),
        NextStep::TryPretrained => {
            let host = app.watch(|state| state.hub_host());
            let title = move || t!("The same text through a pretrained model, fetched from {host}", host = host.get());
            view! {
                <button title=title on:click=move |_| app.send(Action::TryModel(MINILM.repository.into()))>
                    {t("Try MiniLM")}" "<small>{format!("{} MB", MINILM.megabytes)}</small>
                </button>
            }
            .into_any()
        }
    }
}
