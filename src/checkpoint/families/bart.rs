//! BART, and Whisper, whose layers are named like BART's.

use super::bert::LIKE_BERT;
use super::{Causal, Decoder, Family, Keys, LayerNames, NONE, StemInput, TokenizerClass};
use crate::checkpoint::settings::Settings;
use crate::checkpoint::writing;
use crate::config::{Config, DecoderConfig, Norm, Output};
use crate::error::Result;

const ENCODER_LAYERS: LayerNames = LayerNames {
    path: "encoder.layers",
    modules: &[
        ("self_attn.q_proj", "query"),
        ("self_attn.k_proj", "key"),
        ("self_attn.v_proj", "value"),
        ("self_attn.out_proj", "output"),
        ("self_attn_layer_norm", "attention_norm"),
        ("fc1", "up"),
        ("fc2", "down"),
        ("final_layer_norm", "feed_forward_norm"),
    ],
    if_gated: &[],
};

const DECODER_LAYERS: LayerNames = LayerNames {
    path: "decoder.layers",
    modules: &[
        ("self_attn.q_proj", "query"),
        ("self_attn.k_proj", "key"),
        ("self_attn.v_proj", "value"),
        ("self_attn.out_proj", "output"),
        ("self_attn_layer_norm", "attention_norm"),
        ("encoder_attn.q_proj", "cross_query"),
        ("encoder_attn.k_proj", "cross_key"),
        ("encoder_attn.v_proj", "cross_value"),
        ("encoder_attn.out_proj", "cross_output"),
        ("encoder_attn_layer_norm", "cross_attention_norm"),
        ("fc1", "up"),
        ("fc2", "down"),
        ("final_layer_norm", "feed_forward_norm"),
    ],
    if_gated: &[],
};

pub const BART: Family = Family {
    name: "BART",
    model_type: "bart",
    tokenizer: TokenizerClass::Usually("RobertaTokenizer"),
    keys: Keys {
        d_model: ("d_model", 1024),
        heads: ("encoder_attention_heads", 16),
        layers: ("encoder_layers", 12),
        d_ff: ("encoder_ffn_dim", 4096),
        vocab_size: ("vocab_size", 50_265),
        positions: ("max_position_embeddings", 1024),
        ..WHISPER.keys
    },
    aliases: &[
        ("hidden_size", "d_model"),
        ("num_attention_heads", "encoder_attention_heads"),
        ("num_hidden_layers", "encoder_layers"),
    ],
    // Untied, the encoder and the decoder have a table of embeddings each.
    fixed: &[("tie_word_embeddings", "true")],
    causal: Causal::Never,
    outer: &[
        ("shared.weight", "tokens.embedding"),
        ("encoder.embed_positions.weight", "tokens.positions"),
        ("encoder.layernorm_embedding", "tokens.norm"),
    ],
    first_table_aliases: &["encoder.embed_tokens.weight", "decoder.embed_tokens.weight"],
    unused_positions: 2,
    layer_names: &[ENCODER_LAYERS],
    ignored: &["embed_tokens.", "coder.version"],
    read_rest: |settings, config| {
        config.scale_embedding = settings.get_or("scale_embedding", false)?;
        Ok(())
    },
    decoder: Some(&BART_DECODER),
    ..LIKE_BERT
};

const BART_DECODER: Decoder = Decoder {
    read: read_bart_decoder,
    outer: &[("decoder.embed_positions.weight", "tokens.positions"), ("decoder.layernorm_embedding", "tokens.norm")],
    layer_names: DECODER_LAYERS,
    output: "lm_head.weight",
    output_bias: Some("final_logits_bias"),
};

fn read_bart_decoder(settings: &Settings, encoder: &Config) -> Result<DecoderConfig> {
    Ok(DecoderConfig {
        layers: settings.get_or("decoder_layers", 12)?,
        heads: settings.get_or("decoder_attention_heads", 16)?,
        d_ff: settings.get_or("decoder_ffn_dim", 4096)?,
        vocab_size: encoder.vocab_size,
        max_tokens: encoder.max_tokens,
        output: Output::Embeddings,
        has_output_bias: false,
        scales_output: false,
        writing: writing::read(settings, Some(2), &[2])?,
    })
}

pub const WHISPER: Family = Family {
    name: "Whisper",
    model_type: "whisper",
    tokenizer: TokenizerClass::Usually("WhisperTokenizer"),
    takes: StemInput::Sound,
    keys: Keys {
        d_model: ("d_model", 384),
        heads: ("encoder_attention_heads", 6),
        layers: ("encoder_layers", 4),
        d_ff: ("encoder_ffn_dim", 1536),
        vocab_size: NONE,
        positions: NONE,
        token_types: NONE,
        eps: ("", 1e-5),
        activation: ("activation_function", "gelu"),
    },
    aliases: &[
        ("hidden_size", "d_model"),
        ("num_key_value_heads", "encoder_attention_heads"),
        ("num_attention_heads", "encoder_attention_heads"),
        ("num_hidden_layers", "encoder_layers"),
    ],
    fixed: &[("max_source_positions", "1500")],
    norm: Norm::Pre,
    causal: Causal::Never,
    outer: &[
        ("encoder.embed_positions.weight", "audio.positions"),
        ("encoder.conv1", "audio.first"),
        ("encoder.conv2", "audio.second"),
        ("encoder.layer_norm", "final_norm"),
    ],
    layer_names: &[ENCODER_LAYERS],
    zero: &["key.bias", "cross_key.bias"],
    ignored: &[],
    decoder: Some(&WHISPER_DECODER),
    ..LIKE_BERT
};

const WHISPER_DECODER: Decoder = Decoder {
    read: read_whisper_decoder,
    outer: &[
        ("decoder.embed_tokens.weight", "tokens.embedding"),
        ("decoder.embed_positions.weight", "tokens.positions"),
        ("decoder.layer_norm", "final_norm"),
    ],
    layer_names: DECODER_LAYERS,
    output: "proj_out.weight",
    output_bias: None,
};

fn read_whisper_decoder(settings: &Settings, _: &Config) -> Result<DecoderConfig> {
    Ok(DecoderConfig {
        layers: settings.get_or("decoder_layers", 4)?,
        heads: settings.get_or("decoder_attention_heads", 6)?,
        d_ff: settings.get_or("decoder_ffn_dim", 1536)?,
        vocab_size: settings.get_or("vocab_size", 51_865)?,
        max_tokens: settings.get_or("max_target_positions", 448)?,
        output: if settings.get_or("tie_word_embeddings", true)? { Output::Embeddings } else { Output::Absent },
        has_output_bias: false,
        scales_output: false,
        writing: writing::read(settings, Some(50_257), &[50_256])?,
    })
}
