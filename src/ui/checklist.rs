//! The tutorials' checklist. A click on a check shows its evidence right under it.

use std::time::Duration;

use attnscope::internal::diagnosis::{Advice, ChecklistItem, Mark, Verdict};
use attnscope::internal::language::t;
use attnscope::internal::page::{Action, State};
use leptos::prelude::*;

use crate::app::App;
use crate::widgets::chart::chart;
use crate::widgets::{each, explained, memo, react};

/// How long a picture must stand before its gradients are measured, so that they hold up no slider.
const REST: Duration = Duration::from_millis(200);

pub fn checklist(app: App, verdict: Memo<Option<Verdict>>) -> impl IntoView {
    measure_gradients_at_rest(app);
    let items = memo(move || verdict.read().as_ref().map(|verdict| verdict.checklist.clone()).unwrap_or_default());
    let find = move |advice| items.read().iter().find(|item| item.advice == advice).cloned();
    let open = RwSignal::new(None::<Advice>);
    let check = move |advice| check(app, memo(move || find(advice)), advice, open);
    let opened = memo(move || find(open.get()?));
    view! {
        <ul class="checklist" aria-label=t("The tutorials' checklist")>
            {each(move || items.read().iter().map(|item| item.advice).collect(), check)}
        </ul>
        {move || opened.get().map(|item| untrack(|| evidence(app, item)))}
    }
}

fn measure_gradients_at_rest(app: App) {
    let waiting = |state: &State| {
        let is_due = state.lacks_gradients() && state.has_time_for_gradients();
        state.shown().map(|shown| shown.id).filter(|_| is_due)
    };
    let run = app.watch(waiting);
    react(move || {
        let run = run.get()?;
        let measure = move || {
            if app.peek(waiting) == Some(run) {
                app.send(Action::MeasureGradients);
            }
        };
        set_timeout(measure, REST);
        Some(())
    });
}

/// Its class, its sign, and the sign in words.
fn look(mark: Mark) -> (&'static str, &'static str, &'static str) {
    match mark {
        Mark::Holds => ("healthy", "✓", t("Yes")),
        Mark::Fails => ("error", "✕", t("No")),
        Mark::FailsHarmlessly => ("neutral", "✕", t("No")),
        Mark::NotTested => ("neutral", "–", t("Unknown")),
    }
}

fn check(app: App, item: Memo<Option<ChecklistItem>>, advice: Advice, open: RwSignal<Option<Advice>>) -> impl IntoView {
    let look = move || look(item.read().as_ref().map_or(Mark::NotTested, |item| item.mark));
    let is_open = memo(move || open.get() == Some(advice));
    let is_due = app.watch(move |state| {
        let is_coming = state.is_measuring_gradients() || (state.lacks_gradients() && state.has_time_for_gradients());
        advice == Advice::SteadyGradients && is_coming
    });
    let number =
        move || if is_due.get() { Some(t("measuring…").to_owned()) } else { item.get().map(|item| item.number) };
    let toggle = move |_| {
        if is_open.get_untracked() {
            return open.set(None);
        }
        open.set(Some(advice));
        if let Some(spot) = item.get_untracked().and_then(|item| item.spot) {
            app.point_at(None);
            app.send(Action::GoToSpot(spot));
        } else if advice == Advice::SteadyGradients && app.peek(State::lacks_gradients) {
            app.send(Action::MeasureGradients);
        }
    };
    view! {
        <li>
            <button class=move || look().0 aria-expanded=move || is_open.get().to_string() on:click=toggle>
                <span class="sign" role="img" aria-label=move || look().2>{move || look().1}</span>
                <b>{advice.title()}</b>
                <small>{number}</small>
            </button>
        </li>
    }
}

fn evidence(app: App, item: ChecklistItem) -> impl IntoView {
    let has_model = app.result(|overview| overview.model.is_some());
    let by_layer = move || {
        let shown = app.shown.get().filter(|_| item.mark != Mark::NotTested)?;
        let by_layer = match item.advice {
            Advice::Sparse => shown.entropy_chart(),
            Advice::ResidualKeepsScale if has_model.get() => shown.scale_chart(),
            Advice::SteadyGradients => app.peek(|state| state.gradient_flow().map(|flow| flow.chart()))?,
            _ => return None,
        };
        Some(chart(move || by_layer.clone()))
    };
    view! {
        <section class="evidence" aria-label=t("Evidence")>
            <p class="grow explained">{explained(&item.evidence)}</p>
            {by_layer}
        </section>
    }
}
