//! One query against every key: from their vectors to the weights, with real numbers.

use std::sync::Arc;

use attnscope::internal::figure::extent;
use attnscope::internal::figure::palette::{Palette, hex};
use attnscope::internal::trace::query::QueryDetail;
use attnscope::internal::worker::events::{Event, Outcome};
use attnscope::internal::worker::requests::Request;
use leptos::prelude::*;

use super::label;
use crate::engine;
use crate::state::{App, bind};
use crate::widgets::{canvas, decimal, hint, select_from};

/// Only the rows in sight exist, so that 512 keys cost no more than 20.
const ROW: usize = 26;
const ROWS_IN_SIGHT: usize = 18;

struct Shown {
    detail: QueryDetail,
    /// The query, the keys, their products, and the positional encoding.
    arrays: Vec<Vec<f32>>,
    /// One for the query and the keys, and one for the products.
    palettes: [Palette; 2],
}

pub fn query(app: App) -> impl IntoView {
    let (shown, first) = (RwSignal::new(None::<Result<Arc<Shown>, String>>), RwSignal::new(0));
    let wanted = Memo::new(move |_| (app.spec(), app.settings.read().query.min(app.shape().queries.saturating_sub(1))));
    crate::widgets::react(move || {
        let (_, (spec, query)) = (app.shown.get()?, wanted.get());
        engine::send(&Request::Query { spec, query }, move |reply| match reply.outcome {
            Outcome::Done(Event::Query(detail)) => {
                let arrays = reply.arrays;
                let palettes = [extent(&arrays[0]).max(extent(&arrays[1])), extent(&arrays[2])].map(Palette::signed);
                shown.try_set(Some(Ok(Arc::new(Shown { detail, arrays, palettes }))));
            }
            Outcome::Failed { message, .. } => _ = shown.try_set(Some(Err(message))),
            _ => {}
        });
        Some(())
    });
    let good = move || shown.get()?.ok();
    let queries = app.result(|overview| {
        overview.tokens.0.iter().enumerate().map(|(index, text)| (index, format!("{index} {text}"))).collect::<Vec<_>>()
    });
    let rows = move || {
        good().map(|shown| {
            (first.get()..shown.detail.keys.len().min(first.get() + ROWS_IN_SIGHT))
                .map(|key| row(&shown, key))
                .collect_view()
        })
    };
    let rest = move || good().map_or(0, |shown| shown.detail.keys.len().saturating_sub(first.get() + ROWS_IN_SIGHT));
    let on_scroll = move |event| {
        first.set((event_target::<web_sys::Element>(&event).scroll_top() as usize / ROW).saturating_sub(1))
    };
    let legend = |shown: Arc<Shown>| {
        let [vectors, products] = shown.palettes.map(|palette| palette.ticks()[2].clone());
        let QueryDetail { width, scale, .. } = shown.detail;
        hint(format!(
            "Each strip is {width} numbers, red below zero and blue above: to ±{vectors} in q and k, ±{products} in their product. The scale is {}.",
            decimal(scale)
        ))
    };
    view! {
        {move || shown.get()?.err().map(|reason| view! { <p class="notice">{reason}</p> })}
        <div class="stack" class:gone=move || good().is_none()>
            <div class="row">
                {select_from("Query", bind!(app, query), move || queries.get())}
                <span class="hint">"q"</span><div class="grow">{move || good().map(|shown| strip(&shown.arrays[0], &shown.palettes[0]))}</div>
            </div>
            <div class="steps" tabindex="0" role="group" aria-label="From scores to weights" on:scroll=on_scroll>
                <table class="numbers">
                    <thead><tr>{["Key", "k", "q × k", "Score", "Scaled", "Masked", "Softmax"].map(|name| view! { <th scope="col">{name}</th> })}</tr></thead>
                    <tbody>
                        <tr aria-hidden="true" style:height=move || format!("{}px", first.get() * ROW) />
                        {rows}
                        <tr aria-hidden="true" style:height=move || format!("{}px", rest() * ROW) />
                    </tbody>
                </table>
            </div>
            {move || good().map(legend)}
            {move || good().filter(|shown| !shown.arrays[3].is_empty()).map(|shown| positions(app, shown))}
        </div>
    }
}

fn row(shown: &Shown, key: usize) -> impl IntoView + use<> {
    let (detail, width) = (&shown.detail.keys[key], shown.detail.width);
    let part = |array: usize| strip(&shown.arrays[array][key * width..][..width], &shown.palettes[array - 1]);
    view! {
        <tr>
            <th scope="row"><bdi>{label(&detail.token)}</bdi></th>
            <td>{part(1)}</td>
            <td>{part(2)}</td>
            <td>{format!("{:.3}", detail.score)}</td>
            <td>{format!("{:.3}", detail.scaled)}</td>
            <td>{if detail.masked { "−∞".to_owned() } else { format!("{:.3}", detail.scaled) }}</td>
            <td class="weight" style=("--share", format!("{}%", 100.0 * detail.weight))>{format!("{:.3}", detail.weight)}</td>
        </tr>
    }
}

/// A vector as a row of colours.
fn strip(values: &[f32], palette: &Palette) -> impl IntoView + use<> {
    let stop = |(index, &value): (usize, &f32)| {
        format!("{} 0 {:.2}%", hex(palette.colour(value)), 100.0 * (index + 1) as f32 / values.len() as f32)
    };
    let numbers: Vec<String> = values.iter().map(|value| format!("{value:.2}")).collect();
    let stops: Vec<String> = values.iter().enumerate().map(stop).collect();
    view! { <div class="strip" title=numbers.join("  ") style:background=format!("linear-gradient(90deg, {})", stops.join(", ")) /> }
}

fn positions(app: App, shown: Arc<Shown>) -> impl IntoView {
    let (element, width) = (NodeRef::<leptos::html::Canvas>::new(), shown.detail.width * untrack(|| app.shape()).heads);
    // A learned table has a few huge values, beside which all the rest would be blank.
    let values = &shown.arrays[3];
    let rms = (values.iter().map(|value| value * value).sum::<f32>() / values.len() as f32).sqrt();
    let palette = Palette::signed(extent(values).min(1.5 * rms));
    let caption = format!(
        "The positional encoding: {} positions down, {width} dimensions across. The colours end at ±{}.",
        values.len() / width,
        palette.ticks()[2]
    );
    crate::widgets::react(move || {
        element.get().map(|element| {
            canvas::put_pixels(
                &element,
                width,
                &canvas::opaque(shown.arrays[3].iter().map(|&value| palette.colour(value))),
            )
        })
    });
    view! { <figure><canvas class="positions" node_ref=element role="img" aria-label="Positional encoding" /><figcaption class="hint">{caption}</figcaption></figure> }
}
