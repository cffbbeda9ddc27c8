//! The Export menu.

use attnscope::internal::page::{Action, Format};
use leptos::prelude::*;

use crate::app::App;
use crate::detail::overlay;
use crate::widgets::{action_button, button, hint, when};

pub fn menu(app: App) -> impl IntoView {
    let export = move |name: &str, format| action_button(app, name, "", Action::Export(format));
    let has_model = app.result(|overview| overview.model.is_some());
    let has_overlay = app.result(|overview| overlay::Media::of(overview).is_some());
    view! {
        {hint("The view on show")}
        <div class="row">
            {export("SVG", Format::Svg)}
            {export("PNG", Format::Png)}
            {export("CSV", Format::Csv)}
            {when(move || has_overlay.get(), move || button("Overlay PNG", "", move || _ = overlay::export(app)))}
        </div>
        {hint("Every map, which this page opens again")}
        <div class="row">{export("NumPy .npy", Format::Npy)}{export("JSON", Format::Json)}</div>
        {hint("The diagnosis, and the weights")}
        <div class="row">
            {export("Markdown report", Format::Markdown)}
            {when(move || has_model.get(), move || model_button(app))}
        </div>
    }
}

/// During a replay it says which step's weights it saves.
pub fn model_button(app: App) -> AnyView {
    let text = move || match app.shown.get().and_then(|shown| shown.replayed_step()) {
        Some(step) => format!("Download model at step {step}"),
        None => "Download model".to_owned(),
    };
    view! { <button on:click=move |_| app.send(Action::Export(Format::Model))>{text}</button> }.into_any()
}
