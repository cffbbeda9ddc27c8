//! A live model as built, in a few lines of words and equations.

use super::phrases::fill;
use unicode_width::UnicodeWidthStr;

use crate::language::{Message, msg, t};
use crate::trace::measured::{Part, Phrase};

/// The words for each form that Python recognises.
const FORMS: &[(&str, Message)] = &[
    ("embedding", msg("embedding")),
    ("scaled-embedding", msg("embedding times {factor}")),
    ("vectors", msg("vectors")),
    ("projection", msg("a linear map of the input")),
    ("convolution", msg("a convolution of the input")),
    ("learned-positions", msg("learned positions")),
    ("sinusoids", msg("sinusoids, base {base}")),
    ("fixed-positions", msg("a fixed table of positions")),
    ("pre-norm", msg("x + {sublayer}({norm}(x))")),
    ("post-norm", msg("{norm}(x + {sublayer}(x))")),
    ("sandwich", msg("x + {after}({sublayer}({norm}(x)))")),
    ("branch-norm", msg("x + {norm}({sublayer}(x))")),
    ("without-norm", msg("x + {sublayer}(x)")),
    ("without-residual", msg("{sublayer}(x), with no residual")),
    ("parallel", msg("beside the attention")),
    ("heads", msg("{heads} heads of {width}")),
    ("one-head", msg("one head of {width}")),
    ("shared-key-heads", msg("{heads} heads of {width} on {key_heads} key heads")),
    ("across-features", msg("attention among the features")),
    ("query-key-norm", msg("a norm on Q and K")),
    ("rotary-halves", msg("rotary in halves on {columns} columns, base {base}")),
    ("rotary-pairs", msg("rotary in neighbouring pairs on {columns} columns, base {base}")),
    ("rotary", msg("rotary")),
    ("usual-scale", msg("scale 1/√d_k")),
    ("scale-over-terms", msg("scale 1/√({terms} d_k), for {terms} terms")),
    ("scale-in-weights", msg("scale folded into Q's weights")),
    ("learned-scale", msg("a learned scale")),
    ("scale", msg("scale {factor}")),
    ("capped", msg("scores capped at {cap}")),
    ("learned-bias", msg("a learned bias")),
    ("distance-bias", msg("a bias that falls with distance")),
    ("fixed-bias", msg("a fixed bias")),
    ("further-terms", msg("further terms in the scores")),
    ("no-mask", msg("no mask")),
    ("causal", msg("causal")),
    ("padding", msg("padding hidden")),
    ("causal-window", msg("causal, in a window of {width}")),
    ("window", msg("a window of {width} on each side")),
    ("other-mask", msg("a mask of another shape")),
    ("sink", msg("a learned sink")),
    ("talking-heads", msg("talking heads")),
    ("plain", msg("{activation}, width {width}")),
    ("gated", msg("gated {activation}, width {width}")),
    ("linear", msg("no activation, width {width}")),
    ("norm", msg("{norm}")),
    ("states", msg("states of width {width}")),
    ("logits", msg("a linear map to {width} numbers")),
    ("not-read", msg("not read: {step}")),
];

/// What Python calls the parts. They stand here so that the catalogues have them.
const _: &[Message] = &[
    msg("input"),
    msg("attention"),
    msg("decoder attention"),
    msg("cross-attention"),
    msg("feed-forward"),
    msg("decoder feed-forward"),
    msg("output"),
];

pub fn describe(parts: &[Part]) -> String {
    let name = |part: &Part| {
        if part.count > 1 { format!("{} ×{}", t(&part.name), part.count) } else { t(&part.name).to_owned() }
    };
    let width = parts.iter().map(|part| name(part).width()).max().unwrap_or(0);
    let line = |part: &Part| {
        let forms: Vec<String> = part.forms.iter().map(form).collect();
        let padding = " ".repeat(width - name(part).width());
        format!("{}{padding}  {}", name(part), forms.join("; ")).replace(char::is_control, " ")
    };
    parts.iter().map(line).collect::<Vec<_>>().join("\n")
}

fn form(phrase: &Phrase) -> String {
    let known = FORMS.iter().find(|(id, _)| *id == phrase.id);
    known.map_or_else(|| phrase.id.clone(), |(_, template)| fill(template.text(), phrase, ""))
}
