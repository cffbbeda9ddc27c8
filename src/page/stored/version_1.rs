//! Opens My files as version 1 stored it.
//!
//! There the attention file and the run had masks of their own, and weights were always shown unless `alone` was set.

use super::{StoredAnswers, StoredFiles};
use crate::page::{FilesTab, InputKind, Reference};

pub(super) fn open(stored: StoredFiles) -> FilesTab {
    let was_alone = stored.alone;
    let answers = stored.attention.as_ref().map(|file| file.answers.clone());
    let mut tab = stored.open();
    let has_ready_weights = tab.weights.as_ref().is_some_and(|file| !file.lacks_roles() && !file.lacks_heads());
    let showed_model = tab.attention.is_none() || (has_ready_weights && !was_alone);
    let ran_file = showed_model && tab.work.input.kind == InputKind::File;

    let padding = tab.work.masks.padding;
    if let Some(size) = tab.input_size().filter(|_| ran_file && padding > 0 && tab.work.input.lengths.is_empty()) {
        tab.work.input.lengths = size.tokens.saturating_sub(padding).max(1).to_string();
    }
    let Some(StoredAnswers { mask, causal, .. }) = answers else { return tab };
    if !ran_file || !mask.trim().is_empty() {
        tab.work.input.lengths = mask;
    }
    if !showed_model || causal.is_some() {
        tab.choose_causal(causal);
    }
    tab.prefers_model = showed_model && !(ran_file && tab.work.reference == Reference::File);
    if was_alone && tab.work.reference == Reference::File {
        tab.work.reference = Reference::Nothing;
    }
    tab
}
