//! The page. It sends the worker requests and draws its replies, and computes nothing itself.

mod browser;
mod detail;
mod drop;
mod engine;
mod export;
mod grid;
mod header;
mod input_bar;
mod media;
mod panels;
mod sidebar;
mod state;
mod tour;
mod verdict;
mod widgets;

use leptos::prelude::*;
use state::{App, Place};

fn main() {
    std::panic::set_hook(Box::new(|panic| leptos::logging::error!("{panic}")));
    mount_to_body(page);
    if let Some(notice) = document().get_element_by_id("starting") {
        notice.remove();
    }
}

fn page() -> impl IntoView {
    let app = App::start();
    view! {
        {header::header(app)}
        {drop::overlay(app)}
        <div class="columns">
            {sidebar::sidebar(app)}
            <main>
                {widgets::problem(app, Place::Link)}
                {widgets::problem(app, Place::Engine)}
                {tour::tour(app)}
                {sidebar::hub::offer(app)}
                <section class="card top">{input_bar::input_bar(app)}{verdict::verdict(app)}</section>
                <div class="views" class:old=move || app.is_old() class:comparing=move || app.is_comparing()>
                    {grid::grid(app)}
                    {detail::detail(app)}
                    {panels::panels(app)}
                </div>
            </main>
        </div>
    }
}
