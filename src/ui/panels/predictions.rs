//! What the model answers, and what each head does to that.

use attnscope::internal::config::{Scoring, TaskKind};
use attnscope::internal::language::t;
use attnscope::internal::page::{Action, InputKind, Sample};
use attnscope::internal::worker::answers::{Answers, Candidate, Tag};
use leptos::prelude::*;

use super::effects::effects;
use crate::app::{App, SELECTION, bind};
use crate::widgets::{Binding, action_button, memo, percent, points, select_from, switch, when};

pub fn predictions(app: App) -> impl IntoView {
    let answers = app.watch(|state| state.answers().cloned().unwrap_or_default());
    let is_old = app.watch(|state| state.is_old() || state.awaits_answers());
    let has_candidates = move || !answers.read().candidates.is_empty();
    let tags = memo(move || {
        let Answers { tokens, tags, token, .. } = answers.get();
        (tokens.into_iter().zip(tags).collect::<Vec<_>>(), token)
    });
    view! {
        <div class="stack predictions" class:old=is_old aria-busy=move || is_old.get().to_string()>
            <div class="row">
                <p class="grow">{move || question(&answers.read())}</p>
                {when(move || !answers.read().tokens.is_empty(), move || token_menu(app, answers))}
            </div>
            {switch(tags, move |(tags, chosen)| tagged_text(app, tags, chosen))}
            {move || answers.get().problem.map(|problem| view! { <p class="notice">{problem}</p> })}
            {move || table(answers.get().candidates)}
        </div>
        {when(has_candidates, move || effects(app))}
        {samples(app, memo(move || answers.read().mask.clone()))}
    }
}

fn question(answers: &Answers) -> Option<String> {
    let (kind, scoring) = answers.task?;
    let token = answers.token.and_then(|token| answers.tokens.get(token));
    let question = match (kind, token) {
        (TaskKind::SequenceClass(_), _) => t("The class of the whole input").to_owned(),
        (TaskKind::MaskedWord, Some(token)) => t!("The word that belongs at “{token}”", token),
        (TaskKind::NextToken, Some(token)) => t!("The token that follows “{token}”", token),
        (TaskKind::TokenClass, Some(token)) => t!("The class of “{token}”", token),
        (_, None) => return None,
    };
    Some(if scoring == Scoring::Sigmoid { t!("{question}, as the sigmoid of each logit", question) } else { question })
}

fn token_menu(app: App, answers: Memo<Answers>) -> impl IntoView {
    let asked = bind!(app, SELECTION.token);
    let value = memo(move || asked.value.get().filter(|&token| token < answers.read().tokens.len()));
    let choices = move || {
        let mut choices = vec![(None, t("Automatic").to_owned())];
        for (index, text) in answers.read().tokens.iter().enumerate() {
            choices.push((Some(index), format!("{index} {text}")));
        }
        choices
    };
    select_from(t("Read at"), Binding { value, set: asked.set }, choices)
}

fn tagged_text(app: App, tags: Vec<(String, Tag)>, chosen: Option<usize>) -> Option<impl IntoView> {
    let word = move |(index, (text, Tag { label, untouched })): (usize, (String, Tag))| {
        let choose = move |_| app.edit(SELECTION, |selection| selection.token = Some(index));
        view! {
            <button aria-pressed=(chosen == Some(index)).to_string() on:click=choose>
                <bdi>{text}</bdi>" "<small>{untouched.map(|before| view! { <del>{before}</del>" " })}{label}</small>
            </button>
        }
    };
    let words: Vec<_> = tags.into_iter().enumerate().map(word).collect();
    (!words.is_empty())
        .then(|| view! { <div class="tags" role="group" aria-label=t("Each token's class")>{words}</div> })
}

fn table(candidates: Vec<Candidate>) -> Option<impl IntoView> {
    let is_touched = candidates.first()?.untouched.is_some();
    let labels: Vec<String> = candidates.iter().map(|candidate| candidate.label.clone()).collect();
    let row = |Candidate { id, mut label, probability, untouched }| {
        // A word with a space before it is another token than the word without.
        if labels.iter().filter(|&other| *other == label).count() > 1 {
            label = t!("{label} (token {id})", label, id);
        }
        let share = format!("{}%", 100.0 * probability.unwrap_or(0.0));
        let comparison = untouched.map(|before| {
            let change = probability.map(|now| points(now - before));
            view! { <td>{percent(before)}</td><td>{change}</td> }
        });
        view! {
            <tr>
                <th scope="row" class="weight" style=("--share", share)><bdi>{label}</bdi></th>
                <td><b>{probability.map_or(t("none").to_owned(), percent)}</b></td>
                {comparison}
            </tr>
        }
    };
    let comparison = is_touched.then(|| {
        view! {
            <th scope="col" title=t("With no head silenced and no bug planted")>{t("Untouched")}</th>
            <th scope="col" title=t("In percentage points")>{t("Change")}</th>
        }
    });
    Some(view! {
        <table class="numbers answers" aria-label=t("Best answers")>
            <thead><tr><th scope="col">{t("Answer")}</th><th scope="col">{t("Probability")}</th>{comparison}</tr></thead>
            <tbody>{candidates.into_iter().map(row).collect_view()}</tbody>
        </table>
    })
}

fn samples(app: App, mask: Memo<Option<String>>) -> impl IntoView {
    // A model that was trained here knows only its task's words.
    let reads_any_text =
        app.watch(|state| state.tabs.trained().is_none() && state.tabs.input_kinds().contains(&InputKind::Text));
    let has_decoder = app.watch(|state| state.tabs.decoder().is_some());
    let buttons = move |mask: Option<String>| {
        let link = move |text, sample| action_button(app, text, "link", Action::UseSample(sample));
        view! {
            <div class="row samples">
                <span class="hint">{t("Sample inputs:")}</span>
                {mask.clone().map(|mask| link(t("A word to fill in"), Sample::Gap(mask)))}
                {when(move || has_decoder.get(), move || link(t("A translation"), Sample::Translation))}
                {link(t("A repeated sequence"), Sample::Repeated)}
                {link(t("Several texts"), Sample::Several(mask))}
            </div>
        }
    };
    when(move || reads_any_text.get(), move || switch(mask, buttons))
}
