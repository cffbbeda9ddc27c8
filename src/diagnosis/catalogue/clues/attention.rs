//! Steps within attention that are of no known form.

use super::{ClueKind, clue};
use crate::diagnosis::catalogue::softmax::WRONG_AXIS_SYMPTOMS;
use crate::diagnosis::finding::Rule;
use crate::language::msg;

pub const KINDS: &[ClueKind] = &[
    clue(
        "split-scatters",
        Rule::HeadsScrambled,
        msg("In {place}, the vectors of {name} are not one head of one token each."),
    ),
    clue(
        "keys-scattered",
        Rule::HeadsScrambled,
        msg("In {place}, each vector of Q is one head of one token, but each vector of K mixes several."),
    ),
    clue(
        "join-scatters",
        Rule::HeadsScrambled,
        msg("In {place}, the heads' results for one token land at several tokens once they are joined."),
    ),
    clue(
        "sources-differ",
        Rule::OddSources,
        msg("In {place}, the keys and the values come from different states, so a key's weight goes to another \
         sequence's value."),
    )
    .advice(
        msg("Look at the order of the arguments. In cross-attention, Q comes from the decoder, and both K and V from \
         the encoder."),
    )
    .lines("attention(memory, memory, x)", "attention(x, memory, memory)"),
    clue(
        "values-out-of-step",
        Rule::OddSources,
        msg("In {place}, a key's weight goes to the value of another token, or of another key head."),
    )
    .advice(msg("Split, repeat and reorder K and V in the same way.")),
    clue(
        "norm-on-one-side",
        Rule::Design,
        msg("In {place}, Q reads the norm's result and K does not, or the other way round."),
    )
    .advice(
        msg("Pre-LN gives all of Q, K and V the normalised states. A few designs, such as SASRec, normalise only the \
         queries."),
    ),
    clue(
        "rotation-not-relative",
        Rule::OddPositions,
        msg("In {place}, Q or K changes with position, and the score of two equal tokens depends on where they stand \
         and not only on their distance."),
    )
    .advice(
        msg("Rotate Q and K alike, and lay the angles out as the pairs are: cat([θ, θ]) goes with rotating the two \
         halves, and repeat_interleave(2) with neighbouring pairs."),
    ),
    clue(
        "rotation-constant",
        Rule::NoPositions,
        msg("In {place}, Q and K are rotated, and by the same angle at every position."),
    )
    .advice(
        msg("The angles must run along the token axis. Check that the table of sines and cosines is not broadcast \
         along the heads or the batch."),
    ),
    clue("values-rotated", Rule::OddPositions, msg("In {place}, the values are rotated by their position too.")).advice(
        msg("Rotate only Q and K. Rotated values give the output an absolute position, unless the rotation is undone \
         after mixing."),
    ),
    clue(
        "rotation-rates",
        Rule::OddPositions,
        msg("In {place}, the pairs of Q turn by {rates} radians a token, where the rates should fall from pair to \
         pair."),
    )
    .advice(
        msg("Pair i turns by base^(−2i / d_k), with a base such as 10,000. Look for an integer division, or a sign, \
         in the exponent."),
    ),
    clue(
        "other-scale",
        Rule::ScoreScale,
        msg("In {place}, the scores are q·k times {factor}. That is {ratio} times the usual size for heads of width \
         {head_width}."),
    )
    .advice(
        msg("Divide the scores by √d_k, where d_k is the width of one head, unless this scale is meant. GPT-Neo has \
         none, T5 folds it into Q's weights, and μP divides by d_k."),
    ),
    clue(
        "bias-rewards-distance",
        Rule::OddPositions,
        msg("In {place}, the bias on the scores favours far keys over near ones."),
    )
    .advice(
        msg("ALiBi subtracts slope · distance, so that near tokens weigh more. Look at the sign, and at the order of \
         i − j."),
    )
    .explaining(&[Rule::Saturated]),
    clue("every-key-hidden", Rule::InvertedMask, msg("In {place}, the mask hides every key from every query.")),
    clue(
        "only-filler-shown",
        Rule::InvertedMask,
        msg("In {place}, the keys that the mask shows are all one filler, and those that it hides are the data."),
    ),
    clue("mask-shifts", Rule::OddMask, msg("In {place}, the mask only moves the scores by {shift}, and hides nothing.")),
    clue("mask-fills", Rule::OddMask, msg("In {place}, masked scores are set to {fill}, which hides nothing.")),
    clue(
        "masks-differ-by-head",
        Rule::OddMask,
        msg("In {place}, the heads of one item have different masks, and those come from the input's items."),
    ),
    clue("next-key-seen", Rule::FutureLeak, msg("In {place}, the mask hides every later token but the very next one.")),
    clue(
        "own-key-hidden",
        Rule::OddMask,
        msg("In {place}, the causal mask hides each token from itself, so the first has no key at all."),
    )
    .advice(msg("Hide only what lies above the diagonal."))
    .lines("hidden = torch.ones(tokens, tokens).triu(0)", "hidden = torch.ones(tokens, tokens).triu(1)")
    .explaining(&[Rule::NonFinite, Rule::ZeroRow, Rule::FutureLeak, Rule::CausalInDoubt]),
    clue(
        "triangle-misaligned",
        Rule::HiddenKeys,
        msg("In {place}, the queries are the last {queries} of {keys} tokens, but their causal mask starts at the first key. \
         So they miss their own keys, and part of the cache."),
    )
    .advice(msg("Behind a key cache, the triangle must end at the last key. is_causal=True starts it at the first."))
    .lines("is_causal=True", "attn_mask=causal_lower_right(queries, keys)")
    .explaining(&[Rule::FutureLeak, Rule::CausalInDoubt, Rule::CacheDiffers, Rule::NotTested]),
    clue(
        "weights-masked",
        Rule::OddMask,
        msg("In {place}, a mask changes the weights after the softmax, and nothing makes the rows sum to 1 again."),
    ),
    clue("softmax-on-heads", Rule::WrongAxis, msg("In {place}, the softmax runs over the heads.")),
    clue("softmax-on-queries", Rule::WrongAxis, msg("In {place}, the softmax runs over the queries.")),
    clue("softmax-on-items", Rule::WrongAxis, msg("In {place}, the softmax runs over the batch."))
        .advice(msg("Take it over the keys, with dim=-1."))
        .explaining(WRONG_AXIS_SYMPTOMS),
    clue("several-softmaxes", Rule::Flattened, msg("In {place}, the scores pass through {count} softmaxes.")),
    clue(
        "weights-transposed",
        Rule::TransposedWeights,
        msg("In {place}, the softmax makes each row sum to 1, but the weights are applied transposed: each token \
         mixes the values by its column. The maps here are those that the softmax gave."),
    )
    .advice(msg("Write weights @ v, with no transpose. In einsum, sum over the axis of the softmax: \"bhqk,bhkd->bhqd\".")),
];
