//! The choices that weights do not record, each of which is right in some widely copied encoder.

use crate::config::{Activation, Config, Norm, NormStyle, Options, Positions};
use crate::diagnosis::catalogue::InputKind;

const EPS: [f64; 8] = [1e-5, 1e-6, 1e-12, 1e-8, 1e-7, 1e-4, 1e-3, 1e-2];
pub const LARGEST_USUAL_EPS: f64 = 1e-2;
const ROTARY_BASES: [f64; 7] = [1e4, 1e2, 1e3, 5e4, 1e5, 5e5, 1e6];
/// Above this width, the Annotated Transformer's norm is so near the standard one that refining finds it.
const NARROW: usize = 128;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Variant {
    pub scale_embedding: bool,
    pub positions: Positions,
    pub rotary_base: f64,
    pub norm: Norm,
    pub norm_style: NormStyle,
    pub eps: f64,
    pub activation: Activation,
    pub causal: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    ScaleEmbedding,
    Positions,
    RotaryBase,
    Norm,
    NormStyle,
    Eps,
    Activation,
    Causal,
}

impl Choice {
    /// Those that can change the numbers only slightly.
    pub const FINE: [Self; 4] = [Self::NormStyle, Self::Activation, Self::Eps, Self::RotaryBase];
    pub const COARSE: [Self; 4] = [Self::ScaleEmbedding, Self::Positions, Self::Norm, Self::Causal];

    pub fn all() -> impl Iterator<Item = Self> {
        Self::COARSE.into_iter().chain(Self::FINE)
    }

    /// Its name among the options.
    pub fn name(self) -> &'static str {
        match self {
            Self::ScaleEmbedding => "scaleEmbedding",
            Self::Positions => "positions",
            Self::RotaryBase => "rotaryBase",
            Self::Norm => "norm",
            Self::NormStyle => "normStyle",
            Self::Eps => "eps",
            Self::Activation => "activation",
            Self::Causal => "causal",
        }
    }

    /// Its value as JSON, if the options set it.
    pub fn value_in(self, options: &Options) -> Option<String> {
        serde_json::json!(options).get(self.name()).map(ToString::to_string)
    }

    pub fn left_open(self, options: Options) -> Options {
        self.set_as_in(&Options::default(), options)
    }

    /// `options`, with this choice as `source` has it, if it does.
    pub fn copied(self, source: &Options, options: Options) -> Options {
        if self.value_in(source).is_some() { self.set_as_in(source, options) } else { options }
    }

    fn set_as_in(self, source: &Options, mut options: Options) -> Options {
        match self {
            Self::ScaleEmbedding => options.scale_embedding = source.scale_embedding,
            Self::Positions => options.positions = source.positions,
            Self::RotaryBase => options.rotary_base = source.rotary_base,
            Self::Norm => options.norm = source.norm,
            Self::NormStyle => options.norm_style = source.norm_style,
            Self::Eps => options.eps = source.eps,
            Self::Activation => options.activation = source.activation,
            Self::Causal => options.causal = source.causal,
        }
        options
    }
}

impl Variant {
    pub fn of(config: &Config) -> Self {
        let &Config { scale_embedding, positions, rotary_base, norm, norm_style, eps, activation, causal, .. } = config;
        Self { scale_embedding, positions, rotary_base, norm, norm_style, eps, activation, causal }
    }

    pub fn options(self) -> Options {
        Options {
            scale_embedding: Some(self.scale_embedding),
            positions: Some(self.positions),
            rotary_base: Some(self.rotary_base),
            norm: Some(self.norm),
            norm_style: Some(self.norm_style),
            eps: Some(self.eps),
            activation: Some(self.activation),
            causal: Some(self.causal),
            ..Options::default()
        }
    }

    /// The vectors that it adds for positions.
    pub fn added_positions(self) -> Positions {
        if self.positions.is_rotary() { Positions::None } else { self.positions }
    }
}

/// The variants that are open for one model and one input.
#[derive(Debug, Clone)]
pub struct SearchSpace {
    /// What the loader assumed, which is tried first.
    pub start: Variant,
    /// What the user has said.
    pub fixed: Options,
    pub input: InputKind,
    has_input_norm: bool,
    is_narrow: bool,
    can_rotate: bool,
}

