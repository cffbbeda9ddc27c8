//! The buttons that choose which heads are drawn as arcs.

use attnscope::internal::figure::Pool;
use attnscope::internal::figure::palette::{hex, series_colour};
use attnscope::internal::language::t;
use attnscope::internal::worker::requests::Drawing;
use leptos::prelude::*;

use crate::app::{App, SELECTION};
use crate::widgets::{memo, when};

pub fn heads(app: App) -> AnyView {
    // The selected head comes first. Empty if the figure joins several heads.
    let drawn_heads = memo(move || match app.drawn.get().map(|drawn| drawn.drawing.clone()) {
        Some(Drawing::Arcs(spec, others)) if spec.pool == Pool::Head => [vec![spec.head], others].concat(),
        _ => Vec::new(),
    });
    let head_button = move |head: usize| {
        let series = move || drawn_heads.read().iter().position(|&other| other == head);
        let colour = move || series().map_or("transparent".to_owned(), |_| hex(series_colour(head)));
        view! {
            <button aria-label=t!("Draw head {head}", head) aria-pressed=move || series().is_some().to_string()
                disabled=move || series() == Some(0) on:click=move |_| app.edit(SELECTION, |selection| selection.toggle_arcs(head))>
                <i style:background=colour />{head}
            </button>
        }
    };
    let count = memo(move || app.drawn_shape().map_or(0, |shape| shape.heads));
    let has_all = move || drawn_heads.read().len() == count.get();
    let toggle_all = move |_| {
        let heads: Vec<usize> = untrack(|| if has_all() { Vec::new() } else { (0..count.get()).collect() });
        app.edit(SELECTION, |selection| selection.set_arcs(&heads));
    };
    let buttons = move || {
        view! {
            <div class="row series">
                {move || (0..count.get()).map(head_button).collect_view()}
                <button on:click=toggle_all>{move || if has_all() { t("One head") } else { t("All heads") }}</button>
            </div>
        }
    };
    when(move || !drawn_heads.read().is_empty() && count.get() > 1, buttons)
}
