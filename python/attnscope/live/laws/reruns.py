"""Laws that take another run of the model itself: no dropout runs, and a run repeats."""

from __future__ import annotations

import torch
from torch import Tensor

from ...evidence import Obstructed, summary
from ..call import Run, StandIn
from ..frames import Stack
from ..fused import Dropout
from ..graph import Node, ancestors, between, side_operands, upstream
from ..recording import Recording
from ..replay import largest_unmasked
from ..sites import Site
from ..tape import OnNode, Tape

# Logits are large, so they are compared so many numbers at a time.
CHUNK = 1 << 18


def forget(_: Tape, node: Node) -> None:
    """Only the graph is wanted, and not its numbers."""
    node.value = node.value.to("meta") if node.is_state else node.value


def run_again(recording: Recording, stand_in: StandIn, on_node: OnNode | None = None) -> Run:
    try:
        return recording.call.run(stand_in, on_node, skips_dropout=True)
    # The model has run once already, so it is the change that it cannot take. That is no fault of the model's.
    except Exception as error:
        raise Obstructed("model-failed", summary(error)) from error


def differ(one: Tensor, other: Tensor, rounding: float, slack: float = 1.0) -> bool:
    """By more than another order of summing explains."""
    if one.shape != other.shape or not one.is_floating_point():
        return one.shape != other.shape or not torch.equal(one, other)
    tolerance = slack * (1e-3 + 16 * rounding)
    if torch.equal(one, other):
        return False
    largest = gap = 0.0
    for parts in zip(one.flatten().split(CHUNK), other.flatten().split(CHUNK), strict=True):
        first, second = (part.float().nan_to_num(0, 0, 0).clamp(-1e4, 1e4) for part in parts)
        largest = max(largest, float(largest_unmasked(first)))
        gap = max(gap, float((first - second).abs().max()))
    return bool(gap > tolerance * largest)


def no_dropout(recording: Recording) -> None:
    """The recorded run was in eval mode, so it takes one in the model's own mode to see what that adds."""
    dropout = recording.run.opener.dropout
    clue = "dropout-in-eval"
    if dropout is None:
        stand_in = recording.call.stand_in(in_eval_mode=False)
        is_training = any(module.training for module in stand_in.modules)
        dropout = run_again(recording, stand_in).opener.dropout if is_training else None
        clue = "dropout-ran"
    if dropout is not None:
        note_dropout(recording, clue, dropout)


def note_dropout(recording: Recording, clue: str, dropout: Dropout) -> None:
    names = [scope.name for scope in dropout.scope.and_outer()] if dropout.scope else []
    inside = [layer for layer in recording.layers if (block := recording.blocks[layer]) and block.name in names]
    layer = inside[0] if inside else recording.layer_at(dropout.index) or next(iter(recording.layers), None)
    recording.clues.add(clue, layer, dropout.stack, module=names[0] if names else None, rate=dropout.rate)


def repeats(recording: Recording) -> None:
    """Every other law holds for this one run, and says little if the next run is another."""
    drawn = [node for node in recording.run.nodes if node.is_random and node.redo is None and node in recording.live]
    try:
        again = run_again(recording, recording.call.stand_in(in_eval_mode=True))
        # A module that makes its weights in its first call keeps them from then on.
        fresh = list(filter(is_new_weight, drawn))
        if fresh and any(map(is_new_weight, run_again(recording, again.stand_in, forget).nodes)):
            recording.clues.add("weights-made-in-forward", recording.layer_at(fresh[0].index), fresh[0])
    except Obstructed as obstacle:
        recording.clues.add("second-run-failed", None, error=obstacle.detail)
        return
    pairs = zip(recording.run.outputs, again.outputs, strict=False)
    if any(differ(one.value, other.value, recording.rounding, slack=0.1) for one, other in pairs):
        recording.clues.add("not-repeatable", None)
    elif drawn and not fresh:
        recording.clues.add("draws-noise", None, drawn[0])


def is_new_weight(node: Node) -> bool:
    return node.is_random and node.is_learned and node.is_fixed and node.is_written


def positions_line(site: Site) -> Stack:
    """Where the positions of a site's tokens are counted or cut from a table, or else where they act."""
    states = site.k.projection.states if site.k.projection else site.k.rows.node
    adders = sorted((node for node in upstream(states) if node.name == "add"), key=lambda node: node.index)
    steps = [(node, one) for node in adders for one in node.parents if one.is_fixed or one.origin.is_lookup]
    turns = side_operands(between(site.k.source, site.k.rows.node))
    steps += [(node, table) for node, table in turns if node.name == "mul" and table.is_fixed and not table.is_learned]
    for _, table in steps:
        for node in sorted(ancestors([table]) if not table.is_state else [], key=lambda one: one.index):
            is_counted = node.name == "arange" and node.value.numel() == site.shape[2]
            if is_counted or (node.name == "slice" and site.shape[2] == node.shape[node.settings[1]]):
                return node.stack
    return steps[0][0].stack if steps else ()
