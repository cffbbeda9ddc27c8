"""One of the two models of a comparison: its linear maps, its norms, and what each of them is called."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from ..forms.block import Blocks
from ..frames import Stack
from ..graph import Linear, Node
from ..layers import Layer
from ..recording import Recording
from ..replay import widened

# Under TF32, which a GPU may use for float32, a number has as many digits as in float16.
TF32 = torch.finfo(torch.float16).eps


@dataclass(frozen=True)
class Place:
    part: str
    """Input, attention, feed-forward or output."""
    layer: int | None = None


@dataclass
class Difference:
    """A clue about the first step that differs."""

    clue: str
    place: Place
    stack: Stack
    values: dict[str, Any] = field(default_factory=dict)


class Side:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.nodes = [node for node in recording.run.nodes if node in recording.live]
        linears = [linear for linear in map(Linear.of, self.nodes) if linear is not None and linear.node.is_state]
        self.linears = {linear.output: linear for linear in linears}
        self.weights = [node for node in self.nodes if not node.parents and node.is_learned and node.is_float]
        self.blocks = Blocks(recording)
        self.rounding: dict[Node, float] = {}
        """For each node, the precision of the coarsest stored numbers that it has read since the last linear map."""
        self._widened: set[Node] = set()

    def recompute(self, node: Node) -> None:
        """Makes a node again from its parents, in 32 bits. Only the rounding of stored weights and tables is left."""
        if not node.is_float:
            return
        floats = [parent for parent in node.parents if parent.is_float]
        inherited = [self.rounding.get(parent, 0.0) for parent in floats if parent not in self.linears]
        self.rounding[node] = max(inherited, default=0.0) if floats and node.redo else stored_precision(node)
        if node.is_product and node.device.type == "cuda":
            may_be_tf32 = node.name == "convolution" or torch.backends.cuda.matmul.allow_tf32
            self.rounding[node] = max(self.rounding[node], TF32 * may_be_tf32)

        has_changed = any(parent in self._widened for parent in floats)
        is_narrow = node.value.element_size() < 4 and not node.is_view
        if node.redo is None or not floats or not (has_changed or is_narrow):
            return
        operands = [widened(parent.value) for parent in node.parents]
        self.set_value(node, operands[0].to(node.device) if node.name == "_to_copy" else node.redo(operands))

    def precision(self, node: Node) -> float:
        return self.rounding[node] if node in self.rounding else stored_precision(node)

    def set_value(self, node: Node, value: Tensor) -> None:
        node.value = value
        self._widened.add(node)

    def depth(self, node: Node) -> int:
        """How many attention layers come before it."""
        return sum(bool(node.sites & layer.bits) for layer in self.recording.layers)

    @functools.cached_property
    def _module_names(self) -> dict[int, str]:
        names = {id(scope.module): scope.name for scope in self.recording.run.scopes}
        root = self.recording.run.stand_in.root
        return (
            names | {id(module): name for name, module in root.named_modules()}
            if isinstance(root, nn.Module)
            else names
        )

    def name(self, node: Node) -> str:
        """That of a weight, or else of the module that made the node."""
        owner = node.origin.owner
        if owner is not None:
            return f"{self._module_names.get(id(owner[0]), '')}.{owner[1]}".lstrip(".")
        return node.scope.name if node.scope else node.origin.name

    @functools.cached_property
    def _spans(self) -> list[tuple[range, Place]]:
        for layer in self.recording.layers:
            self.blocks.read(layer)
        spans = []
        for layer, branch in self.blocks.branches:
            first = branch.before.input if branch.before else branch.given
            last = branch.after.core if branch.after else branch.join or branch.last
            spans.append((range(first.index + 1, last.index + 1), self.place_of(layer, branch.name.replace("_", "-"))))
        return spans

    def place_of(self, layer: Layer, part: str = "attention") -> Place:
        return Place(part, self.recording.layers.index(layer))

    def place(self, node: Node) -> Place:
        inside = [place for span, place in self._spans if node.index in span]
        layers = self.recording.layers
        if inside and node.is_state:
            return inside[-1]
        if not node.sites:
            return Place("input")
        is_after_all = node.index > layers[-1].sites[-1].mix.index
        return Place("output") if is_after_all else self.place_of(self.recording.layer_at(node.index) or layers[0])


def stored_precision(node: Node) -> float:
    """0 for 32 bits or more, and for numbers that 16 bits hold exactly, as those of a mask."""
    if node.value.element_size() >= 4:
        return 0.0
    is_mask = not node.is_learned and bool((node.value == node.value.round()).all())
    return 0.0 if is_mask else float(torch.finfo(node.value.dtype).eps)


def matrix_of(linear: Linear) -> Tensor:
    """Its weights, with a row for each output."""
    weight = linear.weight.value
    return weight.flatten(1) if linear.axis == 1 else (weight.mT if linear.axis == -1 else weight).flatten(0, -2)
