//! The chosen head, large. All its views share one selection of layer, head and token.

mod arcs;
mod heatmap;
mod lesson;
pub mod overlay;
mod running_text;

use attnscope::HeadStats;
use attnscope::internal::figure::arcs::is_crowd;
use attnscope::internal::figure::palette::{Colours, Scale};
use attnscope::internal::figure::{MASKED, Measure, Pool, line_at};
use attnscope::internal::language::{Message, joined, msg, t, t_as};
use attnscope::internal::page::{State, View};
use attnscope::internal::worker::requests::Drawing;
use leptos::prelude::*;

use crate::app::{App, bind};
use crate::grid;
use crate::widgets::{
    Binding, checkbox, decimal, explained, extra, fold, hint, memo, select, select_from, switch, tabs, when,
};

const SCALES: &[(Scale, Message)] = &[
    (Scale::Auto, msg("Automatic")),
    (Scale::Head, msg("Stretched")),
    (Scale::Fixed, msg("Fixed 0–1")),
    (Scale::Log, msg("Log")),
];
const COLOURS: &[(Colours, Message)] = &[(Colours::Standard, msg("Standard")), (Colours::Viridis, msg("Viridis"))];
const MEASURES: &[(Measure, Message)] =
    &[(Measure::Attention, msg("Attention")), (Measure::NormWeighted, msg("Norm-weighted"))];
const POOLS: &[(Pool, Message)] = &[
    (Pool::Head, msg("This head")),
    (Pool::LayerMean, msg("Mean of the layer")),
    (Pool::LayerMax, msg("Maximum of the layer")),
    (Pool::ModelMean, msg("Mean of the model")),
    (Pool::ModelMax, msg("Maximum of the model")),
];

const ABOUT_ROLLOUT: Message = msg(
    "Rollout multiplies the layers' mean attention, each mixed half and half with the identity, \
    which stands for the residual. Over many layers it evens out, or gathers on a sink. Click an earlier layer, or try the stretched or the log scale, to see the rest.",
);

/// Every part follows what was drawn, and only the controls follow what was asked for. So they cannot disagree.
pub fn detail(app: App) -> impl IntoView {
    let chosen = bind!(app, SELECTION.view);
    let is_sweep = app.watch_work(|work| work.selection.view == View::Sweep);
    let drawn_view = memo(move || {
        Some(match app.drawn.get().filter(|drawn| !drawn.figures.is_empty())?.drawing {
            _ if is_sweep.get() => View::Sweep,
            Drawing::Heatmap(_) => View::Heatmap,
            Drawing::Arcs(..) => View::Arcs,
            Drawing::Query(..) => View::Steps,
        })
    });
    let content = move |view| match view {
        None => ().into_any(),
        Some(View::Heatmap | View::Rollout) => heatmap::heatmaps(app).into_any(),
        Some(View::Arcs) => arcs::arcs(app).into_any(),
        Some(View::Steps) => lesson::steps(app),
        Some(View::Sweep) => lesson::sweep(app),
    };
    let stats = memo(move || {
        let spec = app.drawn.get()?.drawing.spec();
        let is_one_head = spec.pool == Pool::Head && spec.measure != Measure::Rollout && !is_sweep.get();
        app.shown.get()?.grid.stats((spec.layer, spec.head)).filter(|_| is_one_head).cloned()
    });
    let problem = memo(move || app.drawn.get()?.problem.clone());
    let has_summary = app.watch(|state| state.tabs.work().selection.has_summary());
    let summaries_fold = move || {
        extra(
            app,
            move || has_summary.get(),
            move || fold(t("Summaries"), move || has_summary.get(), move || summaries(app)),
        )
    };
    let about_head = move || {
        let stats = stats.get().filter(|stats| stats.effective_keys > 0.0)?;
        let shape = app.drawn_shape()?;
        let spread = t!(
            "A query here spreads its weight over about {effective_keys:.1} keys.",
            effective_keys = stats.effective_keys
        );
        Some(if app.is_plain.get() { spread } else { in_words(&stats, shape.items) })
    };
    let views = move || {
        let is_basic = |view: &View| !matches!(view, View::Arcs | View::Rollout) || *view == chosen.value.get();
        app.read(State::views).into_iter().filter(|view| !app.is_plain.get() || is_basic(view)).collect()
    };
    let has_own_colours =
        app.watch_work(|work| work.selection.scale != Scale::Auto || work.selection.colours != Colours::Standard);
    let colours = move || {
        view! { <div class="row colours">{select(t_as("of colours", "Scale"), bind!(app, SELECTION.scale), SCALES)}{select(t("Colours"), bind!(app, SELECTION.colours), COLOURS)}</div> }
    };
    view! {
        <section class="card stack detail" aria-label=t("Detail")>
            <div class="row">
                <h2 class="grow explained">
                    {move || app.with_figure(|figure| if is_sweep.get() { t("Sparsity as the model grows").to_owned() } else { figure.title.clone() })}
                    <span>{move || stats.get().map(|stats| explained(&format!(" · {}", grid::describe(&stats))))}</span>
                </h2>
                {item_picker(app)}
                {tabs(t("View"), chosen, views)}
            </div>
            <p class="hint explained">{move || about_head().map(|text| explained(&text))}</p>
            {when(move || !is_sweep.get(), move || readout(app))}
            {move || problem.get().map(|reason| view! { <p class="notice">{reason}</p> })}
            {switch(drawn_view, content)}
            {when(move || chosen.value.get() == View::Rollout && problem.read().is_none(), || hint(ABOUT_ROLLOUT.text()))}
            <p class="followed">{move || app.with_figure(|figure| joined(&figure.notes)).filter(|notes| !notes.is_empty())}</p>
            {when(move || drawn_view.get() == Some(View::Heatmap), move || extra(app, move || has_own_colours.get(), colours))}
            {overlay::overlay(app)}
            {running_text::running_text(app)}
            // Steps is always of one head's own tokens.
            {when(move || !matches!(chosen.value.get(), View::Steps | View::Sweep), summaries_fold)}
        </section>
    }
}

