//! Why weight lies on keys that a mask should hide: the mask is missing, misplaced, or does not fill with −∞.

use super::region::Region;
use crate::diagnosis::evidence::Evidence;
use crate::diagnosis::finding::Rule;
use crate::diagnosis::layer::Layer;
use crate::diagnosis::observation::{Mask, Observation, RowPlace};
use crate::diagnosis::rows::RowFaults;
use crate::trace::measured::PaddingScores;
use crate::trace::survey::RowMeasure;
use crate::trace::view::HeadView;

pub fn onto_padding(layer: &Layer, faults: &RowFaults) -> Option<Evidence> {
    let leaking = faults.places(layer, Rule::PaddingLeak).next()?;
    let seen = if let Some(head) = layer.head(leaking.head, leaking.item) {
        from_padding_scores(layer, &head, leaking)?
    } else if !every_head_leaks(layer) {
        return None;
    } else if let Some(scores) = layer.captured().and_then(|captured| captured.padding_scores) {
        from_captured_scores(scores)
    } else {
        from_padding_weights(layer)
    };
    Some(Evidence::seen(Rule::PaddingLeak, layer.index, seen).explaining(&[Rule::PaddingLeak]))
}

/// In a run, what the softmax was given can be held against q·k.
fn from_padding_scores(layer: &Layer, head: &HeadView, leaking: RowPlace) -> Option<Observation> {
    let keys = 0..layer.site.shape.keys;
    let padding = keys.clone().filter(|&key| !layer.site.keys_of(leaking.item)[key].is_real());
    let padding_query = padding.clone().next_back()?;
    let has_blank_row = Scores::of(head, padding_query, keys) == Scores::Zeroed;
    match Scores::of(head, leaking.query, padding) {
        Scores::Untouched if !every_head_is_unmasked(layer) => None,
        Scores::Untouched if has_blank_row => Some(Observation::PaddingRowsBlank),
        scores => scores.observation(Mask::Padding),
    }
}

fn from_captured_scores(scores: PaddingScores) -> Observation {
    if scores.padding_rows_are_hidden {
        Observation::PaddingRowsBlank
    } else if scores.share_left < 1e-4 {
        Observation::HiddenScoresZero
    } else if (scores.shift.abs() - 1.0).abs() < 0.01 {
        Observation::ScoresShifted { shift: scores.shift }
    } else {
        Observation::ScoresUntouched(Mask::Padding)
    }
}

fn from_padding_weights(layer: &Layer) -> Observation {
    let pairs = NeighbourPairs::count(layer);
    match padding_rows(layer) {
        _ if !pairs.visible_differ() => Observation::TokensAlikeAnyway,
        PaddingRows::Flat if pairs.hidden_are_equal() => Observation::TokensAlikeAnyway,
        PaddingRows::Nan | PaddingRows::Flat => Observation::PaddingRowsBlank,
        _ if pairs.hidden == 0 => Observation::OnePaddingKey,
        PaddingRows::Alike if pairs.hidden_are_equal() => Observation::PaddingTokensAlike,
        _ if pairs.hidden_are_equal() => Observation::HiddenKeysEqual,
        _ => Observation::HiddenKeysUnequal(Mask::Padding),
    }
}

pub fn onto_later_keys(layer: &Layer, faults: &RowFaults) -> Option<Evidence> {
    let leaking = faults.places(layer, Rule::FutureLeak).next()?;
    let reach = Reach::count(layer);
    let seen = if reach.next.is_filled() && reach.beyond.is_cleared() && reach.earlier.is_filled() {
        Observation::SeesNextKey
    } else if let Some(head) = layer.head(leaking.head, leaking.item) {
        let keys = layer.site.horizon(leaking.query) + 1..layer.site.shape.keys;
        let real_keys = keys.filter(|&key| layer.site.keys_of(leaking.item)[key].is_real());
        Scores::of(&head, leaking.query, real_keys).observation(Mask::Causal)?
    } else {
        let pairs = NeighbourPairs::count(layer);
        match pairs.hidden_are_equal() {
            _ if !every_head_leaks(layer) || !reach.beyond.is_filled() || !pairs.visible_differ() => return None,
            true => Observation::HiddenKeysEqual,
            false => Observation::HiddenKeysUnequal(Mask::Causal),
        }
    };
    Some(Evidence::seen(Rule::FutureLeak, layer.index, seen).explaining(&[Rule::FutureLeak]))
}

