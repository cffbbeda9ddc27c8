//! What the page is told of a model's answers.

use serde::{Deserialize, Serialize};

use super::current::Current;
use crate::config::{Scoring, TaskKind};
use crate::error::{Error, Result};
use crate::kernel::Matrix;
use crate::language::t;
use crate::trace::effects::Effects;
use crate::trace::predictions::{Readout, USUAL_TOP};

/// Tagging takes a pass through the task head for each token, so a longer text has only these first ones tagged.
const MOST_TAGS: usize = 512;

/// The best answers at one place, and what they were before any head was silenced or bug planted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Answers {
    /// `None` for a model that has no task head.
    pub task: Option<(TaskKind, Scoring)>,
    /// The model's mask token, if it fills in words.
    pub mask: Option<String>,
    /// The real tokens, any of which can be read. Empty if the answer is of the whole input.
    pub tokens: Vec<String>,
    /// The one that was read.
    pub token: Option<usize>,
    pub candidates: Vec<Candidate>,
    /// A token classifier's best class for each token.
    pub tags: Vec<Tag>,
    /// Why there are no candidates, or why they have no probability now.
    pub problem: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    pub id: u32,
    pub label: String,
    /// Absent if the run's output holds NaN.
    pub probability: Option<f32>,
    /// Absent if nothing was done to the model.
    pub untouched: Option<f32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tag {
    pub label: String,
    /// The untouched model's, if that is another.
    pub untouched: Option<String>,
}

impl Current {
    /// Without a `token` that the item has, the usual one is read.
    pub fn answers(&self, token: Option<usize>) -> Answers {
        let mut answers = Answers::default();
        if let Err(error) = self.fill_answers(&mut answers, token) {
            answers.problem = Some(error.to_string());
        }
        answers
    }

    /// What it has filled in by the time of an error is still shown.
    fn fill_answers(&self, answers: &mut Answers, token: Option<usize>) -> Result<()> {
        let trace = &self.traced.trace;
        let (record, given) = trace.answering()?;
        let (kind, scoring) = record.encoder.task()?;
        let item = self.given_item()?;
        answers.task = Some((kind, scoring));
        if kind == TaskKind::MaskedWord {
            answers.mask = given.tokenizer.mask().map(|(name, _)| name.to_owned());
        }
        answers.tokens = trace.readable_tokens(item)?;

        let output = trace.answer_states()?;
        let untouched = self.untouched_states();
        let readout = self.readout(item, token)?;
        answers.token = readout.token;
        answers.candidates = candidates(&readout, output, untouched);
        readout.check(&readout.logits(output))?;

        if kind == TaskKind::TokenClass {
            for token in 0..answers.tokens.len().min(MOST_TAGS) {
                answers.tags.push(tag(&trace.readout(item, Some(token))?, output, untouched));
            }
        }
        Ok(())
    }

    /// Each head's effect on the answer of the item in view, or its mean effect on those of all items.
    pub fn effects(&self, token: Option<usize>, all_items: bool) -> Result<Effects> {
        let trace = &self.traced.trace;
        let site = self.trace().kind();
        if !all_items {
            return trace.effects(site, vec![self.readout(self.given_item()?, token)?]);
        }
        let (_, given) = trace.answering()?;
        let mut readouts = Vec::new();
        for item in 0..given.batch.sequences.items() {
            let readout = self.readout(item, None);
            readouts.push(readout.map_err(|error| Error::InvalidInput(t!("Item {item}: {error}", item, error)))?);
        }
        trace.effects(site, readouts)
    }

    /// The item in view. A bug that swaps the axes shows more items than the model was given.
    fn given_item(&self) -> Result<usize> {
        let (_, given) = self.traced.trace.answering()?;
        Ok(self.item.min(given.batch.sequences.items() - 1))
    }

    fn untouched_states(&self) -> Option<&Matrix> {
        self.traced.untouched.get_or_init(|| self.traced.trace.untouched_states()).as_ref()
    }

    fn readout(&self, item: usize, token: Option<usize>) -> Result<Readout> {
        let trace = &self.traced.trace;
        let count = trace.readable_tokens(item)?.len();
        // After what a decoder wrote itself there is only its end token, so its first word says more.
        let first_writer = || self.traced.decoded(item)?.first_writer;
        let token = token.filter(|&token| token < count).or_else(first_writer).filter(|&token| token < count);
        let (record, _) = trace.answering()?;
        if token.is_some() || record.encoder.task()?.0 != TaskKind::TokenClass {
            return trace.readout(item, token);
        }
        // A tagger's class 0 usually means "nothing", so the first token with another is the one to look at.
        let states = self.untouched_states().unwrap_or(trace.answer_states()?);
        for token in 0..count.min(MOST_TAGS) {
            let readout = trace.readout(item, Some(token))?;
            if readout.best(&readout.logits(states), 1)[0].id != 0 {
                return Ok(readout);
            }
        }
        trace.readout(item, Some(0))
    }
}

/// The best answers now, and after them any that were among the best of the untouched model.
fn candidates(readout: &Readout, output: &Matrix, untouched: Option<&Matrix>) -> Vec<Candidate> {
    let usable_logits = |states: &Matrix| Some(readout.logits(states)).filter(|logits| readout.check(logits).is_ok());
    let now = usable_logits(output);
    let before = untouched.and_then(usable_logits);
    let probabilities = now.as_ref().map(|logits| readout.probabilities(logits));
    let probabilities_before = before.as_ref().map(|logits| readout.probabilities(logits));

    let mut candidates: Vec<Candidate> = Vec::new();
    for logits in now.iter().chain(&before) {
        for best in readout.best(logits, USUAL_TOP) {
            if candidates.iter().all(|candidate| candidate.id != best.id) {
                let among = |all: &Vec<f32>| all[best.id as usize];
                let probability = probabilities.as_ref().map(among);
                let untouched = probabilities_before.as_ref().map(among);
                candidates.push(Candidate { id: best.id, label: best.label, probability, untouched });
            }
        }
    }
    candidates
}

fn tag(readout: &Readout, output: &Matrix, untouched: Option<&Matrix>) -> Tag {
    let best_label = |states: &Matrix| {
        let logits = readout.logits(states);
        if readout.check(&logits).is_err() {
            return "NaN".to_owned();
        }
        let best = readout.best(&logits, 1).swap_remove(0);
        let is_denied = readout.scoring == Scoring::Sigmoid && best.probability < 0.5;
        if is_denied { t!("not {label}", label = best.label) } else { best.label }
    };
    let label = best_label(output);
    Tag { untouched: untouched.map(best_label).filter(|before| *before != label), label }
}
