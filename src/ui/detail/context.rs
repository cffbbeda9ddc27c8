//! The input as it was given, tinted by one query's weights: running text, a picture, or a spectrogram.

use attnscope::internal::figure::palette::{Palette, Scale};
use attnscope::internal::figure::{Figure, extent};
use attnscope::internal::input::token::Kind;
use leptos::html::Canvas;
use leptos::prelude::*;

use super::line_at;
use crate::state::App;
use crate::widgets::{canvas, decimal, when};

/// A longer text is shown a page at a time, following the query.
const PAGE: usize = 512;

pub fn context(app: App) -> impl IntoView {
    let (side, bands) = (app.result(|overview| overview.side), app.result(|overview| overview.bands));
    let row = Memo::new(move |_| app.figures.get().map(|figures| line_at(&figures[0].queries, app.focus().0)));
    // Linformer's keys are no part of the input.
    let tokens_as_keys = app.result(|overview| overview.tokens.0 == overview.tokens.1);
    view! {
        {when(move || side.get().is_some() && tokens_as_keys.get(), move || picture(app, row, side))}
        {when(move || bands.get().is_some() && tokens_as_keys.get(), move || sound(app, row, bands))}
        {text(app, row)}
    }
}

fn point_at(app: App, query: Option<usize>) {
    if app.hover.get_untracked() != query.map(|query| (query, None)) {
        app.hover.set(query.map(|query| (query, None)));
    }
}

/// The columns of one kind, and one row's weights on them.
fn weights_on(figure: &Figure, row: usize, kind: Kind) -> Vec<f32> {
    figure
        .keys
        .iter()
        .zip(figure.row(row))
        .filter(|(line, _)| line.token.kind == kind)
        .map(|(_, &weight)| weight.max(0.0))
        .collect()
}

fn text(app: App, row: Memo<Option<usize>>) -> impl IntoView {
    let root = NodeRef::<leptos::html::P>::new();
    let words = Memo::new(move |_| {
        let Some(figures) = app.figures.get() else { return Vec::new() };
        let words = figures[0]
            .keys
            .iter()
            .enumerate()
            .filter(|(_, line)| !matches!(line.token.kind, Kind::Patch | Kind::Frame));
        words.map(|(column, line)| (column, line.index, line.token.clone())).collect::<Vec<_>>()
    });
    let page = Memo::new(move |_| {
        words.with(|words| {
            words.partition_point(|word| word.1 <= app.settings.read().query).saturating_sub(1) / PAGE * PAGE
        })
    });
    let spans = move || {
        let span = |(_, index, token): &(usize, usize, attnscope::internal::input::token::Token)| {
            view! { {(token.kind != Kind::Piece).then_some(" ")}<bdi data-index=*index>{token.text.clone()}</bdi> }
        };
        words.read().iter().skip(page.get()).take(PAGE).map(span).collect_view()
    };
    // Tinting by hand costs one call for each word, where a signal for each would cost several.
    let focus = Memo::new(move |_| app.focus());
    crate::widgets::react(move || {
        let (root, figures, (query, key)) = (root.get()?, app.figures.get()?, focus.get());
        let (weights, page, words) =
            (figures[0].row(row.get().filter(|&row| row < figures[0].queries.len())?), page.get(), words.read());
        let (most, spans, key) = (extent(weights), root.children(), line_at(&figures[0].keys, key));
        for (place, (column, index, _)) in words.iter().skip(page).take(PAGE).enumerate() {
            let step = (weights.get(*column)? / most * 10.0).clamp(0.0, 10.0).round() as usize;
            let class = format!(
                "tint{step}{}{}",
                if *index == query { " query" } else { "" },
                if *column == key { " key" } else { "" }
            );
            spans.item(place as u32)?.set_class_name(&class);
        }
        Some(())
    });
    let index_at =
        |event: &web_sys::Event| event_target::<web_sys::Element>(event).get_attribute("data-index")?.parse().ok();
    view! {
        <p class="running" dir="auto" node_ref=root tabindex="0" role="group" aria-label="The input, tinted by the chosen query's weights"
            on:pointerover=move |event| index_at(&event).into_iter().for_each(|index| point_at(app, Some(index))) on:pointerleave=move |_| point_at(app, None)
            on:click=move |event| index_at(&event).into_iter().for_each(|index| app.change(|settings| settings.query = index))>
            {spans}
        </p>
    }
}

/// A canvas on which pointing picks a query. `query_at` takes shares of its width and height.
fn surface(
    app: App,
    class: &'static str,
    name: &'static str,
    query_at: impl Fn(f64, f64) -> Option<usize> + Copy + 'static,
    draw: impl Fn(&canvas::Surface) + 'static,
) -> impl IntoView {
    let element = NodeRef::<Canvas>::new();
    let size = canvas::watch_size(element);
    canvas::paint(app, element, size, draw);
    let pointed = move |event: &web_sys::MouseEvent| {
        let ((x, y), (width, height)) = (canvas::pointer(event, element), size.get_untracked());
        query_at((x / width).clamp(0.0, 0.9999), (y / height).clamp(0.0, 0.9999))
    };
    view! {
        <canvas class=class node_ref=element role="img" aria-label=name aria-describedby="readout"
            on:pointermove=move |event| point_at(app, pointed(&event)) on:pointerleave=move |_| point_at(app, None)
            on:click=move |event| pointed(&event).into_iter().for_each(|query| app.change(|settings| settings.query = query)) />
    }
}

