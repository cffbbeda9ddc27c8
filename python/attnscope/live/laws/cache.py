"""The law of a key cache: a cached step gives what the same token gets in a whole pass."""

from __future__ import annotations

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from ...evidence import Obstructed
from ..arguments import Argument
from ..forms.masks import where_applied
from ..forms.scores import ScoreMap
from ..frames import Stack
from ..layers import Collector, Layer
from ..recording import Recording
from ..sequences import Sequence
from .reruns import differ, positions_line, run_again


def cached_layers(recording: Recording) -> list[Layer]:
    """Those whose second step has more keys than queries."""
    stepped = [layer for layer in recording.layers if layer.kind != "cross" and len(layer.passes) > 1]
    return [layer for layer in stepped if layer.passes[1][0].shape[2] < layer.passes[1][0].keys]


def changes_nothing(recording: Recording) -> None:
    """Makes the prompt longer by the first new tokens, and holds their cached steps to that whole pass."""
    layers = cached_layers(recording)
    sequence = recording.sequence_of("decoder" if layers[0].kind == "decoder" else "self")
    if sequence is None or not sequence.is_ids or sequence.item_axis != 0:
        raise Obstructed("fixed-prompt")
    table = next(iter(sequence.entries)).parents[0]
    prompt, *steps = (node.parents[-1].value for node in table.users if node.is_lookup)
    count = min(2, len(steps), len(layers[0].passes) - 1)
    if count == 0 or any(step.numel() != sequence.items for step in steps[:count]) or len(prompt) != sequence.items:
        raise Obstructed("fixed-prompt")
    new_ids = torch.stack([step.flatten() for step in steps[:count]], 1)
    stand_in = recording.call.stand_in(in_eval_mode=True, changes=lengthened(recording, sequence, new_ids))
    whole = Collector([], 0, math.inf, recording.call)
    again = run_again(recording, stand_in, whole.on_node)
    longer = next(
        node.parents[-1].value for node in again.nodes if node.is_lookup and node.inputs & sequence.argument.bit
    )
    if not torch.equal(longer.flatten(), torch.cat([prompt, new_ids], 1).flatten()):
        raise Obstructed("fixed-prompt")

    for step in range(1, count + 1):
        for layer in layers:
            found = first_difference(layer, whole.layers[layer.number], step, step - 1 - count, recording.rounding)
            if found is not None:
                recording.clues.add("cache-differs", layer, found[1], name=found[0])
                return


def lengthened(recording: Recording, sequence: Sequence, new_ids: Tensor) -> Mapping[Argument, Tensor]:
    """A mask's last column is that of a real token, since generation pads on the left."""
    ids = sequence.argument.tensor
    others = [one for one in recording.call.arguments if one is not sequence.argument and one.tensor.shape == ids.shape]
    changes = {one: torch.cat([one.tensor, one.tensor[:, -1:].expand_as(new_ids)], 1) for one in others}
    return {**changes, sequence.argument: torch.cat([ids, new_ids.to(ids)], 1)}


def first_difference(layer: Layer, whole: Layer, step: int, row: int, rounding: float) -> tuple[str, Stack] | None:
    site, other = layer.passes[step][0], whole.first
    if site.shape[:2] != other.shape[:2]:
        raise Obstructed("fixed-prompt")
    keys = slice(max(other.keys + row + 1 - site.keys, 0), other.keys + row + 1)
    if differ(site.v.rows.arrange()[:, :, -1], other.v.rows.arrange()[:, :, row], rounding):
        return "values", positions_line(site)
    if differ(site.q.rows.arrange()[:, :, -1], other.q.rows.arrange()[:, :, row], rounding):
        return "queries", positions_line(site)
    maps = other.maps()[:, :, row]
    if differ(site.maps()[:, :, -1], maps[..., keys], rounding) or maps[..., : keys.start].any():
        have_same_keys = not differ(site.k.rows.arrange(), other.k.rows.arrange()[:, :, keys], rounding)
        return "weights", where_applied(ScoreMap.of(site)) if have_same_keys else site.k.rows.node.origin.stack
    return None
