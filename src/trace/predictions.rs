//! What a model answers: its task head, read at one place of a run's output.

use serde::{Deserialize, Serialize};

use super::rerun::{Decoder, Stack};
use super::{Record, Trace, check_item};
use crate::config::{Output, Pooling, Scoring, TaskKind};
use crate::error::{Result, ensure, fail};
use crate::input::Tokenizer;
use crate::kernel::{Matrix, larger};
use crate::language::t;
use crate::model::{Batch, Encoder, pool};

/// Which answers to give.
///
/// Later releases may add fields, so end a literal with `..Default::default()`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "js", derive(tsify::Tsify))]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct PredictionOptions {
    /// The position whose logits are read. Left out, it is the first mask token, or a language model's last token.
    /// A classifier of whole sequences takes none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<usize>,
    /// How many answers to give, at most. Left out, five.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top: Option<usize>,
    /// The item of the batch.
    pub item: usize,
}

/// One answer of a model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "js", derive(tsify::Tsify))]
#[non_exhaustive]
pub struct Prediction {
    /// A token's id, or a class's.
    pub id: u32,
    pub label: String,
    /// The softmax of the logits. With only one logit, or where several labels may apply, each logit's sigmoid.
    pub probability: f32,
    pub logit: f32,
}

pub const USUAL_TOP: usize = 5;

/// What the answers of a run need besides its record.
#[derive(Debug)]
pub struct Given {
    pub tokenizer: Tokenizer,
    /// The batch before any planted bug rearranged it.
    pub batch: Batch,
}

/// A task head and the place where it reads, which can be applied to the output of any run of the same batch.
#[derive(Debug, Clone)]
pub struct Readout {
    encoder: Encoder,
    tokenizer: Tokenizer,
    pub kind: TaskKind,
    pub scoring: Scoring,
    /// The position that is read, unless the whole sequence is.
    pub token: Option<usize>,
    /// The rows of the output that are read.
    rows: Vec<usize>,
}

impl Encoder {
    /// What its task head answers, and what the logits mean. A model that was trained here tags each token.
    pub(crate) fn task(&self) -> Result<(TaskKind, Scoring)> {
        let config = &self.config;
        if let Some(task) = &config.architecture.task {
            return Ok((task.kind, task.scoring));
        }
        if self.parts.readout.is_some() {
            return Ok((TaskKind::TokenClass, Scoring::Softmax));
        }
        let has_decoder = config.architecture.decoder.as_ref().is_some_and(|decoder| decoder.output != Output::Absent);
        if config.left_out.task_head.is_none() && (has_decoder || config.architecture.is_decoder) {
            return Ok((TaskKind::NextToken, Scoring::Softmax));
        }
        match &config.left_out.task_head {
            Some(reason) => {
                fail!(Unsupported, "This model has no task head, so it gives no answers: {reason}.", reason)
            }
            None => fail!(Unsupported, "This model has no task head, so it gives no answers."),
        }
    }
}

impl Trace {
    /// The model's best answers, the most probable first.
    pub fn predictions(&self, options: &PredictionOptions) -> Result<Vec<Prediction>> {
        let top = options.top.unwrap_or(USUAL_TOP);
        ensure!(top > 0, InvalidConfig, "top must be at least 1.");
        let readout = self.readout(options.item, options.token)?;
        let logits = readout.logits(self.answer_states()?);
        readout.check(&logits)?;
        Ok(readout.best(&logits, top))
    }

    /// The part of the run that gives the answers and what it was given, if the model has any.
    pub(crate) fn answering(&self) -> Result<(&Record, &Given)> {
        self.record_for(t("A prediction"))?.encoder.task()?;
        let part = self.last_part();
        let record = part.record_for(t("A prediction"))?;
        let is_unfinished = record.encoder.config.architecture.decoder.is_some();
        ensure!(!is_unfinished, InvalidInput, "The answers are the decoder's, and it was given no tokens to run on.");
        let Some(given) = part.given() else {
            fail!(Unsupported, "This run has no task head, so it gives no answers.")
        };
        Ok((record, given))
    }

    /// The states that the task head reads, for the whole batch.
    pub(crate) fn answer_states(&self) -> Result<&Matrix> {
        Ok(&self.answering()?.0.state)
    }

