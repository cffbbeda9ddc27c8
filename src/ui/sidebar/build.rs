//! The controls of a fresh model.

use attnscope::internal::language::{t, t_as};
use attnscope::internal::page::{Action, Place, TrainingAction};
use attnscope::{Activation, EmbeddingInit, Init, Norm, NormStyle, Positions, Preset, ResidualScale};
use leptos::prelude::*;

use crate::app::{App, DESIGN, bind};
use crate::widgets::{
    Binding, MenuGroup, action_button, checkbox, fold, hint, number, problem, range, select_grouped, select_named, when,
};

fn presets() -> Vec<MenuGroup<Preset>> {
    let tutorials = vec![
        (Preset::Javascript, t("JavaScript tutorial")),
        (Preset::Numpy, t("NumPy tutorial")),
        (Preset::Pytorch, t("PyTorch tutorial")),
    ];
    vec![("", vec![(Preset::Default, t("Default"))]), (t("Widely copied encoders, each with a lesson"), tutorials)]
}

/// What a preset is, and what it teaches.
fn lesson(preset: Preset) -> &'static str {
    match preset {
        Preset::Javascript => t(
            "Small uniform weights, and no biases. It teaches that correct attention is flat before training, though \
             the tutorial expects it to be sparse.",
        ),
        Preset::Numpy => {
            t("Weights of σ = 0.02, and no positions, so word order is lost. With random vectors as input, it teaches \
             that the tutorial's own check, on the mean change, fails on correct code.")
        }
        Preset::Pytorch => t(
            "The 2017 paper's size, with N(0, 1) embeddings times √d_model. It teaches that oversized scores saturate \
             the softmax, which only looks like sparsity.",
        ),
        _ => t("The 2017 paper's encoder, small."),
    }
}

pub fn build(app: App) -> impl IntoView {
    let preset = app.binding(|state| state.tabs.build.design.preset, Action::SetPreset);
    let follows_preset = app.watch(|state| state.tabs.build.design.follows_preset());
    let about_preset =
        move || if follows_preset.get() { lesson(preset.value.get()) } else { t("With changes to its architecture.") };
    let width = app.binding(|state| state.tabs.build.design.d_model, Action::SetWidth);
    let heads = app.binding(|state| state.tabs.build.design.heads, Action::SetHeads);
    let slider = |name, slider_name, binding, step, most| {
        view! { <div class="slider">{number(name, binding, 1)}{range(slider_name, binding, move || step..=most, step)}</div> }
    };
    let adjustment = app.watch(|state| state.tabs.build.adjustment().map(String::from));
    let has_hidden_run =
        app.watch(|state| state.tabs.build.training.run.is_some() && state.tabs.build.run_of_controls().is_none());
    view! {
        {super::stage::stages(app)}
        {slider("d_model", t("Model width"), width, 8, 512)}
        {slider(t_as("a number", "Heads"), t("Head count"), heads, 1, 16)}
        {slider(t_as("a number", "Layers"), t("Layer count"), bind!(app, DESIGN.layers), 1, 48)}
        <p class="followed" aria-live="polite">{move || adjustment.get()}</p>
        <div class="preset">{select_grouped(t("Preset"), preset, presets())}<p class="hint">{about_preset}</p></div>
        {problem(app, Place::Model)}
        {when(move || has_hidden_run.get(), move || hidden_run(app))}
    }
}

/// What stands under More.
pub fn more(app: App) -> impl IntoView {
    let next_seed = move |_| app.edit(DESIGN, |design| design.seed = design.seed.wrapping_add(1));
    view! {
        <div class="row seed">
            {number(t("Seed"), bind!(app, DESIGN.seed), 0)}
            <button aria-label=t("Draw new weights") on:click=next_seed>"⟳"</button>
        </div>
        {fold(t("Architecture"), || false, move || architecture(app))}
    }
}

fn hidden_run(app: App) -> impl IntoView {
    view! {
        <div class="notice stack">
            {hint(t("Your trained model is kept, though the page now shows an untrained one."))}
            {action_button(app, t("Show the trained model"), "", Action::Training(TrainingAction::ShowTrained))}
        </div>
    }
}

fn architecture(app: App) -> impl IntoView {
    let d_ff = Binding::new(
        move || app.read(|state| state.tabs.build.design.d_ff()),
        move |d_ff| app.edit(DESIGN, |design| design.d_ff = Some(d_ff)),
    );
    let is_rotary = app.watch(|state| state.tabs.build.design.has_rotary_positions());
    view! {
        {number("d_ff", d_ff, 1)}
        {number(t("Head width"), bind!(app, DESIGN.head_width), 0)}
        {hint(t("At 0, each head takes an equal share of d_model."))}
        {select_named("LayerNorm", bind!(app, DESIGN.norm), Norm::ALL)}
        {select_named(t("Norm formula"), bind!(app, DESIGN.norm_style), NormStyle::ALL)}
        {number("eps", bind!(app, DESIGN.eps), 0.0)}
        {select_named(t("Residual scale"), bind!(app, DESIGN.residual_scale), ResidualScale::ALL)}
        {select_named(t("Activation"), bind!(app, DESIGN.activation), Activation::ALL)}
        {select_named(t("Positions"), bind!(app, DESIGN.positions), Positions::ALL)}
        {when(move || is_rotary.get(), move || number(t("Rotary base"), bind!(app, DESIGN.rotary_base), 1.0))}
        {select_named(t("Initialisation"), bind!(app, DESIGN.init), Init::ALL)}
        {select_named(t("Embedding"), bind!(app, DESIGN.embedding_init), EmbeddingInit::ALL)}
        {number(t("Training dropout"), bind!(app, DESIGN.dropout), 0.0)}
        {checkbox(t("Multiply embeddings by √d"), bind!(app, DESIGN.scale_embedding))}
        {checkbox(t("Attention biases"), bind!(app, DESIGN.attention_bias))}
        {checkbox(t("Final LayerNorm"), bind!(app, DESIGN.final_norm))}
        {checkbox(t("Copy the layers, and Q to K, V and O"), bind!(app, DESIGN.cloned))}
    }
}
