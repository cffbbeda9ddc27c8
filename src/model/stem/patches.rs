//! x = [class token, patch₁·W, …, patchₙ·W] + position

use super::{join_by_item, select_positions};
use crate::config::{Config, ImageConfig};
use crate::kernel::{Matrix, add_scaled};
use crate::model::positions::PositionTable;
use crate::nn::{Gradients, Id, Layout, Linear, Pass, Role, Sequences};

#[derive(Debug)]
pub struct PatchStem {
    projection: Linear,
    class: Id,
    pub positions: PositionTable,
}

impl PatchStem {
    pub fn new(layout: &mut Layout, config: &Config, image: &ImageConfig) -> Self {
        Self {
            projection: Linear::new(layout, "image.projection", 3 * image.patch.pow(2), config.d_model),
            class: layout.add("image.class".into(), Role::Table, 1, config.d_model),
            positions: PositionTable::new(layout, "image", config, 1 + image.side().pow(2), Some(image.side())),
        }
    }

    pub fn forward(&self, patches: &Matrix, pass: &Pass) -> Matrix {
        let items = pass.sequences.items();
        let class = &pass.weights[self.class];
        let class_tokens = Matrix::new(items, class.len(), class.repeat(items));
        let projected = self.projection.forward(patches, pass.weights);
        let mut x = join_by_item(vec![class_tokens, projected], items);
        self.positions.forward(&mut x, pass);
        x
    }

    pub fn backward(&self, patches: &Matrix, dx: &Matrix, pass: &Pass, gradients: &mut Gradients) {
        self.positions.backward(dx, pass, gradients);
        let items = pass.sequences.items();
        let tokens = dx.rows / items;
        let d_class = gradients.of(self.class, pass.weights);
        for item in 0..items {
            add_scaled(d_class, 1.0, dx.row(item * tokens));
        }
        let d_projected = select_positions(dx, &Sequences::full(items, tokens), 1..tokens);
        self.projection.accumulate(patches, &d_projected, pass.weights, gradients);
    }
}
