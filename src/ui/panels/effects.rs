//! Measuring what each head does to the answer, and the legend of the grid's colours.

use attnscope::Prediction;
use attnscope::internal::figure::extent;
use attnscope::internal::figure::palette::{Colours, Palette};
use attnscope::internal::language::t;
use attnscope::internal::page::{Action, Place, RankBy, Ranking};
use leptos::prelude::*;

use super::ablation::{progress, ranked_heads};
use crate::app::App;
use crate::widgets::{action_button, gradient, hint, memo, percent, points, problem, switch, when};

/// The grid shows the others.
const LISTED_HEADS: usize = 6;
const ONE_POINT: f32 = 0.01;

pub fn effects(app: App) -> impl IntoView {
    let falls = app.watch(|state| state.answer_ranking().map(|ranking| ranking.effects.clone()).unwrap_or_default());
    let answers = app.watch(|state| state.answer_ranking().map(|ranking| ranking.answers.clone()).unwrap_or_default());
    let is_measuring = app.watch(|state| state.answer_ranking().is_some_and(|ranking| !ranking.is_finished));
    let has_all_heads = app.watch(|state| state.answer_ranking().is_some_and(Ranking::has_all_heads));
    let shortfall = app.watch(|state| state.answer_ranking()?.shortfall());
    let is_batch = app.result(|overview| overview.lengths.len() > 1);
    let over_batch = move || action_button(app, t("Mean of all items"), "", Action::Rank(RankBy::AllAnswers));
    let command = move |is_measuring| match is_measuring {
        true => progress(app, falls),
        false => view! {
            {action_button(app, t("Colour heads by effect"), "primary", Action::Rank(RankBy::Answer))}
            {when(move || is_batch.get(), over_batch)}
        }
        .into_any(),
    };
    let results = move || {
        view! {
            {legend(app, memo(move || extent(&falls.read())))}
            {move || hint(in_words(&answers.read(), extent(&falls.read()), has_all_heads.get()))}
            {ranked_heads(app, falls, LISTED_HEADS, |fall| points(-fall))}
            {action_button(app, t("Show the maps again"), "link", Action::ForgetRanking)}
        }
    };
    view! {
        <div class="row">{switch(is_measuring, command)}{silencing(app)}</div>
        {problem(app, Place::Predictions)}
        {move || shortfall.get().map(|text| view! { <p class="notice">{text}</p> })}
        {when(move || !falls.read().is_empty(), results)}
    }
}

/// Silences the selected head, or brings it back.
fn silencing(app: App) -> impl IntoView {
    let selected = app.watch(|state| {
        let spec = state.drawing()?.spec();
        let id = (spec.layer, spec.head);
        Some((id, state.shown()?.silenced().contains(&id)))
    });
    let toggle = move |_| {
        if let Some((id, _)) = selected.get_untracked() {
            app.send(Action::ToggleSilence(id));
        }
    };
    let text = move || {
        let ((layer, head), is_silenced) = selected.get()?;
        Some(format!("{} L{layer} H{head}", if is_silenced { t("Restore") } else { t("Silence") }))
    };
    let has_silenced = app.result(|overview| overview.ablation.is_some());
    view! {
        <button on:click=toggle>{text}</button>
        {when(move || has_silenced.get(), move || action_button(app, t("Restore all"), "", Action::RestoreHeads))}
    }
}

fn in_words(answers: &[Prediction], largest_change: f32, has_all_heads: bool) -> String {
    let followed = match answers {
        [answer] => {
            t!("“{label}” starts at {probability}.", label = answer.label, probability = percent(answer.probability))
        }
        _ => t!("Each item's best answer is followed, on average over {count} items.", count = answers.len()),
    };
    let moral = if largest_change < ONE_POINT && has_all_heads {
        t("No head alone moves it by even one point, so the colours show only slight differences.")
    } else {
        t("When a red head is silenced, the probability falls.")
    };
    t!(
        "{followed} A head's number is the change, in percentage points, when it alone is silenced. {moral}",
        followed,
        moral
    )
}

fn legend(app: App, most: Memo<f32>) -> impl IntoView {
    let colours = move || gradient(&Palette::signed(1.0).themed(Colours::Standard, app.dark.get()));
    view! {
        <div class="legend">
            <div class="ramp">
                <div style:background=colours />
                <span>{move || points(-most.get())}</span><span>"0"</span><span>{move || points(most.get())}</span>
            </div>
        </div>
    }
}
