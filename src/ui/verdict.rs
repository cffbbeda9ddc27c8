//! The answer in plain words, and the next step as a button.

use attnscope::internal::limits::counted;
use attnscope::internal::worker::requests::Source;
use attnscope::{EmbeddingInit, Finding, Rule, Severity};
use leptos::prelude::*;

use crate::panels::findings;
use crate::state::App;
use crate::state::hub::MINILM;
use crate::state::settings::{InputKind, Tab};
use crate::widgets::{button, severity_look, when};

pub fn verdict(app: App) -> impl IntoView {
    let cause =
        app.result(|overview| findings::all(overview).into_iter().find(|finding| finding.severity != Severity::Note));
    let severity = app.result(|overview| {
        findings::all(overview).iter().map(|finding| finding.severity).min().filter(|&worst| worst != Severity::Note)
    });
    let text = app.result(|overview| {
        let compared = match &overview.comparison {
            Some(Ok(comparison)) => comparison
                .findings
                .first()
                .map_or("Both sets of attention agree. ".to_owned(), |finding| format!("{} ", finding.message)),
            Some(Err(reason)) => format!("{reason} "),
            None => String::new(),
        };
        compared + &overview.report.verdict
    });
    let ready = move || app.shown.with(Option::is_some);
    let fresh =
        Memo::new(move |_| app.shown.get().is_some_and(|shown| matches!(shown.subject.source, Source::Fresh(_))));
    let (tab, bug, words) = (
        app.setting(|settings| settings.tab),
        app.setting(|settings| settings.bug),
        app.setting(|settings| settings.input == InputKind::Text),
    );
    let untouched = move || fresh.get() && bug.get().is_none() && app.hub.download.with(Option::is_none);
    let cure = move || {
        let oversized = cause.with(|cause| {
            cause.as_ref().is_some_and(|cause: &Finding| cause.rule == Rule::Saturated && cause.layer == Some(0))
        });
        untouched()
            && oversized
            && words.get()
            && app
                .settings
                .with(|settings| settings.scale_embedding && settings.embedding_init != EmbeddingInit::Scaled)
    };
    let minilm = move || {
        let host = app.hub.address(MINILM.repository).map(|address| address.host().to_owned()).unwrap_or_default();
        view! {
            <button title=format!("The same text through a pretrained model, fetched from {host}") on:click=move |_| app.hub.open(app, MINILM.repository)>
                "Try MiniLM "<small>{format!("{} MB", MINILM.megabytes)}</small>
            </button>
        }
    };
    view! {
        <div class=move || format!("verdict {}", if ready() { severity_look(severity.get()).0 } else { "note" })>
            <span class="sign" aria-hidden="true">{move || if ready() { severity_look(severity.get()).1 } else { "…" }}</span>
            <div class="grow">
                <p role="status" aria-label="Verdict" aria-live=move || if app.training.is_running() { "off" } else { "polite" }>
                    {move || if ready() { text.get() } else { "Starting…".to_owned() }}
                </p>
                <p class="hint">{move || subject(app)}<span class="stale" class:on=move || app.is_old() && ready()>" · Out of date"</span></p>
            </div>
            <div class="row">
                {when(move || cause.with(Option::is_some), move || button("Show me", "", move || cause.get_untracked().iter().for_each(|cause| findings::go_to(app, cause))))}
                {when(move || bug.get().is_some(), move || button("Remove the bug", "", move || app.change(|settings| settings.bug = None)))}
                {when(cure, move || button("Use scaled embeddings", "primary", move || app.change(|settings| settings.embedding_init = EmbeddingInit::Scaled)))}
                {when(move || untouched() && cause.with(Option::is_none) && tab.get() == Tab::Build && app.training.run.with(Option::is_none), move || button("Train", "primary", move || app.training.start(app, None)))}
                {when(move || untouched() && words.get(), minilm)}
            </div>
        </div>
    }
}

/// What is on show, since a tab with nothing loaded yet goes on showing the last model built.
pub fn subject(app: App) -> String {
    let Some(shown) = app.shown.get() else { return String::new() };
    let name = match shown.subject.source {
        Source::Fresh(_) => "An untrained encoder".to_owned(),
        Source::Trained { step } => format!("Your encoder after {} of training", counted(step, "step")),
        Source::Pretrained => {
            app.hub.loaded.with(|loaded| loaded.as_ref().map(|loaded| loaded.0.repository.clone())).unwrap_or_default()
        }
        Source::Own { .. } => {
            app.files.weights.with(|weights| weights.as_ref().map(|weights| weights.name.clone())).unwrap_or_default()
        }
        Source::Imported(_) => {
            app.files.attention.with(|file| file.as_ref().map(|file| file.name.clone())).unwrap_or_default()
        }
    };
    let changes = Some(&shown.subject.options).filter(|_| shown.overview.model.is_some());
    let bug =
        changes.and_then(|changes| changes.bug).map_or(String::new(), |bug| format!(", with the bug {bug} planted"));
    let silenced = match changes.map_or(0, |changes| changes.ablate.len()) {
        0 => String::new(),
        1 => ", with one head silenced".to_owned(),
        count => format!(", with {count} heads silenced"),
    };
    format!("{name}{bug}{silenced}: {}", shown.overview.grid.shape)
}
