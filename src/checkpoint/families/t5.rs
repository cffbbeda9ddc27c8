//! T5 and Flan-T5: no biases, no scale on the scores, and a relative bias in place of positions.

use super::bert::LIKE_BERT;
use super::{Causal, Decoder, Family, Keys, LayerNames, NONE, TokenizerClass};
use crate::checkpoint::description::activation_named;
use crate::checkpoint::settings::Settings;
use crate::checkpoint::writing;
use crate::config::{Config, DecoderConfig, Norm, NormStyle, Output, Positions, RelativeBias, Unbiased};
use crate::error::{Result, ensure};
use crate::limits;

pub const T5: Family = Family {
    name: "T5",
    model_type: "t5",
    tokenizer: TokenizerClass::Usually("T5Tokenizer"),
    keys: Keys {
        d_model: ("d_model", 512),
        heads: ("num_heads", 8),
        layers: ("num_layers", 6),
        d_ff: ("d_ff", 2048),
        vocab_size: ("vocab_size", 32_128),
        positions: ("", limits::TOKENS),
        token_types: NONE,
        eps: ("layer_norm_epsilon", 1e-6),
        activation: ("", "relu"),
    },
    aliases: &[
        ("hidden_size", "d_model"),
        ("num_attention_heads", "num_heads"),
        ("num_hidden_layers", "num_layers"),
        ("head_dim", "d_kv"),
    ],
    fixed: &[("pruned_heads", "{}")],
    norm: Norm::Pre,
    causal: Causal::Never,
    outer: &[
        ("shared.weight", "tokens.embedding"),
        ("encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight", "relative_bias"),
        ("encoder.final_layer_norm", "final_norm"),
    ],
    first_table_aliases: &["encoder.embed_tokens.weight", "decoder.embed_tokens.weight"],
    layer_names: &[LayerNames {
        path: "encoder.block",
        modules: &[
            ("layer.0.SelfAttention.q", "query"),
            ("layer.0.SelfAttention.k", "key"),
            ("layer.0.SelfAttention.v", "value"),
            ("layer.0.SelfAttention.o", "output"),
            ("layer.0.layer_norm", "attention_norm"),
            ("layer.1.DenseReluDense.wi", "up"),
            ("layer.1.DenseReluDense.wo", "down"),
            ("layer.1.layer_norm", "feed_forward_norm"),
        ],
        if_gated: &[
            ("layer.1.DenseReluDense.wi_0", "gate"),
            ("layer.1.DenseReluDense.wi_1", "up"),
            ("layer.1.DenseReluDense.wo", "down"),
        ],
    }],
    // Early checkpoints have a bias for cross-attention, which was never used.
    ignored: &["embed_tokens.", "EncDecAttention.relative_attention_bias."],
    read_rest,
    decoder: Some(&DECODER),
    ..LIKE_BERT
};

const DECODER: Decoder = Decoder {
    read: read_decoder,
    outer: &[
        ("decoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight", "relative_bias"),
        ("decoder.final_layer_norm", "final_norm"),
    ],
    layer_names: LayerNames {
        path: "decoder.block",
        modules: &[
            ("layer.0.SelfAttention.q", "query"),
            ("layer.0.SelfAttention.k", "key"),
            ("layer.0.SelfAttention.v", "value"),
            ("layer.0.SelfAttention.o", "output"),
            ("layer.0.layer_norm", "attention_norm"),
            ("layer.1.EncDecAttention.q", "cross_query"),
            ("layer.1.EncDecAttention.k", "cross_key"),
            ("layer.1.EncDecAttention.v", "cross_value"),
            ("layer.1.EncDecAttention.o", "cross_output"),
            ("layer.1.layer_norm", "cross_attention_norm"),
            ("layer.2.DenseReluDense.wi", "up"),
            ("layer.2.DenseReluDense.wo", "down"),
            ("layer.2.layer_norm", "feed_forward_norm"),
        ],
        if_gated: &[
            ("layer.2.DenseReluDense.wi_0", "gate"),
            ("layer.2.DenseReluDense.wi_1", "up"),
            ("layer.2.DenseReluDense.wo", "down"),
        ],
    },
    output: "lm_head.weight",
    output_bias: None,
};

fn read_rest(settings: &Settings, config: &mut Config) -> Result<()> {
    config.norm_style = NormStyle::Rms;
    config.positions = Positions::None;
    config.attention_bias = false;
    config.head_width = settings.get_or("d_kv", 64)?;
    ensure!(config.head_width > 0, BadFile, "d_kv is 0.");
    config.architecture.unscaled_scores = true;
    config.architecture.unbiased = Unbiased { norms: true, feed_forward: true, attention_output: false };
    config.architecture.relative_bias = Some(RelativeBias {
        buckets: settings.get_or("relative_attention_num_buckets", 32)?,
        max_distance: settings.get_or("relative_attention_max_distance", 128)?,
        two_sided: true,
    });

    // Two later keys spell out what this one says, and win over it.
    let network = settings.get_or("feed_forward_proj", "relu".to_owned())?;
    let after_gate = network.strip_prefix("gated-");
    let activation = match after_gate {
        Some("gelu") => "gelu_new",
        Some(other) => other,
        None => &network,
    };
    config.activation = activation_named("dense_act_fn", &settings.get_or("dense_act_fn", activation.to_owned())?)?;
    config.architecture.gated = settings.get_or("is_gated_act", after_gate.is_some())?;
    Ok(())
}

fn read_decoder(settings: &Settings, encoder: &Config) -> Result<DecoderConfig> {
    // Until transformers 5 had a key for the scaling, one key said both.
    let is_tied = settings.get_or("tie_word_embeddings", true)?;
    Ok(DecoderConfig {
        layers: settings.get_or("num_decoder_layers", encoder.layers)?,
        heads: encoder.heads,
        d_ff: encoder.d_ff,
        vocab_size: encoder.vocab_size,
        max_tokens: encoder.max_tokens,
        output: if is_tied { Output::Embeddings } else { Output::Absent },
        has_output_bias: false,
        scales_output: settings.get_or("scale_decoder_outputs", is_tied)?,
        writing: writing::read(settings, Some(settings.get_or("pad_token_id", 0)?), &[1])?,
    })
}
