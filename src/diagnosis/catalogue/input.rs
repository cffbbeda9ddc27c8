//! Mistakes in the positions and in the axes of the input.

use super::entry::{Entry, OtherForm, OtherRemedy, Planting};
use super::need::{InputKind, Need};
use crate::config::Cause;
use crate::diagnosis::finding::Rule;
use crate::diagnosis::observation::Observation;
use crate::language::msg;
use crate::nn::wiring::{InputWiring, PositionAxis};

const POSITIONS: Need = Need {
    what: msg("positions, which this model does not add to this input"),
    is_met: |run| match run.input {
        InputKind::Ids => run.config.positions.is_added() || run.config.has_positions_in_layers(),
        InputKind::Embeddings => false,
        InputKind::States => run.config.has_positions_in_layers(),
    },
};
const POSITION_VECTORS: Need = Need {
    what: msg("position vectors, which this model does not add to this input"),
    is_met: |run| run.config.positions.is_added() && run.input != InputKind::States,
};

const fn one_vector(switch: fn(&mut InputWiring)) -> OtherForm {
    let name = msg("this mistake ({bug}), where all tokens get the same vector");
    OtherForm { name, needs: Some(POSITION_VECTORS), planting: Planting::Input(switch), remedies: &[] }
}

pub const ENTRIES: &[Entry] = &[
    Entry {
        title: msg("Positions have no effect"),
        advice: msg(
            "The model cannot tell where a token stands. Add a different vector at each position before layer \
                 0. If positions are rotary, rotate along the token axis, not the head axis.",
        ),
        wrong: "x = embedding(ids)",
        right: "x = embedding(ids) + positions[:tokens]",
        planting: Planting::Input(|input| input.positions = PositionAxis::LeftOut),
        needs: Some(POSITIONS),
        other_remedies: &[
            OtherRemedy {
                suits: |config| config.positions.is_rotary(),
                advice: Some(msg(
                    "The model cannot tell where a token stands. Rotate Q and K by their positions in every layer, along \
                         the token axis and not the head axis.",
                )),
                wrong: "scores = q @ k.transpose(-2, -1)",
                right: "scores = rotate(q, positions) @ rotate(k, positions).transpose(-2, -1)",
            },
            OtherRemedy {
                suits: |config| config.has_positions_in_layers() && !config.positions.is_added(),
                advice: Some(msg(
                    "The model cannot tell where a token stands. Add the bias for each distance to the scores in every \
                         layer.",
                )),
                wrong: "scores = q @ k.transpose(-2, -1)",
                right: "scores = q @ k.transpose(-2, -1) + position_bias",
            },
        ],
        other_forms: &[
            one_vector(|input| input.positions = PositionAxis::FirstPlace),
            one_vector(|input| input.positions = PositionAxis::PlaceAfterLast),
        ],
        explains: &[Rule::NoPositions],
        is_shown_by: |seen| {
            matches!(
                seen,
                Observation::NoPositionVectors | Observation::NoPositionsInScores | Observation::TwinsAlike { .. }
            ) || seen.is_clue(&["no-order", "one-position", "rotation-constant", "positions-unused"])
        },
        steps: &["input", "rotate", "bias"],
        ..Entry::new(Cause::NoPositions)
    },
    Entry {
        title: msg("Positions added along the batch"),
        advice: msg(
            "The table is laid out for [tokens, batch, d_model], so in a batch-first input all tokens of item \
                 i get position i. Index it by the token axis. These lines are for a table of [places, d_model]: one of \
                 [places, 1, d_model] needs .squeeze(1) first.",
        ),
        wrong: "x = x + positions[: x.size(0), None, :]",
        right: "x = x + positions[None, : x.size(1), :]",
        planting: Planting::Input(|input| input.positions = PositionAxis::Items),
        needs: Some(POSITION_VECTORS),
        explains: &[Rule::NoPositions, Rule::PaddingMatters],
        is_shown_by: |seen| {
            matches!(seen, Observation::OnePositionVector | Observation::EqualItemsDiffer { .. })
                || seen.is_clue(&["copies-differ"])
        },
        is_suggested_by: |seen| seen.is_clue(&["axes-disagree"]),
        steps: &["input"],
        ..Entry::new(Cause::PositionsOverBatch)
    },
    Entry {
        title: msg("Batch and tokens swapped"),
        advice: msg("The layers take [batch, tokens, d_model] for [tokens, batch, d_model], so each token attends \
                 across the batch and never to its own sentence. PyTorch's layers expect the tokens first unless \
                 told otherwise."),
        wrong: "nn.MultiheadAttention(d_model, heads)",
        right: "nn.MultiheadAttention(d_model, heads, batch_first=True)",
        planting: Planting::Input(|input| input.axes_swapped = true),
        explains: &[Rule::SwappedAxes, Rule::NoPositions],
        is_shown_by: |seen| {
            matches!(seen, Observation::TokensNumberTheBatch { .. }) || seen.is_clue(&["attends-across-items"])
        },
        is_suggested_by: |seen| {
            matches!(seen, Observation::ReadTokensFirst { .. }) || seen.is_clue(&["tokens-first", "axes-disagree"])
        },
        steps: &["input"],
        ..Entry::new(Cause::BatchFirst)
    },
];
