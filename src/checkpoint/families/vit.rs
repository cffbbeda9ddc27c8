//! The vision transformers.

use super::bert::LIKE_BERT;
use super::{Causal, Family, Keys, LayerNames, NONE, StemInput, heads};
use crate::checkpoint::description::square_side;
use crate::checkpoint::settings::Settings;
use crate::config::{Activation, Config, Norm};
use crate::error::Result;

pub const VIT: Family = Family {
    name: "ViT",
    model_type: "vit",
    heads: heads::VIT,
    takes: StemInput::Images,
    keys: Keys { vocab_size: NONE, positions: NONE, token_types: NONE, ..LIKE_BERT.keys },
    fixed: &[("num_channels", "3"), ("pruned_heads", "{}")],
    norm: Norm::Pre,
    causal: Causal::Never,
    outer: &[
        ("embeddings.cls_token", "image.class"),
        ("embeddings.position_embeddings", "image.positions"),
        ("embeddings.patch_embeddings.projection", "image.projection"),
        ("layernorm", "final_norm"),
    ],
    layer_names: &[
        LayerNames {
            path: "encoder.layer",
            modules: &[
                ("attention.attention.query", "query"),
                ("attention.attention.key", "key"),
                ("attention.attention.value", "value"),
                ("attention.output.dense", "output"),
                ("layernorm_before", "attention_norm"),
                ("intermediate.dense", "up"),
                ("output.dense", "down"),
                ("layernorm_after", "feed_forward_norm"),
            ],
            if_gated: &[],
        },
        // The state_dict of transformers 5.
        LayerNames {
            path: "layers",
            modules: &[
                ("attention.q_proj", "query"),
                ("attention.k_proj", "key"),
                ("attention.v_proj", "value"),
                ("attention.o_proj", "output"),
                ("layernorm_before", "attention_norm"),
                ("mlp.fc1", "up"),
                ("mlp.fc2", "down"),
                ("layernorm_after", "feed_forward_norm"),
            ],
            if_gated: &[],
        },
    ],
    ignored: &["pooler.", "embeddings.mask_token"],
    ..LIKE_BERT
};

pub const DINOV2: Family = Family {
    name: "DINOv2",
    model_type: "dinov2",
    heads: heads::DINOV2,
    keys: Keys { d_ff: NONE, eps: ("layer_norm_eps", 1e-6), ..VIT.keys },
    layer_names: &[
        LayerNames {
            path: "encoder.layer",
            modules: &[
                ("attention.attention.query", "query"),
                ("attention.attention.key", "key"),
                ("attention.attention.value", "value"),
                ("attention.output.dense", "output"),
                ("norm1", "attention_norm"),
                ("layer_scale1.lambda1", "attention_scale.weight"),
                ("mlp.fc1", "up"),
                ("mlp.fc2", "down"),
                ("norm2", "feed_forward_norm"),
                ("layer_scale2.lambda1", "feed_forward_scale.weight"),
            ],
            if_gated: &[("mlp.weights_in", "gate_up"), ("mlp.weights_out", "down")],
        },
        // The state_dict of transformers 5.
        LayerNames {
            path: "encoder.layer",
            modules: &[
                ("attention.q_proj", "query"),
                ("attention.k_proj", "key"),
                ("attention.v_proj", "value"),
                ("attention.o_proj", "output"),
                ("norm1", "attention_norm"),
                ("layer_scale1.lambda1", "attention_scale.weight"),
                ("mlp.fc1", "up"),
                ("mlp.fc2", "down"),
                ("norm2", "feed_forward_norm"),
                ("layer_scale2.lambda1", "feed_forward_scale.weight"),
            ],
            if_gated: &[("mlp.gate_proj", "gate"), ("mlp.up_proj", "up"), ("mlp.down_proj", "down")],
        },
    ],
    read_rest: read_dinov2,
    ..VIT
};

fn read_dinov2(settings: &Settings, config: &mut Config) -> Result<()> {
    config.architecture.layer_scale = true;
    config.d_ff = (config.d_model as f64 * settings.get_or("mlp_ratio", 4.0)?) as usize;
    if settings.get_or("use_swiglu_ffn", false)? {
        // Three matrices take the room of two.
        let narrowed = config.d_ff.saturating_mul(2) / 3;
        config.d_ff = narrowed.next_multiple_of(8);
        config.activation = Activation::Silu;
        config.architecture.gated = true;
    }
    if let Some(image) = &mut config.inputs.image {
        image.patch = square_side(settings, "patch_size", 14)?;
        image.position_side = image.size.checked_div(image.patch);
    }
    Ok(())
}
