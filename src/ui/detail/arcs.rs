//! Arcs between two columns of tokens. The canvas is only as tall as its window, and follows the scrolling.

use attnscope::internal::figure::arcs::{Columns, Sentences, full_weight};
use attnscope::internal::figure::palette::{hex, series_colour};
use attnscope::internal::figure::{Figure, Pool, label, line_at};
use attnscope::internal::worker::requests::Drawing;
use leptos::html::Canvas;
use leptos::prelude::*;

use crate::app::{App, Hover, SELECTION, bind};
use crate::widgets::canvas::{self, Surface};
use crate::widgets::{memo, select, when};

const ROW: f64 = 24.0;
const SENTENCES: &[(Sentences, &str)] = &[
    (Sentences::All, "All"),
    (Sentences::AToA, "A → A"),
    (Sentences::AToB, "A → B"),
    (Sentences::BToA, "B → A"),
    (Sentences::BToB, "B → B"),
];

/// A token's position in the sequence, and the column that it is in.
enum Pointed {
    Query(usize),
    Key(usize),
}

pub fn arcs(app: App) -> impl IntoView {
    let element = NodeRef::<Canvas>::new();
    let scrolled = RwSignal::new(0.0);
    let sentences = app.watch_work(|work| work.selection.sentences);
    let columns = memo(move || app.with_figure(|figure| Columns::new(figure, sentences.get())));
    let size = canvas::watch_size(element);
    canvas::paint(app, element, size, move |surface| {
        let drawn = app.drawn.get().filter(|drawn| matches!(drawn.drawing, Drawing::Arcs(..)));
        if let (Some(drawn), Some(columns)) = (drawn, &*columns.read()) {
            let hovered = app.hover.get().map(|hover| hover.query);
            draw(surface, &drawn.figures, columns, scrolled.get(), hovered, app.focus.get().0);
        }
    });

    let token_at = move |event: &web_sys::MouseEvent| {
        let (x, y) = canvas::pointer(event, element);
        let drawn = app.drawn.get_untracked()?;
        let figure = drawn.figures.first()?;
        let columns = columns.get_untracked()?;
        let place = ((y + scrolled.get_untracked()) / ROW) as usize;
        if x < size.get_untracked().0 / 2.0 {
            Some(Pointed::Query(figure.queries[*columns.queries.get(place)?].index))
        } else {
            Some(Pointed::Key(figure.keys[*columns.keys.get(place)?].index))
        }
    };
    let on_move = move |event: leptos::ev::PointerEvent| {
        app.point_at(token_at(&event).map(|pointed| match pointed {
            Pointed::Query(query) => Hover { query, key: None },
            Pointed::Key(key) => Hover { query: app.peek(|state| state.shown_work().selection.query), key: Some(key) },
        }));
    };
    let on_click = move |event| match token_at(&event) {
        Some(Pointed::Query(query)) => app.edit(SELECTION, |selection| selection.query = query),
        Some(Pointed::Key(key)) => app.edit(SELECTION, |selection| selection.key = key),
        None => {}
    };
    let on_scroll = move |event| scrolled.set(f64::from(event_target::<web_sys::Element>(&event).scroll_top()));
    let height = move || format!("{}px", ROW * columns.read().as_ref().map_or(0, Columns::places) as f64);
    view! {
        {controls(app)}
        <div class="columns-named hint"><span>"Queries"</span><span>"Keys"</span></div>
        <div class="arcs" tabindex="0" role="group" aria-label="Arcs" on:scroll=on_scroll>
            <div style:height=height>
                <canvas node_ref=element role="img" aria-label="Arcs from queries to keys" aria-describedby="readout"
                    on:pointermove=on_move on:click=on_click on:pointerleave=move |_| app.point_at(None) />
            </div>
        </div>
    }
}

fn controls(app: App) -> impl IntoView {
    // In the order of their colours. Empty if the figure joins several heads.
    let drawn_heads = memo(move || match app.drawn.get().map(|drawn| drawn.drawing.clone()) {
        Some(Drawing::Arcs(spec, others)) if spec.pool == Pool::Head => [vec![spec.head], others].concat(),
        _ => Vec::new(),
    });
    let head_button = move |head: usize| {
        let series = move || drawn_heads.read().iter().position(|&other| other == head);
        let colour = move || series().map_or("transparent".to_owned(), |series| hex(series_colour(series)));
        view! {
            <button aria-label=format!("Draw head {head}") aria-pressed=move || series().is_some().to_string()
                disabled=move || series() == Some(0) on:click=move |_| app.edit(SELECTION, |selection| selection.toggle_arcs(head))>
                <i style:background=colour />{head}
            </button>
        }
    };
    let heads = memo(move || app.drawn_shape().map_or(0, |shape| shape.heads));
    let head_buttons =
        move || view! { <span class="hint">"Heads"</span>{move || (0..heads.get()).map(head_button).collect_view()} };
    let is_paired = move || app.with_figure(Figure::has_two_sentences) == Some(true);
    view! {
        <div class="row series">
            {when(move || !drawn_heads.read().is_empty(), head_buttons)}
            {when(is_paired, move || select("Sentences", bind!(app, SELECTION.sentences), SENTENCES))}
        </div>
    }
}

fn draw(
    surface: &Surface,
    figures: &[Figure],
    columns: &Columns,
    scrolled: f64,
    hovered: Option<usize>,
    selected: usize,
) {
    let first = &figures[0];
    let left = surface.width * 0.26;
    let right = surface.width * 0.74;
    let middle = surface.width / 2.0;
    let y = |place: usize| (place as f64 + 0.5) * ROW - scrolled;
    let first_in_sight = (scrolled / ROW) as usize;
    let last_in_sight = ((scrolled + surface.height) / ROW) as usize;
    let in_sight = |count: usize| first_in_sight.min(count)..(last_in_sight + 1).min(count);
    let place_of = |position| columns.queries.iter().position(|&row| row == line_at(&first.queries, position));

    let pen = &surface.pen;
    pen.set_font("13px system-ui, sans-serif");
    if let Some(place) = place_of(selected) {
        surface.fill(&surface.ink.line, [0.0, y(place) - ROW / 2.0, left - 2.0, ROW]);
    }
    for place in in_sight(columns.queries.len()) {
        let text = label(&first.queries[columns.queries[place]].token);
        surface.write(&text, &surface.ink.text, (left - 8.0, y(place)), "right", 0.0);
    }
    for place in in_sight(columns.keys.len()) {
        let text = label(&first.keys[columns.keys[place]].token);
        surface.write(&text, &surface.ink.text, (right + 8.0, y(place)), "left", 0.0);
    }

    let places = hovered.and_then(place_of).map_or(in_sight(columns.queries.len()), |place| place..place + 1);
    let colours: Vec<String> = (0..figures.len()).map(|series| hex(series_colour(series))).collect();
    let most = full_weight(figures);
    // Each head leaves a little apart from the others, so that none hides another.
    let spacing = (14.0 / figures.len() as f64).min(3.0);
    pen.set_line_width(2.0);
    for arc in columns.arcs(figures, places) {
        let offset = spacing * (arc.series as f64 - (figures.len() - 1) as f64 / 2.0);
        let from = y(arc.from) + offset;
        let to = y(arc.to) + offset;
        pen.set_global_alpha(f64::from(arc.weight / most));
        pen.set_stroke_style_str(&colours[arc.series]);
        pen.begin_path();
        pen.move_to(left, from);
        pen.bezier_curve_to(middle, from, middle, to, right, to);
        pen.stroke();
    }
}
