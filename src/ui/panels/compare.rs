//! Two runs side by side.

use attnscope::Comparison;
use attnscope::internal::figure::chart::{Axis, Chart, Series};
use attnscope::internal::language::t;
use attnscope::internal::page::{Action, Pin, Place, State};
use leptos::prelude::*;

use super::findings;
use crate::app::App;
use crate::widgets::chart::chart;
use crate::widgets::{action_button, decimal, hint, memo, problem, select_from, when};

pub fn compare(app: App) -> impl IntoView {
    let pinned = app.watch(|state| state.pin.as_ref().map(Pin::name));
    let about_pin = move || match pinned.get() {
        Some(name) => t!("Pinned: {name}.", name),
        None => t("Pin this run, then change anything to see the two side by side.").to_owned(),
    };
    let references = app.watch(State::references);
    let reference_menu = move || {
        let choices = move || references.get().into_iter().map(|choice| (choice, choice.to_string())).collect();
        view! { <div class="row">{select_from(t("Compare with"), app.binding(State::reference, Action::CompareWith), choices)}</div> }
    };
    let is_padded = memo(move || {
        app.shown.get().is_some_and(|shown| shown.plan.added_padding && shown.plan.reference_name.is_some())
    });
    let needs_files = app.watch(|state| state.tabs.files.weights.is_none() || state.tabs.files.attention.is_none());
    let comparison = app.result(|overview| overview.comparison.clone());
    let outcome = move || {
        Some(match comparison.get()? {
            Ok(comparison) => result(app, comparison).into_any(),
            Err(reason) => view! { <div class="problem"><p role="alert">{reason}</p></div> }.into_any(),
        })
    };
    view! {
        <div class="row">
            <p class="grow">{about_pin}</p>
            {when(move || pinned.read().is_some(), move || action_button(app, t("Unpin"), "", Action::Unpin))}
            {action_button(app, t("Pin this run"), "primary", Action::Pin)}
        </div>
        {when(move || references.read().len() > 1, reference_menu)}
        {problem(app, Place::Compare)}
        {outcome}
        {when(move || is_padded.get(), || hint(t("Three tokens of padding were added, so that the bug in the mask can show.")))}
        {when(move || needs_files.get(), || hint(t("To check your own code, drop its weights, its input and the attention that it produced under My files. That finds mistakes which leave every row summing to 1.")))}
    }
}

fn result(app: App, comparison: Comparison) -> impl IntoView {
    let Comparison { findings, differences, half_precision, .. } = comparison;
    let largest: Vec<f32> = differences.iter().map(|heads| heads.iter().copied().fold(0.0, f32::max)).collect();
    let most = largest.iter().copied().fold(0.0, f32::max);
    let series = vec![Series::new(t("largest"), largest.iter().copied().enumerate())];
    let by_layer = Chart { title: t("Difference"), along: t("layer"), axis: Axis::Log, series };
    let agreement = match half_precision {
        true => t!(
            "They agree as far as 16-bit arithmetic can: the largest difference in a weight is {most}.",
            most = decimal(most)
        ),
        false => t!("They agree: the largest difference in a weight is {most}.", most = decimal(most)),
    };
    view! {
        {(findings.is_empty() && !largest.is_empty()).then(|| view! { <p class="notice">{agreement}</p> })}
        {findings::list(app, findings)}
        {(most > 0.0).then(|| view! { <div class="charts">{chart(move || by_layer.clone())}</div> })}
    }
}
