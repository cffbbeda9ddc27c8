//! Stems turn tokens, patches and sound into the vectors that layer 0 takes.

mod audio;
mod patches;
mod tokens;

use std::ops::Range;

use super::{Batch, Media};
use crate::config::Config;
use crate::kernel::{Matrix, add_scaled};
use crate::nn::{Gradients, Id, Layout, Pass, Role, Sequences};
use audio::AudioStem;
use patches::PatchStem;
use tokens::TokenStem;

const CHECKED: &str = "input is checked against the config";
const DROPOUT_NAME: &str = "stem";

/// The stems that a model has. Whoever makes a [`Batch`] has checked that the one it needs is there.
#[derive(Debug)]
pub struct Stems {
    tokens: Option<TokenStem>,
    patches: Option<PatchStem>,
    audio: Option<AudioStem>,
    /// One vector for each [`Modality`].
    modalities: Option<Id>,
}

/// A row of the modality table.
#[derive(Clone, Copy)]
enum Modality {
    Text = 0,
    Image = 1,
    Sound = 2,
}

/// The positions of each modality, if text shares its sequence with media.
fn fused_parts(batch: &Batch) -> Vec<(Modality, Range<usize>)> {
    let media = match &batch.media {
        _ if batch.ids.is_empty() => return Vec::new(),
        None => return Vec::new(),
        Some(Media::Patches(_)) => Modality::Image,
        Some(_) => Modality::Sound,
    };
    let first_word = batch.media_tokens();
    vec![(media, 0..first_word), (Modality::Text, first_word..batch.sequences.tokens)]
}

impl Stems {
    pub fn new(layout: &mut Layout, config: &Config) -> Self {
        Self {
            tokens: (config.vocab_size > 0).then(|| TokenStem::new(layout, config)),
            patches: config.inputs.image.as_ref().map(|image| PatchStem::new(layout, config, image)),
            audio: config.inputs.audio.as_ref().map(|audio| AudioStem::new(layout, config, audio)),
            // Small at first: a large vector shared by all words makes their queries alike, and fusion stalls.
            modalities: config
                .inputs
                .fusion
                .then(|| layout.add("modalities".into(), Role::Embedding, 3, config.d_model)),
        }
    }

    /// The table of words.
    pub fn embedding(&self) -> Option<Id> {
        self.tokens.as_ref().map(|tokens| tokens.embedding)
    }

    /// [items · tokens, d_model]
    pub fn forward(&self, batch: &Batch, pass: &Pass) -> Matrix {
        let mut parts = Vec::new();
        match &batch.media {
            Some(Media::Vectors(vectors)) => return vectors.clone(),
            Some(Media::Patches(patches)) => parts.push(self.patches.as_ref().expect(CHECKED).forward(patches, pass)),
            Some(Media::Spectrogram(frames)) => parts.push(self.audio.as_ref().expect(CHECKED).forward(frames, pass)),
            None => {}
        }
        if !batch.ids.is_empty() {
            parts.push(self.tokens.as_ref().expect(CHECKED).forward(batch, pass));
        }
        let mut x = join_by_item(parts, batch.sequences.items());

        for (modality, positions) in fused_parts(batch) {
            let table = pass.weights.array(self.modalities.expect(CHECKED)).all();
            let vector = &table[modality as usize * x.cols..][..x.cols];
            for row in rows_at(&batch.sequences, positions) {
                add_scaled(x.row_mut(row), 1.0, vector);
            }
        }
        pass.drop_out(DROPOUT_NAME, &mut x.data);
        x
    }

    /// Covers text and patches, which are what the tasks train on.
    pub fn backward(&self, batch: &Batch, mut dx: Matrix, pass: &Pass, gradients: &mut Gradients) {
        pass.drop_out(DROPOUT_NAME, &mut dx.data);
        let sequences = &batch.sequences;
        for (modality, positions) in fused_parts(batch) {
            let d_table = gradients.of(self.modalities.expect(CHECKED), pass.weights);
            let d_vector = &mut d_table[modality as usize * dx.cols..][..dx.cols];
            for row in rows_at(sequences, positions) {
                add_scaled(d_vector, 1.0, dx.row(row));
            }
        }

        let first_word = batch.media_tokens();
        if let Some(Media::Patches(patches)) = &batch.media {
            let d_patches = select_positions(&dx, sequences, 0..first_word);
            self.patches.as_ref().expect(CHECKED).backward(patches, &d_patches, pass, gradients);
        }
        if !batch.ids.is_empty() {
            let d_words = select_positions(&dx, sequences, first_word..sequences.tokens);
            self.tokens.as_ref().expect(CHECKED).backward(batch, d_words, pass, gradients);
        }
    }

    /// The position vectors that this pass adds to the first item: [tokens, d_model]. `None` if the model has none.
    pub fn positions(&self, batch: &Batch, pass: &Pass) -> Option<Matrix> {
        let media_positions = match &batch.media {
            Some(Media::Vectors(_)) => return None,
            Some(Media::Patches(_)) => Some(&self.patches.as_ref()?.positions),
            Some(Media::Spectrogram(_)) => Some(&self.audio.as_ref()?.positions),
            None => None,
        };
        let mut parts = Vec::new();
        if let Some(positions) = media_positions {
            parts.push(positions.added_to(0, batch.media_tokens(), pass)?);
        }
        if !batch.ids.is_empty() {
            parts.push(self.tokens.as_ref()?.positions_of(0, batch, pass)?);
        }
        Some(join_by_item(parts, 1))
    }
}

/// The matrix rows of some positions of every item.
fn rows_at(sequences: &Sequences, positions: Range<usize>) -> Vec<usize> {
    let mut rows = Vec::new();
    for item in 0..sequences.items() {
        rows.extend(positions.clone().map(|position| item * sequences.tokens + position));
    }
    rows
}

fn select_positions(x: &Matrix, sequences: &Sequences, positions: Range<usize>) -> Matrix {
    let rows = rows_at(sequences, positions);
    let mut data = Vec::with_capacity(rows.len() * x.cols);
    for &row in &rows {
        data.extend_from_slice(x.row(row));
    }
    Matrix::new(rows.len(), x.cols, data)
}

/// Puts each item's share of every part one after another.
fn join_by_item(mut parts: Vec<Matrix>, items: usize) -> Matrix {
    if parts.len() == 1 {
        return parts.remove(0);
    }
    let mut data = Vec::new();
    for item in 0..items {
        for part in &parts {
            let rows_each = part.rows / items;
            data.extend_from_slice(part.band(item * rows_each..(item + 1) * rows_each));
        }
    }
    let width = parts[0].cols;
    Matrix::new(data.len() / width, width, data)
}
