"""Whether two sets of numbers are the same: on the real tokens, in whichever order each model keeps them."""

from __future__ import annotations

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from ..graph import Node
from .side import Side

# Correct float32 steps come within a tenth of this, since no step inherits the error of those before it.
FLOAT32_TOLERANCE = 2e-5
# The angles of sines and cosines lose digits as the positions grow.
TOLERANCE_PER_TOKEN = 2e-7
# So many rows tell a column from any other.
SAMPLED_ROWS = 48
MOST_COLUMN_PAIRS = 400_000_000


def error_between(mine: Tensor, theirs: Tensor) -> float:
    """Relative to their size. NaN agrees with nothing."""
    if mine.shape != theirs.shape:
        return math.inf
    mine, theirs = mine.float(), theirs.to(mine.device, torch.float32)
    error = (mine - theirs).norm() / torch.maximum(mine.norm(), theirs.norm()).clamp(min=1e-30)
    return float(error.nan_to_num(torch.inf, torch.inf))


class Pair:
    def __init__(self, mine: Side, reference: Side) -> None:
        self.mine = mine
        self.reference = reference
        self.real_tokens = {side: real for side in ("self", "decoder") if (real := self._real(side)) is not None}
        tokens = max(real.shape[1] for real in self.real_tokens.values())
        self.least_tolerance = FLOAT32_TOLERANCE + TOLERANCE_PER_TOKEN * tokens
        self.weight_tolerance = self.tolerance(mine.weights, reference.weights)

    def _real(self, side: str) -> Tensor | None:
        layer = self.reference.recording.first_layer(side)
        if layer is None:
            return None
        items, _, _, keys = layer.first.shape
        known = (one.recording.real_keys(side) for one in (self.reference, self.mine))
        fitting = [real for real in known if real is not None and real.shape == (items, keys) and not real.all()]
        return fitting[0] if fitting else torch.ones(items, keys, dtype=torch.bool)

    def tolerance(self, mine: list[Node], theirs: list[Node]) -> float:
        """It follows the coarsest type that any of these steps has read."""
        sides = [(self.mine, mine), (self.reference, theirs)]
        precisions: list[float] = [side.precision(node) for side, nodes in sides for node in nodes]
        return float(self.least_tolerance + max(precisions, default=0.0))

    def row_orders(self, my_rows: int, their_rows: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Each way in which the rows of the two could be the same real tokens."""
        fits_a_batch = False
        for real in self.real_tokens.values():
            items, tokens = real.shape
            item, token = real.nonzero().T
            orders = [item * tokens + token, token * items + item][: 1 + (items > 1)]
            if my_rows == their_rows == real.numel():
                fits_a_batch = True
                yield from ((mine, theirs) for mine in orders for theirs in orders)
            # One side may go on with only each item's first token, or its last.
            each = torch.arange(items)
            last_real = (real * torch.arange(tokens)).argmax(1)
            for picked in (each * tokens + place for place in (0, tokens - 1, last_real)):
                if (my_rows, their_rows) == (items, real.numel()):
                    yield each, picked
                elif (my_rows, their_rows) == (real.numel(), items):
                    yield picked, each
        if my_rows == their_rows and not fits_a_batch:
            yield torch.arange(my_rows), torch.arange(my_rows)

    def aligned(self, mine: Tensor, theirs: Tensor) -> tuple[Tensor, Tensor]:
        """The real tokens of two sets of states, in the order that brings them nearest. The features come last."""
        mine, theirs = (torch.atleast_2d(states).flatten(0, -2).float() for states in (mine, theirs.to(mine.device)))
        pairs = [(mine[my_rows], theirs[their_rows]) for my_rows, their_rows in self.row_orders(len(mine), len(theirs))]
        return min(pairs, key=lambda pair: error_between(*pair), default=(mine, theirs))

    def error(self, mine: Tensor, theirs: Tensor) -> float:
        return error_between(*self.aligned(mine, theirs))

    def agree(self, mine: Node, theirs: Node) -> bool:
        return self.error(mine.value, theirs.value) <= self.tolerance([mine], [theirs])

    def are_same_weights(self, mine: Tensor, theirs: Tensor) -> bool:
        return error_between(mine.flatten(), theirs.flatten()) <= self.weight_tolerance

    def has_row(self, matrix: Tensor, row: Tensor) -> bool:
        if matrix.shape[1] != len(row) or not row.any():
            return False
        row = row.to(matrix.device, torch.float32)
        return bool((matrix - row).norm(dim=1).min() <= 2 * self.weight_tolerance * row.norm())


def nearest_columns(mine: Tensor, theirs: Tensor) -> Tensor | None:
    """For each of my columns, the index of the nearest of theirs. None if there are too many to search."""
    if mine.shape[1] * theirs.shape[1] > MOST_COLUMN_PAIRS:
        return None
    step = -(-len(mine) // SAMPLED_ROWS)
    candidates = theirs[::step].T.double().nan_to_num()
    return torch.cat(
        [torch.cdist(some, candidates).argmin(1) for some in mine[::step].T.double().nan_to_num().split(1024)]
    )
