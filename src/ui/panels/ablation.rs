//! Silencing heads, and ranking them by what that does.

use attnscope::internal::worker::events::{Event, Outcome};
use attnscope::internal::worker::requests::{Request, Subject};
use leptos::prelude::*;

use crate::state::{App, Place};
use crate::widgets::{button, hint, problem, when};
use crate::{engine, grid};

pub fn ablation(app: App) -> impl IntoView {
    let (has_model, moved) =
        (app.result(|overview| overview.model.is_some()), app.result(|overview| overview.ablation));
    let (effects, job) = (RwSignal::new(Vec::<f32>::new()), RwSignal::new(None::<u32>));
    let stop = move || job.try_get_untracked().flatten().into_iter().for_each(engine::cancel);
    on_cleanup(stop);
    // A ranking holds for the same model and input, whichever heads are silenced.
    let ranked_for = Memo::new(move |_| {
        let mut subject: Subject = app.shown.get()?.subject.clone();
        subject.options.ablate.clear();
        Some(subject)
    });
    Effect::new(move || {
        ranked_for.track();
        stop();
        job.set(None);
        effects.set(Vec::new());
    });
    let rank = move || {
        app.report(Place::Ablation, None);
        job.set(Some(engine::send(&Request::Rank, move |reply| {
            if job.try_get_untracked().flatten() != Some(reply.id) {
                return;
            }
            if !matches!(reply.outcome, Outcome::Progress(_)) {
                job.set(None);
            }
            match reply.outcome {
                Outcome::Progress(Event::HeadValues(values)) | Outcome::Done(Event::HeadValues(values)) => {
                    effects.set(values)
                }
                Outcome::Failed { message, .. } => app.report(Place::Ablation, Some(message)),
                _ => {}
            }
        })));
    };
    let ranking = move || {
        let (heads, mut ranked) = (app.shape().heads.max(1), effects.get().into_iter().enumerate().collect::<Vec<_>>());
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        let most = ranked.first().map_or(1.0, |first| first.1);
        let entry = move |(index, effect): (usize, f32)| {
            let id @ (layer, head) = (index / heads, index % heads);
            view! {
                <li><button class="weight" style=("--share", format!("{}%", 100.0 * effect / most)) on:click=move |_| grid::select(app, id)>
                    {format!("L{layer} H{head}")}" "<b>{format!("{:.1}%", 100.0 * effect)}</b>
                </button></li>
            }
        };
        (!ranked.is_empty()).then(|| view! { <ol class="ranking" aria-label="Ranking by effect">{ranked.into_iter().map(entry).collect_view()}</ol> })
    };
    let progress = move || view! { <progress aria-label="Ranking" max=move || app.shape().layers * app.shape().heads value=move || effects.with(Vec::len) />{button("Cancel", "", stop)} };
    let panel = move || {
        view! {
            <div class="row">
                <p class="grow">{move || moved.get().map_or("Click a head in the grid to silence it.".to_owned(), |moved| format!("The silenced heads move the output by {:.1}%.", 100.0 * moved))}</p>
                {when(move || moved.get().is_some(), move || button("Restore all", "", move || app.change(|settings| settings.silenced.clear())))}
                {when(move || job.get().is_none(), move || button("Rank all heads", "primary", rank))}
                {when(move || job.get().is_some(), progress)}
            </div>
            {problem(app, Place::Ablation)}
            {ranking}
            {hint("A silenced head's output is zeroed, and its own map stays as it was. The movement is ‖change‖ / ‖output‖ over the real tokens.")}
        }
    };
    view! {
        {when(move || has_model.get(), panel)}
        {when(move || !has_model.get(), || hint("Ablation runs the model again, and an attention file has only the maps."))}
    }
}
