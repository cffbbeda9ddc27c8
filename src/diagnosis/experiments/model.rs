//! Mistakes that concern the whole model: dropout, the input's axes, positions, and changes that leak.

use crate::diagnosis::evidence::{Evidence, Suspects};
use crate::diagnosis::finding::Rule;
use crate::diagnosis::observation::Observation;
use crate::trace::SiteKind;
use crate::trace::measured::{InputAxes, Leak, Measured};

/// Few people try a model on so few tokens, and many on so few items.
const FEW_ITEMS: usize = 4;
/// Nobody tries a model on sequences shorter than this.
const FEWEST_TOKENS: usize = 4;
/// With no positions, equal tokens differ by rounding alone: under a millionth of what unequal ones do.
const NO_SPREAD: f32 = 1e-4;

/// The relative change that rounding can explain.
fn noise(capture: &Measured) -> f32 {
    1e-4 + 8.0 * capture.epsilon
}

/// `site` is the model's first kind of attention, which stands for the whole.
pub fn find(capture: &Measured, site: SiteKind) -> Vec<Evidence> {
    let axes = capture.axes.and_then(|axes| swapped_axes(capture, axes));
    // Along the wrong axis, the experiments on positions changed something else than they meant to.
    let has_right_axes = axes.as_ref().is_none_or(|evidence| evidence.rule == Rule::Design);
    let positions = positions(capture).filter(|_| has_right_axes);
    let found = [positions, axes, items_mix(capture, site), padding_gets_through(capture, site)];
    let mut found: Vec<Evidence> = found.into_iter().flatten().map(|evidence| Evidence { site, ..evidence }).collect();
    found.extend(dropout(capture, site));
    found
}

fn dropout(capture: &Measured, site: SiteKind) -> Option<Evidence> {
    let Some(dropout) = &capture.dropout else {
        let change = capture.rerun_change.filter(|&change| change > noise(capture))?;
        return Some(Evidence { site, ..Evidence::measured(Rule::Design, None, Observation::RunsDiffer { change }) });
    };
    let (site, layer) = capture.place(dropout.layer)?;
    let evidence = Evidence::measured(Rule::Dropout, layer, Observation::DropoutRan { rate: dropout.rate });
    Some(Evidence { site, module: dropout.module.clone(), source: dropout.line.clone(), ..evidence })
}

fn equal_items_differ(capture: &Measured) -> bool {
    capture.equal_items_gap.is_some_and(|gap| gap > noise(capture))
}

/// [tokens, batch] is a correct input too, so attention along the first axis is a fault only if the input is not that.
fn swapped_axes(capture: &Measured, axes: InputAxes) -> Option<Evidence> {
    let InputAxes { first, second, declared_items } = axes;
    if first != second && declared_items == Some(second) {
        return None;
    }
    let is_declared = first != second && declared_items == Some(first);
    let looks_like_batch = first <= FEW_ITEMS && second >= 2 * first;
    let is_wrong = is_declared || (looks_like_batch && first < FEWEST_TOKENS);
    let seen = Observation::TokensOnFirstAxis { first, second, is_declared, is_wrong };
    Some(if is_wrong {
        Evidence::measured(Rule::SwappedAxes, 0, seen)
    } else if first < second && equal_items_differ(capture) {
        Evidence::measured(Rule::AxesInDoubt, 0, seen).observing(Observation::PositionsOnSecondAxis)
    } else if looks_like_batch {
        Evidence::measured(Rule::AxesInDoubt, 0, seen)
    } else {
        Evidence::measured(Rule::Design, None, seen).blaming(Suspects::default())
    })
}

fn positions(capture: &Measured) -> Option<Evidence> {
    if equal_items_differ(capture) {
        let is_axis_known = capture.axes.is_none_or(|axes| axes.declared_items.is_some());
        return Some(Evidence::measured(Rule::NoPositions, 0, Observation::CopiesDiffer { is_axis_known }));
    }
    let equal = capture.equal_tokens?;
    let fits = equal.usual_spread > noise(capture) && equal.spread <= NO_SPREAD * equal.usual_spread;
    fits.then(|| Evidence::measured(Rule::NoPositions, 0, Observation::EqualTokensStayEqual))
}

fn items_mix(capture: &Measured, site: SiteKind) -> Option<Evidence> {
    let (layer, change) = first_leak(capture, site, capture.other_items.as_ref()?)?;
    let seen = Observation::OtherItemsChanged { change, only_in_output: layer.is_none() };
    Some(Evidence::measured(Rule::ItemsMix, layer, seen).into_aftermath())
}

/// If the maps are masked, this is a convolution or a statistic over the tokens. Many published models have one.
fn padding_gets_through(capture: &Measured, site: SiteKind) -> Option<Evidence> {
    let (layer, seen) = match capture.real_tokens.as_ref().and_then(|leak| first_leak(capture, site, leak)) {
        Some((layer, change)) => (layer, Observation::PaddingReachesTokens { change, only_in_output: layer.is_none() }),
        None if capture.pooled_change? > noise(capture) => (None, Observation::PaddingReachesPooledOutput),
        None => return None,
    };
    Some(Evidence::measured(Rule::Design, layer, seen).into_aftermath())
}

/// The layer in whose input a leak first shows, or none for the output, and its size there.
fn first_leak(capture: &Measured, site: SiteKind, leak: &Leak) -> Option<(Option<usize>, f32)> {
    let is_real = |change: &f32| *change > noise(capture);
    // An output that stays as it was shows that nothing leaked, however the layers arrange their items.
    if leak.output.is_some_and(|change| !is_real(&change)) {
        return None;
    }
    for (index, change) in leak.layers.iter().enumerate() {
        let place = capture.place(index).filter(|&(kind, _)| kind == site);
        if let (Some(change), Some((_, layer))) = (change.filter(is_real), place) {
            return Some((Some(layer), change));
        }
    }
    Some((None, leak.output?))
}
