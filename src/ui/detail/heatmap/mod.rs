//! The large heatmap: pointing, zooming and the legend.

mod frame;
mod paint;

use std::sync::Arc;

use attnscope::internal::figure::Figure;
use attnscope::internal::figure::palette::{MASKED_COLOUR, NAN_COLOUR, Palette, Rgb, hex};
use leptos::ev::{KeyboardEvent, PointerEvent, WheelEvent};
use leptos::html::Canvas;
use leptos::prelude::*;

use super::line_at;
use crate::state::App;
use crate::widgets::{canvas, each, when};
use frame::{Frame, Window};

/// Below this many tokens every cell is large enough already, and the wheel scrolls the page as usual.
const ZOOMABLE: usize = 32;
const ZOOM_STEP: f64 = 1.6;

/// One heatmap, or the three of a comparison. They zoom together.
pub fn heatmaps(app: App) -> impl IntoView {
    let count = Memo::new(move |_| if app.is_comparing() { 3 } else { 1 });
    let size = Memo::new(move |_| {
        app.figures
            .get()
            .and_then(|figures| Some((figures.first()?.queries.len(), figures.first()?.keys.len())))
            .unwrap_or_default()
    });
    let window = RwSignal::new(Window::WHOLE);
    Effect::watch(move || size.track(), move |(), _, _| window.set(Window::WHOLE), false);
    // Whatever moves the selection, the keyboard or a finding, it stays in sight.
    let selected = app.setting(|settings| (settings.query, settings.key));
    crate::widgets::react(move || {
        let ((query, key), figures) = (selected.get(), app.figures.get_untracked()?);
        let centre = |lines: &[_], position| (line_at(lines, position) as f64 + 0.5) / lines.len() as f64;
        window.update(|window| window.include(centre(&figures[0].keys, key), centre(&figures[0].queries, query)));
        Some(())
    });
    let longest = move || size.get().0.max(size.get().1);
    let zoom = move |name: &'static str, sign: &'static str, factor: f64| {
        view! { <button aria-label=name on:click=move |_| window.update(|window| window.zoom(factor, (0.5, 0.5), longest()))>{sign}</button> }
    };
    let zooms = move || {
        view! {
            <div class="row">
                {zoom("Zoom in", "+", ZOOM_STEP)}{zoom("Zoom out", "−", 1.0 / ZOOM_STEP)}{zoom("Show the whole map", "Fit", 0.0)}
                <span class="hint">"Scroll to zoom, drag to pan. Cells smaller than a pixel show their largest weight."</span>
            </div>
        }
    };
    view! {
        <div class="heatmaps">{each(move || (0..count.get()).collect(), move |index| heatmap(app, index, window))}</div>
        {when(move || longest() >= ZOOMABLE, zooms)}
    }
}

