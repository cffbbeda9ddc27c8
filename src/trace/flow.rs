//! What one layer did to the tokens' states. Only real tokens count.

use crate::kernel::{Matrix, add_scaled, dot};
use crate::model::Activations;
use crate::nn::Sequences;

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
    pub finite_input: bool,
    pub finite_output: bool,
}

impl Flow {
    pub fn measure(kept: &Activations, output: &Matrix, sequences: &Sequences) -> Self {
        let (before, after) = (&kept.attention.input, &kept.feed_forward.input);
        let energy = |x: &Matrix| sequences.all_real().map(|row| f64::from(dot(x.row(row), x.row(row)))).sum::<f64>();
        let (input_energy, items) = (energy(before), || (0..sequences.items()).map(|item| sequences.real(item)));
        // Squares overflow long before the values do, so an infinite energy is only a reason to look.
        let finite = |x: &Matrix, energy: f64| energy.is_finite() || x.data.iter().all(|value| value.is_finite());
        Self {
            input_rms: (input_energy / (sequences.all_real().count() * before.cols) as f64).sqrt() as f32,
            attention_scale: (energy(&kept.attention.branch) / input_energy).sqrt() as f32,
            feed_forward_scale: (energy(&kept.feed_forward.branch) / energy(after)).sqrt() as f32,
            keep: mean(items().filter_map(|rows| keep(before, after, rows))),
            likeness: mean(items().filter_map(|rows| likeness(output, rows))),
            finite_input: finite(before, input_energy),
            finite_output: finite(output, energy(output)),
        }
    }
}

/// The mean of the finite values, if there are any.
pub fn mean(values: impl Iterator<Item = f32>) -> Option<f32> {
    let (sum, count) = values
        .filter(|value| value.is_finite())
        .fold((0.0, 0), |(sum, count), value| (sum + f64::from(value), count + 1));
    (count > 0).then(|| (sum / f64::from(count)) as f32)
}

fn keep(before: &Matrix, after: &Matrix, rows: std::ops::Range<usize>) -> Option<f32> {
    let centre = |x: &Matrix| {
        let mut centre = vec![0.0; x.cols];
        rows.clone().for_each(|row| add_scaled(&mut centre, 1.0 / rows.len() as f32, x.row(row)));
        centre
    };
    let (centre_before, centre_after) = (centre(before), centre(after));
    let (mut a, mut b) = (centre_before.clone(), centre_after.clone());
    mean(rows.clone().filter_map(|row| {
        a.copy_from_slice(&centre_before);
        b.copy_from_slice(&centre_after);
        add_scaled(&mut a, -1.0, before.row(row));
        add_scaled(&mut b, -1.0, after.row(row));
        // A token that was the mean already has nothing of its own to keep, but rounding error.
        let (own, left) = (dot(&a, &a), dot(&b, &b));
        (own > 1e-8 * dot(&centre_before, &centre_before))
            .then(|| dot(&a, &b) / (own.sqrt() * left.sqrt()).max(f32::MIN_POSITIVE))
    }))
}

/// With u the unit vectors, the sum of uᵢ·uⱼ over i ≠ j is ‖Σu‖² − n.
fn likeness(x: &Matrix, rows: std::ops::Range<usize>) -> Option<f32> {
    let (mut sum, count) = (vec![0.0; x.cols], rows.len() as f32);
    rows.for_each(|row| add_scaled(&mut sum, 1.0 / dot(x.row(row), x.row(row)).sqrt(), x.row(row)));
    (count > 1.0).then(|| (dot(&sum, &sum) - count) / (count * (count - 1.0)))
}
