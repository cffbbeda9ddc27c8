//! Counts the weights in some part of a layer's maps.

/// Some cells of real queries and real keys, and how many of them have weight.
#[derive(Default)]
pub struct Region {
    cells: u64,
    weighted: u64,
}

impl Region {
    pub fn add(&mut self, weight: f32) {
        self.cells += 1;
        self.weighted += u64::from(weight != 0.0);
    }

    /// Whether a mask has cleared it. Fewer cells could be zeros by chance.
    pub fn is_cleared(&self) -> bool {
        self.cells >= 3 && self.weighted == 0
    }

    /// A sharp head has zeros everywhere, so its zeros on one side mean nothing.
    pub fn is_filled(&self) -> bool {
        self.cells > 0 && 4 * self.weighted >= 3 * self.cells
    }
}
