//! From the best fit to evidence: which causes it takes, where, and which others would have done as well.

use std::ops::Range;

use super::distance::MapDistance;
use super::mend::refine;
use super::mistakes::{Mistake, Trial};
use super::replay::{Fit, Replay, is_tie};
use super::rows::{Queries, is_followed};
use crate::config::Cause;
use crate::diagnosis::catalogue::Form;
use crate::diagnosis::evidence::{Evidence, Fact, Suspects};
use crate::diagnosis::finding::Rule;
use crate::diagnosis::replayed::{Agreement, Extent, PlacedMistake, Replayed, Step};
use crate::error::Result;
use crate::kernel::larger;

/// The rows of padding count as reproduced within this distance. They only break ties.
const PADDING_TOLERANCE: f32 = 0.05;

/// How far the weights give the saved numbers, and what it takes.
#[derive(Debug)]
pub struct Reproduction {
    pub fit: Fit,
    /// The earliest first.
    pub named: Vec<Named>,
    /// `None` if not even the first step agrees.
    pub agreement: Option<Agreement>,
    /// The first step that does not agree.
    pub left: Option<Step>,
    layers: usize,
}

#[derive(Debug, PartialEq)]
pub struct Named {
    pub form: Form,
    /// The layers that make it.
    pub layers: Range<usize>,
    /// Other causes that give the same numbers.
    pub alternatives: Vec<Cause>,
}

impl Reproduction {
    /// Leaves `replay` at the trial that it settles on.
    pub async fn of(replay: &mut Replay<'_>, mut fit: Fit) -> Result<Self> {
        if fit.is_whole() {
            fit = refine(replay, fit).await?;
        }
        let mut named = Vec::new();
        // The mistakes of a trial that fails at once have shown nothing.
        if fit.reach > 0 {
            for index in 0..fit.trial.mistakes.len() {
                named.push(name_mistake(replay, &mut fit, index).await?);
            }
        }
        named.sort_by_key(|named| (!named.form.acts_on_input(), named.layers.start));
        replay.switch_to(&fit.trial)?;

        let agreeing = &replay.steps[..fit.reach.min(compared_steps(replay, &fit.trial).len())];
        let has_output = agreeing.contains(&Step::Output);
        let first_layer = replay.setting.plan.grouping.first_layer;
        let agreement = (fit.reach > 0).then(|| Agreement {
            layers: first_layer..first_layer + agreeing.len() - usize::from(has_output),
            has_output,
            distance: fit.distances[..fit.reach].iter().copied().fold(0.0, larger),
        });
        let left = (!fit.is_whole()).then(|| replay.steps[fit.reach]);
        Ok(Self { fit, named, agreement, left, layers: replay.setting.layers() })
    }

    pub fn placed(&self, named: &Named) -> PlacedMistake {
        let last_agreeing = self.agreement.as_ref().map(|agreement| agreement.layers.end);
        let was_followed_to_the_end = self.left.is_none() && last_agreeing == Some(self.layers);
        let is_open_ended = named.layers.end == self.layers && named.layers.len() > 1;
        let extent = match (is_open_ended, was_followed_to_the_end) {
            _ if named.form.acts_on_input() => Extent::Input,
            (true, true) if named.layers.start == 0 => Extent::EveryLayer,
            (true, false) => Extent::FirstIn(named.layers.start),
            _ => Extent::Layers(named.layers.clone()),
        };
        PlacedMistake { form: named.form, extent }
    }

    /// For one of its mistakes. The `opening` says why one was sought.
    pub fn evidence(&self, named: &Named, opening: Replayed) -> Evidence {
        let others = self.named.iter().filter(|&other| other != named).map(|other| self.placed(other)).collect();
        let agreement = self.agreement.clone().unwrap_or_default();
        let reproduced = Replayed::Reproduced { mistake: self.placed(named), others, agreement };
        let evidence =
            Evidence::replayed(Rule::Mismatch, named.layers.start, opening).stating(Fact::Replayed(reproduced));
        evidence.blaming(Suspects::named(named.form.bug.into(), &named.alternatives))
    }
}

/// The steps at which some item is still followed.
fn compared_steps(replay: &Replay, trial: &Trial) -> Vec<Step> {
    let setting = replay.setting;
    let has_item = |step: &Step| {
        let layers_run = setting.layers_before(*step);
        (0..setting.sequences.items()).any(|item| is_followed(setting, replay.saved, trial, item, layers_run))
    };
    replay.steps.iter().copied().filter(has_item).collect()
}

/// Tries every other cause in the place of one mistake, and leaves the best of them in `best`.
async fn name_mistake(replay: &mut Replay<'_>, best: &mut Fit, index: usize) -> Result<Named> {
    let setting = replay.setting;
    let mistake = best.trial.mistakes[index].clone();
    let mut ties = vec![best.clone()];
    for form in setting.forms(best.trial.variant) {
        let substitute = Mistake { form, ..mistake.clone() };
        let mut others = best.trial.mistakes.iter().filter(|&other| *other != mistake);
        let is_taken =
            form == mistake.form || others.any(|other| !other.can_go_with(&substitute, &setting.encoder.config));
        let fits_its_layers = !form.acts_on_input() || mistake.layers == (0..setting.layers());
        if is_taken || !fits_its_layers || setting.own_mistakes().contains(&mistake) {
            continue;
        }
        let mut trial = best.trial.clone();
        trial.mistakes[index].form = form;
        let fit = replay.fit(trial).await?;
        if is_tie(&fit, best, replay) {
            ties.push(fit);
        }
    }
    let rivals = ties.clone();
    ties.retain(|fit| rivals.iter().all(|rival| rival.reach != fit.reach || is_tie(fit, rival, replay)));
    if ties.len() > 1 {
        let mut with_padding = Vec::new();
        for fit in &ties {
            if padding_agrees(replay, fit)? {
                with_padding.push(fit.clone());
            }
        }
        if !with_padding.is_empty() {
            ties = with_padding;
        }
    }

    let order = setting.forms(best.trial.variant);
    ties.sort_by_key(|fit| order.iter().position(|&form| form == fit.trial.mistakes[index].form));
    if let Some(first) = ties.first() {
        *best = first.clone();
    }
    let mistake = &best.trial.mistakes[index];
    let mut alternatives: Vec<Cause> = ties.iter().map(|fit| fit.trial.mistakes[index].form.bug.into()).collect();
    alternatives.retain(|&cause| cause != mistake.form.bug.into());
    alternatives.sort();
    alternatives.dedup();
    Ok(Named { form: mistake.form, layers: mistake.first_layer()..mistake.layers.end, alternatives })
}

fn padding_agrees(replay: &mut Replay, fit: &Fit) -> Result<bool> {
    replay.switch_to(&fit.trial)?;
    let mut total = MapDistance::default();
    for index in 0..fit.reach {
        let Step::Maps(layer) = replay.steps[index] else { continue };
        let rows = replay.rows_of(layer);
        for (item, head) in rows.maps() {
            total.add(rows.distance(item, head, Queries::All).of_padding_rows);
        }
    }
    Ok(total.value() < PADDING_TOLERANCE)
}
