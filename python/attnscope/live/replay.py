"""Runs a stretch of the graph again: on other numbers, or on labels that show where each number goes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping

import torch
from torch import Tensor

from ..evidence import MASKED
from .graph import Linear, Node, walk

WRITES = {"index_put", "index_copy", "scatter", "copy"}
# Besides views, these only move numbers.
MOVES = {
    *["_unsafe_view", "cat", "stack", "repeat", "roll", "flip", "pixel_shuffle", "pixel_unshuffle"],
    *["index", "index_select", "gather", "unsafe_split", "overlay", *WRITES],
}


def needed_nodes(starts: Mapping[Node, Tensor], targets: Iterable[Node]) -> list[Node]:
    first = min(node.index for node in starts)
    found = walk(targets, lambda node: node.index > first and node not in starts, forward=False)
    return [node for node in found if node.index > first and node not in starts][::-1]


def changed_nodes(changes: Mapping[Node, Tensor], targets: Iterable[Node]) -> list[Node]:
    """The changed nodes, and those that can be made again from them on the way to the targets."""
    changed = dict.fromkeys(changes)
    for node in needed_nodes(changes, targets):
        if node.redo is not None and node.is_float and any(parent in changed for parent in node.parents):
            changed[node] = None
    return list(changed)


def replayed(
    changes: Mapping[Node, Tensor], targets: Iterable[Node], exactly: bool = False
) -> Iterator[tuple[Node, Tensor]]:
    """The changed values, and each that follows from them on the way to the targets. None is kept past its last use.

    Masks, indices and random numbers stay as they were. So a token keeps its experts, and no shape changes.
    `exactly` leaves out 16-bit rounding.
    """
    values = dict(changes)
    yield from changes.items()
    nodes = changed_nodes(changes, targets)[len(changes) :]
    last_users = {parent: node for node in nodes for parent in node.parents}
    for node in nodes:
        assert node.redo is not None
        operands = [values[parent] if parent in values else remembered(parent) for parent in node.parents]
        if exactly:
            operands = [widened(operand) for operand in operands]
        is_rounding = exactly and node.name == "_to_copy" and node.parents[0].is_float
        values[node] = operands[0].to(node.device) if is_rounding else node.redo(operands)
        yield node, values[node]
        for parent in node.parents:
            if last_users[parent] is node:
                values.pop(parent, None)


def replay(changes: Mapping[Node, Tensor], targets: Iterable[Node], exactly: bool = False) -> dict[Node, Tensor]:
    """The new values of those targets that the changes reach."""
    wanted = set(targets)
    return {node: value for node, value in replayed(changes, wanted, exactly) if node in wanted}


def remembered(node: Node) -> Tensor:
    """Zeros stand for states that a capture has forgotten."""
    return torch.zeros_like(node.value, device=node.device) if node.value.is_meta else node.value


def probe(changes: Mapping[Node, Tensor], target: Node) -> Tensor:
    """What a short stretch makes of some probe values."""
    return widened(replay(changes, [target], exactly=True).get(target, remembered(target)))


def widened(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.is_floating_point() else tensor


def noise_like(tensor: Tensor, seed: int = 0) -> Tensor:
    """Numbers of size 1, from a generator of their own."""
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(tensor.shape, generator=generator).to(tensor.device)


def size_of(tensor: Tensor) -> float:
    return float(tensor.float().nan_to_num(0, 0, 0).square().mean().sqrt())


def moved_cells(before: Tensor, after: Tensor) -> Tensor:
    """Those that a change cannot reach are computed as before, to the bit."""
    # Infinite logits that stay so count for nothing.
    before, after = before.nan_to_num(0, 0, 0), after.nan_to_num(0, 0, 0)
    return (after - before).abs() > 1e-5 * largest_unmasked(before)


def largest_unmasked(tensor: Tensor) -> Tensor:
    """The size of its numbers, which a mask's fill must not set."""
    sizes = tensor.abs()
    return sizes.masked_fill(sizes > -MASKED, 0).max()


def numbered(node: Node) -> Tensor:
    """A label for each cell of a node. They start at 1, since 0 stands for no label."""
    count = node.value.numel()
    dtype = torch.int32 if count < 2**31 - 1 else torch.int64
    return torch.arange(1, count + 1, dtype=dtype, device=node.device).view(node.shape)


def follow(starts: Mapping[Node, Tensor], target: Node, through_products: bool = False) -> dict[Node, Tensor]:
    """The labels at each node on the way to the target. A number keeps its label while it is moved, scaled or masked.

    With `through_products`, a linear map hands on a label that all the features of a token share.
    """
    labels = dict(starts)
    for node in needed_nodes(starts, [target]):
        if any(parent in labels for parent in node.parents):
            # A step that cannot take labels loses them.
            with contextlib.suppress(RuntimeError):
                if (found := labels_after(node, labels, through_products)) is not None and found.shape == node.shape:
                    labels[node] = found
    return labels


def labels_after(node: Node, labels: Mapping[Node, Tensor], through_products: bool) -> Tensor | None:
    first = node.parents[0]
    known = [labels[parent] for parent in node.parents if parent in labels]
    if node.is_lookup:
        return known[0].reshape(*node.shape[:-1], 1).expand(node.shape) if one_row_each(known[0], node) else None
    if node.is_product:
        return labels_after_product(node, labels, through_products)
    if node.name == "view_as_complex":
        return known[0][..., 0]
    if node.name == "view_as_real":
        return known[0][..., None].expand(node.shape)
    if node.name == "im2col" and node.redo is not None:
        return node.redo([known[0].double()]).to(known[0])
    if node.name == "constant_pad_nd":
        return torch.constant_pad_nd(known[0], node.settings[1])
    # A constant that is written over a number masks it, as masked_fill does.
    is_masking = node.name in WRITES and node.is_float and all(parent.is_fixed for parent in node.parents[1:])
    if (node.is_view or node.name in MOVES) and node.redo is not None and not is_masking:
        blank = known[0].new_zeros(())
        is_moved = [
            parent.is_float == first.is_float and (parent is first or moves_all(node)) for parent in node.parents
        ]
        pairs = list(zip(node.parents, is_moved, strict=True))
        if not any(parent in labels for parent, moved in pairs if moved):
            return None
        return node.redo([labels.get(one, blank.expand(one.shape)) if moved else one.value for one, moved in pairs])
    return next((found for found in known if found.shape == node.shape), None)


def moves_all(node: Node) -> bool:
    """Whether no operand is an index, even where ids are moved."""
    return node.parents[0].is_float or node.name in ("cat", "stack", "copy", "overlay")


def one_row_each(ids: Tensor, lookup: Node) -> bool:
    return bool(ids.numel() * lookup.shape[-1] == lookup.value.numel())


def labels_after_product(node: Node, labels: Mapping[Node, Tensor], through_products: bool) -> Tensor | None:
    linear = Linear.of(node)
    if linear is None or linear.states not in labels:
        return None
    given = labels[linear.states]
    if not through_products:
        # This is how talking heads keep their cells.
        return given if given.shape == node.shape else None
    rows = linear.rows(given)
    if rows.shape[0] * linear.width != node.value.numel() or (rows != rows[:, :1]).any():
        return None
    return linear.from_rows(rows[:, :1].expand(-1, linear.width))
