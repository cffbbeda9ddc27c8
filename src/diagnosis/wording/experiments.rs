//! Sentences about experiments on a live model: what they showed, and why some could not run.

use super::{layer_name, list};
use crate::diagnosis::experiments::Outcome;
use crate::diagnosis::{Finding, Level, Rule, Unchecked};
use crate::trace::Trace;
use crate::trace::measured::{Experiment, MapAxis, Measured, Obstacle, Skipped};

/// A list in a sentence stops after so many entries.
const MOST_LISTED: usize = 6;

pub fn sentence(outcome: &Outcome, place: &str) -> String {
    let where_seen = |only_in_output| if only_in_output { "the output".to_owned() } else { format!("{place}'s input") };
    match *outcome {
        Outcome::DropoutRan { rate } => format!("Dropout ran with p = {rate}, first in or before {place}."),
        Outcome::RunsDiffer { change } => {
            format!("Two runs on the same input differ by {}, and no dropout ran.", percent(change))
        }
        Outcome::TokensOnFirstAxis { first, second, is_declared: true } => {
            format!("The input has {first} items of {second} tokens, and {place} attends across the {first} items.")
        }
        Outcome::TokensOnFirstAxis { first, second, is_declared: false } => format!(
            "The input's shape starts [{first}, {second}], and attention runs along its first axis. That is right if \
             it is {first} tokens of {second} items, and wrong if it is {first} items of {second} tokens. Pass lengths to \
             say which."
        ),
        Outcome::OtherItemsChanged { change, only_in_output } => {
            format!("A change to item 0 moved other items by {} in {}.", percent(change), where_seen(only_in_output))
        }
        Outcome::EqualItemsDiffer => format!("Copies of one item already differ when they enter {place}."),
        Outcome::EqualTokensStayEqual => {
            "When every token is given the same embedding, all scores and all values are equal in every layer."
                .to_owned()
        }
        Outcome::PaddingReachesTokens { change, only_in_output } => format!(
            "The maps hide the padding, but a change to it moved real tokens by {} in {}.",
            percent(change),
            where_seen(only_in_output)
        ),
        Outcome::PaddingReachesPooledOutput => {
            "A change to the padding leaves the real tokens alone, but moves the model's pooled output.".to_owned()
        }
        Outcome::PaddingScoresShifted { shift } => {
            format!("The mask only moves the padding keys' scores by {shift:+.0}, as a mask of ones and zeros does.")
        }

        Outcome::SoftmaxRanOver(axis) => format!("In {place}, the softmax runs over the {}.", axis_name(axis)),
        Outcome::WeightsTransposed => format!(
            "In {place}, the softmax makes each row sum to 1, but the weights are applied transposed: each token mixes \
             the values by its column. The maps here are those that the softmax gave."
        ),
        Outcome::ScaleOff { factor } => format!("So they are {factor:.2} times the usual size."),
        Outcome::ModulesUnused { ref names } => {
            format!("In {place}, this run never used the weights of {}.", short_list(names.clone()))
        }
        Outcome::EveryScoreMasked => format!("In {place}, the mask hides every key from every query."),
        Outcome::SoftmaxHasSink => "The softmax has one more key than the maps.".to_owned(),
        Outcome::Softmaxes { count } => format!("In {place}, the scores pass through {count} softmaxes."),
        Outcome::ScaleByDesign { scale, expected, .. } => {
            format!("In {place}, the constants on q·k multiply to {scale:.4}, where 1/√d_k is {expected:.4}.")
        }
        Outcome::TokenScattered { positions, only_in_keys: false } => {
            format!("In {place}, the values of one token land at {positions} positions of Q.")
        }
        Outcome::TokenScattered { positions, only_in_keys: true } => {
            format!("In {place}, the values of one token land at one position of Q, but at {positions} of K.")
        }
        Outcome::HeadsScattered { positions } => {
            format!("In {place}, the heads' results for one token land at {positions} tokens once they are joined.")
        }
        Outcome::InputLost => {
            format!("With the attention of {place} forced to zero, a change to its input goes no further.")
        }
        Outcome::FeedForwardNotBypassed => {
            format!("In {place}, every route from the attention leads through the feed-forward network.")
        }
        Outcome::NoNorm => format!(
            "Nothing in {place} normalises the states that it passes on. A few designs, such as ReZero, mean that."
        ),
        Outcome::NormSpreads { tokens } => {
            format!("In {place}, a norm spreads a change to one token over {tokens:.0} tokens.")
        }
        Outcome::EarlierLayerIgnored => {
            format!("Neither {place} nor the model's output reads anything that the layer before it made.")
        }
    }
}

