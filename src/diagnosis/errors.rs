//! Findings for what cannot happen in a correct encoder.

use std::collections::BTreeMap;

use super::rows::dropout_rate;
use crate::diagnosis::{Finding, Rule};
use crate::input::token::Kind;
use crate::trace::Trace;
use crate::trace::survey::RowMeasure;

/// The first row with some fault, and how many have it.
struct Tally<'a> {
    layer: usize,
    head: usize,
    item: usize,
    query: usize,
    row: &'a RowMeasure,
    count: usize,
}

/// One finding for each kind of fault.
pub fn find(trace: &Trace) -> Vec<Finding> {
    let mut tallies = BTreeMap::new();
    for layer in 0..trace.shape.layers {
        for (head, survey) in trace.survey(layer).iter().enumerate() {
            for (index, row) in survey.rows.iter().enumerate() {
                let Some(rule) = row.fault else { continue };
                let (item, query) = (index / trace.shape.queries, index % trace.shape.queries);
                tallies.entry(rule).or_insert(Tally { layer, head, item, query, row, count: 0 }).count += 1;
            }
        }
    }
    // These causes show plainly in some layers, and in others only as a wrong sum or a leak.
    for (cause, symptoms) in [
        (Rule::RawScores, &[Rule::RowSum, Rule::ZeroRow][..]),
        (Rule::AllOneRow, &[Rule::RowSum]),
        (Rule::WrongAxis, &[Rule::RowSum, Rule::ZeroRow]),
        (Rule::Dropout, &[Rule::RowSum, Rule::ZeroRow]),
        (Rule::InvertedMask, &[Rule::PaddingLeak, Rule::FutureLeak]),
    ] {
        for symptom in symptoms {
            let count = |rule| tallies.get(rule).map_or(0, |tally: &Tally| tally.count);
            if count(&cause) > count(symptom) {
                let folded = tallies.remove(symptom).map_or(0, |tally| tally.count);
                tallies.entry(cause).and_modify(|tally| tally.count += folded);
            }
        }
    }
    let mut findings: Vec<Finding> = tallies.iter().map(|(&rule, tally)| describe(trace, rule, tally)).collect();
    let first_nan = tallies.get(&Rule::NonFinite).map_or(usize::MAX, |tally| tally.layer);
    if let Some(overflow) = in_states(trace).filter(|finding| finding.layer < Some(first_nan)) {
        findings.retain(|finding| finding.rule != Rule::NonFinite);
        findings.push(overflow);
    }
    findings.extend(empty_item(trace));
    findings
}

