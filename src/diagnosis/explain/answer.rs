//! From a search's result to the answer: the evidence that it gives, beside that of the maps themselves.

use super::plans::Planner;
use super::{nan, notes};
use crate::checkpoint::Checkpoint;
use crate::config::{Activation, Config, NormStyle, Positions};
use crate::diagnosis::catalogue::{Form, InputKind};
use crate::diagnosis::coverage::Topic;
use crate::diagnosis::evidence::{Evidence, Strength};
use crate::diagnosis::finding::{Finding, Level, Rule, Severity};
use crate::diagnosis::observation::Observation;
use crate::diagnosis::replayed::{Design, Leftover, Note, Replayed, Step, Table};
use crate::diagnosis::rules::{remarks, saturation};
use crate::diagnosis::search::naming::{Named, Reproduction};
use crate::diagnosis::search::replay::{Fit, Replay};
use crate::diagnosis::search::setting::Axes;
use crate::diagnosis::search::variants::Choice;
use crate::diagnosis::wording::{self, Context};
use crate::diagnosis::{examine, resolve};
use crate::error::Result;
use crate::model::positions::PAPERS_BASE;
use crate::trace::{Remark, Trace};

pub struct Answer {
    pub agrees: bool,
    pub level: Level,
    pub headline: String,
    pub verdict: String,
    pub findings: Vec<Finding>,
}

/// What a search has shown, and what it has not.
pub struct FitResult {
    /// The encoder that comes nearest, without its mistakes.
    config: Config,
    input: InputKind,
    input_is_finite: bool,
    /// `None` if NaN kept the code from being judged.
    pub reproduction: Option<Reproduction>,
    pub leftover: Option<Leftover>,
    pub notes: Vec<Note>,
    /// Whether a tenth of the fitted eps would not fit as well, and neither would ten times it.
    eps_is_settled: bool,
    /// What needs no sentence of a reproduction's.
    evidence: Vec<Evidence>,
}

impl FitResult {
    /// `replay` is at the trial that comes nearest.
    pub fn new(replay: &mut Replay, evidence: Option<Evidence>) -> Self {
        Self {
            config: replay.config().clone(),
            input: replay.setting.plan.input,
            input_is_finite: replay.input_is_finite(),
            reproduction: None,
            leftover: None,
            notes: Vec::new(),
            eps_is_settled: false,
            evidence: Vec::from_iter(evidence),
        }
    }

    /// `fits` are the best of a search, the best first.
    pub async fn of(replay: &mut Replay<'_>, fits: &[Fit], planner: &Planner<'_>, is_noisy: bool) -> Result<Self> {
        let mut reproduction = Reproduction::of(replay, fits[0].clone()).await?;
        let best = reproduction.fit.clone();
        let mut shown = Self::new(replay, None);
        if best.is_whole() && best.trial.mistakes.is_empty() && replay.saved.has_nan() {
            let in_input = nan::hides_the_code(replay).filter(|_| !shown.input_is_finite);
            shown.evidence.push(in_input.unwrap_or_else(nan::comes_from_the_weights));
            return Ok(shown);
        }
        shown.notes.extend(planner.padding_was_moved.then_some(Note::PaddingMoved));
        if best.reach > 0 {
            shown.add_axes(replay, planner, &mut reproduction);
            shown.notes.extend(notes::saved_table(replay.setting, best.trial.variant, planner).map(Note::SavedTable));
            shown.notes.extend(notes::readings(replay, &best, planner, is_noisy));
        }
        match reproduction.left {
            Some(step) => shown.leftover = Some(leftover(replay, step, &reproduction, fits)?),
            None if reproduction.named.is_empty() => shown.add_blind_spots(replay, &best, planner).await?,
            None => {}
        }
        shown.reproduction = Some(reproduction);
        Ok(shown)
    }

    /// The same numbers are right for [tokens, batch, …] and wrong for [batch, tokens, …].
    fn add_axes(&mut self, replay: &Replay, planner: &Planner, reproduction: &mut Reproduction) {
        let setting = replay.setting;
        if setting.plan.axes != Axes::TokensFirst {
            return;
        }
        let (items, tokens) = (setting.sequences.items(), setting.sequences.tokens);
        let is_swap = |remark: &Remark| matches!(remark, Remark::TokensNumberTheBatch { .. });
        let has_mask = planner.mask_fits_input || replay.saved.trace.remarks.iter().any(is_swap);
        let mask_tells = has_mask && items != tokens && planner.turned_lengths().is_none();
        // Nobody has two tokens.
        if mask_tells || (tokens <= 2 && items > tokens) {
            let swap = setting.swapped_axes();
            reproduction.named.insert(0, Named { form: swap.form, layers: swap.layers, alternatives: Vec::new() });
        } else {
            let rule = if tokens > items { Rule::Fitted } else { Rule::FitInDoubt };
            let seen = Observation::ReadTokensFirst { tokens, items };
            self.evidence.push(Evidence::new(rule, Strength::Reproduced, None).observing(seen));
        }
    }

