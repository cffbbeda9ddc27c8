"""Says what has become of a weight that is not the reference's."""

from __future__ import annotations

from collections.abc import Iterable

from ..frames import Stack
from ..graph import Node, walk
from .numbers import Pair
from .side import Difference, Place


def learned_among(operands: Iterable[Node]) -> list[Node]:
    """The weights that these nodes are, or are made of with no states."""
    found = walk([node for node in operands if node.is_fixed], lambda node: node.is_fixed, forward=False)
    return sorted((node for node in found if node.is_learned and not node.parents), key=lambda node: node.index)


def explain(pair: Pair, mine: list[Node], theirs: list[Node], place: Place, stack: Stack) -> Difference | None:
    """Both lists have the weights of one step. None if they are the same."""
    extra = [one for one in mine if not any(pair.are_same_weights(one.value, other.value) for other in theirs)]
    missing = [other for other in theirs if not any(pair.are_same_weights(one.value, other.value) for one in mine)]
    if extra and missing:
        return misplaced(pair, extra[0], missing[0], place, stack)
    if missing := list(filter(has_effect, missing)):
        return Difference("step-missing", place, stack, {"theirs": pair.reference.name(missing[0])})
    if extra := list(filter(has_effect, extra)):
        return Difference("step-extra", place, stack, {"name": pair.mine.name(extra[0])})
    return None


def has_effect(weight: Node) -> bool:
    """A bias of zeros has none, and nor has a gain of ones."""
    return bool(weight.value.any() and (weight.value != 1).any())


def misplaced(pair: Pair, mine: Node, expected: Node, place: Place, stack: Stack) -> Difference:
    names = {"name": pair.mine.name(mine), "theirs": pair.reference.name(expected)}
    # Weights that were never trained equal many others.
    for other in pair.reference.weights if has_effect(mine) else []:
        if pair.are_same_weights(mine.value, other.value):
            return Difference("weights-swapped", place, stack, {**names, "found": pair.reference.name(other)})
    return Difference("weights-not-loaded", place, stack, names)
