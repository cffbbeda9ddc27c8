"""Which keys a layer hides from which queries, and whether it really hides them."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ...evidence import MASKED, Phrase, phrase
from ..clues import Clues
from ..frames import Stack, definition, describe
from ..graph import Node, ancestors, walk
from ..layers import Arrays, Layer
from .scores import ScoreMap

TRIANGLES = {"tril", "triu", "triu_indices", "tril_indices"}
# These decide which of its two values a mask gives to padding.
COMPARISONS = {"eq", "ne", "gt", "ge", "lt", "le", "bitwise_not", "logical_not", "rsub"}
# A score that is lower than the others by this much gets no weight to speak of. Swin masks with −100.
HIDING_GAP = 30.0


def mask_steps(scores: ScoreMap) -> list[tuple[Node, Node]]:
    """The steps that bring a mask in, each with that mask."""
    return [(node, other) for node, other in scores.operands if not other.is_state and not node.is_product]


def where_applied(scores: ScoreMap) -> Stack:
    steps = mask_steps(scores)
    return steps[-1][0].stack if steps else scores.site.softmaxes[0].stack


def where_last(scores: ScoreMap, kinds: set[str]) -> Stack:
    """The user's last step of these kinds on the way to the mask. What a fused call does to it is not the user's."""
    masks = [mask for _, mask in mask_steps(scores) if mask.inputs]
    steps = walk(masks, lambda node: node.is_fixed, forward=False)
    own = (node for node in steps if node.parents and node.is_fixed and node.stack != scores.site.softmaxes[0].stack)
    return next((node.stack for node in own if node.inputs and node.name in kinds), where_applied(scores))


def where_made(scores: ScoreMap) -> Stack:
    """The line that made the layer's triangle, in this run or in a constructor. Else the one that made its mask."""
    makers = sorted(ancestors([mask for _, mask in mask_steps(scores)]), key=lambda node: -node.index)
    for node in makers:
        if node.name in TRIANGLES:
            return node.stack
        if node.owner is not None and not node.is_learned and node.value.ndim > 1 and definition(*node.owner):
            return where_applied(scores) + definition(*node.owner)
    return where_last(scores, COMPARISONS)


def where_missing(scores: ScoreMap) -> Stack:
    """The call that leaves a mask out, or else the softmax, before which it belongs."""
    softmax = scores.site.softmaxes[0]
    return softmax.stack[: max(1, len(softmax.stack) - softmax.frames_without_mask)]


def read_mask(layer: Layer, scores: ScoreMap, clues: Clues) -> list[Phrase]:
    is_open = scores.is_open
    if not scores.further_terms and not scores.has_learned_bias and len(scores.levels) > 0:
        is_open = is_open & (scores.offset > scores.levels[1] - HIDING_GAP)
    if (scores.offset <= MASKED).all():
        clues.add("every-key-hidden", layer, where_applied(scores))
        return []
    if scores.offset.isnan().any() or hides_nothing(layer, scores, clues):
        return [phrase("other-mask")]
    if shows_only_filler(is_open.any(2).cpu(), layer.arrays[layer.first].k):
        clues.add("only-filler-shown", layer, where_last(scores, COMPARISONS))
    is_from_inputs = any(mask.inputs and mask.is_fixed for _, mask in mask_steps(scores))
    if (
        is_from_inputs
        and (is_open != is_open[:, :1]).any()
        and len(is_open.flatten(0, 1).unique(dim=0)) <= len(is_open)
    ):
        clues.add("masks-differ-by-head", layer, where_last(scores, {"repeat"}))

    hides_padding = bool((~is_open.any(2)).any()) and is_from_inputs
    fullest = is_open[int(is_open[:, 0].sum((1, 2)).argmax()), 0]
    shape = read_shape(layer, fullest, scores, clues)
    forms = [form for form in (shape, phrase("padding") if hides_padding else None) if form is not None]
    return forms or [phrase("no-mask")]


def read_alignment(layer: Layer, clues: Clues) -> list[Phrase]:
    """Behind a key cache the queries are the last tokens, so their triangle must end at the last key."""
    for site, *_ in layer.passes if layer.kind != "cross" else []:
        is_open = layer.arrays[site].scores > MASKED
        queries, keys = is_open.shape[2:]
        if queries >= keys or not (is_open == torch.ones_like(is_open).tril()).all():
            continue
        # A cache of a fixed size has the new keys first, and empty places after them.
        own = site.k.tokens()
        if own is not None and (own[..., -queries:] >= 0).all() and (own[..., :-queries] < 0).all():
            clues.add("triangle-misaligned", layer, where_made(ScoreMap.of(site)), queries=queries, keys=keys)
            break
    return []


