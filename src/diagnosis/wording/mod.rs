//! Turns evidence into sentences. Nothing else in the diagnosis writes English, and no code reads it back.

mod advice;
pub mod comparison;
mod evidence;
pub mod experiments;
pub mod explanation;
mod fit_notes;
pub mod plain;
pub mod remarks;
pub mod summary;
mod titles;
mod training;

use super::coverage::Lack;
use super::evidence::{Evidence, Observation, Suspects};
use super::rules::saturation::LEAST_TOKENS;
use super::{CodeFix, Finding, catalogue};
use crate::config::Config;
use crate::trace::{SiteKind, Trace};

/// `trace` is the part of `whole` that the observation is about.
pub fn finding(observation: &Observation, trace: &Trace, whole: &Trace) -> Finding {
    let place = match observation.layer {
        Some(layer) => layer_name(trace.kind(), layer, whole),
        None => site_name(trace.kind()).to_owned(),
    };
    let context = evidence::Context { observation, trace, place };
    let sentences: Vec<String> = observation.evidence.iter().map(|evidence| context.sentence(evidence)).collect();
    let finding = Finding {
        site: trace.kind(),
        layer: observation.layer,
        head: observation.row.map(|row| row.head),
        row: observation.row.map(|row| row.query),
        item: observation.row.map(|row| row.item),
        ..Finding::new(observation.rule, sentences.join(" "), advice::without_cause(observation, trace))
    };
    let is_cache = observation.evidence.iter().any(|evidence| matches!(evidence, Evidence::ZerosAfterOwnIndex { .. }));
    let mut finding = with_suspects(finding, &observation.suspects, config_of(trace));
    super::experiments::locate(&mut finding, observation, whole);
    if is_cache {
        finding.advice += " If the later keys are only the unused slots of a preallocated cache, mark them as padding.";
    }
    finding
}

/// `None` for a file.
fn config_of(trace: &Trace) -> Option<&Config> {
    Some(&trace.record()?.encoder.config)
}

/// Adds the cause with its advice and its lines of code, or else the causes that cannot be told apart.
fn with_suspects(mut finding: Finding, suspects: &Suspects, config: Option<&Config>) -> Finding {
    let names: Vec<String> = suspects.alternatives.iter().map(|&cause| cause_name(cause)).collect();
    if let Some(cause) = suspects.cause {
        let entry = catalogue::entry(cause);
        let remedy = entry.remedy(config);
        finding.advice = format!("{}. {}", entry.title, remedy.advice);
        finding.code = Some(CodeFix { wrong: remedy.wrong.to_owned(), right: remedy.right.to_owned() });
        if !names.is_empty() {
            finding.advice += &format!(" The same evidence also fits {}.", list(&names, "and"));
        }
    } else if !names.is_empty() {
        finding.advice +=
            &format!(" These measurements cannot single out the cause. It may be {}.", list(&names, "or"));
    }
    Finding { cause: suspects.cause, alternatives: suspects.alternatives.clone(), ..finding }
}

fn cause_name(cause: crate::config::Cause) -> String {
    format!("“{}” ({cause})", catalogue::entry(cause).title)
}

/// "a, b and c"
fn list(items: &[String], conjunction: &str) -> String {
    match items {
        [] => String::new(),
        [only] => only.clone(),
        [others @ .., last] => format!("{} {conjunction} {last}", others.join(", ")),
    }
}

fn site_name(kind: SiteKind) -> &'static str {
    match kind {
        SiteKind::SelfAttention => "attention",
        SiteKind::Decoder => "the decoder's attention",
        SiteKind::Cross => "cross-attention",
    }
}

fn layer_name(kind: SiteKind, layer: usize, whole: &Trace) -> String {
    let of = match kind {
        SiteKind::SelfAttention if whole.parts().count() > 1 => "encoder ",
        SiteKind::SelfAttention => "",
        SiteKind::Decoder => "decoder ",
        SiteKind::Cross => "cross-attention ",
    };
    format!("{of}layer {layer}")
}

/// A finding's advice, for a place that shows its title too.
pub fn advice_under_title(finding: &Finding) -> &str {
    let opening = format!("{}. ", finding.title());
    finding.advice.strip_prefix(&opening).unwrap_or(&finding.advice)
}

/// Why a rule was not checked.
pub fn reason(lack: Lack) -> String {
    let reason = match lack {
        Lack::RealRows => "Every query is marked as padding.",
        Lack::FiniteRows => "Every row holds NaN or infinity.",
        Lack::Padding => "No key is known to be padding, or none is within a query's reach.",
        Lack::CausalMask => "The attention is not causal.",
        Lack::LongInput => return format!("Under {LEAST_TOKENS} tokens, healthy rows are often one-hot too."),
        Lack::Scores => "It needs the scores, Q and K, and a file has only the maps.",
        Lack::States => "It needs the states between the layers, and a file has only the maps.",
        Lack::Norm => "The model is built without LayerNorm.",
        Lack::SecondLayer => "There is only one layer.",
        Lack::RepeatedToken => "It needs keys that are labelled with words, and a word that comes twice.",
        Lack::Tokens => "The input is vectors, which bring their own positions.",
    };
    reason.to_owned()
}
