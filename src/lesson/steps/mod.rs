//! One token's way through one layer.
//!
//! Every number comes from the model's own forward pass, which [`Replay`] runs again as far as the layer. Every
//! equation is chosen by the same switches that the pass reads, so under a planted bug it is the wrong one that ran.

mod block;
mod export;
mod heads;
mod input;
mod layout;
mod numbers;
mod replay;
mod scores;
mod step;

use serde::{Deserialize, Serialize};

pub use replay::Replay;
pub use step::{Column, Rows, Step, Table, Vector};

use crate::config::{Bug, LayerSpec};
use crate::diagnosis::catalogue::{self, Circumstances, Remedy};
use crate::error::{Result, ensure};
use crate::figure::label;
use crate::kernel::Matrix;
use crate::language::t;
use crate::model::{Activations, Block};
use crate::nn::wiring::LayerWiring;
use crate::trace::{Record, RunOptions, SiteKind, Trace};

/// The id of the first step.
pub const INPUT: &str = "input";
/// The id of the step that has the whole way from q and k to the weights in one table.
pub const SOFTMAX: &str = "softmax";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StepsSpec {
    pub layer: usize,
    pub head: usize,
    pub item: usize,
    /// The token that is followed.
    pub query: usize,
    /// The key for which the arithmetic is spelled out.
    pub key: usize,
    /// The id of the step that is open. If the layer has no such step, the first is.
    pub step: String,
}

#[derive(Debug)]
pub struct Steps {
    pub spec: StepsSpec,
    /// The label of the token that is followed.
    pub token: String,
    pub steps: Vec<Step>,
    /// Set if a bug is planted, and no step here is marked.
    pub elsewhere: Option<Elsewhere>,
    /// The planted bug's title, and how to mend it in this model.
    pub planted: Option<(&'static str, Remedy)>,
}

/// Why a planted bug marks none of a layer's steps.
#[derive(Debug, Clone, PartialEq)]
pub struct Elsewhere {
    pub bug: Bug,
    pub reason: String,
    /// The layer where it does act.
    pub layer: Option<usize>,
}

/// All that the steps are read from.
struct Scene<'a> {
    trace: &'a Trace,
    record: &'a Record,
    replay: &'a Replay,
    kept: &'a Activations,
    block: &'a Block,
    layer: &'a LayerSpec,
    wiring: &'a LayerWiring,
    spec: &'a StepsSpec,
    bug: Option<Bug>,
}

impl Steps {
    /// `replay` must have finished the spec's layer. `options` are those of the run.
    pub fn new(trace: &Trace, replay: &Replay, options: &RunOptions, spec: &StepsSpec) -> Result<Self> {
        let record = replay::record_of(trace)?;
        trace.check(spec.layer, spec.head, spec.item)?;
        let site = trace.site(spec.layer);
        ensure!(spec.query < site.shape.queries, InvalidInput, "There is no query {query}.", query = spec.query);
        let spec = StepsSpec { key: spec.key.min(site.shape.keys - 1), ..spec.clone() };

        let block = &record.encoder.parts.blocks[spec.layer];
        let wiring = &record.wiring.layers[spec.layer];
        let kept = replay.activations(spec.layer)?;
        let scene =
            Scene { trace, record, replay, kept, block, layer: &block.spec, wiring, spec: &spec, bug: options.bug };
        let mut steps = scene.steps()?;
        let elsewhere = options.bug.and_then(|bug| scene.mark(&mut steps, bug, options.bug_layer));
        let token = label(&site.queries_of(spec.item)[spec.query]);
        let entry = options.bug.map(catalogue::entry);
        let planted = entry.map(|entry| (entry.title.text(), entry.remedy(Some(&record.encoder.config))));
        Ok(Self { spec, token, steps, elsewhere, planted })
    }

    /// The place of the step that is open.
    pub fn open_place(&self) -> usize {
        let wanted = self.steps.iter().position(|step| step.id == self.spec.step);
        let marked = self.steps.iter().position(|step| step.bug.is_some() && self.spec.step == layout::MARKED);
        wanted.or(marked).unwrap_or(0)
    }

    pub fn open(&self) -> &Step {
        &self.steps[self.open_place()]
    }
}

impl Scene<'_> {
    /// Marks the steps in which a bug acts, or says why there are none.
    fn mark(&self, steps: &mut [Step], bug: Bug, planted_in: Option<usize>) -> Option<Elsewhere> {
        let entry = catalogue::entry(bug);
        let elsewhere = |reason: &str, layer| Some(Elsewhere { bug, reason: reason.to_owned(), layer });
        if self.trace.kind() != SiteKind::SelfAttention {
            return elsewhere(
                t("It is in the encoder. The decoder is correct, and reads what the encoder made."),
                None,
            );
        }
        if let Some(need) = Circumstances::of(&self.record.encoder.config, self.record.input()).lack(entry.needs) {
            return elsewhere(&t!("It needs {what}, so every step is as it should be.", what = need.what), None);
        }
        if let Some(layer) = planted_in.filter(|&layer| entry.fits_one_layer() && layer != self.spec.layer) {
            return elsewhere(&t!("It is in layer {layer} alone.", layer), Some(layer));
        }
        let is_first = self.spec.layer == 0;
        if self.spec.layer < entry.first_layer {
            let next = planted_in.is_none().then_some(entry.first_layer);
            return elsewhere(t("In this layer it is no mistake, so it acts only in later ones."), next);
        }

        // Where positions act in the layers alone, a mistake in them leaves the input as it is.
        let changes_input = self.record.wiring.has_positions() || self.adds_positions();
        let acts_on_input = entry.fits_one_layer() || (is_first && changes_input);
        for step in steps.iter_mut().filter(|step| entry.steps.contains(&step.id.as_str())) {
            let is_spared = (step.id == INPUT && !acts_on_input) || (step.id == "final-norm" && planted_in.is_some());
            step.bug = (!is_spared).then_some(bug);
            if self.record.encoder.config.causal && entry.only_lets_padding_through {
                step.note(t(
                    "The bug is in the padding mask alone. The causal mask is right, and hides the padding too.",
                ));
            }
        }
        if steps.iter().any(|step| step.bug.is_some()) {
            None
        } else if is_first {
            elsewhere(t("This run lacks what it acts on, so every step is as it should be."), None)
        } else {
            elsewhere(t("It acts on the input, before layer 0."), Some(0))
        }
    }

    /// The followed token's row of a [batch · tokens, width] matrix.
    fn row<'m>(&self, matrix: &'m Matrix) -> &'m [f32] {
        matrix.row(self.spec.item * self.tokens() + self.spec.query)
    }

    fn tokens(&self) -> usize {
        self.record.batch.sequences.tokens
    }

    fn items(&self) -> usize {
        self.record.batch.sequences.items()
    }

    fn is_cross(&self) -> bool {
        self.trace.kind() == SiteKind::Cross
    }

    /// The shape of a tensor that has one vector for each token.
    fn shape_by_token(&self, name: &'static str, width: usize) -> step::Shape {
        vec![("batch", self.items()), ("tokens", self.tokens()), (name, width)]
    }

    fn state_shape(&self) -> step::Shape {
        self.shape_by_token("d_{model}", self.layer.d_model)
    }

    fn query_labels(&self) -> Vec<String> {
        self.trace.site(self.spec.layer).queries_of(self.spec.item).iter().map(label).collect()
    }

    fn key_labels(&self) -> Vec<String> {
        self.trace.site(self.spec.layer).keys_of(self.spec.item).iter().map(label).collect()
    }
}