def hides_nothing(layer: Layer, scores: ScoreMap, clues: Clues) -> bool:
    """Notes a mask that leaves its keys an ordinary score."""
    is_live = scores.is_open & (scores.slope != 0)
    is_filled = (
        scores.is_open & (scores.slope == 0) & is_live.any(-1, keepdim=True) & (scores.offset.abs() < HIDING_GAP)
    )
    if is_filled.any() and not scores.further_terms:
        clues.add("mask-fills", layer, where_applied(scores), fill=float(scores.offset[is_filled][0]))
        return True
    for node, mask in mask_steps(scores):
        is_added = node.name in ("add", "sub") and not mask.is_learned and scores.site.keys > 2
        if is_added and mask.shape[scores.site.scores.axis - scores.site.scores.node.value.ndim] > 1:
            values = mask.value.float().unique()
            values = values[values > MASKED]
            if len(values) == 2 and values[1] - values[0] < HIDING_GAP:
                clues.add("mask-shifts", layer, where_made(scores), shift=float(values[1] - values[0]))
                return True
    return False


def shows_only_filler(is_shown: Tensor, keys: Tensor) -> bool:
    """Whether, wherever some keys are hidden and several are not, only those that are not are one and the same."""
    partly = (is_shown.sum(-1) > 1) & ~is_shown.all(-1)
    if not partly.any():
        return False
    is_shown, keys = is_shown[partly], keys[partly]
    return are_copies(keys, is_shown) and not are_copies(keys, ~is_shown)


def are_copies(keys: Tensor, is_chosen: Tensor) -> bool:
    """Whether each row's chosen keys, and no others, equal the first of them."""
    first = keys[torch.arange(len(keys)), is_chosen.int().argmax(-1)]
    return bool(torch.equal((keys == first[:, None]).all(-1), is_chosen))


def read_shape(layer: Layer, is_open: Tensor, scores: ScoreMap, clues: Clues) -> Phrase | None:
    """One map's mask as a band about the diagonal. None if it hides no more than whole keys and queries."""
    rows, columns = is_open.any(1), is_open.any(0)
    if is_open[rows][:, columns].all():
        return None
    queries, keys = is_open.shape
    distances = torch.arange(keys) - torch.arange(keys - queries, keys)[:, None]
    if layer.kind == "cross" or queries > keys:
        return phrase("other-mask")
    is_real = columns[keys - queries :].cpu()
    is_open, distances = is_open.cpu()[is_real][:, columns.cpu()], distances[is_real][:, columns.cpu()]
    if not is_open.any():
        return phrase("other-mask")
    back, ahead = -int(distances[is_open].min()), int(distances[is_open].max())
    sees_all_before = back == -distances.min()
    if not torch.equal(is_open, (distances >= -back) & (distances <= ahead)):
        return phrase("other-mask")
    if ahead == 0:
        return phrase("causal") if sees_all_before else phrase("causal-window", width=back + 1)
    if sees_all_before and abs(ahead) == 1 and len(is_open) > 3:
        clues.add("next-key-seen" if ahead == 1 else "own-key-hidden", layer, where_made(scores))
    return phrase("window", width=ahead) if ahead == back else phrase("other-mask")


def read_lines(scores: ScoreMap, real: Tensor | None, arrays: Arrays) -> dict[str, Any]:
    """What the crate's rules on maps need, to name a mistake in the mask and to place it."""
    on_padding = None if real is None or real.all() else read_padding_scores(real, arrays)
    return {
        "mask_stack": describe(where_made(scores) if on_padding is None else where_applied(scores)),
        "missing_mask_stack": describe(where_missing(scores)),
        "padding_scores": on_padding,
    }


def read_padding_scores(real: Tensor, arrays: Arrays) -> dict[str, Any] | None:
    scores = arrays.scores
    if real.shape != (scores.shape[0], scores.shape[3]) or scores.shape[2] != scores.shape[3]:
        return None
    is_open = real[:, None, :, None] & (scores > MASKED)
    on_padding = is_open & ~real[:, None, None, :]
    on_real = is_open & real[:, None, None, :]
    # A mask that hides other keys than the padding was neither forgotten nor too weak.
    hides_other_keys = bool(((scores <= MASKED).all(2) & real[:, None]).any())
    if not on_padding.any() or not on_real.any() or hides_other_keys:
        return None
    products = arrays.q @ arrays.k.mT
    if not products[on_padding].any():
        return None

    # On real keys, the scores are a line in q·k. What is left over on the padding keys is the mask's doing.
    x = products[on_real] - products[on_real].mean()
    slope = (x * scores[on_real]).sum() / x.square().sum()
    added = scores - slope * products
    padding_rows = scores.transpose(1, 2)[~real]
    return {
        "share_left": float(scores[on_padding].abs().max() / (slope * products[on_padding]).abs().max()),
        "shift": float(added[on_padding].mean() - added[on_real].mean()),
        "padding_rows_are_hidden": bool((padding_rows <= MASKED).all()),
    }
