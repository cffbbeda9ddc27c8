//! Llama and the language models built like it: RMSNorm, rotary positions, SwiGLU and shared key heads.

use super::bert::LIKE_BERT;
use super::{Causal, Family, Keys, LayerNames, NONE, TokenizerClass, heads, rotary};
use crate::checkpoint::settings::Settings;
use crate::checkpoint::unsupported;
use crate::config::{Config, Norm, NormStyle, Positions, Unbiased, Window};
use crate::error::{Result, ensure};
use crate::language::t;
use crate::limits;

pub const LLAMA: Family = Family {
    name: "Llama",
    model_type: "llama",
    heads: heads::LLAMA,
    tokenizer: TokenizerClass::Usually("TokenizersBackend"),
    ties_by_default: false,
    keys: Keys {
        d_model: ("hidden_size", 4096),
        heads: ("num_attention_heads", 32),
        layers: ("num_hidden_layers", 32),
        d_ff: ("intermediate_size", 11_008),
        vocab_size: ("vocab_size", 32_000),
        positions: ("max_position_embeddings", 2048),
        token_types: NONE,
        eps: ("rms_norm_eps", 1e-6),
        activation: ("hidden_act", "silu"),
    },
    fixed: &[],
    norm: Norm::Pre,
    causal: Causal::Always,
    outer: &[("embed_tokens.weight", "tokens.embedding"), ("norm", "final_norm")],
    layer_names: &[LayerNames {
        path: "layers",
        modules: &[
            ("self_attn.q_proj", "query"),
            ("self_attn.k_proj", "key"),
            ("self_attn.v_proj", "value"),
            ("self_attn.o_proj", "output"),
            ("self_attn.q_norm", "query_norm"),
            ("self_attn.k_norm", "key_norm"),
            ("input_layernorm", "attention_norm"),
            ("mlp.gate_proj", "gate"),
            ("mlp.up_proj", "up"),
            ("mlp.down_proj", "down"),
            ("post_attention_layernorm", "feed_forward_norm"),
        ],
        if_gated: &[],
    }],
    ignored: &["rotary_emb."],
    has_common_names: true,
    read_rest: read_llama,
    ..LIKE_BERT
};

pub const MISTRAL: Family = Family {
    name: "Mistral",
    model_type: "mistral",
    tokenizer: TokenizerClass::Always("TokenizersBackend"),
    keys: Keys { d_ff: ("intermediate_size", 14_336), positions: ("max_position_embeddings", 131_072), ..LLAMA.keys },
    read_rest: read_mistral,
    ..LLAMA
};

pub const QWEN2: Family = Family {
    name: "Qwen2",
    model_type: "qwen2",
    tokenizer: TokenizerClass::Always("Qwen2Tokenizer"),
    keys: Keys {
        d_ff: ("intermediate_size", 22_016),
        vocab_size: ("vocab_size", 151_936),
        positions: ("max_position_embeddings", 32_768),
        ..LLAMA.keys
    },
    read_rest: read_qwen2,
    ..LLAMA
};

pub const QWEN3: Family = Family {
    name: "Qwen3",
    model_type: "qwen3",
    tokenizer: TokenizerClass::Usually("Qwen2Tokenizer"),
    read_rest: read_qwen3,
    ..QWEN2
};

fn read_llama(settings: &Settings, config: &mut Config) -> Result<()> {
    read_common(settings, config, None, None)?;
    config.attention_bias = settings.get_or("attention_bias", false)?;
    config.architecture.unbiased.feed_forward = !settings.get_or("mlp_bias", false)?;
    Ok(())
}

fn read_mistral(settings: &Settings, config: &mut Config) -> Result<()> {
    read_common(settings, config, Some(8), None)?;
    if settings.has("layer_types") {
        return Err(unsupported(t("a Mistral config has layer_types")));
    }
    set_window(settings, config, (0..config.layers.min(limits::LAYERS)).collect())
}

fn read_qwen2(settings: &Settings, config: &mut Config) -> Result<()> {
    read_common(settings, config, Some(32), None)?;
    config.attention_bias = true;
    config.architecture.unbiased.attention_output = true;
    read_qwen_window(settings, config)
}

fn read_qwen3(settings: &Settings, config: &mut Config) -> Result<()> {
    read_common(settings, config, Some(32), Some(128))?;
    config.attention_bias = settings.get_or("attention_bias", false)?;
    config.architecture.head_norms = true;
    read_qwen_window(settings, config)
}

/// The two counts are the family's own, for a config.json that leaves them out.
fn read_common(
    settings: &Settings,
    config: &mut Config,
    key_heads: Option<usize>,
    head_width: Option<usize>,
) -> Result<()> {
    config.norm_style = NormStyle::Rms;
    config.max_tokens = config.max_tokens.min(limits::TOKENS);
    config.attention_bias = false;
    config.architecture.gated = true;
    config.architecture.unbiased = Unbiased { norms: true, feed_forward: true, attention_output: false };

    let key_heads = settings.get_nullable("num_key_value_heads", key_heads)?;
    let head_width = settings.get_nullable("head_dim", head_width)?;
    ensure!(key_heads != Some(0) && head_width != Some(0), BadFile, "num_key_value_heads or head_dim is 0.");
    config.architecture.key_heads = key_heads.filter(|&count| count != config.heads).unwrap_or(0);
    config.head_width = head_width.filter(|width| width.checked_mul(config.heads) != Some(config.d_model)).unwrap_or(0);

    let parameters = rotary::parameters(settings)?;
    config.positions = Positions::Rotary;
    config.rotary_base = parameters.get_or("rope_theta", settings.get_or("rope_theta", 10_000.0)?)?;
    config.architecture.rotary_scaling = rotary::scaling(&parameters, settings)?;
    Ok(())
}

fn read_qwen_window(settings: &Settings, config: &mut Config) -> Result<()> {
    let listed = rotary::listed_window_layers(settings, config.layers)?;
    if !settings.get_or("use_sliding_window", false)? {
        let lists_none = listed.is_none_or(|layers| layers.is_empty());
        ensure!(lists_none, BadFile, "layer_types has sliding_attention, but use_sliding_window is off.");
        return Ok(());
    }
    let first = settings.get_or("max_window_layers", 28)?;
    let layers = listed.unwrap_or_else(|| (first..config.layers.min(limits::LAYERS)).collect());
    set_window(settings, config, layers)
}

fn set_window(settings: &Settings, config: &mut Config, layers: Vec<usize>) -> Result<()> {
    let Some(keys) = settings.get_nullable::<usize>("sliding_window", Some(4096))? else { return Ok(()) };
    ensure!(keys > 0, BadFile, "sliding_window is 0.");
    if !config.causal && !layers.is_empty() {
        return Err(unsupported(t("is_causal is off beside a sliding_window")));
    }
    // The query's own key is one of those in the window.
    config.architecture.window = Some(Window { radius: keys - 1, layers, rotary_base: None });
    Ok(())
}
