"""A call of a function of arrays: which argument is the input, where its padding is, and a run of a copy."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ..calling import Intent, parameter_names
from ..copying import Copier
from ..errors import AttnscopeError
from ..files import Array, to_array

MASK_NAME = re.compile("mask|pad")
Key = int | str


class Call:
    def __init__(self, intent: Intent) -> None:
        self.intent = intent
        self.given: dict[Key, Any] = dict([*enumerate(intent.args), *intent.kwargs.items()])
        names = [*parameter_names(intent.model, len(intent.args)), *intent.kwargs]
        self.names = dict(zip(self.given, names, strict=True))
        arrays = {key: array for key, value in self.given.items() if (array := as_array(value)) is not None}
        inputs = [key for key in arrays if not MASK_NAME.search(self.names[key].lower())]
        if not inputs:
            raise AttnscopeError("No argument is an array of ids or vectors. Call check(model, (x,)).")
        self.key = inputs[0]
        self.is_ids = arrays[self.key].dtype.kind in "iu"
        self.is_batched = arrays[self.key].ndim >= (2 if self.is_ids else 3)
        self.input = arrays[self.key] if self.is_batched else arrays[self.key][None]
        """[items, tokens] or [items, tokens, width]. A picture has one more axis, and no tokens."""
        self.items, self.tokens = (*self.input.shape, 1)[:2]
        self.has_tokens = self.input.ndim == (2 if self.is_ids else 3)
        masks = [array for key, array in arrays.items() if key != self.key and is_mask(array, self.tokens)]
        self.has_mask = bool(masks)
        self.is_causal = intent.causal or (intent.causal is None and any(map(is_triangle, masks)))
        self.real = self._real(masks)

    def _real(self, masks: list[Array]) -> Array | None:
        """[items, tokens]. None if no token is known to be padding."""
        lengths = self.intent.lengths
        if lengths is not None and (len(lengths) != self.items or not all(0 <= one <= self.tokens for one in lengths)):
            raise AttnscopeError(f"lengths must have {self.items} numbers, from 0 to {self.tokens}.")
        readings = [] if lengths is None else [np.arange(self.tokens) < np.array(lengths)[:, None]]
        for mask in (
            one for one in masks if one.ndim > 1 and len(one) == self.items and not (one.ndim == 2 and is_triangle(one))
        ):
            # The last query sees every real token. An item with no padding shows which value says so.
            rows = mask.reshape(self.items, -1, self.tokens)[:, -1]
            whole = rows[(rows == rows[:, :1]).all(1)]
            readings.append(rows == (whole if len(whole) else rows)[0, 0])
        return next((real for real in readings if self.has_tokens and not real.all()), None)

    def run(self, changed: Array | None = None, copier: Copier | None = None) -> Array | None:
        """The first array of floats that a copy of the model returns, with an axis for the items."""
        given = dict(self.given)
        if changed is not None:
            given[self.key] = in_form_of(given[self.key], changed if self.is_batched else changed[0])
        copier = copier or Copier(self.intent.model)
        model, given = copier.copy((self.intent.model, given))
        args = [value for key, value in given.items() if isinstance(key, int)]
        returned = model(*args, **{key: value for key, value in given.items() if isinstance(key, str)})
        output = next((array for array in arrays_in(returned) if array.dtype.kind == "f"), None)
        return output if output is None or self.is_batched else output[None]


def as_array(value: Any) -> Array | None:
    is_list_of_numbers = isinstance(value, list) and np.asarray(value, dtype=object).size > 0 and is_numbers(value)
    if not is_list_of_numbers and not (hasattr(value, "__array__") and getattr(value, "ndim", 1) > 0):
        return None
    array = to_array(value)
    return array if array.dtype.kind in "biuf" and array.size > 0 else None


def is_numbers(value: Any) -> bool:
    return all(isinstance(entry, (int, float)) for entry in np.asarray(value, dtype=object).flat)


def arrays_in(value: Any) -> Iterator[Array]:
    if (array := as_array(value)) is not None:
        yield array
    elif isinstance(value, (list, tuple, Mapping)):
        for entry in value.values() if isinstance(value, Mapping) else value:
            yield from arrays_in(entry)


def in_form_of(given: Any, array: Array) -> Any:
    if isinstance(given, list):
        return array.tolist()
    namespace: Callable[[], Any] | None = getattr(given, "__array_namespace__", None)
    return namespace().asarray(array, dtype=given.dtype) if namespace else array


def is_mask(array: Array, tokens: int) -> bool:
    return array.shape[-1] == tokens and len(np.unique(array)) <= 2


def is_triangle(mask: Array) -> bool:
    if mask.ndim < 2 or not mask.shape[-2] == mask.shape[-1] > 2:
        return False
    first = mask.reshape(-1, *mask.shape[-2:])[0]
    return bool((first[np.triu_indices(len(first), 1)] != first[0, 0]).all() and first[1, 0] == first[0, 0])
