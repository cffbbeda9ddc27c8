"""A model from a pinned release on PyPI, and what is known to be wrong with it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Case:
    name: str
    requirements: tuple[str, ...]  # beyond torch, numpy and einops
    build: Callable[[], tuple[Any, ...]]  # gives (model, args, kwargs, options)
    truth: str  # the bug in a sentence, or "clean"
    lines: tuple[tuple[str, int], ...]  # the lines that must change, by their file in the package


def at(file: str, *lines: int) -> tuple[tuple[str, int], ...]:
    return tuple((file, line) for line in lines)