fn describe(trace: &Trace, rule: Rule, tally: &Tally) -> Finding {
    let &Tally { layer, head, item, query, row, count } = tally;
    let token = &trace.queries_of(item)[query];
    let (measured, advice) = match rule {
        Rule::NonFinite => ("holds NaN or infinity".to_owned(), non_finite_advice(trace, tally)),
        Rule::RawScores => (
            format!("sums to {:.3}, and its least value is {:.3}", row.sum, row.least),
            "Weights are never negative, so these look like scores from before the softmax. Save softmax(scores, dim=-1).",
        ),
        Rule::AllOneRow => (
            format!("gives each of its {} keys a weight of 1", row.allowed),
            "The softmax ran over an axis of length 1, such as the batch. Take it over the keys, with dim=-1.",
        ),
        Rule::WrongAxis => (
            format!("sums to {:.3}, while this head's columns each sum to 1", row.sum),
            "The softmax ran over the queries, or the maps were transposed on export. Take it over the keys, with dim=-1.",
        ),
        Rule::Dropout => (
            format!(
                "sums to {:.3}, among scattered zeros that fit dropout with p ≈ {:.2}",
                row.sum,
                dropout_rate(trace.survey(layer), trace).unwrap_or(f32::NAN)
            ),
            "Attention dropout is still on. Call model.eval() before running, or take the weights before the dropout.",
        ),
        Rule::ZeroRow => (
            "is all zeros".to_owned(),
            "Every key is masked for this query, so it gathers nothing. Let each token see at least itself. \
             If it is padding, mark it as padding and it will not be judged.",
        ),
        Rule::RowSum => (
            format!("sums to {:.4}, not to 1", row.sum),
            "Most often the mask is applied after the softmax. Set masked scores to −∞ before it, and change nothing after it.",
        ),
        Rule::InvertedMask => (
            format!("has {:.3} of its weight on padding, and none on real tokens", row.on_padding),
            "The mask is the wrong way round. True means “block” in nn.MultiheadAttention, \
             and “allow” in scaled_dot_product_attention. Negate it.",
        ),
        Rule::PaddingLeak => (
            format!("has {:.3} of its weight on padding", row.on_padding),
            "The padding mask is not passed, or a mask of 0s and 1s is added to the scores. \
             Use scores.masked_fill(is_padding, -inf) before the softmax.",
        ),
        _ => (
            format!("has {:.3} of its weight on later tokens", row.on_future),
            "The causal mask is missing or off by one. Block every key after the query: torch.triu(ones, diagonal=1).",
        ),
    };
    let name = if token.kind == Kind::Numbered { String::new() } else { format!(" (“{}”)", token.text) };
    let of_item = if trace.shape.items > 1 { format!(" of item {item}") } else { String::new() };
    let others = match count - 1 {
        0 => String::new(),
        1 => " One more row has the same fault.".to_owned(),
        more => format!(" {more} more rows have the same fault."),
    };
    let message = format!("In layer {layer}, head {head}, row {query}{name}{of_item} {measured}.{others}");
    Finding {
        head: Some(head),
        row: Some(query),
        item: Some(item),
        ..Finding::new(rule, message, advice).in_layer(layer)
    }
}

fn non_finite_advice(trace: &Trace, tally: &Tally) -> &'static str {
    let (rows, flow) =
        (&trace.survey(tally.layer)[tally.head].rows, trace.record().map(|record| *record.flow(tally.layer)));
    if tally.layer == 0 && flow.is_some_and(|flow| !flow.finite_input) {
        "The NaN or infinity is in the input to layer 0 already. Check the vectors or the embedding table."
    } else if tally.row.least == f32::NEG_INFINITY {
        "It holds −∞, so these look like masked scores from before the softmax. Save softmax(scores, dim=-1)."
    } else if rows.iter().filter(|row| row.real).all(|row| !row.sum.is_finite()) {
        "The whole head is affected, so the scores overflowed, or the NaN came from its weights or an earlier layer. \
         Subtract each row's maximum in the softmax, and check the weights with torch.isfinite."
    } else {
        "A row whose keys are all masked with −∞ makes the softmax divide 0 by 0, and the NaN spreads to every later layer. \
         Mask only keys, not padding queries, or set such rows to 0. If no row is fully masked, look for overflow."
    }
}

/// NaN that starts between the maps, where no row can show it yet.
fn in_states(trace: &Trace) -> Option<Finding> {
    let layer = {
        let record = trace.record()?;
        (0..trace.shape.layers).position(|layer| !record.flow(layer).finite_output)?
    };
    let message = format!("The output of layer {layer} holds NaN or infinity, though its attention is finite.");
    let advice = "The states overflowed, or a weight of this layer is not finite. Check its LayerNorm and its feed-forward weights.";
    Some(Finding::new(Rule::NonFinite, message, advice).in_layer(layer))
}

/// An item that is all padding has no allowed key in any row.
fn empty_item(trace: &Trace) -> Option<Finding> {
    let item = trace.record()?.batch.sequences.lengths.iter().position(|&length| length == 0)?;
    let message = format!("Item {item} is all padding, so none of its rows has a key to attend to.");
    let advice = "Its rows are all zeros here, and NaN under a softmax with no guard. Drop empty items from the batch.";
    Some(Finding {
        head: Some(0),
        row: Some(0),
        item: Some(item),
        ..Finding::new(Rule::ZeroRow, message, advice).in_layer(0)
    })
}
