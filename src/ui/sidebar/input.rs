//! The input's card.

use attnscope::internal::language::{count, t};
use attnscope::internal::page::{FilesTab, OpenQuestion, State};
use leptos::prelude::*;

use super::files::{question, watch};
use crate::app::{App, bind};
use crate::widgets::{checkbox, hint, when};

fn recognised(files: &FilesTab) -> Option<String> {
    let file = &files.input.as_ref()?.opened;
    let size = files.input_size()?;
    let batch = t!("{items} of {tokens}", items = count::items(size.items), tokens = count::tokens(size.tokens));
    let batch = if file.masks.real_keys.is_empty() { batch } else { t!("{batch}, with a mask", batch) };
    Some(match file.are_ids {
        true => t!("Token ids: {batch}.", batch),
        false => t!("Vectors {width} wide: {batch}. They go straight into layer 0.", width = file.shape.last()?, batch),
    })
}

/// A mask shows which axis is the batch, and one item has no other to be confused with.
fn may_be_tokens_first(files: &FilesTab) -> bool {
    let Some(file) = files.input.as_ref().map(|file| &file.opened) else { return false };
    let has_batch_axis = file.are_ids || file.shape.len() == 3;
    has_batch_axis && file.masks.real_keys.is_empty() && file.shape[0] > 1
}

pub fn input(app: App) -> AnyView {
    let recognised = watch(app, recognised);
    let has_choice = watch(app, may_be_tokens_first);
    let is_swapped = watch(app, FilesTab::has_swapped_axes);
    let has_only_vectors = watch(app, FilesTab::has_only_vectors);
    let lacks_weights = app.watch(|state: &State| state.open_question() == Some(OpenQuestion::WeightsForIds));
    let swapped = t(
        "The maps have this input's items as their tokens. That is right if its tokens come first, and a mistake otherwise.",
    );
    let tokens_first = move || checkbox(t("Tokens come first, then the batch"), bind!(app, INPUT.tokens_first));
    view! {
        {move || recognised.get().map(hint)}
        {when(move || lacks_weights.get(), || question(OpenQuestion::WeightsForIds.text(), ()))}
        {when(move || is_swapped.get() && has_choice.get(), move || view! { <p class="notice">{swapped}</p> })}
        {when(move || has_choice.get(), tokens_first)}
        {when(move || has_only_vectors.get(), || hint(t("With no weights here, they go through an untrained encoder of Build's design.")))}
    }
    .into_any()
}
