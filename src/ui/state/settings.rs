//! Everything that a link restores.

use attnscope::internal::figure::arcs::Sentences;
use attnscope::internal::figure::palette::Scale;
use attnscope::internal::figure::{Measure, Pool};
use attnscope::{
    Activation, Attention, Bug, Config, EmbeddingInit, Init, Norm, Options, Positions, Preset, ResidualScale,
};
use serde::{Deserialize, Serialize};

pub const SENTENCE: &str = "The animal didn't cross the street because it was too tired.";

/// Declares an enum of the page's own, with the label of each choice.
macro_rules! menu {
    ($name:ident { $($variant:ident = $label:literal,)+ }) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum $name { $($variant,)+ }

        impl $name {
            pub const MENU: &[(Self, &str)] = &[$((Self::$variant, $label)),+];
        }
    };
}

menu!(Tab { Build = "Build", Pretrained = "Pretrained", Files = "My files", });
menu!(InputKind { Text = "Words", Random = "Random vectors", Ids = "Token ids", Picture = "Picture", Sound = "Sound", Vectors = "My vectors", });
menu!(Pattern { Full = "Full", Local = "Local window", Strided = "Strided", GlobalLocal = "Global + local", Linformer = "Linformer", Lsh = "Reformer LSH", });
menu!(View { Heatmap = "Heatmap", Arcs = "Arcs", Query = "Q·K", Rollout = "Rollout", });
menu!(Panel { Findings = "Findings", Layers = "Layers", Training = "Training", Ablation = "Ablation", Compare = "Compare", });
menu!(Order { Position = "Position", Entropy = "Entropy", Label = "Label", Weight = "Weight between two tokens", });

/// The names of these fields, and their defaults, are version 1 of the link format: a link holds only what differs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    pub tab: Tab,

    // The fresh model.
    pub preset: Preset,
    pub d_model: usize,
    pub heads: usize,
    pub layers: usize,
    /// Four times `d_model` unless set.
    pub d_ff: Option<usize>,
    pub seed: usize,
    pub norm: Norm,
    pub final_norm: bool,
    pub eps: f64,
    pub activation: Activation,
    pub positions: Positions,
    pub init: Init,
    pub cloned: bool,
    pub embedding_init: EmbeddingInit,
    pub scale_embedding: bool,
    pub attention_bias: bool,
    pub dropout: f64,
    pub residual_scale: ResidualScale,

    // The pretrained model. The endpoint is empty for the Hub itself.
    pub model: String,
    pub endpoint: String,

    // What is done to any model.
    pub causal: bool,
    pub padding: usize,
    pub pattern: Pattern,
    pub radius: usize,
    pub stride: usize,
    pub global: String,
    pub slots: usize,
    pub buckets: usize,
    pub chunk: usize,
    pub rounds: usize,
    pub bug: Option<Bug>,
    /// "layer.head" for each silenced head.
    pub silenced: String,

    // The input.
    pub input: InputKind,
    pub text: String,
    pub pair: Option<String>,
    /// The text that follows a picture or a sound.
    pub caption: String,
    pub ids: String,
    pub batch: usize,
    pub tokens: usize,

    // The selection, which all views share, and how it is shown.
    pub item: usize,
    pub layer: usize,
    pub head: usize,
    pub query: usize,
    pub key: usize,
    pub view: View,
    pub measure: Measure,
    pub pool: Pool,
    pub scale: Scale,
    pub hide_special: bool,
    pub merge_pieces: bool,
    pub sentences: Sentences,
    /// The heads drawn as arcs beside the selected one.
    pub arcs: String,
    pub panel: Panel,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            tab: Tab::Build,
            preset: Preset::Default,
            d_model: 64,
            heads: 8,
            layers: 3,
            d_ff: None,
            seed: 1,
            norm: Norm::Post,
            final_norm: false,
            eps: 1e-5,
            activation: Activation::Relu,
            positions: Positions::Sinusoidal,
            init: Init::Torch,
            cloned: false,
            embedding_init: EmbeddingInit::Scaled,
            scale_embedding: true,
            attention_bias: true,
            dropout: 0.0,
            residual_scale: ResidualScale::None,
            model: String::new(),
            endpoint: String::new(),
            causal: false,
            padding: 0,
            pattern: Pattern::Full,
            radius: 2,
            stride: 3,
            global: "0".into(),
            slots: 6,
            buckets: 2,
            chunk: 64,
            rounds: 1,
            bug: None,
            silenced: String::new(),
            input: InputKind::Text,
            text: SENTENCE.into(),
            pair: None,
            caption: String::new(),
            ids: "1 2 3 4 5 6 7 8 1 2".into(),
            batch: 2,
            tokens: 10,
            item: 0,
            layer: 0,
            head: 0,
            query: 0,
            key: 0,
            view: View::Heatmap,
            measure: Measure::Attention,
            pool: Pool::Head,
            scale: Scale::Head,
            hide_special: false,
            merge_pieces: false,
            sentences: Sentences::All,
            arcs: String::new(),
            panel: Panel::Findings,
        }
    }
}

