//! The one catalogue of causes. Break it, the findings, the comparison and the manual's table all read it.

mod entries;

use crate::config::{Bug, Cause, Config, Norm};
use crate::error::{Result, ensure};
use crate::nn::Wiring;
use crate::nn::wiring::{InputWiring, LayerWiring, NormAxis};
use crate::trace::RunOptions;

pub use entries::ENTRIES;

#[derive(Debug)]
pub struct Entry {
    pub cause: Cause,
    pub group: Group,
    pub title: &'static str,
    /// What the mistake does, and how to mend it.
    pub advice: &'static str,
    /// The wrong line, in PyTorch.
    pub wrong: &'static str,
    pub right: &'static str,
    /// What a run must have for the mistake to change it.
    pub needs: Option<Need>,
    planting: Planting,
}

/// How to mend a mistake in one kind of model.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Remedy {
    pub advice: &'static str,
    pub wrong: &'static str,
    pub right: &'static str,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Group {
    Scale,
    Heads,
    Softmax,
    Masks,
    Input,
    Block,
    Numbers,
}

impl Group {
    pub const ALL: &[Self] =
        &[Self::Scale, Self::Heads, Self::Softmax, Self::Masks, Self::Input, Self::Block, Self::Numbers];

    pub fn title(self) -> &'static str {
        match self {
            Self::Scale => "Scale",
            Self::Heads => "Heads",
            Self::Softmax => "Softmax",
            Self::Masks => "Masks",
            Self::Input => "Positions and axes",
            Self::Block => "Residuals and norms",
            Self::Numbers => "Dropout and NaN",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Padding,
    /// A batch whose items differ in length.
    UnequalItems,
    /// A model that tells positions apart in any way.
    Positions,
    /// A model that adds position vectors.
    PositionVectors,
    /// A model with LayerNorms.
    Norm,
    SeveralHeads,
    SeveralLayers,
    /// Several key heads, each shared by several query heads.
    SharedKeyHeads,
    /// A model that divides its scores by √d_k.
    ScaledScores,
    /// A model whose scores would come out otherwise if they were divided by √d_model.
    OtherHeadWidth,
}

impl Need {
    /// False if a model with this config lacks it, whatever its input.
    pub fn is_met_by(self, config: &Config) -> bool {
        match self {
            Self::Padding | Self::UnequalItems => true,
            Self::Positions => config.positions.is_added() || config.has_positions_in_layers(),
            Self::PositionVectors => config.positions.is_added(),
            Self::Norm => config.norm != Norm::None,
            Self::SeveralHeads => config.heads > 1,
            Self::SeveralLayers => config.layers > 1,
            Self::SharedKeyHeads => (2..config.heads).contains(&config.key_heads()),
            Self::ScaledScores => config.score_scale() != 1.0,
            Self::OtherHeadWidth => config.head_width() != config.d_model || config.architecture.unscaled_scores,
        }
    }
}

/// Which switch of the forward pass makes the mistake.
#[derive(Debug)]
enum Planting {
    Input(fn(&mut InputWiring)),
    Layer(fn(&mut LayerWiring, &Config)),
    Impossible,
}

pub fn entry(cause: impl Into<Cause>) -> &'static Entry {
    let cause = cause.into();
    ENTRIES.iter().find(|entry| entry.cause == cause).expect("a test checks that every cause has an entry")
}

impl Entry {
    /// The same cause as a bug, if it can be planted.
    pub fn bug(&self) -> Option<Bug> {
        Bug::ALL.iter().copied().find(|&bug| Cause::from(bug) == self.cause)
    }

    /// The entry's own advice and lines, unless the model is known to do that step in another way.
    pub fn remedy(&self, config: Option<&Config>) -> Remedy {
        let usual = Remedy { advice: self.advice, wrong: self.wrong, right: self.right };
        let Some(config) = config else { return usual };
        let has_only_bias = config.has_positions_in_layers() && !config.positions.is_added();
        let (wrong, right) = match (self.cause, config.norm) {
            (Cause::NoPositions, _) if config.positions.is_rotary() => return entries::NO_ROTATION,
            (Cause::NoPositions, _) if has_only_bias => return entries::NO_RELATIVE_BIAS,
            (Cause::NoResidual, Norm::Pre) => ("x = attention(norm(x))", "x = x + attention(norm(x))"),
            (Cause::NoResidual, Norm::None) => ("x = attention(x)", "x = x + attention(x)"),
            (Cause::ResidualSource, Norm::Pre) => ("y = x + feed_forward(norm2(h))", "y = h + feed_forward(norm2(h))"),
            (Cause::ResidualSource, Norm::None) => ("y = x + feed_forward(h)", "y = h + feed_forward(h)"),
            (Cause::NoNorm, Norm::Pre) => (self.wrong, "x = x + attention(norm(x))"),
            _ => return usual,
        };
        Remedy { wrong, right, ..usual }
    }