/// For the outcomes that name no cause.
pub fn advice(outcome: &Outcome) -> Option<&'static str> {
    Some(match outcome {
        Outcome::RunsDiffer { .. } => {
            "Something in the model draws random numbers. That is fine if it samples or drops layers on purpose. \
             The other experiments ran in eval mode, with one seed."
        }
        Outcome::TokensOnFirstAxis { .. } => {
            "If it is [batch, tokens], items attend to each other: give PyTorch's layers batch_first=True."
        }
        Outcome::OtherItemsChanged { .. } => {
            "An item's result should not depend on its batch. Look for a view or reshape that should be a transpose, \
             and for a mean, norm or softmax over the batch axis."
        }
        Outcome::PaddingReachesTokens { .. } => {
            "So results depend on how much padding there is. Convolutions and statistics over the tokens do that, in \
             published models too. To stop it, mask the padding there as well."
        }
        Outcome::PaddingReachesPooledOutput => {
            "So results depend on how much padding there is. If the output is a mean or a maximum over the tokens, or \
             the last token, leave the padding out of it."
        }
        Outcome::PaddingScoresShifted { .. } => {
            "A float mask is added to the scores, so it must hold 0 and −∞. Pass a bool mask, or use masked_fill."
        }
        Outcome::SoftmaxHasSink => "That is a learned sink, as in gpt-oss. It takes the rest of each row's weight.",
        Outcome::WeightsTransposed => {
            "Write weights @ v, with no transpose. In einsum, sum over the axis of the softmax: \"bhqk,bhkd->bhqd\"."
        }
        Outcome::ScaleOff { .. } => {
            "Divide the scores by √d_k, where d_k is the width of one head, unless this temperature is meant."
        }
        Outcome::ModulesUnused { .. } => {
            "Look for a call that is missing, or for another module that is called twice in its place. \
             It is no fault if they serve other inputs."
        }
        Outcome::SoftmaxRanOver(_) => "Take it over the keys, with dim=-1.",
        Outcome::ScaleByDesign { has_learned_bias: true, .. } => {
            "T5 is built that way: like this model it adds a learned bias to the scores, and it starts with smaller \
             weights in place of the scale. If yours does not, divide the scores by √d_k."
        }
        Outcome::ScaleByDesign { .. } => {
            "This looks meant: the code is a library's, or a norm or a learned factor sets the size too. \
             If it is not meant, divide the scores by √d_k."
        }
        _ => return None,
    })
}

fn percent(change: f32) -> String {
    format!("{:.2}%", 100.0 * change)
}

fn axis_name(axis: MapAxis) -> &'static str {
    match axis {
        MapAxis::Items => "batch",
        MapAxis::Heads => "heads",
        MapAxis::Queries => "queries",
        MapAxis::Keys => "keys",
    }
}

fn short_list(mut names: Vec<String>) -> String {
    if names.len() > MOST_LISTED {
        let others = names.drain(MOST_LISTED - 1..).count();
        names.push(format!("{others} more"));
    }
    list(&names, "and")
}

/// Notes on what a capture leaves out.
pub fn notes(measured: &Measured) -> Vec<Finding> {
    let mut notes = Vec::new();
    if let Some(all) = measured.all_layers {
        let kept = short_list(measured.layers.iter().map(|layer| layer.number.to_string()).collect());
        notes.push(Finding::new(
            Rule::FileRead,
            format!("Of the model's {all} layers, this capture holds only {kept}."),
            "Here they are numbered from 0, and each finding names its module.",
        ));
    }
    if !measured.unseen.is_empty() {
        notes.push(Finding::new(
            Rule::FileRead,
            format!("No attention was seen in {}, which was not checked.", short_list(measured.unseen.clone())),
            "If it attends through a custom kernel or TorchScript, switch it to plain PyTorch: in transformers, \
             attn_implementation=\"eager\" or \"sdpa\".",
        ));
    }
    if !measured.unmixed.is_empty() {
        let places = measured.unmixed.iter().map(|line| format!("{}:{}", line.file, line.line)).collect();
        notes.push(Finding::new(
            Rule::FileRead,
            format!("A softmax of q·k at {} was not seen to mix values, and was not checked.", short_list(places)),
            "If it is attention, check the product with the values: it must sum over the keys of both.",
        ));
    }
    notes
}

