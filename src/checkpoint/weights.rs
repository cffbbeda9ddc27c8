//! Fills an encoder from a family's files of weights: one file, or shards and their index.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::description::Description;
use super::plan::Plan;
use super::settings::Settings;
use super::stream::Stream;
use super::{decoder, names, task_heads, width};
use crate::error::{Result, ensure, fail};
use crate::formats;
use crate::formats::safetensors::Header;
use crate::kernel::Width;
use crate::model::Encoder;

/// An encoder whose weights are being read.
pub struct PartialModel {
    pub description: Description,
    pub encoder: Encoder,
    /// Made once the names of all tensors are known.
    plan: Option<Plan>,
    /// The safetensors file that is being read, from the end of its header on.
    stream: Option<Stream>,
    /// Set from an index of shards, which does not say how wide the weights are, until the first shard.
    is_width_guessed: bool,
}

impl PartialModel {
    pub fn new(description: Description, encoder: Encoder) -> Self {
        Self { description, encoder, plan: None, stream: None, is_width_guessed: false }
    }

    /// Makes the plan from `names` and makes room for the weights, unless an index has given the names already.
    fn take_plan(&mut self, names: &[&str], shapes: &[&[usize]], width: Width) -> Result<Plan> {
        let was_guessed = std::mem::take(&mut self.is_width_guessed);
        if let Some(plan) = self.plan.take() {
            if was_guessed && width != self.encoder.weights.width {
                self.encoder.clear(width)?;
            }
            return Ok(plan);
        }
        decoder::allocate(&self.description, &mut self.encoder, names, width)?;
        let mut plan = names::plan(&self.description, &self.encoder, names)?;
        let Description { family, settings, .. } = &self.description;
        task_heads::add(
            &task_heads::CheckpointContents { family, settings, names, shapes },
            &mut self.encoder,
            &mut plan,
        );
        Ok(plan)
    }

    /// Lists the shards that hold a tensor in use.
    pub fn read_index(&mut self, index: &Settings) -> Result<Vec<String>> {
        let Some(shard_of) = index.get::<BTreeMap<String, String>>("weight_map")? else {
            fail!(BadFile, "it has no weight_map.")
        };
        let names: Vec<&str> = shard_of.keys().map(String::as_str).collect();
        let plan = self.take_plan(&names, &[], width::declared(&self.description.settings))?;
        self.is_width_guessed = true;
        let shards: BTreeSet<&String> = plan.keys().map(|name| &shard_of[name]).collect();
        for shard in &shards {
            ensure!(is_plain_name(shard), BadFile, "\"{shard}\" is not the name of a shard.", shard);
        }
        self.plan = Some(plan);
        Ok(shards.into_iter().cloned().collect())
    }

    /// Reads a file from `torch.save`, which cannot be streamed.
    pub fn read_whole(&mut self, file: &str, bytes: &[u8]) -> Result<()> {
        let tensors = formats::read_bytes(file, bytes)?.tensors;
        let names: Vec<&str> = tensors.iter().map(|tensor| tensor.name.as_str()).collect();
        let shapes: Vec<&[usize]> = tensors.iter().map(|tensor| tensor.shape.as_slice()).collect();
        let width = width::usual(tensors.iter().map(|tensor| (tensor.element, tensor.shape.as_slice())));
        let mut plan = self.take_plan(&names, &shapes, width)?;
        for tensor in &tensors {
            if let Some(target) = plan.remove(&tensor.name) {
                target.fill(&mut self.encoder, tensor)?;
            }
        }
        self.plan = Some(plan);
        Ok(())
    }

    pub fn is_streaming(&self) -> bool {
        self.stream.is_some()
    }

    /// Starts on a safetensors file, of which `header_bytes` are the first.
    pub fn start_stream(&mut self, header_bytes: &[u8]) -> Result<()> {
        let header = Header::parse(header_bytes)?;
        let names: Vec<&str> = header.entries.iter().map(|entry| entry.name.as_str()).collect();
        let shapes: Vec<&[usize]> = header.entries.iter().map(|entry| entry.shape.as_slice()).collect();
        let width = width::usual(header.entries.iter().map(|entry| (entry.element, entry.shape.as_slice())));
        let mut plan = self.take_plan(&names, &shapes, width)?;
        self.stream = Some(Stream::new(header, header_bytes.len() as u64, &mut plan, &mut self.encoder)?);
        self.plan = Some(plan);
        Ok(())
    }

    pub fn needed_range(&self) -> Option<Range<u64>> {
        Some(self.stream.as_ref()?.needed.clone())
    }

    pub fn skip_to(&mut self, offset: u64) {
        if let Some(stream) = &mut self.stream {
            stream.skip_to(offset);
        }
    }

    pub fn push(&mut self, chunk: &[u8]) -> Result<()> {
        match &mut self.stream {
            Some(stream) => stream.push(chunk, &mut self.encoder),
            None => Ok(()),
        }
    }

    pub fn end_stream(&mut self) -> Result<()> {
        match self.stream.take() {
            Some(stream) => stream.end(),
            None => fail!(BadFile, "the file is cut off within its header."),
        }
    }

    /// To be called after the last file.
    pub fn check_complete(&mut self) -> Result<()> {
        match self.plan.as_ref().and_then(|plan| plan.keys().next()) {
            Some(missing) => fail!(BadFile, "no shard holds {missing}, though the index lists it.", missing),
            None => self.encoder.tie_if_equal(),
        }
    }
}

/// Whether a name that one file gives for another may become part of an address.
pub fn is_plain_name(name: &str) -> bool {
    let is_plain = name.chars().all(|letter| letter.is_alphanumeric() || "._-".contains(letter));
    is_plain && formats::names_arrays(name)
}
