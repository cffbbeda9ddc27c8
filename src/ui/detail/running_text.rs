//! The input as running text, tinted by one query's weights.

use attnscope::internal::figure::{Figure, line_at, own_text};
use attnscope::internal::input::token::Kind;
use attnscope::internal::language::t;
use leptos::prelude::*;

use crate::app::{App, Hover, SELECTION};
use crate::widgets::{memo, react};

/// A longer text is shown a page at a time, following the query.
const PAGE: usize = 512;

/// A token, or all the tokens that one character was split over.
#[derive(Clone, PartialEq)]
struct Word {
    columns: std::ops::Range<usize>,
    /// Its position in the sequence.
    index: usize,
    text: String,
    has_space_before: bool,
}

fn words(figure: &Figure) -> Vec<Word> {
    let mut words: Vec<Word> = Vec::new();
    for (column, line) in figure.keys.iter().enumerate() {
        let token = &line.token;
        match words.last_mut() {
            _ if matches!(token.kind, Kind::Patch | Kind::Frame) => {}
            Some(last) if token.splits_character => {
                last.columns.end = column + 1;
                last.text += own_text(token);
            }
            _ => words.push(Word {
                columns: column..column + 1,
                index: line.index,
                text: token.text.clone(),
                has_space_before: token.kind != Kind::Piece,
            }),
        }
    }
    words
}

pub fn running_text(app: App) -> impl IntoView {
    let root = NodeRef::<leptos::html::P>::new();
    let all_words = memo(move || app.with_figure(words).unwrap_or_default());
    // In cross-attention or under Linformer the words are keys only, so pointing at one picks a key.
    let words_are_queries = app.result(|overview| overview.is_square);
    let followed = app.watch_work(|work| (work.selection.query, work.selection.key));
    let scale = app.watch_work(|work| work.selection.scale);
    let page = memo(move || {
        let (query, key) = followed.get();
        let position = if words_are_queries.get() { query } else { key };
        let words = all_words.read();
        let place = words.partition_point(|word| word.index <= position).saturating_sub(1);
        words.iter().skip(place / PAGE * PAGE).take(PAGE).cloned().collect::<Vec<_>>()
    });

    // Tinting by hand costs one call for each word, where a signal for each would cost several.
    react(move || {
        let spans = root.get()?.children();
        let drawn = app.drawn.get()?;
        let figure = drawn.figures.first()?;
        let (query, key) = app.focus.get();
        let row = line_at(&figure.queries, query);
        let key_column = line_at(&figure.keys, key);
        let weights = figure.row(row);
        let full = scale.get().full_weight(weights);
        for (place, word) in page.read().iter().enumerate() {
            let weight: f32 = weights.get(word.columns.clone())?.iter().map(|weight| weight.max(0.0)).sum();
            let mut class = format!("tint{}", (10.0 * weight / full).clamp(0.0, 10.0).round() as usize);
            if words_are_queries.get() && word.columns.contains(&row) {
                class += " query";
            }
            if word.columns.contains(&key_column) {
                class += " key";
            }
            spans.item(place as u32)?.set_class_name(&class);
        }
        Some(())
    });

    let pointed = move |event: &web_sys::Event| {
        let index = event_target::<web_sys::Element>(event).get_attribute("data-index")?.parse().ok()?;
        Some(match words_are_queries.get_untracked() {
            true => Hover { query: index, key: None },
            false => Hover { query: followed.get_untracked().0, key: Some(index) },
        })
    };
    let on_over = move |event: leptos::ev::PointerEvent| {
        if let Some(hover) = pointed(&event) {
            app.point_at(Some(hover));
        }
    };
    let on_click = move |event: leptos::ev::MouseEvent| {
        if let Some(Hover { query, key }) = pointed(&event) {
            app.edit(SELECTION, |selection| {
                selection.query = query;
                selection.key = key.unwrap_or(selection.key);
            });
        }
    };
    let span =
        |word: Word| view! { {word.has_space_before.then_some(" ")}<bdi data-index=word.index>{word.text}</bdi> };
    view! {
        <p class="running" dir="auto" node_ref=root tabindex="0" role="group" aria-label=t("The input, tinted by the chosen query's weights")
            on:pointerover=on_over on:pointerleave=move |_| app.point_at(None) on:click=on_click>
            {move || page.get().into_iter().map(span).collect_view()}
        </p>
    }
}
