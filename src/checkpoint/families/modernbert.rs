//! ModernBERT: rotary positions, a gate, and a window in two layers of every three.

use super::bert::LIKE_BERT;
use super::{Causal, Family, Keys, LayerNames, NONE, TokenizerClass, heads, rotary};
use crate::checkpoint::settings::Settings;
use crate::checkpoint::unsupported;
use crate::config::{Config, Norm, Positions, Unbiased, Window};
use crate::error::{Result, ensure};
use crate::language::t;
use crate::limits;

pub const MODERNBERT: Family = Family {
    name: "ModernBERT",
    model_type: "modernbert",
    heads: heads::MODERNBERT,
    tokenizer: TokenizerClass::Always("TokenizersBackend"),
    keys: Keys {
        layers: ("num_hidden_layers", 22),
        d_ff: ("intermediate_size", 1152),
        vocab_size: ("vocab_size", 50_368),
        positions: ("max_position_embeddings", 8192),
        token_types: NONE,
        eps: ("norm_eps", 1e-5),
        activation: ("hidden_activation", "gelu"),
        ..LIKE_BERT.keys
    },
    fixed: &[],
    norm: Norm::Pre,
    causal: Causal::Never,
    outer: &[
        ("embeddings.tok_embeddings.weight", "tokens.embedding"),
        ("embeddings.norm", "tokens.norm"),
        ("final_norm", "final_norm"),
    ],
    layer_names: &[LayerNames {
        path: "layers",
        modules: &[
            ("attn.Wqkv", "qkv"),
            ("attn.Wo", "output"),
            ("attn_norm", "attention_norm"),
            ("mlp.Wi", "gate_up"),
            ("mlp.Wo", "down"),
            ("mlp_norm", "feed_forward_norm"),
        ],
        if_gated: &[],
    }],
    ignored: &["rotary_emb."],
    read_rest,
    ..LIKE_BERT
};

fn read_rest(settings: &Settings, config: &mut Config) -> Result<()> {
    config.positions = Positions::Rotary;
    config.max_tokens = config.max_tokens.min(limits::TOKENS);
    config.attention_bias = settings.get_or("attention_bias", false)?;
    config.architecture.gated = true;
    config.architecture.embedding_norm = true;
    config.architecture.first_norm_left_out = true;
    config.architecture.unbiased = Unbiased {
        norms: !settings.get_or("norm_bias", false)?,
        feed_forward: !settings.get_or("mlp_bias", false)?,
        attention_output: false,
    };

    config.rotary_base = rotary_base(settings, "full_attention", ("global_rope_theta", 160_000.0))?;
    let half_window = settings.get_or("local_attention", 128_usize)? / 2;
    config.architecture.window = Some(Window {
        radius: settings.get_or("sliding_window", half_window)?,
        layers: window_layers(settings, config.layers)?,
        rotary_base: Some(rotary_base(settings, "sliding_attention", ("local_rope_theta", 10_000.0))?),
    });
    Ok(())
}

/// The base in one kind of layer. Earlier releases of transformers gave each kind a key of its own.
fn rotary_base(settings: &Settings, kind: &str, (older_key, default): (&str, f64)) -> Result<f64> {
    let of_all_kinds = rotary::parameters(settings)?;
    let parameters = settings.section("rope_parameters")?.unwrap_or_default().section(kind)?.unwrap_or_default();
    if rotary::scaling(&parameters, settings)?.is_some() || rotary::scaling(&of_all_kinds, settings)?.is_some() {
        return Err(unsupported(t("rope_type scales the rotary positions of ModernBERT")));
    }
    // Those releases took a null for the other kind's base, and today's fails on it.
    if !parameters.has("rope_theta") && settings.0.get(older_key).is_some_and(|base| base.is_null()) {
        return Err(unsupported(t!("{older_key} is null", older_key)));
    }
    parameters.get_or("rope_theta", settings.get_or(older_key, default)?)
}

fn window_layers(settings: &Settings, layers: usize) -> Result<Vec<usize>> {
    if let Some(listed) = rotary::listed_window_layers(settings, layers)? {
        return Ok(listed);
    }
    let period: usize = settings.get_or("global_attn_every_n_layers", 3)?;
    ensure!(period > 0, BadFile, "global_attn_every_n_layers is 0.");
    Ok((0..layers.min(limits::LAYERS)).filter(|layer| !layer.is_multiple_of(period)).collect())
}
