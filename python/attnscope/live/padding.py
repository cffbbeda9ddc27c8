"""Tells which tokens are padding: from lengths, from a mask of any name, or from the ids."""

from __future__ import annotations

import re
from collections.abc import Iterable

import torch
from torch import Tensor

from ..errors import AttnscopeError
from ..evidence import MASKED

NOT_PADDING = re.compile("special|masked|loss|head|global|type|segment|label|position")


def real_by_lengths(lengths: list[int], items: int, tokens: int) -> Tensor:
    if len(lengths) != items or not all(0 <= length <= tokens for length in lengths):
        raise AttnscopeError(f"lengths is {lengths}, but the input has {items} items of {tokens} tokens.")
    return torch.arange(tokens) < torch.tensor(lengths)[:, None]


def real_by_mask(name: str, tensor: Tensor, items: int, tokens: int) -> Tensor | None:
    """A mask is read by its form before its name, since a mask of the wrong polarity is a mistake to be found."""
    mask = tensor.detach().cpu()
    if re.search("length|lens$", name) and mask.shape == (items,) and 0 <= mask.min() <= mask.max() <= tokens:
        return real_by_lengths(mask.tolist(), items, tokens)
    could_be_mask = mask.dtype == torch.bool or "mask" in name or "pad" in name
    fits = mask.ndim > 0 and mask.numel() == items * tokens and mask.shape[-1] == tokens
    if not could_be_mask or not fits or NOT_PADDING.search(name):
        return None

    mask = mask.reshape(items, tokens).double()
    is_set = mask != 0
    if not ((mask == 0) | (mask == 1) | (mask <= MASKED)).all():
        return None
    is_stated = name.endswith("attention_mask") or "pad" in name
    has_gaps = bool(((is_set[:, 1:] != is_set[:, :-1]).sum(1) > 1).any())
    is_triangle = items == tokens > 2 and is_set.sum(1).diff().abs().eq(1).all()
    if not is_stated and (has_gaps or is_triangle):
        return None

    # The longest item nearly always has no padding, so a row of one value shows which value is real.
    whole_rows = {bool(row[0]) for row in is_set if (row == row[0]).all()}
    if len(whole_rows) == 1:
        set_is_real = whole_rows.pop()
    elif (mask < 0).any() or "padding" in name:
        set_is_real = False
    else:
        set_is_real = name.endswith("attention_mask") or bool(is_set[:, 0].all())
    return is_set == set_is_real


def real_by_form(tensor: Tensor, items: int, tokens: int, ids: Tensor | None) -> Tensor | None:
    """An argument whose name says nothing is a mask if it marks the padding of the ids, or is shaped as only masks are."""
    if tensor.is_complex() or tensor.ndim == 0 or tensor.numel() != items * tokens or tensor.shape[-1] != tokens:
        return None
    mask = tensor.detach().cpu().reshape(items, tokens).double()
    if not ((mask == 0) | (mask == 1) | (mask <= MASKED)).all():
        return None
    is_set = mask != 0
    if ids is not None and ids.shape == is_set.shape:
        for padding in (~is_set, is_set):
            if is_at_one_end(padding) and padding.any() and torch.equal(padding, ids == ids[padding][0]):
                return ~padding

    # Segment ids are zeros and then ones, so without the ids only ones and then zeros will do.
    real = ~is_set if (mask < 0).any() else is_set
    is_triangle = items == tokens > 2 and bool(real.sum(1).diff().abs().eq(1).all())
    fits = is_at_one_end(~real) and bool(real[:, 0].all()) and bool(real.all(1).any())
    return real if fits and not is_triangle else None


def real_by_ids(ids: Tensor, singled_out: Iterable[int]) -> Tensor | None:
    """An id that the model singles out, as in `ids != 0`, is padding if it only fills up the ends of items."""
    for value in sorted(singled_out):
        padding = ids == value
        counts = padding.sum(1)
        # One at the end of an item may be the token that ends it.
        is_filler = counts.max() > 1 or (value == 0 and counts.max() > counts.min())
        if is_filler and is_at_one_end(padding) and (counts.min() == 0 or value == 0):
            return ~padding
    return None


def is_at_one_end(padding: Tensor) -> bool:
    """Whether every item has real tokens, and all padding comes after them or all before them."""
    changes = padding.int().diff(dim=1)
    return not padding.all(1).any() and bool((changes >= 0).all() or (changes <= 0).all())


def real_by_scores(scores: Tensor, ids: Tensor | None) -> Tensor | None:
    """The padding of a model that makes its own mask: the keys that it hides from every query in every head."""
    is_hidden = (scores <= MASKED).all(2)
    hidden = is_hidden.all(1)
    if not hidden.any() or not torch.equal(hidden, is_hidden.any(1)):
        return None
    if ids is None or ids.shape != hidden.shape:
        # A triangle that is off by one hides a whole key too, and the same one in every item.
        is_triangle = bool((hidden == hidden[0]).all() and ((scores <= MASKED).any(2) != is_hidden).any())
        return None if is_triangle or hidden.all(1).any() else ~hidden
    if len(ids[hidden].unique()) == 1:
        return ~hidden
    # All that it shows are copies of one id, so that is the padding, and the mask is the wrong way round.
    return hidden if len(ids[~hidden].unique()) == 1 and ids[~hidden].numel() > 1 else None
