//! The controls of a fresh model.

use attnscope::internal::limits;
use attnscope::{Activation, EmbeddingInit, Init, Norm, Positions, Preset, ResidualScale};
use leptos::prelude::*;

use crate::state::{App, Place, bind};
use crate::widgets::{Binding, button, checkbox, fold, hint, number, problem, range, select, select_named, when};

const PRESETS: &[(Preset, &str)] = &[
    (Preset::Default, "Default"),
    (Preset::Javascript, "JavaScript tutorial"),
    (Preset::Numpy, "NumPy tutorial"),
    (Preset::Pytorch, "PyTorch tutorial"),
];

pub fn build(app: App) -> impl IntoView {
    // What the user last chose, so that a value that had to follow comes back as soon as it can.
    let (wanted, followed) = (StoredValue::new(None::<(usize, usize)>), RwSignal::new(String::new()));
    let chosen = move || {
        let now = app.settings.with_untracked(|settings| (settings.d_model, settings.heads));
        wanted.get_value().filter(|_| !followed.read_untracked().is_empty()).unwrap_or(now)
    };
    let set_width = move |d_model: usize| {
        let wanted_heads = chosen().1;
        let divisors = (1..=limits::HEADS).filter(|&heads| d_model.is_multiple_of(heads));
        let heads = divisors.min_by_key(|heads| heads.abs_diff(wanted_heads)).unwrap_or(1);
        wanted.set_value(Some((d_model, wanted_heads)));
        followed.set(if heads == wanted_heads {
            String::new()
        } else {
            format!("{wanted_heads} heads do not divide {d_model}, so the heads moved to {heads}.")
        });
        app.change(|settings| (settings.d_model, settings.heads) = (d_model, heads));
    };
    let set_heads = move |heads: usize| {
        let wanted_width = chosen().0;
        let d_model = (wanted_width.saturating_add(heads / 2) / heads).max(1) * heads;
        wanted.set_value(Some((wanted_width, heads)));
        followed.set(if d_model == wanted_width {
            String::new()
        } else {
            format!("{heads} heads do not divide {wanted_width}, so d_model moved to {d_model}.")
        });
        app.change(|settings| (settings.d_model, settings.heads) = (d_model, heads));
    };
    let set_preset = move |preset: Preset| {
        followed.set(String::new());
        app.change(|settings| {
            settings.preset = preset;
            settings.take_config(&preset.config());
        });
    };
    let slider = |name, slider_name, binding, step, most| {
        view! { <div class="slider">{number(name, binding, 1)}{range(slider_name, binding, move || step..=most, step)}</div> }
    };
    let set_aside =
        move || app.training.run.with(Option::is_some) && app.training.source(&app.settings.read()).is_none();
    let kept = move || view! { <div class="notice stack">{hint("Your trained model is kept, though the controls now describe another.")}{button("Show the trained model", "", move || app.training.show_again(app))}</div> };
    view! {
        {select("Preset", Binding::new(move || app.settings.read().preset, set_preset), PRESETS)}
        {slider("d_model", "Model width", Binding::new(move || app.settings.read().d_model, set_width), 8, 512)}
        {slider("Heads", "Head count", Binding::new(move || app.settings.read().heads, set_heads), 1, 16)}
        {slider("Layers", "Layer count", bind!(app, layers), 1, 48)}
        <p class="followed" aria-live="polite">{followed}</p>
        <div class="row seed">
            {number("Seed", bind!(app, seed), 0)}
            <button aria-label="Draw new weights" on:click=move |_| app.change(|settings| settings.seed = settings.seed.wrapping_add(1))>"⟳"</button>
        </div>
        {problem(app, Place::Model)}
        {when(set_aside, kept)}
        {fold("More", || false, move || more(app))}
    }
}

fn more(app: App) -> impl IntoView {
    let d_ff = Binding::new(
        move || app.settings.read().options().d_ff.unwrap_or_default(),
        move |d_ff| app.change(|settings| settings.d_ff = Some(d_ff)),
    );
    view! {
        {number("d_ff", d_ff, 1)}
        {select_named("LayerNorm", bind!(app, norm), Norm::ALL)}
        {number("eps", bind!(app, eps), 0.0)}
        {select_named("Residual scale", bind!(app, residual_scale), ResidualScale::ALL)}
        {select_named("Activation", bind!(app, activation), Activation::ALL)}
        {select_named("Positions", bind!(app, positions), Positions::ALL)}
        {select_named("Initialisation", bind!(app, init), Init::ALL)}
        {select_named("Embedding", bind!(app, embedding_init), EmbeddingInit::ALL)}
        {number("Training dropout", bind!(app, dropout), 0.0)}
        {checkbox("Multiply embeddings by √d", bind!(app, scale_embedding))}
        {checkbox("Attention biases", bind!(app, attention_bias))}
        {checkbox("Final LayerNorm", bind!(app, final_norm))}
        {checkbox("Clone one layer's weights", bind!(app, cloned))}
    }
}
