//! The controls of training: the task, the settings, and the experiments.

use attnscope::Task;
use attnscope::internal::language::{Message, joined, msg, t};
use attnscope::internal::page::{Action, Place, State, TrainingAction, TrainingCommand};
use attnscope::internal::train::Experiment;
use attnscope::internal::worker::requests::FORM_NUMBERS;
use leptos::prelude::*;

use super::progress;
use crate::app::App;
use crate::export;
use crate::widgets::{
    Binding, action_button, button, checkbox, fold, hint, problem, select_from, select_grouped, text_area, text_box,
    when,
};

/// Each task, its title, and what it asks.
const TASKS: [(Task, Message, Message); 6] = [
    (Task::Reverse, msg("Reverse"), msg("Write eight digits backwards. Each position must look at its mirror image.")),
    (Task::Pointer, msg("Pointer"), msg("Each digit names a position; answer with the digit that stands there.")),
    (Task::Lookup, msg("Lookup"), msg("After some key=value pairs come keys; answer with their values.")),
    (Task::Sort, msg("Sort"), msg("Put the digits in order. It can be solved without attention ever becoming sparse.")),
    (
        Task::Masked,
        msg("Masked words"),
        msg("Guess the hidden word in a piece of your own text. Type [MASK] where one is missing."),
    ),
    (
        Task::Fusion,
        msg("Picture and words"),
        msg("Say where each colour is in a small picture. The word must look at the right patch."),
    ),
];

const OTHER_MASKS: Message =
    msg("The maps show the present masks, but this run keeps those that it started with. Start again \
    to train with the present ones.");

const PLANTED_BUG: Message =
    msg("Training never has the planted bug, and a new start takes it out. Plant it in the trained \
    model to see what it breaks.");

fn training_button(app: App, text: &str, class: &'static str, action: TrainingAction) -> AnyView {
    action_button(app, text, class, Action::Training(action))
}

/// One field of the form, by its name in JSON. It is empty where the task's own value is used.
fn field(app: App, name: &'static str) -> Binding<String> {
    app.binding(
        move |state| state.tabs.build.training.form.fields.get(name).cloned().unwrap_or_default(),
        move |text| Action::Training(TrainingAction::SetField(name.to_owned(), text)),
    )
}

pub fn training(app: App) -> impl IntoView {
    let task = app
        .binding(|state| state.tabs.build.training.form.task, |task| Action::Training(TrainingAction::SetTask(task)));
    let about = move || TASKS.iter().find(|entry| entry.0 == task.value.get()).map(|entry| entry.2.text());
    let passage =
        move || text_area(t("Passage to learn from"), t("Paste a few hundred words or more"), field(app, "text"));
    let shows_run = app.watch(|state| state.tabs.trained().is_some());
    let experiment = app.watch(|state| state.tabs.build.experiment());
    let has_other_masks = app.watch(|state| state.tabs.build.trains_under_other_masks());
    let has_bug = app.watch(|state| state.tabs.build.work.interventions.bug.is_some());
    view! {
        <div class="row">
            {select_from(t("Task"), task, || TASKS.map(|(task, title, _)| (task, title.to_string())).into())}
            {commands(app)}
        </div>
        <p class="hint">{about}</p>
        {experiments(app)}
        {when(move || task.value.get() == Task::Masked, passage)}
        {problem(app, Place::Training)}
        {move || experiment.get().map(|(experiment, cured)| outcome(app, experiment, cured))}
        {when(move || has_other_masks.get(), || view! { <p class="notice">{OTHER_MASKS.text()}</p> })}
        {when(move || has_bug.get(), || view! { <p class="notice">{PLANTED_BUG.text()}</p> })}
        {when(move || shows_run.get(), move || progress::progress(app))}
        {fold(t("Training settings"), || false, move || settings(app))}
    }
}

