//! Splits text with Hugging Face's `tokenizers`. The tokenizer's own WebAssembly module compiles this file too.

use tokenizers::{Encoding, ModelWrapper, PostProcessor, PostProcessorWrapper, Tokenizer, TruncationDirection};

use super::interface::{Origin, Piece, Split, Splitter};

pub struct Library {
    tokenizer: Tokenizer,
    /// Kept apart, so that it runs only once. Some trim the space off each piece's offsets every time that they run.
    post_processor: Option<PostProcessorWrapper>,
}

/// The library panics on some damaged files, and that must reach the user as an error.
fn guarded<T>(work: impl FnOnce() -> tokenizers::Result<T>) -> Result<T, String> {
    match std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)) {
        Ok(result) => result.map_err(|error| error.to_string()),
        Err(panic) => Err(panic.downcast_ref::<String>().cloned().unwrap_or_else(|| "it is damaged".to_owned())),
    }
}

impl Library {
    /// Reads a `tokenizer.json`.
    pub fn read(json: &str) -> Result<Self, String> {
        guarded(|| {
            let mut tokenizer: Tokenizer = json.parse()?;
            // The file may pad and cut to a length of its own, as MiniLM's does to 128.
            tokenizer.with_padding(None);
            tokenizer.with_truncation(None)?;
            let post_processor = tokenizer.get_post_processor().cloned();
            tokenizer.with_post_processor(None::<PostProcessorWrapper>);
            Ok(Self { tokenizer, post_processor })
        })
    }

    fn encode(&self, first: &str, second: Option<&str>, most: usize) -> tokenizers::Result<Split> {
        let mut first = self.tokenizer.encode(first, false)?;
        let mut second = second.map(|text| self.tokenizer.encode(text, false)).transpose()?;

        let added = self.post_processor.as_ref().map_or(0, |processor| processor.added_tokens(second.is_some()));
        let room = most.saturating_sub(added);
        let first_length = first.len();
        let second_length = second.as_ref().map_or(0, Encoding::len);
        let total = first_length + second_length;
        // The longer sentence gives way first, down to half the room.
        shorten(&mut first, room.saturating_sub(second_length).max(room / 2), 0);
        if let Some(second) = &mut second {
            shorten(second, room.saturating_sub(first_length).max(room.div_ceil(2)), 1);
        }

        let encoding = match &self.post_processor {
            Some(processor) => processor.process(first, second, true)?,
            None => self.tokenizer.post_process(first, second, true)?,
        };
        Ok(Split { pieces: self.pieces(&encoding), cut_from: (total > room).then_some(total + added) })
    }

    fn pieces(&self, encoding: &Encoding) -> Vec<Piece> {
        let unknown_id = match self.tokenizer.get_model() {
            ModelWrapper::WordPiece(model) => self.tokenizer.token_to_id(&model.unk_token),
            _ => self.tokenizer.token_to_id("<unk>"),
        };
        let words = encoding.get_word_ids();
        let sentences = encoding.get_sequence_ids();
        let mut pieces = Vec::new();
        for (index, &id) in encoding.get_ids().iter().enumerate() {
            let origin = if encoding.get_special_tokens_mask()[index] == 1 {
                Origin::Added(encoding.get_tokens()[index].clone())
            } else {
                let (start, end) = encoding.get_offsets()[index];
                let continues_word =
                    index > 0 && words[index] == words[index - 1] && sentences[index] == sentences[index - 1];
                Origin::Typed { sentence: sentences[index].unwrap_or(0), bytes: start..end, continues_word }
            };
            pieces.push(Piece { id, origin, unknown: Some(id) == unknown_id });
        }
        pieces
    }
}

/// Cuts sentence 0 or 1 to at most `length` pieces.
fn shorten(encoding: &mut Encoding, length: usize, sentence: u32) {
    encoding.truncate(length, 0, TruncationDirection::Right);
    encoding.take_overflowing();
    encoding.set_type_ids(vec![sentence; encoding.len()]);
}

impl Splitter for Library {
    fn split(&self, first: &str, second: Option<&str>, most: usize) -> Result<Split, String> {
        guarded(|| self.encode(first, second, most))
    }

    fn id_of(&self, piece: &str) -> Option<u32> {
        self.tokenizer.token_to_id(piece)
    }

    fn piece_of(&self, id: u32) -> Option<String> {
        self.tokenizer.id_to_token(id)
    }
}
