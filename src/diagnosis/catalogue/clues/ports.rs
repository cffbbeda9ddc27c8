//! How the first step that differs from a reference does so. `{where}` stands for the layer and its part.

use super::{ClueKind, clue};
use crate::diagnosis::finding::Rule;
use crate::language::{Message, msg};

const fn differs(id: &'static str, message: Message) -> ClueKind {
    clue(id, Rule::Differs, message).advice(msg("Every step before it agrees. Mend this one, and compare again."))
}

const LOADING: Message =
    msg("Look at how the checkpoint's names are matched with yours. With strict=False, load_state_dict \
                       passes over what it cannot match, and returns its names.");

pub const KINDS: &[ClueKind] = &[
    differs("other-form", msg("{where}: {mine}, where the reference uses {theirs}.")),
    differs("other-eps", msg("{where}: {name} has eps {mine}, where the reference has {theirs}.")),
    differs("other-factor", msg("{where}: the result of {name} counts {factor} times as much as in the reference.")),
    differs("other-depth", msg("{where}: this model has {mine} attention layers, where the reference has {theirs}.")),
    differs("other-rows", msg("{where}: the positions or ids for {name} start {mine}, where the reference's start {theirs}."))
        .advice(msg("Look for an offset. RoBERTa counts its positions from 2 and skips padding, and BART and OPT add 2.")),
    differs("other-numbers", msg("{where}: the result of {name} is {error}% away from the reference's.")),
    differs("other-input", msg("{where}: {name} reads other states than the reference's {theirs} does.")),
    differs("other-sum", msg("{where}: the residual sum has other terms than the reference's.")),
    differs("step-missing", msg("{where}: the reference applies {theirs} here, and this model does not.")),
    differs("step-extra", msg("{where}: {name} is a step that the reference does not take here.")),
    differs("term-missing", msg("{where}: the reference adds {theirs} here, and this model does not.")),
    differs("term-extra", msg("{where}: {name} is added here, and the reference does not add it.")),
    differs("matrix-transposed", msg("{where}: {name} is the reference's {theirs}, transposed."))
        .advice(msg("nn.Linear keeps outputs × inputs. GPT-2's Conv1D, Keras and Flax keep inputs × outputs, and a square matrix loads either way.")),
    differs("weights-swapped", msg("{where}: {name} holds the reference's {found}, where its {theirs} belongs.")).advice(LOADING),
    differs("weights-not-loaded", msg("{where}: {name} is not the reference's {theirs}, nor any other of its weights, so it may not have been loaded."))
        .advice(LOADING),
    differs("other-heads", msg("{where}: {mine} heads, where the reference has {theirs}.")),
    differs("projections-swapped", msg("{where}: what serves as {mine} is the reference's {theirs}, so the two are swapped."))
        .advice(msg("Look at the order in which the fused weights are joined, and at the order in which their result is split.")),
    differs("other-split", msg("{where}: the projection agrees, but {name} is split into heads in another way."))
        .advice(msg("Look at the order of a fused projection's rows, at the reshape into heads, and at how shared key heads are repeated.")),
    differs("other-rotary-layout", msg("{where}: rotary positions turn {mine}, where the reference turns {theirs}."))
        .advice(msg("Use the reference's layout, or else reorder the rows of Q and K within each head to suit yours.")),
    differs("other-rotary-base", msg("{where}: rotary positions with base {mine}, where the reference has {theirs}.")),
    differs("other-rotary-width", msg("{where}: rotary positions turn {mine} columns of a head, where the reference turns {theirs}.")),
    differs("other-positions", msg("{where}: Q and K agree until they are rotated, and then stand at other positions or turn at other rates.")),
    differs("other-score-scale", msg("{where}: the scores have the scale {mine}, where the reference has {theirs}.")),
    differs("other-mask", msg("{where}: the mask hides {hidden} pairs of real tokens that the reference's shows, and shows {shown} keys that it hides.")),
    differs("other-bias", msg("{where}: another bias is added to the scores than in the reference.")),
    differs("other-join", msg("{where}: each head's result agrees, but the heads are joined in another way.")),
    clue("outputs-unlike", Rule::NotCompared, msg("The output has shape {mine}, and the reference returns nothing of that size. Every step that both take agrees."))
        .advice(msg("Compare the two from the same point to the same point: both with their task head, or both without.")),
];
