"""Finds attention in NumPy code: the exponentials of a product of two states, which then multiply a third.

The model's arrays are replaced by a subclass that NumPy tells of each operation. Each carries what it was made from.
"""

from __future__ import annotations

import math
import os
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..copying import Copier
from ..files import Array

PLUMBING_FOLDERS = (os.path.dirname(os.path.dirname(__file__)) + os.sep, os.path.dirname(np.__file__) + os.sep)
PRODUCTS: set[Any] = {np.matmul, np.dot, np.einsum, np.tensordot, np.inner}
Lines = list[dict[str, Any]]


@dataclass(frozen=True)
class Scores:
    shape: tuple[int, ...]
    head_width: int
    state_width: int


@dataclass(frozen=True)
class Origin:
    """What an array has been through since the last product."""

    is_weight: bool = False
    depth: int = 0
    """How many layers of attention come before it."""
    state_width: int = 0
    """That of the states which its last linear map read."""
    scores: Scores | None = None
    factor: float = 1.0
    """What it has been multiplied by. NaN if that is no constant."""
    scaled_at: Lines = field(default_factory=list)
    softmax_at: Lines | None = None
    is_divided: bool = False


@dataclass
class Site:
    maps: Array
    origin: Origin


class Watcher(Copier):
    """Copies a model with watched arrays, and collects the sites of its run."""

    def __init__(self, entry: object, inputs: list[Any]) -> None:
        super().__init__(entry)
        self.inputs = inputs
        self.sites: list[Site] = []
        self.last_scores = Origin()
        self.latest_depth = 0

    def array(self, value: Array) -> Array:
        return self.watched(super().array(value), Origin(is_weight=all(value is not one for one in self.inputs)))

    def watched(self, value: Any, origin: Origin) -> Any:
        if isinstance(value, (list, tuple)) and not hasattr(value, "_fields"):
            return type(value)(self.watched(entry, origin) for entry in value)
        if type(value) is not np.ndarray or value.ndim == 0 or value.dtype.kind not in "iuf":
            return value
        array = value.view(Watched)
        array.watcher, array.origin = self, origin
        return array

    def origin_after(self, function: Any, given: list[Any], result: Any) -> Origin:
        arrays = [one for one in given if isinstance(one, np.ndarray)]
        if function in PRODUCTS and len(arrays) == 2:
            return self._after_product(arrays[0], arrays[1], result, given[0] if isinstance(given[0], str) else None)
        origins = [one.origin for one in arrays if isinstance(one, Watched)]
        origin = max(origins, key=lambda one: (one.softmax_at is not None, one.scores is not None, not one.is_weight))
        is_weight = len(origins) == len(arrays) and all(one.is_weight for one in origins)
        origin = replace(origin, is_weight=is_weight, depth=max(one.depth for one in origins))
        if origin.softmax_at is not None:
            return self._after_softmax(function, given, origin)
        if function is np.exp and origin.scores is not None:
            return replace(origin, softmax_at=users_lines())
        return scaled(origin, function, given) if function in (np.multiply, np.divide) else origin

    def _after_softmax(self, function: Any, given: list[Any], origin: Origin) -> Origin:
        if function not in (np.divide, np.reciprocal):
            return origin
        divided: Origin = getattr(given[0], "origin", origin)
        if divided.softmax_at is None and self.sites and not self.sites[-1].origin.is_divided:
            self.sites[-1].maps /= self.sites[-1].maps.sum(-1, keepdims=True)
            return divided
        return replace(origin, is_divided=True)

    def _after_product(self, left: Array, right: Array, result: Any, subscripts: str | None) -> Origin:
        # An array that NumPy has made anew, as np.array does, is taken to come from the latest step.
        first, second = (
            getattr(one, "origin", Origin(depth=self.latest_depth, factor=math.nan)) for one in (left, right)
        )
        depth = max(first.depth, second.depth)
        if first.is_weight or second.is_weight or not isinstance(right, Watched):
            self.latest_depth = depth
            return Origin(is_weight=first.is_weight and second.is_weight, depth=depth, state_width=left.shape[-1])
        last = self.last_scores
        if not isinstance(left, Watched) and last.scores is not None and last.scores.shape == left.shape:
            first = replace(last, factor=math.nan, softmax_at=users_lines(), is_divided=True)
        sums_last_axis = subscripts is None or subscripts.split(",")[0].strip()[-1] not in subscripts.partition("->")[2]
        if first.softmax_at is not None and left.ndim > 1 and sums_last_axis:
            self.sites.append(Site(np.array(left, np.float32), first))
            self.latest_depth = first.depth + 1
            return Origin(depth=self.latest_depth)
        scores = Scores(np.shape(result), left.shape[-1], first.state_width)
        factor = first.factor * second.factor if sums_last_axis else math.nan
        self.last_scores = Origin(depth=depth, scores=scores, factor=factor, scaled_at=first.scaled_at or users_lines())
        return self.last_scores


def scaled(origin: Origin, function: Any, given: list[Any]) -> Origin:
    other = next((one for one in given if getattr(one, "origin", None) is None or one.origin.is_weight), None)
    if np.size(other) == 1 and other is not None and (function is np.multiply or other is given[1]):
        number = float(np.asarray(other).flat[0])
        factor = origin.factor * number if function is np.multiply else origin.factor / (number or math.nan)
        return replace(origin, factor=factor, scaled_at=users_lines())
    is_mask = any(np.isin(np.asarray(one), (0, 1)).all() for one in given)
    return origin if is_mask else replace(origin, factor=math.nan)


def users_lines() -> Lines:
    """The outermost first, from the call of the model on."""
    lines = []
    for frame, number in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__") == f"{__package__}.call":
            break
        if not frame.f_code.co_filename.startswith(PLUMBING_FOLDERS):
            summary = traceback.FrameSummary(frame.f_code.co_filename, number, "")
            lines.append({"file": summary.filename, "line": number, "code": summary.line or ""})
    return lines[::-1]


def unwatched(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return type(value)(map(unwatched, value))
    return value.view(np.ndarray) if isinstance(value, Watched) else value


def flattened(values: Any) -> list[Any]:
    return [one for value in values for one in (flattened(value) if isinstance(value, (list, tuple)) else [value])]


class Watched(np.ndarray[Any, Any]):
    watcher: Watcher
    origin: Origin

    def __array_finalize__(self, source: Any) -> None:
        if isinstance(source, Watched):
            self.watcher, self.origin = source.watcher, source.origin

    def _apply(self, function: Any, compute: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        result = compute(*unwatched(args), **{name: unwatched(value) for name, value in kwargs.items()})
        given = flattened(args)
        has_watched = any(isinstance(one, Watched) for one in given)
        origin = self.watcher.origin_after(function, given, result) if has_watched else self.origin
        return self.watcher.watched(result, origin)

    def __array_ufunc__(self, function: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        return self._apply(function if method == "__call__" else None, getattr(function, method), args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self._apply(function, function, args, kwargs)

    def dot(self, other: Any, out: Any = None) -> Any:
        return np.dot(self, other, out)

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        # Rows of a table that ids have picked are states.
        if isinstance(found, Watched) and isinstance(index, (np.ndarray, list)):
            found.origin = replace(self.origin, is_weight=False)
        return found

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(index, value)
        if isinstance(value, Watched) and value.origin.depth >= self.origin.depth:
            self.origin = value.origin
