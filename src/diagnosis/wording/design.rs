//! A live model as built, in a few lines of words and equations.

use super::phrases::fill;
use crate::trace::measured::{Part, Phrase};

/// The words for each form that Python recognises.
const FORMS: &[(&str, &str)] = &[
    ("embedding", "embedding"),
    ("scaled-embedding", "embedding times {factor}"),
    ("vectors", "vectors"),
    ("projection", "a linear map of the input"),
    ("convolution", "a convolution of the input"),
    ("learned-positions", "learned positions"),
    ("sinusoids", "sinusoids, base {base}"),
    ("fixed-positions", "a fixed table of positions"),
    ("pre-norm", "x + {sublayer}({norm}(x))"),
    ("post-norm", "{norm}(x + {sublayer}(x))"),
    ("sandwich", "x + {after}({sublayer}({norm}(x)))"),
    ("branch-norm", "x + {norm}({sublayer}(x))"),
    ("without-norm", "x + {sublayer}(x)"),
    ("without-residual", "{sublayer}(x), with no residual"),
    ("parallel", "beside the attention"),
    ("heads", "{heads} heads of {width}"),
    ("one-head", "one head of {width}"),
    ("shared-key-heads", "{heads} heads of {width} on {key_heads} key heads"),
    ("across-features", "attention among the features"),
    ("query-key-norm", "a norm on Q and K"),
    ("rotary-halves", "rotary in halves on {columns} columns, base {base}"),
    ("rotary-pairs", "rotary in neighbouring pairs on {columns} columns, base {base}"),
    ("rotary", "rotary"),
    ("usual-scale", "scale 1/√d_k"),
    ("scale-over-terms", "scale 1/√({terms} d_k), for {terms} terms"),
    ("scale-in-weights", "scale folded into Q's weights"),
    ("learned-scale", "a learned scale"),
    ("scale", "scale {factor}"),
    ("capped", "scores capped at {cap}"),
    ("learned-bias", "a learned bias"),
    ("distance-bias", "a bias that falls with distance"),
    ("fixed-bias", "a fixed bias"),
    ("further-terms", "further terms in the scores"),
    ("no-mask", "no mask"),
    ("causal", "causal"),
    ("padding", "padding hidden"),
    ("causal-window", "causal, in a window of {width}"),
    ("window", "a window of {width} on each side"),
    ("other-mask", "a mask of another shape"),
    ("sink", "a learned sink"),
    ("talking-heads", "talking heads"),
    ("plain", "{activation}, width {width}"),
    ("gated", "gated {activation}, width {width}"),
    ("linear", "no activation, width {width}"),
    ("norm", "{norm}"),
    ("states", "states of width {width}"),
    ("logits", "a linear map to {width} numbers"),
    ("not-read", "not read: {step}"),
];

pub fn describe(parts: &[Part]) -> String {
    let name = |part: &Part| if part.count > 1 { format!("{} ×{}", part.name, part.count) } else { part.name.clone() };
    let width = parts.iter().map(|part| name(part).chars().count()).max().unwrap_or(0);
    let line = |part: &Part| {
        let forms: Vec<String> = part.forms.iter().map(form).collect();
        format!("{:width$}  {}", name(part), forms.join("; ")).replace(char::is_control, " ")
    };
    parts.iter().map(line).collect::<Vec<_>>().join("\n")
}

fn form(phrase: &Phrase) -> String {
    let known = FORMS.iter().find(|(id, _)| *id == phrase.id);
    known.map_or_else(|| phrase.id.clone(), |(_, template)| fill(template, phrase, ""))
}
