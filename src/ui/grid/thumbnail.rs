//! One head in the grid.

use std::collections::HashMap;

use attnscope::internal::figure::palette::{Colours, Palette, Rgb, Scale};
use attnscope::internal::figure::{extent, has_negative};
use attnscope::internal::language::t;
use attnscope::internal::page::{Action, HeadId};
use attnscope::{HeadStats, Label};
use leptos::prelude::*;

use crate::app::App;
use crate::browser;
use crate::widgets::{Look, canvas, memo, points, react};

/// "next token", "sink on [SEP]"
pub fn describe(stats: &HeadStats) -> String {
    match (stats.label, &stats.sink) {
        (Label::Previous, _) => t!("previous token"),
        (Label::Next, _) => t!("next token"),
        (label, Some(token)) => t!("{name} on {token}", name = label.title(), token),
        (label, None) => label.title().to_owned(),
    }
}

/// What all thumbnails read, so that the state is read once and not once for each.
#[derive(Clone, Copy)]
pub struct Shared {
    /// The heads that pass the filter, in order.
    pub listed: Memo<Vec<HeadId>>,
    /// The number that each of them is sorted by.
    numbers: Memo<HashMap<HeadId, f32>>,
    selected: Memo<Option<HeadId>>,
    /// The one that Tab reaches.
    pub entry: Memo<Option<HeadId>>,
    scale: Memo<Scale>,
    colours: Memo<Colours>,
    silenced: Memo<Vec<HeadId>>,
    /// How far the answer's probability falls without each head, and the largest such change.
    falls: Memo<HashMap<HeadId, f32>>,
    largest_fall: Memo<f32>,
}

impl Shared {
    pub fn new(app: App) -> Self {
        let arrangement = app.watch_work(|work| work.arrangement);
        let weights = app.watch(|state| state.weights().to_vec());
        let ranked =
            memo(move || app.grid.get().map(|grid| arrangement.get().list(&grid, &weights.read())).unwrap_or_default());
        let listed = memo(move || ranked.read().iter().map(|(id, _)| *id).collect::<Vec<_>>());
        let selected = app.watch(|state| state.drawing().map(|drawing| (drawing.spec().layer, drawing.spec().head)));
        let entry = memo(move || {
            let listed = listed.read();
            selected.get().filter(|id| listed.contains(id)).or(listed.first().copied())
        });
        let effects = app.watch(|state| state.grid_effects().to_vec());
        let falls = memo(move || app.grid.get().iter().flat_map(|grid| grid.head_ids()).zip(effects.get()).collect());
        Self {
            falls,
            largest_fall: memo(move || extent(&effects.read())),
            listed,
            numbers: memo(move || ranked.get().into_iter().collect()),
            selected,
            entry,
            scale: app.watch_work(|work| work.selection.scale),
            colours: app.watch_work(|work| work.selection.colours),
            silenced: memo(move || app.shown.get().map(|shown| shown.silenced().to_vec()).unwrap_or_default()),
        }
    }
}

/// Lets a map show through the colour of its head's effect. `share` is a weight over the full one.
fn shaded(tint: Rgb, share: f32, is_dark: bool) -> Rgb {
    let ink = if is_dark { 255.0 } else { 0.0 };
    let shade = if share > 0.0 { 0.55 * share.min(1.0) } else { 0.0 };
    tint.map(|channel| (f32::from(channel) * (1.0 - shade) + ink * shade) as u8)
}

/// Away from its place, when the heads are sorted, it also shows its name and the number that it is sorted by.
pub fn thumbnail(app: App, shared: Shared, id: HeadId, is_sorted: bool) -> impl IntoView {
    let (layer, head) = id;
    let element = NodeRef::<leptos::html::Canvas>::new();
    let fall = memo(move || shared.falls.read().get(&id).copied());
    react(move || {
        let element = element.get()?;
        let grid = app.grid.get()?;
        let (cells, columns) = grid.thumbnail(id)?;
        let scale = shared.scale.get();
        let is_dark = app.dark.get();
        let full = scale.full_weight(cells);
        let themed = |palette: Palette| palette.themed(shared.colours.get(), is_dark);
        let palette =
            themed(if has_negative(cells) { Palette::signed(extent(cells)) } else { Palette::new(scale, full) });
        let tint = fall.get().map(|fall| themed(Palette::signed(shared.largest_fall.get())).colour(-fall));
        let colour = |&cell: &f32| match tint {
            Some(tint) => shaded(tint, cell / full, is_dark),
            None => palette.colour(cell),
        };
        canvas::put_pixels(&element, columns, &canvas::opaque(cells.iter().map(colour)));
        Some(())
    });

    // The attributes read memos of the thumbnail's own, since a shared one would remember them for ever.
    let stats = memo(move || app.grid.get()?.stats(id).cloned());
    let is_selected = memo(move || shared.selected.get() == Some(id));
    let is_entry = memo(move || shared.entry.get() == Some(id));
    let is_silenced = memo(move || shared.silenced.read().contains(&id));
    let fault = memo(move || stats.read().as_ref()?.fault);
    let name = memo(move || {
        let about = stats.read().as_ref().map_or(t("still running").to_owned(), describe);
        let more = [
            fault.get().map(|rule| rule.title().to_owned()),
            is_silenced.get().then(|| t!("Silenced")),
            fall.get().map(|fall| t!("Without it: {change} points", change = points(-fall))),
        ];
        let name = t!("Layer {layer}, head {head}: {about}", layer, head, about);
        more.into_iter().flatten().fold(name, |title, message| t!("{title}. {message}", title, message))
    });
    let label = move || match stats.read().as_ref().map(|stats| stats.label) {
        None => "…",
        Some(Label::Previous) => t("prev"),
        Some(Label::Induction) => t("induct"),
        Some(label) => label.title(),
    };
    let caption = move || fall.get().map_or_else(|| label().to_owned(), |fall| points(-fall));
    let mark = move || {
        let Look { class, sign } = Look::of_severity(fault.get()?.severity());
        Some(view! { <span class=format!("sign {class}")>{sign}</span> })
    };
    let place = || {
        let number = memo(move || shared.numbers.read().get(&id).copied());
        view! { <small>{move || number.get().map(|number| format!("L{layer} H{head} · {number:.2}"))}</small> }
    };
    let on_click = move |_| {
        app.send(Action::SelectHead(id));
        if app.peek(super::is_silencing) {
            app.send(Action::ToggleSilence(id));
        } else if browser::is_narrow() {
            browser::reveal(".detail");
        }
    };
    view! {
        <button class="thumbnail" class:silenced=is_silenced class:waiting=move || stats.read().is_none()
            data-head=format!("{layer}.{head}") aria-label=name title=name aria-pressed=move || is_selected.get().to_string()
            tabindex=move || if is_entry.get() { 0 } else { -1 } on:click=on_click>
            <canvas node_ref=element width="1" height="1" />
            {mark}
            <small>{caption}</small>
            {is_sorted.then(place)}
        </button>
    }
}
