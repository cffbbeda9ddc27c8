//! The report, for an issue tracker or a lab notebook.

use crate::diagnosis::Report;
use crate::trace::Trace;

/// Keeps text from being read as markup, HTML or a link.
fn escape(text: &str) -> String {
    let escaped = |char: char| match char {
        '<' => "&lt;".to_owned(),
        '>' => "&gt;".to_owned(),
        '&' => "&amp;".to_owned(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' | '@' => format!("\\{char}"),
        _ => char.to_string(),
    };
    text.chars().map(escaped).collect()
}

pub fn markdown(trace: &Trace, report: &Report) -> String {
    let mut text =
        format!("# Attention report\n\n{}\n\nShape: {}. Indices count from 0.\n", escape(&report.verdict), trace.shape);
    if !trace.tokens().is_empty() {
        text += &format!("\nTokens: {}\n", escape(&trace.tokens().join(" ")));
    }
    text += "\n## Findings\n\n";
    for finding in &report.findings {
        let (message, advice) = (escape(&finding.message), escape(&finding.advice));
        text +=
            &format!("- **{}** ({}, `{}`). {message} {advice}\n", finding.rule.title(), finding.severity, finding.rule);
    }
    let checked: Vec<String> = report.checked.iter().map(|rule| format!("`{rule}`")).collect();
    text += &format!("{}\nChecked: {}.\n", if report.findings.is_empty() { "None.\n" } else { "" }, checked.join(", "));
    text +=
        "\n## Heads\n\n| Layer | Head | Label | Normalised entropy | Effective keys | Mean maximum | Mean distance |\n";
    text += "| ---: | ---: | --- | ---: | ---: | ---: | ---: |\n";
    for (layer, heads) in report.heads.iter().enumerate() {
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
