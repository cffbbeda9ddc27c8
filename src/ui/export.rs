//! The Export menu.

use attnscope::internal::worker::events::Event;
use attnscope::internal::worker::requests::{Export, Request};
use leptos::prelude::*;
use wasm_bindgen::JsCast;
use web_sys::{Blob, HtmlImageElement, Url};

use crate::browser::{self, Thrown, wait};
use crate::state::{App, Place};
use crate::widgets::{button, canvas, hint, problem, when};

/// Three pixels to a point is about 300 dpi in print, and some browsers' canvases end at 4,096 pixels a side.
const PNG_SCALE: f64 = 3.0;
const LONGEST_SIDE: f64 = 4096.0;

pub fn menu(app: App) -> impl IntoView {
    let figure = move || {
        let (scale, sentences) = app.settings.with_untracked(|settings| (settings.scale, settings.sentences));
        Export::Svg { drawing: untrack(|| app.drawing()), scale, sentences }
    };
    let has_model = app.result(|overview| overview.model.is_some());
    view! {
        {hint("The figure on show")}
        <div class="row">
            {button("SVG", "", move || save(app, figure(), false))}
            {button("PNG", "", move || save(app, figure(), true))}
            {button("CSV", "", move || save(app, Export::Csv(untrack(|| app.spec())), false))}
        </div>
        {hint("Every map, which this page opens again")}
        <div class="row">
            {button("NumPy .npy", "", move || save(app, Export::Npy, false))}
            {button("JSON", "", move || save(app, Export::Json, false))}
        </div>
        {hint("The diagnosis, and the weights")}
        <div class="row">
            {button("Markdown report", "", move || save(app, Export::Markdown, false))}
            {when(move || has_model.get(), move || model_button(app))}
        </div>
        {problem(app, Place::Export)}
    }
}

pub fn model_button(app: App) -> AnyView {
    button("Download model", "", move || save(app, Export::Model, false))
}

fn save(app: App, export: Export, as_png: bool) {
    app.ask(Place::Export, &Request::Export(export), move |event, reply| {
        let Event::File { name } = event else { return };
        leptos::task::spawn_local(async move {
            let saved = async {
                let file = browser::blob(
                    &reply.bytes,
                    if name.ends_with(".svg") { "image/svg+xml" } else { "application/octet-stream" },
                )?;
                if as_png {
                    browser::download(&name.replace(".svg", ".png"), &rasterize(&file).await?)
                } else {
                    browser::download(&name, &file)
                }
            };
            app.report(Place::Export, saved.await.err().map(|_| format!("The browser could not save {name}.")));
        });
    });
}

async fn rasterize(svg: &Blob) -> Thrown<Blob> {
    let (image, address) = (HtmlImageElement::new()?, Url::create_object_url_with_blob(svg)?);
    image.set_src(&address);
    wait::<js_sys::Object>(image.decode()).await?;
    let (width, height) = (f64::from(image.natural_width()), f64::from(image.natural_height()));
    let scale = PNG_SCALE.min(LONGEST_SIDE / width.max(height));
    let target = canvas::offscreen((width * scale) as usize, (height * scale) as usize);
    canvas::pen(&target).draw_image_with_html_image_element_and_dw_and_dh(
        &image,
        0.0,
        0.0,
        width * scale,
        height * scale,
    )?;
    Url::revoke_object_url(&address)?;
    wait::<wasm_bindgen::JsValue>(js_sys::Promise::new(&mut |resolve, _| _ = target.to_blob(&resolve)))
        .await?
        .dyn_into()
}
