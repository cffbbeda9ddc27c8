//! What `compare` and `explain` found, in words.

use super::phrases::{Context, examples, layer_range, list, number, percent};
use super::{coverage, fit_notes};
use crate::config::{Activation, Norm};
use crate::diagnosis::coverage::Topic;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::replayed::{
    Agreement, Change, Design, Difference, Extent, Leftover, PlacedMistake, Replayed, Step,
};
use crate::diagnosis::search::budget::Activity;
use crate::limits::counted;

const AFTER_MAPS: &str = "the values, the joining of the heads, the output projection, the residuals, the norms and the feed-forward network";

impl Activity {
    pub fn title(self) -> &'static str {
        match self {
            Self::Fitting => "Fitting known designs",
            Self::SeekingMistakes => "Trying known mistakes",
            Self::Checking => "Checking what else would fit",
            Self::Comparing => "Comparing the maps",
            Self::Silencing => "Silencing heads",
        }
    }
}

/// A fact's sentence, and what it suggests if no cause is known. `place` is such as "layer 2".
pub(super) fn words(replayed: &Replayed, place: &str, context: Context) -> (String, Option<String>) {
    let (sentence, advice) = match replayed {
        Replayed::Reproduced { mistake, others, agreement } => (reproduced(mistake, others, agreement), None),
        Replayed::NoDesignFits => ("No known design gives your numbers.".to_owned(), None),
        Replayed::Leftover(leftover) => return (unexplained(leftover), Some(where_to_look(leftover))),
        Replayed::Note(note) => fit_notes::words(note, context),

        Replayed::Differs(difference @ Difference::BothNan(_)) => {
            (differs(*difference, place), Some("Mend the NaN first, and compare again."))
        }
        Replayed::Differs(difference) => (differs(*difference, place), None),
        Replayed::Changed(change) => changed(*change),
        Replayed::NoMistakeFits { were_tried } => {
            let sentence = match were_tried {
                true => "No known mistake reproduces it.",
                false => "Mistakes are sought only in self-attention, and with a model's weights.",
            };
            let advice = "Check that both had the same input, weights and settings. Then look at what comes between \
                          the last maps that agree and the first that do not.";
            (sentence.to_owned(), Some(advice))
        }
        Replayed::DifferenceLeft(step) => (format!("A difference is left in {}.", step_name(*step, "the")), None),
        Replayed::OnOtherSide => ("The mistake is in what this is compared with.".to_owned(), None),
        Replayed::NotCompared(reason) => {
            (reason.clone(), Some("Until they can be compared, nothing says that they agree."))
        }
    };
    (sentence, advice.map(str::to_owned))
}

/// How a comparison came out.
pub fn outcome(findings: &[Finding], is_coarse: bool) -> String {
    match findings.first() {
        Some(finding) => finding.message.clone(),
        None if is_coarse => "Both sets of attention agree, as far as 16-bit numbers can show.".to_owned(),
        None => "Both sets of attention agree.".to_owned(),
    }
}

fn differs(difference: Difference, place: &str) -> String {
    let Some(row) = difference.row() else { return format!("Every map agrees, but the outputs after {place} differ.") };
    let item = if row.item > 0 { format!(" of item {}", row.item) } else { String::new() };
    let place = format!("{place}, head {}, row {}{item}", row.head, row.query);
    match difference {
        Difference::InRow(_, size) => {
            format!("The first difference is in {place}, where a weight is off by {size:.1e}.")
        }
        Difference::BothNan(_) => format!("Both hold NaN in {place}, so they cannot be said to agree."),
        _ => format!("The first difference is in {place}, where only one of the two is finite."),
    }
}

fn changed(change: Change) -> (String, Option<&'static str>) {
    let reason_enough = "That is reason enough for a difference, so no mistake was sought.";
    let (sentence, advice) = match change {
        Change::Weights => ("The two runs have different weights.", reason_enough),
        Change::Settings => ("The two runs have different settings.", reason_enough),
        Change::Input => ("The two runs have different inputs.", reason_enough),
        Change::SilencedHeads => {
            ("The two differ in the heads that were silenced.", "That is reason enough for a difference.")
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
        [] => format!("Matches {encoder}"),
        _ => format!("Matches {encoder}; {} not tested", coverage::topics(untested)),
    };
    let mut sentences =
        vec![format!("On this input, such an encoder with your weights gives {}.", what_agrees(agreement))];
    sentences.extend(warning.map(|warning| format!("But there is a warning: “{}”.", warning.title())));
    sentences.extend(coverage::not_tested(untested));
    (headline, sentences.join(" "))
}

/// "a Pre-LN encoder with GELU and 4 heads"
fn kind_of_encoder(design: &Design) -> String {
    let kind = match (design.is_causal, design.norm) {
        (true, Some(Norm::Pre)) => "a causal Pre-LN encoder",
        (true, Some(Norm::Post)) => "a causal Post-LN encoder",
        (true, _) => "a causal encoder",
        (false, Some(Norm::Pre)) => "a Pre-LN encoder",
        (false, Some(Norm::Post)) => "a Post-LN encoder",
        (false, _) => "an encoder",
    };
    let gated = if design.is_gated { "gated " } else { "" };
    let features = [
        design.has_rms_norm.then(|| "RMSNorm".to_owned()),
        design.is_rotary.then(|| "rotary positions".to_owned()),
        design.activation.map(|activation| format!("{gated}{}", activation_name(activation, design.is_gelu_open))),
        Some(counted(design.heads, "head")),
    ];
    let eps = design.eps.map_or(String::new(), |eps| format!(", at eps {}", number(eps)));
    format!("{kind} with {}{eps}", list(&features.into_iter().flatten().collect::<Vec<_>>(), "and"))
}

fn activation_name(activation: Activation, is_gelu_open: bool) -> &'static str {
    match activation {
        Activation::Relu => "ReLU",
        Activation::Gelu if is_gelu_open => "GELU",
        Activation::Gelu => "erf GELU",
        Activation::GeluTanh => "tanh GELU",
        Activation::Silu => "SiLU",
    }
}

