//! The way through one block, with this run's tensor shapes.

use attnscope::internal::trace::SiteShape;
use attnscope::{Config, Norm};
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

fn steps(config: &Config, SiteShape { items, heads, queries, keys, .. }: SiteShape) -> Vec<Step> {
    let states = [items, queries, config.d_model];
    let map = [items, heads, queries, keys];
    let of_heads = |tokens| [items, heads, tokens, config.head_width()];
    let add = if config.norm == Norm::Post { "Add, LayerNorm" } else { "Add" };

    let mut steps = Vec::new();
    let mut step = |name, shape: &[usize], is_in_table| steps.push(Step { name, shape: shape.to_vec(), is_in_table });
    step("Input", &states, false);
    if config.norm == Norm::Pre {
        step("LayerNorm", &states, false);
    }
    step("Q", &of_heads(queries), true);
    step("K and V", &of_heads(keys), true);
    step("Q·Kᵀ, scale, mask", &map, true);
    step("Softmax", &map, true);
    step("Weights · V", &of_heads(queries), false);
    step("Join heads, project", &states, false);
    step(add, &states, false);
    if config.norm == Norm::Pre {
        step("LayerNorm", &states, false);
    }
    step("Linear, activation", &[items, queries, config.d_ff], false);
    step("Linear", &states, false);
    step(add, &states, false);
    steps
}

pub fn block(app: App) -> impl IntoView {
    let steps = memo(move || Some(steps(&app.shown.get()?.overview.model.as_ref()?.config, app.drawn_shape()?)));
    let entry = |Step { name, shape, is_in_table }| view! { <li class:here=is_in_table>{name}" "<code>{format!("{shape:?}")}</code></li> };
    move || {
        let entries = steps.get()?.into_iter().map(entry).collect_view();
        Some(view! { <ol class="flow" aria-label="Data flow of one block">{entries}</ol> })
    }
}
