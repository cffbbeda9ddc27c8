//! The weights' card: what was recognised, and what the file cannot say.

use std::fmt::Display;

use attnscope::internal::checkpoint::{Proposal, Proposed, ROLES};
use attnscope::internal::language::{count, in_a_row, msg, t, t_as};
use attnscope::internal::limits::{self};
use attnscope::internal::page::{Action, FilesTab, OpenQuestion, State, WeightAnswers, WeightsFile};
use attnscope::internal::worker::events::{ModelInfo, OpenedWeights};
use attnscope::{Activation, Config, Norm, NormStyle, Options, Positions};
use leptos::prelude::*;

use super::files::{question, watch};
use crate::app::App;
use crate::widgets::{Binding, Value, button, fold, hint, memo, number, select, select_from, switch, when};

fn answers(state: &State) -> WeightAnswers {
    state.tabs.files.weights.as_ref().map(|file| file.answers.clone()).unwrap_or_default()
}

fn answer(app: App, change: impl FnOnce(&mut WeightAnswers)) {
    let mut answers = app.peek(answers);
    change(&mut answers);
    app.send(Action::AnswerWeights(answers));
}

fn opened(files: &FilesTab) -> OpenedWeights {
    files.weights.as_ref().map(|file| file.opened.clone()).unwrap_or_default()
}

/// The correct encoder that was fitted to the files, once there is one.
fn fitted(state: &State) -> Option<&ModelInfo> {
    let shown = state.shown().filter(|_| state.is_current() && state.tabs.files.can_check())?;
    shown.overview.checked.as_ref().map(|checked| &checked.model).or(shown.overview.model.as_ref())
}

/// Its config, if the fit has settled this field.
fn found<'s>(state: &'s State, field: &str) -> Option<&'s Config> {
    let model = fitted(state)?;
    let is_guess = model.assumed.iter().any(|assumed| assumed == field);
    (!is_guess).then_some(&model.config)
}

/// A fit may find a place for tensors that loading could not.
fn unused_names(state: &State) -> Vec<String> {
    fitted(state).map_or_else(|| opened(&state.tabs.files).unused, |model| model.unused.clone())
}

fn recognised(weights: &OpenedWeights) -> Option<String> {
    let config = &weights.model.as_ref()?.config;
    let mut parts = vec![count::layers(config.layers)];
    if !weights.needs_heads {
        parts.push(count::heads(config.heads));
    }
    parts.push(format!("d_model {}", config.d_model));
    parts.push(format!("d_ff {}", config.d_ff));
    if config.vocab_size > 0 {
        parts.push(t!("a vocabulary of {vocab_size}", vocab_size = config.vocab_size));
    }
    Some(t!("{statement}.", statement = in_a_row(&parts)))
}

pub fn weights(app: App) -> AnyView {
    let weights = watch(app, opened);
    let asks_heads = app.watch(|state| state.open_question() == Some(OpenQuestion::Heads));
    let has_heads_menu = watch(app, |files| opened(files).needs_heads && !files.waits_for_input());
    let proposal = watch(app, |files| opened(files).proposal);
    let has_settings = memo(move || weights.with(|weights| weights.is_bare() && weights.model.is_some()));
    let is_assumed = watch(app, |files| files.attention.is_none());
    let unused_names = app.watch(unused_names);
    let warning = |text: String| view! { <p class="notice warning">{text}</p> };
    let heads_menu = move || {
        view! {
            <div class="stack" class:notice=asks_heads class:question=asks_heads>
                {move || asks_heads.get().then(|| view! { <p>{OpenQuestion::Heads.text()}</p> })}
                {heads(app, weights)}
            </div>
        }
    };
    view! {
        {move || weights.with(recognised).map(hint)}
        {roles_question(app)}
        {when(move || has_heads_menu.get(), heads_menu)}
        {move || weights.get().warnings.into_iter().map(warning).collect_view()}
        {switch(proposal, move |proposal| proposal.map(|proposal| roles(app, proposal)))}
        {when(move || has_settings.get(), move || fold(t("What the file cannot say"), move || is_assumed.get(), move || settings(app, weights)))}
        {move || unused(&unused_names.read())}
    }
    .into_any()
}

/// Weights that an earlier release stored have no such list, and then any divisor of their width may do.
fn head_counts(weights: &OpenedWeights) -> Vec<usize> {
    let listed = weights.proposal.as_ref().map(|proposal| proposal.head_counts.clone()).unwrap_or_default();
    let width = weights.model.as_ref().map(|model| model.config.d_model);
    let divisors = (1..=limits::HEADS).filter(|&heads| width.is_none_or(|width| width.is_multiple_of(heads)));
    if listed.is_empty() { divisors.collect() } else { listed }
}

