//! Mistakes in the padding mask and in the causal mask.

use super::entry::{Entry, OtherForm, Planting, Shows};
use super::need::Need;
use crate::config::{Cause, Config};
use crate::diagnosis::finding::Rule;
use crate::diagnosis::observation::{Mask, Observation};
use crate::language::msg;
use crate::nn::wiring::{Fill, LayerWiring, PaddingMask, Triangle};

const PADDING: Need = Need { what: msg("an input with padding"), is_met: |run| run.has_padding() };
/// Even one that hides nothing.
const PADDING_MASK: Need = Need { what: msg("a padding mask"), is_met: |run| run.has_mask || run.has_padding() };
pub const UNEQUAL_ITEMS: Need = Need {
    what: msg("a batch whose items differ in length"),
    is_met: |run| run.lengths.iter().any(|&length| length != run.lengths[0]),
};
const CAUSAL_MASK: Need = Need { what: msg("a causal mask"), is_met: |run| run.config.causal };
const HIDDEN_KEYS: Need =
    Need { what: msg("a causal mask or an input with padding"), is_met: |run| run.config.causal || run.has_padding() };

/// The softmax heeds only differences, so adding 1 to the visible scores is adding −1 to the hidden ones.
fn added(shift: f32, config: &Config) -> Fill {
    Fill::Added(shift / config.score_scale())
}

fn fill_both_masks(layer: &mut LayerWiring, fill: Fill) {
    layer.padding_fill = fill;
    layer.triangle_fill = fill;
}

