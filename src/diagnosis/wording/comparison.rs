//! What a comparison found, in words.

use super::{cause_name, config_of, layer_name, list, with_suspects};
use crate::diagnosis::compare::{Difference, Explanation, Reproduction, Spot};
use crate::diagnosis::{Comparison, Finding, Rule};
use crate::trace::Trace;

pub fn outcome(comparison: &Comparison) -> String {
    match comparison.findings.first() {
        Some(finding) => finding.message.clone(),
        None if comparison.half_precision => format!(
            "Both sets of attention agree as far as 16-bit arithmetic allows, within {:.1e}.",
            comparison.tolerance
        ),
        None => "Both sets of attention agree.".to_owned(),
    }
}

/// `trace` is the part of `whole` that differs.
pub fn finding(difference: &Difference, explanation: &Explanation, trace: &Trace, whole: &Trace) -> Finding {
    let place = layer_name(trace.kind(), difference.layer, whole);
    let seen = what_differs(difference, &place);
    let finding = match explanation {
        Explanation::Silenced => Finding::new(
            Rule::Silenced,
            format!("The two differ only by the heads that were silenced. {seen}"),
            "With the same heads silenced on both sides, they agree.",
        ),
        Explanation::Reproduced(reproduction) => {
            let message = format!("{seen} {}", reproduced(reproduction, trace));
            let advice =
                "Several mistakes give these very numbers on this input. Try a longer one, or a batch with padding.";
            with_suspects(Finding::new(Rule::Mismatch, message, advice), &reproduction.suspects, config_of(trace))
        }
        Explanation::OtherSettings => Finding::new(
            Rule::Mismatch,
            format!("{seen} The two models have different settings."),
            "That is reason enough for a difference, and no sign of a bug in either.",
        ),
        Explanation::TiledKeyHeads { key_heads } => {
            let message = format!(
                "{seen} Just the heads agree that keep their keys when {key_heads} shared key heads are tiled."
            );
            with_suspects(Finding::new(Rule::Mismatch, message, ""), &crate::config::Cause::KeyHeadsTiled.into(), None)
        }
        Explanation::Unknown { tried_bugs } => Finding::new(Rule::Mismatch, seen, unknown(difference, *tried_bugs)),
    };
    let row = difference.spot.map(|spot| spot.row);
    Finding {
        site: trace.kind(),
        head: row.map(|row| row.head),
        row: row.map(|row| row.query),
        item: row.map(|row| row.item),
        ..finding.in_layer(difference.layer)
    }
}

fn what_differs(difference: &Difference, place: &str) -> String {
    let Some(Spot { row, size, both_nan }) = difference.spot else {
        return format!("Every map agrees, but the outputs after {place} differ.");
    };
    let (head, query) = (row.head, row.query);
    if both_nan {
        format!("Both hold NaN in {place}, head {head}, row {query}, so they cannot be said to agree.")
    } else if size.is_finite() {
        let allowed = difference.tolerance;
        format!(
            "The first difference is in {place}, head {head}, row {query}: {size:.1e}, where {allowed:.0e} is allowed."
        )
    } else {
        format!("The first difference is in {place}, head {head}, row {query}, where only one of the two is finite.")
    }
}

fn reproduced(reproduction: &Reproduction, trace: &Trace) -> String {
    let suspects = &reproduction.suspects;
    // The finding's title is that of its cause already.
    let mut names: Vec<String> = suspects.cause.iter().map(|cause| format!("this mistake ({cause})")).collect();
    names.extend(suspects.alternatives.iter().map(|&cause| cause_name(cause)));
    let layers = reproduction.layer.map_or(String::new(), |layer| format!(" in layer {layer} alone"));
    let reach = match reproduction.first_left {
        None => "every layer".to_owned(),
        Some(layer) if layer == trace.layers() => "every map, but not the output".to_owned(),
        Some(layer) => format!("that layer. From layer {layer} on, a difference is left"),
    };
    format!("Planting {}{layers} reproduces {reach}.", list(&names, "or"))
}

fn unknown(difference: &Difference, tried_bugs: bool) -> String {
    if difference.spot.is_some_and(|spot| spot.both_nan) {
        return "Mend the NaN first, and compare again.".to_owned();
    }
    let opening = if tried_bugs { "No known bug reproduces it." } else { "Naming the bug needs the model's weights." };
    let hint = if difference.layer == 0 && difference.spot.is_some() {
        "Check that both had the same input and weights, then the embeddings, positions, masks, number of heads and norm order."
    } else {
        "The maps before it agree, so look at what follows them: the merging of the heads, the output projection, \
         the residuals, LayerNorm and its eps, and the activation."
    };
    format!("{opening} {hint}")
}
