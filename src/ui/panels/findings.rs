//! The list of findings.

use attnscope::internal::figure::{Measure, Pool};
use attnscope::internal::worker::events::Overview;
use attnscope::{Finding, Severity};
use leptos::prelude::*;

use crate::browser;
use crate::state::App;
use crate::state::settings::{Panel, View};
use crate::widgets::{button, finding, fold, hint};

/// The comparison's finding, if there is one, and then the report's.
pub fn all(overview: &Overview) -> Vec<Finding> {
    let mismatch = overview.comparison.iter().flatten().flat_map(|comparison| &comparison.findings);
    mismatch.chain(&overview.report.findings).cloned().collect()
}

/// Selects the place that a finding names.
pub fn go_to(app: App, finding: &Finding) {
    let heads =
        app.thumbnails.get_untracked().and_then(|thumbnails| thumbnails.grid.heads.get(finding.layer?).cloned());
    let marked = heads.and_then(|heads| heads.iter().position(|head| head.fault == Some(finding.rule)));
    app.training.follow.set(false);
    app.hover.set(None);
    app.change(|settings| {
        (settings.view, settings.pool, settings.measure, settings.hide_special) =
            (View::Heatmap, Pool::Head, Measure::Attention, false);
        settings.layer = finding.layer.unwrap_or(settings.layer);
        settings.head = finding.head.or(marked).unwrap_or(settings.head);
        settings.item = finding.item.unwrap_or(settings.item);
        settings.query = finding.row.unwrap_or(settings.query);
        settings.panel = Panel::Findings;
    });
    browser::reveal(".detail");
}

pub fn list(app: App, findings: Vec<Finding>) -> impl IntoView {
    let entry = move |found: Finding| {
        let place = match (found.layer, found.row) {
            (Some(_), Some(row)) => Some(format!("Go to row {row}")),
            (layer, _) => layer.map(|layer| format!("Go to layer {layer}")),
        };
        let target = found.clone();
        finding(&found, place.map(|place| button(place, "", move || go_to(app, &target))))
    };
    (!findings.is_empty()).then(|| view! { <ul class="findings">{findings.into_iter().map(entry).collect_view()}</ul> })
}

pub fn findings(app: App) -> impl IntoView {
    let found = app.result(all);
    let checked =
        app.result(|overview| overview.report.checked.iter().map(|rule| rule.name()).collect::<Vec<_>>().join(", "));
    let clean = move || found.with(|found| found.iter().all(|finding| finding.severity == Severity::Note));
    view! {
        {move || list(app, found.get())}
        <p class="hint">
            {move || clean().then_some("No error and no warning. ")}"Checked on this input: "{checked}
            ". Passing them does not prove a model correct; comparing it with a reference comes closer."
        </p>
        {fold("How heads are labelled", || false, conventions)}
    }
}

fn conventions() -> impl IntoView {
    view! {
        {hint("Entropy is a row's entropy divided by that of a uniform row: 1 is flat and 0 is one-hot. Effective keys is the number of equal weights that would be as spread out. Layers and heads count from 0.")}
        {hint("A head gets the first label that fits. Previous, next and self: over half of its weight is there. Sink: over half is on one token. Local: over 0.7 is within three positions, from 16 tokens on. Sparse: entropy under 0.5. Broad: entropy over 0.9. Otherwise mixed.")}
        {hint("The verdict counts every head with entropy under 0.5 as sparse, whatever its label. These cut-offs are conventions, not laws.")}
    }
}
