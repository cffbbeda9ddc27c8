//! The verdict in words.

use super::coverage;
use super::phrases::{Context, number};
use crate::diagnosis::coverage::Topic;
use crate::diagnosis::finding::{Finding, Rule, Severity};
use crate::diagnosis::rules::saturation::LEAST_TOKENS;
use crate::diagnosis::summary::{Caveat, Spread, Summary};
use crate::limits::counted;
use crate::trace::measured::Measured;

/// `findings` are ranked.
pub fn headline(findings: &[Finding], untested: &[Topic]) -> String {
    match findings.first().filter(|first| first.is_fault()) {
        None if untested.is_empty() => "No fault found".to_owned(),
        None => format!("No fault found; {} not tested", coverage::topics(untested)),
        Some(first) if first.cause.is_some() && !first.alternatives.is_empty() => {
            format!("{}, or a mistake with the same effect", first.title())
        }
        Some(first) => first.title().to_owned(),
    }
}

/// The headline and the verdict on a function whose attention could not be seen.
pub fn without_maps(findings: &[Finding], untested: &[Topic]) -> (String, String) {
    let has_fault = findings.first().is_some_and(Finding::is_fault);
    let headline =
        if has_fault { headline(findings, &[]) } else { "No law is broken, but no maps were seen".to_owned() };
    let mut sentences = vec!["No maps were seen, so only inputs and outputs were tested.".to_owned()];
    sentences.extend(coverage::not_tested(untested));
    (headline, sentences.join(" "))
}

/// The same on a model beside its reference.
pub fn of_comparison(findings: &[Finding], capture: &Measured, lacks_padding: bool) -> (String, String) {
    let steps = counted(capture.agreeing_steps, "step");
    let within = number(capture.largest_error.into());
    match findings.first().filter(|first| first.is_fault()) {
        Some(first) if first.rule == Rule::Differs => (
            first.message.trim_end_matches('.').to_owned(),
            format!("That is the first difference, after {steps} with none. Nothing after it was compared."),
        ),
        Some(_) => (headline(findings, &[]), format!("No difference was found in {steps}.")),
        None => (
            format!("Agrees with the reference{}", if lacks_padding { "; padding masks not tested" } else { "" }),
            format!("On this input, each of {steps} gives the reference's numbers, to within {within} of their size."),
        ),
    }
}

/// From the verdict on each. That of the run is given only if it has a fault.
pub fn on_file_and_run(file: &str, run: Option<&str>) -> String {
    match run {
        Some(run) => format!("Your attention file: {file} The model's run here: {run}"),
        None => format!("Your attention file: {file}"),
    }
}

/// What a verdict says of one trace's maps.
pub struct OnMaps<'a> {
    pub summary: &'a Summary,
    pub fault: Option<&'a Finding>,
    pub with_title: bool,
    /// Whether the rows cannot be called valid, though none is faulty.
    pub rows_fall_short: bool,
    pub caveat: Option<Caveat>,
    pub untested: &'a [Topic],
}

impl OnMaps<'_> {
    pub fn sentences(&self) -> String {
        if self.summary.judged_rows == 0 {
            return "No row was judged, because every query is marked as padding.".to_owned();
        }
        let mut sentences = vec![self.on_rows(), self.on_sparsity()];
        sentences.extend(coverage::not_tested(self.untested));
        sentences.join(" ")
    }

    pub fn on_rows(&self) -> String {
        let Some(fault) = self.fault else { return "Rows are valid.".to_owned() };
        let place = fault.layer.map(|layer| format!(" in {}", Context::default().place(fault.site, Some(layer))));
        let title = if self.with_title { format!(": “{}”", fault.title()) } else { String::new() };
        let what = format!("{}{title}.", place.as_deref().unwrap_or_default());
        let all = self.summary.judged_rows;
        match (self.summary.faulty_rows, fault.severity) {
            (0, Severity::Error) => format!("There is an error{what}"),
            (0, _) if self.rows_fall_short => format!("There is a warning{what}"),
            (0, _) => format!("Rows are valid, but there is a warning{what}"),
            (1, _) => format!("1 of {all} rows is faulty{what}"),
            (faulty, _) if place.is_none() => format!("{faulty} of {all} rows are faulty{what}"),
            (faulty, _) => format!("{faulty} of {all} rows are faulty, first{what}"),
        }
    }

    fn on_sparsity(&self) -> String {
        let summary = self.summary;
        let Some(spread) = summary.spread() else {
            let reason =
                if summary.counted_rows == 0 { "until the rows are valid" } else { "with only one key to attend to" };
            return format!("Sparsity cannot be judged {reason}.");
        };
        let sparse = summary.sparse_heads;
        let opening = match (sparse, self.fault) {
            (0, _) => "Not sparse: ",
            // "In layer 0. 3 of 24" would read as one number.
            (_, Some(_)) if !self.with_title => "In all, ",
            _ => "",
        };
        let heads = counted(summary.heads, "head");
        let verb = if summary.heads == 1 || sparse == 1 { "is" } else { "are" };
        let keys = if summary.kinds > 1 {
            // The kinds have different keys, so that their mean number would say nothing.
            format!("{:.1} keys. That counts every kind of attention together", spread.typical)
        } else if spread.flat < (0.95 * spread.keys).min(spread.keys - 0.1) {
            format!("{spread}. Rows differ in length, so flat would be {:.1}", spread.flat)
        } else {
            spread.to_string()
        };
        let caveat = self.caveat.map_or(String::new(), |caveat| format!(" {}", in_words(caveat)));
        format!("{opening}{sparse} of {heads} {verb} sparse, and a query typically spreads over {keys}.{caveat}")
    }
}

pub(super) fn in_words(caveat: Caveat) -> String {
    match caveat {
        Caveat::OversizedScores => {
            "One-hot rows from oversized scores are not the sparsity that training gives.".into()
        }
        Caveat::KeysHiddenByMistake => {
            "The mask hides keys by mistake, which makes rows look sparser than they are.".into()
        }
        Caveat::TooShortToTell => {
            format!(
                "Many rows are one-hot, and it takes {LEAST_TOKENS} tokens to tell whether the softmax is saturated."
            )
        }
        Caveat::NotSharpenedByTraining => "Training has not sharpened it.".into(),
        Caveat::Untrained => "That is normal before training.".into(),
    }
}

/// "5.1 of 16 keys"
impl std::fmt::Display for Spread {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let decimals = usize::from(self.keys.fract() != 0.0);
        write!(formatter, "{:.1} of {:.decimals$} keys", self.typical, self.keys)
    }
}
