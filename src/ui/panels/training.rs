//! The controls of training: the task, the settings, and the experiments.

use attnscope::internal::train::Experiment;
use leptos::prelude::*;

use super::progress;
use crate::export;
use crate::state::settings::Tab;
use crate::state::{App, Place};
use crate::widgets::{Binding, button, checkbox, fold, hint, problem, select_from, text_area, text_box, when};

/// Each task's name in the API, its title, and what it asks.
const TASKS: [(&str, &str, &str); 6] = [
    ("", "Reverse", "Write eight digits backwards. Each position must look at its mirror image."),
    ("pointer", "Pointer", "Each digit names a position; answer with the digit that stands there."),
    ("lookup", "Lookup", "After some key=value pairs come keys; answer with their values."),
    ("sort", "Sort", "Put the digits in order. It can be solved without attention ever becoming sparse."),
    ("masked", "Masked words", "Guess the hidden word in a piece of your own text. Type [MASK] where one is missing."),
    (
        "fusion",
        "Picture and words",
        "Say where each colour is in a small picture. The word must look at the right patch.",
    ),
];

/// The settings that are numbers: their labels, and their names in the API.
const NUMBERS: [(&str, &str); 9] = [
    ("Steps", "steps"),
    ("Batch size", "batch"),
    ("Sequence length", "length"),
    ("Warm-up steps", "warmup"),
    ("Schedule factor", "rateScale"),
    ("Constant rate", "learningRate"),
    ("Clip at (0 is off)", "clip"),
    ("Weight decay", "weightDecay"),
    ("Training sequences", "trainingSize"),
];

/// One field of the form. The API's default is spelled as an empty one.
fn field(app: App, name: &'static str, default: &'static str) -> Binding<String> {
    let form = app.training.form;
    let get = move || form.with(|form| form.get(name).filter(|value| *value != default).cloned().unwrap_or_default());
    Binding::new(get, move |value| _ = form.write().insert(name.to_owned(), value))
}

fn owned(choices: &[(&str, &str)]) -> Vec<(String, String)> {
    choices.iter().map(|&(value, text)| (value.to_owned(), text.to_owned())).collect()
}

pub fn training(app: App) -> impl IntoView {
    let (training, task) = (app.training, field(app, "task", "reverse"));
    let about = move || TASKS.iter().find(|entry| entry.0 == task.value.get()).map(|entry| entry.2);
    let has_run = move || training.run.with(Option::is_some);
    let showing = Memo::new(move |_| {
        app.settings.with(|settings| settings.tab == Tab::Build && training.source(settings).is_some())
    });
    let finished = Memo::new(move |_| training.run.with(|run| run.as_ref().is_some_and(|run| run.progress.finished)));
    let diverged = move || {
        training.run.with(|run| {
            run.as_ref().is_some_and(|run| {
                run.progress.findings.iter().any(|finding| finding.rule == attnscope::Rule::Diverged)
            })
        })
    };
    let idle = move || !training.is_running() && !diverged();
    let main = move || match (training.is_running(), has_run(), showing.get() && !diverged(), finished.get()) {
        (true, ..) => "Pause",
        (_, false, ..) => "Start",
        (_, _, false, _) => "Discard it and start again",
        (.., false) => "Resume",
        _ => "100 more steps",
    };
    let on_main = move |_| match untrack(main) {
        "Pause" => training.pause(),
        "Resume" => training.resume(app, None),
        "100 more steps" => training.resume(app, Some(100)),
        _ => training.start(app, None),
    };
    let step = move |_| if untrack(has_run) { training.resume(app, Some(1)) } else { training.start(app, Some(1)) };
    let of_run = move || {
        view! {
            {button("Start again", "", move || training.start(app, None))}
            {button("Another example", "", move || training.next_example(app))}
            {export::model_button(app)}
        }
    };
    view! {
        <div class="row">
            {select_from("Task", task, || owned(&TASKS.map(|task| (task.0, task.1))))}
            <button class="primary" on:click=on_main>{main}</button>
            <button disabled=move || !idle() || (has_run() && !showing.get()) on:click=step>"Single step"</button>
            <button disabled=move || !has_run() on:click=move |_| training.reset(app)>"Reset"</button>
            {when(move || showing.get() && !diverged(), of_run)}
        </div>
        <p class="hint">{about}" It trains the model under Build."</p>
        {when(move || task.value.get() == "masked", move || text_area("Passage to learn from", "Paste a few hundred words or more", field(app, "text", "")))}
        {problem(app, Place::Training)}
        {move || training.experiment.get().map(|(experiment, cured)| outcome(app, experiment, cured))}
        {when(has_run, move || progress::progress(app))}
        {fold("Training settings", || false, move || settings(app))}
        {fold("Experiments: make training fail", || false, move || experiments(app))}
    }
}

fn settings(app: App) -> impl IntoView {
    let checkpointing = field(app, "checkpointing", "false");
    let checkpointing = Binding::new(
        move || !checkpointing.value.get().is_empty(),
        move |on: bool| checkpointing.set.run(on.to_string()),
    );
    view! {
        <div class="form">
            {NUMBERS.map(|(label, name)| text_box(label, "as the task suggests", field(app, name, "")))}
            {select_from("Optimizer", field(app, "optimizer", "adam"), || owned(&[("", "Adam"), ("sgd", "SGD")]))}
            {select_from("Precision", field(app, "precision", "f32"), || owned(&[("", "f32"), ("bf16", "bf16"), ("f16", "f16")]))}
            {checkbox("Activation checkpointing", checkpointing)}
        </div>
        <div class="row">
            {button("Clear these settings", "", move || app.training.form.update(|form| form.retain(|name, _| name == "task" || name == "text")))}
            {hint("They apply from the next start. Dropout is under More, with the model.")}
        </div>
    }
}

fn experiments(app: App) -> impl IntoView {
    let entry = move |&experiment: &Experiment| {
        button(experiment.title(), "", move || app.training.try_out(app, experiment, false))
    };
    view! {
        <div class="row">{Experiment::ALL.iter().map(entry).collect_view()}</div>
        {hint("Each sets the model and the training settings, and replaces the present run.")}
    }
}

fn outcome(app: App, experiment: Experiment, cured: bool) -> impl IntoView {
    let text = if cured {
        format!("The cure is applied: {}.", experiment.cure().to_lowercase())
    } else {
        experiment.explanation().to_owned()
    };
    view! {
        <div class="notice row">
            <p class="grow"><b>{experiment.title()}". "</b>{text}</p>
            {(!cured).then(|| button(experiment.cure(), "primary", move || app.training.try_out(app, experiment, true)))}
        </div>
    }
}
