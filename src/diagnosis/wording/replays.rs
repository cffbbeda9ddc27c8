//! What `compare` and `explain` found, in words.

use super::phrases::{Context, examples, layer_range, number, percent};
use super::{coverage, fit_notes};
use crate::config::{Activation, Norm};
use crate::diagnosis::coverage::Topic;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::replayed::{
    Agreement, Change, Design, Difference, Extent, Leftover, PlacedMistake, Replayed, Step,
};
use crate::diagnosis::search::budget::Activity;
use crate::language::{all_of, count, fill, joined, t};

impl Activity {
    pub fn title(self) -> &'static str {
        match self {
            Self::Fitting => t("Fitting known designs"),
            Self::SeekingMistakes => t("Trying known mistakes"),
            Self::Checking => t("Checking what else would fit"),
            Self::Comparing => t("Comparing the maps"),
            Self::Silencing => t("Silencing heads"),
        }
    }
}

/// A fact's sentence, and what it suggests if no cause is known. `place` is such as "layer 2".
pub(super) fn words(replayed: &Replayed, place: &str, context: Context) -> (String, Option<String>) {
    let (sentence, advice) = match replayed {
        Replayed::Reproduced { mistake, others, agreement } => (reproduced(mistake, others, agreement), None),
        Replayed::NoDesignFits => (t("No known design gives your numbers.").to_owned(), None),
        Replayed::Leftover(leftover) => return (unexplained(leftover), Some(where_to_look(leftover))),
        Replayed::Note(note) => fit_notes::words(note, context),

        Replayed::Differs(difference @ Difference::BothNan(_)) => {
            (differs(*difference, place), Some(t("Mend the NaN first, and compare again.")))
        }
        Replayed::Differs(difference) => (differs(*difference, place), None),
        Replayed::Changed(change) => changed(*change),
        Replayed::NoMistakeFits { were_tried } => {
            let sentence = match were_tried {
                true => t("No known mistake reproduces it."),
                false => t("Mistakes are sought only in self-attention, and with a model's weights."),
            };
            let advice =
                t("Check that both had the same input, weights and settings. Then look at what comes between \
                          the last maps that agree and the first that do not.");
            (sentence.to_owned(), Some(advice))
        }
        Replayed::DifferenceLeft(Step::Maps(layer)) => {
            (t!("A difference is left in the maps in layer {layer}.", layer), None)
        }
        Replayed::DifferenceLeft(Step::Output) => (t!("A difference is left in the output."), None),
        Replayed::OnOtherSide => (t("The mistake is in what this is compared with.").to_owned(), None),
        Replayed::NotCompared(reason) => {
            (reason.clone(), Some(t("Until they can be compared, nothing says that they agree.")))
        }
    };
    (sentence, advice.map(str::to_owned))
}

/// How a comparison came out.
pub fn outcome(findings: &[Finding], is_coarse: bool) -> String {
    match findings.first() {
        Some(finding) => finding.message.clone(),
        None if is_coarse => t("Both sets of attention agree, as far as 16-bit numbers can show.").to_owned(),
        None => t("Both sets of attention agree.").to_owned(),
    }
}

fn differs(difference: Difference, place: &str) -> String {
    let Some(row) = difference.row() else {
        return t!("Every map agrees, but the outputs after {place} differ.", place);
    };
    let (head, query, item) = (row.head, row.query, row.item);
    let place = match item {
        0 => t!("{place}, head {head}, row {query}", place, head, query),
        _ => t!("{place}, head {head}, row {query} of item {item}", place, head, query, item),
    };
    match difference {
        Difference::InRow(_, size) => {
            t!(
                "The first difference is in {place}, where a weight is off by {size}.",
                place,
                size = format!("{size:.1e}")
            )
        }
        Difference::BothNan(_) => t!("Both hold NaN in {place}, so they cannot be said to agree.", place),
        _ => t!("The first difference is in {place}, where only one of the two is finite.", place),
    }
}

