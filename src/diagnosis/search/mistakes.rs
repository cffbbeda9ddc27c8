//! One guess at some code: a variant, and the mistakes that it makes.

use std::ops::Range;

use super::variants::Variant;
use crate::config::Config;
use crate::diagnosis::catalogue::Form;

#[derive(Debug, Clone, PartialEq)]
pub struct Trial {
    pub variant: Variant,
    pub mistakes: Vec<Mistake>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mistake {
    pub form: Form,
    /// The layers that make it. One that acts on the input has them all.
    pub layers: Range<usize>,
}

impl Mistake {
    pub fn can_go_with(&self, other: &Self, config: &Config) -> bool {
        let share_a_layer = self.layers.start < other.layers.end && other.layers.start < self.layers.end;
        !share_a_layer || !self.form.excludes(other.form, config)
    }

    /// The first layer that does something wrong.
    pub fn first_layer(&self) -> usize {
        self.layers.start.max(self.form.entry().first_layer)
    }
}