/// "the maps in layers 0 to 2 and the output, to within 0.002%"
fn what_agrees(agreement: &Agreement) -> String {
    let output = if agreement.has_output { " and the output" } else { "" };
    let maps = layer_range(&agreement.layers);
    if agreement.distance < 1e-6 {
        format!("the maps in {maps}{output}, but for rounding")
    } else {
        format!("the maps in {maps}{output}, to within {}", percent(rounded_up(agreement.distance)))
    }
}

/// To one digit, since a bound must not be stated as tighter than it is.
fn rounded_up(share: f32) -> f32 {
    let unit = 10_f32.powf(share.log10().floor());
    (share / unit).ceil() * unit
}

/// Where a mistake is made, as words that follow its name.
fn extent(mistake: &PlacedMistake) -> String {
    match &mistake.extent {
        Extent::Input => String::new(),
        Extent::EveryLayer => " in every layer".to_owned(),
        Extent::FirstIn(layer) => format!(", first in layer {layer}"),
        Extent::Layers(layers) => format!(" in {}", layer_range(layers)),
    }
}

pub fn mistake_headline(mistake: &PlacedMistake) -> String {
    format!("{}{}", mistake.form.entry().title, extent(mistake))
}

fn reproduced(mistake: &PlacedMistake, others: &[PlacedMistake], agreement: &Agreement) -> String {
    let this = format!("this mistake ({}){}{}", mistake.form.bug, mistake.form.detail(), extent(mistake));
    let others: Vec<String> = others.iter().map(|other| format!("{}{}", other.form.bug, extent(other))).collect();
    let with_others = if others.is_empty() { String::new() } else { format!(", and also {}", list(&others, "and")) };
    format!("With {this}{with_others}, the weights give {}.", what_agrees(agreement))
}

pub fn leftover_headline(leftover: &Leftover) -> String {
    format!("{} cannot be fitted", step_name(leftover.step, "Your"))
}

fn step_name(step: Step, whose: &str) -> String {
    match step {
        Step::Maps(layer) => format!("{whose} maps in layer {layer}"),
        Step::Output => format!("{whose} output"),
    }
}

fn unexplained(leftover: &Leftover) -> String {
    let size = if leftover.distance.is_finite() {
        format!("is off by {}, where {} is allowed", percent(leftover.distance), percent(leftover.allowed))
    } else {
        "has numbers where yours has NaN, or the other way round".to_owned()
    };
    let mut sentences = vec![format!("{}: the nearest that was tried {size}.", leftover_headline(leftover))];
    if let Some(agreement) = &leftover.before {
        let with = if leftover.follows_mistakes { "The mistakes named here give" } else { "A known design gives" };
        sentences.push(format!("{with} {}.", what_agrees(agreement)));
    }
    let numbers = |indices: &[usize]| list(&indices.iter().map(usize::to_string).collect::<Vec<_>>(), "and");
    for (kind, agreeing) in [("head", &leftover.agreeing_heads), ("item", &leftover.agreeing_items)] {
        match agreeing.len() {
            0 => {}
            1 => sentences.push(format!("In that layer, {kind} {} does agree.", numbers(agreeing))),
            _ => sentences.push(format!("In that layer, {kind}s {} do agree.", numbers(agreeing))),
        }
    }
    if let Some(factor) = leftover.score_factor {
        sentences.push(format!("Your scores there are {factor:.3} times the right ones, and otherwise the same."));
    }
    if !leftover.unused.is_empty() {
        sentences.push(format!(
            "No place was found for {}. A task head needs none. If the encoder itself uses one, that may be the \
             difference: a key such as “positions” or “final_norm” says what it is.",
            examples(&leftover.unused)
        ));
    }
    sentences.push("It may be a mistake, or a design that is not known here. Nothing after it was tested.".to_owned());
    sentences.join(" ")
}

fn where_to_look(leftover: &Leftover) -> String {
    let hint = match (leftover.step, &leftover.before) {
        _ if leftover.score_factor.is_some() => "Look at what the scores are divided by. It should be √d_k.".to_owned(),
        (Step::Output, _) => format!(
            "Check that the output is the encoder's, before any task head. Then look at what follows the last maps: \
             {AFTER_MAPS}."
        ),
        (_, Some(agreement)) => format!(
            "Check that model.eval() was called, and that F.dropout is given training=self.training. Then look at \
             what follows layer {}'s maps: {AFTER_MAPS}.",
            agreement.layers.end.saturating_sub(1)
        ),
        (_, None) => "Check that the files are from one run, made after model.eval(). Then look at what comes before \
                      the maps: the embedding, the positions, the masks, and anything that is added to the scores."
            .to_owned(),
    };
    let limit =
        if leftover.was_cut_short { " The rarest combinations were left out, for the model's size." } else { "" };
    format!(
        "{hint} {} were tried: the norm's place, formula and eps, the activation, causality, the kinds of positions, \
         the embedding's scale and the order of Q, K and V; then each known cause, in all layers or in one, alone and \
         in pairs.{limit}",
        counted(leftover.trials, "encoder")
    )
}