fn changed(change: Change) -> (String, Option<&'static str>) {
    let reason_enough = t("That is reason enough for a difference, so no mistake was sought.");
    let (sentence, advice) = match change {
        Change::Weights => (t("The two runs have different weights."), reason_enough),
        Change::Settings => (t("The two runs have different settings."), reason_enough),
        Change::Input => (t("The two runs have different inputs."), reason_enough),
        Change::SilencedHeads => {
            (t("The two differ in the heads that were silenced."), t("That is reason enough for a difference."))
        }
    };
    (sentence.to_owned(), Some(advice))
}

/// The headline and the verdict, for weights that give the saved numbers with no mistake.
pub fn matches(
    design: &Design,
    agreement: &Agreement,
    untested: &[Topic],
    warning: Option<&Finding>,
) -> (String, String) {
    let encoder = kind_of_encoder(design);
    let headline = match untested {
        [] => t!("Matches {encoder}", encoder),
        _ => t!("Matches {encoder}; {untested} not tested", encoder, untested = coverage::topics(untested)),
    };
    let mut sentences = vec![t!(
        "On this input, such an encoder with your weights gives {agreement}.",
        agreement = what_agrees(agreement)
    )];
    sentences.extend(warning.map(|warning| t!("But there is a warning: “{title}”.", title = warning.title())));
    sentences.extend(coverage::not_tested(untested));
    (headline, joined(&sentences))
}

/// "a Pre-LN encoder with GELU and 4 heads"
fn kind_of_encoder(design: &Design) -> String {
    let kind = match (design.is_causal, design.norm) {
        (true, Some(Norm::Pre)) => t("a causal Pre-LN encoder"),
        (true, Some(Norm::Post)) => t("a causal Post-LN encoder"),
        (true, _) => t("a causal encoder"),
        (false, Some(Norm::Pre)) => t("a Pre-LN encoder"),
        (false, Some(Norm::Post)) => t("a Post-LN encoder"),
        (false, _) => t("an encoder"),
    };
    let activation = design.activation.map(|activation| activation_name(activation, design.is_gelu_open));
    let features = [
        design.has_rms_norm.then(|| "RMSNorm".to_owned()),
        design.is_rotary.then(|| t("rotary positions").to_owned()),
        activation.map(|name| if design.is_gated { t!("gated {name}", name) } else { name.to_owned() }),
        Some(count::heads(design.heads)),
    ];
    let features = all_of(&features.into_iter().flatten().collect::<Vec<_>>());
    match design.eps {
        Some(eps) => t!("{kind} with {features}, at eps {eps}", eps = number(eps), kind, features),
        None => t!("{kind} with {features}", kind, features),
    }
}

fn activation_name(activation: Activation, is_gelu_open: bool) -> &'static str {
    match activation {
        Activation::Relu => "ReLU",
        Activation::Gelu if is_gelu_open => "GELU",
        Activation::Gelu => t("erf GELU"),
        Activation::GeluTanh => t("tanh GELU"),
        Activation::Silu => "SiLU",
    }
}

/// "the maps in layers 0 to 2 and the output, to within 0.002%"
fn what_agrees(agreement: &Agreement) -> String {
    let layers = layer_range(&agreement.layers);
    let numbers = if agreement.has_output {
        t!("the maps in {layers} and the output", layers)
    } else {
        t!("the maps in {layers}", layers)
    };
    match agreement.distance < 1e-6 {
        true => t!("{numbers}, but for rounding", numbers),
        false => t!("{numbers}, to within {share}", share = percent(rounded_up(agreement.distance)), numbers),
    }
}

/// To one digit, since a bound must not be stated as tighter than it is.
fn rounded_up(share: f32) -> f32 {
    let unit = 10_f32.powf(share.log10().floor());
    (share / unit).ceil() * unit
}

/// A mistake's name, with where it is made.
fn placed(mistake: impl std::fmt::Display, extent: &Extent) -> String {
    match extent {
        Extent::Input => mistake.to_string(),
        Extent::EveryLayer => t!("{mistake} in every layer", mistake),
        Extent::FirstIn(layer) => t!("{mistake}, first in layer {layer}", mistake, layer),
        Extent::Layers(layers) => t!("{mistake} in {layers}", layers = layer_range(layers), mistake),
    }
}

pub fn mistake_headline(mistake: &PlacedMistake) -> String {
    placed(mistake.form.entry().title, &mistake.extent)
}

