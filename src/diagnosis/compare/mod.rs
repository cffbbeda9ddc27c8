//! Where two traces first differ, and which known mistake would explain it.

mod gap;
mod replay;

use serde::{Deserialize, Serialize};

pub use gap::Spot;
pub use replay::Reproduction;

use super::{Finding, wording};
use crate::config::Bug;
use crate::error::{Result, ensure};
use crate::kernel::larger;
use crate::limits;
use crate::nn::Row;
use crate::trace::{Site, Trace};
use gap::{Allowance, LayerGap, output_gap};
use replay::Replay;

/// Two correct f32 implementations differ by about 4e-6, and the wrong GELU by 1e-3.
const TOLERANCE: f32 = 1e-4;

/// How two traces differ. Rows of padding queries are left out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "js", derive(tsify::Tsify))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Comparison {
    /// Empty if they agree. Else a `mismatch` at the first layer and head that differ, or the note `silenced`.
    pub findings: Vec<Finding>,
    /// The largest difference in each head, by layer and then by head.
    pub differences: Vec<Vec<f32>>,
    /// The difference that was allowed: 1e-4, and more for 16-bit or rounded files.
    pub tolerance: f32,
    /// Whether the differences are the noise of 16-bit arithmetic, as under autocast.
    #[serde(default)]
    pub half_precision: bool,
    /// The mistake that reproduces the first layer that differs, if one does. The finding lists any others that do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bug: Option<Bug>,
}

/// The first place where two traces differ.
#[derive(Debug)]
pub struct Difference {
    pub layer: usize,
    /// `None` if all maps agree, and only the outputs differ.
    pub spot: Option<Spot>,
    pub tolerance: f32,
}

#[derive(Debug)]
pub enum Explanation {
    /// They differ only by the heads that were silenced.
    Silenced,
    Reproduced(Reproduction),
    /// They are runs of models whose settings differ.
    OtherSettings,
    TiledKeyHeads {
        key_heads: usize,
    },
    Unknown {
        tried_bugs: bool,
    },
}

impl Trace {
    /// Compares every map with another trace's, and two runs' outputs. One side may have more padding at the end.
    ///
    /// If one of the two is a model's run, known bugs are tried on that model.
    pub fn compare(&self, other: &Self) -> Result<Comparison> {
        let mut comparison = compare_part(self, other, self)?;
        // What a run's decoder reads, and even what it writes, follows from any difference in its encoder.
        if !comparison.findings.is_empty() && (self.record().is_some() || other.record().is_some()) {
            return Ok(comparison);
        }
        for ours in self.parts().skip(1) {
            if let Some(theirs) = other.other(ours.kind()) {
                comparison.findings.extend(compare_part(ours, theirs, self)?.findings);
            }
        }
        Ok(comparison)
    }

    /// The (layer, head, item) of the first maps that differ, if the two line up.
    pub(crate) fn first_difference(&self, other: &Self) -> Option<(usize, usize, usize)> {
        let difference = measure(self, other).ok()?.first?;
        let row = difference.spot?.row;
        Some((difference.layer, row.head, row.item))
    }

    /// The differences alone, with no finding.
    pub(crate) fn gaps(&self, other: &Self) -> Result<Comparison> {
        Ok(measure(self, other)?.comparison)
    }
}

struct Measured {
    comparison: Comparison,
    first: Option<Difference>,
    /// What is allowed before any noise is seen.
    strict: Allowance,
}

fn measure(ours: &Trace, theirs: &Trace) -> Result<Measured> {
    check_shapes(ours, theirs)?;
    reserve(ours)?;
    reserve(theirs)?;
    let storage_error = |trace: &Trace| trace.sites().iter().map(|site| site.rounding.cell_error()).fold(0.0, larger);
    let strict = Allowance {
        tolerance: TOLERANCE + 2.0 * (storage_error(ours) + storage_error(theirs)),
        may_be_noisy: ours.record().is_none() || theirs.record().is_none(),
        is_noisy: false,
    };

    let mut allowance = strict;
    let mut tolerance = strict.tolerance;
    let mut differences: Vec<Vec<f32>> = Vec::new();
    let mut first = None;
    for layer in 0..ours.layers() {
        let rows = |head, item, visit: &mut dyn FnMut(Row)| ours.all_rows(layer, head, item, visit);
        let gap = LayerGap::measure(&rows, ours.site(layer), theirs, layer);
        differences.push(gap.heads.iter().map(|spot| spot.size).collect());
        if first.is_some() {
            continue;
        }
        if allowance.accepts(layer, &gap) {
            tolerance = tolerance.max(gap.largest);
        }
        let spot = gap.heads.iter().find(|spot| spot.size > tolerance);
        first = spot.map(|&spot| Difference { layer, spot: Some(spot), tolerance });
    }
    let first = first.or_else(|| {
        let record = ours.record()?;
        let gap = output_gap(&record.state, &record.batch.sequences, theirs)?;
        (gap > tolerance).then_some(Difference { layer: ours.layers() - 1, spot: None, tolerance })
    });

    let half_precision = tolerance > strict.tolerance;
    let comparison = Comparison { findings: Vec::new(), differences, tolerance, half_precision, bug: None };
    Ok(Measured { comparison, first, strict })
}