pub const ENTRIES: &[Entry] = &[
    Entry {
        title: msg("Padding mask forgotten"),
        advice: msg("Real tokens read the padding, so a sentence's result depends on what it is batched with. Pass \
                 the mask to every layer, and apply it before the softmax."),
        wrong: "weights = scores.softmax(dim=-1)",
        right: "weights = scores.masked_fill(is_padding[:, None, None, :], -math.inf).softmax(dim=-1)",
        planting: Planting::Layer(|layer, _| layer.padding = PaddingMask::Forgotten),
        needs: Some(PADDING),
        only_lets_padding_through: true,
        explains: &[Rule::PaddingLeak],
        is_shown_by: |seen| {
            matches!(seen, Observation::HiddenKeysUnequal(Mask::Padding) | Observation::ScoresUntouched(Mask::Padding))
                || seen.is_clue(&["padding-attended", "padding-mask-dropped"])
        },
        is_suggested_by: |seen| {
            matches!(
                seen,
                Observation::TokensAlikeAnyway | Observation::PaddingTokensAlike | Observation::OnePaddingKey
            )
        },
        steps: &["mask"],
        ..Entry::new(Cause::MaskForgotten)
    },
    Entry {
        title: msg("Mask inverted"),
        advice: msg("The mask hides the real tokens and shows the padding. True means “block” in \
                 nn.MultiheadAttention, and “allow” in scaled_dot_product_attention. Negate it."),
        wrong: "scores = scores.masked_fill(attention_mask[:, None, None, :] == 1, -math.inf)",
        right: "scores = scores.masked_fill(attention_mask[:, None, None, :] == 0, -math.inf)",
        planting: Planting::Layer(|layer, _| layer.padding = PaddingMask::Inverted),
        needs: Some(PADDING_MASK),
        may_give_nan: true,
        // A row with no key left is NaN, zeros or flat, depending on what the mask is filled with.
        explains: &[
            Rule::InvertedMask,
            Rule::PaddingLeak,
            Rule::FutureLeak,
            Rule::ZeroRow,
            Rule::NonFinite,
            Rule::CausalInDoubt,
        ],
        is_shown_by: |seen| {
            matches!(seen, Observation::AllOnPadding | Observation::EveryScoreMasked)
                || seen.is_clue(&["every-key-hidden", "only-filler-shown"])
        },
        is_suggested_by: |seen| {
            matches!(
                seen,
                Observation::PaddingKeysBoosted
                    | Observation::NoRowHasWeight
                    | Observation::ExactlyUniform
                    | Observation::AllMapsNan
            )
        },
        steps: &["mask"],
        ..Entry::new(Cause::MaskInverted)
    },
    Entry {
        title: msg("Mask on the query axis"),
        advice: msg("The mask blanks the rows of padding, which nobody reads, and leaves their columns open to real \
                 tokens. Put it on the last axis."),
        wrong: "scores = scores.masked_fill(is_padding[:, None, :, None], -1e9)",
        right: "scores = scores.masked_fill(is_padding[:, None, None, :], -1e9)",
        planting: Planting::Layer(|layer, _| layer.padding = PaddingMask::OnQueries),
        needs: Some(PADDING),
        may_give_nan: true,
        only_lets_padding_through: true,
        // Filled with −∞, the rows of padding are NaN.
        explains: &[Rule::PaddingLeak, Rule::NonFinite],
        is_shown_by: |seen| matches!(seen, Observation::PaddingRowsBlank),
        is_suggested_by: |seen| matches!(seen, Observation::TokensAlikeAnyway),
        steps: &["mask"],
        ..Entry::new(Cause::MaskOnQueries)
    },
    Entry {
        title: msg("Fully masked rows"),
        advice: msg("A padding query has every key at −∞, so its softmax divides 0 by 0, and the NaN spreads to real \
                 tokens in the next layer. Mask the keys alone."),
        wrong: "scores = scores.masked_fill(is_padding[:, None, :, None] | is_padding[:, None, None, :], -math.inf)",
        right: "scores = scores.masked_fill(is_padding[:, None, None, :], -math.inf)",
        planting: Planting::Layer(|layer, _| layer.padding = PaddingMask::Unguarded),
        needs: Some(PADDING),
        shows: Shows::InPaddingRows,
        explains: &[Rule::NonFinite],
        is_shown_by: |seen| matches!(seen, Observation::EmptyItemNan { .. }),
        steps: &["mask"],
        ..Entry::new(Cause::MaskedRow)
    },
    Entry {
        title: msg("Mask tiled over the heads"),
        advice: msg("In [batch · heads, …] an item's heads stand together, so a tiled mask gives them other items' \
                 lengths. Repeat each item's mask in place."),
        wrong: "mask = mask.repeat(heads, 1, 1)",
        right: "mask = mask.repeat_interleave(heads, dim=0)",
        planting: Planting::Layer(|layer, _| layer.padding = PaddingMask::Tiled),
        needs: Some(UNEQUAL_ITEMS),
        explains: &[Rule::PaddingLeak, Rule::HiddenKeys, Rule::ZeroRow, Rule::NonFinite],
        is_shown_by: |seen| {
            matches!(seen, Observation::MaskOfOtherItem { .. }) || seen.is_clue(&["masks-differ-by-head"])
        },
        steps: &["mask"],
        ..Entry::new(Cause::MaskTiled)
    },
    Entry {
        title: msg("Masked scores set to about 0"),
        advice: msg("A score of 0 is an ordinary score, and gets its share of the weight. Fill with −∞ or −1e9. \
                 Filling with −1e−9, or multiplying the scores by the mask, hides nothing."),
        wrong: "scores = scores.masked_fill(mask == 0, -1e-9)",
        right: "scores = scores.masked_fill(mask == 0, -1e9)",
        planting: Planting::Layer(|layer, _| layer.padding_fill = Fill::Zero),
        needs: Some(PADDING),
        other_forms: &[OtherForm {
            name: msg("this mistake ({bug}) in the causal mask"),
            needs: Some(CAUSAL_MASK),
            planting: Planting::Layer(|layer, _| fill_both_masks(layer, Fill::Zero)),
            ..OtherForm::USUAL
        }],
        only_lets_padding_through: true,
        explains: &[Rule::PaddingLeak, Rule::FutureLeak, Rule::CausalInDoubt],
        is_shown_by: |seen| {
            matches!(seen, Observation::HiddenKeysEqual | Observation::HiddenScoresZero)
                || seen.is_clue(&["mask-fills"])
        },
        is_suggested_by: |seen| {
            matches!(
                seen,
                Observation::TokensAlikeAnyway | Observation::PaddingTokensAlike | Observation::OnePaddingKey
            )
        },
        steps: &["mask"],
        ..Entry::new(Cause::MaskFillZero)
    },
    Entry {
        title: msg("Mask of 0s and 1s added to the scores"),
        advice: msg(
            "Adding 1 changes a weight by a factor of e, and hides nothing. A mask that is added must hold 0 and \
                 −∞. PyTorch's attention adds any float mask that it is given, so pass it a bool one.",
        ),
        wrong: "scores = scores + mask",
        right: "scores = scores.masked_fill(mask == 0, -math.inf)",
        planting: Planting::Layer(|layer, config| fill_both_masks(layer, added(-1.0, config))),
        needs: Some(HIDDEN_KEYS),
        other_forms: &[
            OtherForm {
                planting: Planting::Layer(|layer, config| fill_both_masks(layer, added(1.0, config))),
                ..OtherForm::USUAL
            },
            OtherForm {
                name: msg("this mistake ({bug}) in the causal mask"),
                needs: Some(CAUSAL_MASK),
                planting: Planting::Layer(|layer, config| layer.triangle_fill = added(-1.0, config)),
                ..OtherForm::USUAL
            },
            OtherForm {
                name: msg("this mistake ({bug}) in the causal mask"),
                needs: Some(CAUSAL_MASK),
                planting: Planting::Layer(|layer, config| layer.triangle_fill = added(1.0, config)),
                ..OtherForm::USUAL
            },
        ],
        explains: &[Rule::PaddingLeak, Rule::FutureLeak, Rule::CausalInDoubt],
        is_shown_by: |seen| matches!(seen, Observation::ScoresShifted { .. }) || seen.is_clue(&["mask-shifts"]),
        is_suggested_by: |seen| matches!(seen, Observation::HiddenKeysUnequal(_) | Observation::OnePaddingKey),
        steps: &["mask"],
        ..Entry::new(Cause::MaskAdded)
    },
    Entry {
        title: msg("Mask applied after the softmax"),
        advice: msg(
            "The hidden keys take their share first, so rows sum to less than 1, and still depend on what they \
                 should not see. Set the hidden scores to −∞ before the softmax.",
        ),
        wrong: "weights = scores.softmax(dim=-1) * mask",
        right: "weights = scores.masked_fill(mask == 0, -math.inf).softmax(dim=-1)",
        planting: Planting::Layer(|layer, _| fill_both_masks(layer, Fill::AfterSoftmax)),
        needs: Some(HIDDEN_KEYS),
        other_forms: &[OtherForm {
            name: msg("this mistake ({bug}) in the causal mask"),
            needs: Some(CAUSAL_MASK),
            planting: Planting::Layer(|layer, _| layer.triangle_fill = Fill::AfterSoftmax),
            ..OtherForm::USUAL
        }],
        explains: &[Rule::RowSum, Rule::ZeroRow, Rule::PartialRows, Rule::RawScores, Rule::NonFinite],
        is_shown_by: |seen| {
            matches!(seen, Observation::ShortWhereMasked { is_conclusive: true }) || seen.is_clue(&["weights-masked"])
        },
        is_suggested_by: |seen| matches!(seen, Observation::ShortWhereMasked { .. }),
        steps: &["mask", "softmax"],
        ..Entry::new(Cause::MaskAfterSoftmax)
    },
    Entry {
        title: msg("Causal mask forgotten"),
        advice: msg(
            "Each token sees those after it, so the model can copy the token that it should predict: the loss \
                 falls fast, and it writes nonsense. Pass the causal mask to every layer.",
        ),
        wrong: "weights = scores.softmax(dim=-1)",
        right: "weights = scores.masked_fill(torch.ones(tokens, tokens).triu(1) == 1, -math.inf).softmax(dim=-1)",
        planting: Planting::Layer(|layer, _| layer.triangle = Some(Triangle::Neither)),
        needs: Some(CAUSAL_MASK),
        explains: &[Rule::FutureLeak, Rule::CausalInDoubt],
        is_shown_by: |seen| {
            matches!(seen, Observation::HiddenKeysUnequal(Mask::Causal) | Observation::ScoresUntouched(Mask::Causal))
                || seen.is_clue(&["triangle-unused", "causal-mask-dropped"])
        },
        steps: &["mask"],
        ..Entry::new(Cause::CausalForgotten)
    },
    Entry {
        title: msg("Causal mask off by one"),
        advice: msg(
            "Each token sees the next one, which is the very token that it should predict. Keep the diagonal and \
                 what lies below it: tril() keeps those, and triu(1) is what to hide.",
        ),
        wrong: "allowed = torch.ones(tokens, tokens).tril(diagonal=1)",
        right: "allowed = torch.ones(tokens, tokens).tril()",
        planting: Planting::Layer(|layer, config| layer.triangle = config.causal.then_some(Triangle::AfterNext)),
        needs: Some(CAUSAL_MASK),
        explains: &[Rule::FutureLeak, Rule::CausalInDoubt],
        is_shown_by: |seen| matches!(seen, Observation::SeesNextKey) || seen.is_clue(&["next-key-seen"]),
        steps: &["mask"],
        ..Entry::new(Cause::CausalOffByOne)
    },
    Entry {
        title: msg("Causal mask flipped"),
        advice: msg("Each token sees those after it, and none before. Hide the triangle above the diagonal. In \
                 nn.MultiheadAttention and nn.TransformerEncoder True means “block”, so their mask is triu(1)."),
        wrong: "scores = scores.masked_fill(torch.ones(tokens, tokens).triu() == 0, -math.inf)",
        right: "scores = scores.masked_fill(torch.ones(tokens, tokens).tril() == 0, -math.inf)",
        planting: Planting::Layer(|layer, _| layer.triangle = Some(Triangle::Earlier)),
        may_give_nan: true,
        explains: &[Rule::FutureLeak, Rule::HiddenKeys, Rule::NonFinite, Rule::ZeroRow, Rule::CausalInDoubt],
        is_shown_by: |seen| matches!(seen, Observation::ZerosBelowDiagonal),
        steps: &["mask"],
        ..Entry::new(Cause::CausalFlipped)
    },
    Entry {
        title: msg("Causal mask starts at the top left"),
        advice: msg("With a key cache the queries are the last tokens, so the triangle must end at the bottom right; \
                 is_causal=True starts it at the top left. Cross-attention needs no causal mask at all."),
        wrong: "allowed = torch.ones(queries, keys).tril()",
        right: "allowed = torch.ones(queries, keys).tril(diagonal=keys - queries)",
        explains: &[Rule::HiddenKeys],
        is_shown_by: |seen| {
            matches!(seen, Observation::ZerosAfterOwnIndex { .. } | Observation::CachedRowsOnFirstKey { .. })
                || seen.is_clue(&["triangle-misaligned"])
        },
        ..Entry::new(Cause::CausalMisaligned)
    },
];
