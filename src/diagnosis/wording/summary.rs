//! The verdict in words.

use crate::config::Cause;
use crate::diagnosis::rules::saturation::LEAST_TOKENS;
use crate::diagnosis::verdict::{Spread, Summary};
use crate::diagnosis::{Comparison, Finding, Level, Rule, Severity};
use crate::limits::counted;
use crate::trace::SiteKind;

pub fn headline(level: Level, first: Option<&Finding>) -> String {
    match (level, first) {
        (Level::Ok, _) => "No fault found".to_owned(),
        (_, Some(finding)) => finding.title().to_owned(),
        (_, None) => "Not compared".to_owned(),
    }
}

/// `on_attention` is a report's verdict.
pub fn detail(on_attention: &str, comparison: Option<&Result<Comparison, String>>, training: &[Finding]) -> String {
    let mut sentences = Vec::new();
    sentences.extend(comparison.map(|result| match result {
        Ok(comparison) => super::comparison::outcome(comparison),
        Err(reason) => reason.clone(),
    }));
    sentences.extend(training.iter().find(|finding| finding.is_fault()).map(|finding| finding.message.clone()));
    sentences.push(on_attention.to_owned());
    sentences.join(" ")
}

/// The fault that a report's verdict speaks of.
pub fn worst(findings: &[Finding]) -> Option<&Finding> {
    let first_with = |severity| findings.iter().find(|finding| finding.severity == severity);
    first_with(Severity::Error).or(first_with(Severity::Warning))
}

/// One sentence on the rows, and one on sparsity. Without `with_title` they leave the fault's title to a headline.
pub fn sentences(summary: &Summary, findings: &[Finding], with_title: bool) -> String {
    if summary.judged_rows == 0 {
        return "No row was judged, because every query is marked as padding.".to_owned();
    }
    let rows = on_rows(summary, findings, with_title);
    let sparsity = on_sparsity(summary, findings);
    // "In layer 0. 3 of 24" would read as one number.
    let numbers_meet = rows.trim_end_matches('.').ends_with(char::is_numeric) && sparsity.starts_with(char::is_numeric);
    let joint = if numbers_meet { " In all, " } else { " " };
    format!("{rows}{joint}{sparsity}")
}

fn on_rows(summary: &Summary, findings: &[Finding], with_title: bool) -> String {
    let Some(worst) = worst(findings) else {
        return "Rows are valid.".to_owned();
    };
    let site = match worst.site {
        SiteKind::SelfAttention => "",
        SiteKind::Decoder => "decoder ",
        SiteKind::Cross => "cross-attention ",
    };
    let place = worst.layer.map_or(String::new(), |layer| format!(" in {site}layer {layer}"));
    let fault = if with_title { format!("{place}: “{}”.", worst.title()) } else { format!("{place}.") };
    let all = summary.judged_rows;
    let rows_fall_short = findings.iter().any(|finding| matches!(finding.rule, Rule::PartialRows | Rule::NoRows));
    match (summary.faulty_rows, worst.severity) {
        (0, Severity::Error) => format!("There is an error{fault}"),
        (0, _) if rows_fall_short => format!("There is a warning{fault}"),
        (0, _) => format!("Rows are valid, but there is a warning{fault}"),
        (1, _) => format!("1 of {all} rows is faulty{fault}"),
        (faulty, _) if place.is_empty() => format!("{faulty} of {all} rows are faulty{fault}"),
        (faulty, _) => format!("{faulty} of {all} rows are faulty, first{fault}"),
    }
}

/// "5.1 of 16 keys"
impl std::fmt::Display for Spread {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let decimals = usize::from(self.keys.fract() != 0.0);
        write!(formatter, "{:.1} of {:.decimals$} keys", self.typical, self.keys)
    }
}

fn on_sparsity(summary: &Summary, findings: &[Finding]) -> String {
    let Some(spread) = summary.spread() else {
        let reason =
            if summary.counted_rows == 0 { "until the rows are valid" } else { "with only one key to attend to" };
        return format!("Sparsity cannot be judged {reason}.");
    };

    let has = |rule| findings.iter().any(|finding| finding.rule == rule);
    let is_surely_oversized =
        findings.iter().any(|finding| finding.rule == Rule::Saturated && finding.alternatives.is_empty());
    let is_plainly_uniform =
        findings.iter().any(|finding| finding.rule == Rule::Uniform && finding.alternatives.is_empty());
    let hides_real_keys = findings.iter().any(|finding| {
        matches!(finding.rule, Rule::InvertedMask | Rule::HiddenKeys) || finding.cause == Some(Cause::CausalFlipped)
    });
    let comment = if is_surely_oversized {
        " One-hot rows from oversized scores are not the sparsity that training gives."
    } else if hides_real_keys && summary.sparse_heads > 0 {
        " The mask hides keys by mistake, which makes rows look sparser than they are."
    } else if summary.may_be_saturated {
        &format!(" Many rows are one-hot, and it takes {LEAST_TOKENS} tokens to tell whether the softmax is saturated.")
    } else if has(Rule::Uniform) && summary.training_steps > 0 {
        " Training has not sharpened it."
    } else if is_plainly_uniform {
        " That is normal before training."
    } else {
        ""
    };

    let sparse = summary.sparse_heads;
    let opening = if sparse == 0 { "Not sparse: " } else { "" };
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
    format!("{opening}{sparse} of {heads} {verb} sparse, and a query typically spreads over {keys}.{comment}")
}
