//! The report, for an issue tracker or a lab notebook.

use crate::diagnosis::{Finding, HeadStats, Verdict, catalogue};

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
    let mut text = format!("# Attention report\n\n**{}** ({level}). {}\n\n", escape(headline), escape(detail));
    for (heading, line) in document.about {
        text += &format!("- **{heading}:** {}\n", escape(line));
    }
    text += &format!("- **Shape:** {}. Indices count from 0.\n", document.size);
    if !document.tokens.is_empty() {
        let heading = if document.items > 1 { "Tokens of item 0" } else { "Tokens" };
        text += &format!("- **{heading}:** {}\n", escape(&document.tokens.join(" ")));
    }

    text += "\n## Findings\n\n";
    for finding in findings {
        text += &finding_entry(finding);
    }
    if findings.is_empty() {
        text += "None.\n";
    }
    text += &checks(document.verdict);
    text + &heads_table(document.heads)
}

fn finding_entry(finding: &Finding) -> String {
    let Finding { rule, severity, .. } = finding;
    let message = escape(&finding.message);
    let advice = escape(&finding.advice);
    let mut text = format!("- **{}** ({severity}, `{rule}`). {message} {advice}\n", escape(finding.title()));
    if let Some(module) = &finding.module {
        text += &format!("  - Module: {}\n", escape(module));
    }
    if let Some(source) = &finding.source {
        text += &format!("  - Line {} of {}: {}\n", source.line, escape(&source.file), escape(&source.code));
    }
    let causes = finding.cause.iter().map(|cause| ("Cause", cause));
    for (role, &cause) in causes.chain(finding.alternatives.iter().map(|cause| ("Possible cause", cause))) {
        let entry = catalogue::entry(cause);
        text += &format!("  - {role}: {} (`{cause}`)\n", escape(entry.title));
        // The finding's own lines fit its model.
        let own = finding.code.as_ref().filter(|_| finding.cause == Some(cause));
        let (wrong, right) = own.map_or((entry.wrong, entry.right), |code| (&code.wrong, &code.right));
        text += &format!("    - Wrong: `{wrong}`\n    - Right: `{right}`\n");
    }
    text
}

fn checks(verdict: &Verdict) -> String {
    let checked: Vec<String> = verdict.checked.iter().map(|rule| format!("{} (`{rule}`)", rule.title())).collect();
    let mut text = format!("\nChecked: {}.\n", checked.join("; "));
    if !verdict.unchecked.is_empty() {
        text += "\n## Not checked\n\n";
    }
    for unchecked in &verdict.unchecked {
        text += &format!("- {} (`{}`): {}\n", unchecked.rule.title(), unchecked.rule, escape(&unchecked.reason));
    }
    text
}

fn heads_table(layers: &[Vec<HeadStats>]) -> String {
    let mut text = "\n## Heads\n\n".to_owned();
    text += "| Layer | Head | Label | Normalised entropy | Effective keys | Mean maximum | Mean distance |\n";
    text += "| ---: | ---: | --- | ---: | ---: | ---: | ---: |\n";
    for (layer, heads) in layers.iter().enumerate() {
        for (head, stats) in heads.iter().enumerate() {
            let sink = stats.sink.as_ref().map_or(String::new(), |token| format!(" on {}", escape(token)));
            let distance = stats.mean_distance.map_or(String::new(), |distance| format!("{distance:.1}"));
            text += &format!(
                "| {layer} | {head} | {}{sink} | {:.3} | {:.1} | {:.3} | {distance} |\n",
                stats.label, stats.entropy, stats.effective_keys, stats.mean_max
            );
        }
    }
    text
}
