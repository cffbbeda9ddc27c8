//! The large heatmap: pointing, zooming and the legend.

mod frame;
mod levels;
mod paint;

use std::sync::Arc;

use attnscope::internal::figure::palette::{NAN_COLOUR, Palette, Rgb, hex};
use attnscope::internal::figure::{Figure, Line, Role, line_at};
use attnscope::internal::language::t;
use attnscope::internal::page::{Action, Zoom};
use leptos::ev::{KeyboardEvent, MouseEvent, PointerEvent, WheelEvent};
use leptos::html::Canvas;
use leptos::prelude::*;

use crate::app::{App, Hover, SELECTION};
use crate::widgets::{canvas, each, gradient, memo, when};
use frame::{Frame, Margins};
use levels::Levels;

/// Below this many tokens every cell is large enough already, and the wheel scrolls the page as usual.
const ZOOMABLE: usize = 32;
const ZOOM_STEP: f64 = 1.6;
const CENTRE: (f64, f64) = (0.5, 0.5);
/// A pointer that moves further than this while it is down drags the map, and does not click.
const CLICK_PIXELS: f64 = 5.0;

#[derive(Clone, Copy)]
struct Drag {
    last: (f64, f64),
    travelled: f64,
}

fn is_zoomable(app: App) -> bool {
    app.with_figure(|figure| figure.queries.len().max(figure.keys.len()) >= ZOOMABLE) == Some(true)
}

/// `change` gets the zoom and the map's (rows, columns).
fn change_zoom(app: App, change: impl FnOnce(Zoom, (usize, usize)) -> Zoom) {
    if let Some(size) = untrack(|| app.with_figure(Figure::size)) {
        let zoom = app.peek(|state| state.shown_work().zoom);
        app.send(Action::SetZoom(change(zoom, size)));
    }
}

fn zoom_by(app: App, step: f64, at: (f64, f64)) {
    change_zoom(app, |zoom, size| zoom.by(step, at, size));
}

/// One heatmap, or the three of a comparison. They zoom together.
pub fn heatmaps(app: App) -> impl IntoView {
    let count =
        memo(move || app.drawn.get().filter(|drawn| drawn.is_comparison()).map_or(1, |drawn| drawn.figures.len()));
    let zoom = app.watch_work(|work| work.zoom);
    let zoom_button = move |name: &'static str, sign: &'static str, step: f64| {
        view! { <button aria-label=name on:click=move |_| zoom_by(app, step, CENTRE)>{sign}</button> }
    };
    let zoom_buttons = move || {
        view! {
            <div class="row">
                {zoom_button(t("Zoom in"), "+", ZOOM_STEP)}
                {zoom_button(t("Zoom out"), "−", 1.0 / ZOOM_STEP)}
                {zoom_button(t("Show the whole map"), t("Fit"), 0.0)}
                <span class="hint">{t("Scroll to zoom, drag to pan. Cells smaller than a pixel show their largest weight.")}</span>
            </div>
        }
    };
    view! {
        <div class="heatmaps">{each(move || (0..count.get()).collect(), move |index| heatmap(app, index, zoom))}</div>
        {when(move || is_zoomable(app) || !zoom.get().is_whole(), zoom_buttons)}
    }
}

