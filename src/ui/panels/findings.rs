//! The list of findings, and what was checked.

use attnscope::internal::diagnosis::{Unchecked, catalogue};
use attnscope::internal::language::t;
use attnscope::internal::page::{Action, TrainingAction};
use attnscope::{Cause, Finding, Rule, Severity};
use leptos::prelude::*;

use crate::app::App;
use crate::browser;
use crate::widgets::{Look, button, code_fix, explained, fold, hint, memo, when};

pub fn findings(app: App) -> impl IntoView {
    let found = memo(move || app.shown.get().map(|shown| shown.findings()).unwrap_or_default());
    let design = app.result(|overview| overview.report.design.clone());
    let why_no_answers = app.result(|overview| {
        let reason = overview.model.as_ref()?.config.left_out.task_head.as_ref()?;
        Some(t!("This model has no task head, so it has no Predictions: {reason}.", reason))
    });
    let is_checked = app.result(|overview| overview.checked.is_some());
    let is_compared = app.result(|overview| matches!(overview.comparison, Some(Ok(_))));
    let unchecked_in_maps = app.result(|overview| overview.verdict.unchecked.clone());
    // The fit to a user's weights may find what the maps alone cannot show.
    let unchecked = memo(move || {
        let mut unchecked = unchecked_in_maps.get();
        unchecked.retain(|unchecked| found.read().iter().all(|finding| finding.rule != unchecked.rule));
        unchecked
    });
    let is_clean = move || found.read().iter().all(|finding| finding.severity == Severity::Note);
    let limits = move || match (is_checked.get(), is_compared.get()) {
        (true, _) => t("Your maps were also held against your weights, on this input only."),
        (_, true) => t("That does not prove a model correct."),
        _ => t("That does not prove a model correct; comparing it with a reference comes closer."),
    };
    let clean = move || view! { <p>{t("No error and no warning.")}" "<span class="hint">{limits}</span></p> };
    let not_checked = move || {
        let scope = || hint(t("These rules look at the maps alone. The fit to your weights goes further."));
        view! { {when(move || is_checked.get(), scope)}{reasons(unchecked)} }
    };
    view! {
        {move || list(app, found.get())}
        {when(move || !design.read().is_empty(), move || fold(t("The model as built"), || true, move || as_built(design)))}
        {when(is_clean, clean)}
        {when(move || !unchecked.read().is_empty(), move || fold(t("Not checked, and why"), || false, not_checked))}
        {move || why_no_answers.get().map(hint)}
        {fold(t("How heads are labelled"), || false, conventions)}
    }
}

fn as_built(design: Memo<String>) -> impl IntoView {
    view! { <pre class="design">{design}</pre> }
}

/// Goes to where the verdict's finding shows: a chart if it is about training, and else a map.
pub fn show(app: App, finding: Finding) {
    let chart = match finding.rule {
        Rule::LossStalled | Rule::Overfitting => t("Loss"),
        Rule::Diverged | Rule::GradientFlow => t("Gradient norm"),
        _ => return go_to(app, finding),
    };
    app.send(Action::Training(TrainingAction::OpenPanel));
    browser::reveal(format!(".panels .chart[data-title='{chart}']"));
}

/// Selects the place that a finding names, and scrolls to it.
fn go_to(app: App, finding: Finding) {
    app.point_at(None);
    app.send(Action::GoTo(Box::new(finding)));
    browser::reveal(".detail");
}

/// Each with a button that leads to its place.
pub fn list(app: App, findings: Vec<Finding>) -> Option<AnyView> {
    let with_button = move |finding: Finding| {
        let place = match (finding.layer, finding.row) {
            (Some(_), Some(row)) => Some(t!("Go to row {row}", row)),
            (Some(layer), None) => Some(t!("Go to layer {layer}", layer)),
            (None, _) => None,
        };
        let target = finding.clone();
        entry(finding, place.map(|place| button(place, "", move || go_to(app, target.clone()))))
    };
    let entries: Vec<_> = findings.into_iter().map(with_button).collect();
    (!entries.is_empty()).then(|| view! { <ul class="findings">{entries}</ul> }.into_any())
}

fn entry(finding: Finding, action: Option<AnyView>) -> impl IntoView {
    let Look { class, sign } = Look::of_severity(finding.severity);
    let title = finding.title();
    let mut tag = format!("{} · {}", finding.severity.title(), finding.rule);
    if let Some(cause) = finding.cause.filter(|cause| cause.name() != finding.rule.name()) {
        tag += &format!(" · {cause}");
    }
    let origin = origin(&finding);
    let lead = if finding.cause.is_some() { t("These fit equally well:") } else { t("Possible causes:") };
    let alternatives = finding.alternatives.iter().copied().map(alternative).collect_view();
    view! {
        <li class=format!("finding {class}")>
            <span class="sign" aria-hidden="true">{sign}</span>
            <div>
                <h3>{title}" "<span class="tag">{tag}</span></h3>
                <p class="explained">{explained(&finding.message)}</p>
                {origin}
                <p class="hint">{finding.advice}</p>
                {finding.code.map(|code| code_fix(code.wrong, code.right))}
                {(!finding.alternatives.is_empty()).then(|| view! { <p class="lead">{lead}</p>{alternatives} })}
            </div>
            {action}
        </li>
    }
}

/// The module and the line, which a capture from Python knows.
fn origin(finding: &Finding) -> Option<AnyView> {
    let module = finding.module.clone().or(finding.source.as_ref().map(|_| t("the model").to_owned()))?;
    let source = finding.source.clone().map(|source| {
        view! { " · "<code>{format!("{}:{}", source.file, source.line)}</code><br /><code>{source.code}</code> }
    });
    Some(view! { <p class="origin">{t("Where:")}" "<code>{module}</code>{source}</p> }.into_any())
}

fn alternative(cause: Cause) -> impl IntoView {
    let entry = catalogue::entry(cause);
    view! {
        <details class="alternative">
            <summary>{entry.title.text()}" "<code>{cause.name()}</code></summary>
            {code_fix(entry.wrong, entry.right)}
        </details>
    }
}

fn reasons(unchecked: Memo<Vec<Unchecked>>) -> impl IntoView {
    let reason = |unchecked: Unchecked| {
        let title = t!("{rule}.", rule = unchecked.rule.title());
        view! { <li><b>{title}</b>" "{unchecked.reason}</li> }
    };
    view! { <ul class="unchecked hint">{move || unchecked.get().into_iter().map(reason).collect_view()}</ul> }
}

fn conventions() -> impl IntoView {
    view! {
        {hint(t("Entropy is a row's entropy divided by that of a uniform row: 1 is flat and 0 is one-hot. Effective keys is the number of equal weights that would be as spread out. Layers and heads count from 0."))}
        {hint(t("A head gets the first label that fits. Previous, next and self: over half of its weight is there, and it is not broad. Induction: where a token comes again, over half is on what followed it before; it takes four different tokens that repeat. Sink: over half is on one token, and it is not broad. Local: over 0.7 is within three positions, from 16 tokens on. Sparse: entropy under 0.5. Broad: entropy over 0.9. Otherwise mixed."))}
        {hint(t("The verdict counts every head with entropy under 0.5 as sparse, whatever its label. These cut-offs are conventions, not laws."))}
    }
}
