//! Findings for what is rare in a correct encoder. docs/diagnosis.md gives the measurements behind each threshold.

use std::collections::HashMap;

use crate::diagnosis::{Finding, Rule};
use crate::input::token::Kind;
use crate::trace::Trace;
use crate::trace::flow::mean;
use crate::trace::survey::HeadSurvey;

/// With fewer tokens, healthy models look saturated too: RoBERTa has half its rows one-hot at three.
const LEAST_TOKENS: usize = 8;
/// A row with a weight above this is one-hot.
const ONE_HOT: f32 = 0.99;
/// Healthy layers have at most 0.22 of their rows one-hot, and broken ones 0.47 or more.
const SATURATED: f32 = 0.4;
/// The same for a pattern that leaves fewer than `LEAST_TOKENS` keys, where one winning is no surprise.
const SATURATED_WINDOW: f32 = 0.9;
/// Healthy models keep 0.61 or more, and those without residuals at most 0.26.
const KEEP: f32 = 0.4;
/// With positions, the rows of two copies of a token differ by 0.002 or more in L1.
const SAME_ROW: f32 = 1e-4;

fn real_tokens(trace: &Trace, item: usize) -> usize {
    trace.queries_of(item).iter().filter(|token| token.is_real()).count()
}

/// Whether `saturated` and `residual` mean anything here. Both fire on correct toy models that have learned their task.
pub fn can_judge_scale(trace: &Trace) -> bool {
    let training = trace.record().and_then(|record| record.encoder.config.extras.training.as_ref());
    let long = (0..trace.shape.items).any(|item| real_tokens(trace, item) >= LEAST_TOKENS);
    long && trace.shape.keys >= LEAST_TOKENS && !training.is_some_and(|training| training.learning)
}

/// The share of rows that are one-hot, if it is too high.
pub fn saturation(trace: &Trace, heads: &[HeadSurvey]) -> Option<f32> {
    let long: Vec<bool> = (0..trace.shape.items).map(|item| real_tokens(trace, item) >= LEAST_TOKENS).collect();
    let rows = heads.iter().flat_map(|head| head.rows.iter().enumerate());
    let rows = rows
        .filter(|(index, row)| row.counts() && row.allowed > 1 && long[index / trace.shape.queries])
        .map(|pair| pair.1);
    let narrow = trace.has_pattern() && mean(rows.clone().map(|row| row.allowed as f32))? < LEAST_TOKENS as f32;
    let share = mean(rows.map(|row| f32::from(row.most > ONE_HOT)))?;
    (share > if narrow { SATURATED_WINDOW } else { SATURATED }).then_some(share)
}

pub fn saturated(trace: &Trace) -> Option<Finding> {
    let layers = (0..trace.shape.layers).filter_map(|layer| Some((layer, saturation(trace, trace.survey(layer))?)));
    let layers: Vec<(usize, f32)> = layers.collect();
    let &(layer, share) = layers.first()?;
    let others = match layers.len() - 1 {
        0 => String::new(),
        1 => " One later layer is saturated too.".to_owned(),
        more => format!(" {more} later layers are saturated too."),
    };
    let message = format!(
        "In layer {layer}, {:.0}% of the rows put over {ONE_HOT} on one key. Healthy models stay under 25%.{others}",
        100.0 * share
    );
    let large_input = layer == 0 && trace.record().is_some_and(|record| record.flow(0).input_rms > 4.0);
    let advice = match trace.record().filter(|_| large_input) {
        Some(record) => format!(
            "The input to layer 0 has an RMS of {:.1}, where about 1 is usual, so the scores are huge and almost no gradient \
             passes the softmax. If embeddings are multiplied by √d_model, start them with σ = 1/√d_model (embedding “scaled”).",
            record.flow(0).input_rms
        ),
        None => "This is not the sparsity of a trained model: the scores are too large, and almost no gradient passes the softmax. \
                 Check that they are divided by √d_k, that LayerNorm is applied, and that embeddings are not scaled up twice."
            .to_owned(),
    };
    Some(Finding::new(Rule::Saturated, message, advice).in_layer(layer))
}

pub fn residual(trace: &Trace) -> Option<Finding> {
    let record = trace.record()?;
    let flow: Vec<_> = (0..trace.shape.layers).map(|layer| record.flow(layer)).collect();
    let mut keeps: Vec<f32> = flow.iter().filter_map(|flow| flow.keep).collect();
    keeps.sort_by(f32::total_cmp);
    let median = (keeps.get(keeps.len() / 2)? + keeps[(keeps.len() - 1) / 2]) / 2.0;
    let layer = flow.iter().position(|flow| flow.keep.is_some_and(|keep| keep < KEEP)).filter(|_| median < KEEP)?;
    let message = format!(
        "From layer {layer} on, tokens lose their own state in attention: the cosine between before and after \
         is {median:.2} in the median layer. Healthy models keep 0.6 or more."
    );
    let advice = "The residual connection is probably missing. A block should compute LayerNorm(x + sublayer(x)), \
                  not LayerNorm(sublayer(x)). If it is there, the attention's output is large enough to drown it.";
    Some(Finding::new(Rule::Residual, message, advice).in_layer(layer))
}

/// Two copies of a token in the first item, and some other token, if only positions could tell the copies apart.
pub fn twins(trace: &Trace) -> Option<[usize; 3]> {
    if trace.causal || trace.has_pattern() {
        return None;
    }
    let (tokens, ids) = (trace.queries_of(0), trace.ids());
    let first_word = tokens.len() - ids.len();
    let identity = |index: usize| match (&tokens[index], trace.record()) {
        (token, _) if !token.is_real() => None,
        (token, Some(_)) => Some((token.segment, ids[index.checked_sub(first_word)?].to_string())),
        (token, None) => (token.kind == Kind::Word).then(|| (token.segment, token.text.clone())),
    };
    let mut seen = HashMap::new();
    let (first, second) = (0..tokens.len()).find_map(|index| Some((seen.insert(identity(index)?, index)?, index)))?;
    let other = (0..tokens.len()).find(|&index| tokens[index].is_real() && identity(index) != identity(first))?;
    Some([first, second, other])
}

pub fn no_positions(trace: &Trace) -> Option<Finding> {
    let [first, second, other] = twins(trace)?;
    let (mut between_twins, mut from_other, mut soft) = (0.0, 0.0, false);
    for head in 0..trace.shape.heads {
        let [a, b, c] = [first, second, other].map(|query| trace.row(0, head, 0, query));
        let distance = |other: &[f32]| a.iter().zip(other).map(|(a, b)| (a - b).abs()).sum::<f32>();
        between_twins += distance(&b);
        from_other += distance(&c);
        soft |= a.iter().all(|&weight| weight <= ONE_HOT);
    }
    // Equal rows prove nothing if they are one-hot, or if every row is equal to them.
    let heads = trace.shape.heads as f32;
    let telling = soft
        && from_other / heads > 10.0 * SAME_ROW + 4.0 * trace.shape.keys as f32 * trace.rounding.cell_error().min(1e-3);
    (telling && between_twins < SAME_ROW).then(|| {
        let text = &trace.queries_of(0)[second].text;
        let message = format!("“{text}” at positions {first} and {second} has the same row in every head of layer 0 (L1 distance {between_twins:.0e}).");
        let advice = "The model cannot tell where a token stands, so it reads the text as a bag of words. \
                      Add a positional encoding to the embeddings before layer 0.";
        Finding { head: Some(0), row: Some(second), item: Some(0), ..Finding::new(Rule::NoPositions, message, advice).in_layer(0) }
    })
}