/// The real cells of a causal layer: those two or more before the diagonal, just after it, and further after it.
#[derive(Default)]
struct Reach {
    earlier: Region,
    next: Region,
    beyond: Region,
}

impl Reach {
    fn count(layer: &Layer) -> Self {
        let mut reach = Self::default();
        layer.for_each_row(|place, measure, row| {
            let next_key = layer.site.horizon(place.query);
            let is_real = |&(key, _): &(usize, f32)| measure.counts() && layer.site.keys_of(place.item)[key].is_real();
            for (key, weight) in row.cells().filter(is_real) {
                if key + 2 < next_key {
                    reach.earlier.add(weight);
                } else if key == next_key {
                    reach.next.add(weight);
                } else if key > next_key {
                    reach.beyond.add(weight);
                }
            }
        });
        reach
    }
}

/// Hidden keys that take their share in the softmax, and lose it afterwards, leave their rows short of 1.
pub fn cut_off_afterwards(layer: &Layer, faults: &RowFaults) -> Option<Evidence> {
    let short = faults.places(layer, Rule::RowSum).next()?;
    let tolerance = layer.sum_tolerance();
    let has_hidden_key = |row: &RowMeasure| (row.allowed as usize) < layer.site.shape.keys;
    let could_be = |row: &RowMeasure| {
        let least_sum = if has_hidden_key(row) { 0.0 } else { 1.0 - tolerance };
        (least_sum..=1.0 + tolerance).contains(&row.sum) && row.on_padding + row.on_future == 0.0
    };
    if !layer.real_measures().all(could_be) {
        return None;
    }
    let is_conclusive = match layer.head(short.head, short.item) {
        Some(head) => {
            let hidden_keys = (0..layer.site.shape.keys).filter(|&key| layer.site.hides(short.item, short.query, key));
            Scores::of(&head, short.query, hidden_keys) == Scores::Untouched
        }
        // Other zeros would be those of weights that were pruned or dropped.
        None if layer.real_measures().any(|row| row.stray_zeros() > 0) => return None,
        // Learned sinks would leave those rows short too.
        None => layer.real_measures().any(|row| !has_hidden_key(row)),
    };
    let seen = Observation::ShortWhereMasked { is_conclusive };
    Some(Evidence::seen(Rule::RowSum, layer.index, seen).explaining(&[Rule::RowSum]))
}

/// What became of some keys' scores, on their way to the softmax.
#[derive(PartialEq)]
enum Scores {
    Masked,
    Zeroed,
    /// q·k is 0 itself.
    ZeroAnyway,
    Shifted(f32),
    Untouched,
}

impl Scores {
    fn of(head: &HeadView, query: usize, keys: impl Iterator<Item = usize>) -> Self {
        let scores = head.scores(query);
        let open_keys: Vec<usize> = keys.filter(|&key| scores[key].is_finite()).collect();
        let Some(&first) = open_keys.first() else { return Self::Masked };
        if open_keys.iter().all(|&key| scores[key] == 0.0) {
            let has_products = open_keys.iter().any(|&key| head.product(query, key) != 0.0);
            return if has_products { Self::Zeroed } else { Self::ZeroAnyway };
        }
        let shift = scores[first] - head.unmasked_score(query, first);
        if shift.abs() > 0.01 + head.score_error(query, first) { Self::Shifted(shift) } else { Self::Untouched }
    }

