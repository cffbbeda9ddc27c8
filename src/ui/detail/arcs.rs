//! Arcs between two columns of tokens. The canvas is only as tall as its window, and follows the scrolling.

use attnscope::internal::figure::Figure;
use attnscope::internal::figure::arcs::{Columns, Sentences};
use attnscope::internal::figure::palette::{hex, series_colour};
use attnscope::internal::worker::requests::Drawing;
use leptos::html::Canvas;
use leptos::prelude::*;

use super::{label, line_at};
use crate::state::settings::toggle;
use crate::state::{App, bind};
use crate::widgets::canvas::{self, Surface};
use crate::widgets::{select, when};

const ROW: f64 = 24.0;
const SENTENCES: &[(Sentences, &str)] = &[
    (Sentences::All, "All"),
    (Sentences::AToA, "A → A"),
    (Sentences::AToB, "A → B"),
    (Sentences::BToA, "B → A"),
    (Sentences::BToB, "B → B"),
];

pub fn arcs(app: App) -> impl IntoView {
    let (canvas, scrolled) = (NodeRef::<Canvas>::new(), RwSignal::new(0.0));
    let paired = Memo::new(move |_| {
        app.figures.get().is_some_and(|figures| figures[0].queries.iter().any(|line| line.token.segment > 0))
    });
    let sentences = bind!(app, sentences);
    let columns = Memo::new(move |_| {
        app.figures
            .get()
            .map(|figures| Columns::new(&figures[0], if paired.get() { sentences.value.get() } else { Sentences::All }))
    });
    let drawn = Memo::new(move |_| match app.drawing() {
        Drawing::Arcs(spec, others) => std::iter::once(spec.head).chain(others).collect(),
        Drawing::Heatmap(_) => Vec::new(),
    });
    let size = canvas::watch_size(canvas);
    canvas::paint(app, canvas, size, move |surface| {
        if let (Some(figures), Some(columns)) = (app.figures.get().filter(|_| !app.is_comparing()), &*columns.read()) {
            draw(surface, &figures, columns, scrolled.get(), app.hover.get().map(|hover| hover.0), app.focus().0);
        }
    });

    // The left half points at queries, and the right half at keys.
    let token_at = move |event: &web_sys::MouseEvent| {
        let ((x, y), figures, columns) =
            (canvas::pointer(event, canvas), app.figures.get_untracked()?, columns.get_untracked()?);
        let (place, left) = (((y + scrolled.get_untracked()) / ROW) as usize, x < size.get_untracked().0 / 2.0);
        Some(if left {
            (true, figures[0].queries[*columns.queries.get(place)?].index)
        } else {
            (false, figures[0].keys[*columns.keys.get(place)?].index)
        })
    };
    let on_move = move |event: leptos::ev::PointerEvent| {
        let selected = app.settings.with_untracked(|settings| settings.query);
        let hover = token_at(&event).map(|(left, index)| if left { (index, None) } else { (selected, Some(index)) });
        if app.hover.get_untracked() != hover {
            app.hover.set(hover);
        }
    };
    let on_click = move |event| {
        token_at(&event).into_iter().for_each(|(left, index)| {
            app.change(|settings| *(if left { &mut settings.query } else { &mut settings.key }) = index)
        })
    };
    let height = move || {
        format!(
            "{}px",
            ROW * columns
                .with(|columns| columns.as_ref().map_or(0, |columns| columns.queries.len().max(columns.keys.len())))
                as f64
        )
    };
    let head = move |head: usize| {
        let series = move || drawn.with(|drawn| drawn.iter().position(|&other| other == head));
        view! {
            <button aria-label=format!("Draw head {head}") aria-pressed=move || series().is_some().to_string() disabled=move || series() == Some(0)
                on:click=move |_| app.change(|settings| toggle(&mut settings.arcs, &head.to_string()))>
                <i style:background=move || series().map_or("transparent".to_owned(), |series| hex(series_colour(series))) />{head}
            </button>
        }
    };
    let heads = app.result(|overview| overview.grid.shape.heads);
    view! {
        <div class="row series">
            <span class="hint">"Heads"</span>
            {move || (0..heads.get()).map(head).collect_view()}
            {when(move || paired.get(), move || select("Sentences", sentences, SENTENCES))}
        </div>
        <div class="columns-named hint"><span>"Queries"</span><span>"Keys"</span></div>
        <div class="arcs" tabindex="0" role="group" aria-label="Arcs" on:scroll=move |event| scrolled.set(f64::from(event_target::<web_sys::Element>(&event).scroll_top()))>
            <div style:height=height>
                <canvas node_ref=canvas role="img" aria-label="Arcs from queries to keys" aria-describedby="readout"
                    on:pointermove=on_move on:click=on_click on:pointerleave=move |_| app.hover.set(None) />
            </div>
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
    let (first, pen) = (&figures[0], &surface.pen);
    let (left, right, y) =
        (surface.width * 0.26, surface.width * 0.74, |place: usize| (place as f64 + 0.5) * ROW - scrolled);
    let in_sight = |count: usize| {
        count.min((scrolled / ROW) as usize)..count.min(((scrolled + surface.height) / ROW) as usize + 1)
    };
    let place_of = |position| columns.queries.iter().position(|&row| row == line_at(&first.queries, position));
    let most = figures.iter().map(|figure| figure.most).fold(f32::MIN_POSITIVE, f32::max);

    pen.set_font("13px system-ui, sans-serif");
    place_of(selected)
        .into_iter()
        .for_each(|place| surface.fill(&surface.ink.line, [0.0, y(place) - ROW / 2.0, left - 2.0, ROW]));
    for place in in_sight(columns.queries.len()) {
        surface.write(
            &label(&first.queries[columns.queries[place]].token),
            &surface.ink.text,
            (left - 8.0, y(place)),
            "right",
            0.0,
        );
    }
    for place in in_sight(columns.keys.len()) {
        surface.write(
            &label(&first.keys[columns.keys[place]].token),
            &surface.ink.text,
            (right + 8.0, y(place)),
            "left",
            0.0,
        );
    }
    let places = hovered.and_then(place_of).map_or(in_sight(columns.queries.len()), |place| place..place + 1);
    let colours: Vec<String> = (0..figures.len()).map(|series| hex(series_colour(series))).collect();
    pen.set_line_width(2.0);
    for arc in columns.arcs(figures, places) {
        // Each head leaves a little apart from the others, so that none hides another.
        let apart = (arc.series as f64 - (figures.len() - 1) as f64 / 2.0) * (14.0 / figures.len() as f64).min(3.0);
        let (from, to, middle) = (y(arc.from) + apart, y(arc.to) + apart, surface.width / 2.0);
        pen.set_global_alpha(f64::from(arc.weight / most));
        pen.set_stroke_style_str(&colours[arc.series]);
        pen.begin_path();
        pen.move_to(left, from);
        pen.bezier_curve_to(middle, from, middle, to, right, to);
        pen.stroke();
    }
}
