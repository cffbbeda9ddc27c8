//! What one layer did to the tokens' states. Only real tokens count.

use std::ops::Range;

use crate::kernel::{Matrix, add_scaled, dot};
use crate::model::Activations;
use crate::nn::{AttentionActivations, ResidualActivations, Sequences};

#[derive(Debug, Clone, Copy)]
pub struct Flow {
    pub input_rms: f32,
    /// RMS(attention's output) / RMS(its input)
    pub attention_scale: f32,
    /// RMS(the feed-forward network's output) / RMS(its input)
    pub feed_forward_scale: f32,
    /// The mean cosine between a token's state before and after attention, with the mean over tokens removed.
    pub keep: Option<f32>,
    /// The mean cosine between two tokens' outputs.
    pub likeness: Option<f32>,
    /// Padding counts here, since a mask does not stop its NaN.
    pub finite_input: bool,
    pub finite_output: bool,
}

impl Flow {
    /// `attention` is the layer's own or its cross-attention, and `attended` the states just after that.
    pub fn measure(
        attention: &ResidualActivations<AttentionActivations>,
        attended: &Matrix,
        kept: &Activations,
        output: &Matrix,
        sequences: &Sequences,
    ) -> Self {
        let input = &attention.input;
        let input_rms = rms(input, sequences);
        let items = (0..sequences.items()).map(|item| sequences.real(item));
        Self {
            input_rms,
            attention_scale: rms(&attention.branch, sequences) / input_rms,
            feed_forward_scale: rms(&kept.feed_forward.branch, sequences) / rms(&kept.feed_forward.input, sequences),
            keep: mean(items.clone().filter_map(|rows| keep(input, attended, rows))),
            likeness: mean(items.filter_map(|rows| likeness(output, rows))),
            finite_input: input.is_finite(),
            finite_output: output.is_finite(),
        }
    }
}

/// The mean of the finite values, if there are any.
pub fn mean(values: impl Iterator<Item = f32>) -> Option<f32> {
    let mut sum = 0.0;
    let mut count = 0_u64;
    for value in values.filter(|value| value.is_finite()) {
        sum += f64::from(value);
        count += 1;
    }
    (count > 0).then(|| (sum / count as f64) as f32)
}

fn rms(x: &Matrix, sequences: &Sequences) -> f32 {
    let mut squares = 0.0;
    let mut count = 0;
    for item in 0..sequences.items() {
        for row in sequences.real(item) {
            squares += f64::from(dot(x.row(row), x.row(row)));
            count += x.cols;
        }
    }
    (squares / count as f64).sqrt() as f32
}

fn mean_row(x: &Matrix, rows: Range<usize>) -> Vec<f32> {
    let share = 1.0 / rows.len() as f32;
    let mut mean = vec![0.0; x.cols];
    for row in rows {
        add_scaled(&mut mean, share, x.row(row));
    }
    mean
}

fn keep(before: &Matrix, after: &Matrix, rows: Range<usize>) -> Option<f32> {
    let mean_before = mean_row(before, rows.clone());
    let mean_after = mean_row(after, rows.clone());
    let rounding_error = 1e-8 * dot(&mean_before, &mean_before);
    let mut own_before = vec![0.0; before.cols];
    let mut own_after = vec![0.0; before.cols];
    let mut cosines = Vec::new();
    for row in rows {
        own_before.copy_from_slice(before.row(row));
        own_after.copy_from_slice(after.row(row));
        add_scaled(&mut own_before, -1.0, &mean_before);
        add_scaled(&mut own_after, -1.0, &mean_after);
        // A token that was the mean already has nothing of its own to keep.
        let square_before = dot(&own_before, &own_before);
        if square_before > rounding_error {
            let lengths = square_before.sqrt() * dot(&own_after, &own_after).sqrt();
            cosines.push(dot(&own_before, &own_after) / lengths.max(f32::MIN_POSITIVE));
        }
    }
    mean(cosines.into_iter())
}

/// With u the unit vectors, the sum of uᵢ·uⱼ over i ≠ j is ‖Σu‖² − n.
fn likeness(x: &Matrix, rows: Range<usize>) -> Option<f32> {
    let count = rows.len() as f32;
    let mut sum = vec![0.0; x.cols];
    for row in rows {
        let length = dot(x.row(row), x.row(row)).sqrt();
        add_scaled(&mut sum, 1.0 / length, x.row(row));
    }
    let pairs = count * (count - 1.0);
    (pairs > 0.0).then(|| (dot(&sum, &sum) - count) / pairs)
}
