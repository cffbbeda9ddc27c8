//! What was not tested, and why.

use super::phrases::{Context, list, short_list};
use crate::diagnosis::coverage::{Coverage, Lack, Topic};
use crate::diagnosis::finding::Unchecked;
use crate::diagnosis::rules::saturation::LEAST_TOKENS;
use crate::trace::measured::{Measured, Obstacle, Skipped};

/// "padding masks and positions"
pub(super) fn topics(topics: &[Topic]) -> String {
    let name = |topic: &Topic| match topic {
        Topic::Rows => "the rows",
        Topic::PaddingMasks => "padding masks",
        Topic::Causality => "causality",
        Topic::Saturation => "saturation",
        Topic::Scale => "the scale",
        Topic::Heads => "the splitting of heads",
        Topic::Residuals => "residuals",
        Topic::Norms => "norms",
        Topic::Chain => "the chain of layers",
        Topic::Positions => "positions",
        Topic::Batch => "the batch",
        Topic::Cache => "the key cache",
        Topic::OtherLayers => "the layers without maps",
        Topic::Output => "the output",
    };
    list(&topics.iter().map(|topic| name(topic).to_owned()).collect::<Vec<_>>(), "and")
}

pub fn not_tested(untested: &[Topic]) -> Option<String> {
    (!untested.is_empty()).then(|| format!("Not tested: {}.", topics(untested)))
}

pub fn unchecked(coverage: &Coverage, capture: Option<&Measured>, context: Context) -> Unchecked {
    let mut skipped: Vec<String> =
        coverage.skipped.iter().map(|skipped| why_skipped(skipped, capture, context)).collect();
    skipped.dedup();
    let reason = coverage.lack.filter(|_| skipped.is_empty()).map_or_else(|| skipped.join(" "), reason);
    Unchecked { rule: coverage.rule, reason }
}

fn reason(lack: Lack) -> String {
    let reason = match lack {
        Lack::RealRows => "Every query is marked as padding.",
        Lack::FiniteRows => "Every row holds NaN or infinity.",
        Lack::Padding => "No key is known to be padding, or none is within a query's reach.",
        Lack::CausalMask => "The attention is not causal.",
        Lack::KnownCausality => "Nothing says that the attention is causal. If it is meant to be, set causal to true.",
        Lack::LongInput => return format!("Under {LEAST_TOKENS} tokens, healthy rows are often one-hot too."),
        Lack::Maps => "It needs the attention, and no maps were seen.",
        Lack::Scores => "It needs the scores, Q and K, and a file has only the maps.",
        Lack::States => "It needs the states between the layers, and a file has only the maps.",
        Lack::Experiments => "It takes experiments on the live model, which attnscope.check runs.",
        Lack::Reference => {
            "Heads that are split or joined wrongly leave valid rows. It takes a comparison to see that."
        }
        Lack::Norm => "The model is built without LayerNorm.",
        Lack::SecondLayer => "There is only one layer.",
        Lack::RepeatedToken => "It needs keys that are labelled with words, and a word that comes twice.",
        Lack::Tokens => "The input is vectors, which bring their own positions.",
    };
    reason.to_owned()
}

fn why_skipped(skipped: &Skipped, capture: Option<&Measured>, context: Context) -> String {
    let places = skipped.layers.iter().filter_map(|&index| capture?.place(index));
    let names: Vec<String> = places.map(|(kind, layer)| context.place(kind, Some(layer))).collect();
    let scope = if names.is_empty() { String::new() } else { format!(" in {}", short_list(names)) };
    format!("It could not be tested{scope}, because {}.", obstacle(skipped))
}

fn obstacle(skipped: &Skipped) -> String {
    let detail = skipped.detail.trim_end_matches('.');
    let reason = match skipped.obstacle {
        Obstacle::ModelFailed => return format!("the changed run raised {detail}"),
        Obstacle::ZeroParameter => return format!("{detail} is all zeros, and may be positions not yet learned"),
        Obstacle::NotFinite => "the model's numbers are not finite",
        Obstacle::NotRepeatable => "runs differ even in eval mode with one seed",
        Obstacle::NoInput => "no argument is a tensor that reaches the attention",
        Obstacle::NoOutput => "the model returns no array of floats",
        Obstacle::OneItem => "the batch has one item",
        Obstacle::OneLayer => "there is only one layer",
        Obstacle::FewTokens => "the input has too few tokens",
        Obstacle::NoPadding => "no token is known to be padding. Give a padded batch, and pass lengths=",
        Obstacle::NotIds => "the input is not token ids, and may bring its own positions",
        Obstacle::TokensNotFound => "the tokens that attend are not those of the input, one for one",
        Obstacle::CausalityUnknown => "nothing says that the model is causal. Pass causal=True or causal=False",
        Obstacle::DeclaredNotCausal => "the model is said to see both ways",
        Obstacle::FixedPrompt => "the prompt could not be made longer, to set a whole pass beside the cached steps",
        Obstacle::NotTraced => "the steps there are not of a form that attnscope can follow",
    };
    reason.to_owned()
}
