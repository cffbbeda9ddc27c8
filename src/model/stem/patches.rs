//! x = [class token, patch₁·W, …, patchₙ·W] + position

use super::{join, pick};
use crate::config::{Config, ImageConfig};
use crate::kernel::{Matrix, add_scaled};
use crate::model::positions::Places;
use crate::nn::{Gradients, Id, Layout, Linear, Pass, Role, Sequences};

#[derive(Debug)]
pub struct PatchStem {
    projection: Linear,
    class: Id,
    pub places: Places,
}

impl PatchStem {
    pub fn new(layout: &mut Layout, config: &Config, image: &ImageConfig) -> Self {
        Self {
            projection: Linear::new(layout, "image.projection", 3 * image.patch.pow(2), config.d_model),
            class: layout.add("image.class".into(), Role::Table, 1, config.d_model),
            places: Places::new(layout, "image", config, 1 + image.side().pow(2), Some(image.side())),
        }
    }

    pub fn forward(&self, patches: &Matrix, pass: &Pass) -> Matrix {
        let items = pass.sequences.items();
        let class = Matrix::new(items, pass.config.d_model, pass.weights[self.class].repeat(items));
        let mut x = join(vec![class, self.projection.forward(patches, pass.weights)], items);
        self.places.forward(&mut x, pass);
        x
    }

    pub fn backward(&self, patches: &Matrix, dx: &Matrix, pass: &Pass, gradients: &mut Gradients) {
        self.places.backward(dx, pass, gradients);
        let own = Sequences::full(pass.sequences.items(), dx.rows / pass.sequences.items());
        let d_class = gradients.of(self.class, pass.weights);
        (0..own.items()).for_each(|item| add_scaled(d_class, 1.0, dx.row(item * own.tokens)));
        self.projection.accumulate(patches, &pick(dx, &own, 1..own.tokens), pass.weights, gradients);
    }
}