fn heatmap(app: App, index: usize, zoom: Memo<Zoom>) -> impl IntoView {
    // The crosshair has a canvas of its own, so that pointing does not draw the map again.
    let base = NodeRef::<Canvas>::new();
    let top = NodeRef::<Canvas>::new();
    let size = canvas::watch_size(base);
    let scale = app.watch_work(|work| work.selection.scale);
    let colours = app.watch_work(|work| work.selection.colours);
    let right_keys =
        app.result(|overview| overview.answer.as_ref().map(|answer| answer.right_keys.clone()).unwrap_or_default());
    let levels = Memo::new_with_compare(move |_| Levels::new(app.drawn.get()?, index).map(Arc::new), |_, _| true);
    let margins = memo(move || Some(Margins::of(levels.get()?.figure())));
    let frame = memo(move || Some(Frame::new(levels.get()?.figure(), size.get(), margins.get()?, zoom.get())));
    let height = memo(move || frame::height_of_wide_map(levels.get()?.figure(), size.get().0, margins.get()?));
    let palette =
        memo(move || Some(Palette::of(levels.get()?.figure(), scale.get()).themed(colours.get(), app.dark.get())));

    canvas::paint(app, base, size, move |surface| {
        if let (Some(levels), Some(frame), Some(palette)) = (levels.get(), frame.get(), palette.get()) {
            paint::map(surface, &frame, &levels, &palette);
            paint::right_keys(surface, &frame, levels.figure(), &right_keys.read());
        }
    });
    canvas::paint(app, top, size, move |surface| {
        if let (Some(levels), Some(frame)) = (levels.get(), frame.get()) {
            paint::crosshair(surface, &frame, levels.figure(), app.focus.get());
        }
    });

    let cell_at = move |event: &MouseEvent| {
        let (row, column) = frame.get_untracked()?.cell_at(canvas::pointer(event, top))?;
        let levels = levels.get_untracked()?;
        Some((levels.figure().queries[row].index, levels.figure().keys[column].index))
    };
    let drag = StoredValue::new(None::<Drag>);
    let on_down =
        move |event: PointerEvent| drag.set_value(Some(Drag { last: canvas::pointer(&event, top), travelled: 0.0 }));
    let on_move = move |event: PointerEvent| {
        if let (Some(Drag { last, travelled }), Some(frame), 1) =
            (drag.get_value(), frame.get_untracked(), event.buttons())
        {
            let now = canvas::pointer(&event, top);
            let right = last.0 - now.0;
            let down = last.1 - now.1;
            drag.set_value(Some(Drag { last: now, travelled: travelled + right.hypot(down) }));
            let [_, _, width, height] = frame.area;
            change_zoom(app, |zoom, size| zoom.panned(right / width, down / height, size));
        }
        app.point_at(cell_at(&event).map(|(query, key)| Hover { query, key: Some(key) }));
    };
    let on_click = move |event: MouseEvent| {
        let was_drag = drag.get_value().is_some_and(|drag| drag.travelled >= CLICK_PIXELS);
        if let Some(cell) = cell_at(&event).filter(|_| !was_drag) {
            select(app, cell);
        }
    };
    let on_wheel = move |event: WheelEvent| {
        let scrolls_page = !untrack(|| is_zoomable(app)) || (zoom.get_untracked().is_whole() && event.delta_y() > 0.0);
        let at = frame.get_untracked().and_then(|frame| frame.share_at(canvas::pointer(&event, top)));
        if let Some(at) = at.filter(|_| !scrolls_page) {
            event.prevent_default();
            let notches = (-event.delta_y() / 150.0).clamp(-1.0, 1.0);
            zoom_by(app, ZOOM_STEP.powf(notches), at);
        }
    };
    let on_key = move |event: KeyboardEvent| {
        if let Some(levels) = levels.get_untracked() {
            follow_key(app, levels.figure(), &event);
        }
    };

    let title = move || levels.get().map(|levels| levels.figure().title.clone()).unwrap_or_default();
    let is_checked = app.result(|overview| overview.checked.is_some());
    let caption = move || {
        let own_title = if is_checked.get() { t("Your attention") } else { t("This run") };
        let text = if index == 0 { own_title.to_owned() } else { title() };
        (levels.get()?.figure().role != Role::Alone).then(|| view! { <figcaption>{text}</figcaption> })
    };
    let has = move |test: fn(&Figure) -> bool| move || levels.get().is_some_and(|levels| test(levels.figure()));
    view! {
        <figure>
            {caption}
            <div class="layers" style:height=move || height.get().map_or("auto".to_owned(), |height| format!("{height}px")) class:zoomed=move || !zoom.get().is_whole()>
                <canvas node_ref=base />
                <canvas node_ref=top tabindex="0" role="img" aria-describedby="readout"
                    aria-label=move || t!("Heatmap of {title}. Arrow keys move through its cells.", title = title())
                    on:pointerdown=on_down on:click=on_click on:pointermove=on_move
                    on:pointerleave=move |_| app.point_at(None) on:wheel=on_wheel on:keydown=on_key />
            </div>
            <div class="legend">
                {move || palette.get().map(ramp)}
                {when(has(Figure::has_masked), move || move || palette.get().map(|palette| swatch(t("Masked"), palette.masked)))}
                {when(has(Figure::has_nan), || swatch("NaN", NAN_COLOUR))}
                {when(move || right_keys.read().iter().any(Option::is_some), || view! { <span><i class="outline" />{t("Right key")}</span> })}
            </div>
        </figure>
    }
}

fn select(app: App, (query, key): (usize, usize)) {
    app.edit(SELECTION, |selection| {
        selection.query = query;
        selection.key = key;
    });
}

fn follow_key(app: App, figure: &Figure, event: &KeyboardEvent) {
    let (down, right) = match event.key().as_str() {
        "ArrowUp" => (-1, 0),
        "ArrowDown" => (1, 0),
        "ArrowLeft" => (0, -1),
        "ArrowRight" => (0, 1),
        "+" | "=" => return zoom_by(app, ZOOM_STEP, CENTRE),
        "-" => return zoom_by(app, 1.0 / ZOOM_STEP, CENTRE),
        _ => return,
    };
    event.prevent_default();
    app.point_at(None);
    let moved = |lines: &[Line], position, by| {
        let line = line_at(lines, position).saturating_add_signed(by);
        lines[line.min(lines.len() - 1)].index
    };
    let (query, key) = app.focus.get_untracked();
    select(app, (moved(&figure.queries, query, down), moved(&figure.keys, key, right)));
}

fn ramp(palette: Palette) -> impl IntoView {
    view! {
        <div class="ramp">
            <div style:background=gradient(&palette) />
            {palette.ticks().map(|tick| view! { <span>{tick}</span> })}
        </div>
        <span class="scale">{palette.description()}</span>
    }
}

fn swatch(name: &'static str, colour: Rgb) -> impl IntoView {
    view! { <span><i style:background=hex(colour) />{name}</span> }
}
