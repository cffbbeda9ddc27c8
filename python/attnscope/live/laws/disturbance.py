"""Adds noise to some tokens of an input, runs the tape again, and tells where it shows."""

from __future__ import annotations

import torch
from torch import Tensor

from ...evidence import Obstructed
from ..graph import Node
from ..layers import Layer
from ..recording import Recording
from ..replay import replay
from ..sequences import Sequence
from ..sites import MASKED, Rows


class Disturbance:
    def __init__(self, recording: Recording, sequence: Sequence, where: Tensor) -> None:
        """`where` is [items, tokens]."""
        if recording.output is None:
            raise Obstructed("no-output")
        self.output = recording.output
        self.layers = recording.layers
        self.values = replay(sequence.disturbed(where), [self.output])

    def moved(self, node: Node) -> Tensor:
        """Which cells have moved. Those that the noise cannot reach are computed as before, to the bit."""
        if node not in self.values:
            return torch.zeros(node.shape, dtype=torch.bool, device=node.device)
        # Infinite logits that stay so count for nothing.
        before, after = (values.nan_to_num(0, 0, 0) for values in (node.value, self.values[node]))
        sizes = before.abs()
        return (after - before).abs() > 1e-5 * sizes.masked_fill(sizes > -MASKED, 0).max()

    def moved_rows(self, rows: Rows) -> Tensor:
        """[items, heads, tokens]"""
        return rows.arrange(self.moved(rows.node)).any(-1).cpu()


def of_item(sequence: Sequence, item: int, tokens: Tensor | slice = slice(None)) -> Tensor:
    where = torch.zeros(sequence.items, sequence.tokens, dtype=torch.bool, device="cpu")
    where[item, tokens] = True
    return where


def first_sequence(recording: Recording) -> Sequence:
    if not recording.sequences:
        raise Obstructed("no-input")
    return recording.sequences[0]


class Leak(Disturbance):
    """Noise on some tokens of one item, which must leave its other tokens alone."""

    def __init__(self, recording: Recording, sequence: Sequence, item: int, tokens: Tensor) -> None:
        where = of_item(sequence, item, tokens)
        super().__init__(recording, sequence, where)
        at_keys = sequence.at_keys(where, otherwise=False)
        is_one_for_one = at_keys is not None and len(at_keys) == sequence.items and at_keys.shape[1] <= sequence.tokens
        self.kept = ~(at_keys[item] if at_keys is not None and is_one_for_one else tokens)
        self.items = sequence.items

    def token_axes(self, moved: Tensor) -> list[int]:
        return [axis for axis, size in enumerate(moved.shape) if size == len(self.kept)]

    def leaks(self, moved: Tensor, axes: list[int]) -> bool:
        """Where the tokens cannot be found, a leak moves far more than the disturbed tokens' share of one item."""
        if axes:
            return all(bool(moved.movedim(axis, 0)[self.kept.to(moved.device)].any()) for axis in axes)
        share = 1 - float(self.kept.float().mean())
        return float(moved.float().mean()) * self.items > (1 + share) / 2

    def reaches(self, node: Node) -> bool:
        moved = self.moved(node)
        return self.leaks(moved, self.token_axes(moved))

    def token_states(self) -> list[Node]:
        """The nodes that have one axis of tokens, and features beside it."""
        return [node for node in self.values if node.value.ndim > 2 and len(self.token_axes(node.value)) == 1]

    def attending_layer(self) -> Layer | None:
        """The layer whose attention lets it through first. None if it gets through somewhere else."""
        for layer in self.layers:
            values, results = (self.moved_rows(rows) for rows in (layer.first.v.rows, layer.first.result))
            if self.leaks(values, [2] if values.shape[2] == len(self.kept) else []):
                return None
            has_tokens = results.shape[2] == len(self.kept) and layer.kind != "cross"
            if self.leaks(results, [2] if has_tokens else []):
                return layer
        return None

    def first_link(self) -> Node | None:
        return next((node for node in self.token_states() if self.reaches(node)), None)