fn compare_part(ours: &Trace, theirs: &Trace, whole: &Trace) -> Result<Comparison> {
    let Measured { mut comparison, first, strict } = measure(ours, theirs)?;
    if let Some(difference) = first {
        let explanation = explain(ours, theirs, &difference, &comparison, strict);
        if let Explanation::Reproduced(reproduction) = &explanation {
            comparison.bug = Some(reproduction.bug);
        }
        comparison.findings.push(wording::comparison::finding(&difference, &explanation, ours, whole));
    }
    Ok(comparison)
}

fn check_shapes(ours: &Trace, theirs: &Trace) -> Result<()> {
    let unfit = ours.sites().iter().zip(theirs.sites()).position(|(a, b)| !line_up(a, b));
    ensure!(
        ours.layers() == theirs.layers() && unfit != Some(0),
        InvalidInput,
        "These cannot be compared, because their shapes differ: {}, and {}.",
        ours.shape,
        theirs.shape
    );
    ensure!(
        unfit.is_none(),
        InvalidInput,
        "These cannot be compared, because their shapes differ in layer {}.",
        unfit.unwrap_or(0)
    );
    Ok(())
}

/// Whether two sites have the same shape, but for padding at the end.
fn line_up(a: &Site, b: &Site) -> bool {
    let queries = a.shape.queries.min(b.shape.queries);
    let keys = a.shape.keys.min(b.shape.keys);
    let ends_in_padding = |site: &Site, item| {
        let mut extra = site.queries_of(item)[queries..].iter().chain(&site.keys_of(item)[keys..]);
        extra.all(|token| !token.is_real())
    };
    let same_maps = a.shape.heads == b.shape.heads && a.shape.items == b.shape.items;
    same_maps && (0..a.shape.items).all(|item| ends_in_padding(a, item) && ends_in_padding(b, item))
}

/// Room for a map, and for running a model's layer again.
fn reserve(trace: &Trace) -> Result<()> {
    trace.reserve_maps(1)?;
    let Some(record) = trace.record() else { return Ok(()) };
    let rows = limits::product(&[trace.items(), trace.queries()]);
    limits::reserve("This comparison", rows.saturating_mul(record.encoder.block_bytes()), limits::WORKING_BYTES)
}

fn explain(
    ours: &Trace,
    theirs: &Trace,
    difference: &Difference,
    comparison: &Comparison,
    allowance: Allowance,
) -> Explanation {
    let tried_bugs = ours.record().is_some() || theirs.record().is_some();
    if difference.spot.is_some_and(|spot| spot.both_nan) {
        return Explanation::Unknown { tried_bugs };
    }
    let mut replays =
        [(ours, theirs), (theirs, ours)].into_iter().filter_map(|(run, target)| Replay::new(run, target, allowance));
    if replays.any(|replay| replay.agrees_but_for_silence()) {
        return Explanation::Silenced;
    }

    let records = ours.record().zip(theirs.record());
    let has_other_settings = records.is_some_and(|(a, b)| a.encoder.config != b.encoder.config);
    // The run with more padding can show more, so it goes first.
    let runs = if theirs.keys() > ours.keys() { [theirs, ours] } else { [ours, theirs] };
    for run in runs {
        let (Some(of_ours), Some(of_theirs)) = (Replay::new(run, ours, allowance), Replay::new(run, theirs, allowance))
        else {
            continue;
        };
        // A bug explains the difference only if the correct encoder gives the numbers of the other side.
        let our_fit = of_ours.fit_of_correct();
        let their_fit = of_theirs.fit_of_correct();
        let reproduction = match our_fit.steps.cmp(&their_fit.steps) {
            std::cmp::Ordering::Less => of_ours.reproduce(our_fit),
            std::cmp::Ordering::Greater => of_theirs.reproduce(their_fit),
            std::cmp::Ordering::Equal => None,
        };
        if let Some(reproduction) = reproduction.filter(|found| found.first_left.is_none() || !has_other_settings) {
            return Explanation::Reproduced(reproduction);
        }
    }
    if has_other_settings {
        return Explanation::OtherSettings;
    }

    let agreeing: Vec<bool> =
        comparison.differences[difference.layer].iter().map(|&size| size <= difference.tolerance).collect();
    match tiled_key_heads(&agreeing) {
        Some(key_heads) => Explanation::TiledKeyHeads { key_heads },
        None => Explanation::Unknown { tried_bugs },
    }
}

/// Query head h should use key head h / groups. Tiling gives it h mod key_heads, which for a few heads is the same.
fn tiled_key_heads(agreeing: &[bool]) -> Option<usize> {
    let heads = agreeing.len();
    (2..heads).filter(|&key_heads| heads.is_multiple_of(key_heads)).find(|&key_heads| {
        let groups = heads / key_heads;
        (0..heads).all(|head| agreeing[head] == (head / groups == head % key_heads))
    })
}
