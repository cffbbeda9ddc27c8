"""Laws of what may move what: every input moves the output, and neither another item nor the padding does."""

from __future__ import annotations

import torch

from ...evidence import MASKED, Obstructed
from ..forms.masks import where_made, where_missing
from ..forms.scores import ScoreMap
from ..frames import construction
from ..graph import Node, ancestors, walk
from ..recording import Recording
from ..replay import size_of
from ..sequences import Sequence
from ..sites import Site
from .batch import adds_positions, first_astray
from .disturbance import Disturbance, Leak, by_token, first_sequence, padded_sequences

VANISHED = 1e-6


def inputs_matter(recording: Recording) -> None:
    for sequence in recording.sequences:
        disturbance = Disturbance(recording, sequence, ~sequence.of_item(0, slice(0)))
        others = [node for node in recording.run.outputs if node.is_state and node is not recording.output]
        is_elsewhere = not disturbance.output.inputs & sequence.argument.bit
        if is_elsewhere and any(node.inputs & sequence.argument.bit for node in others):
            continue
        if torch.equal(disturbance.value_of(disturbance.output), disturbance.output.value):
            recording.clues.add("input-ignored", None, end_of_trace(disturbance, sequence), name=sequence.argument.name)


def end_of_trace(disturbance: Disturbance, sequence: Sequence) -> Node:
    """The step that undoes the noise, or else the last that is made of the input at all."""
    moved = [node for node, cells in disturbance.each_moved() if cells.any() and node not in sequence.entries]
    # Tiny starting weights can shrink the states until rounding loses them.
    if moved and size_of(moved[-1].value) < VANISHED:
        raise Obstructed()
    if moved and moved[-1].users:
        return moved[-1].users[0]
    return list(walk(sequence.entries, lambda node: node.is_float, forward=True))[-1]


def items_independent(recording: Recording) -> None:
    """An item gives the same in any place, and what one item moves and what another moves have nothing in common."""
    sequence = first_sequence(recording)
    if sequence.items == 1:
        raise Obstructed("one-item")
    one, other = (Disturbance(recording, sequence, sequence.of_item(item)) for item in (0, sequence.items - 1))
    if sequence.layer is not None and are_keys_the_items(sequence, sequence.layer.first, one):
        site = sequence.layer.first
        first, second = sequence.argument.tensor.shape[:2]
        line = construction(site.mix.scope) or site.mix.stack
        recording.clues.add("attends-across-items", sequence.layer, line, first=first, second=second)
    elif not recording.clues.has("copies-differ") and (astray := first_astray(recording, sequence)):
        if adds_positions(astray) and sequence.layer is not None:
            recording.clues.add("copies-differ", sequence.layer, astray)
        else:
            recording.clues.add("place-matters", recording.layer_at(astray.index), astray)
    elif (one.moved(one.output) & other.moved(other.output)).any():
        both = zip(one.each_moved(), other.each_moved(), strict=True)
        link = next(node for (node, by_one), (_, by_other) in both if (by_one & by_other).any())
        recording.clues.add("items-mix", recording.layer_at(link.index), link)


def are_keys_the_items(sequence: Sequence, site: Site, of_first_item: Disturbance) -> bool:
    keys_moved = by_token(site.k.rows, of_first_item.moved(site.k.rows.node))
    return bool(site.keys == sequence.items and keys_moved[..., 0].any(1).sum() > 1 and not keys_moved[..., 1:].any())


def padding_ignored(recording: Recording) -> None:
    padded = padded_sequences(recording)
    for sequence in padded:
        assert sequence.real is not None
        lengths = sequence.real.sum(1)
        item = int(lengths.masked_fill(lengths == 0, sequence.tokens).argmin())
        leak = Leak(recording, sequence, item, ~sequence.real[item])
        if not leak.reaches(leak.output):
            continue
        layer = leak.attending_layer()
        if layer is not None and not (layer.arrays_of().scores <= MASKED).all(2).any():
            recording.clues.add("padding-attended", layer, where_missing(ScoreMap.of(layer.first)))
        elif layer is not None:
            recording.clues.add("padding-moves-output", layer, where_made(ScoreMap.of(layer.first)))
        elif leak.loses_tokens or not recording.layers:
            link = leak.first_link() or leak.first_spread()
            recording.clues.add("padding-moves-output", recording.layer_at(link.index), link)
        elif (found := leak.first_link()) is not None:
            recording.clues.add("padding-moves-tokens", recording.layer_at(found.index), found)
        else:
            last = [node for node, moved in leak.each_token_state() if moved.any()][-1]
            on_the_way = ancestors([leak.output], last.index)
            pooling = next((user for user in last.users if user in on_the_way and user.is_float), last)
            recording.clues.add("padding-moves-pooled", None, pooling)
    # Padding in the target says nothing of the source's masks. In the target, the causal mask does their work.
    source = recording.sequence_of("self")
    if source is not None and source.token_axis is not None and source not in padded:
        raise Obstructed("no-padding", source.argument.name)
