"""What forms and laws hand to the crate: clues, the rules that were tested, and why the others could not be."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator
from typing import Any

from .frames import Stack, describe
from .graph import Node
from .layers import Layer

Phrase = dict[str, Any]


def phrase(name: str, /, **values: Any) -> Phrase:
    """The crate has a sentence for each name, with a gap for each value."""
    return {"id": name, "values": values}


class Obstructed(Exception):
    """A rule cannot be put to the test. The crate knows each obstacle, and words it."""

    def __init__(self, obstacle: str = "not-traced", detail: str = "") -> None:
        super().__init__(obstacle)
        self.obstacle = obstacle
        self.detail = detail


def summary(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0][:200]


class Clues:
    def __init__(self, layers: list[Layer]) -> None:
        self.layers = layers
        self.found: list[dict[str, Any]] = []
        self.tested: list[str] = []
        self._skipped: dict[tuple[str, str, str], list[int]] = {}

    def add(
        self,
        name: str,
        layer: Layer | None,
        at: Node | Stack = (),
        /,
        *,
        is_meant: bool = False,
        module: str | None = None,
        **values: Any,
    ) -> None:
        """`at` is the line to change, as nearly as it is known."""
        stack = at.stack if isinstance(at, Node) else at
        clue = {**phrase(name, **values), "stack": describe(stack), "is_meant": is_meant, "module": module}
        if layer in self.layers:
            clue["layer"] = self.layers.index(layer)
        elif isinstance(at, Node) and at.scope is not None:
            clue["module"] = at.scope.name
        self.found.append(clue)

    def has(self, *names: str) -> bool:
        return any(clue["id"] in names for clue in self.found)

    @contextlib.contextmanager
    def testing(self, *rules: str, layer: Layer | None = None) -> Iterator[None]:
        """Notes that these rules were tested, or what stood in the way."""
        try:
            yield
        except Obstructed as obstacle:
            self.skip(rules, obstacle, layer)
        # Some operation cannot be run again on probe values or on labels. That is no fault of the model's.
        except (RuntimeError, IndexError, ValueError, TypeError):
            logging.getLogger("attnscope").debug("%s could not be tested", rules, exc_info=True)
            self.skip(rules, Obstructed(), layer)
        else:
            self.tested += [rule for rule in rules if rule not in self.tested]

    def skip(self, rules: tuple[str, ...], obstacle: Obstructed, layer: Layer | None = None) -> None:
        for rule in rules:
            layers = self._skipped.setdefault((rule, obstacle.obstacle, obstacle.detail), [])
            if layer is not None and self.layers.index(layer) not in layers:
                layers.append(self.layers.index(layer))

    @property
    def skipped(self) -> list[dict[str, Any]]:
        return [
            {"rule": rule, "obstacle": obstacle, "detail": detail, "layers": layers if rule in self.tested else []}
            for (rule, obstacle, detail), layers in self._skipped.items()
        ]
