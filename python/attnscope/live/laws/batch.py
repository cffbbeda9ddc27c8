"""Laws of the batch: an item gives the same in any place of it, and by itself."""

from __future__ import annotations

import torch
from torch import Tensor

from ...evidence import MASKED, Obstructed
from ..call import Run
from ..graph import Node, walk
from ..recording import Recording
from ..sequences import Sequence
from ..tape import OnNode
from .disturbance import padded_sequences
from .reruns import differ, positions_line, run_again


def first_astray(recording: Recording, sequence: Sequence) -> Node | None:
    """Moves each item on by one place. If the output does not move with them, the step that is to blame."""
    output = recording.output
    if output is None or output not in recording.run.outputs or sequence.items not in output.shape:
        return None
    if sequence.items in (1, sequence.tokens) or recording.is_random:
        return None
    position = recording.run.outputs.index(output)

    def follows(before: Tensor, after: Tensor) -> bool:
        return has_moved_on(before, after, sequence, recording.rounding)

    try:
        if follows(recording.returned[position], run_moved(recording, sequence, None).outputs[position].value):
            return None
        nodes = run_moved(recording, sequence, lambda *_: None).nodes
    except Obstructed:
        # Some models want their items sorted by length.
        return None
    # Experts take other steps for other tokens, and then the two tapes cannot be laid side by side.
    if [node.name for node in nodes] != [node.name for node in recording.run.nodes]:
        return None

    def is_astray(node: Node) -> bool:
        return not follows(node.value, nodes[node.index].value)

    first = min(filter(is_astray, walk([output], is_astray, forward=False)), key=lambda node: node.index, default=None)
    return first if first is not None and (is_to_blame(first, nodes) or adds_positions(first)) else None


def is_to_blame(step: Node, moved_nodes: list[Node]) -> bool:
    """Only if it takes nothing but weights and states that did move. Anything else may rightly be for one item."""
    operands = [one for one in step.parents if one.origin.parents or not one.origin.is_learned]
    have_moved = [one.is_state and not torch.equal(one.value, moved_nodes[one.index].value) for one in operands]
    picks_an_item = step.is_view and step.value.numel() < step.parents[0].value.numel()
    return bool(operands) and all(have_moved) and not picks_an_item


def adds_positions(step: Node) -> bool:
    """Whether it adds a table that no argument has a part in, before any attention."""
    tables = [
        one for one in step.parents if one.is_fixed and not one.inputs and (one.origin.owner or one.origin.parents)
    ]
    return step.name == "add" and not step.sites and any(bool((one.value > MASKED).all()) for one in tables)


def run_moved(recording: Recording, sequence: Sequence, on_node: OnNode | None) -> Run:
    """Masks and lengths move with the sequences. Any other states stay, since their axes are not known."""
    changes = {}
    for argument in recording.call.arguments:
        own = next((one for one in recording.sequences if one.argument is argument), None)
        if own is None and argument.holds_vectors:
            continue
        axis = own.item_axis if own else 0
        if axis is not None and argument.tensor.shape[axis : axis + 1] == (sequence.items,):
            changes[argument] = argument.tensor.roll(1, axis)
    return run_again(recording, recording.call.stand_in(in_eval_mode=True, changes=changes), on_node)


def has_moved_on(before: Tensor, after: Tensor, sequence: Sequence, rounding: float) -> bool:
    """The items may share an axis with heads or tokens, which come before them or after."""
    if before.shape != after.shape or before.is_complex() or not differ(before, after, rounding):
        return True
    items = sequence.items
    # Two towers score each item against every other.
    if before.shape == (items, items) and not differ(before.roll((1, 1), (0, 1)), after, rounding):
        return True
    for axis, size in enumerate(before.shape):
        if size == sequence.tokens and items in before.shape:
            continue
        splits = {(items, size // items), (size // items, items)} if size % items == 0 else set()
        for split in splits:
            moved = before.unflatten(axis, split).roll(1, axis + split.index(items)).flatten(axis, axis + 1)
            if not differ(moved, after, rounding):
                return True
    return False


def cut(tensor: Tensor, size: int, kept: Tensor, axes: range) -> Tensor:
    """Keeps some entries along each of these axes that has this size."""
    for axis in axes:
        if axis < tensor.ndim and tensor.shape[axis] == size:
            tensor = tensor.index_select(axis, kept.to(tensor.device))
    return tensor


def alone_as_in_batch(recording: Recording) -> None:
    if recording.clues.has(
        "padding-attended", "padding-moves-output", "padding-moves-tokens", "padding-moves-pooled", "place-matters"
    ):
        return
    sequence, output = padded_sequences(recording)[0], recording.output
    is_ambiguous = (
        sequence.items == sequence.tokens or sum(one.tokens == sequence.tokens for one in recording.sequences) > 1
    )
    if (
        sequence.real is None
        or sequence.places is None
        or sequence.layer is None
        or is_ambiguous
        or recording.is_random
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
