//! Canvases that follow their size on the page and stay sharp at any pixel ratio.

use attnscope::internal::figure::palette::Rgb;
use leptos::html::Canvas;
use leptos::prelude::*;
use wasm_bindgen::Clamped;
use wasm_bindgen::prelude::*;
use web_sys::{CanvasRenderingContext2d, HtmlCanvasElement, ImageData, ResizeObserver};

use crate::app::App;

pub const FONT: &str = "12px system-ui, sans-serif";

/// The page's colours, which a canvas cannot take from the stylesheet by itself.
pub struct Ink {
    pub text: String,
    pub muted: String,
    pub line: String,
    pub accent: String,
    pub error: String,
}

pub struct Surface {
    pub pen: CanvasRenderingContext2d,
    /// In CSS pixels, which is also what the pen draws in.
    pub width: f64,
    pub height: f64,
    pub ratio: f64,
    pub ink: Ink,
}

pub fn pen(canvas: &HtmlCanvasElement) -> CanvasRenderingContext2d {
    canvas.get_context("2d").ok().flatten().expect("every browser has 2-D canvases").unchecked_into()
}

/// A canvas that is not on the page.
pub fn offscreen(width: usize, height: usize) -> HtmlCanvasElement {
    let canvas: HtmlCanvasElement = document().create_element("canvas").expect("the name is valid").unchecked_into();
    canvas.set_width(width as u32);
    canvas.set_height(height as u32);
    canvas
}

/// Sizes a canvas to a picture, and puts its RGBA pixels on it.
pub fn put_pixels(canvas: &HtmlCanvasElement, width: usize, pixels: &[u8]) {
    if let Ok(image) = ImageData::new_with_u8_clamped_array(Clamped(pixels), width as u32) {
        if (canvas.width(), canvas.height()) != (image.width(), image.height()) {
            canvas.set_width(image.width());
            canvas.set_height(image.height());
        }
        let _ = pen(canvas).put_image_data(&image, 0.0, 0.0);
    }
}

pub fn opaque(colours: impl Iterator<Item = Rgb>) -> Vec<u8> {
    let pixels: Vec<[u8; 4]> = colours.map(|[red, green, blue]| [red, green, blue, 255]).collect();
    pixels.into_flattened()
}

/// A canvas's size in CSS pixels, as it changes.
pub fn watch_size(canvas: NodeRef<Canvas>) -> ReadSignal<(f64, f64)> {
    let (size, set_size) = signal((0.0, 0.0));
    crate::widgets::react(move || {
        let element = canvas.get()?;
        let measured = element.clone();
        let measure =
            move || _ = set_size.try_set((f64::from(measured.client_width()), f64::from(measured.client_height())));
        let callback = Closure::<dyn Fn()>::new(measure);
        let observer = ResizeObserver::new(callback.as_ref().unchecked_ref()).ok()?;
        observer.observe(&element);
        let kept = StoredValue::new_local((observer, callback));
        on_cleanup(move || _ = kept.try_with_value(|kept| kept.0.disconnect()));
        Some(())
    });
    size
}

/// Clears the canvas and calls `draw` whenever its size, the theme or anything that `draw` reads changes.
pub fn paint(app: App, canvas: NodeRef<Canvas>, size: ReadSignal<(f64, f64)>, draw: impl Fn(&Surface) + 'static) {
    boxed_paint(app, canvas, size, Box::new(draw));
}

