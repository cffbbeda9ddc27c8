//! What stays the same through one search: a reading of the weights, of the input's axes, and of the saved maps.

use super::kept::Kept;
use super::mistakes::Mistake;
use super::saved::Grouping;
use super::variants::{SearchSpace, Variant};
use crate::checkpoint::Reading;
use crate::diagnosis::catalogue::{Circumstances, Form, InputKind};
use crate::diagnosis::replayed::Step;
use crate::input::Prepared;
use crate::kernel::Matrix;
use crate::model::Encoder;
use crate::model::positions::PAPERS_BASE;
use crate::nn::{Sequences, Wiring};

/// How the input's first two axes are read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Axes {
    BatchFirst,
    TokensFirst,
    /// The embedding takes the batch first, and the layers take the tokens first.
    Mixed,
}

/// Sinusoids with all sines before all cosines, where the paper has them in turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SinesFirst {
    WithPapersRates,
    /// The slowest rate is 1/10000 exactly, as in Tensor2Tensor and fairseq.
    WithWholeRange,
}

/// All that it takes to make a [`Setting`].
#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    /// Empty for a checkpoint, which leaves no choice.
    pub reading: Reading,
    pub heads: usize,
    pub grouping: Grouping,
    pub axes: Axes,
    pub input: InputKind,
    pub sines_first: Option<SinesFirst>,
}

pub struct Setting {
    pub plan: Plan,
    pub encoder: Encoder,
    pub space: SearchSpace,
    /// The switches with no mistake. Some heads may be silenced.
    pub wiring: Wiring,
    pub prepared: Prepared,
    /// Whether the input is the user's own, so that no trial may put noise or NaN of its own into it.
    pub input_was_saved: bool,
    /// How the layers see the batch.
    pub sequences: Sequences,
    /// Whether a mask was saved, even one that hides nothing.
    pub has_mask: bool,
    /// Whether the padding is known only from the keys that the maps ignore.
    pub padding_is_guessed: bool,
    /// The saved output, laid out as our states are. Where its shape leaves a choice, there are two.
    pub outputs: Vec<Matrix>,
    pub kept: Kept,
}

impl Setting {
    /// What can be compared, in the order of the computation.
    pub fn steps(&self) -> Vec<Step> {
        let Grouping { first_layer, layers, .. } = self.plan.grouping;
        let mut steps: Vec<Step> = (first_layer..first_layer + layers).map(Step::Maps).collect();
        if !self.outputs.is_empty() {
            steps.push(Step::Output);
        }
        steps
    }

    pub fn layers(&self) -> usize {
        self.encoder.config.layers
    }

    /// How many layers have run by the time that a step can be compared.
    pub fn layers_before(&self, step: Step) -> usize {
        match step {
            Step::Maps(layer) => layer,
            Step::Output => self.layers(),
        }
    }

    /// In multiply-adds.
    pub fn work_of_a_layer(&self) -> u64 {
        let config = &self.encoder.config;
        let rows = self.sequences.items() * self.sequences.tokens;
        let widths = 4 * config.d_model + 2 * config.d_ff + 2 * self.sequences.tokens;
        rows as u64 * config.d_model as u64 * widths as u64
    }

    pub fn maps_are_averaged(&self) -> bool {
        self.plan.grouping.maps_each < self.plan.heads
    }

    /// Whether the user's layer 0 has two norms of its own with equal weights, as it does before training.
    pub fn has_twin_norms(&self) -> bool {
        let weights_of = |norm: &str| {
            let slots = self.encoder.parts.layout.slots.iter().filter(|slot| slot.name.starts_with(norm));
            slots.flat_map(|slot| self.encoder.weights.read(slot)).collect::<Vec<f32>>()
        };
        let has_two = self.plan.reading.layer.values().any(|role| role == "feed_forward_norm.weight");
        has_two && weights_of("layers.0.attention_norm.") == weights_of("layers.0.feed_forward_norm.")
    }

    /// The forms of mistakes that could change this variant's numbers, in the catalogue's order.
    pub fn forms(&self, variant: Variant) -> Vec<Form> {
        let config = variant.options().over(self.encoder.config.clone());
        let circumstances = Circumstances { config: &config, ..self.circumstances() };
        let can_be_tried = |form: &Form| form.entry().can_explain_files || !self.input_was_saved;
        let swapped_axes = self.swapped_axes().form;
        let forms = Form::all().filter(can_be_tried).filter(|form| circumstances.lack(form.needs()).is_none());
        // Swapped axes change the shapes, so they are a way to read the input, and a plan's to make.
        forms.filter(|&form| form != swapped_axes).collect()
    }

    pub fn circumstances(&self) -> Circumstances<'_> {
        let Sequences { tokens, ref lengths, .. } = self.sequences;
        Circumstances { config: &self.encoder.config, input: self.plan.input, tokens, lengths, has_mask: self.has_mask }
    }

    pub fn swapped_axes(&self) -> Mistake {
        let form = Form::all().find(|form| form.switches(&self.encoder.config).input.axes_swapped);
        Mistake { form: form.expect("the catalogue has that mistake"), layers: 0..self.layers() }
    }

    /// The mistakes that this way of reading the input already makes.
    pub fn own_mistakes(&self) -> Vec<Mistake> {
        Vec::from_iter((self.plan.axes == Axes::Mixed).then(|| self.swapped_axes()))
    }
}

impl SinesFirst {
    pub const ALL: [Self; 2] = [Self::WithPapersRates, Self::WithWholeRange];

    pub fn table(self, places: usize, width: usize) -> Matrix {
        let half = (width / 2).max(1);
        let last_step = match self {
            Self::WithPapersRates => half,
            Self::WithWholeRange => (half - 1).max(1),
        };
        Matrix::from_fn(places, width, |place, col| {
            let rate = f64::from(PAPERS_BASE).powf(-((col % half) as f64) / last_step as f64);
            let angle = place as f64 * rate;
            let wave = if col < half { angle.sin() } else { angle.cos() };
            wave as f32
        })
    }
}
