//! Asks for what a file of weights cannot say.

use attnscope::internal::checkpoint::{Proposal, Proposed, ROLES};
use attnscope::internal::limits::{self, counted};
use attnscope::internal::page::{Action, State, WeightAnswers};
use attnscope::internal::worker::events::OpenedWeights;
use attnscope::{Activation, Config, Norm, NormStyle, Positions};
use leptos::prelude::*;

use crate::app::App;
use crate::widgets::{Binding, button, checkbox, hint, number, select_from, select_named, when};

fn answers(state: &State) -> WeightAnswers {
    state.tabs.files.weights.as_ref().map(|file| file.answers.clone()).unwrap_or_default()
}

fn answer(app: App, change: impl FnOnce(&mut WeightAnswers)) {
    let mut answers = app.peek(answers);
    change(&mut answers);
    app.send(Action::AnswerWeights(answers));
}

pub fn questions(app: App, weights: OpenedWeights) -> AnyView {
    let answers = app.watch(answers);
    let config = weights.model.map(|model| model.config);
    let size = |config: &Config| {
        format!("{}, d_model {}, d_ff {}", counted(config.layers, "layer"), config.d_model, config.d_ff)
    };
    let width = config.as_ref().map(|config| config.d_model);
    let assumed = config.clone().unwrap_or_default();
    view! {
        {config.as_ref().map(size).map(hint)}
        {weights.proposal.map(|proposal| roles(app, answers, proposal))}
        {weights.needs_heads.then(|| heads(app, answers, width))}
        {(!weights.assumed.is_empty()).then(|| hint("These are not in the file. Check what was assumed:"))}
        {weights.assumed.iter().map(|field| assumption(app, answers, &assumed, field)).collect_view()}
        {unused(&weights.unused)}
    }
    .into_any()
}

/// The control for a config field that was assumed, by the field's name in JSON.
fn assumption(app: App, answers: Memo<WeightAnswers>, config: &Config, field: &str) -> Option<AnyView> {
    macro_rules! binding {
        ($field:ident) => {{
            let assumed = config.$field;
            Binding::new(
                move || answers.read().options.$field.unwrap_or(assumed),
                move |value| answer(app, |answers| answers.options.$field = Some(value)),
            )
        }};
    }
    Some(match field {
        "norm" => select_named("LayerNorm", binding!(norm), &[Norm::Post, Norm::Pre]),
        "normStyle" => select_named("Norm formula", binding!(norm_style), NormStyle::ALL),
        "activation" => select_named("Activation", binding!(activation), Activation::ALL),
        "eps" => number("eps", binding!(eps), 0.0),
        "positions" => select_named("Positions", binding!(positions), &[Positions::Sinusoidal, Positions::None]),
        "finalNorm" => checkbox("Its other norm follows the last layer", binding!(final_norm)),
        "scaleEmbedding" => checkbox("Multiply embeddings by √d", binding!(scale_embedding)),
        // Heads are asked for above, and the causal mask is with the other masks.
        _ => return None,
    })
}

fn heads(app: App, answers: Memo<WeightAnswers>, width: Option<usize>) -> impl IntoView {
    let heads = Binding::new(
        move || answers.read().options.heads,
        move |heads| answer(app, |answers| answers.options.heads = heads),
    );
    let choices = move || {
        let divisors = (1..=limits::HEADS).filter(|&heads| width.is_none_or(|width| width.is_multiple_of(heads)));
        let mut choices = vec![(None, "Choose…".to_owned())];
        choices.extend(divisors.map(|heads| (Some(heads), heads.to_string())));
        choices
    };
    view! {
        {select_from("Heads", heads, choices)}
        {when(move || heads.value.get().is_none(), || view! { <p class="notice">"How many heads has it? The file cannot say."</p> })}
    }
}

fn unused(names: &[String]) -> Option<AnyView> {
    let (named, more) = names.split_at(names.len().min(6));
    let more = if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) };
    (!named.is_empty()).then(|| hint(format!("Not used, as no part of the encoder: {}{more}.", named.join(", "))))
}

fn roles(app: App, answers: Memo<WeightAnswers>, proposal: Proposal) -> impl IntoView {
    let menu = move |Proposed { name, shape, .. }: Proposed| {
        let title = format!("{name} {shape:?}");
        let name = StoredValue::new(name);
        let role = Binding::new(
            move || {
                answers
                    .read()
                    .roles
                    .as_ref()
                    .and_then(|roles| roles.get(&name.get_value()).cloned())
                    .unwrap_or_default()
            },
            move |role| answer(app, |answers| _ = answers.roles.get_or_insert_default().insert(name.get_value(), role)),
        );
        select_from(title, role, || ROLES.iter().map(|&role| (role.to_owned(), role.to_owned())).collect())
    };
    let layers = counted(proposal.layers, "layer");
    let confirm =
        move || button("Confirm the roles", "primary", move || answer(app, |answers| answers.roles_confirmed = true));
    view! {
        <p class="notice">{format!("These names are new to attnscope. Check the role that it proposes for each tensor of the {layers}.")}</p>
        <div class="roles stack">{proposal.tensors.into_iter().map(menu).collect_view()}</div>
        {when(move || !answers.read().roles_confirmed, confirm)}
    }
}