fn boxed_paint(app: App, canvas: NodeRef<Canvas>, size: ReadSignal<(f64, f64)>, draw: Box<dyn Fn(&Surface)>) {
    crate::widgets::react(move || {
        app.dark.track();
        let element = canvas.get()?;
        let (width, height) = size.get();
        let ratio = window().device_pixel_ratio();
        let pixels = ((width * ratio).round() as u32, (height * ratio).round() as u32);
        if (element.width(), element.height()) != pixels {
            element.set_width(pixels.0);
            element.set_height(pixels.1);
        }
        let pen = pen(&element);
        let style = window().get_computed_style(&element).ok()??;
        let colour = |name| style.get_property_value(name).unwrap_or_default();
        let ink = Ink {
            text: colour("--text"),
            muted: colour("--muted"),
            line: colour("--line"),
            accent: colour("--accent"),
            error: colour("--error"),
        };
        pen.set_transform(ratio, 0.0, 0.0, ratio, 0.0, 0.0).ok()?;
        pen.clear_rect(0.0, 0.0, width, height);
        pen.save();
        pen.set_font(FONT);
        pen.set_text_baseline("middle");
        let surface = Surface { pen, width, height, ratio, ink };
        if width > 0.0 {
            draw(&surface);
        }
        surface.pen.restore();
        Some(())
    });
}

impl Surface {
    /// A white canvas for an export, sharp enough to print.
    pub fn on_paper(width: f64, height: f64) -> (HtmlCanvasElement, Self) {
        const RATIO: f64 = 3.0;
        let element = offscreen((width * RATIO) as usize, (height * RATIO) as usize);
        let pen = pen(&element);
        let _ = pen.scale(RATIO, RATIO);
        pen.set_font(FONT);
        pen.set_text_baseline("middle");
        let [text, muted, line, accent, error] = ["#000", "#444", "#ddd", "#4b47c9", "#bd2130"].map(String::from);
        let surface = Self { pen, width, height, ratio: RATIO, ink: Ink { text, muted, line, accent, error } };
        surface.fill("#fff", [0.0, 0.0, width, height]);
        (element, surface)
    }

    pub fn fill(&self, colour: &str, [x, y, width, height]: [f64; 4]) {
        self.pen.set_fill_style_str(colour);
        self.pen.fill_rect(x, y, width, height);
    }

    /// A frame that shows on any colour.
    pub fn frame(&self, colour: &str, [x, y, width, height]: [f64; 4]) {
        for (colour, thickness) in [("#000a", 3.5), (colour, 1.5)] {
            self.pen.set_stroke_style_str(colour);
            self.pen.set_line_width(thickness);
            self.pen.stroke_rect(x, y, width, height);
        }
    }

    /// `align` is "left", "center" or "right", and `turn` is in degrees anticlockwise.
    pub fn write(&self, text: &str, colour: &str, (x, y): (f64, f64), align: &str, turn: f64) {
        self.pen.save();
        let _ = self.pen.translate(x, y).and_then(|()| self.pen.rotate(-turn.to_radians()));
        self.pen.set_fill_style_str(colour);
        self.pen.set_text_align(align);
        let _ = self.pen.fill_text(text, 0.0, 0.0);
        self.pen.restore();
    }

    /// Draws RGBA pixels, `columns` to a row, stretched over a rectangle.
    pub fn stretch(&self, pixels: &[u8], columns: usize, [x, y, width, height]: [f64; 4], smooth: bool) {
        thread_local!(static SCRATCH: HtmlCanvasElement = offscreen(1, 1));
        SCRATCH.with(|scratch| {
            put_pixels(scratch, columns, pixels);
            self.pen.set_image_smoothing_enabled(smooth);
            let _ = self.pen.draw_image_with_html_canvas_element_and_dw_and_dh(scratch, x, y, width, height);
        });
    }

    /// Runs `draw` with everything outside a rectangle protected.
    pub fn within(&self, [x, y, width, height]: [f64; 4], draw: impl FnOnce()) {
        self.pen.save();
        self.pen.begin_path();
        self.pen.rect(x, y, width, height);
        self.pen.clip();
        draw();
        self.pen.restore();
    }
}

/// Where the pointer is within the element that listens.
pub fn pointer(event: &web_sys::MouseEvent, canvas: NodeRef<Canvas>) -> (f64, f64) {
    let Some(bounds) = canvas.get_untracked().map(|canvas| canvas.get_bounding_client_rect()) else {
        return (0.0, 0.0);
    };
    (f64::from(event.client_x()) - bounds.left(), f64::from(event.client_y()) - bounds.top())
}