impl SearchSpace {
    pub fn new(config: &Config, fixed: &Options, input: InputKind) -> Self {
        let mut start = Variant::of(config);
        if fixed.positions.is_none() {
            start.positions = match (input, start.positions) {
                (InputKind::Ids, Positions::None) => Positions::Sinusoidal,
                (InputKind::States, Positions::Sinusoidal) => Positions::None,
                (_, positions) => positions,
            };
        }
        Self {
            start,
            fixed: fixed.clone(),
            input,
            has_input_norm: config.architecture.embedding_norm && input != InputKind::States,
            is_narrow: config.d_model <= NARROW,
            can_rotate: Config { positions: Positions::Rotary, ..config.clone() }.validate().is_ok(),
        }
    }

    /// The variants that differ from this one in one choice alone.
    pub fn others(&self, variant: Variant, choice: Choice) -> Vec<Variant> {
        fn each<T: Copy>(is_open: bool, values: &[T], with: impl Fn(T) -> Variant) -> Vec<Variant> {
            if is_open { values.iter().copied().map(with).collect() } else { Vec::new() }
        }
        let fixed = &self.fixed;
        let has_stem = self.input != InputKind::States;
        let has_norms = variant.norm != Norm::None;
        let mut others = match choice {
            Choice::ScaleEmbedding => {
                let is_open = fixed.scale_embedding.is_none() && has_stem;
                each(is_open, &[false, true], |scale_embedding| Variant { scale_embedding, ..variant })
            }
            Choice::Positions => {
                let is_open = fixed.positions.is_none() && variant.positions != Positions::Learned;
                each(is_open, self.positions(), |positions| Variant { positions, ..variant })
            }
            Choice::RotaryBase => {
                let is_open = fixed.rotary_base.is_none() && variant.positions.is_rotary();
                each(is_open, &ROTARY_BASES, |rotary_base| Variant { rotary_base, ..variant })
            }
            Choice::Norm => each(fixed.norm.is_none(), &[Norm::Post, Norm::Pre], |norm| Variant { norm, ..variant }),
            Choice::NormStyle => {
                let is_open = fixed.norm_style.is_none() && has_norms;
                each(is_open, NormStyle::ALL, |norm_style| Variant { norm_style, ..variant })
            }
            Choice::Eps => each(fixed.eps.is_none() && has_norms, &EPS, |eps| Variant { eps, ..variant }),
            Choice::Activation => {
                each(fixed.activation.is_none(), Activation::ALL, |activation| Variant { activation, ..variant })
            }
            Choice::Causal => each(fixed.causal.is_none(), &[false, true], |causal| Variant { causal, ..variant }),
        };
        others.retain(|other| *other != variant && (self.can_rotate || !other.positions.is_rotary()));
        others
    }

    /// With ids, to have no positions is a mistake. Vectors may bring their own.
    fn positions(&self) -> &'static [Positions] {
        match self.input {
            InputKind::Ids => &[Positions::Sinusoidal, Positions::Rotary, Positions::RotaryPairs],
            InputKind::Embeddings => &[Positions::Sinusoidal, Positions::None],
            InputKind::States => &[Positions::None, Positions::Rotary, Positions::RotaryPairs],
        }
    }

    /// Every combination of what layer 0's maps depend on, but for fine points.
    pub fn early(&self) -> Vec<Variant> {
        let mut variants = vec![self.start];
        for choice in Choice::COARSE {
            variants = self.varied(&variants, choice);
        }
        let (normed, others): (Vec<Variant>, Vec<Variant>) =
            variants.into_iter().partition(|variant| self.norm_comes_early(*variant));
        [others, self.varied(&normed, Choice::NormStyle)].concat()
    }

    /// This variant, and its combinations with what shows only after layer 0's maps.
    pub fn late(&self, variant: Variant) -> Vec<Variant> {
        let variants = self.varied(&[variant], Choice::Activation);
        if self.norm_comes_early(variant) { variants } else { self.varied(&variants, Choice::NormStyle) }
    }

    fn norm_comes_early(&self, variant: Variant) -> bool {
        variant.norm == Norm::Pre || self.has_input_norm
    }

    /// Each variant, followed by those that differ from it in one choice, and by more than a fine point.
    pub fn varied(&self, variants: &[Variant], choice: Choice) -> Vec<Variant> {
        let is_fine_point = |other: &Variant| match choice {
            Choice::Activation => other.activation == Activation::GeluTanh,
            Choice::NormStyle => other.norm_style == NormStyle::Annotated && !self.is_narrow,
            _ => false,
        };
        let mut varied = Vec::new();
        for &variant in variants {
            varied.push(variant);
            varied.extend(self.others(variant, choice).into_iter().filter(|other| !is_fine_point(other)));
        }
        varied
    }
}
