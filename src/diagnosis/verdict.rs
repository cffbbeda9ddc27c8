//! One answer from everything that the page knows: attention, comparison and training.

use serde::{Deserialize, Serialize};

use super::checklist::{self, ChecklistItem, Gradients};
use super::compare::Compared;
use super::evidence::Evidence;
use super::finding::{Finding, Level, Rule, Severity, Unchecked};
use super::replayed::Replayed;
use super::report::Examination;
use super::resolve;
use super::wording::{self, Context};
use crate::language::joined;
use crate::trace::Trace;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub level: Level,
    /// A few words that name the first fault.
    pub headline: String,
    pub detail: String,
    /// The same in two parts, without what the checklist says.
    pub beside_checklist: String,
    pub not_tested: Option<String>,
    pub findings: Vec<Finding>,
    /// These three are of the maps that are judged.
    pub checklist: Vec<ChecklistItem>,
    pub checked: Vec<Rule>,
    pub unchecked: Vec<Unchecked>,
}

/// What a verdict is drawn from.
pub struct Grounds<'a> {
    pub trace: &'a Trace,
    pub examination: &'a Examination,
    /// A comparison that could not be made holds the reason.
    pub comparison: Option<&'a Result<Compared, String>>,
    /// The user's file, if that is what a run is compared with. It is then the one to judge.
    pub file: Option<&'a Trace>,
    pub training: &'a [Finding],
}

impl Verdict {
    pub fn of(grounds: Grounds) -> Self {
        let Grounds { trace, examination, comparison, file, training } = grounds;
        let context = Context::of(trace);
        let of_comparison = match comparison {
            Some(Ok(compared)) => compared.evidence.clone(),
            Some(Err(reason)) => {
                vec![Evidence::replayed(Rule::NotCompared, None, Replayed::NotCompared(reason.clone()))]
            }
            None => Vec::new(),
        };
        let judged_trace = file.unwrap_or(trace);
        let file = file.map(Examination::of);
        let mut evidence = of_comparison;
        if let Some(file) = &file {
            evidence.extend(file.evidence.iter().map(|piece| Evidence { is_of_other_side: true, ..piece.clone() }));
        }
        let is_wanted = |piece: &&Evidence| file.is_none() || piece.rule.severity() != Severity::Note;
        evidence.extend(examination.evidence.iter().filter(is_wanted).cloned());

        let mut findings = resolve::findings(evidence, context);
        findings.extend_from_slice(training);
        resolve::rank(&mut findings);

        let first = findings.first().filter(|first| first.is_fault());
        let on_maps = match &file {
            None => examination.sentences(first),
            Some(file) => {
                let of_run = Some(&examination.report).filter(|report| report.level != Level::Ok);
                wording::summary::on_file_and_run(&file.report.verdict, of_run.map(|report| report.verdict.as_str()))
            }
        };
        let on_comparison = comparison.map(|result| match result {
            Ok(compared) => {
                wording::replays::outcome(&compared.comparison.findings, compared.comparison.half_precision)
            }
            Err(reason) => reason.clone(),
        });
        let on_training = training.first().map(|finding| finding.message.clone());
        let ending_in = |last: Option<String>| joined([&on_comparison, &on_training, &last].into_iter().flatten());
        let detail = ending_in(Some(on_maps));
        let (beside_checklist, not_tested) = match file {
            None => (ending_in(examination.fault_in_words(first)), examination.untested_in_words()),
            Some(_) => (detail.clone(), None),
        };

        let judged = file.as_ref().unwrap_or(examination);
        Self {
            level: resolve::level(&findings),
            headline: if first.is_some() {
                wording::summary::headline(&findings, &[])
            } else {
                judged.report.headline()
            },
            detail,
            beside_checklist,
            not_tested,
            checklist: checklist::of_run(judged_trace, judged, &findings),
            findings,
            checked: judged.report.checked.clone(),
            unchecked: judged.report.unchecked.clone(),
        }
    }

    /// A verdict that `explain` has reached already on these maps.
    pub fn of_explanation(
        trace: &Trace,
        examination: &Examination,
        answer: [String; 2],
        findings: Vec<Finding>,
    ) -> Self {
        let [headline, detail] = answer;
        Self {
            level: resolve::level(&findings),
            headline,
            beside_checklist: detail.clone(),
            not_tested: None,
            detail,
            checklist: checklist::of_run(trace, examination, &findings),
            findings,
            checked: examination.report.checked.clone(),
            unchecked: examination.report.unchecked.clone(),
        }
    }

    /// Completes the checklist. What the backward pass found counts like any other finding.
    pub fn with_gradients(mut self, gradients: Gradients) -> Self {
        if let Gradients::Measured { findings: found @ [_, ..], .. } = gradients {
            self.findings.extend_from_slice(found);
            resolve::rank(&mut self.findings);
            let level = resolve::level(&self.findings);
            if level != self.level {
                self.level = level;
                self.headline = wording::summary::headline(&self.findings, &[]);
            }
        }
        self.checklist.push(checklist::of_gradients(gradients, &self.findings));
        self
    }

    /// The fault that the headline names.
    pub fn first(&self) -> Option<&Finding> {
        self.findings.first().filter(|first| first.is_fault())
    }
}
