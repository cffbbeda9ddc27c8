//! The order of a layer's steps, and those around attention: norms, residual connections and the feed-forward network.

use super::step::Bypass;
use super::{Scene, Step};
use crate::config::{Activation, Norm, NormStyle};
use crate::error::Result;
use crate::kernel::{Matrix, dot, mean_and_spread};
use crate::language::t;
use crate::lesson::number;
use crate::nn::wiring::{NormAxis, ResidualPath};
use crate::nn::{AttentionActivations, Linear, Residual, ResidualActivations, Sublayer};
use crate::trace::SiteKind;

/// What a sublayer and its vectors are called.
#[derive(Clone, Copy)]
struct Names {
    id: &'static str,
    part: &'static str,
    input: &'static str,
    /// What the sublayer itself makes.
    branch: &'static str,
    output: &'static str,
}

/// Makes the steps inside a sublayer, from the name and the values of the vector that it reads.
type Inner<'i> = &'i dyn Fn(&str, &[f32]) -> Result<Vec<Step>>;

/// "x_i W^Q + b^Q", where `mark` is "^Q".
pub(super) fn linear(input: &str, mark: &str, has_bias: bool) -> String {
    if has_bias { format!("{input} W{mark} + b{mark}") } else { format!("{input} W{mark}") }
}

