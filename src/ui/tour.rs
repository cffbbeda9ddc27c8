//! A short guided tour: untrained, trained, pretrained, broken.

use attnscope::Bug;
use leptos::prelude::*;

use crate::state::hub::MINILM;
use crate::state::settings::{Panel, Tab};
use crate::state::{App, Settings};
use crate::widgets::button;

const STOPS: [(&str, &str); 4] = [
    (
        "Untrained",
        "Each square is one head: its rows are queries, and its columns the keys they look at. With random weights every row is \
         spread almost evenly. That is correct, though tutorials say that attention should be sparse.",
    ),
    (
        "Trained",
        "The same encoder is learning to reverse a list of digits. Watch one head find the opposite diagonal: sparsity comes from training.",
    ),
    (
        "Pretrained",
        "A real model has heads with habits: the next token, the one before, or a rest on [SEP]. Some stay broad, and that is healthy too.",
    ),
    (
        "Broken",
        "Now the padding mask is forgotten. The maps look plausible and every row sums to 1, but the diagnosis finds the leak. \
         Try the other mistakes under Break it.",
    ),
];

/// Sets the page up for one stop. A model that was trained before stays, and nothing is downloaded without a click.
pub fn go(app: App, stop: usize) {
    app.training.pause();
    app.training.give_text_back(app);
    let trained = app.training.run.with_untracked(Option::is_some);
    match stop {
        0 => app.change(|settings| {
            *settings = Settings {
                text: settings.text.clone(),
                seed: if trained { settings.seed + 1 } else { 1 },
                ..Settings::default()
            }
        }),
        1 if trained => app.training.show_again(app),
        1 => app.training.start(app, None),
        2 => app
            .change(|settings| (settings.tab, settings.bug, settings.panel) = (Tab::Pretrained, None, Panel::Findings)),
        _ => app.change(|settings| (settings.bug, settings.panel) = (Some(Bug::MaskForgotten), Panel::Findings)),
    }
    app.tour.set(Some(stop));
}

pub fn tour(app: App) -> impl IntoView {
    move || {
        let stop = app.tour.get()?;
        let (title, text) = STOPS[stop];
        let fetch = move || {
            button(format!("Load MiniLM ({} MB)", MINILM.megabytes), "", move || app.hub.open(app, MINILM.repository))
        };
        Some(view! {
            <section class="card banner" aria-label="Tour">
                <p class="grow"><b>{format!("{} of {}: {title}. ", stop + 1, STOPS.len())}</b>{text}</p>
                <div class="row">
                    {move || (stop == 2 && app.hub.loaded.with(Option::is_none)).then(fetch)}
                    {(stop + 1 < STOPS.len()).then(|| button("Next", "primary", move || go(app, stop + 1)))}
                    {button("End the tour", "quiet", move || app.tour.set(None))}
                </div>
            </section>
        })
    }
}