/// The entries of a list that was typed, or pasted from Python.
pub fn entries(text: &str) -> impl Iterator<Item = &str> {
    text.split(|char: char| char.is_whitespace() || ",;[]()".contains(char)).filter(|entry| !entry.is_empty())
}

pub fn numbers<T: std::str::FromStr>(text: &str) -> Result<Vec<T>, String> {
    entries(text)
        .map(|entry| entry.parse().map_err(|_| format!("“{entry}” is not a whole number, 0 or more.")))
        .collect()
}

/// Adds an entry to a list, or takes it out if it is there.
pub fn toggle(list: &mut String, entry: &str) {
    let others: Vec<&str> = entries(list).filter(|other| *other != entry).collect();
    let was_there = others.len() < entries(list).count();
    *list = others.into_iter().chain((!was_there).then_some(entry)).collect::<Vec<_>>().join(",");
}

/// Copies the fields that settings and configs share.
macro_rules! model_fields {
    ($apply:ident) => {
        $apply!(d_model heads layers norm final_norm eps activation positions init cloned embedding_init scale_embedding attention_bias dropout residual_scale)
    };
}

impl Settings {
    pub fn take_config(&mut self, config: &Config) {
        macro_rules! take {
            ($($field:ident)+) => {{ $(self.$field = config.$field;)+ }};
        }
        model_fields!(take);
        self.d_ff = Some(config.d_ff).filter(|&d_ff| d_ff != 4 * config.d_model);
    }

    /// The fresh model. Masks and patterns that need no weights are left to each run.
    pub fn options(&self) -> Options {
        let mut options = Options {
            d_ff: Some(self.d_ff.unwrap_or(self.d_model.saturating_mul(4))),
            seed: Some(self.seed as u64),
            attention: self.attention().ok().filter(|_| self.pattern_has_weights()),
            ..Options::default()
        };
        macro_rules! give {
            ($($field:ident)+) => {{ $(options.$field = Some(self.$field);)+ }};
        }
        model_fields!(give);
        options
    }

    pub fn pattern_has_weights(&self) -> bool {
        matches!(self.pattern, Pattern::Linformer | Pattern::Lsh)
    }

    pub fn attention(&self) -> Result<Attention, String> {
        Ok(match self.pattern {
            Pattern::Full => Attention::Full {},
            Pattern::Local => Attention::Local { radius: self.radius },
            Pattern::Strided => Attention::Strided { stride: self.stride },
            Pattern::GlobalLocal => Attention::GlobalLocal { radius: self.radius, global: numbers(&self.global)? },
            Pattern::Linformer => Attention::Linformer { k: self.slots, max_tokens: 4096 },
            Pattern::Lsh => Attention::Lsh { buckets: self.buckets, chunk: self.chunk, rounds: self.rounds },
        })
    }

    pub fn silenced(&self) -> Vec<(usize, usize)> {
        let pair =
            |entry: &str| entry.split_once('.').and_then(|(layer, head)| layer.parse().ok().zip(head.parse().ok()));
        entries(&self.silenced).filter_map(pair).collect()
    }

    /// A mask bug can be seen only where there is padding.
    pub fn padding_in_use(&self) -> usize {
        let needed = matches!(self.bug, Some(Bug::MaskForgotten | Bug::MaskInverted | Bug::MaskedRow));
        if needed && self.padding == 0 { 3 } else { self.padding }
    }
}
