//! The chosen head, large. All its views share one selection of layer, head and token.

mod arcs;
mod block;
mod context;
mod heatmap;
mod query;

use attnscope::internal::figure::palette::Scale;
use attnscope::internal::figure::{Figure, Line, MASKED, Measure, Pool};
use attnscope::internal::input::token::{Kind, Token};
use leptos::prelude::*;

use crate::grid;
use crate::state::settings::View;
use crate::state::{App, Place, bind};
use crate::widgets::{Binding, checkbox, decimal, fold, problem, select, select_from, tabs, when};

const SCALES: &[(Scale, &str)] = &[(Scale::Head, "Per head"), (Scale::Fixed, "Fixed 0–1"), (Scale::Log, "Log")];
const MEASURES: &[(Measure, &str)] = &[(Measure::Attention, "Attention"), (Measure::NormWeighted, "Norm-weighted")];
const POOLS: &[(Pool, &str)] = &[
    (Pool::Head, "This head"),
    (Pool::LayerMean, "Mean of the layer"),
    (Pool::LayerMax, "Maximum of the layer"),
    (Pool::ModelMean, "Mean of the model"),
    (Pool::ModelMax, "Maximum of the model"),
];

/// The row or column that holds a position, or else the nearest one before it.
fn line_at(lines: &[Line], position: usize) -> usize {
    lines.partition_point(|line| line.index <= position).saturating_sub(1)
}

/// A token for an axis. A piece of a word gets a dot in front.
fn label(token: &Token) -> String {
    format!("{}{}", if token.kind == Kind::Piece { "·" } else { "" }, token.text)
}

fn cell_text(cell: f32) -> String {
    if cell == MASKED { "masked".to_owned() } else { decimal(cell) }
}

pub fn detail(app: App) -> impl IntoView {
    let chosen = app.setting(|settings| settings.view);
    // Rollout is a product over layers, so it opens on the last one.
    let set_view = move |view| {
        app.change(|settings| {
            (settings.view, settings.layer) = (
                view,
                if view == View::Rollout { untrack(|| app.shape()).layers.saturating_sub(1) } else { settings.layer },
            )
        })
    };
    let first = move |read: fn(&Figure) -> String| {
        app.figures.with(|figures| Some(read(figures.as_ref()?.first()?))).unwrap_or_default()
    };
    let stats = Memo::new(move |_| {
        let spec = app.spec();
        grid::stats(app, (spec.layer, spec.head))
            .filter(|_| spec.pool == Pool::Head && spec.measure != Measure::Rollout)
    });
    let numbers = move || {
        stats.get().map(|stats| {
            let distance =
                stats.mean_distance.map_or(String::new(), |distance| format!(" · mean distance {distance:.1}"));
            let crossing = stats
                .crossing
                .map_or(String::new(), |share| format!(" · {:.0}% crosses between text and media", 100.0 * share));
            format!(
                "Entropy {:.3} · {:.1} effective keys · mean maximum {:.2}{distance}{crossing}",
                stats.entropy, stats.effective_keys, stats.mean_max
            )
        })
    };
    let items = app.result(|overview| overview.grid.shape.items);
    let item_picker = move || {
        select_from("Item", bind!(app, item), move || (0..items.get()).map(|item| (item, item.to_string())).collect())
    };
    let is = move |views: &'static [View]| move || views.contains(&chosen.get());
    view! {
        <section class="card stack detail" aria-label="Detail">
            <div class="row">
                <h2 class="grow">{move || first(|figure| figure.title.clone())}<span>{move || stats.get().map(|stats| format!(" · {}", grid::describe(&stats)))}</span></h2>
                {when(move || items.get() > 1, item_picker)}
                {tabs("View", Binding::new(move || chosen.get(), set_view), View::MENU)}
            </div>
            <p class="hint">{numbers}</p>
            {problem(app, Place::View)}
            {when(is(&[View::Heatmap, View::Rollout]), move || heatmap::heatmaps(app))}
            {when(is(&[View::Arcs]), move || arcs::arcs(app))}
            {when(is(&[View::Query]), move || query::query(app))}
            <p class="followed">{move || if chosen.get() == View::Query { String::new() } else { first(|figure| figure.notes.join(". ")) }}</p>
            {readout(app)}
            {context::context(app)}
            {when(is(&[View::Query]), move || block::block(app))}
            {fold("Summaries", || false, move || summaries(app))}
        </section>
    }
}

/// The cell under the crosshair, in a place that does not move.
fn readout(app: App) -> impl IntoView {
    let cell = move || {
        let (figures, (query, key)) = (app.figures.get()?, app.focus());
        let first = figures.first()?;
        let (row, column) = (line_at(&first.queries, query), line_at(&first.keys, key));
        let values: Vec<String> = figures
            .iter()
            .filter_map(|figure| figure.cells.get(row * first.keys.len() + column))
            .map(|&cell| cell_text(cell))
            .collect();
        let query = &first.queries[row];
        let entropy = query.entropy.map(|entropy| format!("row entropy {entropy:.2}"));
        Some(view! {
            <bdi>{label(&query.token)}</bdi>" → "<bdi>{label(&first.keys[column].token)}</bdi>" "
            <b>{values.join(" | ")}</b>" "
            <span class="hint">{query.fault.map(|rule| format!("row {}: {}", query.index, rule.title())).or(entropy)}</span>
        })
    };
    let scaled = move || matches!(app.settings.read().view, View::Heatmap | View::Rollout);
    view! {
        <div class="row">
            <p class="readout grow" id="readout" aria-live=move || if app.hover.with(Option::is_some) || app.training.is_running() { "off" } else { "polite" }>{cell}</p>
            {when(scaled, move || select("Scale", bind!(app, scale), SCALES))}
        </div>
    }
}

fn summaries(app: App) -> impl IntoView {
    let has_model = app.result(|overview| overview.model.is_some());
    view! {
        <div class="row">
            {select("Show", bind!(app, pool), POOLS)}
            {when(move || has_model.get(), move || select("Measure", bind!(app, measure), MEASURES))}
        </div>
        <div class="row">{checkbox("Hide special tokens", bind!(app, hide_special))}{checkbox("Merge word pieces", bind!(app, merge_pieces))}</div>
    }
}
