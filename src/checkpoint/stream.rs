//! Writes the body of a safetensors file into an encoder as its bytes arrive.

use std::collections::VecDeque;
use std::ops::Range;

use super::plan::{Plan, Target};
use crate::error::Result;
use crate::formats::safetensors::{self, Decoder, Entry, Header};
use crate::model::Encoder;

#[derive(Debug)]
pub struct Stream {
    /// The tensors that are not complete yet, in the file's order.
    waiting: VecDeque<(Entry, Target)>,
    decoder: Decoder,
    /// The bytes that hold every tensor that is used.
    pub needed: Range<u64>,
    position: u64,
    file_bytes: u64,
    /// Whether only a range of the file is being fetched.
    ranged: bool,
}

impl Stream {
    /// Checks the tensors in `header` that `plan` wants, and takes them out of it. The next byte is at `position`.
    pub fn new(header: Header, position: u64, plan: &mut Plan, encoder: &mut Encoder) -> Result<Self> {
        let mut waiting = VecDeque::new();
        for entry in header.entries {
            if let Some(target) = plan.remove(&entry.name) {
                target.check(&entry.name, &entry.shape, entry.element)?;
                target.make_room(encoder, entry.element)?;
                waiting.push_back((entry, target));
            }
        }
        let needed = match (waiting.front(), waiting.back()) {
            (Some((first, _)), Some((last, _))) => first.bytes.start..last.bytes.end,
            _ => position..position,
        };
        let file_bytes = header.file_bytes;
        Ok(Self { waiting, decoder: Decoder::default(), needed, position, file_bytes, ranged: false })
    }

    /// Says that the next chunk starts at `offset`, which may be before or after the last one's end.
    pub fn skip_to(&mut self, offset: u64) {
        self.position = offset;
        self.ranged = true;
    }

    pub fn push(&mut self, chunk: &[u8], encoder: &mut Encoder) -> Result<()> {
        let start = self.position;
        let end = start.saturating_add(chunk.len() as u64);
        self.position = end;
        if end > self.file_bytes {
            return safetensors::check_length(end, self.file_bytes);
        }
        // An entry's range shrinks as it is read, so bytes that come twice are used once, and a gap stops the reading.
        while let Some((entry, target)) = self.waiting.front_mut() {
            if !(start..end).contains(&entry.bytes.start) {
                break;
            }
            let stop = entry.bytes.end.min(end);
            let piece = &chunk[(entry.bytes.start - start) as usize..(stop - start) as usize];
            self.decoder.push(entry.element, piece, |first, values| target.write(encoder, first, values));
            entry.bytes.start = stop;
            if entry.bytes.is_empty() {
                self.waiting.pop_front();
                self.decoder = Decoder::default();
            }
        }
        Ok(())
    }

    pub fn end(self) -> Result<()> {
        if !self.ranged {
            safetensors::check_length(self.position, self.file_bytes)?;
        }
        match self.waiting.front() {
            Some((unfinished, _)) => safetensors::check_length(unfinished.bytes.start, self.file_bytes),
            None => Ok(()),
        }
    }
}
