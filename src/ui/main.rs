//! The page: views of the state in `attnscope::page`, and the browser's side of its effects. It computes nothing itself.

mod app;
mod browser;
mod checklist;
mod detail;
mod drop;
mod embed;
mod export;
mod grid;
mod guide;
mod header;
mod host;
mod input_bar;
mod language;
mod panels;
mod share;
mod sidebar;
mod theme;
mod tour;
mod verdict;
mod widgets;

use app::App;
use attnscope::internal::page::{Place, State, Tab};
use leptos::prelude::*;

fn main() {
    std::panic::set_hook(Box::new(|panic| leptos::logging::error!("{panic}")));
    wasm_bindgen_futures::spawn_local(async {
        let has_language = language::speak(language::preferred()).await.is_ok();
        start(has_language);
    });
}

fn start(has_language: bool) {
    mount_to_body(move || {
        let app = App::new();
        let theme = theme::follow(app);
        host::start(app);
        if !has_language {
            language::report_failure(app);
        }
        match embed::asked() {
            Some(view) => embed::page(app, &view),
            // In another language the views are built anew, on the same state.
            None => (move || app.language.with(|_| untrack(|| page(app, theme).into_any()))).into_any(),
        }
    });
    if let Some(frame) = document().get_element_by_id("starting") {
        frame.remove();
    }
}

fn page(app: App, theme: RwSignal<String>) -> impl IntoView {
    let is_old = app.watch(State::is_old);
    let has_cards = app.watch(|state| state.tabs.chosen == Tab::Files);
    let missing = app.watch(State::what_is_missing);
    let has_no_run = app.watch(|state| {
        state.what_is_missing().is_some() || (state.shown().is_none() && state.tabs.in_view() == Tab::Files)
    });
    let top = move |missing| match missing {
        Some(text) => {
            view! { <p class="empty" role="status">{text}</p>{widgets::problem(app, Place::Media)} }.into_any()
        }
        None => view! { {input_bar::input_bar(app)}{verdict::verdict(app)} }.into_any(),
    };
    let is_comparing = Memo::new(move |_| app.drawn.get().is_some_and(|drawn| drawn.is_comparison()));
    view! {
        {tour::tour(app)}
        {header::header(app, theme)}
        {drop::overlay(app)}
        <div class="columns" class:wide=has_cards>
            {sidebar::sidebar(app)}
            <main>
                {widgets::general_problems(app, State::general_problems)}
                {sidebar::storage::not_kept(app)}
                {sidebar::shelf::news(app)}
                {sidebar::hub::offer(app)}
                <section class="card top">{widgets::switch(missing, top)}</section>
                <div class="views" class:gone=has_no_run class:old=is_old class:comparing=is_comparing>
                    {grid::grid(app)}
                    {detail::detail(app)}
                    {panels::panels(app)}
                </div>
            </main>
        </div>
    }
}
