//! What `explain` found, in words.

use std::ops::Range;

use super::{fit_notes, list, with_suspects};
use crate::checkpoint::Checkpoint;
use crate::config::{Activation, Cause, Config, Norm, NormStyle};
use crate::diagnosis::evidence::Suspects;
use crate::diagnosis::explain::{Account, Activity, Form, Leftover, Named, Note, Step, Table};
use crate::diagnosis::{Finding, Rule, Severity};
use crate::limits::counted;

/// Causes that a replay may not reproduce, so that their sign in the maps is all the evidence there can be.
const SEEN_NOT_REPLAYED: [Cause; 5] =
    [Cause::DropoutOn, Cause::HalfOverflow, Cause::NanInput, Cause::MaskInverted, Cause::CausalFlipped];

pub struct Answer {
    pub agrees: bool,
    /// The finding that names the first mistake, if any does.
    pub culprit: Option<Finding>,
    pub headline: String,
    pub verdict: String,
    pub findings: Vec<Finding>,
}

impl Activity {
    pub fn title(self) -> &'static str {
        match self {
            Self::Fitting => "Fitting correct encoders",
            Self::SeekingMistakes => "Trying known mistakes",
            Self::Checking => "Checking what else would fit",
        }
    }
}

/// `of_maps` is what the saved maps show by themselves.
pub fn answer(account: &Account, of_maps: &[Finding], fitted: &Checkpoint) -> Answer {
    let of_maps = of_maps.iter().filter(|finding| !is_outdated_guess(finding, account));
    let mut faults: Vec<Finding> = account.named.iter().map(|named| of_mistake(named, account)).collect();
    let seen = of_maps.clone().find(|finding| stands_in_for_replay(finding, account));
    if let Some(seen) = seen {
        let place = if account.leftover.is_some() { faults.len() } else { 0 };
        faults.insert(place, seen.clone());
    }
    faults.extend(account.leftover.as_ref().map(|leftover| of_leftover(leftover, account, &fitted.unused)));

    let agrees = faults.is_empty() && !account.is_unjudged();
    let mut findings = faults;
    findings.extend(account.notes.iter().filter_map(|note| fit_notes::finding(note, account)));
    findings.extend(super::remarks::unused_weights(&fitted.unused_in_layers));
    let others = of_maps.filter(|&finding| Some(finding) != seen);
    findings.extend(others.filter_map(|finding| in_the_light_of(finding, account)));
    findings.sort_by_key(|finding| finding.severity);

    let first = findings.first().filter(|finding| finding.is_fault());
    let culprit = first.filter(|finding| !agrees && finding.cause.is_some()).cloned();
    let (headline, verdict) = match (first, agrees) {
        (Some(fault), false) => (headline_of(fault, account), fault.message.clone()),
        _ => agreement(account, first),
    };
    Answer { agrees, culprit, headline, verdict, findings }
}

/// The maps alone can only guess where their NaN comes from.
fn is_outdated_guess(finding: &Finding, account: &Account) -> bool {
    let blames_finite_input = finding.cause == Some(Cause::NanInput) && account.input_is_finite;
    let is_told_already = finding.rule == Rule::NonFinite && account.is_unjudged();
    blames_finite_input || is_told_already
}

fn stands_in_for_replay(finding: &Finding, account: &Account) -> bool {
    let Some(cause) = finding.cause.filter(|_| finding.severity == Severity::Error) else { return false };
    let is_named = |cause: Cause| account.named.iter().any(|named| Cause::from(named.form.bug()) == cause);
    // A fill that overflows to −∞ gives the very numbers of a fully masked row.
    let is_overflow = cause == Cause::HalfOverflow && is_named(Cause::MaskedRow);
    is_overflow || (account.leftover.is_some() && SEEN_NOT_REPLAYED.contains(&cause) && !is_named(cause))
}

