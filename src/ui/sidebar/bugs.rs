//! Plants one classic mistake, and says whether the diagnosis could see it.

use attnscope::internal::worker::events::Overview;
use attnscope::{Bug, Positions, Rule};
use leptos::prelude::*;

use super::attention::samples;
use crate::state::{App, bind};
use crate::widgets::{hint, select};

const BUGS: &[(Option<Bug>, &str)] = &[
    (None, "None"),
    (Some(Bug::NoScale), "No 1/√d_k"),
    (Some(Bug::NoNorm), "No LayerNorm"),
    (Some(Bug::NoResidual), "No residual"),
    (Some(Bug::NoPositions), "No positions"),
    (Some(Bug::MaskForgotten), "Mask forgotten"),
    (Some(Bug::MaskInverted), "Mask inverted"),
    (Some(Bug::MaskedRow), "Fully masked row"),
    (Some(Bug::DropoutOn), "Dropout left on"),
];

/// The rule that should find a bug.
fn rule(bug: Bug) -> Rule {
    match bug {
        Bug::NoScale | Bug::NoNorm => Rule::Saturated,
        Bug::NoResidual => Rule::Residual,
        Bug::NoPositions => Rule::NoPositions,
        Bug::MaskForgotten => Rule::PaddingLeak,
        Bug::MaskInverted => Rule::InvertedMask,
        Bug::MaskedRow => Rule::NonFinite,
        _ => Rule::Dropout,
    }
}

fn outcome(bug: Bug, overview: &Overview) -> String {
    let (rule, report) = (rule(bug), &overview.report);
    if report.findings.iter().any(|finding| finding.rule == rule) {
        return format!("Found from the measurements alone, as “{}”.", rule.title());
    }
    let config = overview.model.as_ref().map(|model| &model.config);
    let why = match rule {
        Rule::NoPositions
            if overview.checks.is_some() || config.is_some_and(|config| config.positions == Positions::None) =>
        {
            "this run has no positions to lose."
        }
        Rule::NoPositions => "it shows only in a text that repeats a word, with full attention and no causal mask.",
        Rule::Saturated | Rule::Residual if !report.checked.contains(&rule) => {
            "this check needs 8 tokens or more, and is off for a model that has learned a toy task."
        }
        Rule::Saturated => "this model's scores stay too small to saturate, as a fresh model's do. Try it on MiniLM.",
        Rule::PaddingLeak | Rule::InvertedMask | Rule::NonFinite if !report.checked.contains(&Rule::PaddingLeak) => {
            "no key of this input is padding."
        }
        Rule::PaddingLeak | Rule::InvertedMask if config.is_some_and(|config| config.causal) => {
            "the causal mask hides the padding anyway."
        }
        _ => "it changes the numbers too little, or another fault comes first.",
    };
    format!("It cannot be seen here: {why}")
}

pub fn bugs(app: App) -> impl IntoView {
    let outcome = move || app.shown.get().and_then(|shown| Some(outcome(shown.subject.options.bug?, &shown.overview)));
    let padded = move || app.settings.with(|settings| settings.padding_in_use() != settings.padding);
    view! {
        {select("Bug", bind!(app, bug), BUGS)}
        {move || outcome().map(|outcome| view! { <p class="notice">{outcome}</p> })}
        {move || padded().then(|| hint("Three tokens of padding were added, since this bug needs some."))}
        {samples(app)}
    }
}