    async fn add_blind_spots(&mut self, replay: &mut Replay<'_>, best: &Fit, planner: &Planner<'_>) -> Result<()> {
        let undetermined: Vec<&str> = notes::undetermined(replay, best).await?.into_iter().map(Choice::name).collect();
        self.eps_is_settled = notes::eps_is_settled(replay, best).await?;
        let mut invisible = notes::invisible(replay, best).await?;
        // Then no input would show a mistake in the positions, and the table has a warning of its own.
        if self.notes.contains(&Note::SavedTable(Table::EqualRows)) {
            invisible.retain(|form| !form.acts_on_input());
        }
        self.notes.extend((!undetermined.is_empty()).then_some(Note::Undetermined(undetermined)));
        self.notes.extend((!invisible.is_empty()).then_some(Note::Invisible(invisible)));
        self.notes.extend(notes::gaps(replay.setting, planner));
        Ok(())
    }

    pub fn agrees(&self) -> bool {
        self.reproduction.as_ref().is_some_and(|found| found.left.is_none() && found.named.is_empty())
    }

    /// Whether anything that agrees comes after a feed-forward network.
    pub fn has_compared_feed_forward(&self) -> bool {
        let agreement = self.reproduction.as_ref().and_then(|found| found.agreement.as_ref());
        agreement.is_some_and(|agreement| agreement.has_output || agreement.layers.end > 1)
    }

    /// `reference` is the run of the encoder that was `fitted` to the `attention`.
    pub fn answer(mut self, attention: &Trace, fitted: &Checkpoint, reference: Option<&Trace>) -> Answer {
        // Tensors outside the layers act before the first maps, or after the last.
        let is_at_an_end = |leftover: &Leftover| leftover.before.is_none() || leftover.step == Step::Output;
        if let Some(leftover) = self.leftover.as_mut().filter(|left| is_at_an_end(left) && left.score_factor.is_none())
        {
            leftover.unused.clone_from(&fitted.unused);
        }
        let mut evidence = self.evidence_of_replay(reference);
        let names = fitted.unused_in_layers.clone();
        let unused = (!names.is_empty()).then(|| remarks::of_remark(&Remark::UnusedWeights { names }));
        evidence.extend(unused.map(|evidence| Evidence { strength: Strength::Reproduced, ..evidence }));
        evidence.extend(examine::evidence(attention, Some(self.input_is_finite)));

        let findings = resolve::findings(evidence, Context { config: Some(&self.config), ..Context::of(attention) });
        let (headline, verdict) = self.sentences(&findings);
        Answer { agrees: self.agrees(), level: resolve::level(&findings), headline, verdict, findings }
    }

    fn evidence_of_replay(&self, reference: Option<&Trace>) -> Vec<Evidence> {
        let mut evidence = self.evidence.clone();
        let Some(reproduction) = &self.reproduction else { return evidence };
        evidence.extend(reproduction.named.iter().map(|named| reproduction.evidence(named, Replayed::NoDesignFits)));
        if let Some(leftover) = &self.leftover {
            let layer = if let Step::Maps(layer) = leftover.step { layer } else { self.config.layers - 1 };
            evidence.push(Evidence::replayed(Rule::Mismatch, layer, Replayed::Leftover(Box::new(leftover.clone()))));
        }
        let notes = self.notes.iter().filter_map(|note| Some((self.rule_of(note)?, Replayed::Note(note.clone()))));
        evidence.extend(notes.map(|(rule, note)| Evidence::replayed(rule, None, note)));

        // Where the weights give the maps, what the maps alone suggested is settled. So is how they are sorted.
        let mut settled: Vec<Rule> =
            Rule::ALL.iter().copied().filter(|rule| rule.severity() != Severity::Note).collect();
        settled.extend([Rule::OneHot, Rule::AxesAssumed]);
        let until_layer =
            reproduction.left.and_then(|step| if let Step::Maps(layer) = step { Some(layer) } else { None });
        let agreement = Evidence::new(Rule::Fitted, Strength::Reproduced, None).explaining(&settled);
        evidence.push(Evidence { until_layer, ..agreement });

        // The run that gives those maps has the states that tell why they are one-hot.
        let saturation =
            reference.filter(|_| reproduction.named.is_empty()).and_then(|run| saturation::find(run.view()));
        let saturation = saturation.filter(|found| until_layer.is_none() || found.layer < until_layer);
        evidence.extend(saturation.map(|found| Evidence { strength: Strength::Reproduced, ..found }));
        evidence
    }

