//! A report as plain text, for a terminal.

use super::finding::{Finding, Level};
use super::report::Report;

const WIDTH: usize = 100;
/// So many of the lines that led to a fault are printed.
const CALLERS: usize = 3;

pub fn report_as_text(report: &Report) -> String {
    let mut text = answer_as_text(report.level, &report.headline(), &report.verdict, &report.findings);

    if !report.design.is_empty() {
        text += &format!("\nAs built:\n{}\n", textwrap::indent(&report.design, "  "));
    }

    let checked: Vec<&str> = report.checked.iter().map(|rule| rule.name()).collect();
    text += "\n";
    text += &wrap(&format!("Checked: {}. Passing them does not prove a model correct.", checked.join(", ")), "");
    if !report.unchecked.is_empty() {
        text += "Not checked:\n";
    }
    for unchecked in &report.unchecked {
        text += &wrap(&format!("{}: {}", unchecked.rule, unchecked.reason), "  ");
    }
    text
}

/// The verdict, and then each finding after an empty line.
pub fn answer_as_text(level: Level, headline: &str, verdict: &str, findings: &[Finding]) -> String {
    let mut text = format!("{level}: {}\n", printable(headline));
    text += &wrap(verdict, "");
    text.extend(findings.iter().map(finding));
    text
}

fn finding(finding: &Finding) -> String {
    let id = finding.cause.map_or(finding.rule.name(), |cause| cause.name());
    let mut text = format!("\n{}[{id}]: {}\n", finding.severity, finding.title());
    if let Some(module) = &finding.module {
        text += &format!("  in {}\n", printable(module));
    }
    if let Some(source) = &finding.source {
        text += &format!("  at {}:{}\n", printable(&source.file), source.line);
        if !source.code.is_empty() {
            text += &format!("     {}\n", printable(&source.code));
        }
    }
    for caller in finding.stack.iter().rev().skip(1).take(CALLERS) {
        text += &format!("  from {}:{}\n", printable(&caller.file), caller.line);
    }
    text += &wrap(&finding.message, "  ");
    text += &wrap(&finding.advice, "  ");
    if let Some(code) = &finding.code {
        text += &format!("  typically wrong: {}\n  right:           {}\n", code.wrong, code.right);
    }
    text
}

/// Names come from users' files, and a control character among them could command the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Breaks a paragraph into lines, each after `indent`.
pub fn wrap(paragraph: &str, indent: &str) -> String {
    // Ids and the names of tensors stay whole, so that they can be searched for.
    let options = textwrap::Options::new(WIDTH).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(printable(paragraph).trim(), options.initial_indent(indent).subsequent_indent(indent)) + "\n"
}
