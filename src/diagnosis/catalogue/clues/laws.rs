//! Laws that every correct Transformer obeys, and what kept a check from testing them.

use super::{ClueKind, clue};
use crate::diagnosis::finding::Rule;
use crate::language::msg;

pub const KINDS: &[ClueKind] = &[
    clue(
        "attends-across-items",
        Rule::SwappedAxes,
        msg("The input's shape starts [{first}, {second}], and {place} attends across the {first} items."),
    ),
    clue(
        "tokens-first",
        Rule::AxesInDoubt,
        msg("The input's shape starts [{first}, {second}], and attention runs along its first axis. That is right if \
         it is {first} tokens of {second} items, and wrong if it is {first} items of {second} tokens."),
    )
    .advice(
        msg("If the batch comes first, give PyTorch's layers batch_first=True. If the tokens do, pass lengths= to say \
         so."),
    ),
    clue(
        "axes-disagree",
        Rule::AxesInDoubt,
        msg("The input's shape starts [{first}, {second}]. Attention runs along its first axis, but positions are \
         added along its second."),
    )
    .advice(
        msg("If the batch comes first, give PyTorch's layers batch_first=True. If the tokens do, add the positions \
         along them."),
    )
    .explaining(&[Rule::NoPositions]),
    clue("copies-differ", Rule::NoPositions, msg("Copies of one item already differ when they enter {place}.")),
    clue(
        "no-order",
        Rule::NoPositions,
        msg("When every token is given the same embedding, all scores and all values are equal, from {place} on."),
    )
    .explaining(&[Rule::UnusedWeights]),
    clue("order-ignored", Rule::NoPositions, msg("When two tokens of {name} change places, their outputs only change places too.")),
    clue(
        "order-by-mask-alone",
        Rule::Design,
        msg("Equal tokens get equal scores and values everywhere, so only the causal mask tells the model their \
         order."),
    )
    .advice(msg("Some decoders are built so. If this one should have positions, they have no effect.")),
    clue("positions-unused", Rule::NoPositions, msg("{name} has a vector for each token, and never reaches the output."))
        .explaining(&[Rule::UnusedWeights]),
    clue("items-mix", Rule::ItemsMix, msg("A change to one item moves the output of another."))
        .advice(
            msg("An item's result should not depend on its batch. Look for a view or reshape that should be a transpose, \
         and for a mean, norm or softmax over the batch axis."),
        )
        .aftermath(),
    clue("place-matters", Rule::ItemsMix, msg("When the items change places in the batch, their outputs change."))
        .advice(msg("Look for a view or reshape that should be a transpose, and for a table or a mask that runs along the batch."))
        .aftermath(),
    clue(
        "input-ignored",
        Rule::InputIgnored,
        msg("No change to the argument {name} moves the output. Its trace ends here."),
    )
    .advice(msg("Look for a result that is overwritten or never passed on, and for a norm over an axis of length 1."))
    .explaining(&[Rule::UnusedWeights])
    .aftermath(),
    clue(
        "padding-attended",
        Rule::PaddingLeak,
        msg("The call says where the padding is, but {place} attends to it, and a change to it moves real outputs."),
    )
    .aftermath(),
    clue(
        "padding-moves-tokens",
        Rule::PaddingMatters,
        msg("A change to the padding moves real tokens, though not through the attention."),
    )
    .advice(
        msg("So results depend on how much padding there is. Zero the padding before a convolution, and leave it out \
         of statistics. Many published models do not: accept that with ignore=[\"padding-matters\"]."),
    )
    .aftermath(),
    clue("padding-moves-output", Rule::PaddingMatters, msg("A change to the padding moves the output of the real tokens."))
        .advice(msg("The mask may not reach the attention, or a mean or a convolution may read the padding."))
        .aftermath(),
    clue(
        "padding-moves-pooled",
        Rule::PaddingMatters,
        msg("A change to the padding leaves the real tokens alone, but moves the model's pooled output."),
    )
    .advice(msg("Leave the padding out of a mean or a maximum over the tokens, and take each item's own last token."))
    .lines("pooled = x.mean(1)", "pooled = (x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)")
    .aftermath(),
    clue(
        "alone-differs",
        Rule::PaddingMatters,
        msg("Item {item} gives another output by itself than it does with its padding."),
    )
    .advice(
        msg("With padding on the left, count positions from each item's first real token: position_ids = \
         (mask.cumsum(-1) - 1).clamp(min=0). Divide a sum over the tokens by the item's own length."),
    )
    .aftermath(),
    clue(
        "future-seen",
        Rule::FutureLeak,
        msg("A change to the last tokens of {name} moves the outputs of earlier ones, though the model is said to be \
         causal."),
    )
    .advice(
        msg("Look for attention with no causal mask, a convolution that is padded on both sides, or a statistic over \
         the tokens."),
    )
    .aftermath(),
    clue(
        "future-seen-despite-mask",
        Rule::CausalInDoubt,
        msg("A causal mask is applied, yet a change to the last tokens of {name} moves the outputs of earlier ones."),
    )
    .advice(
        msg("Look for a layer that does not get the mask, a convolution that is padded on both sides, or a statistic \
         over the tokens. If the model may see ahead, pass causal=False."),
    )
    .aftermath(),
    clue(
        "triangle-unused",
        Rule::CausalInDoubt,
        msg("A triangular mask is built, but {place} sees later tokens, and so does every other layer."),
    )
    .advice(msg("Pass it to every layer, and apply it before the softmax. If the model may see ahead, pass causal=False."))
    .aftermath(),
    clue("built-causal", Rule::CausalInDoubt, msg("The model is built with causal=True, but {place} sees later tokens."))
        .advice(msg("Pass a causal mask to every layer. If the model may see ahead, pass causal=False."))
        .aftermath(),
    clue(
        "cache-differs",
        Rule::CacheDiffers,
        msg("In {place}, a cached step gives other {name} than the same token gets in a whole pass."),
    )
    .advice(
        msg("Start the new token's position at the cache's length, rotate each key once, and let the new token see \
         every cached key."),
    ),
    clue("first-nan", Rule::NonFinite, msg("The output holds NaN, and it starts at this line.")).aftermath(),
    clue("output-not-finite", Rule::NonFinite, msg("The output holds NaN or infinity.")).aftermath(),
    clue("result-dropped", Rule::ResultDropped, msg("The result of {name} is computed and never used."))
        .advice(msg("Most of PyTorch's functions return a new tensor, and leave their input as it was. Assign the result."))
        .lines("x.masked_fill(hidden, 0)", "x = x.masked_fill(hidden, 0)")
        .explaining(&[Rule::UnusedWeights]),
    clue(
        "padding-mask-dropped",
        Rule::ResultDropped,
        msg("In {place}, the padding mask is applied to a copy of the scores, and that copy is never used."),
    )
    .advice(msg("masked_fill returns a new tensor. Assign it."))
    .lines("scores.masked_fill(hidden, -math.inf)", "scores = scores.masked_fill(hidden, -math.inf)"),
    clue(
        "causal-mask-dropped",
        Rule::ResultDropped,
        msg("In {place}, the causal mask is applied to a copy of the scores, and that copy is never used."),
    )
    .advice(msg("masked_fill returns a new tensor. Assign it."))
    .lines("scores.masked_fill(hidden, -math.inf)", "scores = scores.masked_fill(hidden, -math.inf)"),
    clue("weights-unused", Rule::UnusedWeights, msg("The weights of {names} never reach the output."))
        .advice(
            msg("Look for a call that is missing, or for another module that is called twice in its place. It is no fault \
         if they serve other inputs."),
        )
        .aftermath(),
    clue(
        "weights-made-in-forward",
        Rule::NotTrainable,
        msg("New random weights are made in every call, so they are never trained, and no two calls agree."),
    )
    .advice(msg("Make the module once, in __init__.")),
    clue(
        "weights-unregistered",
        Rule::NotTrainable,
        msg("The run uses the weights of {names}, which are not among model.parameters()."),
    )
    .advice(
        msg("An optimizer never sees them, and state_dict, to() and eval() pass them by. Keep modules in an \
         nn.ModuleList, and not in a plain list."),
    ),
    clue(
        "softmax-before-loss",
        Rule::SoftmaxBeforeLoss,
        msg("Probabilities go into log_softmax or a cross-entropy, which takes a softmax itself."),
    )
    .advice(msg("Give it the logits. After two softmaxes the loss can hardly fall.")),
    clue("dropout-ran", Rule::Dropout, msg("Dropout ran with p = {rate}, first in or before {place}.")),
    clue(
        "dropout-in-eval",
        Rule::Dropout,
        msg("Dropout with p = {rate} runs even in eval mode, first in or before {place}."),
    )
    .advice(
        msg("eval() only sets self.training, which this call does not read. F.dropout needs training=self.training, \
         and scaled_dot_product_attention a dropout_p of 0 outside training."),
    )
    .lines(
        "y = F.scaled_dot_product_attention(q, k, v, dropout_p=p)",
        "y = F.scaled_dot_product_attention(q, k, v, dropout_p=p if self.training else 0.0)",
    ),
    clue("draws-noise", Rule::Design, msg("The model draws random numbers, and no dropout ran."))
        .advice(msg("That is fine if it samples or drops layers on purpose. The tests held those numbers fixed.")),
    clue(
        "not-repeatable",
        Rule::NotTested,
        msg("Two runs on the same input differ, though PyTorch's random numbers were the same in both."),
    )
    .advice(
        msg("Something outside the model's tensors changes from call to call, so what was tested on one run may not \
         hold for the next."),
    ),
    clue("runs-differ", Rule::NotTested, msg("Two calls with the same input give different outputs.")).advice(
        msg("Dropout may be on, or the weights may be drawn anew in each call. The other laws cannot be tested until a call repeats."),
    ),
    clue(
        "second-run-failed",
        Rule::NotTested,
        msg("The model ran once, and a second run on the same input raised {error}."),
    )
    .advice(
        msg("Something outside the model changes from call to call, so what was tested on one run may not hold for \
         the next."),
    ),
    clue(
        "not-followed",
        Rule::NotTested,
        msg("The run could not be followed from the input to the output, so the laws were not tested."),
    )
    .advice(
        msg("Return an array of floats. In PyTorch, it must be computed from the arguments with no detour through NumPy \
         or Python's numbers."),
    )
    .aftermath(),
    clue("cut-short", Rule::Truncated, msg("The input has {tokens} tokens, and {kept} of them were checked."))
        .advice(msg("That keeps the check within max_bytes. A fault that shows only later, as past a window, is not seen.")),
    clue("some-layers", Rule::LeftOut, msg("Of the model's {all} layers, this capture holds only {kept}."))
        .advice(msg("Here they are numbered from 0, and each finding names its module.")),
    clue("modules-unseen", Rule::LeftOut, msg("No attention was seen in {names}, which was not checked.")).advice(
        msg("If it attends through a custom kernel or TorchScript, switch it to plain PyTorch: in transformers, \
         attn_implementation=\"eager\" or \"sdpa\"."),
    ),
    clue("softmax-unmixed", Rule::LeftOut, msg("A softmax of q·k was not seen to mix values, and was not checked."))
        .advice(msg("If it is attention, check the product with the values: it must sum over the keys of both.")),
];