impl Scene<'_> {
    pub(super) fn steps(&self) -> Result<Vec<Step>> {
        let kept = self.kept;
        let mut steps = vec![self.input()];

        let (id, part) = match self.trace.kind() {
            SiteKind::SelfAttention => ("attention", t("Attention")),
            SiteKind::Decoder => ("attention", t("Self-attention")),
            SiteKind::Cross => ("self", t("Self-attention")),
        };
        let names = Names { id, part, input: "x_i", branch: "a_i", output: "h_i" };
        let inner = self.attention(names, &self.block.attention.sublayer.output, &kept.attention.sublayer);
        steps.extend(self.sublayer(names, &self.block.attention, &kept.attention, kept.attended(), &inner)?);

        let mut input = names.output;
        if let Some((cross, kept_cross)) = self.block.cross.as_ref().zip(kept.cross.as_ref()) {
            let id = if self.is_cross() { "attention" } else { "cross" };
            let names = Names { id, part: t("Cross-attention"), input, branch: "a_i", output: "z_i" };
            let inner = self.attention(names, &cross.sublayer.output, &kept_cross.sublayer);
            steps.extend(self.sublayer(names, cross, kept_cross, &kept.feed_forward.input, &inner)?);
            input = names.output;
        }

        let names = Names { id: "feed-forward", part: t("Feed-forward"), input, branch: "f_i", output: "y_i" };
        let inner = |input: &str, values: &[f32]| Ok(self.feed_forward(input, values));
        let output = self.replay.output();
        steps.extend(self.sublayer(names, &self.block.feed_forward, &kept.feed_forward, output, &inner)?);

        if self.record.encoder.config.final_norm && self.spec.layer + 1 == self.trace.layers() {
            let axis = self.record.wiring.final_norm;
            let step = self.norm("final-norm".into(), axis, ("y_i", output), ("y′_i", &self.record.state));
            steps.push(Step { part: t("After the last layer"), ..step });
        }
        Ok(steps)
    }

    /// Every step of the attention that is on show. A decoder's other attention is one step.
    fn attention<'s>(
        &'s self,
        names: Names,
        projection: &'s Linear,
        kept: &'s AttentionActivations,
    ) -> impl Fn(&str, &[f32]) -> Result<Vec<Step>> + 's {
        move |input, values| {
            let joined = self.row(&kept.joined_heads);
            let projected =
                projection.forward(&Matrix::new(1, joined.len(), joined.to_vec()), self.record.pass().weights);
            if names.id == "attention" {
                return self.heads((input, values), kept, &projected.data);
            }
            let mut step = Step::new(names.id, t("All heads"), self.state_shape());
            if self.is_cross() {
                step.equation(format!("a_i = MultiHead({input})"));
                step.text = t("The token attends to the decoder’s own tokens, up to itself.").to_owned();
                step.stands_for = Some(SiteKind::Decoder);
            } else {
                step.equation(format!("a_i = MultiHead({input}, E)"));
                step.text = t("The token attends to $E$, the encoder’s output.").to_owned();
                step.stands_for = Some(SiteKind::Cross);
            }
            step.show(input, values);
            step.show("a_i", &projected.data);
            Ok(vec![step])
        }
    }

    /// A sublayer with its norm and its residual connection.
    fn sublayer<F: Sublayer>(
        &self,
        names: Names,
        residual: &Residual<F>,
        kept: &ResidualActivations<F::Activations>,
        output: &Matrix,
        inner: Inner,
    ) -> Result<Vec<Step>> {
        let norm_place = if residual.norm.is_some() { self.layer.norm_place } else { Norm::None };
        let norm_id = format!("{}-norm", names.id);
        let input = (names.input, &kept.input);
        let normed = ("n_i", &kept.normed_input);

        let mut steps = Vec::new();
        if norm_place == Norm::Pre {
            steps.push(self.norm(norm_id.clone(), self.wiring.norm, input, normed));
        }
        let (read_name, read) = if norm_place == Norm::Pre { normed } else { input };
        steps.extend(inner(read_name, self.row(read))?);

        let mut branch = names.branch.to_owned();
        if residual.scale.is_some() {
            branch = names.branch.replace('_', "′_");
            let mut step = Step::new(format!("{}-gain", names.id), "LayerScale", self.state_shape());
            step.equation(format!("{branch} = λ ⊙ {}", names.branch));
            step.text =
                t("A learned gain $λ$ for each feature sets how much this sublayer may change the token.").into();
            step.show(names.branch, steps.last().map_or(&[], Step::result));
            step.show(&branch, self.row(&kept.branch));
            steps.push(step);
        }
        for step in &mut steps {
            step.bypass = Bypass::Passes;
        }

        let sum = if norm_place == Norm::Post { ("r_i", &kept.sum) } else { (names.output, output) };
        let given = if norm_place == Norm::Pre { normed } else { input };
        steps.push(self.residual(names.id, [input, given], (&branch, &kept.branch), sum));
        if norm_place == Norm::Post {
            steps.push(self.norm(norm_id, self.wiring.norm, sum, (names.output, output)));
        }
        for step in &mut steps {
            step.part = names.part;
        }
        Ok(steps)
    }

    /// `given` is what the sublayer was given: the input, after any norm.
    fn residual(
        &self,
        id: &str,
        [input, given]: [(&str, &Matrix); 2],
        branch: (&str, &Matrix),
        sum: (&str, &Matrix),
    ) -> Step {
        let is_last = id == "feed-forward";
        let carried = match self.wiring.residual {
            ResidualPath::SublayerInput => Some(input),
            ResidualPath::BlockInput => Some(("x_i", &self.kept.attention.input)),
            ResidualPath::NormedInput => Some(given),
            ResidualPath::LeftOut => None,
            ResidualPath::LeftOutAroundAttention => is_last.then_some(input),
            ResidualPath::LeftOutAroundFeedForward => (!is_last).then_some(input),
        };
        let mut step = Step::new(format!("{id}-residual"), t("Add the residual"), self.state_shape());
        step.bypass = Bypass::Joins;
        step.text = t("The sublayer’s result is added to the token, and does not replace it. So the token keeps what \
                     told it from the others, and gradients have a straight way back.")
        .to_owned();
        match carried {
            Some((name, matrix)) => {
                let weight = self.layer.residual_weight;
                let factor = if weight == 1.0 { "" } else { "α " };
                step.equation(format!("{} = {factor}{name} + {}", sum.0, branch.0));
                step.worked = (weight != 1.0).then(|| format!("α = {}", number(weight)));
                step.show(name, self.row(matrix));
            }
            None => {
                step.equation(format!("{} = {}", sum.0, branch.0));
                step.text = t!(
                    "Nothing is added: ${input}$ is lost, and ${branch}$ takes its place.",
                    input = input.0,
                    branch = branch.0
                );
            }
        }
        step.show(branch.0, self.row(branch.1));
        step.show(sum.0, self.row(sum.1));
        step
    }

    pub(super) fn norm_name(&self) -> &'static str {
        if self.layer.norm.style == NormStyle::Rms { "RMSNorm" } else { "LayerNorm" }
    }

    fn norm(&self, id: String, axis: NormAxis, (from, input): (&str, &Matrix), (to, output): (&str, &Matrix)) -> Step {
        let mut step = Step::new(id, self.norm_name(), self.state_shape());
        let values = self.row(input);
        step.show(from, values);
        step.show(to, self.row(output));
        if axis == NormAxis::LeftOut {
            step.equation(format!("{to} = {from}"));
            step.text = t("The vector passes unchanged, whatever its size.").to_owned();
            return step;
        }

        let norm = self.layer.norm;
        let quotient = match norm.style {
            NormStyle::Standard => format!("{{{from} − μ}}/{{√{{σ^2 + ε}}}}"),
            NormStyle::Annotated => format!("{{{from} − μ}}/{{σ + ε}}"),
            NormStyle::Rms => format!("{{{from}}}/{{√{{RMS^2 + ε}}}}"),
        };
        let gain = if axis == NormAxis::BareTokens { "" } else { "γ ⊙ " };
        let shift = if norm.has_shift && axis != NormAxis::BareTokens { " + β" } else { "" };
        step.equation(format!("{to} = {gain}{quotient}{shift}"));

        let statistics = if norm.style == NormStyle::Rms { "RMS" } else { "μ, σ" };
        if axis != NormAxis::Features {
            step.equation(t!("{statistics}: of each feature, over all tokens", statistics));
            step.text =
                t("Each feature is normalised across the sequence, so this token depends on every other.").into();
            return step;
        }
        step.equation(t!("{statistics}: of this token, over its features", statistics));
        step.text = t("The vector is brought to a standard size, so that it can neither grow nor fade from layer to \
                     layer. The gain $γ$ is learned, and starts at 1.")
        .to_owned();
        let count = values.len() as f32;
        let (mean, spread) = mean_and_spread(values);
        let measured = match norm.style {
            NormStyle::Standard => format!("μ = {},  σ = {}", number(mean), number((spread / count).sqrt())),
            NormStyle::Annotated => format!("μ = {},  σ = {}", number(mean), number((spread / (count - 1.0)).sqrt())),
            NormStyle::Rms => format!("RMS = {}", number((dot(values, values) / count).sqrt())),
        };
        step.worked = Some(format!("{measured},  ε = {}", format!("{:e}", norm.eps).replace('-', "−")));
        step
    }

    fn feed_forward(&self, input: &str, values: &[f32]) -> Vec<Step> {
        let layer = self.layer;
        let network = &self.block.feed_forward.sublayer;
        let pass = self.record.pass();
        // The network reads each token alone, so one row gives the same as all of them.
        let (output, kept) = network.forward(&Matrix::new(1, values.len(), values.to_vec()), &pass);
        let activated = network.activated(&kept.hidden, &pass).data;
        let (hidden, gated) = kept.hidden.data.split_at(layer.d_ff);
        let wide = self.shape_by_token("d_{ff}", layer.d_ff);

        let mut widen = Step::new("widen", t("Widen"), wide.clone());
        widen.equation(format!("u_i = {}", linear(input, "_1", layer.feed_forward_bias)));
        widen.text = t!(
            "From here on each token is worked on alone. A linear layer takes it from {d_model} features to {d_ff}.",
            d_model = layer.d_model,
            d_ff = layer.d_ff
        );
        widen.show(input, values);
        widen.show("u_i", hidden);

        let (name, definition) = match layer.activation {
            Activation::Relu => ("ReLU", "max(0, u)"),
            Activation::Gelu => ("GELU", "u Φ(u)"),
            Activation::GeluTanh => ("GELU", "{u}/{2} (1 + tanh(0.798 (u + 0.0447 u^3)))"),
            Activation::Silu => ("SiLU", "u sigmoid(u)"),
        };
        let mut activate = Step::new("activate", name, wide);
        activate.text = t("Without this bend, the two linear layers would amount to one.").to_owned();
        activate.show("u_i", hidden);
        if layer.gated {
            widen.equation(format!("u′_i = {}", linear(input, "_3", layer.feed_forward_bias)));
            widen.show("u′_i", gated);
            activate.title = t!("{name}, gate", name);
            activate.equation(format!("g_i = {name}(u_i) ⊙ u′_i"));
            activate.text = t("One projection, once bent, decides how much of the other gets through.").to_owned();
            activate.show("u′_i", gated);
        } else {
            activate.equation(format!("g_i = {name}(u_i)"));
        }
        activate.equation(format!("{name}(u) = {definition}"));
        activate.show("g_i", &activated);
        let negative = hidden.iter().filter(|&&value| value < 0.0).count();
        activate.note(t!("{negative} of the {d_ff} values of $u_i$ are below zero.", negative, d_ff = layer.d_ff));

        let mut narrow = Step::new("narrow", t("Narrow"), self.state_shape());
        narrow.equation(format!("f_i = {}", linear("g_i", "_2", layer.feed_forward_bias)));
        narrow.text = t!("A second linear layer takes the token back to {d_model} features.", d_model = layer.d_model);
        narrow.show("g_i", &activated);
        narrow.show("f_i", &output.data);
        vec![widen, activate, narrow]
    }
}
