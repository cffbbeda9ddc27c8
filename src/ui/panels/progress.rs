//! How a training run is going: its numbers, its report, its charts, and the replay.

use attnscope::Severity;
use attnscope::internal::language::{joined, t};
use attnscope::internal::limits::readable;
use attnscope::internal::page::{Action, TrainingAction, TrainingRun};
use attnscope::internal::train::{Memory, Timing};
use leptos::prelude::*;

use super::findings;
use crate::app::App;
use crate::widgets::chart::chart;
use crate::widgets::{Binding, Value, decimal, each, hint, memo, range, switch};

fn status(run: &TrainingRun) -> String {
    let mut figures =
        vec![t!("Step {done} of {planned}", done = run.progress().done, planned = run.progress().planned)];
    figures.extend(run.history().last().map(|step| t!("loss {loss}", loss = decimal(step.loss))));
    let evaluated = run.history().iter().rev().find_map(|step| Some((step.step, step.held_out.as_ref()?)));
    let Some((step, held_out)) = evaluated else { return figures.join(" · ") };
    figures.push(t!("held-out accuracy {percent:.1}%", percent = 100.0 * held_out.accuracy));
    figures.extend(held_out.right_key_mass.map(|mass| t!("{mass:.2} on the right key in the best head", mass)));
    let figures = figures.join(" · ");
    if step < run.progress().done { t!("{figures}, as of step {step}", figures, step) } else { figures }
}

fn costs(run: &TrainingRun) -> String {
    let Timing { forward, backward, update, evaluation } = run.progress().timing;
    let Memory { kept, plain } = run.progress().memory;
    let milliseconds = (forward + backward + update + evaluation).max(0.01);
    let speed = 1000.0 * run.progress().done as f64 / milliseconds;
    let [forward, backward, update, evaluation] =
        [forward, backward, update, evaluation].map(|part| (100.0 * part / milliseconds).round());
    let time = t!(
        "{speed:.0} steps a second: {forward}% forward, {backward}% backward, {update}% update, {evaluation}% evaluation.",
        speed,
        forward,
        backward,
        update,
        evaluation
    );
    let memory = match kept < plain {
        true => t!(
            "Activation memory: {kept}, down from {plain} in plain f32.",
            kept = readable(kept),
            plain = readable(plain)
        ),
        false => t!("Activation memory: {kept}.", kept = readable(kept)),
    };
    let scale = run.history().last().and_then(|step| step.loss_scale).map(|scale| t!("Loss scale: {scale}.", scale));
    joined([time, memory, scale.unwrap_or_default()])
}

/// Part of the run in view.
fn of_run<T: Value + Default>(app: App, part: fn(&TrainingRun) -> T) -> Memo<T> {
    app.watch(move |state| state.tabs.trained().map(part).unwrap_or_default())
}

pub fn progress(app: App) -> impl IntoView {
    let found = of_run(app, |run| {
        run.progress().findings.iter().filter(|finding| finding.severity != Severity::Note).cloned().collect()
    });
    let replay_or_reason = move |is_live| match is_live {
        true => replay(app).into_any(),
        false => hint(t(
            "These weights were kept in this browser. The optimizer's state and the earlier steps were not, so the run cannot go on or be replayed.",
        )),
    };
    view! {
        <p id="training-status"><b>{of_run(app, status)}</b></p>
        {move || findings::list(app, found.get())}
        {switch(of_run(app, |run| run.is_live), replay_or_reason)}
        {charts(app)}
        <p class="hint">{of_run(app, costs)}</p>
    }
}

fn replay(app: App) -> impl IntoView {
    let snapshots = of_run(app, |run| run.progress().snapshots.clone());
    let step = of_run(app, TrainingRun::step_in_view);
    let last = move || snapshots.read().len().saturating_sub(1);
    let place = Binding::new(
        move || snapshots.read().partition_point(|&kept| kept <= step.get()).saturating_sub(1),
        move |place| {
            let step = snapshots.read_untracked().get(place).copied();
            app.send(Action::Training(TrainingAction::Replay(step)));
        },
    );
    view! {
        <div class="row">
            <span class="hint">{move || t!("Replay: step {step}", step = step.get())}</span>
            <div class="grow">{range(t("Replay"), place, move || 0..=last(), 1)}</div>
        </div>
    }
}

fn charts(app: App) -> impl IntoView {
    // A long history is read again only when it has grown.
    let version = of_run(app, |run| (run.key, run.history().len()));
    let charts = memo(move || {
        version.track();
        app.peek(|state| state.tabs.trained().map(TrainingRun::charts)).unwrap_or_default()
    });
    let one = move |index: usize| chart(move || charts.read().get(index).cloned().unwrap_or_default());
    view! { <div class="charts">{each(move || (0..charts.read().len()).collect(), one)}</div> }
}
