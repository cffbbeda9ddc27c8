//! The way through one block, with this run's tensor shapes.

use attnscope::internal::trace::Shape;
use attnscope::{Config, Norm};
use leptos::prelude::*;

use crate::state::App;

/// Each step, the shape of its result, and whether the table above shows it.
fn steps(config: &Config, Shape { items, heads, queries, keys, .. }: Shape) -> Vec<(&'static str, Vec<usize>, bool)> {
    let (states, map) = (vec![items, queries, config.d_model], vec![items, heads, queries, keys]);
    let of_heads = |tokens| vec![items, heads, tokens, config.head_width()];
    let before = (config.norm == Norm::Pre).then(|| ("LayerNorm", states.clone(), false));
    let after = (if config.norm == Norm::Post { "Add, LayerNorm" } else { "Add" }, states.clone(), false);
    let mut steps = vec![("Input", states.clone(), false)];
    steps.extend(before.clone());
    steps.extend([
        ("Q", of_heads(queries), true),
        ("K and V", of_heads(keys), true),
        ("Q·Kᵀ, scale, mask", map.clone(), true),
        ("Softmax", map, true),
        ("Weights · V", of_heads(queries), false),
        ("Join heads, project", states.clone(), false),
        after.clone(),
    ]);
    steps.extend(before);
    steps.extend([("Linear, activation", vec![items, queries, config.d_ff], false), ("Linear", states, false), after]);
    steps
}

pub fn block(app: App) -> impl IntoView {
    let steps = app.result(|overview| overview.model.as_ref().map(|model| steps(&model.config, overview.grid.shape)));
    let step = |(name, shape, here): (&'static str, Vec<usize>, bool)| view! { <li class:here=here>{name}" "<code>{format!("{shape:?}")}</code></li> };
    move || {
        steps.get().map(|steps| view! { <ol class="flow" aria-label="Data flow of one block">{steps.into_iter().map(step).collect_view()}</ol> })
    }
}
