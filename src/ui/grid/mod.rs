//! Every head as a thumbnail.

mod order;

use attnscope::internal::figure::palette::{Palette, Scale};
use attnscope::internal::figure::{Pool, extent, has_negative};
use attnscope::{HeadStats, Label};
use leptos::ev::KeyboardEvent;
use leptos::prelude::*;

use crate::browser;
use crate::state::App;
use crate::state::settings::{Panel, toggle};
use crate::widgets::{canvas, each, fold, hint, memo, severity_look};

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
}

pub fn grid(app: App) -> impl IntoView {
    let size = memo(move || {
        app.thumbnails.get().map_or((0, 0), |thumbnails| (thumbnails.grid.shape.layers, thumbnails.grid.shape.heads))
    });
    let (arrangement, heads) = (order::Arrangement::new(app), move || size.get().1);
    let (listed, plain) = (memo(move || arrangement.list(app, size.get())), memo(move || arrangement.is_plain()));
    let selected = memo(move || (app.spec().layer, app.spec().head));
    let entry = memo(move || {
        listed.with(|listed| {
            Some(selected.get()).filter(|selected| listed.contains(selected)).or(listed.first().copied())
        })
    });
    let (scale, silenced) = (app.setting(|settings| settings.scale), app.setting(|settings| settings.silenced()));
    let shared = Shared { selected, entry, scale, silenced };

    let on_key = move |event: KeyboardEvent| {
        let step = match event.key().as_str() {
            "ArrowLeft" => -1,
            "ArrowRight" => 1,
            "ArrowUp" => -(heads() as isize),
            "ArrowDown" => heads() as isize,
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
    // Row 0 and column 0 are the axes. Cells outlive a change of size, since new canvases are slow to make.
    let places = move || {
        let (layers, heads) = size.get();
        (0..=layers).flat_map(|row| (0..=heads).map(move |column| (row, column))).collect()
    };
    let cell = move |(row, column): (usize, usize)| {
        let axis = match (row.checked_sub(1), column.checked_sub(1)) {
            (Some(layer), Some(head)) => return thumbnail(app, shared, (layer, head), None).into_any(),
            (Some(layer), None) => format!("L{layer}"),
            (None, Some(head)) => format!("H{head}"),
            (None, None) => String::new(),
        };
        view! { <span class="axis">{axis}</span> }.into_any()
    };
    let cells = move || {
        let plain = plain.get();
        each(
            move || if plain { places() } else { listed.get() },
            move |id| if plain { cell(id) } else { thumbnail(app, shared, id, Some(arrangement)).into_any() },
        )
    };
    let silencing = app.setting(|settings| settings.panel == Panel::Ablation);
    view! {
        <section class="card stack overview" aria-label="Overview">
            <div class="scroll">
                <div class="grid" class:sorted=move || !plain.get() class:dense=move || { heads() > 8 }
                    style=("--heads", move || heads().to_string()) on:keydown=on_key>{cells}</div>
            </div>
            {move || (listed.with(Vec::is_empty) && heads() > 0).then(|| hint("No head passes the filter."))}
            {move || silencing.get().then(|| view! { <p class="notice">"While Ablation is open, a click silences a head or brings it back."</p> })}
            {fold("Sort and filter", || false, move || arrangement.controls(app))}
        </section>
    }
}

fn thumbnail(
    app: App,
    shared: Shared,
    id @ (layer, head): HeadId,
    sorted: Option<order::Arrangement>,
) -> impl IntoView {
    let (canvas, stats) = (NodeRef::<leptos::html::Canvas>::new(), memo(move || stats(app, id)));
    crate::widgets::react(move || {
        let (canvas, thumbnails) = (canvas.get()?, app.thumbnails.get()?);
        let ((rows, columns), index) = (thumbnails.grid.thumbnail, layer * thumbnails.grid.shape.heads + head);
        let cells = thumbnails.cells.get(index * rows * columns..(index + 1) * rows * columns)?;
        let (scale, most) = (shared.scale.get(), extent(cells));
        let palette = if has_negative(cells) { Palette::signed(most) } else { Palette::new(scale, most) };
        canvas::put_pixels(&canvas, columns, &canvas::opaque(cells.iter().map(|&cell| palette.colour(cell))));
        Some(())
    });
    // The attributes read memos of the thumbnail's own, since a shared one would remember them for ever.
    let (selected, entry) = (memo(move || shared.selected.get() == id), memo(move || shared.entry.get() == Some(id)));
    let silenced = memo(move || shared.silenced.with(|silenced| silenced.contains(&id)));
    let fault = memo(move || stats.with(|stats| stats.as_ref()?.fault));
    let name = memo(move || {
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
            aria-label=name title=name aria-pressed=move || selected.get().to_string()
            tabindex=move || if entry.get() { 0 } else { -1 } on:click=on_click>
            <canvas node_ref=canvas width="1" height="1" />
            {mark}
            <small>{caption}</small>
            {sorted.map(|arrangement| view! { <small>{move || arrangement.caption(app, id)}</small> })}
        </button>
    }
}
