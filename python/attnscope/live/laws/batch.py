"""Laws of the batch: an item gives the same in any place of it, and by itself."""

from __future__ import annotations

from torch import Tensor

from ...evidence import Obstructed
from ..arguments import Argument
from ..call import Run
from ..graph import Node, walk
from ..recording import Recording
from ..sequences import Sequence
from .reruns import differ, positions_line, run_again


def first_astray(recording: Recording, sequence: Sequence) -> Node | None:
    """Moves each item on by one place, in every argument. If the output does not move with them, where that starts."""
    output = recording.output
    if output is None or output not in recording.run.outputs or not can_be_moved(recording, sequence):
        return None
    changes = {one: moved_on(one, sequence) for one in recording.call.arguments}
    position = recording.run.outputs.index(output)

    def run(is_recorded: bool) -> Run:
        stand_in = recording.call.stand_in(in_eval_mode=True, changes=changes)
        return run_again(recording, stand_in, (lambda *_: None) if is_recorded else None)

    def follows(before: Tensor, after: Tensor) -> bool:
        return has_moved_on(before, after, sequence, recording.rounding)

    try:
        if follows(recording.returned[position], run(is_recorded=False).outputs[position].value):
            return None
    except Obstructed:
        # Some models want their items sorted by length.
        return None
    # Experts take other steps for other tokens, and then the two tapes cannot be laid side by side.
    nodes = run(is_recorded=True).nodes
    is_alike = [node.name for node in nodes] == [node.name for node in recording.run.nodes]

    def is_astray(node: Node) -> bool:
        return is_alike and not follows(node.value, nodes[node.index].value)

    return min(filter(is_astray, walk([output], is_astray, forward=False)), key=lambda node: node.index, default=output)


def can_be_moved(recording: Recording, sequence: Sequence) -> bool:
    """Not if something is drawn, or may hold a row for each item where we cannot tell or reach it."""
    items = sequence.items
    if items in (1, sequence.tokens) or sequence.has_swapped_axes or any(node.is_random for node in recording.live):
        return False
    arguments = set(recording.run.leaves.values())
    outside = [node for node in recording.live if node.name == "given" and not node.is_learned]
    if any(items in node.shape for node in outside if node not in arguments):
        return False
    tensors = [node.value for node in outside if node.owner is None]
    has_folded_heads = any(one.ndim == 3 and len(one) > items and one.shape[1] != items for one in tensors)
    return not has_folded_heads and all(one.shape != (items, items) for one in tensors)


def moved_on(argument: Argument, sequence: Sequence) -> Tensor:
    tensor = argument.tensor
    axes = [axis for axis, size in enumerate(tensor.shape[:2]) if size == sequence.items]
    return tensor.roll(1, sequence.item_axis if sequence.item_axis in axes else axes[0]) if axes else tensor


def has_moved_on(before: Tensor, after: Tensor, sequence: Sequence, rounding: float) -> bool:
    """The items may share an axis with heads or tokens, which come before them or after."""
    if before.shape != after.shape or before.is_complex() or not differ(before, after, rounding):
        return True
    items = sequence.items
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
