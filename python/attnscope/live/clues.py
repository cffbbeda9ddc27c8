"""Clues that are placed by the layers and the nodes of a run."""

from __future__ import annotations

from typing import Any

from ..evidence import Ledger
from .frames import Stack, describe
from .graph import Node
from .layers import Layer


class Clues(Ledger):
    def __init__(self, layers: list[Layer]) -> None:
        super().__init__()
        self.layers = layers

    def number_of(self, layer: Any) -> int | None:
        return self.layers.index(layer) if layer in self.layers else None

    def add(self, name: str, layer: Layer | None, at: Node | Stack = (), /, **values: Any) -> None:
        """`at` is the line to change, as nearly as it is known."""
        if layer not in self.layers and isinstance(at, Node) and at.scope is not None:
            values["module"] = at.scope.name
        self.note(name, self.number_of(layer), describe(at.stack if isinstance(at, Node) else at), **values)
