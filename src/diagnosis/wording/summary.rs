//! The verdict in words.

use super::coverage;
use super::phrases::{Context, number};
use crate::diagnosis::coverage::Topic;
use crate::diagnosis::finding::{Finding, Rule, Severity};
use crate::diagnosis::rules::saturation::LEAST_TOKENS;
use crate::diagnosis::summary::{Caveat, Spread, Summary};
use crate::language::{count, joined, t, tn};
use crate::trace::measured::Measured;

/// `findings` are ranked.
pub fn headline(findings: &[Finding], untested: &[Topic]) -> String {
    match findings.first().filter(|first| first.is_fault()) {
        None if untested.is_empty() => t("No fault found").to_owned(),
        None => t!("No fault found; {untested} not tested", untested = coverage::topics(untested)),
        Some(first) if first.cause.is_some() && !first.alternatives.is_empty() => {
            t!("{title}, or a mistake with the same effect", title = first.title())
        }
        Some(first) => first.title().to_owned(),
    }
}

/// The headline and the verdict on a function whose attention could not be seen.
pub fn without_maps(findings: &[Finding], untested: &[Topic]) -> (String, String) {
    let has_fault = findings.first().is_some_and(Finding::is_fault);
    let headline =
        if has_fault { headline(findings, &[]) } else { t("No law is broken, but no maps were seen").to_owned() };
    let mut sentences = vec![t("No maps were seen, so only inputs and outputs were tested.").to_owned()];
    sentences.extend(coverage::not_tested(untested));
    (headline, joined(&sentences))
}

/// The same on a model beside its reference.
pub fn of_comparison(findings: &[Finding], capture: &Measured, lacks_padding: bool) -> (String, String) {
    let steps = count::steps(capture.agreeing_steps);
    let within = number(capture.largest_error.into());
    match findings.first().filter(|first| first.is_fault()) {
        Some(first) if first.rule == Rule::Differs => (
            first.message.trim_end_matches(['.', '。']).to_owned(),
            t!("That is the first difference, after {steps} with none. Nothing after it was compared.", steps),
        ),
        Some(_) => (headline(findings, &[]), t!("No difference was found in {steps}.", steps)),
        None => (
            if lacks_padding {
                t("Agrees with the reference; padding masks not tested")
            } else {
                t("Agrees with the reference")
            }
            .to_owned(),
            t!(
                "On this input, each of {steps} gives the reference's numbers, to within {within} of their size.",
                steps,
                within
            ),
        ),
    }
}

/// From the verdict on each. That of the run is given only if it has a fault.
pub fn on_file_and_run(file: &str, run: Option<&str>) -> String {
    match run {
        Some(run) => joined([t!("Your attention file: {file}", file), t!("The model's run here: {run}", run)]),
        None => t!("Your attention file: {file}", file),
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
            return t("No row was judged, because every query is marked as padding.").to_owned();
        }
        let mut sentences = vec![self.on_rows(), self.on_sparsity()];
        sentences.extend(coverage::not_tested(self.untested));
        joined(&sentences)
    }

    pub fn on_rows(&self) -> String {
        let Some(fault) = self.fault else { return t("Rows are valid.").to_owned() };
        let place = fault.layer.map(|layer| Context::default().place(fault.site, Some(layer)));
        let (faulty, all) = (self.summary.faulty_rows, self.summary.judged_rows);
        let is_error = fault.severity == Severity::Error;
        let statement = match (faulty, place) {
            (0, None) if is_error => t!("There is an error"),
            (0, Some(place)) if is_error => t!("There is an error in {place}", place),
            (0, None) if self.rows_fall_short => t!("There is a warning"),
            (0, Some(place)) if self.rows_fall_short => t!("There is a warning in {place}", place),
            (0, None) => t!("Rows are valid, but there is a warning"),
            (0, Some(place)) => t!("Rows are valid, but there is a warning in {place}", place),
            (_, None) => tn!("{faulty} of {all} rows is faulty", "{faulty} of {all} rows are faulty", faulty, all),
            (_, Some(place)) => tn!(
                "{faulty} of {all} rows is faulty in {place}",
                "{faulty} of {all} rows are faulty, first in {place}",
                faulty,
                all,
                place
            ),
        };
        if self.with_title {
            t!("{statement}: “{title}”.", title = fault.title(), statement)
        } else {
            t!("{statement}.", statement)
        }
    }

    fn on_sparsity(&self) -> String {
        let summary = self.summary;
        let Some(spread) = summary.spread() else {
            return match summary.counted_rows {
                0 => t!("Sparsity cannot be judged until the rows are valid."),
                _ => t!("Sparsity cannot be judged with only one key to attend to."),
            };
        };
        let (keys, on_keys) = if summary.kinds > 1 {
            // The kinds have different keys, so that their mean number would say nothing.
            (t!("{typical:.1} keys", typical = spread.typical), t!("That counts every kind of attention together."))
        } else if spread.flat < (0.95 * spread.keys).min(spread.keys - 0.1) {
            (spread.to_string(), t!("Rows differ in length, so flat would be {flat:.1}.", flat = spread.flat))
        } else {
            (spread.to_string(), String::new())
        };
        let (sparse, heads) = (summary.sparse_heads, count::heads(summary.heads));
        let measured = match (sparse, self.fault) {
            (0, _) => tn!(
                "Not sparse: 0 of {all} head is sparse, and a query typically spreads over {keys}.",
                "Not sparse: 0 of {all} heads are sparse, and a query typically spreads over {keys}.",
                all = summary.heads,
                keys
            ),
            // "In layer 0. 3 of 24" would read as one number.
            (_, Some(_)) if !self.with_title => tn!(
                "In all, {sparse} of {heads} is sparse, and a query typically spreads over {keys}.",
                "In all, {sparse} of {heads} are sparse, and a query typically spreads over {keys}.",
                sparse,
                heads,
                keys
            ),
            _ => tn!(
                "{sparse} of {heads} is sparse, and a query typically spreads over {keys}.",
                "{sparse} of {heads} are sparse, and a query typically spreads over {keys}.",
                sparse,
                heads,
                keys
            ),
        };
        joined([measured, on_keys, self.caveat.map_or(String::new(), in_words)])
    }
}

pub(super) fn in_words(caveat: Caveat) -> String {
    match caveat {
        Caveat::OversizedScores => {
            t("One-hot rows from oversized scores are not the sparsity that training gives.").into()
        }
        Caveat::KeysHiddenByMistake => {
            t("The mask hides keys by mistake, which makes rows look sparser than they are.").into()
        }
        Caveat::TooShortToTell => {
            t!(
                "Many rows are one-hot, and it takes {least_tokens} tokens to tell whether the softmax is saturated.",
                least_tokens = LEAST_TOKENS
            )
        }
        Caveat::NotSharpenedByTraining => t("Training has not sharpened it.").into(),
        Caveat::Untrained => t("That is normal before training.").into(),
    }
}

/// "5.1 of 16 keys"
impl std::fmt::Display for Spread {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let decimals = usize::from(self.keys.fract() != 0.0);
        let keys = format!("{:.decimals$}", self.keys);
        formatter.write_str(&t!("{typical:.1} of {keys} keys", typical = self.typical, keys))
    }
}
