//! Sets one layer's maps beside the saved ones, row by row.
//!
//! Code may do as it likes with the rows of padding, so they count only where they hold NaN, which spreads.

use super::distance::{MapDistance, Trend, is_blank};
use super::replay::Trial;
use super::saved::Saved;
use super::setting::Setting;
use crate::config::Bug;
use crate::kernel::Matrix;
use crate::model::Block;
use crate::nn::Pass;

pub struct LayerRows<'a> {
    pub setting: &'a Setting,
    pub saved: &'a Saved,
    pub trial: &'a Trial,
    pub layer: usize,
    pub block: &'a Block,
    pub qkv: &'a Matrix,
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

    /// In multiply-adds. Measuring a cell costs about as much as its score.
    pub fn work_of_a_map(&self) -> u64 {
        let heads = self.setting.plan.heads / self.setting.plan.grouping.maps_each;
        (self.saved.tokens as u64).pow(2) * (heads * self.block.spec.head_width + 300) as u64
    }

    /// Our map, or the mean of our heads' maps if that is what was saved.
    fn our_map(&self, item: usize, head: usize) -> Vec<f32> {
        let tokens = self.saved.tokens;
        let heads = if self.setting.maps_are_averaged() { 0..self.setting.plan.heads } else { head..head + 1 };
        let share = 1.0 / heads.len() as f32;
        let mut map = vec![0.0; tokens * tokens];
        for head in heads {
            let head = self.block.attention.sublayer.head(self.qkv, item, head, &self.pass);
            head.for_each_row(0..tokens, &mut |row| row.add_to(&mut map[row.query * tokens..][..tokens], share));
        }
        map
    }

    fn their_map(&self, item: usize, head: usize) -> &[f32] {
        self.saved.map(self.setting.plan.grouping, self.layer, item, head)
    }

    pub fn distance(&self, item: usize, head: usize) -> Distances {
        let tokens = self.saved.tokens;
        let rounding = self.saved.rounding;
        let length = self.setting.sequences.lengths[item];
        let mut mistakes_here = self.trial.mistakes.iter().filter(|mistake| mistake.layers.contains(&self.layer));
        let depends_on_fill = mistakes_here.any(|mistake| mistake.form.may_give_nan());

        let mut distances = Distances::default();
        let mut our_map = self.our_map(item, head);
        let rows = our_map.chunks_mut(tokens).zip(self.their_map(item, head).chunks(tokens));
        for (query, (ours, theirs)) in rows.enumerate() {
            let is_padding = query >= length;
            let sees_nothing = ours.iter().all(|&weight| weight == 0.0);
            if depends_on_fill && (sees_nothing || is_padding) && is_blank(ours, rounding) && is_blank(theirs, rounding)
            {
                ours.copy_from_slice(theirs);
            } else if depends_on_fill {
                let first_hidden = if self.trial.variant.causal { length.min(query + 1) } else { length };
                copy_nan(&mut ours[first_hidden..], &theirs[first_hidden..]);
            }
            let counts = !is_padding || theirs.iter().any(|weight| weight.is_nan());
            let sums = if counts { &mut distances.of_real_rows } else { &mut distances.of_padding_rows };
            sums.add_row(ours, theirs, rounding);
        }
        distances
    }

    /// How their scores follow ours, over the real rows.
    pub fn trend(&self) -> Trend {
        let tokens = self.saved.tokens;
        let mut trend = Trend::default();
        for (item, head) in self.maps() {
            let our_map = self.our_map(item, head);
            let rows = our_map.chunks(tokens).zip(self.their_map(item, head).chunks(tokens));
            for (ours, theirs) in rows.take(self.setting.sequences.lengths[item]) {
                trend.add_row(ours, theirs);
            }
        }
        trend
    }
}

fn copy_nan(ours: &mut [f32], theirs: &[f32]) {
    for (our_weight, their_weight) in ours.iter_mut().zip(theirs) {
        if their_weight.is_nan() {
            *our_weight = f32::NAN;
        }
    }
}

/// Whether an item can still be compared after so many layers. What follows a fully masked row depends on whether the
/// user's mask fills with −∞ or with a finite number, and the trials have only one of the two.
pub fn is_followed(setting: &Setting, saved: &Saved, trial: &Trial, item: usize, layers_run: usize) -> bool {
    let grouping = setting.plan.grouping;
    let is_unpadded = setting.sequences.lengths[item] == saved.tokens;
    let has_broken_row = |layer: usize| {
        let maps = (0..grouping.maps_each).map(|head| saved.map(grouping, layer, item, head));
        let mut rows = maps.flat_map(|map| map.chunks(saved.tokens));
        rows.any(|row| row.iter().any(|weight| weight.is_nan()) || row.iter().all(|&weight| weight == 0.0))
    };
    let saved_layers = grouping.first_layer..grouping.first_layer + grouping.layers;
    for mistake in trial.mistakes.iter().filter(|mistake| mistake.form.may_give_nan()) {
        let layer = mistake.layers.start;
        let hides_everything = mistake.form.bug() == Bug::MaskInverted && (is_unpadded || trial.variant.causal);
        if layer < layers_run && saved_layers.contains(&layer) && (hides_everything || has_broken_row(layer)) {
            return false;
        }
    }
    true
}
