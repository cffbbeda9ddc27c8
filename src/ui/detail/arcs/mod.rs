//! Arcs between two columns of tokens. The canvas is only as tall as its window, and follows the scrolling.

mod heads;
mod paint;

use attnscope::internal::figure::arcs::{Columns, KEPT_IN_A_CROWD, Sentences, full_weight, is_crowd};
use attnscope::internal::figure::palette::Scale;
use attnscope::internal::figure::{Figure, Line};
use attnscope::internal::language::{Message, joined, msg, t};
use attnscope::internal::worker::requests::Drawing;
use leptos::ev::KeyboardEvent;
use leptos::html::{Canvas, Div};
use leptos::prelude::*;

use crate::app::{App, Hover, SELECTION, bind};
use crate::widgets::{Binding, canvas, checkbox, decimal, memo, select, when};
use paint::{ROW, Scene};

const SENTENCES: &[(Sentences, Message)] = &[
    (Sentences::All, msg("All")),
    (Sentences::AToA, msg("A → A")),
    (Sentences::AToB, msg("A → B")),
    (Sentences::BToA, msg("B → A")),
    (Sentences::BToB, msg("B → B")),
];

/// A token's position in the sequence, and the column that it is in.
enum PointedToken {
    Query(usize),
    Key(usize),
}

pub fn arcs(app: App) -> impl IntoView {
    let element = NodeRef::<Canvas>::new();
    let scrolled = RwSignal::new(0.0);
    let sentences = app.watch_work(|work| work.selection.sentences);
    let columns = memo(move || app.with_figure(|figure| Columns::new(figure, sentences.get())));
    let size = canvas::watch_size(element);
    let scale = app.watch_work(|work| work.selection.scale);
    // The keyboard singles out a query as the pointer does, for as long as the arcs have the focus.
    let is_keyed = RwSignal::new(false);
    canvas::paint(app, element, size, move |surface| {
        let drawn = app.drawn.get().filter(|drawn| matches!(drawn.drawing, Drawing::Arcs(..)));
        if let (Some(drawn), Some(columns)) = (drawn, &*columns.read()) {
            let scene = Scene {
                figures: &drawn.figures,
                columns,
                scale: scale.get(),
                scrolled: scrolled.get(),
                focus: app.focus.get(),
                is_singled_out: app.hover.read().is_some() || is_keyed.get(),
            };
            scene.draw(surface);
        }
    });

    let token_at = move |event: &web_sys::MouseEvent| {
        let (x, y) = canvas::pointer(event, element);
        let drawn = app.drawn.get_untracked()?;
        let figure = drawn.figures.first()?;
        let columns = columns.get_untracked()?;
        let place = ((y + scrolled.get_untracked()) / ROW) as usize;
        if x < size.get_untracked().0 / 2.0 {
            Some(PointedToken::Query(figure.queries[*columns.queries.get(place)?].index))
        } else {
            Some(PointedToken::Key(figure.keys[*columns.keys.get(place)?].index))
        }
    };
    let on_move = move |event: leptos::ev::PointerEvent| {
        app.point_at(token_at(&event).map(|pointed| match pointed {
            PointedToken::Query(query) => Hover { query, key: None },
            PointedToken::Key(key) => {
                Hover { query: app.peek(|state| state.shown_work().selection.query), key: Some(key) }
            }
        }));
    };
    let on_click = move |event| match token_at(&event) {
        Some(PointedToken::Query(query)) => app.edit(SELECTION, |selection| selection.query = query),
        Some(PointedToken::Key(key)) => app.edit(SELECTION, |selection| selection.key = key),
        None => {}
    };
    let window = NodeRef::<Div>::new();
    let on_key = move |event: KeyboardEvent| {
        let moved = untrack(|| app.with_figure(|figure| follow_key(app, figure, &columns.get()?, &event.key())));
        if let (Some(place), Some(window)) = (moved.flatten(), window.get_untracked()) {
            event.prevent_default();
            is_keyed.set(true);
            let top = (place as f64 * ROW) as i32;
            let least = top + ROW as i32 - window.client_height();
            window.set_scroll_top(window.scroll_top().max(least).min(top));
        }
    };
    let on_scroll = move |event| scrolled.set(f64::from(event_target::<web_sys::Element>(&event).scroll_top()));
    let height = move || format!("{}px", ROW * columns.read().as_ref().map_or(0, Columns::places) as f64);
    view! {
        {heads::heads(app)}
        <div class="columns-named hint"><span>{t("Queries")}</span><span>{t("Keys")}</span></div>
        <div class="arcs" node_ref=window tabindex="0" role="group" aria-label=t("Arcs. Up and down choose the query, left and right the key.")
            on:scroll=on_scroll on:keydown=on_key on:blur=move |_| is_keyed.set(false)>
            <div style:height=height>
                <canvas node_ref=element role="img" aria-label=t("Arcs from queries to keys") aria-describedby="readout"
                    on:pointermove=on_move on:click=on_click on:pointerleave=move |_| app.point_at(None) />
            </div>
        </div>
        {legend(app, scale)}
    }
}

/// Moves the selected query or key along its column, and returns its new place. `None` for any other key.
fn follow_key(app: App, figure: &Figure, columns: &Columns, pressed: &str) -> Option<usize> {
    let (is_query, step) = match pressed {
        "ArrowUp" => (true, -1),
        "ArrowDown" => (true, 1),
        "ArrowLeft" => (false, -1),
        "ArrowRight" => (false, 1),
        _ => return None,
    };
    app.point_at(None);
    let (query, key) = app.focus.get_untracked();
    let (lines, shown, position): (&[Line], &[usize], usize) =
        if is_query { (&figure.queries, &columns.queries, query) } else { (&figure.keys, &columns.keys, key) };
    let last = shown.len().checked_sub(1)?;
    let place = paint::place_of(lines, shown, position).map_or(0, |place| place.saturating_add_signed(step).min(last));
    let index = lines[shown[place]].index;
    app.edit(SELECTION, |selection| if is_query { selection.query = index } else { selection.key = index });
    Some(place)
}

fn legend(app: App, scale: Memo<Scale>) -> impl IntoView {
    let text = move || {
        let figures = &app.drawn.get()?.figures;
        let full = decimal(full_weight(figures, scale.get()));
        let mut text = t!("A solid line is a weight of {full}. The boxes are the chosen query's weights.", full);
        if is_crowd(figures) {
            text = joined([
                text,
                t!(
                    "Unless one is singled out, the others show their {kept_in_a_crowd} strongest arcs, faded.",
                    kept_in_a_crowd = KEPT_IN_A_CROWD
                ),
            ]);
        }
        Some(text)
    };
    let chosen = bind!(app, SELECTION.scale);
    let is_stretched = Binding::new(
        move || chosen.value.get() != Scale::Auto,
        move |is_stretched| chosen.set.run(if is_stretched { Scale::Head } else { Scale::Auto }),
    );
    let is_paired = move || app.with_figure(Figure::has_two_sentences) == Some(true);
    view! {
        <div class="row">
            <p class="hint grow">{text}</p>
            {when(is_paired, move || select(t("Sentences"), bind!(app, SELECTION.sentences), SENTENCES))}
            {checkbox(t("Stretch"), is_stretched)}
        </div>
    }
}
