//! What the page is told of a decoder's tokens.

use serde::{Deserialize, Serialize};

use super::run::Traced;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Decoded {
    /// Each item's ids, start token included.
    pub ids: Vec<Vec<u32>>,
    /// The text of the item in view, if the decoder wrote it itself.
    pub written: Option<String>,
    /// The position that writes the first word, in that case.
    pub first_writer: Option<usize>,
}

impl Traced {
    /// `None` unless a decoder has run.
    pub fn decoded(&self, item: usize) -> Option<Decoded> {
        let model = self.model.as_ref()?;
        let batch = &self.trace.decoder()?.record()?.batch;
        let sequences = &batch.sequences;
        let ids: Vec<Vec<u32>> = (0..sequences.items()).map(|item| batch.ids[sequences.real(item)].to_vec()).collect();

        let has_written = self.subject.run()?.target.is_empty();
        let prompt_length = model.config().architecture.decoder.as_ref()?.writing.prompt.len();
        let after_prompt = ids[item.min(ids.len() - 1)].get(1 + prompt_length..).unwrap_or_default();
        let written = has_written.then(|| model.tokenizer.text_of(after_prompt));
        Some(Decoded { ids, written, first_writer: has_written.then_some(prompt_length) })
    }
}
