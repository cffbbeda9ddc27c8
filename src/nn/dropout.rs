//! Dropout with a mask that is drawn again whenever it is needed, and never stored.

use rand::RngExt;

use super::random;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Dropout {
    pub rate: f32,
    pub seed: u64,
    pub step: usize,
}

impl Dropout {
    /// Zeroes each value with probability `rate`, and scales up the rest to keep the mean.
    pub fn apply(&self, name: &str, values: &mut [f32]) {
        let mut generator = random::keyed(self.seed, &format!("dropout {} {name}", self.step));
        let threshold = (self.rate * 65_536.0) as u16;
        let scale = 1.0 / (1.0 - self.rate);
        let mut draws = [0_u16; 128];
        for values in values.chunks_mut(draws.len()) {
            generator.fill(&mut draws[..]);
            for (value, &draw) in values.iter_mut().zip(&draws) {
                *value *= if draw < threshold { 0.0 } else { scale };
            }
        }
    }
}
