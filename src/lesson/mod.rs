//! The two views that teach: one token's steps through a layer, and a sweep over a model's sizes.
//!
//! Each is worked out as plain data, and then laid out as a tree of [`Node`]s. The page only copies that tree.

mod node;
mod notation;
pub mod steps;
pub mod sweep;

use serde::{Deserialize, Serialize};

use crate::trace::SiteKind;
pub use node::Node;
use sweep::{Point, SweepSpec};

/// What one of the two views shows of a run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Lesson {
    Steps(steps::StepsSpec),
    Sweep(SweepSpec),
}

/// What a click on a node asks for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Choice {
    /// By its id.
    Step(String),
    /// The same, in another layer.
    StepIn(usize, String),
    /// Shows a decoder's other attention.
    Site(SiteKind),
    Head(usize),
    Query(usize),
    Key(usize),
    Open(Point),
}

/// Three decimals with a true minus sign, or a power of ten where they would hide the number.
fn number(value: f32) -> String {
    rounded(value, 3)
}

fn rounded(value: f32, decimals: usize) -> String {
    let size = value.abs();
    let text = match size {
        f32::INFINITY => format!("{value}").replace("inf", "∞"),
        0.0 => "0".to_owned(),
        ..5e-4 => format!("{value:.0e}"),
        1e7.. => format!("{value:.3e}"),
        1e4.. => format!("{value:.0}"),
        _ => format!("{value:.decimals$}"),
    };
    text.replace('-', "−")
}

#[cfg(test)]
mod tests {
    use super::number;

    #[test]
    fn large_scores_keep_the_digits_that_tell_them_apart() {
        let written = [3e-4, 0.25, 10_731.6, -10_797.7, 2.5e9, f32::NAN].map(number);
        assert_eq!(written, ["3e−4", "0.250", "10732", "−10798", "2.500e9", "NaN"]);
    }
}
