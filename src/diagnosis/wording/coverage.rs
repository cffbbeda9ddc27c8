//! What was not tested, and why.

use super::phrases::{Context, short_list};
use crate::diagnosis::coverage::{Coverage, Lack, Topic};
use crate::diagnosis::finding::Unchecked;
use crate::diagnosis::rules::saturation::LEAST_TOKENS;
use crate::language::{all_of, joined, t};
use crate::trace::measured::{Measured, Obstacle, Skipped};

/// "padding masks and positions"
pub(super) fn topics(topics: &[Topic]) -> String {
    let name = |topic: &Topic| match topic {
        Topic::Rows => t("the rows"),
        Topic::PaddingMasks => t("padding masks"),
        Topic::Causality => t("causality"),
        Topic::Saturation => t("saturation"),
        Topic::Scale => t("the scale"),
        Topic::Heads => t("the splitting of heads"),
        Topic::Residuals => t("residuals"),
        Topic::Norms => t("norms"),
        Topic::Chain => t("the chain of layers"),
        Topic::Positions => t("positions"),
        Topic::Batch => t("the batch"),
        Topic::Cache => t("the key cache"),
        Topic::OtherLayers => t("the layers without maps"),
        Topic::Output => t("the output"),
    };
    all_of(&topics.iter().map(|topic| name(topic).to_owned()).collect::<Vec<_>>())
}

pub fn not_tested(untested: &[Topic]) -> Option<String> {
    (!untested.is_empty()).then(|| t!("Not tested: {untested}.", untested = topics(untested)))
}

pub fn unchecked(coverage: &Coverage, capture: Option<&Measured>, context: Context) -> Unchecked {
    let mut skipped: Vec<String> =
        coverage.skipped.iter().map(|skipped| why_skipped(skipped, capture, context)).collect();
    skipped.dedup();
    let reason = coverage.lack.filter(|_| skipped.is_empty()).map_or_else(|| joined(&skipped), reason);
    Unchecked { rule: coverage.rule, reason }
}

fn reason(lack: Lack) -> String {
    let reason = match lack {
        Lack::RealRows => t("Every query is marked as padding."),
        Lack::FiniteRows => t("Every row holds NaN or infinity."),
        Lack::Padding => t("No key is known to be padding, or none is within a query's reach."),
        Lack::CausalMask => t("The attention is not causal."),
        Lack::KnownCausality => {
            t("Nothing says that the attention is causal. If it is meant to be, set causal to true.")
        }
        Lack::LongInput => {
            return t!("Under {least_tokens} tokens, healthy rows are often one-hot too.", least_tokens = LEAST_TOKENS);
        }
        Lack::Maps => t("It needs the attention, and no maps were seen."),
        Lack::Scores => t("It needs the scores, Q and K, and a file has only the maps."),
        Lack::States => t("It needs the states between the layers, and a file has only the maps."),
        Lack::Experiments => t("It takes experiments on the live model, which attnscope.check runs."),
        Lack::Reference => {
            t("Heads that are split or joined wrongly leave valid rows. It takes a comparison to see that.")
        }
        Lack::Norm => t("The model is built without LayerNorm."),
        Lack::SecondLayer => t("There is only one layer."),
        Lack::RepeatedToken => t("It needs keys that are labelled with words, and a word that comes twice."),
        Lack::Tokens => t("The input is vectors, which bring their own positions."),
    };
    reason.to_owned()
}

fn why_skipped(skipped: &Skipped, capture: Option<&Measured>, context: Context) -> String {
    let places = skipped.layers.iter().filter_map(|&index| capture?.place(index));
    let names: Vec<String> = places.map(|(kind, layer)| context.place(kind, Some(layer))).collect();
    let reason = obstacle(skipped);
    match names.is_empty() {
        true => t!("It could not be tested, because {reason}.", reason),
        false => t!("It could not be tested in {places}, because {reason}.", places = short_list(names), reason),
    }
}

fn obstacle(skipped: &Skipped) -> String {
    let detail = skipped.detail.trim_end_matches('.');
    let reason = match skipped.obstacle {
        Obstacle::ModelFailed => return t!("the changed run raised {detail}", detail),
        Obstacle::ZeroParameter => return t!("{detail} is all zeros, and may be positions not yet learned", detail),
        Obstacle::NoPadding if !detail.is_empty() => return t!("no token of {detail} is known to be padding", detail),
        Obstacle::NotFinite => t("the model's numbers are not finite"),
        Obstacle::NotRepeatable => t("runs differ even in eval mode with one seed"),
        Obstacle::NoInput => t("no argument is a tensor that reaches the attention"),
        Obstacle::NoOutput => t("the model returns no array of floats"),
        Obstacle::OneItem => t("the batch has one item"),
        Obstacle::OneLayer => t("there is only one layer"),
        Obstacle::FewTokens => t("the input has too few tokens"),
        Obstacle::NoPadding => t("no token is known to be padding. Give a padded batch, and pass lengths="),
        Obstacle::NotIds => t("the input is not token ids, and may bring its own positions"),
        Obstacle::TokensNotFound => t("the tokens that attend are not those of the input, one for one"),
        Obstacle::CausalityUnknown => t("nothing says that the model is causal. Pass causal=True or causal=False"),
        Obstacle::DeclaredNotCausal => t("the model is said to see both ways"),
        Obstacle::FixedPrompt => t("the prompt could not be made longer, to set a whole pass beside the cached steps"),
        Obstacle::NotTraced => t("the steps there are not of a form that attnscope can follow"),
    };
    reason.to_owned()
}
