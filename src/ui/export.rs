//! The Export menu.

use attnscope::internal::language::t;
use attnscope::internal::page::{Action, Format, Picture};
use leptos::prelude::*;

use crate::app::App;
use crate::detail::overlay;
use crate::widgets::{action_button, button, checkbox, hint, when};

pub fn menu(app: App) -> impl IntoView {
    let export = move |name: &str, format| action_button(app, name, "", Action::Export(format));
    let has_model = app.result(|overview| overview.model.is_some());
    let has_overlay = app.result(|overview| overlay::Media::of(overview).is_some());
    let has_curves = app.watch(|state| state.tabs.trained().is_some());
    let pictures = move |name: &'static str, picture| {
        let save = move |kind: &'static str, format| {
            view! { <button aria-label=t!("{name} as {kind}", name, kind) on:click=move |_| app.send(Action::Export(format))>{kind}</button> }
        };
        view! { <div class="row"><p class="hint grow">{name}</p>{save("SVG", Format::Svg(picture))}{save("PNG", Format::Png(picture))}</div> }
    };
    view! {
        {hint(t("The view on show"))}
        <div class="row">
            {export("SVG", Format::Svg(Picture::View))}
            {export("PNG", Format::Png(Picture::View))}
            {export("CSV", Format::Csv)}
            {when(move || has_overlay.get(), move || button(t("Overlay PNG"), "", move || _ = overlay::export(app)))}
        </div>
        {pictures(t("The grid"), Picture::Grid)}
        {pictures(t("The layers' charts"), Picture::LayerCharts)}
        {when(move || has_curves.get(), move || pictures(t("The training curves"), Picture::TrainingCurves))}
        {checkbox(t("A caption that names the run"), app.binding(|state| state.has_captions, Action::SetCaptions))}
        {hint(t("Every map, which this page opens again"))}
        <div class="row">{export("NumPy .npy", Format::Npy)}{export("JSON", Format::Json)}</div>
        {hint(t("The diagnosis, and the weights"))}
        <div class="row">
            {export(t("Markdown report"), Format::Markdown)}
            {when(move || has_model.get(), move || model_button(app))}
        </div>
    }
}

/// During a replay it says which step's weights it saves.
pub fn model_button(app: App) -> AnyView {
    let text = move || match app.shown.get().and_then(|shown| shown.replayed_step()) {
        Some(step) => t!("Download model at step {step}", step),
        None => t("Download model").to_owned(),
    };
    view! { <button on:click=move |_| app.send(Action::Export(Format::Model))>{text}</button> }.into_any()
}