    fn observation(self, mask: Mask) -> Option<Observation> {
        match self {
            Self::Masked => None,
            Self::Zeroed => Some(Observation::HiddenScoresZero),
            Self::ZeroAnyway => (mask == Mask::Padding).then_some(Observation::TokensAlikeAnyway),
            Self::Shifted(shift) => Some(Observation::ScoresShifted { shift }),
            Self::Untouched => Some(Observation::ScoresUntouched(mask)),
        }
    }
}

/// Whether the last padding token may see itself, in every head of every padded item.
fn every_head_is_unmasked(layer: &Layer) -> bool {
    let last = layer.site.shape.keys - 1;
    let mut padded_maps = layer.site.maps().filter(|&(item, _)| layer.site.has_padding_keys(item));
    padded_maps.all(|(item, head)| layer.head(head, item).is_some_and(|head| head.scores(last)[last].is_finite()))
}

/// Nearly every one, since a very sharp head can miss the hidden keys by chance.
fn every_head_leaks(layer: &Layer) -> bool {
    let mut maps = 0;
    let mut leaking = 0;
    for (item, head) in layer.site.maps() {
        let real_rows = layer.measures_of(head, item).iter().filter(|row| row.counts());
        if real_rows.clone().any(|row| (row.allowed as usize) < layer.site.shape.keys) {
            maps += 1;
            leaking += usize::from(real_rows.clone().any(|row| row.on_padding + row.on_future > 0.0));
        }
    }
    10 * leaking >= 9 * maps
}

/// Pairs of neighbouring keys in real rows, and how many of them have the same weight.
#[derive(Default)]
struct NeighbourPairs {
    hidden: u64,
    equal_hidden: u64,
    visible: u64,
    equal_visible: u64,
}

impl NeighbourPairs {
    fn count(layer: &Layer) -> Self {
        let mut pairs = Self::default();
        layer.for_each_row(|place, measure, row| {
            if !measure.counts() {
                return;
            }
            let is_hidden = |key| layer.site.hides(place.item, place.query, key);
            for (key, pair) in row.weights.windows(2).enumerate() {
                if pair[0] == 0.0 || pair[1] == 0.0 || is_hidden(key) != is_hidden(key + 1) {
                    continue;
                }
                // One score gives one weight however that is rounded, so only arithmetic gets an allowance.
                let equal = u64::from((pair[0] - pair[1]).abs() <= 4e-6 * pair[0]);
                if is_hidden(key) {
                    pairs.hidden += 1;
                    pairs.equal_hidden += equal;
                } else {
                    pairs.visible += 1;
                    pairs.equal_visible += equal;
                }
            }
        });
        pairs
    }

    fn hidden_are_equal(&self) -> bool {
        self.hidden > 0 && 100 * self.equal_hidden >= 98 * self.hidden
    }

    /// If visible keys have equal weights too, equal weights on hidden keys mean nothing.
    fn visible_differ(&self) -> bool {
        2 * self.equal_visible < self.visible
    }
}

#[derive(Clone, Copy)]
enum PaddingRows {
    Nan,
    Flat,
    /// Each map's are one row over and over, as when padding tokens have no positions.
    Alike,
    Other,
}

fn padding_rows(layer: &Layer) -> PaddingRows {
    let rows = layer.measures().filter(|row| !row.real);
    if rows.clone().next().is_none() {
        return PaddingRows::Other;
    }
    if rows.clone().all(|row| !row.sum.is_finite()) {
        return PaddingRows::Nan;
    }
    if rows.clone().all(|row| row.most > 0.0 && layer.site.rounding.equal(row.sum / row.weighted as f32, row.most)) {
        return PaddingRows::Flat;
    }
    let is_alike = |(item, head)| {
        let rows: Vec<_> = layer.measures_of(head, item).iter().filter(|row| !row.real).collect();
        rows.windows(2)
            .all(|pair| (pair[0].entropy - pair[1].entropy).abs() < 1e-5 && (pair[0].most - pair[1].most).abs() < 1e-6)
    };
    if layer.site.maps().all(is_alike) { PaddingRows::Alike } else { PaddingRows::Other }
}
