//! The answer to both halves of the usual advice: is every row valid, and is attention sparse?

use crate::diagnosis::{Finding, Rule, Severity};
use crate::limits::counted;
use crate::trace::Trace;
use crate::trace::flow::mean;
use crate::trace::stats::{HeadStats, Label, SPARSE};

impl Rule {
    /// The rule in a few plain words.
    pub fn title(self) -> &'static str {
        match self {
            Self::NonFinite => "NaN or infinity",
            Self::RawScores => "Scores, not weights",
            Self::AllOneRow => "All-one rows",
            Self::WrongAxis => "Softmax on the wrong axis",
            Self::Dropout => "Dropout left on",
            Self::ZeroRow => "All-zero rows",
            Self::RowSum => "Rows that do not sum to 1",
            Self::InvertedMask => "Inverted mask",
            Self::PaddingLeak => "Attention on padding",
            Self::FutureLeak => "Attention on later tokens",
            Self::Mismatch => "The two runs differ",
            Self::Saturated => "Saturated softmax",
            Self::Residual => "Residual connection lost",
            Self::NoPositions => "No positions",
            Self::GradientFlow => "Uneven gradient flow",
            Self::Diverged => "Training diverged",
            Self::LossStalled => "The loss is not falling",
            Self::Overfitting => "Overfitting",
            Self::Uniform => "Uniform attention",
            Self::IdenticalLayers => "Identical layers",
            Self::TokenCollapse => "Tokens collapse",
            Self::UnknownTokens => "Unknown tokens",
            Self::Truncated => "Text cut short",
            Self::AxesAssumed => "Axes assumed",
        }
    }
}

/// Two sentences: one on the rows, one on sparsity.
pub fn state(trace: &Trace, findings: &[Finding], heads: &[Vec<HeadStats>]) -> String {
    format!("{} {}", on_rows(trace, findings), on_sparsity(trace, findings, heads))
}

fn on_rows(trace: &Trace, findings: &[Finding]) -> String {
    let worst =
        findings.iter().min_by_key(|finding| finding.severity).filter(|finding| finding.severity != Severity::Note);
    let Some(worst) = worst else { return "Rows are valid.".to_owned() };
    let (first, rest) = worst.rule.title().split_at(1);
    let title = if worst.rule == Rule::NonFinite { format!("{first}{rest}") } else { first.to_lowercase() + rest };
    let cause = worst.layer.map_or(title.clone(), |layer| format!("{title}, in layer {layer}"));
    let rows = (0..trace.shape.layers).flat_map(|layer| trace.survey(layer)).flat_map(|head| &head.rows);
    let judged = rows.filter(|row| row.real || row.fault.is_some());
    match (judged.clone().filter(|row| row.fault.is_some()).count(), judged.count(), worst.severity) {
        (0, _, Severity::Error) => format!("There is an error: {cause}."),
        (0, ..) => format!("Rows are valid, but there is a warning: {cause}."),
        (1, all, _) => format!("1 of {all} rows is faulty: {cause}."),
        (faulty, all, _) => format!("{faulty} of {all} rows are faulty: {cause}."),
    }
}

fn on_sparsity(trace: &Trace, findings: &[Finding], heads: &[Vec<HeadStats>]) -> String {
    let surveys = (0..trace.shape.layers).flat_map(|layer| trace.survey(layer));
    let judged = heads.iter().flatten().zip(surveys.clone()).filter(|(_, survey)| survey.entropy().is_some());
    let mut spreads: Vec<f32> = judged.clone().map(|(head, _)| head.effective_keys).collect();
    spreads.sort_by(f32::total_cmp);
    let Some(typical) = spreads.get(spreads.len() / 2) else {
        let none_valid = heads.iter().flatten().all(|head| head.label == Label::Faulty);
        let reason = if none_valid { "until the rows are valid" } else { "with only one key to attend to" };
        return format!("Sparsity cannot be judged {reason}.");
    };
    let keys = mean(surveys.flat_map(|survey| survey.counted()).map(|row| row.allowed as f32)).unwrap_or(0.0);
    let keys = if keys.fract() == 0.0 { format!("{keys}") } else { format!("{keys:.1}") };
    let spread = format!("a query typically spreads over {typical:.1} of {keys} keys");
    let (sparse, all) =
        (judged.filter(|(head, _)| head.entropy < SPARSE).count(), trace.shape.layers * trace.shape.heads);
    let has = |rule| findings.iter().any(|finding| finding.rule == rule);
    let comment = match (has(Rule::Saturated), has(Rule::Uniform)) {
        (true, _) => " One-hot rows from oversized scores are not the sparsity that training gives.",
        (_, true) => " That is normal before training.",
        _ => "",
    };
    // A layer's number may end the sentence before, and "layer 0. 8 of 8" would read as a decimal.
    let alarmed = findings.iter().any(|finding| finding.severity != Severity::Note);
    let opening = match sparse {
        0 => "Not sparse: ",
        _ if alarmed => "In all, ",
        _ => "",
    };
    let verb = if all == 1 || sparse == 1 { "is" } else { "are" };
    format!("{opening}{sparse} of {} {verb} sparse, and {spread}.{comment}", counted(all, "head"))
}
