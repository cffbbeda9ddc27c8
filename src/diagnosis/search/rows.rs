//! Sets one layer's maps beside the saved ones, row by row.
//!
//! Code may do as it likes with the rows of padding, so they count only where they hold NaN, which spreads.

use std::ops::Range;
use std::rc::Rc;

use super::distance::{MapDistance, is_blank};
use super::inspection::Inspection;
use super::mistakes::Trial;
use super::saved::Saved;
use super::setting::Setting;
use crate::diagnosis::observation::RowPlace;
use crate::kernel::Matrix;
use crate::model::Block;
use crate::nn::Pass;
use crate::nn::wiring::PaddingMask;
use crate::trace::Rounding;

/// So many rows of each map are enough to reject most trials.
const FEW_ROWS: usize = 16;

/// Which rows of a map are compared.
#[derive(Debug, Clone, Copy)]
pub enum Queries {
    /// Those in the middle of the real ones, which have keys on both sides.
    Few,
    All,
}

pub struct LayerRows<'a> {
    pub setting: &'a Setting,
    pub saved: &'a Saved<'a>,
    pub trial: &'a Trial,
    pub layer: usize,
    pub block: &'a Block,
    pub qkv: Rc<Matrix>,
    pub pass: Pass<'a>,
}

#[derive(Debug, Default)]
pub struct Distances {
    pub of_real_rows: MapDistance,
    pub of_padding_rows: MapDistance,
}

impl LayerRows<'_> {
    /// (item, head) of each saved map that can be compared.
    pub fn maps(&self) -> Vec<(usize, usize)> {
        let grouping = self.setting.plan.grouping;
        let items =
            (0..grouping.items).filter(|&item| is_followed(self.setting, self.saved, self.trial, item, self.layer));
        items.flat_map(|item| (0..grouping.maps_each).map(move |head| (item, head))).collect()
    }

    pub fn has_more_than_a_few(&self) -> bool {
        self.queries() > FEW_ROWS
    }

    /// One side may have more padding than the other.
    fn queries(&self) -> usize {
        self.saved.trace.queries().min(self.setting.sequences.tokens)
    }

    fn range(&self, item: usize, queries: Queries) -> Range<usize> {
        let all = 0..self.queries();
        let first = self.setting.sequences.lengths[item].min(all.end).saturating_sub(FEW_ROWS) / 2;
        match queries {
            Queries::Few => first..all.end.min(first + FEW_ROWS),
            Queries::All => all,
        }
    }

    /// In multiply-adds. Cutting out a head costs as much as a few rows do, and measuring a cell as much as its score.
    pub fn work_of_a_map(&self, queries: Queries) -> u64 {
        let heads = self.setting.plan.heads / self.setting.plan.grouping.maps_each;
        let cells = (FEW_ROWS + self.range(0, queries).len()) as u64 * self.saved.keys() as u64;
        cells * (heads * self.block.spec.head_width + 100) as u64
    }

    /// Some rows of our map, or of the mean of our heads' maps if that is what was saved.
    fn our_rows(&self, item: usize, head: usize, queries: Range<usize>) -> Matrix {
        let heads = if self.setting.maps_are_averaged() { 0..self.setting.plan.heads } else { head..head + 1 };
        let share = 1.0 / heads.len() as f32;
        let mut rows = None;
        for head in heads {
            let head = self.block.attention.sublayer.head(&self.qkv, item, head, &self.pass);
            let rows = rows.get_or_insert_with(|| Matrix::zeros(queries.len(), head.k.rows));
            head.for_each_row(queries.clone(), &mut |row| row.add_to(rows.row_mut(row.query - queries.start), share));
        }
        rows.unwrap_or_default()
    }

    /// Calls `visit` with each of these queries, whether its row counts, and that row as we and they have it.
    fn for_each_row(
        &self,
        item: usize,
        head: usize,
        queries: Queries,
        mut visit: impl FnMut(usize, bool, &[f32], &[f32]),
    ) {
        let rounding = self.saved.rounding;
        let length = self.setting.sequences.lengths[item];
        let mut mistakes_here = self.trial.mistakes.iter().filter(|mistake| mistake.layers.contains(&self.layer));
        // A run here fills its mask as the trials do.
        let is_users_code = self.saved.trace.record().is_none();
        let depends_on_fill = is_users_code && mistakes_here.any(|mistake| mistake.form.entry().may_give_nan);

        let queries = self.range(item, queries);
        let mut our_rows = self.our_rows(item, head, queries.clone());
        let their_rows = self.saved.rows(self.setting.plan.grouping, self.layer, item, head, queries.clone());
        let rows = our_rows.data.chunks_mut(our_rows.cols).zip(their_rows.chunks(self.saved.keys()));
        for (query, (ours, theirs)) in queries.zip(rows) {
            let is_padding = query >= length;
            let counts = !is_padding || theirs.iter().any(|weight| weight.is_nan());
            let may_have_no_key = depends_on_fill && (is_padding || ours.iter().all(|&weight| weight == 0.0));
            if may_have_no_key && is_blank(ours, rounding) && is_blank(theirs, rounding) {
                visit(query, counts, theirs, theirs);
                continue;
            }
            if depends_on_fill {
                let first_hidden = if self.trial.variant.causal { length.min(query + 1) } else { length };
                copy_nan(ours, theirs, first_hidden);
            }
            visit(query, counts, ours, theirs);
        }
    }

    pub fn distance(&self, item: usize, head: usize, queries: Queries) -> Distances {
        let mut distances = Distances::default();
        self.for_each_row(item, head, queries, |_, counts, ours, theirs| {
            let sums = if counts { &mut distances.of_real_rows } else { &mut distances.of_padding_rows };
            sums.add(MapDistance::of_row(ours, theirs, [Rounding::Exact, self.saved.rounding]));
        });
        distances
    }

    pub fn inspect(&self) -> Inspection {
        let mut inspection = Inspection::default();
        for (item, head) in self.maps() {
            self.for_each_row(item, head, Queries::All, |query, counts, ours, theirs| {
                if counts {
                    let place = RowPlace { head, item, query };
                    inspection.add_row(place, ours, theirs, [Rounding::Exact, self.saved.rounding]);
                }
            });
        }
        inspection
    }
}

