"""What a check hands to the crate: clues, the rules that were tested, and why the others could not be."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

Phrase = dict[str, Any]

# A score this low was masked: the usual fills are −∞, the least float, −1e9 and −1e4.
MASKED = -5e3
# Wide enough for a constant that was rounded to 16 bits.
SCALE_PRECISION = 0.01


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


def is_near(factor: float, expected: float) -> bool:
    return abs(factor / expected - 1) < SCALE_PRECISION


def is_likely_slip(factor: float, head_width: int, heads: int, state_width: int, keys: int) -> bool:
    """Whether a scale of the scores is 1/√d_k with the root forgotten, or with another size in the place of d_k."""
    of_head = [1, head_width, head_width**2, head_width**-1, head_width**0.5]
    others = [heads, state_width, head_width * heads, state_width**2, keys]
    # One head with the scale of a narrower one, of 8 or more, was meant to be split.
    others += [head_width // count for count in range(2, head_width // 8 + 1) if heads == 1 and head_width % count == 0]
    return any(is_near(factor, divisor**-0.5) for divisor in of_head + others)


class Ledger:
    def __init__(self, on_step: Callable[[], object] = lambda: None) -> None:
        self.on_step = on_step
        self.found: list[dict[str, Any]] = []
        self.tested: list[str] = []
        self._skipped: dict[tuple[str, str, str], list[int]] = {}

    def note(
        self,
        name: str,
        layer: int | None = None,
        stack: Sequence[dict[str, Any]] = (),
        /,
        *,
        is_meant: bool = False,
        module: str | None = None,
        **values: Any,
    ) -> None:
        clue = {"layer": layer, "stack": list(stack), "is_meant": is_meant, "module": module}
        self.found.append({**phrase(name, **values), **clue})

    def has(self, *names: str) -> bool:
        return any(clue["id"] in names for clue in self.found)

    @contextlib.contextmanager
    def testing(self, *rules: str, layer: Any = None) -> Iterator[None]:
        """Notes that these rules were tested, or what stood in the way."""
        self.on_step()
        try:
            yield
        except Obstructed as obstacle:
            self._skip(rules, obstacle, self.number_of(layer))
        # Some operation cannot be run again on probe values or on labels. That is no fault of the model's.
        except (RuntimeError, IndexError, ValueError, TypeError):
            logging.getLogger("attnscope").debug("%s could not be tested", rules, exc_info=True)
            self._skip(rules, Obstructed(), self.number_of(layer))
        else:
            self.tested += [rule for rule in rules if rule not in self.tested]

    def number_of(self, layer: Any) -> int | None:
        return None if layer is None else int(layer)

    def _skip(self, rules: tuple[str, ...], obstacle: Obstructed, layer: int | None) -> None:
        for rule in rules:
            layers = self._skipped.setdefault((rule, obstacle.obstacle, obstacle.detail), [])
            if layer is not None and layer not in layers:
                layers.append(layer)

    def measured(self) -> dict[str, Any]:
        """Its part of the crate's `Measured`."""
        skipped = [
            {"rule": rule, "obstacle": obstacle, "detail": detail, "layers": layers if rule in self.tested else []}
            for (rule, obstacle, detail), layers in self._skipped.items()
        ]
        return {"clues": self.found, "tested": self.tested, "skipped": skipped}
