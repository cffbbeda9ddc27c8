//! One query against every key: from their vectors to the weights, with real numbers.

use attnscope::internal::figure::palette::{Palette, hex};
use attnscope::internal::figure::{extent, label};
use attnscope::internal::worker::events::QueryNumbers;
use leptos::prelude::*;

use crate::app::{App, bind};
use crate::widgets::{canvas, decimal, hint, memo, react, select_position, when};

/// Only the rows in sight exist, so that 512 keys cost no more than 20.
const ROW: usize = 26;
const ROWS_IN_SIGHT: usize = 18;
const VECTOR_COLUMNS: [&str; 3] = ["Key", "k", "q × k"];

#[derive(Clone, Copy, PartialEq)]
struct Palettes {
    /// For the query and the keys.
    vectors: Palette,
    products: Palette,
}

fn with_numbers<T>(app: App, read: impl FnOnce(&QueryNumbers) -> T) -> Option<T> {
    app.drawn.get()?.query.as_ref().map(read)
}

pub fn query(app: App) -> impl IntoView {
    when(move || with_numbers(app, |_| ()).is_some(), move || table(app))
}

fn table(app: App) -> impl IntoView {
    let palettes = memo(move || {
        with_numbers(app, |numbers| Palettes {
            vectors: Palette::signed(extent(&numbers.query).max(extent(&numbers.keys))),
            products: Palette::signed(extent(&numbers.products)),
        })
    });
    let keys = memo(move || with_numbers(app, |numbers| numbers.detail.keys.len()).unwrap_or(0));
    let scrolled_rows = RwSignal::new(0_usize);
    let first = move || scrolled_rows.get().min(keys.get().saturating_sub(ROWS_IN_SIGHT));
    let end = move || keys.get().min(first() + ROWS_IN_SIGHT);
    let on_scroll = move |event| {
        let top = event_target::<web_sys::Element>(&event).scroll_top() as usize;
        scrolled_rows.set((top / ROW).saturating_sub(1));
    };

    let rows = move || {
        let palettes = palettes.get()?;
        with_numbers(app, |numbers| (first()..end()).map(|key| row(numbers, palettes, key)).collect_view())
    };
    let query_strip = move || {
        let palettes = palettes.get()?;
        with_numbers(app, |numbers| strip(&numbers.query, &palettes.vectors))
    };
    let legend = move || {
        let palettes = palettes.get()?;
        with_numbers(app, |numbers| legend(numbers, palettes))
    };
    let has_positions = move || with_numbers(app, |numbers| !numbers.positions.is_empty()) == Some(true);
    let has_bias = move || with_numbers(app, |numbers| numbers.detail.has_bias()) == Some(true);
    let step_names = memo(move || with_numbers(app, |numbers| numbers.detail.step_names()).unwrap_or_default());
    let headings = move || {
        let names = VECTOR_COLUMNS.iter().chain(step_names.get());
        names.map(|&name| view! { <th scope="col">{name}</th> }).collect_view()
    };
    view! {
        <div class="row">
            {select_position("Query", bind!(app, SELECTION.query), app.result(|overview| overview.queries.clone()))}
            <span class="hint">"q"</span><div class="grow">{query_strip}</div>
        </div>
        <div class="steps" tabindex="0" role="group" aria-label="From scores to weights" on:scroll=on_scroll>
            <table class="numbers" class:biased=has_bias>
                <thead><tr>{headings}</tr></thead>
                <tbody>
                    <tr aria-hidden="true" style:height=move || format!("{}px", first() * ROW) />
                    {rows}
                    <tr aria-hidden="true" style:height=move || format!("{}px", (keys.get() - end()) * ROW) />
                </tbody>
            </table>
        </div>
        {legend}
        {when(has_positions, move || positions(app))}
    }
}

fn legend(numbers: &QueryNumbers, palettes: Palettes) -> AnyView {
    let [_, _, vectors] = palettes.vectors.ticks();
    let [_, _, products] = palettes.products.ticks();
    let width = numbers.detail.width;
    let scale = decimal(numbers.detail.scale);
    let rotated = if numbers.detail.is_rotated { " Both q and k are shown after their rotation." } else { "" };
    hint(format!(
        "Each strip is {width} numbers, red below zero and blue above: to ±{vectors} in q and k, ±{products} in their \
         product. The scale is {scale}.{rotated}"
    ))
}

fn row(numbers: &QueryNumbers, palettes: Palettes, key: usize) -> impl IntoView + use<> {
    let detail = &numbers.detail.keys[key];
    let dimensions = key * numbers.detail.width..(key + 1) * numbers.detail.width;
    let mut steps = detail.steps(|number| format!("{number:.3}"), "−∞");
    let weight = steps.pop();
    view! {
        <tr>
            <th scope="row"><bdi>{label(&detail.token)}</bdi></th>
            <td>{strip(&numbers.keys[dimensions.clone()], &palettes.vectors)}</td>
            <td>{strip(&numbers.products[dimensions], &palettes.products)}</td>
            {steps.into_iter().map(|step| view! { <td>{step}</td> }).collect_view()}
            <td class="weight" style=("--share", format!("{}%", 100.0 * detail.weight))>{weight}</td>
        </tr>
    }
}

/// A vector as a row of colours.
fn strip(values: &[f32], palette: &Palette) -> impl IntoView + use<> {
    let mut numbers = Vec::new();
    let mut stops = Vec::new();
    for (index, &value) in values.iter().enumerate() {
        let end = 100.0 * (index + 1) as f32 / values.len() as f32;
        numbers.push(format!("{value:.2}"));
        stops.push(format!("{} 0 {end:.2}%", hex(palette.colour(value))));
    }
    view! { <div class="strip" title=numbers.join("  ") style:background=format!("linear-gradient(90deg, {})", stops.join(", ")) /> }
}

/// A learned table has a few huge values, beside which all the rest would be blank.
fn positions_palette(values: &[f32]) -> Palette {
    let rms = (values.iter().map(|value| value * value).sum::<f32>() / values.len() as f32).sqrt();
    Palette::signed(extent(values).min(1.5 * rms))
}

fn positions(app: App) -> impl IntoView {
    let element = NodeRef::<leptos::html::Canvas>::new();
    react(move || {
        let element = element.get()?;
        with_numbers(app, |QueryNumbers { positions, d_model, .. }| {
            let palette = positions_palette(positions);
            canvas::put_pixels(
                &element,
                *d_model,
                &canvas::opaque(positions.iter().map(|&value| palette.colour(value))),
            );
        })
    });
    let caption = move || {
        with_numbers(app, |QueryNumbers { positions, d_model, .. }| {
            let [_, _, end] = positions_palette(positions).ticks();
            let rows = positions.len() / d_model;
            format!(
                "The positional encoding: {rows} positions down, {d_model} dimensions across. The colours end at ±{end}."
            )
        })
    };
    view! {
        <figure>
            <canvas class="positions" node_ref=element role="img" aria-label="Positional encoding" />
            <figcaption class="hint">{caption}</figcaption>
        </figure>
    }
}
