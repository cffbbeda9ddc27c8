"""Adds noise to some tokens of an input, runs the tape again, and tells where it shows."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from torch import Tensor

from ...evidence import Obstructed
from ..graph import Node, upstream
from ..layers import Layer
from ..recording import Recording
from ..replay import changed_nodes, moved_cells, replay, replayed
from ..sequences import Sequence
from ..sites import Rows


class Disturbance:
    """Most laws hold, so only the watched states are kept. To find where one breaks, the tape runs once more."""

    def __init__(self, recording: Recording, sequence: Sequence, where: Tensor) -> None:
        """`where` is [items, tokens]."""
        if recording.watched is None:
            raise Obstructed("no-output")
        self.output = recording.watched
        self.layers = recording.layers
        self.changes = sequence.disturbed(where)
        self.values: dict[Node, Tensor] = {}

    def value_of(self, node: Node) -> Tensor:
        if node not in self.values:
            self.values[node] = replay(self.changes, [node]).get(node, node.value)
        return self.values[node]

    def moved(self, node: Node) -> Tensor:
        return moved_cells(node.value, self.value_of(node))

    def each_moved(self) -> Iterator[tuple[Node, Tensor]]:
        """Every node that the noise can reach, in order, with its cells that have moved."""
        return ((node, moved_cells(node.value, value)) for node, value in replayed(self.changes, [self.output]))


def by_token(rows: Rows, moved: Tensor) -> Tensor:
    """[items, heads, tokens]: which of the rows have a cell that has moved."""
    return rows.arrange(moved).any(-1).cpu()


def first_sequence(recording: Recording) -> Sequence:
    if not recording.sequences:
        raise Obstructed("no-input")
    return recording.sequences[0]


def padded_sequences(recording: Recording) -> list[Sequence]:
    padded = [one for one in recording.sequences if one.real is not None and not one.real.all()]
    if not padded:
        raise Obstructed("no-padding")
    return padded


class Leak(Disturbance):
    """Noise on some tokens of one item, which must leave its other tokens alone."""

    def __init__(self, recording: Recording, sequence: Sequence, item: int, tokens: Tensor) -> None:
        where = sequence.of_item(item, tokens)
        super().__init__(recording, sequence, where)
        self.item, self.items = item, sequence.items
        self.kept = self._kept_keys(sequence, where)
        are_frames = sequence.layer is not None and sequence.places is None and len(self.kept) != sequence.tokens
        self.start = sequence.layer.first.k.source.index if sequence.layer and are_frames else 0
        """The index of the first node whose tokens are those of `kept`."""

    def _kept_keys(self, sequence: Sequence, where: Tensor) -> Tensor:
        """The first layer's keys that are not disturbed, or the input's tokens if those cannot be told."""
        own = ~where[self.item]
        at_keys = sequence.at_keys(where, otherwise=False)
        if at_keys is not None:
            return ~at_keys[self.item] if len(at_keys) == self.items and at_keys.shape[1] <= sequence.tokens else own
        if sequence.layer is None or sequence.layer.first.shape[0] != self.items:
            return own
        # A sound has fewer frames by the time that they attend. If the noise has spread to most, it has leaked already.
        rows = sequence.layer.first.k.rows
        unmoved = ~by_token(rows, self.moved(rows.node))[self.item].any(0)
        return unmoved if len(unmoved) < len(own) and unmoved.float().mean() > own.float().mean() / 2 else own

    def token_axes(self, moved: Tensor) -> list[int]:
        """Those of the tokens' size. The items' axis may have it too, and shows by moving at one place only."""
        axes = [axis for axis, size in enumerate(moved.shape) if size == len(self.kept)]
        for axis in axes if self.items == len(self.kept) else []:
            if moved.select(axis, self.item).sum() == moved.sum():
                return [other for other in axes if other != axis]
        return axes

    def leaks(self, moved: Tensor, axes: list[int]) -> bool:
        """Where the tokens cannot be found, a leak moves far more than the disturbed tokens' share of one item."""
        if not axes:
            share = 1 - float(self.kept.float().mean())
            return float(moved.float().mean()) * self.items > (1 + share) / 2
        # Scores have two such axes, and a kept query may rightly have another score for a disturbed key.
        for axis in axes:
            moved = moved.index_select(axis, self.kept.nonzero().flatten().to(moved.device))
        return bool(moved.any())

    def shows_in(self, moved: Tensor) -> bool:
        return self.leaks(moved, self.token_axes(moved))

    def reaches(self, node: Node) -> bool:
        return self.shows_in(self.moved(node))

    @functools.cached_property
    def token_states(self) -> list[Node]:
        """The nodes within its reach that have an axis of tokens, and features beside it."""
        nodes = [node for node in changed_nodes(self.changes, [self.output]) if node.index >= self.start]
        least = 2 if self.items == len(self.kept) else 1
        return [node for node in nodes if node.value.ndim > 2 and node.shape.count(len(self.kept)) >= least]

    def each_token_state(self) -> Iterator[tuple[Node, Tensor]]:
        states = set(self.token_states)
        return ((node, moved) for node, moved in self.each_moved() if node in states)

    def attending_layer(self) -> Layer | None:
        """The layer whose attention lets it through first. None if it gets through somewhere else."""
        ends = [(layer.first.v.rows, layer.first.result) for layer in self.layers]
        nodes = {rows.node for pair in ends for rows in pair}
        self.values |= {node: node.value for node in nodes} | replay(self.changes, nodes)
        for layer, pair in zip(self.layers, ends, strict=True):
            values, results = (by_token(rows, self.moved(rows.node)) for rows in pair)
            if self.leaks(values, [2] if values.shape[2] == len(self.kept) else []):
                return None
            has_tokens = results.shape[2] == len(self.kept) and layer.kind != "cross"
            if self.leaks(results, [2] if has_tokens else []):
                return layer
        return None

    @property
    def loses_tokens(self) -> bool:
        """Whether the input's tokens are no longer those of the last layer, as a sound's samples are not."""
        last = self.layers[-1].first.product.index if self.layers else -1
        return not self.token_states or self.token_states[-1].index < last

    def first_spread(self) -> Node:
        return next(node for node, moved in self.each_moved() if self.shows_in(moved))

    def first_link(self) -> Node | None:
        """Scores are left out, since relative positions skew them, and a mask may yet hide what has moved."""
        scores = {node for layer in self.layers for node in upstream(layer.first.scores.node)}
        links = (node for node, moved in self.each_token_state() if node not in scores and self.shows_in(moved))
        return next(links, None)
