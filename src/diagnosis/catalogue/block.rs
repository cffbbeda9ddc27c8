//! Mistakes in the residual connections, in the norms, and in the chain of layers.

use super::entry::{Entry, OtherForm, OtherRemedy, Planting, Shows, Size, Sweep};
use super::need::Need;
use crate::config::{Cause, Config, Norm};
use crate::diagnosis::finding::Rule;
use crate::diagnosis::observation::Observation;
use crate::language::msg;
use crate::nn::wiring::{NormAxis, ResidualPath};
use crate::trace::connections::Carried;

const NORMS: Need = Need { what: msg("a model with LayerNorms"), is_met: |run| !has_no_norm(run.config) };
const SEVERAL_LAYERS: Need = Need { what: msg("a layer after the first"), is_met: |run| run.config.layers > 1 };
const PRE_NORM: Need = Need { what: msg("a Pre-LN model"), is_met: |run| is_pre_norm(run.config) };
const NORM_STEPS: &[&str] = &["attention-norm", "feed-forward-norm", "final-norm"];

fn is_pre_norm(config: &Config) -> bool {
    config.norm == Norm::Pre
}

fn has_no_norm(config: &Config) -> bool {
    config.norm == Norm::None
}

pub const ENTRIES: &[Entry] = &[
    Entry {
        title: msg("No residual connection"),
        advice: msg("Each sublayer's output replaces a token's state, so the tokens soon lose what told them apart. \
                 Add the sublayer's input to its output."),
        wrong: "x = norm(attention(x))",
        right: "x = norm(x + attention(x))  # Post-LN",
        planting: Planting::Layer(|layer, _| layer.residual = ResidualPath::LeftOut),
        other_remedies: &[
            OtherRemedy::lines(is_pre_norm, "x = attention(norm(x))", "x = x + attention(norm(x))"),
            OtherRemedy::lines(has_no_norm, "x = attention(x)", "x = x + attention(x)"),
        ],
        other_forms: &[
            OtherForm {
                name: msg("this mistake ({bug}) around attention"),
                planting: Planting::Layer(|layer, _| layer.residual = ResidualPath::LeftOutAroundAttention),
                ..OtherForm::USUAL
            },
            OtherForm {
                name: msg("this mistake ({bug}) around the feed-forward network"),
                planting: Planting::Layer(|layer, _| layer.residual = ResidualPath::LeftOutAroundFeedForward),
                remedies: &[
                    OtherRemedy::lines(is_pre_norm, "x = feed_forward(norm(x))", "x = x + feed_forward(norm(x))"),
                    OtherRemedy::lines(has_no_norm, "x = feed_forward(x)", "x = x + feed_forward(x)"),
                    OtherRemedy::lines(
                        |_| true,
                        "x = norm(feed_forward(x))",
                        "x = norm(x + feed_forward(x))  # Post-LN",
                    ),
                ],
                ..OtherForm::USUAL
            },
        ],
        shows: Shows::InNextLayer,
        passes_for_a_design: true,
        is_shown_by: |seen| {
            matches!(seen, Observation::Carried(Carried::Nothing))
                || seen.is_clue(&["attention-not-bypassed", "feed-forward-not-bypassed"])
        },
        steps: &["attention-residual", "feed-forward-residual"],
        sweep: Some(Sweep {
            along: Size::Depth,
            moral: msg(
                "Attention averages the tokens. With no residual, that average replaces them, so they soon become one \
                 vector and later layers have nothing to tell apart. The residual slows this down, and does not stop it.",
            ),
        }),
        ..Entry::new(Cause::NoResidual)
    },
    Entry {
        title: msg("Second residual adds the block's input"),
        advice: msg("What attention found skips the residual path, and reaches the output only through the \
                 feed-forward network. Add the first sublayer's result."),
        wrong: "y = norm2(x + feed_forward(h))",
        right: "y = norm2(h + feed_forward(h))  # Post-LN",
        planting: Planting::Layer(|layer, _| layer.residual = ResidualPath::BlockInput),
        other_remedies: &[
            OtherRemedy::lines(is_pre_norm, "y = x + feed_forward(norm2(h))", "y = h + feed_forward(norm2(h))"),
            OtherRemedy::lines(has_no_norm, "y = x + feed_forward(h)", "y = h + feed_forward(h)"),
        ],
        shows: Shows::InNextLayer,
        passes_for_a_design: true,
        is_shown_by: |seen| {
            matches!(seen, Observation::Carried(Carried::BlockInput)) || seen.is_clue(&["block-input-carried"])
        },
        steps: &["feed-forward-residual"],
        ..Entry::new(Cause::ResidualSource)
    },
    Entry {
        title: msg("Residual adds the normalised states"),
        advice: msg(
            "The norm's result overwrites the states, so no path leads past the norms, and Pre-LN trains no more \
                 steadily than Post-LN. Give the norm's result to the sublayer alone.",
        ),
        wrong: "x = norm(x); x = x + attention(x)",
        right: "x = x + attention(norm(x))",
        planting: Planting::Layer(|layer, _| layer.residual = ResidualPath::NormedInput),
        needs: Some(PRE_NORM),
        shows: Shows::InNextLayer,
        passes_for_a_design: true,
        is_shown_by: |seen| {
            matches!(seen, Observation::Carried(Carried::NormedInput)) || seen.is_clue(&["normed-input-carried"])
        },
        steps: &["attention-residual", "feed-forward-residual"],
        ..Entry::new(Cause::ResidualNormed)
    },
    Entry {
        title: msg("No LayerNorm"),
        advice: msg("Nothing holds the states' size, so scores can grow from layer to layer until the softmax \
                 saturates. Apply the norm, and use its result."),
        wrong: "x = x + attention(x)",
        right: "x = norm(x + attention(x))  # Post-LN",
        planting: Planting::Layer(|layer, _| layer.norm = NormAxis::LeftOut),
        needs: Some(NORMS),
        other_remedies: &[OtherRemedy::lines(is_pre_norm, "x = x + attention(x)", "x = x + attention(norm(x))")],
        shows: Shows::AfterNorm,
        passes_for_a_design: true,
        explains: &[Rule::Saturated, Rule::Unnormalised, Rule::OneHot, Rule::UnusedWeights],
        is_shown_by: |seen| {
            matches!(
                seen,
                Observation::NormChangedNothing { .. }
                    | Observation::SharperWithDepth
                    | Observation::LargeInput { has_grown: true, .. }
            ) || seen.is_clue(&["norm-missing"])
        },
        is_suggested_by: |seen| matches!(seen, Observation::OneHotForNoKnownReason),
        steps: NORM_STEPS,
        ..Entry::new(Cause::NoNorm)
    },
    Entry {
        title: msg("LayerNorm over the tokens"),
        advice: msg("Each feature is normalised across the sequence, so every token depends on all others, past any \
                 mask. Normalise the last axis."),
        wrong: "x = (x - x.mean(1, keepdim=True)) / x.std(1, keepdim=True)",
        right: "x = F.layer_norm(x, (d_model,))",
        planting: Planting::Layer(|layer, _| layer.norm = NormAxis::Tokens),
        needs: Some(NORMS),
        other_forms: &[OtherForm {
            planting: Planting::Layer(|layer, _| layer.norm = NormAxis::BareTokens),
            ..OtherForm::USUAL
        }],
        shows: Shows::AfterNorm,
        passes_for_a_design: true,
        explains: &[Rule::Unnormalised, Rule::UnusedWeights],
        is_shown_by: |seen| matches!(seen, Observation::NormRanOverTokens) || seen.is_clue(&["norm-spans-tokens"]),
        steps: NORM_STEPS,
        ..Entry::new(Cause::NormOverTokens)
    },
    Entry {
        title: msg("Layers not chained"),
        advice: msg("A layer that is given the embeddings throws away the work of all layers before it. Give each \
                 layer the output of the one before."),
        wrong: "for layer in layers: out = layer(x)",
        right: "for layer in layers: x = layer(x)",
        planting: Planting::Layer(|layer, _| layer.reads_embeddings = true),
        needs: Some(SEVERAL_LAYERS),
        first_layer: 1,
        passes_for_a_design: true,
        is_shown_by: |seen| {
            matches!(seen, Observation::LayerReadsEmbeddings) || seen.is_clue(&["earlier-layer-ignored"])
        },
        steps: &["input"],
        ..Entry::new(Cause::LayersNotChained)
    },
];