    /// `None` for a note that is no news.
    fn rule_of(&self, note: &Note) -> Option<Rule> {
        // If not even a missing scale shows, the maps say nearly nothing about the code.
        let is_unscaled = |form: &Form| form.switches(&self.config).layer.scale == Some(1.0);
        match note {
            Note::SavedTable(Table::Sinusoids { base: PAPERS_BASE }) => None,
            Note::SavedTable(Table::EqualRows) => Some(Rule::NoPositions),
            Note::SavedTable(Table::OtherFormula) => Some(Rule::FitInDoubt),
            Note::SavedTable(_) => self.agrees().then_some(Rule::Fitted),
            Note::Invisible(forms) if forms.iter().any(is_unscaled) => Some(Rule::FitInDoubt),
            Note::OutputBeforeFinalNorm | Note::Scatter | Note::AgreesWithOtherOptions(_) | Note::LargeEps { .. } => {
                Some(Rule::FitInDoubt)
            }
            _ => Some(Rule::Fitted),
        }
    }

    /// The headline and the verdict.
    fn sentences(&self, findings: &[Finding]) -> (String, String) {
        let first = findings.first().filter(|first| first.is_fault());
        let agreement = self.reproduction.as_ref().and_then(|found| found.agreement.as_ref());
        if let Some(agreement) = agreement.filter(|_| self.agrees()) {
            return wording::replays::matches(&self.design(), agreement, &self.untested(), first);
        }
        let Some(first) = first else { return Default::default() };
        let placed = self.reproduction.as_ref().filter(|_| first.alternatives.is_empty()).and_then(|found| {
            let named = found.named.iter().find(|named| Some(named.form.bug.into()) == first.cause)?;
            Some(found.placed(named))
        });
        let headline = match (placed, &self.leftover) {
            (Some(mistake), _) => wording::replays::mistake_headline(&mistake),
            (None, Some(leftover)) if first.rule == Rule::Mismatch && first.cause.is_none() => {
                wording::replays::leftover_headline(leftover)
            }
            _ => wording::summary::headline(findings, &[]),
        };
        (headline, first.message.clone())
    }

    /// Only what the numbers have settled.
    fn design(&self) -> Design {
        let config = &self.config;
        let is_open = |choice: Choice| {
            self.notes.iter().any(|note| matches!(note, Note::Undetermined(open) if open.contains(&choice.name())))
        };
        let activation = match config.activation {
            _ if !self.has_compared_feed_forward() => None,
            settled if !is_open(Choice::Activation) => Some(settled),
            Activation::Gelu | Activation::GeluTanh => Some(Activation::Gelu),
            _ => None,
        };
        Design {
            is_causal: config.causal,
            norm: Some(config.norm).filter(|_| !is_open(Choice::Norm)),
            has_rms_norm: config.norm_style == NormStyle::Rms && !is_open(Choice::NormStyle),
            eps: self.eps_is_settled.then_some(config.eps),
            is_rotary: config.positions.is_rotary() && !is_open(Choice::Positions),
            activation,
            is_gelu_open: is_open(Choice::Activation),
            is_gated: config.architecture.gated,
            heads: config.heads,
        }
    }

    fn untested(&self) -> Vec<Topic> {
        let brings_own_positions = self.input != InputKind::Ids && self.config.positions == Positions::None;
        let skips_table = self.input == InputKind::States && !self.config.has_positions_in_layers();
        let mut topics = Vec::from_iter((brings_own_positions || skips_table).then_some(Topic::Positions));
        topics.extend(self.notes.iter().filter_map(|note| match note {
            Note::NoPadding | Note::PaddingGuessed => Some(Topic::PaddingMasks),
            Note::SavedTable(Table::Other) => Some(Topic::Positions),
            Note::SomeLayers { .. } => Some(Topic::OtherLayers),
            Note::NoOutput | Note::OutputNotCompared(_) => Some(Topic::Output),
            _ => None,
        }));
        topics.sort();
        topics
    }
}

/// Looks into the step that nothing gets past.
fn leftover(replay: &mut Replay, step: Step, reproduction: &Reproduction, rivals: &[Fit]) -> Result<Leftover> {
    let best = &reproduction.fit;
    let allowed = replay.allowed(best.reach, best.distances[..best.reach].last().copied());
    let mut leftover = Leftover {
        step,
        distance: best.misfit(),
        allowed,
        before: reproduction.agreement.clone(),
        follows_mistakes: !reproduction.named.is_empty(),
        agreeing_heads: Vec::new(),
        agreeing_items: Vec::new(),
        score_factor: None,
        unused: Vec::new(),
        trials: replay.budget.trials.get(),
        was_cut_short: replay.budget.was_cut_short.get(),
    };
    let Step::Maps(layer) = step else { return Ok(leftover) };
    for rival in rivals {
        replay.switch_to(&rival.trial)?;
        leftover.score_factor = leftover.score_factor.or(replay.rows_of(layer).inspect().trend.factor());
    }
    replay.switch_to(&best.trial)?;
    let inspection = replay.rows_of(layer).inspect();
    leftover.distance = inspection.distance();
    leftover.agreeing_heads = inspection.agreeing(|row| row.head, allowed);
    leftover.agreeing_items = inspection.agreeing(|row| row.item, allowed);
    Ok(leftover)
}
