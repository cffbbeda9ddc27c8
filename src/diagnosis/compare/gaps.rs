//! Sets two traces side by side, by the search's distance.

use crate::diagnosis::observation::RowPlace;
use crate::diagnosis::replayed::Difference;
use crate::diagnosis::search::budget::{SearchBudget, to_the_end};
use crate::diagnosis::search::distance::{self, MapDistance, Tolerance};
use crate::diagnosis::search::inspection::Inspection;
use crate::error::{Result, ensure};
use crate::kernel::{all_finite, largest_gap};
use crate::trace::{Rounding, Site, Trace};

#[derive(Debug, Default)]
pub struct Gaps {
    /// The largest difference in a weight, by layer and then by head. It is infinite where either side is not finite.
    pub largest: Vec<Vec<f32>>,
    /// Whether more than f32's rounding was allowed for.
    pub is_coarse: bool,
    pub first: Option<FirstGap>,
}

#[derive(Debug)]
pub struct FirstGap {
    pub layer: usize,
    pub difference: Difference,
    /// The heads that agree even in that layer.
    pub agreeing_heads: Vec<usize>,
}

/// One side may have more padding at the end than the other.
struct Pair<'a> {
    ours: &'a Trace,
    theirs: &'a Trace,
    roundings: [Rounding; 2],
}

impl Gaps {
    pub fn measure_at_once(ours: &Trace, theirs: &Trace) -> Result<Self> {
        to_the_end(Self::measure(ours, theirs, &SearchBudget::default()))
    }

    pub async fn measure(ours: &Trace, theirs: &Trace, budget: &SearchBudget) -> Result<Self> {
        check_shapes(ours, theirs)?;
        ours.reserve_maps(2)?;
        theirs.reserve_maps(2)?;
        let pair = Pair { ours, theirs, roundings: [ours.rounding(), theirs.rounding()] };
        let [our_tolerance, their_tolerance] = pair.roundings.map(Tolerance::of);
        let mut tolerance = if our_tolerance.base > their_tolerance.base { our_tolerance } else { their_tolerance };
        // Only a file can come from 16-bit arithmetic, and its first layer shows whether it does.
        let has_file = ours.record().is_none() || theirs.record().is_none();

        let mut gaps = Self::default();
        let mut last_distance = 0.0;
        budget.begin_part(0.1);
        for layer in 0..ours.layers() {
            budget.reach(layer as f32 / ours.layers() as f32);
            budget.pause().await;
            let (largest, distance, both_nan) = pair.measure(layer);
            gaps.largest.push(largest);
            let allowed = tolerance.after(last_distance);
            last_distance = distance;
            if gaps.first.is_some() || (distance <= allowed && both_nan.is_none()) {
                continue;
            }
            let inspection = pair.inspect(layer);
            let may_be_noisy = layer == 0 && has_file && tolerance == Tolerance::F32 && both_nan.is_none();
            if may_be_noisy && inspection.is_rounding_noise() {
                tolerance = Tolerance::of_noise(distance);
                continue;
            }
            let in_row = inspection.first_row_past(allowed).map(|row| pair.difference_in(layer, row));
            let agreeing_heads = inspection.agreeing(|row| row.head, allowed);
            let difference = in_row.or(both_nan.map(Difference::BothNan));
            gaps.first = difference.map(|difference| FirstGap { layer, difference, agreeing_heads });
        }
        if gaps.first.is_none() && pair.output_distance() > tolerance.after(last_distance) {
            let layer = ours.layers() - 1;
            gaps.first = Some(FirstGap { layer, difference: Difference::InOutput, agreeing_heads: Vec::new() });
        }
        Ok(Self { is_coarse: tolerance != Tolerance::F32, ..gaps })
    }
}

fn has_nan(row: &[f32]) -> bool {
    !all_finite(row)
}

fn largest_difference(ours: &[f32], theirs: &[f32]) -> f32 {
    if has_nan(ours) || has_nan(theirs) {
        return f32::INFINITY;
    }
    largest_gap(ours, theirs)
}

impl Pair<'_> {
    /// The rows of padding are left out, unless only one side has NaN there, which would spread.
    fn for_each_row(&self, layer: usize, mut visit: impl FnMut(RowPlace, &[f32], &[f32])) {
        let sites = [self.ours.site(layer), self.theirs.site(layer)];
        for (item, head) in sites[0].maps() {
            let [our_map, their_map] = [self.ours, self.theirs].map(|trace| trace.whole_map(layer, head, item));
            let rows = our_map.chunks(sites[0].shape.keys).zip(their_map.chunks(sites[1].shape.keys));
            for (query, (ours, theirs)) in rows.enumerate() {
                let is_real = sites.iter().all(|site| site.queries_of(item)[query].is_real());
                if is_real || has_nan(ours) != has_nan(theirs) {
                    visit(RowPlace { head, item, query }, ours, theirs);
                }
            }
        }
    }

    /// Each head's largest difference, the layer's distance, and the first row that is NaN on both sides.
    fn measure(&self, layer: usize) -> (Vec<f32>, f32, Option<RowPlace>) {
        let mut largest = vec![0.0_f32; self.ours.site(layer).shape.heads];
        let mut total = MapDistance::default();
        let mut both_nan = None;
        self.for_each_row(layer, |place, ours, theirs| {
            largest[place.head] = largest[place.head].max(largest_difference(ours, theirs));
            total.add(MapDistance::of_row(ours, theirs, self.roundings));
            both_nan = both_nan.or((has_nan(ours) && has_nan(theirs)).then_some(place));
        });
        (largest, total.value(), both_nan)
    }

    fn inspect(&self, layer: usize) -> Inspection {
        let mut inspection = Inspection::default();
        self.for_each_row(layer, |place, ours, theirs| inspection.add_row(place, ours, theirs, self.roundings));
        inspection
    }

    fn difference_in(&self, layer: usize, row: RowPlace) -> Difference {
        let [ours, theirs] = [self.ours, self.theirs].map(|trace| trace.row(layer, row.head, row.item, row.query));
        let size = largest_difference(&ours, &theirs);
        if size.is_finite() { Difference::InRow(row, size) } else { Difference::OneSideNan(row) }
    }

    /// 0 unless both are runs with states of one width.
    fn output_distance(&self) -> f32 {
        let records = self.ours.record().zip(self.theirs.record());
        let Some((ours, theirs)) = records.filter(|(ours, theirs)| ours.state.cols == theirs.state.cols) else {
            return 0.0;
        };
        let rows_of = |item| ours.batch.sequences.real(item).zip(theirs.batch.sequences.real(item));
        let rows = (0..self.ours.items()).flat_map(rows_of);
        distance::between_states(rows.map(|(a, b)| (ours.state.row(a), theirs.state.row(b))), Rounding::Exact)
    }
}

fn check_shapes(ours: &Trace, theirs: &Trace) -> Result<()> {
    let unfit = ours.sites().iter().zip(theirs.sites()).position(|(a, b)| !line_up(a, b));
    ensure!(
        ours.layers() == theirs.layers() && unfit != Some(0),
        InvalidInput,
        "These cannot be compared, because their shapes differ: {shape}, and {other_shape}.",
        shape = ours.shape,
        other_shape = theirs.shape
    );
    ensure!(
        unfit.is_none(),
        InvalidInput,
        "These cannot be compared, because their shapes differ in layer {unfit}.",
        unfit = unfit.unwrap_or(0)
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
