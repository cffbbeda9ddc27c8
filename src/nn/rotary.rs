//! Rotary positions (Su et al. 2021): pair i of a query or key at position p is turned by the angle p · base^(−2i/d_k).
//!
//! The product of two turned vectors then depends on the distance between their positions, and not on either alone.

use std::f64::consts::TAU;
use std::sync::{Arc, Mutex, PoisonError};

use crate::config::{RotaryScaling, RotarySpec};
use crate::kernel::Matrix;

#[derive(Debug)]
pub struct Rotary {
    spec: RotarySpec,
    head_width: usize,
    /// [position][pair], for the longest input so far. Every head needs the same ones.
    turns: Mutex<Arc<Vec<Turn>>>,
}

#[derive(Debug, Clone, Copy)]
struct Turn {
    cos: f32,
    sin: f32,
}

impl Rotary {
    pub fn new(spec: RotarySpec, head_width: usize) -> Self {
        Self { spec, head_width, turns: Mutex::default() }
    }

    /// Turns each row of [tokens, d_k] by its position's angles, in place.
    pub fn forward(&self, x: &mut Matrix) {
        self.turn(x, 1.0);
    }

    /// A rotation's transpose is the rotation back.
    pub fn backward(&self, dy: &mut Matrix) {
        self.turn(dy, -1.0);
    }

    fn turn(&self, x: &mut Matrix, direction: f32) {
        let pairs = self.head_width / 2;
        let turns = self.turns_of(x.rows);
        for position in 0..x.rows {
            let row = x.row_mut(position);
            for (pair, turn) in turns[position * pairs..][..pairs].iter().enumerate() {
                let first = if self.spec.pairs_neighbours { 2 * pair } else { pair };
                let second = if self.spec.pairs_neighbours { first + 1 } else { first + pairs };
                let (a, b) = (row[first], row[second]);
                let sin = direction * turn.sin;
                row[first] = a * turn.cos - b * sin;
                row[second] = a * sin + b * turn.cos;
            }
        }
    }

    /// The turns of at least this many positions.
    fn turns_of(&self, positions: usize) -> Arc<Vec<Turn>> {
        let pairs = self.head_width / 2;
        let mut kept = self.turns.lock().unwrap_or_else(PoisonError::into_inner);
        if kept.len() < positions * pairs {
            let rates: Vec<f32> = (0..pairs).map(|pair| self.rate(pair)).collect();
            let mut turns = Vec::with_capacity(positions * pairs);
            for position in 0..positions {
                for rate in &rates {
                    // Rates and angles are rounded to f32 where PyTorch rounds them. In a long text that shows.
                    let angle = f64::from(position as f32 * rate);
                    turns.push(Turn { cos: angle.cos() as f32, sin: angle.sin() as f32 });
                }
            }
            *kept = Arc::new(turns);
        }
        Arc::clone(&kept)
    }

    /// How far a pair turns from one position to the next.
    fn rate(&self, pair: usize) -> f32 {
        let exponent = (2 * pair) as f32 / self.head_width as f32;
        let rate = 1.0 / self.spec.base.powf(f64::from(exponent)) as f32;
        self.spec.scaling.map_or(rate, |scaling| slowed(rate, scaling))
    }
}

fn slowed(rate: f32, scaling: RotaryScaling) -> f32 {
    let rate = f64::from(rate);
    let spared = scaling.ramp.map_or(0.0, |ramp| {
        let turns = ramp.tokens as f64 * rate / TAU;
        let along = (turns - ramp.least_turns) / (ramp.most_turns - ramp.least_turns);
        along.clamp(0.0, 1.0)
    });
    (spared * rate + (1.0 - spared) * rate / scaling.factor) as f32
}
