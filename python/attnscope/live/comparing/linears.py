"""Says how a linear map comes to differ: by its input, by its matrix or by its bias."""

from __future__ import annotations

from ..graph import Linear, Node, between
from . import states, weights
from .numbers import Pair
from .side import Difference, matrix_of


def have_same_input(pair: Pair, mine: Linear, theirs: Linear) -> bool:
    error = pair.error(mine.rows(mine.states.value), theirs.rows(theirs.states.value))
    return error <= pair.tolerance([mine.states], [theirs.states])


def share_rows(pair: Pair, mine: Linear, theirs: Linear) -> bool:
    """One may be several of the other, fused."""
    smaller, larger = sorted([matrix_of(mine), matrix_of(theirs)], key=len)
    return all(pair.has_row(larger, smaller[row]) for row in (0, len(smaller) // 2, -1))


def counterpart(pair: Pair, mine: Linear, candidates: list[Linear], matched: set[Linear]) -> Linear | None:
    """The reference's map that stands in this one's place."""
    inputs = matrix_of(mine).shape[1]
    fitting = [one for one in candidates if matrix_of(one).shape[1] == inputs]
    fitting.sort(key=lambda one: (one in matched, one.width != mine.width))
    with_same_input = [one for one in fitting if have_same_input(pair, mine, one)]
    with_same_rows = [one for one in fitting if share_rows(pair, mine, one)]
    if len(with_same_input) > 1 and mine.width > with_same_input[0].width:
        # Of the parts of a fused map, the one at fault.
        return min(with_same_input, key=lambda one: one in with_same_rows)
    with_both = [one for one in with_same_rows if one in with_same_input]
    unused = [one for one in fitting if one not in matched]
    return next(iter(with_both + with_same_rows + with_same_input + unused), None)


def explain(pair: Pair, mine: Linear, theirs: Linear, unmatched: list[Linear]) -> Difference:
    place, stack = pair.mine.place(mine.node), mine.node.stack
    names = {"name": pair.mine.name(mine.weight), "theirs": pair.reference.name(theirs.weight)}
    if not have_same_input(pair, mine, theirs):
        if mine.axis != -1 or theirs.axis != -1:
            return Difference("other-input", place, stack, names)
        return states.explain_input(pair, mine, theirs, unmatched)
    if share_rows(pair, mine, theirs):
        error = pair.error(mine.rows(mine.node.value), theirs.rows(theirs.node.value))
        found = weights.explain(pair, biases(mine), biases(theirs), place, stack)
        return found or Difference("other-numbers", place, stack, {**names, "error": 100 * min(error, 1)})

    matrix, expected = matrix_of(mine), matrix_of(theirs)
    for block in matrix.split(matrix.shape[1]) if len(matrix) % matrix.shape[1] == 0 else []:
        if pair.has_row(expected, block[:, -1]):
            return Difference("matrix-transposed", place, stack, names)
    # A matrix that is not square loads the wrong way round only by a reshape.
    if pair.are_same_weights(matrix, expected.T):
        return Difference("matrix-transposed", place, stack, names)
    for other in pair.reference.linears.values():
        if share_rows(pair, mine, other) and not have_same_input(pair, mine, other):
            return Difference("weights-swapped", place, stack, {**names, "found": pair.reference.name(other.weight)})
    return Difference("weights-not-loaded", place, stack, names)


def biases(linear: Linear) -> list[Node]:
    operands = [parent for node in between(linear.node, linear.output) for parent in node.parents]
    return weights.learned_among(one for one in operands if one is not linear.weight)