/// The least and the largest weight.
fn span(weights: &[f32]) -> (f32, f32) {
    (weights.iter().copied().fold(1.0, f32::min), extent(weights))
}

fn picture(app: App, row: Memo<Option<usize>>, side: Memo<Option<usize>>) -> impl IntoView {
    let weights = Memo::new(move |_| Some(weights_on(&app.figures.get()?[0], row.get()?, Kind::Patch)));
    let query_at = move |x: f64, y: f64| {
        side.get_untracked().map(|side| 1 + (y * side as f64) as usize * side + (x * side as f64) as usize)
    };
    let draw = move |surface: &canvas::Surface| {
        let (Some(image), Some(side), Some(weights)) = (app.files.picture.get(), side.get(), weights.get()) else {
            return;
        };
        let (whole, (least, most)) = ([0.0, 0.0, surface.width, surface.height], span(&weights));
        surface.stretch(&image.data, image.width, whole, image.width > 64);
        let shade: Vec<u8> =
            weights.iter().flat_map(|weight| [12, 6, 32, (215.0 * (most - weight) / (most - least)) as u8]).collect();
        surface.stretch(&shade, side, whole, false);
        if let Some(patch) = app.focus().0.checked_sub(1).filter(|&patch| patch < side * side) {
            let size = surface.width / side as f64;
            surface.frame("#fff", [(patch % side) as f64 * size, (patch / side) as f64 * size, size, size]);
        }
    };
    let caption = move || {
        weights.get().map(|weights| {
            let (least, most) = span(&weights);
            format!("Point at a patch. Its weights run from {} (dark) to {} (clear).", decimal(least), decimal(most))
        })
    };
    view! { <figure class="media">{surface(app, "picture", "The picture, lit by the chosen query's weights", query_at, draw)}<figcaption class="hint">{caption}</figcaption></figure> }
}

fn sound(app: App, row: Memo<Option<usize>>, bands: Memo<Option<usize>>) -> impl IntoView {
    const AXIS: f64 = 18.0;
    const CURVE: f64 = 56.0;
    const POSITIONS_A_SECOND: f64 = 50.0;
    let weights = Memo::new(move |_| Some(weights_on(&app.figures.get()?[0], row.get()?, Kind::Frame)));
    let pixels = Memo::new(move |_| {
        let (shown, bands) = (app.shown.get()?, bands.get()?);
        let (values, frames, palette) =
            (&shown.spectrogram, shown.spectrogram.len() / bands, Palette::new(Scale::Fixed, 1.0));
        // Whisper keeps eight decades below the loudest value, which its scaling makes a range of 2.
        let top = values.iter().copied().fold(f32::MIN, f32::max);
        let colour = |index: usize| {
            palette.colour(1.0 + (values[index % frames * bands + bands - 1 - index / frames] - top) / 2.0)
        };
        Some((canvas::opaque((0..frames * bands).map(colour)), frames))
    });
    let query_at =
        move |x: f64, _| weights.with_untracked(|weights| Some((x * weights.as_ref()?.len() as f64) as usize));
    let draw = move |surface: &canvas::Surface| {
        let (Some((pixels, frames)), Some(weights)) = (&*pixels.read(), weights.get()) else { return };
        let (step, most, bottom) = (surface.width / weights.len() as f64, extent(&weights), surface.height - AXIS);
        surface.stretch(pixels, *frames, [0.0, CURVE, surface.width, bottom - CURVE], true);
        for (position, weight) in weights.iter().enumerate() {
            let height = (CURVE - 4.0) * f64::from(weight / most);
            surface.fill(&surface.ink.accent, [position as f64 * step, CURVE - 2.0 - height, step.max(1.0), height]);
        }
        surface.fill("#ff7a45", [(app.focus().0 as f64 + 0.5) * step - 1.0, 0.0, 2.0, bottom]);
        let second = step * POSITIONS_A_SECOND;
        let apart = [0.1, 0.2, 0.5, 1.0, 2.0, 5.0].into_iter().find(|apart| apart * second > 50.0).unwrap_or(10.0);
        for time in (0..).map(|tick| f64::from(tick) * apart).take_while(|time| time * second < surface.width - 30.0) {
            surface.fill(&surface.ink.muted, [time * second, bottom, 1.0, 5.0]);
            surface.write(
                &format!("{time:.1} s"),
                &surface.ink.muted,
                (time * second + 3.0, bottom + 10.0),
                "left",
                0.0,
            );
        }
    };
    let caption = move || {
        weights.get().map(|weights| {
            format!(
                "Point at a moment. The bars are its weights along the spectrogram; the tallest is {}.",
                decimal(extent(&weights))
            )
        })
    };
    view! { <figure class="media">{surface(app, "sound", "The spectrogram, with the chosen query's weights above it", query_at, draw)}<figcaption class="hint">{caption}</figcaption></figure> }
}
