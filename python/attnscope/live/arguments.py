"""The arguments of the user's call, and what they say about the batch and its padding."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..calling import parameter_names
from ..errors import AttnscopeError
from ..evidence import MASKED
from .padding import NOT_PADDING, real_by_form, real_by_mask

# Nobody tries a model on sequences shorter than this.
FEWEST_TOKENS = 4
NOT_STATES = re.compile("mask|pad|position|pos_|type|segment|label|length|lens|cache|past")
OF_TARGET = re.compile("decoder|tgt|trg|target|dec_")


@dataclass(frozen=True, eq=False)
class Argument:
    name: str
    tensor: Tensor
    given: Any
    """The tensor, array or list itself."""
    bit: int
    """Its bit in `Node.inputs`."""

    @property
    def holds_states(self) -> bool:
        """Whether it could be ids, vectors, a picture or a sound."""
        return self.tensor.ndim > 0 and self.tensor.dtype != torch.bool and not NOT_STATES.search(self.name.lower())

    @property
    def holds_vectors(self) -> bool:
        if not self.tensor.is_floating_point() or self.tensor.ndim < 2:
            return False
        is_like_mask = bool(((self.tensor == 0) | (self.tensor == 1) | (self.tensor <= MASKED)).all())
        return self.holds_states and (not is_like_mask or self.bit == 1)

    def in_its_form(self, tensor: Tensor) -> Any:
        """Other numbers, as a tensor, an array or a list, whichever the user gave."""
        if isinstance(self.given, Tensor):
            return tensor
        return tensor.numpy() if isinstance(self.given, np.ndarray) else tensor.tolist()


def find_arguments(model: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> list[Argument]:
    named = [*zip(parameter_names(model, len(args)), args, strict=True), *kwargs.items()]
    # One tensor that is given twice stays one, as nn.MultiheadAttention(x, x, x) checks.
    found: dict[int, Argument] = {}
    for name, given in (pair for entry in named for pair in named_arrays(*entry)):
        tensor = given.detach() if isinstance(given, Tensor) else torch.from_numpy(np.array(given))
        if tensor.is_meta:
            raise AttnscopeError(f"The argument {name} is on the meta device, and has no numbers.")
        found.setdefault(id(given), Argument(name, tensor, given, 1 << len(found)))
    return list(found.values())


def named_arrays(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Tensor):
        if type(value) in (Tensor, torch.nn.Parameter) and not value.is_nested and value.layout == torch.strided:
            yield name, value
    elif (isinstance(value, np.ndarray) and value.dtype.kind in "bif") or is_table_of_integers(value):
        yield name, value
    elif isinstance(value, Mapping):
        for key, entry in value.items():
            yield from named_arrays(str(key), entry)
    elif isinstance(value, (list, tuple)):
        for entry in value:
            yield from named_arrays(name, entry)


def is_table_of_integers(value: Any) -> bool:
    """Ids or lengths, as Python's own lists."""
    if not isinstance(value, list) or not value:
        return False
    rows = value if all(isinstance(row, list) for row in value) else [value]
    return all(len(row) == len(rows[0]) > 0 and all(isinstance(entry, int) for entry in row) for row in rows)


def real_by_arguments(
    others: list[Argument], items: int, tokens: int, ids: Tensor | None, of_target: bool
) -> Tensor | None:
    """[items, tokens]: which tokens are not padding, if a mask or the lengths are among these arguments."""
    others = [one for one in others if not NOT_PADDING.search(one.name.lower())]
    others = [one for one in others if bool(OF_TARGET.search(one.name.lower())) == of_target]
    readings = [real_by_mask(one.name.lower(), one.tensor, items, tokens) for one in others]
    readings += [real_by_form(one.tensor, items, tokens, ids) for one in others]
    return next((real for real in readings if real is not None), None)


def is_only_a_batch(size: int, beside: int) -> bool:
    """Whether an axis is too short to be the tokens, and the other is not."""
    return size < FEWEST_TOKENS and beside > FEWEST_TOKENS and beside >= 2 * size


def items_by_masks(others: list[Argument], first: int, second: int) -> int | None:
    """The size of the batch, if a mask implies it, for an input whose shape starts [first, second]."""
    for one in others:
        if one.name.endswith(("attention_mask", "key_padding_mask")) and one.tensor.ndim == 2:
            is_square = one.tensor.shape[0] == one.tensor.shape[1]
            return None if is_square else int(one.tensor.shape[0])
    has_square_mask = any(one.tensor.shape == (first, first) for one in others)
    if first != second and has_square_mask and not is_only_a_batch(first, beside=second):
        return second
    # A mask in the input's own shape could be read either way. One that is turned is [batch, tokens].
    is_turned = first != second and real_by_arguments(others, second, first, None, of_target=False) is not None
    return second if is_turned else None