fn heads(app: App, weights: Memo<OpenedWeights>) -> AnyView {
    let heads = Binding::new(
        move || app.read(answers).options.heads,
        move |heads| answer(app, |answers| answers.options.heads = heads),
    );
    let unset = app.watch(|state| match found(state, "heads") {
        _ if !state.tabs.files.can_check() => t("Choose…").to_owned(),
        Some(config) if answers(state).options.heads.is_none() => t!("Found: {heads}", heads = config.heads),
        _ => t("Work it out").to_owned(),
    });
    let choices = move || {
        let counts = weights.with(head_counts);
        let mut choices = vec![(None, unset.get())];
        choices.extend(counts.into_iter().map(|heads| (Some(heads), heads.to_string())));
        choices
    };
    select_from(t_as("a number", "Heads"), heads, choices)
}

/// One config field that the user may set.
struct Setting<T> {
    name: &'static str,
    /// Its name in JSON.
    key: &'static str,
    of_config: fn(&Config) -> T,
    of_options: fn(&mut Options) -> &mut Option<T>,
}

macro_rules! setting {
    ($name:expr, $key:literal, $field:ident) => {
        Setting { name: $name, key: $key, of_config: |config| config.$field, of_options: |options| &mut options.$field }
    };
}

fn named<T: Copy + Display>(choices: &[T]) -> Vec<(T, String)> {
    choices.iter().map(|&choice| (choice, choice.to_string())).collect()
}

fn yes_or_no() -> Vec<(bool, String)> {
    vec![(true, t("yes").to_owned()), (false, t("no").to_owned())]
}

/// A menu whose first choice leaves the field to be assumed, or to be fitted if there are all three files.
fn menu<T: Value + Copy>(app: App, setting: Setting<T>, choices: Vec<(T, String)>) -> AnyView {
    let Setting { name, key, of_config, of_options } = setting;
    let chosen = Binding::new(
        move || *of_options(&mut app.read(answers).options),
        move |value| answer(app, |answers| *of_options(&mut answers.options) = value),
    );
    let can_check = watch(app, FilesTab::can_check);
    let found = app.watch(move |state| found(state, key).map(of_config));
    let assumed = watch(app, move |files| Some(of_config(&opened(files).model?.config)));
    let all = move || {
        let text_of = |value: Option<T>| choices.iter().find(|choice| Some(choice.0) == value).map(|choice| &choice.1);
        let unset = match (can_check.get(), text_of(found.get()), text_of(assumed.get())) {
            (true, Some(found), _) if chosen.value.get().is_none() => t!("Found: {found}", found),
            (true, ..) => t("Work it out").to_owned(),
            (false, _, Some(assumed)) => t!("Assumed: {assumed}", assumed),
            (false, _, None) => t("As in the file").to_owned(),
        };
        let mut all = vec![(None, unset)];
        all.extend(choices.iter().map(|(value, text)| (Some(*value), text.clone())));
        all
    };
    select_from(name, chosen, all)
}

/// One matrix may hold all of Q, then K, then V, or each head's three in turn. Their roles say which.
fn fused_order(app: App) -> AnyView {
    let roles = watch(app, |files| files.weights.as_ref().and_then(WeightsFile::roles).unwrap_or_default());
    let set = move |is_by_head: bool| {
        let module = if is_by_head { "qkv_by_head" } else { "qkv" };
        let mut changed = roles.get_untracked();
        changed.retain(|_, role| role.starts_with("qkv"));
        for role in changed.values_mut() {
            *role = format!("{module}.{}", if role.ends_with("bias") { "bias" } else { "weight" });
        }
        answer(app, |answers| answers.roles.get_or_insert_default().extend(changed));
    };
    let is_by_head = Binding::new(move || roles.read().values().any(|role| role.starts_with("qkv_by_head")), set);
    select(t("Q, K and V"), is_by_head, const { &[(false, msg("stacked")), (true, msg("head by head"))] })
}

