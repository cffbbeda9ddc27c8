//! What the page is told of a decoder's tokens.

use serde::{Deserialize, Serialize};

use super::run::Traced;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Decoded {
    /// Each item's ids, start token included.
    pub ids: Vec<Vec<u32>>,
    /// The text of the item in view, if the decoder wrote it itself.
    pub written: Option<String>,
    /// In that case, the target that gives the same run: a line for each item.
    pub as_target: String,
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
        let text_of = |ids: &Vec<u32>| model.tokenizer.text_of(ids.get(1 + prompt_length..).unwrap_or_default());
        let texts: Vec<String> = ids.iter().filter(|_| has_written).map(text_of).collect();
        let written = texts.get(item).or(texts.last()).map(|text| text.trim().to_owned());
        Some(Decoded { ids, written, as_target: texts.join("\n"), first_writer: has_written.then_some(prompt_length) })
    }
}
