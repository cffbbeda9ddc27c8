//! The residual connection and LayerNorm around a sublayer f. Post-LN is LN(x + f(x)); Pre-LN is x + f(LN(x)).

use super::wiring::ResidualPath;
use super::{Gradients, LayerNorm, Layout, Pass};
use crate::config::{LayerSpec, Norm};
use crate::kernel::{Matrix, add_scaled};

/// Attention or the feed-forward network.
pub trait Sublayer {
    /// The values on the way that `backward` needs.
    type Activations;

    fn forward(&self, x: &Matrix, pass: &Pass) -> (Matrix, Self::Activations);

    /// Accumulates the parameters' gradients, and returns dx.
    fn backward(
        &self,
        x: &Matrix,
        kept: &Self::Activations,
        dy: &Matrix,
        pass: &Pass,
        gradients: &mut Gradients,
    ) -> Matrix;
}

/// The activations of a sublayer and its connection. Each matrix is [batch · tokens, d_model].
#[derive(Debug, Default)]
pub struct ResidualActivations<A> {
    /// x
    pub input: Matrix,
    /// LN(x) under Pre-LN, and otherwise empty.
    pub normed_input: Matrix,
    /// f's own values.
    pub sublayer: A,
    /// f's output. Only measurements use it.
    pub branch: Matrix,
    /// x + f(x) under Post-LN. Otherwise the sum is the output, and this is empty.
    pub sum: Matrix,
}

#[derive(Debug)]
pub struct Residual<F> {
    pub sublayer: F,
    pub norm: Option<LayerNorm>,
    spec: LayerSpec,
    name: String,
}

impl<F: Sublayer> Residual<F> {
    pub fn new(layout: &mut Layout, name: &str, spec: &LayerSpec, sublayer: F) -> Self {
        let has_norm = spec.norm_place != Norm::None;
        let norm = has_norm.then(|| LayerNorm::new(layout, &format!("{name}_norm"), spec.norm));
        Self { sublayer, norm, spec: spec.clone(), name: name.to_owned() }
    }

    fn norm_at(&self, place: Norm) -> Option<&LayerNorm> {
        self.norm.as_ref().filter(|_| self.spec.norm_place == place)
    }

    /// `block_input` is given where it is not `x`. Only a planted bug reads it.
    pub fn forward(
        &self,
        x: Matrix,
        block_input: Option<&Matrix>,
        pass: &Pass,
    ) -> (Matrix, ResidualActivations<F::Activations>) {
        let wiring = pass.wiring_of(&self.spec);
        let normed = self.norm_at(Norm::Pre).map(|norm| norm.forward_along(wiring.norm, &x, pass));
        let (branch, sublayer) = self.sublayer.forward(normed.as_ref().unwrap_or(&x), pass);

        let mut sum = branch.clone();
        pass.drop_out(&self.name, &mut sum.data);
        let skipping = match wiring.residual {
            ResidualPath::SublayerInput => Some(&x),
            ResidualPath::BlockInput => block_input.or(Some(&x)),
            ResidualPath::LeftOut => None,
        };
        if let Some(skipping) = skipping {
            add_scaled(&mut sum.data, self.spec.residual_weight, &skipping.data);
        }

        let normed_input = normed.unwrap_or_default();
        let mut kept = ResidualActivations { input: x, normed_input, sublayer, branch, sum: Matrix::default() };
        let Some(norm) = self.norm_at(Norm::Post) else { return (sum, kept) };
        let y = norm.forward_along(wiring.norm, &sum, pass);
        kept.sum = sum;
        (y, kept)
    }

    pub fn backward(
        &self,
        kept: &ResidualActivations<F::Activations>,
        dy: Matrix,
        pass: &Pass,
        gradients: &mut Gradients,
    ) -> Matrix {
        let d_sum = match self.norm_at(Norm::Post) {
            Some(norm) => norm.backward(&kept.sum, dy, pass.weights, gradients),
            None => dy,
        };
        let mut d_branch = d_sum.clone();
        pass.drop_out(&self.name, &mut d_branch.data);
        let mut dx = match self.norm_at(Norm::Pre) {
            Some(norm) => {
                let d_normed = self.sublayer.backward(&kept.normed_input, &kept.sublayer, &d_branch, pass, gradients);
                norm.backward(&kept.input, d_normed, pass.weights, gradients)
            }
            None => self.sublayer.backward(&kept.input, &kept.sublayer, &d_branch, pass, gradients),
        };
        add_scaled(&mut dx.data, self.spec.residual_weight, &d_sum.data);
        dx
    }
}