/// What is left of a finding in the maps alone, now that the weights have had their say.
fn in_the_light_of(finding: &Finding, account: &Account) -> Option<Finding> {
    let has_suspects = finding.cause.is_some() || !finding.alternatives.is_empty();
    let is_reproduced = match (&account.leftover, finding.layer) {
        (None, _) => !account.is_unjudged(),
        (Some(leftover), Some(layer)) => !matches!(leftover.step, Step::Maps(first_left) if first_left <= layer),
        (Some(_), None) => false,
    };
    // The fit has sorted the maps into layers, items and heads by itself.
    let is_plain_note = !has_suspects && !finding.is_fault() && finding.rule != Rule::AxesAssumed;
    if !is_reproduced || is_plain_note {
        return Some(finding.clone());
    }
    if finding.rule != Rule::Saturated || !account.named.is_empty() {
        return None;
    }
    let advice = "The scale and the norms are right, so this comes from the size of the weights or of the input. In an \
                  untrained model, check the initialisation. nn.Embedding starts with σ = 1, so if it is multiplied by \
                  √d_model, start it with σ = 1/√d_model.";
    Some(Finding { cause: None, alternatives: Vec::new(), code: None, advice: advice.to_owned(), ..finding.clone() })
}

fn agreement(account: &Account, warning: Option<&Finding>) -> (String, String) {
    let kind = kind_of_encoder(account);
    let is_in_doubt = warning.is_some_and(|warning| warning.rule != Rule::Saturated);
    let headline = if is_in_doubt { format!("Your numbers fit {kind}") } else { format!("Your code is {kind}") };
    let mut verdict = format!("With your weights, {kind} gives {}.", what_agrees(account));
    if let Some(warning) = warning {
        verdict += &format!(" But there is a warning: “{}”.", warning.title());
    } else if !account.steps.contains(&Step::Output) {
        verdict += " No output was compared, so what follows the last maps is unchecked.";
    }
    if account.notes.contains(&Note::SavedTable(Table::Other)) {
        verdict += " Your table of positions was taken for a learned one, so its values are unchecked.";
    }
    (headline, verdict)
}

/// "a correct Pre-LN encoder with GELU and 4 heads"
fn kind_of_encoder(account: &Account) -> String {
    let config: &Config = &account.config;
    let is_settled = |name: &str| {
        let lists_it =
            |note: &Note| matches!(note, Note::Undetermined(open) if open.iter().any(|open| open.name() == name));
        !account.notes.iter().any(lists_it)
    };
    let mut adjectives = String::new();
    if config.causal {
        adjectives += "causal ";
    }
    adjectives += match config.norm {
        Norm::Pre if is_settled("norm") => "Pre-LN ",
        Norm::Post if is_settled("norm") => "Post-LN ",
        _ => "",
    };
    let mut features = Vec::new();
    if config.norm_style == NormStyle::Rms && is_settled("normStyle") {
        features.push("RMSNorm".to_owned());
    }
    if config.positions.is_rotary() && is_settled("positions") {
        features.push("rotary positions".to_owned());
    }
    // The two forms of GELU are often too alike to tell apart, and both go by that name.
    let is_gelu = matches!(config.activation, Activation::Gelu | Activation::GeluTanh);
    if account.feed_forward_was_compared && (is_settled("activation") || is_gelu) {
        let gated = if config.architecture.gated { "gated " } else { "" };
        features.push(format!("{gated}{}", activation_name(config.activation)));
    }
    features.push(counted(config.heads, "head"));
    format!("a correct {adjectives}encoder with {}", list(&features, "and"))
}

fn activation_name(activation: Activation) -> &'static str {
    match activation {
        Activation::Relu => "ReLU",
        Activation::Gelu | Activation::GeluTanh => "GELU",
        Activation::Silu => "SiLU",
    }
}

