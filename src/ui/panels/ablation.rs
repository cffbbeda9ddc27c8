//! Silencing heads, and ranking them by what that does.

use attnscope::internal::page::{Action, HeadId, Place, State};
use leptos::prelude::*;

use crate::app::App;
use crate::widgets::{action_button, hint, memo, problem, switch, when};

pub fn ablation(app: App) -> impl IntoView {
    switch(app.watch(|state| state.tabs.shows_attention_file()), move |is_file| match is_file {
        true => hint("Ablation runs the model again, and an attention file has only the maps."),
        false => panel(app).into_any(),
    })
}

fn panel(app: App) -> impl IntoView {
    let moved = app.result(|overview| overview.ablation);
    let effects = app.watch(|state| state.effects().to_vec());
    let heads = memo(move || app.shown.get().map(|shown| shown.grid.head_ids()).unwrap_or_default());
    let status = move || match moved.get() {
        Some(moved) => format!("The silenced heads move the output by {:.1}%.", 100.0 * moved),
        None => "Click a head in the grid to silence it.".to_owned(),
    };
    let command = move |is_ranking| match is_ranking {
        false => action_button(app, "Rank all heads", "primary", Action::Rank),
        true => view! {
            <progress aria-label="Ranking" max=move || heads.read().len() value=move || effects.read().len() />
            {action_button(app, "Cancel", "", Action::StopRanking)}
        }
        .into_any(),
    };
    view! {
        <div class="row">
            <p class="grow">{status}</p>
            {when(move || moved.get().is_some(), move || action_button(app, "Restore all", "", Action::RestoreHeads))}
            {switch(app.watch(State::is_ranking), command)}
        </div>
        {problem(app, Place::Ablation)}
        {move || ranking(app, heads.get(), effects.get())}
        {hint("A silenced head's output is zeroed, and its own map stays as it was. The movement is ‖change‖ / ‖output‖ over the real tokens.")}
    }
}

fn ranking(app: App, heads: Vec<HeadId>, effects: Vec<f32>) -> Option<impl IntoView> {
    let mut ranked: Vec<(HeadId, f32)> = heads.into_iter().zip(effects).collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    let most = ranked.first()?.1;
    let entry = move |((layer, head), effect): (HeadId, f32)| {
        let share = format!("{}%", 100.0 * effect / most);
        view! {
            <li><button class="weight" style=("--share", share) on:click=move |_| app.send(Action::SelectHead((layer, head)))>
                {format!("L{layer} H{head}")}" "<b>{format!("{:.1}%", 100.0 * effect)}</b>
            </button></li>
        }
    };
    Some(
        view! { <ol class="ranking" aria-label="Ranking by effect">{ranked.into_iter().map(entry).collect_view()}</ol> },
    )
}