fn copy_nan(ours: &mut [f32], theirs: &[f32], first_key: usize) {
    for (our_weight, their_weight) in ours.iter_mut().zip(theirs).skip(first_key) {
        if their_weight.is_nan() {
            *our_weight = f32::NAN;
        }
    }
}

/// Whether an item can still be compared after so many layers. What follows a fully masked row depends on whether the
/// user's mask fills with −∞ or with a finite number, and the trials have only one of the two.
pub fn is_followed(setting: &Setting, saved: &Saved, trial: &Trial, item: usize, layers_run: usize) -> bool {
    let grouping = setting.plan.grouping;
    let is_unpadded = setting.sequences.lengths[item] == setting.sequences.tokens;
    let is_broken = |row: &[f32]| row.iter().any(|weight| weight.is_nan()) || row.iter().all(|&weight| weight == 0.0);
    let has_broken_row = |layer: usize| {
        (0..grouping.maps_each).any(|head| saved.map(grouping, layer, item, head).chunks(saved.keys()).any(is_broken))
    };
    let saved_layers = grouping.first_layer..grouping.first_layer + grouping.layers;
    for mistake in trial.mistakes.iter().filter(|mistake| mistake.form.entry().may_give_nan) {
        let layer = mistake.layers.start;
        let is_inverted = mistake.form.switches(&setting.encoder.config).layer.padding == PaddingMask::Inverted;
        let hides_everything = is_inverted && (is_unpadded || trial.variant.causal);
        if layer < layers_run && saved_layers.contains(&layer) && (hides_everything || has_broken_row(layer)) {
            return false;
        }
    }
    true
}
