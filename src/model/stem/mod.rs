//! Stems turn tokens, patches and sound into the vectors that layer 0 takes.

mod audio;
mod patches;
mod tokens;

use crate::config::Config;
use crate::kernel::{Matrix, add_scaled};
use crate::nn::{Gradients, Id, Layout, Pass, Role, Sequences, Weights};

/// A batch as the stems take it. Where text and media share a sequence, the media comes first.
#[derive(Debug, Clone)]
pub struct Batch {
    pub sequences: Sequences,
    /// Token ids, item after item. May be empty.
    pub ids: Vec<u32>,
    /// For each id, 0 in sentence A and 1 in sentence B.
    pub types: Vec<u32>,
    pub media: Option<Media>,
}

#[derive(Debug, Clone)]
pub enum Media {
    /// [items · tokens, d_model], for layer 0 as they are.
    Vectors(Matrix),
    /// [items · patches, 3 · patch²]
    Patches(Matrix),
    /// [frames, bands] of one item.
    Spectrogram(Matrix),
}

impl Batch {
    /// Sequences of ids alone.
    pub fn of_ids(ids: Vec<u32>, sequences: Sequences) -> Self {
        Self { sequences, types: vec![0; ids.len()], ids, media: None }
    }

    /// How many positions of each item are not text.
    pub fn media_tokens(&self) -> usize {
        self.sequences.tokens - self.ids.len() / self.sequences.items()
    }

    /// The row of the modality table for each part of a fused sequence, with the positions that it covers.
    fn modalities(&self) -> Option<[(usize, std::ops::Range<usize>); 2]> {
        let media = if let Media::Patches(_) = self.media.as_ref()? { 1 } else { 2 };
        let split = self.media_tokens();
        (!self.ids.is_empty()).then_some([(media, 0..split), (0, split..self.sequences.tokens)])
    }
}

/// The stems that a model has. Whoever makes a [`Batch`] has checked that the one it needs is there.
#[derive(Debug)]
pub struct Stems {
    tokens: Option<tokens::TokenStem>,
    patches: Option<patches::PatchStem>,
    audio: Option<audio::AudioStem>,
    /// One vector each for text, images and sound.
    modalities: Option<Id>,
}

const CHECKED: &str = "input is checked against the config";
const DROPOUT_SITE: &str = "stem";

impl Stems {
    pub fn new(layout: &mut Layout, config: &Config) -> Self {
        let extras = &config.extras;
        Self {
            tokens: (config.vocab_size > 0).then(|| tokens::TokenStem::new(layout, config)),
            patches: extras.image.as_ref().map(|image| patches::PatchStem::new(layout, config, image)),
            audio: extras.audio.as_ref().map(|audio| audio::AudioStem::new(layout, config, audio)),
            // Small at first: a large vector shared by all words makes their queries alike, and fusion stalls.
            modalities: extras.fusion.then(|| layout.add("modalities".into(), Role::Embedding, 3, config.d_model)),
        }
    }

    /// [items · tokens, d_model]
    pub fn forward(&self, batch: &Batch, pass: &Pass) -> Matrix {
        let media = match &batch.media {
            Some(Media::Vectors(vectors)) => return vectors.clone(),
            Some(Media::Patches(patches)) => Some(self.patches.as_ref().expect(CHECKED).forward(patches, pass)),
            Some(Media::Spectrogram(frames)) => Some(self.audio.as_ref().expect(CHECKED).forward(frames, pass)),
            None => None,
        };
        let text = (!batch.ids.is_empty()).then(|| self.tokens.as_ref().expect(CHECKED).forward(batch, pass));
        let mut x = join(media.into_iter().chain(text).collect(), batch.sequences.items());
        for (modality, positions) in batch.modalities().into_iter().flatten() {
            let vector = &pass.weights[self.modalities.expect(CHECKED)][modality * x.cols..][..x.cols];
            rows_at(&batch.sequences, positions).for_each(|row| add_scaled(x.row_mut(row), 1.0, vector));
        }
        pass.drop_out(DROPOUT_SITE, &mut x.data);
        x
    }

    /// Covers text and patches, which are what the tasks train on.
    pub fn backward(&self, batch: &Batch, mut dx: Matrix, pass: &Pass, gradients: &mut Gradients) {
        pass.drop_out(DROPOUT_SITE, &mut dx.data);
        let (sequences, split) = (&batch.sequences, batch.media_tokens());
        for (modality, positions) in batch.modalities().into_iter().flatten() {
            let sum = &mut gradients.of(self.modalities.expect(CHECKED), pass.weights)[modality * dx.cols..][..dx.cols];
            rows_at(sequences, positions).for_each(|row| add_scaled(sum, 1.0, dx.row(row)));
        }
        if let (Some(Media::Patches(patches)), Some(stem)) = (&batch.media, &self.patches) {
            stem.backward(patches, &pick(&dx, sequences, 0..split), pass, gradients);
        }
        if let (false, Some(stem)) = (batch.ids.is_empty(), &self.tokens) {
            stem.backward(batch, pick(&dx, sequences, split..sequences.tokens), pass, gradients);
        }
    }

    /// The vectors that tell each position of one item its place: [tokens, d_model].
    pub fn positions(&self, batch: &Batch, width: usize, weights: &Weights) -> Option<Matrix> {
        let split = batch.media_tokens();
        let media = match &batch.media {
            Some(Media::Vectors(_)) => return None,
            Some(Media::Patches(_)) => self.patches.as_ref().map(|stem| &stem.places),
            Some(Media::Spectrogram(_)) => self.audio.as_ref().map(|stem| &stem.places),
            None => None,
        };
        let parts = [(media, split), (self.tokens.as_ref().map(|stem| &stem.places), batch.sequences.tokens - split)];
        Some(join(parts.iter().filter_map(|&(places, count)| Some(places?.table(count, width, weights))).collect(), 1))
    }
}

/// The matrix rows of some positions of every item.
fn rows_at(sequences: &Sequences, positions: std::ops::Range<usize>) -> impl Iterator<Item = usize> {
    (0..sequences.items())
        .flat_map(move |item| positions.clone().map(move |position| item * sequences.tokens + position))
}

fn pick(x: &Matrix, sequences: &Sequences, positions: std::ops::Range<usize>) -> Matrix {
    let data: Vec<f32> = rows_at(sequences, positions).flat_map(|row| x.row(row)).copied().collect();
    Matrix::new(data.len() / x.cols, x.cols, data)
}

/// Puts each item's share of every part one after another.
fn join(mut parts: Vec<Matrix>, items: usize) -> Matrix {
    if parts.len() == 1 {
        return parts.remove(0);
    }
    let mut data = Vec::new();
    for item in 0..items {
        for part in &parts {
            data.extend_from_slice(part.band(item * part.rows / items..(item + 1) * part.rows / items));
        }
    }
    Matrix::new(data.len() / parts[0].cols, parts[0].cols, data)
}
