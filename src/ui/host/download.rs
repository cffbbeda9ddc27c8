//! Gives the user files.

use std::time::Duration;

use attnscope::internal::language::t;
use attnscope::internal::page::Place;
use leptos::prelude::{document, set_timeout};
use wasm_bindgen::{JsCast, JsValue};
use web_sys::{Blob, HtmlAnchorElement, HtmlCanvasElement, HtmlImageElement, Url};

use crate::app::App;
use crate::browser::{self, Thrown, wait};
use crate::widgets::canvas;

/// Three pixels to a point is about 300 dpi in print, and some browsers' canvases end at 4,096 pixels a side.
const PNG_SCALE: f64 = 3.0;
const LONGEST_SIDE: f64 = 4096.0;

/// With `as_png`, the bytes are an SVG to draw first.
pub async fn save(app: App, name: String, bytes: Vec<u8>, as_png: bool) {
    let media_type = if name.ends_with(".svg") { "image/svg+xml" } else { "application/octet-stream" };
    let name = if as_png { name.replace(".svg", ".png") } else { name };
    let file = match browser::blob(&bytes, media_type) {
        Ok(svg) if as_png => rasterize(&svg).await,
        file => file,
    };
    offer(app, &name, file);
}

pub async fn save_canvas(app: App, name: String, canvas: HtmlCanvasElement) {
    offer(app, &name, png_of(&canvas).await);
}

fn offer(app: App, name: &str, file: Thrown<Blob>) {
    if file.and_then(|file| click_link(name, &file)).is_err() {
        app.report(Place::Export, t!("The browser could not save {name}.", name));
    }
}

fn click_link(name: &str, file: &Blob) -> Thrown<()> {
    let link: HtmlAnchorElement = document().create_element("a")?.unchecked_into();
    let address = Url::create_object_url_with_blob(file)?;
    link.set_href(&address);
    link.set_download(name);
    link.click();
    // Some browsers start reading only after the click has been handled.
    set_timeout(move || _ = Url::revoke_object_url(&address), Duration::from_secs(60));
    Ok(())
}

async fn rasterize(svg: &Blob) -> Thrown<Blob> {
    let image = HtmlImageElement::new()?;
    let address = Url::create_object_url_with_blob(svg)?;
    image.set_src(&address);
    wait::<JsValue>(image.decode()).await?;

    let scale = PNG_SCALE.min(LONGEST_SIDE / f64::from(image.natural_width().max(image.natural_height())));
    let width = scale * f64::from(image.natural_width());
    let height = scale * f64::from(image.natural_height());
    let target = canvas::offscreen(width as usize, height as usize);
    canvas::pen(&target).draw_image_with_html_image_element_and_dw_and_dh(&image, 0.0, 0.0, width, height)?;
    Url::revoke_object_url(&address)?;
    png_of(&target).await
}

async fn png_of(canvas: &HtmlCanvasElement) -> Thrown<Blob> {
    let encoded = js_sys::Promise::new(&mut |resolve, _| _ = canvas.to_blob(&resolve));
    wait::<JsValue>(encoded).await?.dyn_into()
}