    /// The same with no head silenced and no bug planted, which takes a run. `None` if this is such a run.
    pub(crate) fn untouched_states(&self) -> Option<Matrix> {
        let record = self.record()?;
        let stack = Stack::untouched(record.encoder.clone(), self.given()?.batch.clone());
        let is_untouched = stack.wiring == record.wiring;
        if is_untouched && !self.last_part().record()?.silences_heads() {
            return None;
        }
        let output = if is_untouched { record.state.clone() } else { stack.output() };
        Some(match Decoder::of(self) {
            Some(decoder) => decoder.after(&output, &stack.wiring).output(),
            None => output,
        })
    }

    /// The labels of an item's tokens that have an answer of their own.
    pub(crate) fn readable_tokens(&self, item: usize) -> Result<Vec<String>> {
        let (record, given) = self.answering()?;
        let (kind, _) = record.encoder.task()?;
        let count = if kind.reads_one_token() { given.batch.sequences.lengths[item] } else { 0 };
        let site = self.last_part().site(0);
        let label = |position: usize| match record.wiring.input.axes_swapped {
            true => site.queries_of(position)[item].text.clone(),
            false => site.queries_of(item)[position].text.clone(),
        };
        Ok((0..count).map(label).collect())
    }

    pub(crate) fn readout(&self, item: usize, token: Option<usize>) -> Result<Readout> {
        let (record, given) = self.answering()?;
        given.readout(&record.encoder, item, token, record.wiring.input.axes_swapped)
    }
}

impl Given {
    /// `None` for a model that has no answers.
    pub fn for_answers(encoder: &Encoder, tokenizer: &Tokenizer, batch: &Batch) -> Option<Box<Self>> {
        encoder.task().ok()?;
        Some(Box::new(Self { tokenizer: tokenizer.clone(), batch: batch.clone() }))
    }

    /// With `axes_swapped`, the output's rows are token after token, and not item after item.
    pub fn readout(&self, encoder: &Encoder, item: usize, token: Option<usize>, axes_swapped: bool) -> Result<Readout> {
        let (kind, scoring) = encoder.task()?;
        let sequences = &self.batch.sequences;
        let items = sequences.items();
        check_item(item, items)?;
        let length = sequences.lengths[item];
        ensure!(length > 0, InvalidInput, "Item {item} is all padding, so it has no answer.", item);

        let positions = match (kind, token) {
            (TaskKind::SequenceClass(_), Some(_)) => {
                fail!(InvalidInput, "This model classifies the whole input, so it takes no token.")
            }
            (TaskKind::SequenceClass(Pooling::Last), None) => 0..self.length_before_padding_ids(encoder, item),
            (TaskKind::SequenceClass(_), None) => 0..length,
            (_, Some(token)) => {
                let last = length - 1;
                ensure!(
                    token <= last,
                    InvalidInput,
                    "There is no token {token}: the real ones run from 0 to {last}.",
                    token,
                    last
                );
                token..token + 1
            }
            (TaskKind::NextToken, None) => length - 1..length,
            (TaskKind::MaskedWord, None) => {
                let mask = self.first_mask(item, encoder.config.max_tokens)?;
                mask..mask + 1
            }
            (TaskKind::TokenClass, None) => {
                fail!(InvalidInput, "This model has an answer for each token. Say which, with token.")
            }
        };
        let token = kind.reads_one_token().then_some(positions.start);
        let row_of = |position| if axes_swapped { position * items + item } else { item * sequences.tokens + position };
        let rows = positions.map(row_of).collect();
        Ok(Readout { encoder: encoder.clone(), tokenizer: self.tokenizer.clone(), kind, scoring, token, rows })
    }

    /// An item's real ids. Empty unless it is all text.
    fn ids(&self, item: usize) -> &[u32] {
        match self.batch.media {
            Some(_) => &[],
            None => &self.batch.ids[self.batch.sequences.real(item)],
        }
    }

    /// transformers passes over the padding's id at the end, whatever the mask says.
    fn length_before_padding_ids(&self, encoder: &Encoder, item: usize) -> usize {
        let ids = self.ids(item);
        if ids.is_empty() {
            return self.batch.sequences.lengths[item];
        }
        let last = ids.iter().rposition(|&id| Some(id) != encoder.config.inputs.text.padding_id);
        last.unwrap_or(0) + 1
    }