fn settings(app: App, weights: Memo<OpenedWeights>) -> impl IntoView {
    let assumes = move |field: &'static str| move || weights.read().assumed.iter().any(|assumed| assumed == field);
    let config = memo(move || weights.get().model.map(|model| model.config).unwrap_or_default());
    let has_norms = move || config.read().norm != Norm::None;
    let uses_table = app.watch(|state| fitted(state).is_some_and(|model| model.config.positions == Positions::Learned));
    let has_no_table = move || config.read().positions != Positions::Learned && !uses_table.get();
    let positions: Vec<Positions> = Positions::ALL.iter().copied().filter(|&kind| kind != Positions::Learned).collect();
    let found = app.watch(|state| found(state, "eps").cloned());
    let is_fused = watch(app, |files| {
        let roles = files.weights.as_ref().and_then(WeightsFile::roles).unwrap_or_default();
        let is_open = opened(files).assumed.iter().any(|field| field == "qkv") && !files.can_check();
        is_open || roles.values().any(|role| role.starts_with("qkv_by_head"))
    });
    let eps = Binding::new(
        move || app.read(answers).options.eps.unwrap_or(found.get().unwrap_or(config.get()).eps),
        move |eps| answer(app, |answers| answers.options.eps = Some(eps)),
    );
    let is_changed = app.watch(|state| Options { heads: None, ..answers(state).options } != Options::default());
    let reset =
        move || answer(app, |answers| answers.options = Options { heads: answers.options.heads, ..Options::default() });
    view! {
        {when(has_norms, move || menu(app, setting!("LayerNorm", "norm", norm), named(&[Norm::Post, Norm::Pre])))}
        {when(has_norms, move || menu(app, setting!(t("Norm formula"), "normStyle", norm_style), named(NormStyle::ALL)))}
        {when(has_norms, move || number("eps", eps, 0.0))}
        {menu(app, setting!(t("Activation"), "activation", activation), named(Activation::ALL))}
        {when(has_no_table, move || menu(app, setting!(t("Positions"), "positions", positions), named(&positions)))}
        {when(move || is_fused.get(), move || fused_order(app))}
        {when(assumes("scaleEmbedding"), move || menu(app, setting!(t("Embeddings × √d"), "scaleEmbedding", scale_embedding), yes_or_no()))}
        {when(assumes("finalNorm"), move || menu(app, setting!(t("Its other norm is last"), "finalNorm", final_norm), yes_or_no()))}
        {when(move || is_changed.get(), move || button(t("Undo these settings"), "link", reset))}
    }
}

fn unused(names: &[String]) -> Option<AnyView> {
    let (named, more) = names.split_at(names.len().min(4));
    let names = in_a_row(named);
    let names = if more.is_empty() { names } else { t!("{name} and {count} more", name = names, count = more.len()) };
    (!named.is_empty()).then(|| hint(t!("Not used: {names}.", names)))
}

fn lacks_roles(files: &FilesTab) -> bool {
    let is_needed = !files.can_check() && !files.waits_for_input();
    is_needed && files.weights.as_ref().is_some_and(WeightsFile::lacks_roles)
}

fn roles_question(app: App) -> AnyView {
    let is_open = watch(app, lacks_roles);
    let fault = watch(app, |files| opened(files).fault_of_roles);
    let confirm = move || answer(app, |answers| answers.roles_confirmed = true);
    let remedy = move |fault: Option<String>| match fault {
        Some(fault) => view! { <p class="complaint" role="alert">{fault}</p> }.into_any(),
        None => button(t("Confirm the roles"), "primary", confirm),
    };
    when(move || is_open.get(), move || question(OpenQuestion::Roles.text(), switch(fault, remedy)))
}

fn roles(app: App, proposal: Proposal) -> AnyView {
    // What the fit chose comes before what was proposed.
    let roles = app.watch(|state| {
        let mut roles = state.tabs.files.weights.as_ref()?.roles()?;
        let checked = state.shown().filter(|_| state.is_current()).and_then(|shown| shown.overview.checked.as_ref());
        roles.extend(checked.map(|checked| checked.roles.clone()).unwrap_or_default());
        Some(roles)
    });
    let change = move |name: &str, role: &str| {
        let changed = app.peek(|state| Some(state.tabs.files.weights.as_ref()?.changed_roles(name, role)));
        answer(app, |answers| answers.roles = changed);
    };
    let menu = move |Proposed { name, shape, .. }: Proposed| {
        let title = format!("{name} {shape:?}");
        let name = StoredValue::new(name);
        let role = Binding::new(
            move || roles.get().and_then(|mut roles| roles.remove(&name.get_value())).unwrap_or_default(),
            move |role: String| change(&name.get_value(), &role),
        );
        select_from(title, role, || ROLES.iter().map(|&role| (role.to_owned(), role.to_owned())).collect())
    };
    let is_open = watch(app, lacks_roles);
    let is_changed = app.watch(|state| answers(state).roles.is_some());
    let undo = move || button(t("Undo my changes"), "link", move || answer(app, |answers| answers.roles = None));
    let menus = move || view! { <div class="roles stack">{proposal.tensors.iter().cloned().map(menu).collect_view()}</div>{when(move || is_changed.get(), undo)} };
    fold(t("The role of each tensor"), move || is_open.get(), menus)
}
