//! Mistakes in splitting Q, K and V into heads, and in joining those again.

use super::entry::{Entry, Planting, Shows};
use super::need::Need;
use crate::config::Cause;
use crate::diagnosis::observation::Observation;
use crate::language::msg;

const SEVERAL_HEADS: Need = Need { what: msg("more than one head"), is_met: |run| run.config.heads > 1 };
const SHARED_KEY_HEADS: Need = Need {
    what: msg("several key heads that are each shared by several query heads"),
    is_met: |run| (2..run.config.heads).contains(&run.config.key_heads()),
};

pub const ENTRIES: &[Entry] = &[
    Entry {
        title: msg("Heads split without a transpose"),
        advice: msg("A reshape alone gives each head the pieces of a few tokens, not one piece of every token. Split \
                 the last axis, then transpose."),
        wrong: "q = q.view(batch, heads, tokens, d_k)",
        right: "q = q.view(batch, tokens, heads, d_k).transpose(1, 2)",
        planting: Planting::Layer(|layer, _| layer.split_by_reshape = true),
        needs: Some(SEVERAL_HEADS),
        is_shown_by: |seen| seen.is_clue(&["split-scatters"]),
        steps: &["split"],
        ..Entry::new(Cause::NoTranspose)
    },
    Entry {
        title: msg("Heads joined without a transpose"),
        advice: msg(
            "A reshape alone hands each token the results of other tokens. The layer's own maps are right, so \
                 it shows in the next layer or in the output. Transpose first.",
        ),
        wrong: "x = x.reshape(batch, tokens, d_model)",
        right: "x = x.transpose(1, 2).reshape(batch, tokens, d_model)",
        planting: Planting::Layer(|layer, _| layer.joined_by_reshape = true),
        needs: Some(SEVERAL_HEADS),
        shows: Shows::InNextLayer,
        is_shown_by: |seen| seen.is_clue(&["join-scatters"]),
        steps: &["join"],
        ..Entry::new(Cause::MergeNoTranspose)
    },
    Entry {
        title: msg("K reshaped, not transposed"),
        advice: msg("A reshape keeps the values in their order, so each column mixes several tokens' keys. Transpose \
                 the last two axes."),
        wrong: "scores = q @ k.reshape(batch, heads, d_k, tokens)",
        right: "scores = q @ k.transpose(-2, -1)",
        planting: Planting::Layer(|layer, _| layer.key_reshaped = true),
        is_shown_by: |seen| seen.is_clue(&["keys-scattered"]),
        steps: &["scores"],
        ..Entry::new(Cause::KeyReshaped)
    },
    Entry {
        title: msg("Keys and values swapped"),
        advice: msg("Queries are matched against the values, and the keys are mixed. That is harmless in a model \
                 trained this way, and wrong for weights trained the usual way."),
        wrong: "q, v, k = qkv.chunk(3, dim=-1)",
        right: "q, k, v = qkv.chunk(3, dim=-1)",
        planting: Planting::Layer(|layer, _| layer.keys_values_swapped = true),
        steps: &["qkv"],
        ..Entry::new(Cause::KeysValuesSwapped)
    },
    Entry {
        title: msg("Shared key heads tiled"),
        advice: msg("Tiling pairs most query heads with another group's keys. Repeat each key head in place."),
        wrong: "k = k.repeat(1, groups, 1, 1)",
        right: "k = k.repeat_interleave(groups, dim=1)",
        planting: Planting::Layer(|layer, _| layer.key_heads_tiled = true),
        needs: Some(SHARED_KEY_HEADS),
        is_shown_by: |seen| matches!(seen, Observation::TiledHeadsAgree { .. }),
        steps: &["split"],
        ..Entry::new(Cause::KeyHeadsTiled)
    },
];
