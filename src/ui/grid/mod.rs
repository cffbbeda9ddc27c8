//! Every head as a thumbnail.

mod sorting;
mod thumbnail;

pub use thumbnail::describe;

use attnscope::internal::language::t;
use attnscope::internal::page::{Action, HeadId, Panel, State, site_name};
use leptos::ev::KeyboardEvent;
use leptos::prelude::*;

use crate::app::{App, SELECTION};
use crate::browser;
use crate::widgets::{Binding, each, extra, fold, hint, memo, select_from, switch, when};
use thumbnail::{Shared, thumbnail};

/// A place in the plain grid.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Cell {
    Corner,
    HeadName(usize),
    LayerName(usize),
    Head(HeadId),
    /// Where a layer has fewer heads than another.
    Gap(HeadId),
}

/// Row by row, for layers with these numbers of heads.
fn cells(heads_by_layer: &[usize]) -> Vec<Cell> {
    let columns = heads_by_layer.iter().copied().max().unwrap_or(0);
    let mut cells = vec![Cell::Corner];
    cells.extend((0..columns).map(Cell::HeadName));
    for (layer, &heads) in heads_by_layer.iter().enumerate() {
        cells.push(Cell::LayerName(layer));
        cells.extend((0..heads).map(|head| Cell::Head((layer, head))));
        cells.extend((heads..columns).map(|head| Cell::Gap((layer, head))));
    }
    cells
}

pub fn grid(app: App) -> impl IntoView {
    let heads_by_layer = memo(move || {
        let grid = app.grid.get();
        grid.iter().flat_map(|grid| &grid.shapes).map(|shape| shape.heads).collect::<Vec<_>>()
    });
    let columns = memo(move || heads_by_layer.read().iter().copied().max().unwrap_or(0));
    let is_plain = app.watch_work(|work| work.arrangement.is_plain());
    let shared = Shared::new(app);
    let listed = shared.listed;

    // Cells outlive a change of size, since new canvases are slow to make.
    let plain_cell = move |cell| {
        let name = match cell {
            Cell::Head(id) => return thumbnail(app, shared, id, false).into_any(),
            Cell::LayerName(layer) => format!("L{layer}"),
            Cell::HeadName(head) => format!("H{head}"),
            Cell::Corner | Cell::Gap(_) => String::new(),
        };
        view! { <span class="axis">{name}</span> }.into_any()
    };
    let content = move |is_plain| match is_plain {
        true => each(move || cells(&heads_by_layer.read()), plain_cell).into_any(),
        false => each(move || listed.get(), move |id| thumbnail(app, shared, id, true)).into_any(),
    };
    let on_key = move |event: KeyboardEvent| {
        let Some(from) = shared.entry.get_untracked() else { return };
        let next = match is_plain.get_untracked() {
            true => neighbour_in_grid(from, &event.key(), &heads_by_layer.read_untracked()),
            false => neighbour_in_list(from, &event.key(), &listed.read_untracked()),
        };
        if let Some(id @ (layer, head)) = next {
            event.prevent_default();
            app.send(Action::SelectHead(id));
            browser::focus(&format!("[data-head='{layer}.{head}']"));
        }
    };
    let is_silencing = app.watch(is_silencing);
    let silencing_notice =
        || view! { <p class="notice">{t("While Ablation is open, a click silences a head or brings it back.")}</p> };
    view! {
        <section class="card stack overview" aria-label=t("Overview")>
            {site_switch(app)}
            <div class="scroll">
                <div class="grid" class:sorted=move || !is_plain.get() class:dense=move || { columns.get() > 8 }
                    style=("--heads", move || columns.get().to_string()) style=("--layers", move || heads_by_layer.read().len().to_string()) on:keydown=on_key>{switch(is_plain, content)}</div>
            </div>
            {when(move || listed.read().is_empty() && columns.get() > 0, || hint(t("No head passes the filter.")))}
            {when(move || is_silencing.get(), silencing_notice)}
            {extra(app, move || !is_plain.get(), move || fold(t("Sort and filter"), move || !is_plain.get(), move || sorting::controls(app)))}
        </section>
    }
}

fn is_silencing(state: &State) -> bool {
    state.panel() == Panel::Ablation && !browser::is_embedded() && !state.tabs.shows_attention_file()
}

/// For a file or a model that has more than one kind of attention.
fn site_switch(app: App) -> impl IntoView {
    let sites = app.result(|overview| overview.sites.clone());
    let shown_site = app.result(|overview| Some(overview.site));
    let menu = move || {
        let site =
            Binding::new(move || shown_site.get(), move |site| app.edit(SELECTION, |selection| selection.site = site));
        let choices = move || sites.get().into_iter().map(|site| (Some(site), site_name(site).to_owned())).collect();
        view! { <div class="row">{select_from(t("Attention"), site, choices)}</div> }
    };
    when(move || sites.read().len() > 1, menu)
}

fn neighbour_in_grid((layer, head): HeadId, key: &str, heads_by_layer: &[usize]) -> Option<HeadId> {
    let (layer, head) = match key {
        "ArrowLeft" => (layer, head.saturating_sub(1)),
        "ArrowRight" => (layer, head + 1),
        "ArrowUp" => (layer.saturating_sub(1), head),
        "ArrowDown" => (layer + 1, head),
        _ => return None,
    };
    let layer = layer.min(heads_by_layer.len().checked_sub(1)?);
    Some((layer, head.min(heads_by_layer[layer] - 1)))
}

fn neighbour_in_list(from: HeadId, key: &str, listed: &[HeadId]) -> Option<HeadId> {
    let place = listed.iter().position(|&id| id == from)?;
    let next = match key {
        "ArrowLeft" | "ArrowUp" => place.saturating_sub(1),
        "ArrowRight" | "ArrowDown" => place + 1,
        _ => return None,
    };
    listed.get(next).copied()
}
