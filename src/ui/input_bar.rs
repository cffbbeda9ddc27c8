//! What goes into the model.

use attnscope::internal::language::{Message, msg, t};
use attnscope::internal::page::{Action, InputKind, ModelName, Place, State};
use attnscope::internal::train::Answer;
use attnscope::internal::worker::events::VectorChecks;
use leptos::prelude::*;

use crate::app::{App, bind};
use crate::drop;
use crate::widgets::{
    Binding, action_button, button, checkbox, extra, file_button, hint, number, problem, select_from, switch,
    text_area, text_box, when,
};

const NO_VOCABULARY: Message =
    msg("No vocabulary came with these weights, so they take token ids and not words. For words, \
    drop the checkpoint's folder with its tokenizer.json or vocab.txt.");

pub fn input_bar(app: App) -> impl IntoView {
    let takes_input = app.watch(State::has_model_in_view);
    view! { {when(move || takes_input.get(), move || controls(app))}{problem(app, Place::Media)} }
}

fn controls(app: App) -> impl IntoView {
    let kind = bind!(app, INPUT.kind);
    let kinds = app.watch(|state| state.tabs.input_kinds());
    let choices = move || kinds.get().into_iter().map(|kind| (kind, kind.to_string())).collect();
    let kind_menu = move || view! { <div class="row kind">{select_from(t("Input"), kind, choices)}</div> };
    let why_no_text = app.watch(|state| {
        let model = state.tabs.loaded_model()?;
        let lacks_vocabulary =
            model.config.vocab_size > 0 && !model.reads_text && state.tabs.input().kind == InputKind::Ids;
        model.config.inputs.text.refusal.clone().or(lacks_vocabulary.then(|| NO_VOCABULARY.to_string()))
    });
    let has_decoder = app.watch(|state| state.tabs.takes_target());
    let checks = app.result(|overview| overview.checks.clone());
    let is_untrained = app.watch(|state| state.shown().is_some_and(|shown| shown.model == ModelName::Untrained));
    let answer = app.result(|overview| overview.answer.clone());
    let fields = move |kind| match kind {
        InputKind::Text => sentences(app).into_any(),
        InputKind::Ids => {
            view! { <div class="grow">{text_area(t("Ids"), "101 7592 102", bind!(app, INPUT.ids))}</div> }.into_any()
        }
        InputKind::Random => random(app).into_any(),
        InputKind::File => file(app).into_any(),
        InputKind::Picture | InputKind::Sound => media(app, kind).into_any(),
    };
    view! {
        <div class="input">{switch(kind.value, fields)}{move || answer.get().map(answers)}{extra(app, move || kind.value.get() != InputKind::Text, kind_menu)}</div>
        {when(move || has_decoder.get(), move || target(app))}
        {problem(app, Place::Input)}
        {move || why_no_text.get().map(hint)}
        {move || checks.get().map(|checks| vector_checks(checks, is_untrained.get()))}
    }
}

fn sentences(app: App) -> impl IntoView {
    let paired = bind!(app, INPUT.paired);
    let toggle = move |_| paired.set.run(!paired.value.get_untracked());
    let pair_button = move || {
        view! { <button class="pair" on:click=toggle>{move || if paired.value.get() { t("Remove sentence B") } else { t("Add sentence B") }}</button> }
    };
    let has_lines = app.watch(|state| state.tabs.input().lines().len() > 1);
    let as_batch = move || {
        let one_text = bind!(app, INPUT.one_text);
        let is_batch = Binding::new(move || !one_text.value.get(), move |is_batch: bool| one_text.set.run(!is_batch));
        checkbox(t("A batch, with one text on each line"), is_batch)
    };
    view! {
        <div class="stack grow">
            {text_area(t("Text"), t("Type a sentence, or one on each line"), bind!(app, INPUT.text))}
            {when(move || has_lines.get(), as_batch)}
            {when(move || paired.value.get(), move || text_area(t("Sentence B"), t("A second sentence"), bind!(app, INPUT.pair)))}
        </div>
        {extra(app, move || paired.value.get(), pair_button)}
    }
}

