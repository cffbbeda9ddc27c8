//! One answer from everything that the page knows: attention, comparison and training.

use serde::{Deserialize, Serialize};

use super::compare::Compared;
use super::evidence::Evidence;
use super::finding::{Finding, Level, Rule, Severity, Unchecked};
use super::replayed::Replayed;
use super::report::Examination;
use super::resolve;
use super::wording::{self, Context};
use crate::trace::Trace;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub level: Level,
    /// A few words that name the first fault.
    pub headline: String,
    pub detail: String,
    pub findings: Vec<Finding>,
    /// Of the maps that are judged.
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
        let sentences: Vec<String> = [on_comparison, on_training, Some(on_maps)].into_iter().flatten().collect();

        let judged = &file.as_ref().unwrap_or(examination).report;
        Self {
            level: resolve::level(&findings),
            headline: if first.is_some() { wording::summary::headline(&findings, &[]) } else { judged.headline() },
            detail: sentences.join(" "),
            findings,
            checked: judged.checked.clone(),
            unchecked: judged.unchecked.clone(),
        }
    }

    /// The fault that the headline names.
    pub fn first(&self) -> Option<&Finding> {
        self.findings.first().filter(|first| first.is_fault())
    }
}
