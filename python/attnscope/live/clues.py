"""Clues that are placed by the layers and the nodes of a run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..evidence import Ledger
from .frames import Stack, describe
from .graph import Node
from .layers import Layer


class Clues(Ledger):
    def __init__(self, layers: list[Layer], on_step: Callable[[], object] = lambda: None) -> None:
        super().__init__(on_step)
        self.numbers = {layer: number for number, layer in enumerate(layers)}

    def number_of(self, layer: Any) -> int | None:
        return self.numbers.get(layer)

    def add(self, name: str, layer: Layer | None, at: Node | Stack = (), /, **values: Any) -> None:
        """`at` is the line to change, as nearly as it is known."""
        if layer not in self.numbers and isinstance(at, Node) and at.scope is not None:
            values["module"] = at.scope.name
        self.note(name, self.number_of(layer), describe(at.stack if isinstance(at, Node) else at), **values)
