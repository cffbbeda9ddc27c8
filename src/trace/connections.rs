//! How a layer's states hang together: what its residual connections carried, and what its norms did.
//!
//! These hold for every token or for none, so a few tokens are enough.

use crate::config::Norm;
use crate::kernel::{Matrix, add_scaled, dot};
use crate::model::{Activations, Block, Progress};
use crate::nn::{LayerNorm, Pass, ResidualActivations};

const SAMPLED_TOKENS: usize = 4;
/// Beside the input, less than this share of it is nothing but rounding.
const NOTHING: f32 = 2e-3;

#[derive(Debug, Clone, Copy)]
pub struct Connections {
    pub attention: Connection,
    pub feed_forward: Connection,
    pub input_is_embeddings: bool,
    pub output_is_embeddings: bool,
}

/// What a residual connection can add in the place of its sublayer's input.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Carried {
    Nothing,
    BlockInput,
    NormedInput,
}

/// The residual connection and the norm around one sublayer.
#[derive(Debug, Clone, Copy)]
pub struct Connection {
    /// What was added to the sublayer's output, if that is known and is not its input.
    pub wrongly_carried: Option<Carried>,
    pub norm: Option<NormEffect>,
}

/// How far a norm's output is from three things that it might be.
#[derive(Debug, Clone, Copy)]
pub struct NormEffect {
    pub input_rms: f32,
    pub from_layer_norm: f32,
    pub from_input: f32,
    /// Measured only if it is not LayerNorm's result.
    pub from_norm_over_tokens: Option<f32>,
}

struct Sampler<'a> {
    block: &'a Block,
    block_input: &'a Matrix,
    pass: &'a Pass<'a>,
    rows: Vec<usize>,
}

impl Connections {
    /// `progress` stands just after the block.
    pub fn measure(block: &Block, kept: &Activations, progress: &Progress, pass: &Pass) -> Self {
        let block_input = &kept.attention.input;
        let rows = pass.sequences.all_real().take(SAMPLED_TOKENS).collect();
        let sampler = Sampler { block, block_input, pass, rows };
        Self {
            attention: sampler.connection(block.attention.norm.as_ref(), &kept.attention, kept.attended()),
            feed_forward: sampler.connection(block.feed_forward.norm.as_ref(), &kept.feed_forward, &progress.state),
            input_is_embeddings: block_input.data == progress.embeddings.data,
            output_is_embeddings: progress.state.data == progress.embeddings.data,
        }
    }
}

impl Sampler<'_> {
    fn sample(&self, x: &Matrix) -> Matrix {
        let mut values = Vec::with_capacity(self.rows.len() * x.cols);
        for &row in &self.rows {
            values.extend_from_slice(x.row(row));
        }
        Matrix::new(self.rows.len(), x.cols, values)
    }

    fn connection<A>(&self, norm: Option<&LayerNorm>, kept: &ResidualActivations<A>, output: &Matrix) -> Connection {
        let is_post_norm = self.block.spec.norm_place == Norm::Post;
        let sum = self.sample(if is_post_norm { &kept.sum } else { output });
        let branch = self.sample(&kept.branch);
        let input = self.sample(&kept.input);

        // The sum is α · carried + branch.
        let mut carried = Matrix::zeros(sum.rows, sum.cols);
        let alpha = self.block.spec.residual_weight;
        for ((carried, sum), branch) in carried.data.iter_mut().zip(&sum.data).zip(&branch.data) {
            *carried = (sum - branch) / alpha;
        }
        // Beside a far larger branch, rounding leaves nothing of the input to find.
        if length(&input) < 1e-4 * length(&branch) {
            carried.data.fill(f32::NAN);
        }

        let (norm_input, norm_output) =
            if is_post_norm { (&kept.sum, output) } else { (&kept.input, &kept.normed_input) };
        let mut others = vec![(Carried::BlockInput, self.sample(self.block_input))];
        if norm.is_some() && !is_post_norm {
            others.push((Carried::NormedInput, self.sample(norm_output)));
        }
        Connection {
            wrongly_carried: recognise(&carried, &input, &others),
            norm: norm.map(|norm| self.norm_effect(norm, norm_input, norm_output)),
        }
    }

    fn norm_effect(&self, norm: &LayerNorm, whole_input: &Matrix, output: &Matrix) -> NormEffect {
        let input = self.sample(whole_input);
        let output = self.sample(output);
        let from_layer_norm = distance(&output, &norm.forward(&input, self.pass.weights));
        let from_norm_over_tokens = (from_layer_norm > 0.0).then(|| {
            let over_tokens = norm.over_tokens(whole_input, self.pass.sequences, self.pass.weights);
            distance(&output, &self.sample(&over_tokens))
        });
        NormEffect {
            input_rms: length(&input) / (input.data.len() as f32).sqrt(),
            from_layer_norm,
            from_input: distance(&output, &input),
            from_norm_over_tokens,
        }
    }
}

/// Which of the `others` was carried, if it is far nearer than the input is. NaN is near to nothing.
fn recognise(carried: &Matrix, input: &Matrix, others: &[(Carried, Matrix)]) -> Option<Carried> {
    if length(carried) < NOTHING * length(input) {
        return Some(Carried::Nothing);
    }
    let from_input = distance(carried, input);
    let (kind, _) = others.iter().find(|(_, other)| distance(carried, other) < 0.01 * from_input)?;
    (from_input > 1e-4).then_some(*kind)
}

fn length(x: &Matrix) -> f32 {
    dot(&x.data, &x.data).sqrt()
}

/// ‖a − b‖ over the larger of ‖a‖ and ‖b‖.
fn distance(a: &Matrix, b: &Matrix) -> f32 {
    let mut difference = a.clone();
    add_scaled(&mut difference.data, -1.0, &b.data);
    length(&difference) / length(a).max(length(b)).max(f32::MIN_POSITIVE)
}
