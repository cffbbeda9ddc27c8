//! Opens the tab as version 1 of the stored state had it.
//!
//! There the attention file and the run had masks of their own, and weights were always shown unless `alone` was set.

use super::FilesTab;
use crate::page::{InputKind, Reference};

impl FilesTab {
    pub(in crate::page) fn upgrade_from_version_1(&mut self) {
        let has_ready_weights = self.weights.as_ref().is_some_and(|file| !file.lacks_roles() && !file.lacks_heads());
        let was_alone = std::mem::take(&mut self.old_alone);
        let showed_model = self.attention.is_none() || (has_ready_weights && !was_alone);
        let ran_file = showed_model && self.work.input.kind == InputKind::File;

        let padding = self.work.masks.padding;
        if let Some(size) = self.input_size().filter(|_| ran_file && padding > 0 && self.work.input.lengths.is_empty())
        {
            self.work.input.lengths = size.tokens.saturating_sub(padding).max(1).to_string();
        }
        let Some(attention) = &mut self.attention else { return };
        let mask = std::mem::take(&mut attention.answers.old_mask);
        let causal = attention.answers.old_causal.take();
        if !ran_file || !mask.trim().is_empty() {
            self.work.input.lengths = mask;
        }
        if !showed_model || causal.is_some() {
            self.choose_causal(causal);
        }
        self.prefers_model = showed_model && !(ran_file && self.work.reference == Reference::File);
        if was_alone && self.work.reference == Reference::File {
            self.work.reference = Reference::Nothing;
        }
    }
}
