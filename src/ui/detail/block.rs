//! The way through one block, with this run's tensor shapes.

use attnscope::internal::trace::{SiteKind, SiteShape};
use attnscope::{Config, Norm, NormStyle, Positions};
use leptos::prelude::*;

use crate::app::App;
use crate::widgets::memo;

#[derive(Clone, PartialEq)]
struct Step {
    name: &'static str,
    /// The shape of its result.
    shape: Vec<usize>,
    /// Whether the Q·K table shows it.
    is_in_table: bool,
}

/// What the norm is called, alone and after a residual connection.
fn norm_names(config: &Config) -> [&'static str; 2] {
    if config.norm_style == NormStyle::Rms { ["RMSNorm", "Add, RMSNorm"] } else { ["LayerNorm", "Add, LayerNorm"] }
}

/// `config` is the whole model's, and `site` the attention that is shown.
fn steps(config: &Config, site: SiteKind, shape: SiteShape) -> Vec<Step> {
    let SiteShape { items, heads, queries, keys, .. } = shape;
    let is_cross = site == SiteKind::Cross;
    let decoder = config.decoder_config().filter(|_| site != SiteKind::SelfAttention);
    let config = decoder.as_ref().unwrap_or(config);
    let extras = &config.extras;
    let states = [items, queries, config.d_model];
    let map = [items, heads, queries, keys];
    let of_queries = [items, heads, queries, config.head_width()];
    let key_heads = if extras.key_heads == 0 { heads } else { extras.key_heads };
    let [norm, add_and_norm] = norm_names(config);
    let add = match config.norm {
        Norm::Post => add_and_norm,
        _ if extras.layer_scale => "LayerScale, add",
        _ => "Add",
    };
    let scores = match (extras.unscaled_scores, extras.relative_bias.is_some() && !is_cross) {
        (false, false) => "Q·Kᵀ, scale, mask",
        (false, true) => "Q·Kᵀ, scale, bias, mask",
        (true, false) => "Q·Kᵀ, mask",
        (true, true) => "Q·Kᵀ, bias, mask",
    };

    let mut steps = Vec::new();
    let mut step = |name, shape: &[usize], is_in_table| steps.push(Step { name, shape: shape.to_vec(), is_in_table });
    step("Input", &states, false);
    if is_cross {
        step("Self-attention", &states, false);
    }
    if config.norm == Norm::Pre {
        step(norm, &states, false);
    }
    step("Q", &of_queries, true);
    let keys_and_values = if is_cross { "K and V, from the encoder" } else { "K and V" };
    step(keys_and_values, &[items, key_heads, keys, config.head_width()], true);
    if extras.head_norms {
        step("Normalise Q and K", &of_queries, false);
    }
    if matches!(config.positions, Positions::Rotary | Positions::RotaryPairs) {
        step("Rotate Q and K", &of_queries, true);
    }
    step(scores, &map, true);
    step("Softmax", &map, true);
    step("Weights · V", &of_queries, false);
    step("Join heads, project", &states, false);
    step(add, &states, false);
    if site == SiteKind::Decoder {
        step("Cross-attention", &states, false);
    }
    if config.norm == Norm::Pre {
        step(norm, &states, false);
    }
    let up = if extras.gated { "Linear, activation, gate" } else { "Linear, activation" };
    step(up, &[items, queries, config.d_ff], false);
    step("Linear", &states, false);
    step(add, &states, false);
    steps
}

pub fn block(app: App) -> impl IntoView {
    let steps = memo(move || {
        let overview = &app.shown.get()?.overview;
        Some(steps(&overview.model.as_ref()?.config, overview.site, app.drawn_shape()?))
    });
    let entry = |Step { name, shape, is_in_table }| view! { <li class:here=is_in_table>{name}" "<code>{format!("{shape:?}")}</code></li> };
    move || {
        let entries = steps.get()?.into_iter().map(entry).collect_view();
        Some(view! { <ol class="flow" aria-label="Data flow of one block">{entries}</ol> })
    }
}