/// "your maps in layers 0 to 2 and your output, to within 0.002%"
fn what_agrees(account: &Account) -> String {
    let agreeing = &account.steps[..account.steps_agreeing];
    let layer_of = |step: &Step| if let Step::Maps(layer) = step { Some(*layer) } else { None };
    let layers: Vec<usize> = agreeing.iter().filter_map(layer_of).collect();
    let first = layers.first().copied().unwrap_or(0);
    let output = if agreeing.contains(&Step::Output) { " and your output" } else { "" };
    let maps = layer_range(&(first..first + layers.len()));
    if account.distance < 1e-6 {
        format!("your maps in {maps}{output}, but for rounding")
    } else {
        format!("your maps in {maps}{output}, to within {}", percent(rounded_up(account.distance)))
    }
}

/// To one digit, since a bound must not be stated as tighter than it is.
fn rounded_up(share: f32) -> f32 {
    let unit = 10_f32.powf(share.log10().floor());
    (share / unit).ceil() * unit
}

/// A share as a percentage, with at least one digit that is not 0.
pub(super) fn percent(share: f32) -> String {
    let percentage = 100.0 * share;
    let decimals = (-percentage.log10()).ceil().clamp(0.0, 6.0) as usize;
    format!("{percentage:.decimals$}%")
}

pub(super) fn layer_range(layers: &Range<usize>) -> String {
    let (first, last) = (layers.start, layers.end.saturating_sub(1));
    match layers.len() {
        0 | 1 => format!("layer {first}"),
        2 => format!("layers {first} and {last}"),
        _ => format!("layers {first} to {last}"),
    }
}

/// Where a mistake is made, as words that follow its name. Empty for one on the input.
fn place_of(named: &Named, account: &Account) -> String {
    let layers = account.config.layers;
    let is_open_ended = named.layers.end == layers;
    let is_everywhere = named.layers.start == 0 && is_open_ended && layers > 1;
    let was_followed_to_the_end = account.leftover.is_none() && account.steps.contains(&Step::Maps(layers - 1));
    if named.form.acts_on_input() {
        String::new()
    } else if is_everywhere && was_followed_to_the_end {
        " in every layer".to_owned()
    } else if is_open_ended && named.layers.len() > 1 && !was_followed_to_the_end {
        format!(", first in layer {}", named.layers.start)
    } else {
        format!(" in {}", layer_range(&named.layers))
    }
}

fn headline_of(fault: &Finding, account: &Account) -> String {
    let is_it = |named: &&Named| Some(named.form.bug().into()) == fault.cause;
    match (account.named.iter().find(is_it), &account.leftover) {
        (Some(named), _) if named.alternatives.is_empty() => format!("{}{}", fault.title(), place_of(named, account)),
        (Some(named), _) if named.alternatives == [Cause::NoRoot] => fault.title().to_owned(),
        (Some(_), _) => format!("{}, or a mistake with the same effect", fault.title()),
        (None, Some(leftover)) if fault.rule == Rule::Mismatch => {
            format!("Nothing known explains {}", step_name(leftover.step))
        }
        (None, _) => fault.title().to_owned(),
    }
}

fn step_name(step: Step) -> String {
    match step {
        Step::Maps(layer) => format!("your maps in layer {layer}"),
        Step::Output => "your output".to_owned(),
    }
}

