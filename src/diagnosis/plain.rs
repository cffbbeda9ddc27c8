//! A report as plain text, for a terminal.

use super::finding::{Finding, Level};
use super::report::Report;
use crate::language::t;

const WIDTH: usize = 100;
/// So many of the lines that led to a fault are printed.
const CALLERS: usize = 3;

pub fn report_as_text(report: &Report) -> String {
    let mut text = answer_as_text(report.level, &report.headline(), &report.verdict, &report.findings);

    if !report.design.is_empty() {
        text += &format!("\n{}\n{}\n", t("As built:"), textwrap::indent(&report.design, "  "));
    }

    let checked: Vec<&str> = report.checked.iter().map(|rule| rule.name()).collect();
    text += "\n";
    text += &wrap(
        &t!("Checked: {checked}. Passing them does not prove a model correct.", checked = checked.join(", ")),
        "",
    );
    if !report.unchecked.is_empty() {
        text += &wrap(t("Not checked:"), "");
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
        text += &line(&t!("in {module}", module = printable(module)));
    }
    if let Some(source) = &finding.source {
        text += &line(&t!("at {file}:{line}", file = printable(&source.file), line = source.line));
        if !source.code.is_empty() {
            text += &format!("     {}\n", printable(&source.code));
        }
    }
    for caller in finding.stack.iter().rev().skip(1).take(CALLERS) {
        text += &line(&t!("from {file}:{line}", file = printable(&caller.file), line = caller.line));
    }
    text += &wrap(&finding.message, "  ");
    text += &wrap(&finding.advice, "  ");
    if let Some(code) = &finding.code {
        text += &line(&t!("typically wrong: {code}", code = code.wrong));
        text += &line(&t!("right:           {code}", code = code.right));
    }
    text
}

fn line(text: &str) -> String {
    format!("  {text}\n")
}

/// Names come from users' files, and a control character among them could command the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Breaks a paragraph into lines, each after `indent`.
pub fn wrap(paragraph: &str, indent: &str) -> String {
    // Ids and the names of tensors stay whole, so that they can be searched for.
    let options = crate::language::line_breaking(WIDTH).break_words(false);
    textwrap::fill(printable(paragraph).trim(), options.initial_indent(indent).subsequent_indent(indent)) + "\n"
}
