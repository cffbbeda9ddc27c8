//! The residual connection and LayerNorm around a sublayer f. Post-LN is LN(x + f(x)); Pre-LN is x + f(LN(x)).

use super::layer_scale::LayerScale;
use super::wiring::ResidualPath;
use super::{Gradients, LayerNorm, Layout, Pass};
use crate::config::{LayerSpec, Norm};
use crate::kernel::{Matrix, add_scaled};

/// Attention or the feed-forward network.
pub trait Sublayer {
    /// The values on the way that `backward` needs.
    type Activations;

    fn forward(&self, x: &Matrix, pass: &Pass) -> (Matrix, Self::Activations);
}

/// A sublayer that can be trained. A decoder's cross-attention is only ever run.
pub trait Backward: Sublayer {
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
    /// f's output, after any LayerScale. Only measurements use it.
    pub branch: Matrix,
    /// x + f(x) under Post-LN. Otherwise the sum is the output, and this is empty.
    pub sum: Matrix,
}

#[derive(Debug)]
pub struct Residual<F> {
    pub sublayer: F,
    pub norm: Option<LayerNorm>,
    pub scale: Option<LayerScale>,
    spec: LayerSpec,
    name: String,
}

impl<F: Sublayer> Residual<F> {
    pub fn new(layout: &mut Layout, name: &str, spec: &LayerSpec, sublayer: F, has_norm: bool) -> Self {
        let has_norm = has_norm && spec.norm_place != Norm::None;
        let norm = has_norm.then(|| LayerNorm::new(layout, &format!("{name}_norm"), spec.norm));
        let scale = spec.layer_scale.then(|| LayerScale::new(layout, &format!("{name}_scale"), spec.d_model));
        Self { sublayer, norm, scale, spec: spec.clone(), name: name.to_owned() }
    }

    fn norm_at(&self, place: Norm) -> Option<&LayerNorm> {
        self.norm.as_ref().filter(|_| self.spec.norm_place == place)
    }

    /// LN(x), if the norm comes first.
    pub fn normed_input(&self, x: &Matrix, pass: &Pass) -> Option<Matrix> {
        let axis = pass.wiring_of(&self.spec).norm;
        self.norm_at(Norm::Pre).map(|norm| norm.forward_along(axis, x, pass))
    }

    /// `block_input` is given where it is not `x`. Only a planted bug reads it.
    pub fn forward(
        &self,
        x: Matrix,
        block_input: Option<&Matrix>,
        pass: &Pass,
    ) -> (Matrix, ResidualActivations<F::Activations>) {
        let wiring = pass.wiring_of(&self.spec);
        let normed = self.normed_input(&x, pass);
        let (mut branch, sublayer) = self.sublayer.forward(normed.as_ref().unwrap_or(&x), pass);
        if let Some(scale) = &self.scale {
            scale.forward(&mut branch, pass.weights);
        }

        let mut sum = branch.clone();
        pass.drop_out(&self.name, &mut sum.data);
        let skipping = match wiring.residual {
            ResidualPath::SublayerInput => Some(&x),
            ResidualPath::BlockInput => block_input.or(Some(&x)),
            ResidualPath::NormedInput => normed.as_ref().or(Some(&x)),
            ResidualPath::LeftOut => None,
            ResidualPath::LeftOutAroundAttention => block_input.is_some().then_some(&x),
            ResidualPath::LeftOutAroundFeedForward => block_input.is_none().then_some(&x),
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
}

impl<F: Backward> Residual<F> {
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

        let pre_norm = self.norm_at(Norm::Pre);
        let sublayer_input = if pre_norm.is_some() { &kept.normed_input } else { &kept.input };
        if let Some(scale) = &self.scale {
            // Models with LayerScale are only probed and never trained here, so nothing is kept for this.
            let (unscaled, _) = self.sublayer.forward(sublayer_input, pass);
            scale.backward(&unscaled, &mut d_branch, pass.weights, gradients);
        }
        let mut dx = self.sublayer.backward(sublayer_input, &kept.sublayer, &d_branch, pass, gradients);
        if let Some(norm) = pre_norm {
            dx = norm.backward(&kept.input, dx, pass.weights, gradients);
        }
        add_scaled(&mut dx.data, self.spec.residual_weight, &d_sum.data);
        dx
    }
}