fn of_mistake(named: &Named, account: &Account) -> Finding {
    let cause = Cause::from(named.form.bug());
    let detail = match named.form {
        Form::Plain(_) | Form::NormOverTokensWithoutGain => "",
        Form::MaskAdded { .. } => ", where a mask of 0s and 1s is added to the scores",
        Form::OnePosition(_) => ", where all tokens get the same vector",
        Form::NoResidualAroundAttention => " around attention",
        Form::NoResidualAroundFeedForward => " around the feed-forward network",
        Form::CausalMaskFilledWithZero => " in the causal mask",
    };
    let mistake = format!("this mistake ({cause}){detail}{}", place_of(named, account));
    let others = account.named.iter().filter(|other| !std::ptr::eq(*other, named));
    let others: Vec<String> = others.map(|other| format!("{}{}", other.form.bug(), place_of(other, account))).collect();
    let with_others = if others.is_empty() { ",".to_owned() } else { format!(", and also {},", list(&others, "and")) };
    let message = match cause {
        Cause::NanInput => {
            "What enters layer 0 holds NaN, and a correct encoder spreads it just as yours does.".to_owned()
        }
        _ => format!(
            "No correct encoder gives your numbers. With {mistake}{with_others} your weights give {}.",
            what_agrees(account)
        ),
    };
    let suspects = Suspects::named(cause, &named.alternatives);
    let mut finding = with_suspects(Finding::new(Rule::Mismatch, message, ""), &suspects, Some(&account.config));
    if let (Form::NoResidualAroundFeedForward, Some(code)) = (named.form, &mut finding.code) {
        code.wrong = code.wrong.replace("attention", "feed_forward");
        code.right = code.right.replace("attention", "feed_forward");
    }
    finding.in_layer(named.layers.start)
}

fn of_leftover(leftover: &Leftover, account: &Account, unused: &[String]) -> Finding {
    let place = step_name(leftover.step);
    let size = if leftover.distance.is_finite() {
        format!("is off by {}, where {} is allowed", percent(leftover.distance), percent(leftover.allowed))
    } else {
        "has numbers where yours has NaN, or the other way round".to_owned()
    };
    let mut sentences = vec![format!("Nothing that was tried gives {place}: the nearest {size}.")];
    if account.steps_agreeing > 0 {
        let with = if account.named.is_empty() { "A correct encoder gives" } else { "The mistakes named here give" };
        sentences.push(format!("{with} {}.", what_agrees(account)));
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
    // Tensors outside the layers act before the first maps, or after the last.
    let is_at_an_end = account.steps_agreeing == 0 || leftover.step == Step::Output;
    if is_at_an_end && leftover.score_factor.is_none() && !unused.is_empty() {
        sentences.push(format!(
            "No place was found for {}. A task head needs none. If the encoder itself uses one, that may be the \
             difference: a key such as “positions” or “final_norm” says what it is.",
            super::remarks::examples(unused)
        ));
    }

    let limit =
        if leftover.was_cut_short { " The rarest combinations were left out, for the model's size." } else { "" };
    let tried = format!(
        "{} were tried: the norm's place, formula and eps, the activation, causality, the kinds of positions, the \
         embedding's scale and the order of Q, K and V; then each known cause, in all layers or in one, alone and in pairs.{limit}",
        counted(leftover.trials, "encoder")
    );
    let finding =
        Finding::new(Rule::Mismatch, sentences.join(" "), format!("{} {tried}", where_to_look(leftover, account)));
    match leftover.step {
        Step::Maps(layer) => finding.in_layer(layer),
        Step::Output => finding.in_layer(account.config.layers - 1),
    }
}

fn where_to_look(leftover: &Leftover, account: &Account) -> String {
    let after_maps = "the values, the joining of the heads, the output projection, the residuals, the norms and the \
                      feed-forward network";
    match (leftover.step, account.steps[..account.steps_agreeing].last()) {
        _ if leftover.score_factor.is_some() => "Look at what the scores are divided by. It should be √d_k.".to_owned(),
        (Step::Output, _) => {
            format!("Check that the output is the encoder's, before any task head. Then look at what follows the last maps: {after_maps}.")
        }
        (_, Some(Step::Maps(layer))) => {
            format!("Check that model.eval() was called, and that F.dropout is given training=self.training. Then look at what follows layer {layer}'s maps: {after_maps}.")
        }
        _ => "Check that the files are from one run, made after model.eval(). Then look at what comes before the maps: the \
              embedding, the positions, the masks, and anything that is added to the scores."
            .to_owned(),
    }
}
