//! What goes into the model.

use attnscope::internal::train::Answer;
use attnscope::internal::worker::events::VectorChecks;
use attnscope::internal::worker::requests::Source;
use leptos::prelude::*;

use crate::media;
use crate::state::settings::InputKind;
use crate::state::{App, Place, bind, hub};
use crate::widgets::{
    Binding, button, checkbox, file_button, hint, number, problem, select_from, text_area, text_box, when,
};

pub fn input_bar(app: App) -> impl IntoView {
    let imported = move || app.shown.get().is_some_and(|shown| matches!(shown.subject.source, Source::Imported(_)));
    let (kind, suitable) =
        (bind!(app, input), app.result(|overview| overview.model.as_ref().map(hub::suitable_inputs)));
    let kinds = move || {
        let offered = |&choice: &InputKind| match choice {
            _ if choice == kind.value.get() => true,
            InputKind::Vectors => app.files.vectors.with(Option::is_some),
            _ => suitable.with(|suitable| suitable.as_ref().is_none_or(|suitable| suitable.contains(&choice))),
        };
        InputKind::MENU
            .iter()
            .filter(|choice| offered(&choice.0))
            .map(|choice| (choice.0, choice.1.to_owned()))
            .collect()
    };
    let (checks, answer) =
        (app.result(|overview| overview.checks.clone()), app.result(|overview| overview.answer.clone()));
    let bar = move || {
        view! {
            <div class="input">{move || fields(app, kind.value.get())}<div class="kind">{select_from("Input", kind, kinds)}</div></div>
            {problem(app, Place::Input)}
            {move || checks.get().map(vector_checks)}
            {move || answer.get().map(answers)}
        }
    };
    view! { {when(move || !imported(), bar)}{problem(app, Place::Media)} }
}

fn fields(app: App, kind: InputKind) -> AnyView {
    match kind {
        InputKind::Text => {
            let paired = app.setting(|settings| settings.pair.is_some());
            let pair = Binding::new(move || app.settings.with(|settings| settings.pair.clone().unwrap_or_default()), move |pair| app.change(|settings| settings.pair = Some(pair)));
            let toggle = move |_| app.change(|settings| settings.pair = settings.pair.take().map_or(Some("It was late.".into()), |_| None));
            view! {
                <div class="stack grow">
                    {text_area("Text", "Type a sentence", bind!(app, text))}
                    {when(move || paired.get(), move || text_area("Sentence B", "A second sentence", pair))}
                </div>
                <button class="quiet" title="A second sentence" aria-pressed=move || paired.get().to_string() on:click=toggle>"Pair"</button>
            }
            .into_any()
        }
        InputKind::Ids => view! { <div class="grow">{text_area("Ids", "101 7592 102", bind!(app, ids))}</div> }.into_any(),
        InputKind::Random => view! {
            <div class="row grow">{number("Batch", bind!(app, batch), 1)}{number("Tokens", bind!(app, tokens), 1)}{hint("N(0, 1), straight into layer 0")}</div>
        }
        .into_any(),
        InputKind::Vectors => {
            let about = move || app.files.vectors.get().map(|vectors| hint(format!("{}, {:?}", vectors.name, vectors.shape)));
            view! {
                <div class="row grow">
                    {about}
                    {checkbox("Tokens come first: [T, B, D]", Binding::of(app.files.tokens_first))}
                    {text_box("Lengths", "real tokens in each item", Binding::of(app.files.lengths))}
                </div>
            }
            .into_any()
        }
        InputKind::Picture | InputKind::Sound => {
            let (title, accept, open): (_, _, fn(App, String, web_sys::Blob)) = match kind {
                InputKind::Picture => ("Choose a picture", "image/*", media::open_picture),
                _ => ("Choose a recording", "audio/*", media::open_sound),
            };
            let fuses = app.result(|overview| overview.model.as_ref().is_some_and(|model| model.config.extras.fusion));
            let captioned = move || fuses.get() || app.settings.with(|settings| !settings.caption.is_empty());
            view! {
                <div class="row grow">
                    {file_button(title, accept, false, move |files| files.into_iter().for_each(|(name, file)| open(app, name, file.into())))}
                    {button("Sample", "", move || media::open_sample(app, kind))}
                    <div class="grow">{when(captioned, move || text_area("Text", "Words to join it in one sequence", bind!(app, caption)))}</div>
                </div>
            }
            .into_any()
        }
    }
}

fn vector_checks(VectorChecks { shapes: [input, output], finite, mean_change }: VectorChecks) -> impl IntoView {
    let mark = |holds: bool| if holds { "✓" } else { "✕" };
    view! {
        <ul class="checks" aria-label="The tutorials' checks">
            <li>{format!("{} Shape: {input:?} → {output:?}", mark(input == output))}</li>
            <li>{format!("{} {}", mark(finite), if finite { "Finite: no NaN or infinity" } else { "Not finite: the output holds NaN or infinity" })}</li>
            <li>
                {format!("Mean change |output − input|: {mean_change:.3} ")}
                <span class="hint">"The NumPy tutorial expects 0.5–2.0, but its encoder gives 0.10–0.18 when correct, and about 1.1 without residuals."</span>
            </li>
        </ul>
    }
}

fn answers(answer: Answer) -> impl IntoView {
    let chip = |(predicted, expected): (Option<String>, Option<String>)| {
        let predicted = predicted?;
        let wrong = expected.filter(|expected| *expected != predicted);
        let is_wrong = wrong.is_some();
        Some(
            view! { <bdi class="chip" class:wrong=is_wrong>{predicted}{wrong.map(|expected| format!(" (not {expected})"))}</bdi>" " },
        )
    };
    view! {
        <p class="answer"><span class="hint">"Model's answer "</span>{answer.predicted.into_iter().zip(answer.expected).filter_map(chip).collect_view()}</p>
    }
}
