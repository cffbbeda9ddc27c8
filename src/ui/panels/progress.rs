//! How a training run is going: its numbers, its report, its charts, and the replay.

use attnscope::internal::limits::readable;
use attnscope::internal::train::{Memory, Timing};
use attnscope::{HeldOut, Step};
use leptos::prelude::*;

use crate::state::App;
use crate::state::training::Run;
use crate::widgets::chart::{Axis, Series, chart};
use crate::widgets::{Binding, decimal, finding, range};

fn status(run: &Run) -> String {
    let held_out = run.history.iter().rev().find_map(|step| step.held_out.as_ref());
    let accuracy =
        held_out.map_or(String::new(), |held_out| format!(" · held-out accuracy {:.1}%", 100.0 * held_out.accuracy));
    let mass = held_out
        .and_then(|held_out| held_out.right_key_mass)
        .map_or(String::new(), |mass| format!(" · {mass:.2} on the right key in the best head"));
    let loss = run.history.last().map_or(String::new(), |step| format!(" · loss {}", decimal(step.loss)));
    format!("Step {} of {}{loss}{accuracy}{mass}", run.history.len(), run.progress.planned)
}

fn costs(run: &Run) -> String {
    let (Timing { forward, backward, update, evaluation }, Memory { kept, plain }) =
        (run.progress.timing, run.progress.memory);
    let total = (forward + backward + update + evaluation).max(0.01);
    let [forward, backward, update, evaluation] =
        [forward, backward, update, evaluation].map(|part| (100.0 * part / total).round());
    let saved = if kept < plain { format!(", down from {} in plain f32", readable(plain)) } else { String::new() };
    let scale = run
        .history
        .last()
        .and_then(|step| step.loss_scale)
        .map_or(String::new(), |scale| format!(" Loss scale: {scale}."));
    format!(
        "{:.0} steps a second: {forward}% forward, {backward}% backward, {update}% update, {evaluation}% evaluation. Activation memory: {}{saved}.{scale}",
        run.history.len() as f64 / total * 1000.0,
        readable(kept)
    )
}

pub fn progress(app: App) -> impl IntoView {
    let training = app.training;
    let of_run = move |read: fn(&Run) -> String| move || training.run.with(|run| run.as_ref().map(read));
    let series = move |name: &str, read: &dyn Fn(&Step) -> Option<f32>| {
        training.run.with(|run| {
            Series::new(name, run.iter().flat_map(|run| &run.history).filter_map(|step| Some((step.step, read(step)?))))
        })
    };
    let held_out =
        move |name: &str, read: &dyn Fn(&HeldOut) -> Option<f32>| series(name, &|step| read(step.held_out.as_ref()?));
    let layers = move || 0..training.run.with(|run| run.as_ref().map_or(0, |run| run.settings.layers));
    let findings = Memo::new(move |_| {
        training.run.with(|run| run.as_ref().map(|run| run.progress.findings.clone()).unwrap_or_default())
    });

    let snapshots = Memo::new(move |_| {
        training.run.with(|run| run.as_ref().map(|run| run.progress.snapshots.clone()).unwrap_or_default())
    });
    let last = move || snapshots.with(Vec::len).saturating_sub(1);
    let replay = Binding::new(
        move || {
            training
                .replay
                .get()
                .and_then(|step| snapshots.with(|steps| steps.iter().position(|&other| other >= step)))
                .unwrap_or_else(last)
        },
        move |index| {
            training.pause();
            training
                .replay
                .set(snapshots.with_untracked(|steps| steps.get(index).copied()).filter(|_| index < untrack(last)));
        },
    );
    view! {
        <p id="training-status"><b>{of_run(status)}</b></p>
        {move || Some(findings.get()).filter(|found| !found.is_empty()).map(|found| view! { <ul class="findings">{found.iter().map(|found| finding(found, None)).collect_view()}</ul> })}
        <div class="row">
            <span class="hint">{move || format!("Replay: step {}", snapshots.with(|steps| steps.get(replay.value.get()).copied().unwrap_or(0)))}</span>
            <div class="grow">{range("Replay", replay, move || 0..=last(), 1)}</div>
        </div>
        <div class="charts">
            {chart("Loss", "step", Axis::FromZero, move || vec![series("training", &|step| Some(step.loss)), held_out("held-out", &|held_out| Some(held_out.loss))])}
            {chart("Accuracy", "step", Axis::Unit, move || vec![series("training", &|step| Some(step.accuracy)), held_out("held-out", &|held_out| Some(held_out.accuracy))])}
            {chart("Learning rate", "step", Axis::FromZero, move || vec![series("rate", &|step| Some(step.learning_rate))])}
            {chart("Entropy", "step", Axis::Unit, move || layers().map(|layer| held_out(&format!("layer {layer}"), &|held_out| held_out.entropy.get(layer).copied())).collect())}
            {chart("Gradient norm", "step", Axis::Log, move || layers().map(|layer| series(&format!("layer {layer}"), &|step| step.gradient_norms.get(layer).copied())).collect())}
        </div>
        <p class="hint">{of_run(costs)}</p>
    }
}
