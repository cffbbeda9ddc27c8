//! Which keys a query may see.

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::input::numbers;
use crate::config::Attention;
use crate::language::t;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, VariantArray)]
#[serde(rename_all = "kebab-case")]
pub enum Pattern {
    #[default]
    Full,
    Local,
    Strided,
    GlobalLocal,
    Linformer,
    Lsh,
}

impl std::fmt::Display for Pattern {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Full => t("Full"),
            Self::Local => t("Local window"),
            Self::Strided => t("Strided"),
            Self::GlobalLocal => t("Global + local"),
            Self::Linformer => "Linformer",
            Self::Lsh => "Reformer LSH",
        })
    }
}

impl Pattern {
    /// Whether it has weights of its own, so that only a model that is built here can have it.
    pub fn has_weights(self) -> bool {
        matches!(self, Self::Linformer | Self::Lsh)
    }
}

/// Its fields' names and defaults are part of the link's format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Masks {
    pub causal: bool,
    pub padding: usize,
    pub pattern: Pattern,
    pub radius: usize,
    pub stride: usize,
    /// The global positions, as they were typed.
    pub global: String,
    pub slots: usize,
    pub buckets: usize,
    pub chunk: usize,
    pub rounds: usize,
}

impl Default for Masks {
    fn default() -> Self {
        Self {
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
        }
    }
}

impl Masks {
    pub fn hide_anything(&self) -> bool {
        self.causal || self.padding > 0 || self.pattern != Pattern::Full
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

    /// The pattern, if it is part of the model's weights.
    pub(super) fn built_in(&self) -> Option<Attention> {
        if self.pattern.has_weights() { self.attention().ok() } else { None }
    }
}
