//! Resizes a picture to the same bytes as Pillow does, which is what checkpoints were trained on.
//!
//! A few values that are one level off move ViT's attention by 0.01, so the order of the passes and their rounding
//! matter. The crates `fast_image_resize` and `resize` have the same filters but round otherwise, even when they are
//! called once for each pass.

use std::f64::consts::PI;

use crate::config::Filter;
use crate::limits;

pub type Pixel = [u8; 3];

/// Weights are whole numbers, with this many bits after the point.
const FRACTION_BITS: u32 = 22;

/// One direction of a resizing, of which only a window of the result is wanted.
#[derive(Debug, Clone, Copy)]
pub struct Axis {
    /// Pixels before resizing.
    pub source: usize,
    /// Pixels after resizing.
    pub resized: u64,
    /// The window's length. It lies at the centre, and where it reaches past the picture it is black.
    pub window: usize,
}

/// How one new pixel is made: a weighted sum of neighbouring old ones.
#[derive(Default)]
struct Taps {
    first: usize,
    weights: Vec<i32>,
}

/// The window of the resized picture, row by row.
///
/// Each direction has a pass of its own, whose result is rounded to bytes.
pub fn resize(source: &[Pixel], across: Axis, down: Axis, filter: Filter) -> Vec<Pixel> {
    if height_goes_first(across, down) {
        let between = change_height(source, across.source, down, filter);
        change_width(&between, across, filter)
    } else {
        let between = change_width(source, across, filter);
        change_height(&between, across.window, down, filter)
    }
}

/// Pillow 13 starts with the height if that shrinks by more than twice as many pixels as the width.
fn height_goes_first(across: Axis, down: Axis) -> bool {
    let lost_rows = down.source as i64 - down.resized as i64;
    let lost_columns = across.source as i64 - across.resized as i64;
    lost_rows > 0 && lost_rows > 2 * lost_columns
}

fn change_width(source: &[Pixel], across: Axis, filter: Filter) -> Vec<Pixel> {
    let column_taps = across.taps(filter);
    let rows = source.chunks_exact(across.source);
    let mut changed = Vec::with_capacity(across.window * rows.len());
    for row in rows {
        for taps in &column_taps {
            changed.push(taps.apply(|x| row[x]));
        }
    }
    changed
}

fn change_height(source: &[Pixel], width: usize, down: Axis, filter: Filter) -> Vec<Pixel> {
    let mut changed = Vec::with_capacity(width * down.window);
    for taps in down.taps(filter) {
        for x in 0..width {
            changed.push(taps.apply(|y| source[y * width + x]));
        }
    }
    changed
}

/// A bound on the bytes that [`resize`] allocates: the picture between the passes, and the weights.
pub fn working_bytes(across: Axis, down: Axis) -> u64 {
    let between = if height_goes_first(across, down) {
        limits::product(&[3, across.source, down.window])
    } else {
        limits::product(&[3, across.window, down.source])
    };
    // The widest filter reaches six pixels, and a weight is first an f64 and then an i32.
    let weights = limits::product(&[6, 12, across.source + down.source]);
    between + weights
}

impl Taps {
    fn apply(&self, pixel_at: impl Fn(usize) -> Pixel) -> Pixel {
        // Starting from one half rounds the sum to the nearest byte.
        let mut sums = [1_i64 << (FRACTION_BITS - 1); 3];
        for (offset, &weight) in self.weights.iter().enumerate() {
            let pixel = pixel_at(self.first + offset);
            for channel in 0..3 {
                sums[channel] += i64::from(weight) * i64::from(pixel[channel]);
            }
        }
        sums.map(|sum| (sum >> FRACTION_BITS).clamp(0, 255) as u8)
    }

    fn copy_of(pixel: usize) -> Self {
        Self { first: pixel, weights: vec![1 << FRACTION_BITS] }
    }
}

impl Axis {
    /// Old pixels for each new one.
    fn scale(self) -> f64 {
        self.source as f64 / self.resized as f64
    }

    /// For each pixel of the window.
    fn taps(self, filter: Filter) -> Vec<Taps> {
        let start = (self.resized as i64 - self.window as i64).div_euclid(2);
        let mut all = Vec::with_capacity(self.window);
        // Pillow finds the nearest pixel by adding up steps, whose rounding decides a tie.
        let mut nearest = self.scale() / 2.0;
        if filter == Filter::Nearest {
            for _ in 0..start {
                nearest += self.scale();
            }
        }
        for place in start..start + self.window as i64 {
            if !(0..self.resized as i64).contains(&place) {
                all.push(Taps::default());
            } else if self.resized == self.source as u64 {
                all.push(Taps::copy_of(place as usize));
            } else if filter == Filter::Nearest {
                all.push(Taps::copy_of((nearest as usize).min(self.source - 1)));
                nearest += self.scale();
            } else {
                all.push(self.filtered(place as f64, filter));
            }
        }
        all
    }

    fn filtered(self, place: f64, filter: Filter) -> Taps {
        // When shrinking, the filter is stretched so that every old pixel counts.
        let stretch = self.scale().max(1.0);
        let reach = radius(filter) * stretch;
        let centre = (place + 0.5) * self.scale();
        let first = (centre - reach + 0.5) as usize;
        let end = ((centre + reach + 0.5) as usize).min(self.source);

        let distance = |pixel: usize| (pixel as f64 - centre + 0.5) * (1.0 / stretch);
        let heights: Vec<f64> = (first..end).map(|pixel| height(filter, distance(pixel))).collect();
        let total: f64 = heights.iter().sum();
        let one = f64::from(1 << FRACTION_BITS);
        Taps { first, weights: heights.iter().map(|height| (height / total * one).round() as i32).collect() }
    }
}

/// How far from its centre a filter is not zero.
fn radius(filter: Filter) -> f64 {
    match filter {
        Filter::Nearest | Filter::Box => 0.5,
        Filter::Bilinear | Filter::Hamming => 1.0,
        Filter::Bicubic => 2.0,
        Filter::Lanczos => 3.0,
    }
}

fn height(filter: Filter, signed_distance: f64) -> f64 {
    let x = signed_distance.abs();
    match filter {
        // A pixel on the border between two boxes belongs to the first.
        Filter::Nearest | Filter::Box => f64::from(signed_distance > -0.5 && signed_distance <= 0.5),
        _ if x >= radius(filter) => 0.0,
        Filter::Bilinear => 1.0 - x,
        Filter::Hamming => sinc(x) * (0.54 + 0.46 * (PI * x).cos()),
        // Keys's cubic with a = −½.
        Filter::Bicubic if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
        Filter::Bicubic => -0.5 * (((x - 5.0) * x + 8.0) * x - 4.0),
        Filter::Lanczos => sinc(x) * sinc(x / 3.0),
    }
}

fn sinc(x: f64) -> f64 {
    if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) }
}