    /// Whether all that it does to a real query, as it is planted, is to let it see padding.
    pub fn only_lets_padding_through(&self) -> bool {
        matches!(self.cause, Cause::MaskForgotten | Cause::MaskOnQueries | Cause::MaskFillZero)
    }

    /// Whether it can be planted in one layer alone. The others act on the input.
    pub fn fits_one_layer(&self) -> bool {
        matches!(self.planting, Planting::Layer(_))
    }
}

/// Plants a bug in one layer, or in all of them.
pub fn plant(wiring: &mut Wiring, bug: Bug, layer: Option<usize>, config: &Config) {
    match (&entry(bug).planting, layer) {
        (Planting::Input(switch), _) => switch(&mut wiring.input),
        (Planting::Layer(switch), Some(layer)) => switch(&mut wiring.layers[layer], config),
        (Planting::Layer(switch), None) => {
            for layer in &mut wiring.layers {
                switch(layer, config);
            }
            // The final norm is made by the same code as the layers' norms.
            wiring.final_norm = wiring.layers.first().map_or(NormAxis::Features, |layer| layer.norm);
        }
        (Planting::Impossible, _) => {}
    }
}

/// `owner` says whose heads they are.
fn check_silenced(silenced: &[(usize, usize)], config: &Config, owner: &str) -> Result<()> {
    let layers = config.layers;
    let heads = config.heads;
    for &(layer, head) in silenced {
        ensure!(
            layer < layers && head < heads,
            InvalidInput,
            "Layer {layer}, head {head} cannot be silenced: the {owner} has {layers} layers of {heads} heads, counted from 0."
        );
    }
    Ok(())
}

/// The decoder's switches, if the model has one.
pub fn decoder_wiring_for(options: &RunOptions, config: &Config) -> Result<Option<Wiring>> {
    let silenced = options.ablate_decoder.clone();
    let silenced_cross = options.ablate_cross.clone();
    let Some(decoder) = config.decoder_config() else {
        let silences_none = silenced.is_empty() && silenced_cross.is_empty();
        ensure!(silences_none, InvalidInput, "This model has no decoder, so none of its heads can be silenced.");
        return Ok(None);
    };
    check_silenced(&silenced, &decoder, "decoder")?;
    check_silenced(&silenced_cross, &decoder, "decoder")?;
    Ok(Some(Wiring { silenced, silenced_cross, ..Wiring::new(&decoder) }))
}

/// The switches that a run's options ask for.
pub fn wiring_for(options: &RunOptions, config: &Config) -> Result<Wiring> {
    let layers = config.layers;
    check_silenced(&options.ablate, config, "model")?;
    let mut wiring = Wiring { silenced: options.ablate.clone(), ..Wiring::new(config) };

    let Some(bug) = options.bug else {
        ensure!(options.bug_layer.is_none(), InvalidInput, "A layer was given for the bug, but no bug.");
        return Ok(wiring);
    };
    if let Some(layer) = options.bug_layer {
        ensure!(
            layer < layers,
            InvalidInput,
            "The bug cannot be planted in layer {layer}: the model's layers run from 0 to {}.",
            layers - 1
        );
        ensure!(
            layer == 0 || entry(bug).fits_one_layer(),
            InvalidInput,
            "{bug} acts on the input, so it cannot be planted in layer {layer}."
        );
    }
    plant(&mut wiring, bug, options.bug_layer, config);
    Ok(wiring)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cause_has_one_entry_and_every_bug_a_planting() {
        assert_eq!(ENTRIES.len(), Cause::ALL.len());
        let config = Config { heads: 4, ..Config::default() };
        for &cause in Cause::ALL {
            let entry = entry(cause);
            assert_ne!(entry.wrong, entry.right);
            assert_eq!(entry.bug().is_none(), matches!(entry.planting, Planting::Impossible), "{cause}");
        }
        let mut seen = vec![Wiring::new(&config)];
        for &bug in Bug::ALL {
            let mut wiring = Wiring::new(&config);
            plant(&mut wiring, bug, None, &config);
            assert!(!seen.contains(&wiring), "{bug}");
            seen.push(wiring);
        }
    }
}
