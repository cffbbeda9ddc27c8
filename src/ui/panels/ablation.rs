//! Silencing heads, and ranking them by what that does.

use attnscope::internal::language::t;
use attnscope::internal::page::{Action, HeadId, Place, RankBy};
use leptos::prelude::*;

use crate::app::App;
use crate::sidebar::files::offer_weights_run;
use crate::widgets::{action_button, hint, memo, problem, switch, when};

pub fn ablation(app: App) -> impl IntoView {
    switch(app.watch(|state| state.tabs.shows_attention_file()), move |is_file| match is_file {
        true => vec![
            hint(t("Ablation runs the model again, and an attention file has only the maps.")),
            offer_weights_run(app),
        ]
        .into_any(),
        false => panel(app).into_any(),
    })
}

fn panel(app: App) -> impl IntoView {
    let moved = app.result(|overview| overview.ablation);
    let effects = app.watch(|state| state.output_ranking().map(|ranking| ranking.effects.clone()).unwrap_or_default());
    let is_ranking = app.watch(|state| state.output_ranking().is_some_and(|ranking| !ranking.is_finished));
    let shortfall = app.watch(|state| state.output_ranking()?.shortfall());
    let status = move || match moved.get() {
        Some(moved) => t!("The silenced heads move the output by {moved:.1}%.", moved = 100.0 * moved),
        None => t("Click a head in the grid to silence it.").to_owned(),
    };
    let command = move |is_ranking| match is_ranking {
        false => action_button(app, t("Rank all heads"), "primary", Action::Rank(RankBy::Output)),
        true => progress(app, effects),
    };
    view! {
        <div class="row">
            <p class="grow">{status}</p>
            {when(move || moved.get().is_some(), move || action_button(app, t("Restore all"), "", Action::RestoreHeads))}
            {switch(is_ranking, command)}
        </div>
        {problem(app, Place::Ablation)}
        {move || shortfall.get().map(|text| view! { <p class="notice">{text}</p> })}
        {ranked_heads(app, effects, usize::MAX, |moved| format!("{:.1}%", 100.0 * moved))}
        {hint(t("A silenced head's output is zeroed, and its own map stays as it was. The movement is ‖change‖ / ‖output‖ over the real tokens."))}
    }
}

fn heads(app: App) -> Memo<Vec<HeadId>> {
    memo(move || app.shown.get().map(|shown| shown.grid.head_ids()).unwrap_or_default())
}

/// How far a ranking has come, and the button that stops it.
pub fn progress(app: App, effects: Memo<Vec<f32>>) -> AnyView {
    let heads = heads(app);
    view! {
        <progress aria-label=t("Ranking") max=move || heads.read().len() value=move || effects.read().len() />
        {action_button(app, t("Cancel"), "", Action::StopRanking)}
    }
    .into_any()
}

/// The `count` heads whose effects are largest in size.
pub fn ranked_heads(app: App, effects: Memo<Vec<f32>>, count: usize, in_words: fn(f32) -> String) -> AnyView {
    let heads = heads(app);
    let list = move || {
        let mut ranked: Vec<(HeadId, f32)> = heads.get().into_iter().zip(effects.get()).collect();
        ranked.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
        let most = ranked.first()?.1.abs();
        let entry = move |((layer, head), effect): (HeadId, f32)| {
            let share = format!("{}%", 100.0 * effect.abs() / most);
            view! {
                <li><button class="weight" style=("--share", share) on:click=move |_| app.send(Action::SelectHead((layer, head)))>
                    {format!("L{layer} H{head}")}" "<b>{in_words(effect)}</b>
                </button></li>
            }
        };
        let entries = ranked.into_iter().take(count).map(entry).collect_view();
        Some(view! { <ol class="ranking" aria-label=t("Ranking by effect")>{entries}</ol> })
    };
    list.into_any()
}
