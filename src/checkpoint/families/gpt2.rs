//! GPT-2.

use super::bert::LIKE_BERT;
use super::{Causal, Family, Keys, LayerNames, NONE, TokenizerClass, heads};
use crate::config::Norm;

pub const GPT2: Family = Family {
    name: "GPT-2",
    model_type: "gpt2",
    heads: heads::GPT2,
    tokenizer: TokenizerClass::Usually("GPT2Tokenizer"),
    keys: Keys {
        d_model: ("n_embd", 768),
        heads: ("n_head", 12),
        layers: ("n_layer", 12),
        d_ff: ("n_inner", 0),
        vocab_size: ("vocab_size", 50_257),
        positions: ("n_positions", 1024),
        token_types: NONE,
        eps: ("layer_norm_epsilon", 1e-5),
        activation: ("activation_function", "gelu_new"),
    },
    aliases: &[
        ("hidden_size", "n_embd"),
        ("max_position_embeddings", "n_positions"),
        ("num_attention_heads", "n_head"),
        ("num_hidden_layers", "n_layer"),
    ],
    fixed: &[
        ("scale_attn_weights", "true"),
        ("scale_attn_by_inverse_layer_idx", "false"),
        ("add_cross_attention", "false"),
        ("pruned_heads", "{}"),
    ],
    norm: Norm::Pre,
    causal: Causal::Always,
    types_are_words: true,
    transposed: true,
    outer: &[("wte.weight", "tokens.embedding"), ("wpe.weight", "tokens.positions"), ("ln_f", "final_norm")],
    layer_names: &[LayerNames {
        path: "h",
        modules: &[
            ("attn.c_attn", "qkv"),
            ("attn.c_proj", "output"),
            ("ln_1", "attention_norm"),
            ("mlp.c_fc", "up"),
            ("mlp.c_proj", "down"),
            ("ln_2", "feed_forward_norm"),
        ],
        if_gated: &[],
    }],
    // These hold the causal mask.
    ignored: &[".attn.bias", ".attn.masked_bias"],
    ..LIKE_BERT
};
