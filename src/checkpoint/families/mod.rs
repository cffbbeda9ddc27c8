//! The model families that the encoder computes exactly: their config keys, tensor names, task heads and tokenizers.

mod bart;
mod bert;
mod gpt2;
pub mod heads;
mod llama;
mod modernbert;
pub mod rotary;
mod t5;
mod vit;

use super::settings::Settings;
use crate::config::{Config, DecoderConfig, Norm};
use crate::error::Result;
use crate::language::{Message, msg};

/// What a family's stem takes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum StemInput {
    Text,
    Images,
    Sound,
}

/// When a family hides later tokens from each query.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Causal {
    Never,
    /// If config.json has `is_decoder`.
    AsDecoder,
    Always,
}

/// Which of transformers' tokenizer classes a family gets.
#[derive(Debug, Clone, Copy)]
pub enum TokenizerClass {
    /// The one that its files name. If they name none, it takes no text.
    AsNamed,
    /// This one, unless its files name another.
    Usually(&'static str),
    Always(&'static str),
}

/// The keys of config.json, each with the value that transformers takes when it is left out.
#[derive(Debug)]
pub struct Keys {
    pub d_model: (&'static str, usize),
    pub heads: (&'static str, usize),
    pub layers: (&'static str, usize),
    /// A default of 0 means 4 · dModel.
    pub d_ff: (&'static str, usize),
    pub vocab_size: (&'static str, usize),
    pub positions: (&'static str, usize),
    pub token_types: (&'static str, usize),
    pub eps: (&'static str, f64),
    pub activation: (&'static str, &'static str),
}

/// For what a family does not have.
const NONE: (&str, usize) = ("", 0);

/// How the tensors of a family's layers are named.
#[derive(Debug)]
pub struct LayerNames {
    /// What comes before a layer's number.
    pub path: &'static str,
    /// Their module and our role, within a layer. The query's is first.
    pub modules: &'static [(&'static str, &'static str)],
    /// What takes the place of `up` and `down` if the feed-forward network has a gate.
    pub if_gated: &'static [(&'static str, &'static str)],
}

/// A decoder that stands beside the encoder.
#[derive(Debug)]
pub struct Decoder {
    /// Reads its sizes. It is given the encoder's config.
    pub read: fn(&Settings, &Config) -> Result<DecoderConfig>,
    /// As the encoder's, and our names lack the "decoder." at their start.
    pub outer: &'static [(&'static str, &'static str)],
    pub layer_names: LayerNames,
    /// The matrix that scores the vocabulary, where a file holds one of its own. It lies outside the body.
    pub output: &'static str,
    /// What is added to those scores.
    pub output_bias: Option<&'static str>,
}

#[derive(Debug)]
pub struct Family {
    pub name: &'static str,
    pub model_type: &'static str,
    pub takes: StemInput,
    pub keys: Keys,
    /// A second name that transformers takes for a key, and that key. If both are there, the second name wins.
    pub aliases: &'static [(&'static str, &'static str)],
    /// Keys that must hold this JSON if they are there, since any other value changes the mathematics.
    pub fixed: &'static [(&'static str, &'static str)],
    /// Pre-LN families end with a norm; Post-LN families have one on their embeddings.
    pub norm: Norm,
    pub causal: Causal,
    /// Whether positions count on from the padding token's id, and pass over every token with that id.
    pub positions_follow_padding: bool,
    /// Whether token types, if the tokenizer gives any, are looked up in the table of words.
    pub types_are_words: bool,
    /// Whether the layers' weights are inputs × outputs.
    pub transposed: bool,
    /// Their name and ours, for a table or for a module with a weight and a bias.
    pub outer: &'static [(&'static str, &'static str)],
    /// Each naming that a release of transformers has used.
    pub layer_names: &'static [LayerNames],
    /// Roles that the family does not have, and that are rightly zero.
    pub zero: &'static [&'static str],
    /// Parts of the names of buffers and modules that do not affect the encoder's output.
    pub ignored: &'static [&'static str],
    /// Other names of the first table in `outer`, which is saved under only one of them if it is shared.
    pub first_table_aliases: &'static [&'static str],
    /// Rows at the start of each table of positions that no token reaches.
    pub unused_positions: usize,
    /// Whether people give their own models these names too, so that bare weights need not be the family's.
    pub has_common_names: bool,
    /// Reads what only this family's config.json has.
    pub read_rest: fn(&Settings, &mut Config) -> Result<()>,
    pub decoder: Option<&'static Decoder>,
    /// The task heads that it can have.
    pub heads: &'static [heads::Form],
    /// What transformers takes for `tie_word_embeddings` when config.json leaves it out.
    pub ties_by_default: bool,
    pub tokenizer: TokenizerClass,
}

pub const FAMILIES: &[Family] = &[
    bert::BERT,
    bert::DISTILBERT,
    bert::ROBERTA,
    bert::XLM_ROBERTA,
    bert::CAMEMBERT,
    bert::ELECTRA,
    bert::MPNET,
    modernbert::MODERNBERT,
    gpt2::GPT2,
    llama::LLAMA,
    llama::MISTRAL,
    llama::QWEN2,
    llama::QWEN3,
    t5::T5,
    bart::BART,
    vit::VIT,
    vit::DINOV2,
    bart::WHISPER,
];

/// Families that look like ours and are not, by what they add.
pub const LOOKALIKES: &[(Message, &[&str])] = &[
    (msg("attention to relative positions"), &["deberta", "deberta-v2"]),
    (msg("a relative position bias in each layer"), &["umt5", "swin", "beit"]),
    (msg("a mixture of experts"), &["mixtral", "qwen2_moe", "qwen3_moe"]),
    (msg("norms whose gain is 1 + weight"), &["gemma", "gemma2", "gemma3", "gemma3_text"]),
    (msg("register tokens"), &["dinov2_with_registers", "dinov3_vit"]),
];
