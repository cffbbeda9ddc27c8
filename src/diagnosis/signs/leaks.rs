//! Why weight lies on keys that a mask should hide: the mask is missing, on the wrong axis, or filled with about 0.

use super::Sign;
use crate::config::Cause;
use crate::diagnosis::Rule;
use crate::diagnosis::evidence::{Evidence, RowPlace, Suspects};
use crate::diagnosis::layer::Layer;
use crate::diagnosis::rows::RowFaults;
use crate::kernel::dot;
use crate::nn::Head;

const LEAKS: &[Rule] = &[Rule::PaddingLeak, Rule::FutureLeak];
const ON_PADDING: &[Rule] = &[Rule::PaddingLeak];
/// On the query axis, −∞ makes the rows of padding NaN.
const ON_PADDING_AND_NAN: &[Rule] = &[Rule::PaddingLeak, Rule::NonFinite];
const ALL_THREE: &[Cause] = &[Cause::MaskForgotten, Cause::MaskFillZero, Cause::MaskOnQueries];

pub fn sign(layer: &Layer, faults: &RowFaults) -> Option<Sign> {
    let leaking = LEAKS.iter().find_map(|&rule| faults.places(layer, rule).next())?;
    if layer.trace.record().is_some() {
        return from_scores(layer, leaking);
    }
    if !every_head_leaks(layer) {
        return None;
    }
    let pairs = NeighbourPairs::count(layer);
    if !faults.has(Rule::PaddingLeak) {
        let filled = pairs.hidden_are_equal() && pairs.visible_differ();
        return filled.then(|| Sign::new(Evidence::HiddenKeysEqual, Cause::MaskFillZero, LEAKS));
    }

    let padding_rows = padding_rows(layer);
    let on_queries = Sign::new(Evidence::PaddingRowsBlank, Cause::MaskOnQueries, ON_PADDING_AND_NAN);
    let undecided = |evidence, causes| Sign::new(evidence, Suspects::any_of(causes), ON_PADDING);
    Some(match padding_rows {
        _ if !pairs.visible_differ() => undecided(Evidence::PaddingTokensAlike, ALL_THREE),
        PaddingRows::Nan => on_queries,
        PaddingRows::Flat if pairs.hidden_are_equal() => undecided(Evidence::PaddingTokensAlike, ALL_THREE),
        PaddingRows::Flat => on_queries,
        _ if pairs.hidden == 0 => undecided(Evidence::OnePaddingKey, &ALL_THREE[..2]),
        PaddingRows::Alike if pairs.hidden_are_equal() => undecided(Evidence::PaddingTokensAlike, &ALL_THREE[..2]),
        _ if pairs.hidden_are_equal() => Sign::new(Evidence::HiddenKeysEqual, Cause::MaskFillZero, LEAKS),
        _ => Sign::new(Evidence::PaddingKeysUnequal, Cause::MaskForgotten, ON_PADDING),
    })
}

/// In a run, what the softmax was given can be held against q·k.
fn from_scores(layer: &Layer, leaking: RowPlace) -> Option<Sign> {
    let site = layer.site;
    let RowPlace { item, query, .. } = leaking;
    let head = layer.head(leaking.head, item)?;
    let padding: Vec<usize> = (0..site.shape.keys).filter(|&key| !site.keys_of(item)[key].is_real()).collect();
    let all_keys: Vec<usize> = (0..site.shape.keys).collect();

    let padding_query = *padding.last()?;
    let blank_row = Scores::of(&head, padding_query, &all_keys) == Scores::Zeroed;
    match Scores::of(&head, query, &padding) {
        Scores::Zeroed => Some(Sign::new(Evidence::HiddenScoresZero, Cause::MaskFillZero, LEAKS)),
        Scores::Untouched if !every_head_is_unmasked(layer) => None,
        Scores::Untouched if blank_row => Some(Sign::new(Evidence::PaddingRowsBlank, Cause::MaskOnQueries, ON_PADDING)),
        Scores::Untouched => Some(Sign::new(Evidence::PaddingScoresUntouched, Cause::MaskForgotten, ON_PADDING)),
        Scores::ZeroAnyway => Some(Sign::new(Evidence::PaddingTokensAlike, Suspects::any_of(ALL_THREE), ON_PADDING)),
        Scores::Masked => None,
    }
}

/// What became of q·k for some keys, on its way to the softmax.
#[derive(PartialEq)]
enum Scores {
    Masked,
    Zeroed,
    /// q·k is 0 itself.
    ZeroAnyway,
    Untouched,
}

impl Scores {
    fn of(head: &Head, query: usize, keys: &[usize]) -> Self {
        let scores = head.scores(query);
        let open_keys: Vec<usize> = keys.iter().copied().filter(|&key| scores[key].is_finite()).collect();
        if open_keys.is_empty() {
            Self::Masked
        } else if open_keys.iter().any(|&key| scores[key] != 0.0) {
            Self::Untouched
        } else if open_keys.iter().any(|&key| dot(head.q.row(query), head.k.row(key)) != 0.0) {
            Self::Zeroed
        } else {
            Self::ZeroAnyway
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
