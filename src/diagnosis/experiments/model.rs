//! Mistakes that concern the whole model: dropout, the input's axes, positions, and changes that leak.

use super::{Outcome, Part, seen};
use crate::config::Cause;
use crate::diagnosis::Rule;
use crate::diagnosis::evidence::{Evidence, Observation, Suspects};
use crate::trace::measured::{InputAxes, Leak, Measured};

/// Few people try a model on so few tokens, and many on so few items.
const FEW_ITEMS: usize = 4;
/// Nobody tries a model on sequences shorter than this.
const FEWEST_TOKENS: usize = 4;
/// With no positions, equal tokens differ by rounding alone: under a millionth of what unequal ones do.
const NO_SPREAD: f32 = 1e-4;

/// The relative change that rounding can explain.
fn noise(measured: &Measured) -> f32 {
    1e-4 + 8.0 * measured.epsilon
}

fn of_model(rule: Rule, outcome: Outcome) -> Observation {
    Observation::of_model(rule, Evidence::Experiment(outcome))
}

pub fn causes(part: &Part) -> Vec<Observation> {
    let mut found = Vec::from_iter(dropout(part));
    if !part.is_first {
        return found;
    }
    found.extend(nan_input(part));
    let axes = part.measured.axes.and_then(|axes| swapped_axes(part.measured, axes));
    if axes.as_ref().is_none_or(|observation| observation.rule == Rule::Design) {
        found.extend(positions(part.measured));
    }
    found.extend(axes);
    found
}

fn dropout(part: &Part) -> Option<Observation> {
    let Some(dropout) = &part.measured.dropout else {
        let change = part.measured.rerun_change.filter(|&change| part.is_first && change > noise(part.measured))?;
        return Some(of_model(Rule::Design, Outcome::RunsDiffer { change }));
    };
    let (kind, layer) = part.measured.place(dropout.layer)?;
    let outcome = Outcome::DropoutRan { rate: dropout.rate };
    (kind == part.trace.kind()).then(|| seen(Rule::Dropout, layer, outcome).blaming(Cause::DropoutOn))
}

fn nan_input(part: &Part) -> Option<Observation> {
    let first = part.layers.first().filter(|layer| layer.number == 0)?;
    let observation = Observation::new(Rule::NonFinite, 0, Evidence::InputNotFinite);
    (first.input_is_finite == Some(false)).then(|| observation.blaming(Cause::NanInput))
}

fn equal_items_differ(measured: &Measured) -> bool {
    measured.equal_items_gap.is_some_and(|gap| gap > noise(measured))
}

/// [tokens, batch] is a correct input too, so attention along the first axis is a fault only if the input is not that.
fn swapped_axes(measured: &Measured, axes: InputAxes) -> Option<Observation> {
    let InputAxes { first, second, declared_items } = axes;
    let is_declared = first != second && declared_items == Some(first);
    let outcome = Outcome::TokensOnFirstAxis { first, second, is_declared };
    if first != second && declared_items == Some(second) {
        return None;
    }
    let looks_like_batch = first <= FEW_ITEMS && second >= 2 * first;
    // Then the positions were added along the second axis, as they are to an input of [batch, tokens].
    let has_positions_on_second = first < second && equal_items_differ(measured);
    if is_declared || (looks_like_batch && first < FEWEST_TOKENS) {
        Some(seen(Rule::SwappedAxes, 0, outcome).blaming(Cause::BatchFirst))
    } else if has_positions_on_second {
        let mut observation = seen(Rule::AxesInDoubt, 0, outcome);
        observation.evidence.push(Evidence::Experiment(Outcome::EqualItemsDiffer));
        Some(observation.blaming(Suspects::any_of(&[Cause::BatchFirst, Cause::PositionsOverBatch])))
    } else if looks_like_batch {
        Some(seen(Rule::AxesInDoubt, 0, outcome).blaming(Suspects::any_of(&[Cause::BatchFirst])))
    } else {
        Some(of_model(Rule::Design, outcome))
    }
}

fn positions(measured: &Measured) -> Option<Observation> {
    if equal_items_differ(measured) {
        let is_axis_in_doubt = measured.axes.is_some_and(|axes| axes.declared_items.is_none());
        let alternatives: &[Cause] = if is_axis_in_doubt { &[Cause::BatchFirst] } else { &[] };
        let suspects = Suspects::named(Cause::PositionsOverBatch, alternatives);
        return Some(seen(Rule::NoPositions, 0, Outcome::EqualItemsDiffer).blaming(suspects));
    }
    let equal = measured.equal_tokens?;
    let fits = equal.usual_spread > noise(measured) && equal.spread <= NO_SPREAD * equal.usual_spread;
    fits.then(|| seen(Rule::NoPositions, 0, Outcome::EqualTokensStayEqual).blaming(Cause::NoPositions))
}

/// Changes that got through, by a route that no other rule has named.
pub fn leaks(part: &Part) -> Vec<Observation> {
    let measured = part.measured;
    let mut found = Vec::new();
    if !part.is_first {
        return found;
    }
    if let Some((layer, change)) = measured.other_items.as_ref().and_then(|leak| first_leak(part, leak)) {
        let outcome = Outcome::OtherItemsChanged { change, only_in_output: layer.is_none() };
        found.push(Observation { layer, ..of_model(Rule::ItemsMix, outcome) });
    }
    if let Some((layer, change)) = measured.real_tokens.as_ref().and_then(|leak| first_leak(part, leak)) {
        // The maps are masked, so this is a convolution or a statistic over the tokens. Many published models have one.
        let outcome = Outcome::PaddingReachesTokens { change, only_in_output: layer.is_none() };
        found.push(Observation { layer, ..of_model(Rule::Design, outcome) });
    } else if measured.pooled_change.is_some_and(|change| change > noise(measured)) {
        found.push(of_model(Rule::Design, Outcome::PaddingReachesPooledOutput));
    }
    found
}

/// The layer in whose input a leak first shows, or none for the output, and its size there.
fn first_leak(part: &Part, leak: &Leak) -> Option<(Option<usize>, f32)> {
    let is_real = |change: &f32| *change > noise(part.measured);
    // An output that stays as it was shows that nothing leaked, however the layers arrange their items.
    if leak.output.is_some_and(|change| !is_real(&change)) {
        return None;
    }
    for (index, change) in leak.layers.iter().enumerate() {
        let place = part.measured.place(index).filter(|&(kind, _)| kind == part.trace.kind());
        if let (Some(change), Some((_, layer))) = (change.filter(is_real), place) {
            return Some((Some(layer), change));
        }
    }
    Some((None, leak.output?))
}