/// A verdict without errors must not be taken to clear a mask that nothing put to the test.
pub fn untested_masks(measured: &Measured, findings: &[Finding], checked: &[Rule]) -> &'static str {
    let is_tested = checked.contains(&Rule::InvertedMask) || measured.ran.contains(&Experiment::Padding);
    if is_tested || Level::of(findings) == Level::Error {
        return "";
    }
    " Padding masks were not tested, because no key within reach is known to be padding. \
     To test them, give a padded batch and pass lengths=."
}

/// Moves the rules that experiments put to the test to `checked`, and says why the other experiments could not run.
pub fn cover(whole: &Trace, measured: &Measured, checked: &mut Vec<Rule>, unchecked: &mut Vec<Unchecked>) {
    for entry in unchecked.iter_mut() {
        if matches!(entry.rule, Rule::Residual | Rule::Unnormalised | Rule::Unchained) {
            entry.reason = "It takes experiments on the live model, which attnscope.check runs.".to_owned();
        }
    }
    for rule in measured.ran.iter().map(|experiment| experiment.rule()) {
        unchecked.retain(|entry| entry.rule != rule);
        if !checked.contains(&rule) {
            checked.push(rule);
        }
    }
    for &rule in Rule::ALL {
        let skipped = measured.skipped.iter().filter(|skipped| skipped.experiment.rule() == rule);
        let reasons: Vec<String> = skipped.map(|skipped| why_skipped(skipped, measured, whole)).collect();
        if !reasons.is_empty() {
            checked.retain(|&other| other != rule);
            unchecked.retain(|entry| entry.rule != rule);
            unchecked.push(Unchecked { rule, reason: reasons.join(" ") });
        }
    }
}

fn why_skipped(skipped: &Skipped, measured: &Measured, whole: &Trace) -> String {
    let places = skipped.layers.iter().filter_map(|&index| measured.place(index));
    let names: Vec<String> = places.map(|(kind, layer)| layer_name(kind, layer, whole)).collect();
    let scope = if names.is_empty() { String::new() } else { format!(" in {}", short_list(names)) };
    format!("Could not {}{scope}, because {}.", task(skipped.experiment), obstacle(skipped))
}

fn task(experiment: Experiment) -> &'static str {
    match experiment {
        Experiment::Scale => "read the scale",
        Experiment::Rerun => "compare two runs",
        Experiment::OtherItems => "change another item",
        Experiment::EqualItems => "give identical items",
        Experiment::Padding => "change the padding",
        Experiment::EqualTokens => "give identical tokens",
        Experiment::Split => "follow a token into the heads",
        Experiment::Merge => "follow a token out of the heads",
        Experiment::Carry => "follow a token past attention that is forced to zero",
        Experiment::NormAxis => "follow a token through the norms",
        Experiment::Paths => "follow the routes around the feed-forward network",
        Experiment::Chain => "follow each layer to the output",
    }
}

fn obstacle(skipped: &Skipped) -> String {
    let detail = skipped.detail.trim_end_matches('.');
    let reason = match skipped.obstacle {
        Obstacle::ModelFailed => return format!("the changed run raised {detail}"),
        Obstacle::ZeroParameter => return format!("{detail} is all zeros, and may be positions not yet learned"),
        Obstacle::NotFinite => "the model's numbers are not finite",
        Obstacle::NotRepeatable => "runs differ even in eval mode with one seed",
        Obstacle::NoInput => "no argument is a tensor that reaches the attention",
        Obstacle::NoOutput => "the model returns no tensor of floats",
        Obstacle::OneItem => "the batch has one item",
        Obstacle::OneLayer => "there is only one layer",
        Obstacle::FewTokens => "the input has under three tokens",
        Obstacle::NoPadding => "no token is known to be padding",
        Obstacle::NotIds => "the input is not token ids, and may bring its own positions",
        Obstacle::TokensNotFound => "the tokens that attend are not those of the input, one for one",
        Obstacle::NotTraced => "the steps there are not of a form that attnscope can follow",
    };
    reason.to_owned()
}
