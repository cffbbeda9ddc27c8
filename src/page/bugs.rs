//! What is done to a model on purpose: a planted bug, and silenced heads.

use serde::{Deserialize, Serialize};

use super::selection::toggle;
use super::{HeadId, Reference, Shown, State};
use crate::config::{Bug, Cause, DecoderConfig};
use crate::diagnosis::catalogue::{self, Circumstances, InputKind, Need};
use crate::diagnosis::{Finding, Rule};
use crate::language::t;
use crate::trace::{RunOptions, SiteKind};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Interventions {
    pub bug: Option<Bug>,
    /// `None` plants it in all layers.
    pub bug_layer: Option<usize>,
    pub silenced: Vec<HeadId>,
    /// Likewise in a decoder's own attention, and in its cross-attention.
    pub silenced_decoder: Vec<HeadId>,
    pub silenced_cross: Vec<HeadId>,
}

impl Interventions {
    pub(super) fn plant(&mut self, bug: Option<Bug>, layer: Option<usize>) {
        self.bug = bug;
        self.bug_layer = layer.filter(|_| bug.is_some_and(|bug| catalogue::entry(bug).fits_one_layer()));
    }

    /// The bug's layer in a model that has this many. It moves to the last one if the model has shrunk.
    pub fn layer_among(&self, layers: usize) -> Option<usize> {
        let fits_one_layer = catalogue::entry(self.bug?).fits_one_layer();
        Some(self.bug_layer.filter(|_| fits_one_layer)?.min(layers.saturating_sub(1)))
    }

    pub(super) fn restore_heads(&mut self) {
        *self = Self { bug: self.bug, bug_layer: self.bug_layer, ..Self::default() };
    }

    /// `size` is the encoder's layers and heads.
    pub(super) fn run_options(&self, size: (usize, usize), decoder: Option<&DecoderConfig>) -> RunOptions {
        let decoder_size = decoder.map_or((0, 0), |decoder| (decoder.layers, decoder.heads));
        RunOptions {
            ablate: within(&self.silenced, size),
            ablate_decoder: within(&self.silenced_decoder, decoder_size),
            ablate_cross: within(&self.silenced_cross, decoder_size),
            bug: self.bug,
            bug_layer: self.layer_among(size.0),
        }
    }
}

pub(super) fn needs_padding(bug: Option<Bug>) -> bool {
    let need = bug.and_then(|bug| catalogue::entry(bug).needs);
    need.is_some_and(catalogue::Need::is_met_by_padding)
}

/// Those of the heads that a stack of this size has, in order.
fn within(silenced: &[HeadId], (layers, heads): (usize, usize)) -> Vec<HeadId> {
    let mut kept = silenced.to_vec();
    kept.retain(|&(layer, head)| layer < layers && head < heads);
    kept.sort();
    kept.dedup();
    kept
}

impl State {
    /// The head is one of the grid that is shown.
    pub(super) fn toggle_silence(&mut self, head: HeadId) {
        if self.tabs.shows_attention_file() {
            return;
        }
        let shown = self.shown().filter(|shown| shown.plan.tab == self.tabs.in_view());
        let site = shown.map(|shown| shown.overview.site);
        let interventions = &mut self.tabs.work_mut().interventions;
        let silenced = match site {
            Some(SiteKind::Decoder) => &mut interventions.silenced_decoder,
            Some(SiteKind::Cross) => &mut interventions.silenced_cross,
            _ => &mut interventions.silenced,
        };
        toggle(silenced, head);
    }
}

/// What came of planting a bug. It is read from the findings, which were made without knowing of it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum BugOutcome {
    /// The run lacks what the bug would act on.
    Lacks(Need),
    /// It lets padding through, which the causal mask hides anyway.
    BehindCausalMask,
    /// A finding names it.
    Named,
    /// The run's own measurements do not name it. They may show one of its symptoms.
    NotNamed { symptom: Option<Rule> },
    /// Only the comparison names it.
    NamedByComparison,
    /// The run differs from the correct one, in a way that does not single it out.
    Differs,
    /// Every map is as in the correct run.
    ChangesNoMap,
}

impl BugOutcome {
    pub fn text(self) -> String {
        let text = match self {
            Self::Lacks(need) => return t!("It changes nothing here, since it needs {what}.", what = need.what),
            Self::NotNamed { symptom: Some(rule) } => {
                return t!(
                    "These measurements show a symptom, “{title}”, but cannot single out its cause. A comparison may.",
                    title = rule.title()
                );
            }
            Self::BehindCausalMask => t(
                "It changes nothing for real tokens here, since it is in the padding mask, and the causal mask hides the \
                 padding from them anyway.",
            ),
            Self::Named => t("Named from the measurements alone."),
            Self::NotNamed { symptom: None } => {
                t("These measurements cannot show it. A comparison can, if it changes a real token's attention.")
            }
            Self::NamedByComparison => t("The measurements alone cannot show it, but the comparison names it."),
            Self::Differs => t("The comparison finds where the maps differ, but cannot single out the cause."),
            Self::ChangesNoMap => {
                t("It changes no real token's attention here, so not even a comparison of maps can show it.")
            }
        };
        text.to_owned()
    }
}

/// Whether a finding gives this cause, alone or among those that fit equally well.
fn names(finding: &Finding, cause: Cause) -> bool {
    finding.cause.is_some_and(|named| named == cause || finding.alternatives.contains(&cause))
}

impl Shown {
    /// `None` if no bug is planted.
    pub fn bug_outcome(&self) -> Option<BugOutcome> {
        let options = &self.run()?.options;
        let bug = options.bug?;
        let entry = catalogue::entry(bug);
        let circumstances = self.circumstances()?;
        let is_too_early = options.bug_layer.is_some_and(|layer| layer < entry.first_layer);
        if let Some(need) = circumstances.lack(entry.needs).or(entry.needs.filter(|_| is_too_early)) {
            return Some(BugOutcome::Lacks(need));
        }
        // The model may have faults of its own, which say nothing of the bug.
        let mut faults = self.overview.report.findings.iter().filter(|finding| finding.is_fault());
        if faults.clone().any(|finding| names(finding, bug.into())) {
            return Some(BugOutcome::Named);
        }
        let symptom = faults.find(|finding| {
            finding.cause.is_none() && finding.layer >= options.bug_layer && entry.explains.contains(&finding.rule)
        });
        if circumstances.config.causal && symptom.is_none() && entry.only_lets_padding_through {
            return Some(BugOutcome::BehindCausalMask);
        }
        Some(match &self.overview.comparison {
            Some(Ok(comparison)) if self.plan.reference == Reference::Correct => {
                match comparison.findings.iter().find(|finding| finding.is_fault()) {
                    None => BugOutcome::ChangesNoMap,
                    Some(finding) if names(finding, bug.into()) => BugOutcome::NamedByComparison,
                    Some(_) => BugOutcome::Differs,
                }
            }
            _ => BugOutcome::NotNamed { symptom: symptom.map(|finding| finding.rule) },
        })
    }

    fn circumstances(&self) -> Option<Circumstances<'_>> {
        let overview = &self.overview;
        Some(Circumstances {
            config: &overview.model.as_ref()?.config,
            input: if overview.checks.is_some() { InputKind::States } else { InputKind::Ids },
            tokens: overview.tokens,
            lengths: &overview.lengths,
            has_mask: true,
        })
    }
}
