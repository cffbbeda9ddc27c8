//! Every head as a thumbnail.

mod order;

use attnscope::internal::inspect::figure::palette::{Palette, Scale};
use attnscope::internal::inspect::figure::{Pool, extent, has_negative};
use attnscope::{HeadStats, Label};
use leptos::ev::KeyboardEvent;
use leptos::prelude::*;

use crate::browser;
use crate::state::App;
use crate::state::settings::{Panel, toggle};
use crate::widgets::{canvas, fold, severity_look, when};

/// (layer, head)
pub type HeadId = (usize, usize);

pub fn select(app: App, (layer, head): HeadId) {
    app.training.follow.set(false);
    app.change(|settings| (settings.layer, settings.head, settings.pool) = (layer, head, Pool::Head));
}

pub fn silence(app: App, (layer, head): HeadId) {
    app.change(|settings| toggle(&mut settings.silenced, &format!("{layer}.{head}")));
}

pub fn stats(app: App, (layer, head): HeadId) -> Option<HeadStats> {
    app.thumbnails.with(|thumbnails| thumbnails.as_ref()?.grid.heads.get(layer)?.get(head).cloned())
}

/// "next token", "sink on [SEP]"
pub fn describe(stats: &HeadStats) -> String {
    match (stats.label, &stats.sink) {
        (Label::Previous | Label::Next, _) => format!("{} token", stats.label),
        (label, Some(token)) => format!("{label} on {token}"),
        (label, None) => label.to_string(),
    }
}

/// What all thumbnails share.
#[derive(Clone, Copy)]
struct Shared {
    selected: Memo<HeadId>,
    /// The one that Tab reaches.
    entry: Memo<Option<HeadId>>,
    scale: Memo<Scale>,
    silenced: Memo<Vec<HeadId>>,
    arrangement: order::Arrangement,
}

pub fn grid(app: App) -> impl IntoView {
    let size = Memo::new(move |_| {
        app.thumbnails.get().map_or((0, 0), |thumbnails| (thumbnails.grid.shape.layers, thumbnails.grid.shape.heads))
    });
    let (layers, heads) = (Memo::new(move |_| size.get().0), Memo::new(move |_| size.get().1));
    let arrangement = order::Arrangement::new(app);
    let listed = Memo::new(move |_| arrangement.list(app, size.get()));
    let selected = Memo::new(move |_| (app.spec().layer, app.spec().head));
    let entry = Memo::new(move |_| {
        listed.with(|listed| {
            Some(selected.get()).filter(|selected| listed.contains(selected)).or(listed.first().copied())
        })
    });
    let shared = Shared {
        selected,
        entry,
        scale: app.setting(|settings| settings.scale),
        silenced: app.setting(|settings| settings.silenced()),
        arrangement,
    };

    let on_key = move |event: KeyboardEvent| {
        let step = match event.key().as_str() {
            "ArrowLeft" => -1,
            "ArrowRight" => 1,
            "ArrowUp" => -(heads.get() as isize),
            "ArrowDown" => heads.get() as isize,
            _ => return,
        };
        event.prevent_default();
        let next = listed.with(|listed| {
            listed.get(listed.iter().position(|&id| Some(id) == entry.get())?.checked_add_signed(step)?).copied()
        });
        if let Some((layer, head)) = next {
            select(app, (layer, head));
            browser::focus(&format!("[data-head='{layer}.{head}']"));
        }
    };
    let by_position = move || {
        view! {
            <span />
            <For each=move || 0..heads.get() key=|&head| head let:head><span class="axis">{format!("H{head}")}</span></For>
            <For each=move || 0..layers.get() key=|&layer| layer let:layer>
                <span class="axis">{format!("L{layer}")}</span>
                <For each=move || 0..heads.get() key=|&head| head let:head>{thumbnail(app, shared, (layer, head))}</For>
            </For>
        }
    };
    let sorted =
        move || view! { <For each=move || listed.get() key=|&id| id let:id>{thumbnail(app, shared, id)}</For> };
    let silencing = app.setting(|settings| settings.panel == Panel::Ablation);
    view! {
        <section class="card stack overview" aria-label="Overview">
            <div class="scroll">
                <div class="grid" class:sorted=move || !arrangement.is_plain() class:dense=move || { heads.get() > 8 }
                    style=("--heads", move || heads.get().to_string()) on:keydown=on_key>
                    {when(move || arrangement.is_plain(), by_position)}
                    {when(move || !arrangement.is_plain(), sorted)}
                </div>
            </div>
            {move || (listed.with(Vec::is_empty) && layers.get() > 0).then(|| view! { <p class="hint">"No head passes the filter."</p> })}
            {move || silencing.get().then(|| view! { <p class="notice">"While Ablation is open, a click silences a head or brings it back."</p> })}
            {fold("Sort and filter", || false, move || arrangement.controls(app))}
        </section>
    }
}

fn thumbnail(app: App, shared: Shared, id @ (layer, head): HeadId) -> impl IntoView {
    let (canvas, stats) = (NodeRef::<leptos::html::Canvas>::new(), Memo::new(move |_| stats(app, id)));
    crate::widgets::react(move || {
        let (canvas, thumbnails) = (canvas.get()?, app.thumbnails.get()?);
        let ((rows, columns), index) = (thumbnails.grid.thumbnail, layer * thumbnails.grid.shape.heads + head);
        let cells = thumbnails.cells.get(index * rows * columns..(index + 1) * rows * columns)?;
        let (scale, most) = (shared.scale.get(), extent(cells));
        let palette = if has_negative(cells) { Palette::signed(most) } else { Palette::new(scale, most) };
        canvas::put_pixels(&canvas, columns, &canvas::opaque(cells.iter().map(|&cell| palette.colour(cell))));
        Some(())
    });
    let silenced = Memo::new(move |_| shared.silenced.with(|silenced| silenced.contains(&id)));
    let fault = Memo::new(move |_| stats.with(|stats| stats.as_ref()?.fault));
    let name = Memo::new(move |_| {
        let about = stats.with(|stats| stats.as_ref().map_or("still running".to_owned(), describe));
        let fault = fault.get().map_or(String::new(), |rule| format!(". {}", rule.title()));
        format!("Layer {layer}, head {head}: {about}{fault}{}", if silenced.get() { ". Silenced" } else { "" })
    });
    let caption = move || {
        stats.with(|stats| {
            stats.as_ref().map_or("…", |stats| if stats.label == Label::Previous { "prev" } else { stats.label.name() })
        })
    };
    let mark = move || {
        fault
            .get()
            .map(|rule| severity_look(Some(rule.severity())))
            .map(|(class, sign)| view! { <span class=format!("sign {class}")>{sign}</span> })
    };
    let on_click = move |_| {
        select(app, id);
        if app.settings.with_untracked(|settings| settings.panel == Panel::Ablation) {
            silence(app, id);
        }
    };
    view! {
        <button class="thumbnail" class:silenced=silenced class:waiting=move || stats.with(Option::is_none) data-head=format!("{layer}.{head}")
            aria-label=name title=name aria-pressed=move || (shared.selected.get() == id).to_string()
            tabindex=move || if shared.entry.get() == Some(id) { 0 } else { -1 } on:click=on_click>
            <canvas node_ref=canvas width="1" height="1" />
            {mark}
            <small>{caption}</small>
            {move || shared.arrangement.caption(app, id).map(|caption| view! { <small>{caption}</small> })}
        </button>
    }
}
