//! Plants one mistake from the catalogue, and says whether the diagnosis could name it.

use attnscope::Bug;
use attnscope::internal::diagnosis::catalogue::{self, GROUPS};
use attnscope::internal::language::t;
use attnscope::internal::page::{Action, BugOutcome, InputKind, Reference, State};
use leptos::prelude::*;

use super::attention::samples;
use crate::app::{App, INPUT};
use crate::widgets::{
    Binding, MenuGroup, action_button, button, code_fix, hint, memo, select_from, select_grouped, when,
};

fn bug(state: &State) -> Option<Bug> {
    state.tabs.work().interventions.bug
}

fn layer(state: &State) -> Option<usize> {
    state.tabs.work().interventions.layer_among(state.model_size().0)
}

fn groups() -> Vec<MenuGroup<Option<Bug>>> {
    let mut groups = vec![("", vec![(None, t("None"))])];
    for group in GROUPS {
        let plantable = group.entries.iter().filter(|entry| entry.bug().is_some());
        groups.push((group.title.text(), plantable.map(|entry| (entry.bug(), entry.title.text())).collect()));
    }
    groups
}

pub fn bugs(app: App) -> impl IntoView {
    let chosen =
        Binding::new(move || app.read(bug), move |bug| app.send(Action::Plant { bug, layer: app.peek(layer) }));
    let entry = move || chosen.value.get().map(catalogue::entry);
    let place = move || {
        Some(match entry()?.fits_one_layer() {
            true => untrack(|| layer_menu(app)),
            false => hint(t("It acts on the input, before any layer.")),
        })
    };
    let lines = memo(move || {
        let shown = app.shown.get();
        let model = shown.as_ref().and_then(|shown| shown.overview.model.as_ref());
        Some(entry()?.remedy(model.map(|model| &model.config)))
    });
    let outcome = memo(move || app.shown.get()?.bug_outcome());
    let is_padded =
        memo(move || app.shown.get().is_some_and(|shown| shown.plan.added_padding) && chosen.value.get().is_some());
    view! {
        {select_grouped(t("Bug"), chosen, groups())}
        {place}
        {move || lines.get().map(|lines| code_fix(lines.wrong, lines.right))}
        {move || outcome.get().map(|outcome| view! { <div class="notice stack"><p>{outcome.text()}</p>{remedy(app, outcome)}</div> })}
        {when(move || is_padded.get(), || hint(t("Three tokens of padding were added, since this bug needs some.")))}
        {samples(app)}
    }
}

fn layer_menu(app: App) -> AnyView {
    let layers = app.watch(|state| state.model_size().0);
    let choices = move || {
        let mut choices = vec![(None, t("All layers").to_owned())];
        choices.extend((0..layers.get()).map(|layer| (Some(layer), t!("Layer {layer}", layer))));
        choices
    };
    let chosen =
        Binding::new(move || app.read(layer), move |layer| app.send(Action::Plant { bug: app.peek(bug), layer }));
    select_from(t("Plant it in"), chosen, choices)
}

/// The button that makes the bug show.
fn remedy(app: App, outcome: BugOutcome) -> Option<AnyView> {
    match outcome {
        BugOutcome::NotNamed { .. } => Some(action_button(
            app,
            t("Compare with the correct run"),
            "primary",
            Action::CompareWith(Reference::Correct),
        )),
        BugOutcome::Lacks(need) if need == catalogue::UNEQUAL_ITEMS => {
            Some(button(t("Run such a batch"), "primary", move || {
                app.edit(INPUT, |input| {
                    input.kind = InputKind::Random;
                    input.batch = 2;
                    input.tokens = 10;
                    input.lengths = "10 6".to_owned();
                });
            }))
        }
        _ => None,
    }
}