fn in_words(stats: &HeadStats, items: usize) -> String {
    let HeadStats { entropy, effective_keys, mean_max, .. } = stats;
    let figures = [
        Some(t!("Entropy {entropy:.3} of flat", entropy)),
        Some(t!("{effective_keys:.1} effective keys", effective_keys)),
        Some(t!("mean maximum {mean_max:.2}", mean_max)),
        stats.mean_distance.map(|distance| t!("mean distance {distance:.1}", distance)),
        stats.crossing.map(|share| t!("{percent:.0}% crosses between text and media", percent = 100.0 * share)),
        stats.induction.map(|share| t!("induction {share:.2}", share)),
        (items > 1).then(|| t!("over all {items} items", items)),
    ];
    figures.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

fn item_picker(app: App) -> impl IntoView {
    let items = memo(move || app.drawn_shape().map_or(0, |shape| shape.items));
    let picker = move || {
        let asked = bind!(app, SELECTION.item);
        let item =
            Binding { value: memo(move || asked.value.get().min(items.get().saturating_sub(1))), set: asked.set };
        let choices = move || {
            let shown = app.shown.get();
            let name = |item| shown.as_ref().map(|shown| shown.item_name(item)).unwrap_or_default();
            (0..items.get()).map(|item| (item, name(item))).collect()
        };
        select_from(t("Item"), item, choices)
    };
    when(move || items.get() > 1, picker)
}

/// The cell under the crosshair, in a place that does not move.
fn readout(app: App) -> impl IntoView {
    let cell = move || {
        let drawn = app.drawn.get()?;
        let first = drawn.figures.first()?;
        let (query, key) = app.focus.get();
        let row = line_at(&first.queries, query);
        let column = line_at(&first.keys, key);
        let lined_up = drawn.figures.iter().filter(|figure| figure.size() == first.size());
        let cells: Vec<f32> = lined_up.map(|figure| figure.row(row)[column]).collect();
        let spelled = |cell: f32| if cell == MASKED { t("masked").to_owned() } else { decimal(cell) };
        let mut values: Vec<String> = cells.iter().copied().map(spelled).collect();
        // So many heads' weights would not fit on the line.
        if is_crowd(&drawn.figures) {
            let strongest = (0..cells.len()).max_by(|&a, &b| cells[a].total_cmp(&cells[b]))?;
            values = vec![t!(
                "{strongest} at most ({title})",
                strongest = spelled(cells[strongest]),
                title = drawn.figures[strongest].title
            )];
        }
        let line = &first.queries[row];
        let about_row = match line.fault {
            Some(rule) => Some(t!("row {index}: {title}", index = line.index, title = rule.title())),
            None => line.entropy.map(|entropy| t!("row entropy {entropy:.2}", entropy)),
        };
        Some(view! {
            <bdi>{line.label()}</bdi>" → "<bdi>{first.keys[column].label()}</bdi>" "
            <b>{values.join(" | ")}</b>" "
            <span class="hint">{about_row}</span>
        })
    };
    let is_training = app.watch(State::is_training);
    let is_moving = move || app.hover.read().is_some() || is_training.get();
    view! { <p class="readout" id="readout" aria-live=move || if is_moving() { "off" } else { "polite" }>{cell}</p> }
}

fn summaries(app: App) -> impl IntoView {
    let has_model = app.result(|overview| overview.model.is_some());
    let is_rollout = app.watch(|state| state.tabs.work().selection.view == View::Rollout);
    let of_heads = move || {
        view! {
            {select(t("Show"), bind!(app, SELECTION.pool), POOLS)}
            {when(move || has_model.get(), move || select(t("Measure"), bind!(app, SELECTION.measure), MEASURES))}
        }
    };
    view! {
        <div class="row">{when(move || !is_rollout.get(), of_heads)}</div>
        <div class="row">
            {checkbox(t("Hide special tokens"), bind!(app, SELECTION.hide_special))}
            {checkbox(t("Merge word pieces"), bind!(app, SELECTION.merge_pieces))}
        </div>
    }
}