fn commands(app: App) -> impl IntoView {
    let send = move |action| app.send(Action::Training(action));
    let command = app.watch(State::training_command);
    let can_step = app.watch(State::can_step);
    let can_reset = app.watch(|state| state.tabs.build.training.can_reset());
    let has_weights = app.watch(|state| state.tabs.trained().is_some_and(|run| !run.has_diverged()));
    let of_run = move || {
        let start_again =
            move || training_button(app, t("Start again"), "", TrainingAction::Command(TrainingCommand::Replace));
        view! {
            {when(move || command.get() != TrainingCommand::Replace, start_again)}
            {training_button(app, t("Another example"), "", TrainingAction::AnotherExample)}
            {export::model_button(app)}
        }
    };
    view! {
        <button class="primary" on:click=move |_| send(TrainingAction::Command(command.get_untracked()))>{move || command.get().label()}</button>
        <button disabled=move || !can_step.get() on:click=move |_| send(TrainingAction::SingleStep)>{t("Single step")}</button>
        <button disabled=move || !can_reset.get() on:click=move |_| send(TrainingAction::Reset)>{t("Reset")}</button>
        {when(move || has_weights.get(), of_run)}
    }
}

/// A menu of (value, label). An empty field stands for the first.
fn choice(app: App, label: &'static str, name: &'static str, choices: &'static [(&str, &str)]) -> AnyView {
    let field = field(app, name);
    let value = move || Some(field.value.get()).filter(|value| !value.is_empty()).unwrap_or(choices[0].0.to_owned());
    let owned = move || choices.iter().map(|&(value, text)| (value.to_owned(), text.to_owned())).collect();
    select_from(label, Binding::new(value, move |value| field.set.run(value)), owned)
}

fn settings(app: App) -> impl IntoView {
    let text = field(app, "checkpointing");
    let checkpointing = Binding::new(move || text.value.get() == "true", move |on: bool| text.set.run(on.to_string()));
    view! {
        <div class="form">
            {FORM_NUMBERS.map(|number| text_box(number.label.text(), t("as the task suggests"), field(app, number.name)))}
            {choice(app, t("Optimizer"), "optimizer", &[("adam", "Adam"), ("sgd", "SGD")])}
            {choice(app, t("Precision"), "precision", &[("f32", "f32"), ("bf16", "bf16"), ("f16", "f16")])}
            {checkbox(t("Activation checkpointing"), checkpointing)}
        </div>
        <div class="row">
            {training_button(app, t("Clear these settings"), "", TrainingAction::ClearFields)}
            {hint(t("They apply from the next start. Dropout is under Architecture."))}
        </div>
    }
}

/// A choice in the menu starts nothing, since the arrow keys pass over every one.
fn experiments(app: App) -> impl IntoView {
    let in_force = app.watch(|state| Some(state.tabs.build.experiment()?.0));
    let waiting = RwSignal::new(None::<Experiment>);
    let choose = move |experiment: Option<Experiment>| {
        waiting.set(experiment.filter(|_| experiment != in_force.get_untracked()));
        if experiment.is_none() {
            app.send(Action::Training(TrainingAction::EndExperiment));
        }
    };
    let start = move |experiment: Experiment| {
        button(t("Run the experiment"), "primary", move || {
            waiting.set(None);
            app.send(Action::Training(TrainingAction::Experiment { experiment, cured: false }));
        })
    };
    let chosen = Binding::new(move || waiting.get().or(in_force.get()), choose);
    let titles = Experiment::ALL.iter().map(|&experiment| (Some(experiment), experiment.title())).collect();
    let groups = vec![("", vec![(None, t("None"))]), (t("Each replaces the model and the present run"), titles)];
    view! { <div class="row">{select_grouped(t("Experiment: make training fail"), chosen, groups)}{move || waiting.get().map(start)}</div> }
}

fn outcome(app: App, experiment: Experiment, cured: bool) -> impl IntoView {
    let text = match cured {
        true => t!("The cure is applied: {cure}.", cure = experiment.cure()),
        false => experiment.explanation().to_owned(),
    };
    let cure = TrainingAction::Experiment { experiment, cured: true };
    view! {
        <div class="notice row">
            <p class="grow"><b>{t!("{statement}.", statement = experiment.title())}</b>" "{joined([&text, t("Its settings stand until you choose None or another task.")])}</p>
            {(!cured).then(|| training_button(app, experiment.cure(), "primary", cure))}
        </div>
    }
}
