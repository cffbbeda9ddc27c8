"""The graph of a run: which operation made each tensor, from what, and where in the code."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from .frames import Scope, Stack

PRODUCTS = {"mm", "bmm", "addmm", "convolution", "_grouped_mm", "mv", "addmv"}
LOOKUPS = {"embedding", "index", "index_select", "gather"}
COPIES = {"clone", "_to_copy", "_unsafe_view", "lift_fresh_copy"}


@dataclass(eq=False, repr=False)
class Node:
    """One operation's result, or a tensor that came from outside the run."""

    index: int
    name: str
    value: Tensor
    """Only its shape and its type are left once it has been forgotten."""
    device: torch.device
    parents: list[Node] = field(default_factory=list)
    redo: Callable[[list[Tensor]], Tensor] | None = None
    """Computes it again, from values for its parents."""
    settings: tuple[Any, ...] = ()
    """The operation's arguments, without the tensors."""
    stack: Stack = ()
    scope: Scope | None = None
    users: list[Node] = field(default_factory=list)
    owner: tuple[nn.Module, str] | None = None
    """The module that holds it, and under what name."""

    inputs: int = 0
    """A bit for each of the model's arguments that it depends on."""
    sites: int = 0
    """A bit for each attention site whose result flows into it."""
    is_state: bool = False
    """Whether it holds the data's numbers, as masks and tables of positions do not."""
    is_learned: bool = False
    is_fixed: bool = True
    """Whether it is made of weights, masks and constants, with no linear map among them."""
    is_random: bool = False
    is_view: bool = False
    is_written: bool = False
    """Whether an operation made it in place."""
    escapes: bool = False
    """Whether Python has read its numbers."""
    frames_without_mask: int = 0

    @property
    def shape(self) -> torch.Size:
        return self.value.shape

    @property
    def is_float(self) -> bool:
        return bool(self.value.is_floating_point() or self.value.is_complex())

    @property
    def is_product(self) -> bool:
        return self.name in PRODUCTS

    @property
    def is_lookup(self) -> bool:
        return self.name in LOOKUPS and self.parents[0].is_learned and self.parents[0].is_fixed

    @property
    def is_source(self) -> bool:
        """Whether states begin anew here, and are not merely added, scaled or moved."""
        return self.is_product or self.is_lookup or not self.parents

    @property
    def factors(self) -> list[Node]:
        """Those of a product, without the bias."""
        return self.parents[1:] if self.name.startswith("add") else self.parents[:2]

    @property
    def origin(self) -> Node:
        """The node that it is a view or a copy of."""
        node = self
        while node.parents and (node.is_view or node.name in COPIES):
            node = node.parents[0]
        return node


def walk(starts: Iterable[Node], goes_on: Callable[[Node], bool], forward: bool) -> Iterator[Node]:
    """The nodes that can be reached, the nearest first. Those at which it does not go on are among them."""
    direction = 1 if forward else -1
    seen = {node.index: node for node in starts}
    first = set(seen)
    waiting = sorted(direction * index for index in seen)
    while waiting:
        node = seen[direction * heapq.heappop(waiting)]
        yield node
        if node.index not in first and not goes_on(node):
            continue
        for other in node.users if forward else node.parents:
            if other.index not in seen:
                seen[other.index] = other
                heapq.heappush(waiting, direction * other.index)


def ancestors(nodes: Iterable[Node], since: int = 0) -> set[Node]:
    """These nodes and those that lead to them, as far back as the index `since`."""
    return {node for node in walk(nodes, lambda node: node.index > since, forward=False) if node.index >= since}


def upstream(node: Node) -> Iterator[Node]:
    """The node, and what it is made of since the last linear maps or lookups. Masks and constants are left out."""
    if node.is_source:
        return iter([node])
    found = walk([node], lambda one: one.is_float and not one.is_fixed and not one.is_source, forward=False)
    return (one for one in found if one.is_float and not one.is_fixed)


def downstream(node: Node) -> Iterator[Node]:
    """The node, and what is made of it up to the next products, which are included."""
    return (one for one in walk([node], lambda one: one.is_float and not one.is_product, forward=True) if one.is_float)


def between(start: Node, end: Node) -> list[Node]:
    """The nodes on the routes from one to the other, in order, with both."""
    on_route = {start}
    for node in sorted(ancestors([end], start.index), key=lambda node: node.index):
        if node.is_float and not on_route.isdisjoint(node.parents):
            on_route.add(node)
    return sorted(on_route, key=lambda node: node.index) if end in on_route else []


def state_parents(node: Node) -> list[Node]:
    return [parent for parent in dict.fromkeys(node.parents) if parent.is_float and not parent.is_fixed]


def side_operands(route: list[Node]) -> list[tuple[Node, Node]]:
    """Each step of a route that takes something from outside it, with that operand."""
    on_route = set(route)
    return [(node, parent) for node in route[1:] for parent in node.parents if parent not in on_route]


@dataclass(frozen=True, eq=False)
class Linear:
    """A product of states with weights."""

    node: Node
    states: Node
    weight: Node
    axis: int
    """That of the features, in the states and in the result."""

    @staticmethod
    def of(node: Node) -> Linear | None:
        if not node.is_product or node.name.endswith("mv"):
            return None
        left, right = node.factors
        if node.name == "convolution":
            return Linear(node, left, right, 1)
        if right.is_fixed and (not left.is_fixed or left.is_learned):
            return Linear(node, left, right, -1)
        return Linear(node, right, left, -2) if left.is_fixed and not right.is_fixed else None

    @property
    def width(self) -> int:
        return int(self.node.shape[self.axis])

    @property
    def input_width(self) -> int:
        return int(self.states.shape[self.axis])

    @property
    def output(self) -> Node:
        """Its result, with a bias that is added in a step of its own."""
        node = self.node
        while len(node.users) == 1 and node.users[0].origin is self.node:
            node = node.users[0]
        if len(node.users) != 1 or node.users[0].name != "add":
            return self.node
        biases = [one for one in node.users[0].parents if one.is_learned and one.value.numel() == self.width]
        return node.users[0] if biases and node.users[0].shape == node.shape else self.node

    def rows(self, values: Tensor) -> Tensor:
        """Its states or its result, with a row for each token."""
        return values.movedim(self.axis, -1).flatten(0, -2)

    def from_rows(self, rows: Tensor) -> Tensor:
        """The other way, for its result."""
        return rows.reshape(self.node.value.movedim(self.axis, -1).shape).movedim(-1, self.axis)