/// The decoder's text. While it is empty, what the decoder wrote itself stands in its place.
fn target(app: App) -> impl IntoView {
    let typed = bind!(app, INPUT.target);
    let written = app.result(|overview| overview.decoded.as_ref()?.written.clone());
    let as_target = app.result(|overview| Some(overview.decoded.as_ref()?.as_target.clone()));
    let edit = move || typed.set.run(as_target.get_untracked().unwrap_or_default());
    let answer = move || {
        let text = written.get().filter(|_| typed.value.read().trim().is_empty())?;
        let shown = if text.is_empty() { t("nothing").to_owned() } else { format!("“{text}”") };
        let edit = (!text.is_empty()).then(|| button(t("Edit"), "link", edit));
        Some(
            view! { <p class="written grow"><span class="hint">{t("The model writes")}" "</span><bdi>{shown}</bdi>" "{edit}</p> },
        )
    };
    view! { <div class="input"><div class="grow">{text_area(t("Target"), t("Type one, or let it write"), typed)}</div>{answer}</div> }
}

fn random(app: App) -> impl IntoView {
    // Build's model has a seed of its own, which also draws its input.
    let has_seed = app.watch(|state| !state.tabs.uses_design());
    let has_lengths = app.watch(|state| {
        let input = state.tabs.input();
        !state.tabs.has_file_masks() && (input.batch > 1 || !input.lengths.is_empty())
    });
    view! {
        <div class="row grow">
            {number(t("Batch"), bind!(app, INPUT.batch), 1)}
            {number(t("Tokens"), bind!(app, INPUT.tokens), 1)}
            {when(move || has_seed.get(), move || number(t("Input seed"), bind!(app, INPUT.seed), 0))}
            {when(move || has_lengths.get(), move || text_box(t("Lengths"), t("real tokens: 10 7"), bind!(app, INPUT.lengths)))}
            {hint(t("N(0, 1), straight into layer 0"))}
        </div>
    }
}

fn file(app: App) -> impl IntoView {
    let file = app.watch(|state| Some(state.tabs.files.input.as_ref()?.opened.clone()));
    view! { <div class="grow">{move || file.get().map(|file| hint(format!("{}, {:?}", file.name, file.shape)))}</div> }
}

fn media(app: App, kind: InputKind) -> impl IntoView {
    let (title, accept) = if kind == InputKind::Picture {
        (t("Choose a picture"), "image/*")
    } else {
        (t("Choose a recording"), "audio/*")
    };
    let takes_caption = app.watch(|state| state.tabs.takes_caption());
    let caption = move || text_area(t("Text"), t("Words to join it in one sequence"), bind!(app, INPUT.caption));
    view! {
        <div class="row grow">
            {file_button(title, accept, false, move |files| drop::open_media(app, files, kind))}
            {action_button(app, t("Sample"), "", Action::UseSampleMedia)}
            <div class="grow">{when(move || takes_caption.get(), caption)}</div>
        </div>
    }
}

fn vector_checks(checks: VectorChecks, is_untrained: bool) -> impl IntoView {
    let VectorChecks { input_shape, output_shape, finite, mean_change } = checks;
    let shape_mark = if input_shape == output_shape { "✓" } else { "✕" };
    let finite = if finite {
        t("✓ Finite: no NaN or infinity")
    } else {
        t("✕ Not finite: the output holds NaN or infinity")
    };
    view! {
        <ul class="checks" aria-label=t("The tutorials' checks")>
            <li>{t!("{shape_mark} Shape: {input_shape} → {output_shape}", shape_mark, input_shape = format!("{input_shape:?}"), output_shape = format!("{output_shape:?}"))}</li>
            <li>{finite}</li>
            <li>
                {t!("Mean change |output − input|: {mean_change:.3}", mean_change)}" "
                <span class="hint">{is_untrained.then_some(t("The NumPy tutorial expects 0.5–2.0, but its encoder gives 0.10–0.18 when correct, and about 1.1 without residuals."))}</span>
            </li>
        </ul>
    }
}

fn answers(answer: Answer) -> impl IntoView {
    let chip = |(predicted, expected): (Option<String>, Option<String>)| {
        let predicted = predicted?;
        let correction = expected
            .filter(|expected| *expected != predicted)
            .map(|expected| format!(" {}", t!("(not {expected})", expected)));
        let is_wrong = correction.is_some();
        Some(view! { <bdi class="chip" class:wrong=is_wrong>{predicted}{correction}</bdi>" " })
    };
    let chips = answer.predicted.into_iter().zip(answer.expected).filter_map(chip).collect_view();
    view! { <p class="answer"><span class="hint">{t("Model's answer")}" "</span>{chips}</p> }
}
