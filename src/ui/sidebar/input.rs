//! The input's card.

use attnscope::internal::limits::counted;
use attnscope::internal::page::{FilesTab, OpenQuestion, State};
use leptos::prelude::*;

use super::files::{question, watch};
use crate::app::{App, bind};
use crate::widgets::{checkbox, hint, when};

fn recognised(files: &FilesTab) -> Option<String> {
    let file = &files.input.as_ref()?.opened;
    let size = files.input_size()?;
    let batch = format!("{} of {}", counted(size.items, "item"), counted(size.tokens, "token"));
    let mask = if file.masks.real_keys.is_empty() { "" } else { ", with a mask" };
    Some(match file.are_ids {
        true => format!("Token ids: {batch}{mask}."),
        false => format!("Vectors {} wide: {batch}{mask}. They go straight into layer 0.", file.shape.last()?),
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
    let swapped =
        "The maps have this input's items as their tokens. That is right if its tokens come first, and else a mistake.";
    let tokens_first = move || checkbox("Tokens come first, then the batch", bind!(app, INPUT.tokens_first));
    view! {
        {move || recognised.get().map(hint)}
        {when(move || lacks_weights.get(), || question(OpenQuestion::WeightsForIds.text(), ()))}
        {when(move || is_swapped.get() && has_choice.get(), move || view! { <p class="notice">{swapped}</p> })}
        {when(move || has_choice.get(), tokens_first)}
        {when(move || has_only_vectors.get(), || hint("With no weights here, they go through an untrained encoder of Build's design."))}
    }
    .into_any()
}
