//! The residual connection and LayerNorm around a sublayer.

use super::{Gradients, LayerNorm, Layout, Pass};
use crate::config::{Config, Norm};
use crate::kernel::{Matrix, add_scaled};

/// Attention or the feed-forward network.
pub trait Sublayer {
    /// Returns f(x), and the values on the way that `backward` needs.
    fn forward(&self, x: &Matrix, pass: &Pass) -> (Matrix, Vec<Matrix>);

    /// Accumulates the parameters' gradients, and returns dx.
    fn backward(&self, x: &Matrix, inner: &[Matrix], dy: &Matrix, pass: &Pass, gradients: &mut Gradients) -> Matrix;
}

/// The activations of a sublayer and its connection.
#[derive(Debug, Default)]
pub struct Kept {
    /// x
    pub input: Matrix,
    /// f's own values.
    pub inner: Vec<Matrix>,
    /// f's output. Only measurements use it.
    pub branch: Matrix,
    /// The LayerNorm's other side: LN(x) under Pre-LN, and x + f(x) under Post-LN.
    pub at_norm: Matrix,
}

#[derive(Debug)]
pub struct Residual<F> {
    pub sublayer: F,
    norm: Option<LayerNorm>,
    name: String,
}

impl<F: Sublayer> Residual<F> {
    pub fn new(layout: &mut Layout, name: String, config: &Config, sublayer: F) -> Self {
        let norm = (config.norm != Norm::None).then(|| LayerNorm::new(layout, &format!("{name}_norm"), config.d_model));
        Self { sublayer, norm, name }
    }

    /// The LayerNorm, if in this pass it stands at `place`.
    fn norm_at(&self, place: Norm, pass: &Pass) -> Option<&LayerNorm> {
        self.norm.as_ref().filter(|_| pass.norm() == place)
    }

    /// Post-LN is LN(x + f(x)); Pre-LN is x + f(LN(x)).
    pub fn forward(&self, x: Matrix, pass: &Pass) -> (Matrix, Kept) {
        let normed = self.norm_at(Norm::Pre, pass).map(|norm| norm.forward(&x, pass));
        let (branch, inner) = self.sublayer.forward(normed.as_ref().unwrap_or(&x), pass);
        let mut sum = branch.clone();
        pass.drop_out(&self.name, &mut sum.data);
        add_scaled(&mut sum.data, pass.wiring.residual, &x.data);
        let (y, at_norm) = match self.norm_at(Norm::Post, pass) {
            Some(norm) => (norm.forward(&sum, pass), sum),
            None => (sum, normed.unwrap_or_default()),
        };
        (y, Kept { input: x, inner, branch, at_norm })
    }

    pub fn backward(&self, kept: &Kept, dy: Matrix, pass: &Pass, gradients: &mut Gradients) -> Matrix {
        let d_sum = match self.norm_at(Norm::Post, pass) {
            Some(norm) => norm.backward(&kept.at_norm, dy, pass, gradients),
            None => dy,
        };
        let mut d_branch = d_sum.clone();
        pass.drop_out(&self.name, &mut d_branch.data);
        let mut dx = match self.norm_at(Norm::Pre, pass) {
            Some(norm) => {
                let d_normed = self.sublayer.backward(&kept.at_norm, &kept.inner, &d_branch, pass, gradients);
                norm.backward(&kept.input, d_normed, pass, gradients)
            }
            None => self.sublayer.backward(&kept.input, &kept.inner, &d_branch, pass, gradients),
        };
        add_scaled(&mut dx.data, pass.wiring.residual, &d_sum.data);
        dx
    }
}
