"""Laws that take another run of the model itself: no dropout runs, a run repeats, and an item needs no batch."""

from __future__ import annotations

import torch
from torch import Tensor

from ...evidence import Obstructed, summary
from ..call import Run, StandIn
from ..frames import Stack
from ..fused import Dropout
from ..graph import Node, between, side_operands, upstream
from ..recording import Recording
from ..sequences import Sequence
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
        largest = max(largest, float(first.abs().max()))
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


def cut(tensor: Tensor, size: int, kept: Tensor, axes: range) -> Tensor:
    """Keeps some entries along each of these axes that has this size."""
    for axis in axes:
        if axis < tensor.ndim and tensor.shape[axis] == size:
            tensor = tensor.index_select(axis, kept.to(tensor.device))
    return tensor


def alone_as_in_batch(recording: Recording) -> None:
    if recording.clues.has("padding-attended", "padding-moves-output", "padding-moves-tokens", "padding-moves-pooled"):
        return
    padded = [one for one in recording.sequences if one.real is not None and not one.real.all()]
    if not padded:
        raise Obstructed("no-padding")
    sequence, output = padded[0], recording.output
    is_ambiguous = (
        sequence.items == sequence.tokens or sum(one.tokens == sequence.tokens for one in recording.sequences) > 1
    )
    is_random = any(node.is_random for node in recording.live)
    if (
        sequence.real is None
        or sequence.places is None
        or sequence.layer is None
        or is_ambiguous
        or is_random
        or output not in recording.run.outputs
    ):
        return
    item = int(sequence.real.sum(1).argmin())
    kept = sequence.real[item].nonzero().flatten()
    if len(kept) == 0:
        return

    def alone(tensor: Tensor, has_features: bool) -> Tensor:
        axes = range(tensor.ndim - has_features)
        item_axes = [axis for axis in axes if tensor.shape[axis] == sequence.items][:1]
        tensor = tensor.narrow(item_axes[0], item, 1) if item_axes else tensor
        return cut(tensor, sequence.tokens, kept, axes)

    changes = {one: alone(one.tensor, one.holds_vectors) for one in recording.call.arguments}
    try:
        again = run_again(recording, recording.call.stand_in(in_eval_mode=True, changes=changes))
    except Obstructed:
        # Many models are built for one size.
        return
    expected = alone(
        recording.returned[recording.run.outputs.index(output)],
        output.value.ndim > 2 or output.shape[-1] != sequence.tokens,
    )
    found = again.outputs[recording.run.outputs.index(output)].value
    if found.shape != expected.shape:
        return
    expected, found = real_part(expected, found, recording, sequence, item)
    if differ(expected, found, recording.rounding):
        is_pooled = sequence.tokens not in output.shape and len(recording.sequences) == 1
        recording.clues.add("alone-differs", None, positions_line(sequence.layer.first), is_meant=is_pooled, item=item)


def real_part(one: Tensor, other: Tensor, recording: Recording, sequence: Sequence, item: int) -> list[Tensor]:
    """Without the padding of any other sequence, whose outputs mean nothing."""
    both = [one, other]
    for target in recording.sequences:
        if target is not sequence and target.real is not None and len(target.real) > item:
            kept = target.real[item].nonzero().flatten()
            both = [cut(values, target.tokens, kept, range(values.ndim - 1)) for values in both]
    return both


def positions_line(site: Site) -> Stack:
    """Where positions join the states before a site, or else act on its keys."""
    states = site.k.projection.states if site.k.projection else site.k.rows.node
    for node in sorted(upstream(states), key=lambda one: one.index):
        if node.name == "add" and any(parent.is_fixed or parent.origin.is_lookup for parent in node.parents):
            return node.stack
    turns = [node for node, _ in side_operands(between(site.k.source, site.k.rows.node)) if node.name == "mul"]
    return turns[0].stack if turns else ()