fn reproduced(mistake: &PlacedMistake, others: &[PlacedMistake], agreement: &Agreement) -> String {
    let this = placed(fill(mistake.form.name().text(), &[("bug", &mistake.form.bug)]), &mistake.extent);
    let others: Vec<String> = others.iter().map(|other| placed(other.form.bug, &other.extent)).collect();
    let numbers = what_agrees(agreement);
    match others.is_empty() {
        true => t!("With {this}, the weights give {numbers}.", this, numbers),
        false => {
            t!("With {this}, and also {others}, the weights give {numbers}.", others = all_of(&others), this, numbers)
        }
    }
}

pub fn leftover_headline(leftover: &Leftover) -> String {
    match leftover.step {
        Step::Maps(layer) => t!("Your maps in layer {layer} cannot be fitted", layer),
        Step::Output => t!("Your output cannot be fitted"),
    }
}

fn unexplained(leftover: &Leftover) -> String {
    let headline = leftover_headline(leftover);
    let (distance, allowed) = (percent(leftover.distance), percent(leftover.allowed));
    let mut sentences = vec![match leftover.distance.is_finite() {
        true => t!(
            "{headline}: the nearest that was tried is off by {distance}, where {allowed} is allowed.",
            headline,
            distance,
            allowed
        ),
        false => t!(
            "{headline}: the nearest that was tried has numbers where yours has NaN, or the other way round.",
            headline
        ),
    }];
    sentences.extend(leftover.before.as_ref().map(what_agrees).map(|numbers| match leftover.follows_mistakes {
        true => t!("The mistakes named here give {numbers}.", numbers),
        false => t!("A known design gives {numbers}.", numbers),
    }));
    sentences.extend(match &leftover.agreeing_heads[..] {
        [] => None,
        [head] => Some(t!("In that layer, head {head} does agree.", head)),
        heads => Some(t!("In that layer, heads {heads} do agree.", heads = all_of(heads))),
    });
    sentences.extend(match &leftover.agreeing_items[..] {
        [] => None,
        [item] => Some(t!("In that layer, item {item} does agree.", item)),
        items => Some(t!("In that layer, items {items} do agree.", items = all_of(items))),
    });
    if let Some(factor) = leftover.score_factor {
        sentences.push(t!("Your scores there are {factor:.3} times the right ones, and otherwise the same.", factor));
    }
    if !leftover.unused.is_empty() {
        sentences.push(t!(
            "No place was found for {unused}. A task head needs none. If the encoder itself uses one, that may be the \
             difference: a key such as “positions” or “final_norm” says what it is.",
            unused = examples(&leftover.unused)
        ));
    }
    sentences
        .push(t("It may be a mistake, or a design that is not known here. Nothing after it was tested.").to_owned());
    joined(&sentences)
}

fn where_to_look(leftover: &Leftover) -> String {
    let hint = match (leftover.step, &leftover.before) {
        _ if leftover.score_factor.is_some() => {
            t("Look at what the scores are divided by. It should be √d_k.").to_owned()
        }
        (Step::Output, _) => t!(
            "Check that the output is the encoder's, before any task head. Then look at what follows the last maps: \
             the values, the joining of the heads, the output projection, the residuals, the norms and the \
             feed-forward network."
        ),
        (_, Some(agreement)) => t!(
            "Check that model.eval() was called, and that F.dropout is given training=self.training. Then look at \
             what follows layer {layer}'s maps: the values, the joining of the heads, the output projection, the residuals, the norms and the \
             feed-forward network.",
            layer = agreement.layers.end.saturating_sub(1)
        ),
        (_, None) => {
            t("Check that the files are from one run, made after model.eval(). Then look at what comes before \
                      the maps: the embedding, the positions, the masks, and anything that is added to the scores.")
            .to_owned()
        }
    };
    let tried = t!(
        "{encoders} were tried: the norm's place, formula and eps, the activation, causality, the kinds of positions, \
         the embedding's scale and the order of Q, K and V; then each known cause, in all layers or in one, alone and \
         in pairs.",
        encoders = count::encoders(leftover.trials)
    );
    let limit = if leftover.was_cut_short {
        t("The rarest combinations were left out, because of the model's size.")
    } else {
        ""
    };
    joined([&hint, &tried, limit])
}