    fn first_mask(&self, item: usize, max_tokens: usize) -> Result<usize> {
        let Some((name, mask_id)) = self.tokenizer.mask() else {
            fail!(InvalidInput, "This model's mask token is not known. Choose the token to read.")
        };
        match self.ids(item).iter().position(|&id| id == mask_id) {
            Some(position) => Ok(position),
            None if self.batch.sequences.lengths[item] >= max_tokens => fail!(
                InvalidInput,
                "There is no {name} among the first {max_tokens} tokens, and this model reads no more. Shorten the text.",
                name,
                max_tokens
            ),
            None => {
                fail!(InvalidInput, "Put {name} in the text for the model to fill in, or choose a token to read.", name)
            }
        }
    }
}

impl Readout {
    /// `output` is the encoder's, for the whole batch.
    pub fn logits(&self, output: &Matrix) -> Vec<f32> {
        self.logits_of_each(std::slice::from_ref(output)).data
    }

    /// A row for each of several runs' outputs.
    pub fn logits_of_each(&self, outputs: &[Matrix]) -> Matrix {
        let values: Vec<f32> = outputs.iter().flat_map(|output| self.state(output)).collect();
        let states = Matrix::new(outputs.len(), values.len() / outputs.len(), values);
        let Encoder { parts, weights, .. } = &self.encoder;
        match (&parts.task, &parts.readout) {
            (Some(head), _) => head.logits(states, weights),
            (None, Some(readout)) => readout.forward(&states, weights),
            (None, None) => self.encoder.next_token_logits(&states).expect("only a model with answers has a readout"),
        }
    }

    /// What the task head is given.
    fn state(&self, output: &Matrix) -> Vec<f32> {
        let states: Vec<&[f32]> = self.rows.iter().map(|&row| output.row(row)).collect();
        match self.kind {
            TaskKind::SequenceClass(pooling) => pool(pooling, &states),
            _ => states[0].to_vec(),
        }
    }

    /// Refuses logits that have no probabilities.
    pub fn check(&self, logits: &[f32]) -> Result<()> {
        let is_finite = logits.iter().all(|logit| logit.is_finite());
        ensure!(is_finite, InvalidInput, "The model's output holds NaN or infinity here, so it has no answer.");
        if self.scoring == Scoring::Regression {
            let values: Vec<String> = logits.iter().take(USUAL_TOP).map(|value| format!("{value:.4}")).collect();
            let more = if logits.len() > USUAL_TOP { ", …" } else { "" };
            let values = values.join(", ");
            fail!(
                Unsupported,
                "This model predicts numbers, which have no probabilities. Here it gives {values}{more}.",
                values,
                more
            );
        }
        Ok(())
    }

    pub fn probabilities(&self, logits: &[f32]) -> Vec<f32> {
        if self.scoring == Scoring::Sigmoid {
            return logits.iter().map(|logit| 1.0 / (1.0 + (-logit).exp())).collect();
        }
        // A vocabulary has too many terms to add up in f32.
        let largest = logits.iter().copied().fold(f32::NEG_INFINITY, larger);
        let weights: Vec<f32> = logits.iter().map(|logit| (logit - largest).exp()).collect();
        let sum: f64 = weights.iter().copied().map(f64::from).sum();
        weights.iter().map(|weight| weight / sum as f32).collect()
    }

    /// The `top` answers with the largest logits. Of equal ones, the lower id is first.
    pub fn best(&self, logits: &[f32], top: usize) -> Vec<Prediction> {
        let probabilities = self.probabilities(logits);
        let mut ids: Vec<usize> = (0..logits.len()).collect();
        let best_first = |a: &usize, b: &usize| logits[*b].total_cmp(&logits[*a]).then(a.cmp(b));
        if top < ids.len() {
            ids.select_nth_unstable_by(top, best_first);
            ids.truncate(top);
        }
        ids.sort_unstable_by(best_first);
        let prediction = |id: usize| Prediction {
            id: id as u32,
            label: self.label(id),
            probability: probabilities[id],
            logit: logits[id],
        };
        ids.into_iter().map(prediction).collect()
    }

    fn label(&self, id: usize) -> String {
        let class = self.encoder.config.architecture.task.as_ref().and_then(|task| task.labels.get(id));
        class.cloned().unwrap_or_else(|| self.tokenizer.answer_label(id as u32))
    }
}
