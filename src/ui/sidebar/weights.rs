//! Asks for what a file of weights cannot say.

use attnscope::internal::checkpoint::{Proposal, Proposed, ROLES};
use attnscope::internal::limits;
use attnscope::internal::worker::events::OpenedWeights;
use attnscope::{Activation, Norm, NormStyle, Positions};
use leptos::prelude::*;

use crate::state::App;
use crate::widgets::{Binding, button, checkbox, hint, number, select_from, select_named, when};

pub fn questions(app: App, weights: OpenedWeights) -> AnyView {
    let options = app.files.options;
    let config = weights.model.as_ref().map(|model| model.config.clone()).unwrap_or_default();
    macro_rules! answer {
        ($field:ident) => {{
            let assumed = config.$field;
            Binding::new(
                move || options.read().$field.unwrap_or(assumed),
                move |value| options.write().$field = Some(value),
            )
        }};
    }
    let question = |field: &String| match field.as_str() {
        "norm" => select_named("LayerNorm", answer!(norm), &[Norm::Post, Norm::Pre]),
        "normStyle" => select_named("Norm formula", answer!(norm_style), NormStyle::ALL),
        "activation" => select_named("Activation", answer!(activation), Activation::ALL),
        "eps" => number("eps", answer!(eps), 0.0),
        "positions" => select_named("Positions", answer!(positions), &[Positions::Sinusoidal, Positions::None]),
        "finalNorm" => checkbox("Its other norm follows the last layer", answer!(final_norm)),
        "scaleEmbedding" => checkbox("Multiply embeddings by √d", answer!(scale_embedding)),
        // Heads are asked for above, and the causal mask is with the other masks.
        _ => ().into_any(),
    };
    let width = weights.model.as_ref().map(|model| model.config.d_model);
    let divisors = move || {
        let counts = (1..=limits::HEADS).filter(|&heads| width.is_none_or(|width| width.is_multiple_of(heads)));
        std::iter::once((None, "Choose…".to_owned()))
            .chain(counts.map(|heads| (Some(heads), heads.to_string())))
            .collect()
    };
    let heads = move || {
        view! {
            {select_from("Heads", Binding::new(move || options.read().heads, move |heads| options.write().heads = heads), divisors)}
            {when(move || options.read().heads.is_none(), || view! { <p class="notice">"How many heads has it? The file cannot say."</p> })}
        }
    };
    view! {
        {weights.model.as_ref().map(|model| hint(format!("{}, d_model {}, d_ff {}", limits::counted(model.config.layers, "layer"), model.config.d_model, model.config.d_ff)))}
        {weights.proposal.map(|proposal| roles(app, proposal))}
        {weights.needs_heads.then(heads)}
        {(!weights.assumed.is_empty()).then(|| hint("These are not in the file. Check what was assumed:"))}
        {weights.assumed.iter().map(question).collect_view()}
        {unused(&weights.unused)}
    }
    .into_any()
}

fn unused(names: &[String]) -> Option<AnyView> {
    let (named, more) = names.split_at(names.len().min(6));
    let more = if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) };
    (!named.is_empty()).then(|| hint(format!("Not used, as no part of the encoder: {}{more}.", named.join(", "))))
}

fn roles(app: App, proposal: Proposal) -> impl IntoView {
    let (roles, confirmed) = (app.files.roles, app.files.roles_confirmed);
    let choice = move |Proposed { name, shape, .. }: Proposed| {
        let (title, name) = (format!("{name} {shape:?}"), StoredValue::new(name));
        let role = Binding::new(
            move || roles.with(|roles| roles.as_ref()?.get(&name.get_value()).cloned()).unwrap_or_default(),
            move |role| roles.update(|roles| _ = roles.get_or_insert_default().insert(name.get_value(), role)),
        );
        select_from(title, role, || ROLES.iter().map(|&role| (role.to_owned(), role.to_owned())).collect())
    };
    view! {
        <p class="notice">{format!("These names are new to attnscope. Check the role that it proposes for each tensor of the {}.", limits::counted(proposal.layers, "layer"))}</p>
        <div class="roles stack">{proposal.tensors.into_iter().map(choice).collect_view()}</div>
        {when(move || !confirmed.get(), move || button("Confirm the roles", "primary", move || confirmed.set(true)))}
    }
}
