//! `attnscope check`, which the Python package and the npm package both offer.

use serde::Serialize;

use super::explain::Explainer;
use crate::checkpoint::Roles;
use crate::config::{Cause, Options};
use crate::diagnosis::{Finding, Level, Report, answer_as_text, report_as_text, wrap};
use crate::error::{Error, Result, ensure};
use crate::formats::File;
use crate::import::{self, ImportOptions};
use crate::language::joined;

#[derive(Debug, Default)]
pub struct CheckOptions {
    pub causal: Option<bool>,
    /// For attention by itself.
    pub axes: Option<String>,
    pub heads: Option<usize>,
}

/// What the command prints, and what decides its exit status.
#[derive(Debug)]
pub struct Checked {
    pub level: Level,
    pub text: String,
    pub json: String,
}

/// The JSON for attention by itself: the API's report, and a headline.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Judged<'a> {
    #[serde(flatten)]
    report: &'a Report,
    left_out: &'a [String],
}

/// The JSON for weights, input and attention: the API's explanation, without its model.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Explained<'a> {
    headline: &'a str,
    level: Level,
    verdict: &'a str,
    findings: &'a [Finding],
    agrees: bool,
    bug: Option<Cause>,
    alternatives: &'a [Cause],
    layer: Option<usize>,
    fitted: &'a Options,
    roles: &'a Roles,
    left_out: &'a [String],
}

/// Judges attention by itself, or explains it if weights come with it.
pub fn check(files: Vec<File>, options: CheckOptions) -> Result<Checked> {
    let CheckOptions { causal, axes, heads } = options;
    let dropped = import::classify(files)?;
    let left_out = &dropped.left_out.clone();
    let footer: String = left_out.iter().map(|sentence| wrap(sentence, "")).collect();
    ensure!(
        !dropped.attention.is_empty(),
        BadFile,
        "No file holds attention. {left_out}",
        left_out = left_out.join(" ")
    );
    // A verdict on the rest would be taken for one on all the files.
    if !dropped.unread.is_empty() {
        return Err(Error::BadFile(joined(&dropped.unread)));
    }

    if dropped.weights.is_empty() {
        let settings = ImportOptions { causal: causal.or(dropped.causal), axes, heads, ..ImportOptions::default() };
        let report = dropped.read_attention(&settings)?.trace.report();
        let judged = Judged { report: &report, left_out };
        return Ok(Checked { level: report.level, text: report_as_text(&report) + &footer, json: to_json(&judged) });
    }

    ensure!(axes.is_none(), InvalidInput, "--axes is for attention by itself. With weights, save the maps as LBHQK.");
    let options = Options { causal, heads, ..Options::default() };
    let found = Explainer::of_dropped(dropped, &options, None)?.finish()?;
    let explained = Explained {
        headline: &found.headline,
        level: found.level,
        verdict: &found.verdict,
        findings: &found.findings,
        agrees: found.agrees,
        bug: found.bug,
        alternatives: &found.alternatives,
        layer: found.layer,
        fitted: &found.fitted,
        roles: &found.roles,
        left_out,
    };
    let text = answer_as_text(found.level, &found.headline, &found.verdict, &found.findings);
    Ok(Checked { level: found.level, text: text + &footer, json: to_json(&explained) })
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the keys are strings")
}