fn heatmap(app: App, index: usize, window: RwSignal<Window>) -> impl IntoView {
    let (base, top) = (NodeRef::<Canvas>::new(), NodeRef::<Canvas>::new());
    let (size, scale, answer) = (
        canvas::watch_size(base),
        app.setting(|settings| settings.scale),
        app.result(|overview| overview.answer.clone()),
    );
    let levels = Memo::new_with_compare(
        move |_| {
            app.figures
                .get()
                .filter(|figures| index < figures.len())
                .map(|figures| Arc::new(paint::Levels::new(figures, index)))
        },
        |_, _| true,
    );
    let with_figure = move |read: &mut dyn FnMut(&Figure)| levels.get().iter().for_each(|levels| read(levels.figure()));
    let margins = Memo::new(move |_| levels.get().map(|levels| frame::margins(levels.figure())).unwrap_or_default());
    let frame = Memo::new(move |_| {
        levels.get().map(|levels| Frame::new(levels.figure(), size.get(), margins.get(), window.get()))
    });
    let palette = Memo::new(move |_| levels.get().map(|levels| Palette::of(levels.figure(), scale.get())));

    canvas::paint(app, base, size, move |surface| {
        if let (Some(levels), Some(frame), Some(palette)) = (levels.get(), frame.get(), palette.get()) {
            paint::map(surface, &frame, &levels, &palette);
            answer.with(|answer| {
                answer.iter().for_each(|answer| paint::right_keys(surface, &frame, levels.figure(), &answer.right_keys))
            });
        }
    });
    let focus = Memo::new(move |_| app.focus());
    canvas::paint(app, top, size, move |surface| {
        with_figure(&mut |figure| {
            frame.get().iter().for_each(|frame| paint::crosshair(surface, frame, figure, focus.get()))
        })
    });

    let cell_at = move |event: &web_sys::MouseEvent| {
        let ((row, column), levels) =
            (frame.get_untracked()?.cell_at(canvas::pointer(event, top))?, levels.get_untracked()?);
        Some((levels.figure().queries[row].index, levels.figure().keys[column].index))
    };
    let select = move |(query, key)| app.change(|settings| (settings.query, settings.key) = (query, key));
    // Where a drag last was, and how far it has gone.
    let drag = StoredValue::new(None::<((f64, f64), f64)>);
    let on_move = move |event: PointerEvent| {
        if let (Some((last, travelled)), Some(frame), 1) = (drag.get_value(), frame.get_untracked(), event.buttons()) {
            let now = canvas::pointer(&event, top);
            drag.set_value(Some((now, travelled + (now.0 - last.0).hypot(now.1 - last.1))));
            window.update(|window| window.pan((last.0 - now.0) / frame.area[2], (last.1 - now.1) / frame.area[3]));
        }
        let hover = cell_at(&event).map(|(query, key)| (query, Some(key)));
        if app.hover.get_untracked() != hover {
            app.hover.set(hover);
        }
    };
    let longest = move || frame.get_untracked().map_or(0, |frame| frame.rows.max(frame.columns));
    let on_wheel = move |event: WheelEvent| {
        let whole_and_down = window.get_untracked() == Window::WHOLE && event.delta_y() > 0.0;
        if let Some(at) = frame
            .get_untracked()
            .and_then(|frame| frame.share_at(canvas::pointer(&event, top)))
            .filter(|_| longest() >= ZOOMABLE && !whole_and_down)
        {
            event.prevent_default();
            window.update(|window| {
                window.zoom(ZOOM_STEP.powf((-event.delta_y() / 150.0).clamp(-1.0, 1.0)), at, longest())
            });
        }
    };
    let on_key = move |event: KeyboardEvent| {
        let (down, right) = match event.key().as_str() {
            "ArrowUp" => (-1, 0),
            "ArrowDown" => (1, 0),
            "ArrowLeft" => (0, -1),
            "ArrowRight" => (0, 1),
            key @ ("+" | "=" | "-") => {
                return window.update(|window| {
                    window.zoom(if key == "-" { 1.0 / ZOOM_STEP } else { ZOOM_STEP }, (0.5, 0.5), longest())
                });
            }
            _ => return,
        };
        event.prevent_default();
        app.hover.set(None);
        let moved = |lines: &[super::Line], position, by| {
            lines[line_at(lines, position).saturating_add_signed(by).min(lines.len() - 1)].index
        };
        let (query, key) = app.settings.with_untracked(|settings| (settings.query, settings.key));
        with_figure(&mut |figure| select((moved(&figure.queries, query, down), moved(&figure.keys, key, right))));
    };
    let title = move || levels.get().map(|levels| levels.figure().title.clone());
    let outlined = move || {
        answer.with(|answer| answer.as_ref().is_some_and(|answer| answer.right_keys.iter().any(Option::is_some)))
    };
    view! {
        <figure>
            {move || app.is_comparing().then(|| view! { <figcaption>{if index == 0 { Some("This run".to_owned()) } else { title() }}</figcaption> })}
            <div class="layers" class:zoomed=move || window.get() != Window::WHOLE>
                <canvas node_ref=base />
                <canvas node_ref=top tabindex="0" role="img" aria-describedby="readout"
                    aria-label=move || format!("Heatmap of {}. Arrow keys move through its cells.", title().unwrap_or_default())
                    on:pointerdown=move |event| drag.set_value(Some((canvas::pointer(&event, top), 0.0)))
                    on:click=move |event| cell_at(&event).filter(|_| drag.get_value().is_none_or(|drag| drag.1 < 5.0)).into_iter().for_each(select)
                    on:pointermove=on_move on:pointerleave=move |_| app.hover.set(None) on:wheel=on_wheel on:keydown=on_key />
            </div>
            <div class="legend">
                {move || palette.get().map(ramp)}
                {move || levels.get().filter(|levels| levels.has_masked).map(|_| swatch("Masked", MASKED_COLOUR))}
                {move || levels.get().filter(|levels| levels.has_nan).map(|_| swatch("NaN", NAN_COLOUR))}
                {move || outlined().then(|| view! { <span><i class="outline" />"Right key"</span> })}
            </div>
        </figure>
    }
}

fn ramp(palette: Palette) -> impl IntoView {
    let stops: Vec<String> = (0..=16).map(|stop| hex(palette.at(stop as f32 / 16.0))).collect();
    view! {
        <div class="ramp">
            <div style:background=format!("linear-gradient(90deg, {})", stops.join(", ")) />
            {palette.ticks().map(|tick| view! { <span>{tick}</span> })}
        </div>
        <span>{palette.description()}</span>
    }
}

fn swatch(name: &'static str, colour: Rgb) -> impl IntoView {
    view! { <span><i style:background=hex(colour) />{name}</span> }
}
