"""The law of a causal model: no output depends on a later token."""

from __future__ import annotations

import torch
from torch import Tensor

from ...evidence import MASKED, Obstructed
from ..forms.masks import TRIANGLES, where_missing
from ..forms.scores import ScoreMap
from ..graph import Node, walk
from ..layers import Layer
from ..recording import Recording, hides_later_keys
from ..sequences import Sequence
from .disturbance import Leak, first_sequence


def is_hidden(recording: Recording) -> None:
    """The caller may say that the model is causal. Otherwise a triangle that is built was meant to act."""
    declared = recording.call.causal
    if declared is False:
        raise Obstructed("declared-not-causal")
    sequence = recording.sequence_of("decoder") or first_sequence(recording)
    if not declared and not has_causal_mask(recording, sequence):
        layer = sequence.layer
        if layer is not None and has_unused_triangle(recording, layer.first.keys):
            recording.clues.add("triangle-unused", layer, where_missing(ScoreMap.of(layer.first)))
        elif layer is not None and is_built_causal(recording, layer):
            recording.clues.add("built-causal", layer, where_missing(ScoreMap.of(layer.first)))
        else:
            raise Obstructed("causality-unknown")
        return
    if sequence.token_axis is None or sequence.tokens < 4:
        raise Obstructed("tokens-not-found" if sequence.token_axis is None else "few-tokens")

    item = 0 if sequence.real is None else int(sequence.real.sum(1).argmax())
    read = sequence.tokens if sequence.places is None else min(sequence.tokens, sequence.places.shape[1])
    cut = read - max(read // 3, 2)
    # A model that pools neighbouring tokens leaks only inside a group, and one of two cuts falls inside one.
    for first_changed in (cut, cut + 1):
        leak = Leak(recording, sequence, item, torch.arange(sequence.tokens) >= first_changed)
        states = leak.token_states
        if not states:
            raise Obstructed("tokens-not-found")
        if leak.reaches(states[-1]):
            layer = leak.attending_layer()
            link = leak.first_link() or states[-1]
            line = where_missing(ScoreMap.of(layer.first)) if layer else link.stack
            clue = "future-seen" if declared else "future-seen-despite-mask"
            recording.clues.add(clue, layer or recording.layer_at(link.index), line, name=sequence.argument.name)
            return


def has_causal_mask(recording: Recording, sequence: Sequence) -> bool:
    if sequence.layer is None:
        tables = [node for node in recording.live if node.is_fixed and not node.is_learned]
        squares = [
            node.value
            for node in tables
            if node.shape[-2:] == (sequence.tokens, sequence.tokens) and not indexes_a_table(node)
        ]
        return any(is_triangle(square != 0, sequence.tokens) for square in squares)
    layers = [one for one in recording.layers if one.kind == sequence.layer.kind != "cross"]
    own = [layer for layer in layers if layer.first.k.source.inputs & sequence.argument.bit]
    return any(hides_later_keys(layer.arrays_of().scores) for layer in own)


def is_built_causal(recording: Recording, layer: Layer) -> bool:
    """Whether the modules around it were told so, and it hides no token from an earlier one."""
    modules = [scope.module for scope in layer.scope.and_outer()] if layer.scope else []
    settings = [getattr(owner, "causal", None) for owner in [recording.run.stand_in.root, *modules]]
    is_square = layer.first.shape[2] == layer.first.keys > 2
    return any(one is True for one in settings) and is_square and not hides_pairs(layer.arrays_of().scores)


def has_unused_triangle(recording: Recording, tokens: int) -> bool:
    """One that is built in the run, kept by a module or passed in, where no layer hides anything but padding."""
    if any(hides_pairs(layer.arrays_of().scores) for layer in recording.layers):
        return False
    built = [node for node in recording.run.nodes if node.name in TRIANGLES and not indexes_a_table(node)]
    kept = [buffer for scope in recording.run.scopes for buffer in scope.module.buffers(recurse=False)]
    unread = [one.tensor for one in recording.call.arguments if recording.run.leaves.get(one) not in recording.live]
    candidates = [node.value for node in built] + kept + unread
    return any(is_triangle(one, tokens) for one in candidates)


def hides_pairs(scores: Tensor) -> bool:
    """Whether a mask hides more than whole keys and whole queries."""
    is_open = scores > MASKED
    return not torch.equal(is_open, is_open.any(2, keepdim=True) & is_open.any(3, keepdim=True))


def indexes_a_table(triangle: Node) -> bool:
    return any(node.is_lookup or node.is_product for node in walk([triangle], lambda one: one.is_fixed, forward=True))


def is_triangle(tensor: Tensor, tokens: int) -> bool:
    if tensor.ndim < 2 or not 3 <= tokens <= min(tensor.shape[-2:]) or tensor.is_complex():
        return False
    corner = tensor.reshape(-1, *tensor.shape[-2:])[0, :tokens, :tokens]
    is_like_last = corner == corner[0, -1]
    return any(torch.equal(is_like_last, torch.ones_like(is_like_last).triu(offset)) for offset in (0, 1))
