//! The report, for an issue tracker or a lab notebook.

use crate::diagnosis::{Finding, HeadStats, Verdict, catalogue};
use crate::language::{joined, t};

/// What a report holds.
pub struct Document<'a> {
    pub verdict: &'a Verdict,
    /// What the run was: a heading and its text for each line.
    pub about: &'a [(String, String)],
    pub size: &'a str,
    /// Those of the first item, of so many.
    pub tokens: &'a [String],
    pub items: usize,
    /// By layer, then by head.
    pub heads: &'a [Vec<HeadStats>],
}

/// Keeps text from being read as markup, HTML or a link.
fn escape(text: &str) -> String {
    let escaped = |char: char| match char {
        '<' => "&lt;".to_owned(),
        '>' => "&gt;".to_owned(),
        '&' => "&amp;".to_owned(),
        '\n' | '\r' => " ".to_owned(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' | '@' => format!("\\{char}"),
        _ => char.to_string(),
    };
    text.chars().map(escaped).collect()
}

pub fn markdown(document: &Document) -> String {
    let Verdict { level, headline, detail, findings, .. } = document.verdict;
    let mut text = heading("#", t("Attention report")).trim_start().to_owned();
    text += &t!(
        "**{headline}** ({level}). {detail}",
        headline = escape(headline),
        level = level.title(),
        detail = escape(detail)
    );
    text += "\n\n";
    for (name, line) in document.about {
        text += &named_line(name, &escape(line));
    }
    text += &named_line(t("Shape"), &t!("{size}. Indices count from 0.", size = document.size));
    if !document.tokens.is_empty() {
        let name = if document.items > 1 { t("Tokens of item 0") } else { t("Tokens") };
        text += &named_line(name, &escape(&document.tokens.join(" ")));
    }

    text += &heading("##", t("Findings"));
    for finding in findings {
        text += &finding_entry(finding);
    }
    if findings.is_empty() {
        text += &format!("{}\n", t("None."));
    }
    text += &checks(document.verdict);
    text + &heads_table(document.heads)
}

fn heading(marks: &str, title: &str) -> String {
    format!("\n{marks} {title}\n\n")
}

fn bullet(depth: usize, text: &str) -> String {
    format!("{}- {text}\n", "  ".repeat(depth))
}

fn named_line(name: &str, text: &str) -> String {
    bullet(0, &t!("**{name}:** {text}", name, text))
}

fn finding_entry(finding: &Finding) -> String {
    let Finding { rule, severity, .. } = finding;
    let text = escape(&joined([&finding.message, &finding.advice]));
    let mut text = bullet(
        0,
        &t!(
            "**{title}** ({severity}, `{rule}`). {text}",
            title = escape(finding.title()),
            severity = severity.title(),
            rule,
            text
        ),
    );
    if let Some(module) = &finding.module {
        text += &bullet(1, &t!("Module: {module}", module = escape(module)));
    }
    if let Some(source) = &finding.source {
        text += &bullet(
            1,
            &t!(
                "Line {line} of {file}: {code}",
                line = source.line,
                file = escape(&source.file),
                code = escape(&source.code)
            ),
        );
    }
    for &cause in finding.cause.iter().chain(&finding.alternatives) {
        let entry = catalogue::entry(cause);
        let title = escape(entry.title.text());
        let is_named = finding.cause == Some(cause);
        text += &bullet(
            1,
            &if is_named {
                t!("Cause: {title} (`{cause}`)", title, cause)
            } else {
                t!("Possible cause: {title} (`{cause}`)", title, cause)
            },
        );
        // The finding's own lines fit its model.
        let own = finding.code.as_ref().filter(|_| is_named);
        let (wrong, right) = own.map_or((entry.wrong, entry.right), |code| (&code.wrong, &code.right));
        text += &bullet(2, &t!("Wrong: `{wrong}`", wrong));
        text += &bullet(2, &t!("Right: `{right}`", right));
    }
    text
}

fn checks(verdict: &Verdict) -> String {
    let checked: Vec<String> = verdict.checked.iter().map(|rule| format!("{} (`{rule}`)", rule.title())).collect();
    let mut text = format!("\n{}\n", t!("Checked: {rules}.", rules = checked.join("; ")));
    if !verdict.unchecked.is_empty() {
        text += &heading("##", t("Not checked"));
    }
    for unchecked in &verdict.unchecked {
        text += &format!("- {} (`{}`): {}\n", unchecked.rule.title(), unchecked.rule, escape(&unchecked.reason));
    }
    text
}

fn heads_table(layers: &[Vec<HeadStats>]) -> String {
    let mut text = heading("##", t("Heads"));
    text += t("| Layer | Head | Label | Normalised entropy | Effective keys | Mean maximum | Mean distance |");
    text += "\n| ---: | ---: | --- | ---: | ---: | ---: | ---: |\n";
    for (layer, heads) in layers.iter().enumerate() {
        for (head, stats) in heads.iter().enumerate() {
            let name = stats.label.title();
            let label = stats
                .sink
                .as_ref()
                .map_or(name.to_owned(), |token| t!("{name} on {token}", token = escape(token), name));
            let distance = stats.mean_distance.map_or(String::new(), |distance| format!("{distance:.1}"));
            text += &format!(
                "| {layer} | {head} | {label} | {:.3} | {:.1} | {:.3} | {distance} |\n",
                stats.entropy, stats.effective_keys, stats.mean_max
            );
        }
    }
    text
}
