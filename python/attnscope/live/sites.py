"""One use of attention, however it was written, as arrays of [..., queries, keys]."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .products import Factor, Product
from .roles import Known, Operation, Scale, Weights
from .steps import Line, Step

# A score this low was masked: the usual fills are −∞, the least float, −1e9 and −1e4.
MASKED = -5e3


@dataclass
class Arrays:
    """All have the same leading axes, which hold items and heads."""

    weights: Tensor
    scores: Tensor | None = None
    q: Tensor | None = None
    k: Tensor | None = None
    v: Tensor | None = None

    def mapped(self, change: Callable[[Tensor], Tensor]) -> Arrays:
        changed: list[Any] = [None if array is None else change(array) for array in vars(self).values()]
        return Arrays(*changed)


@dataclass(eq=False, repr=False)
class Site:
    leading: tuple[int, ...]
    queries: int
    keys: int
    head_width: int
    value_width: int
    query: Known
    key: Known
    scale: Scale
    has_learned_bias: bool
    softmaxes: int
    softmax_axis: int | None
    """Among the axes of the arrays."""
    softmax_line: Line | None
    mask_line: Line | None
    dtype: torch.dtype
    compute: Callable[[], Arrays] | None
    """Dropped once the site has been seen, so that the run's tensors can be freed."""
    spread_rows: Callable[[Tensor], Tensor]
    """Turns a number for each row of the maps into a tensor that broadcasts with the result."""
    step: Step
    """The step that mixes the values."""
    has_sink: bool = False
    is_applied_transposed: bool = False
    """Whether the values are mixed by the columns of what the softmax gave. The arrays are still the softmax's."""
    stated_heads: int | None = None
    arrays: Arrays | None = None

    @property
    def bytes(self) -> int:
        rows = (self.queries + self.keys) * self.head_width + self.keys * self.value_width
        return 4 * math.prod(self.leading) * (2 * self.queries * self.keys + rows)


def site_of_product(product: Product, weights_are_left: bool, weights: Weights, step: Step) -> Site | None:
    """The site at which `product` multiplies values by weights. None if its axes are not those of attention."""
    maps, values = (product.left, product.right) if weights_are_left else (product.right, product.left)
    if weights.is_flipped:
        maps = Factor(maps.tensor.mT, maps.letters[:-2] + maps.letters[:-3:-1])
    key = product.summed
    own_letters = [letter for letter in maps.letters if letter not in values.letters]
    features = "".join(letter for letter in values.letters if letter not in maps.letters)
    if len(key) != 1 or not own_letters or len(features) != 1:
        return None
    # With shared key heads, the heads of a group are the weights' own too.
    query = max(reversed(own_letters), key=lambda letter: maps.size(letter) == maps.size(key))
    leading = "".join(letter for letter in maps.letters if letter not in (query, key))
    value_letters = leading + key + features
    row_letters = leading + query
    is_softmax_last = not weights.is_transposed and weights.axis == weights.values.ndim - 1
    is_applied_transposed = is_softmax_last and maps.letters[-2:] == key + query and maps.size(key) == maps.size(query)
    if is_applied_transposed:
        query, key = key, query
    order = leading + query + key
    shape = [maps.size(letter) for letter in order]

    # The softmax may have had one more key, a learned sink. If it had many more, this is one block of a sparse map.
    is_slice = weights.axis is not None and weights.values.numel() > maps.tensor.numel()
    softmax_length = weights.values.shape[weights.axis] if is_slice else maps.size(key)
    if softmax_length > maps.size(key) + 1:
        return None

    scores = weights.scores
    softmax_letters = None if weights.is_transposed else letters_like(weights.values.shape, maps, query + key)
    q_and_k = None if weights.is_transposed or scores.is_transposed else find_q_and_k(scores.product, maps, query, key)
    left_is_query = q_and_k is None or q_and_k[0]

    def compute() -> Arrays:
        arrays = Arrays(maps.arranged(order))
        arrays.v = values.arranged(value_letters).expand(*shape[:-2], -1, -1)
        if softmax_letters is not None:
            arrays.scores = Factor(weights.values.reshape(maps.tensor.shape), maps.letters).arranged(order)
        if q_and_k is not None:
            arrays.q, arrays.k = (tensor.reshape(*shape[:-2], *tensor.shape[-2:]) for tensor in q_and_k[1:])
        return arrays

    result_letters = product.letters
    axis_letter = softmax_letters[weights.axis] if softmax_letters and weights.axis is not None else "?"
    return Site(
        leading=tuple(shape[:-2]),
        queries=shape[-2],
        keys=shape[-1],
        head_width=math.prod(map(scores.product.left.size, scores.product.summed)),
        value_width=values.size(features),
        query=scores.left if left_is_query else scores.right,
        key=scores.right if left_is_query else scores.left,
        scale=scores.scale,
        has_learned_bias=scores.has_learned_bias,
        softmaxes=weights.softmaxes,
        softmax_axis=order.index(axis_letter) if axis_letter in order else None,
        softmax_line=weights.step.line,
        mask_line=scores.mask_line,
        dtype=maps.tensor.dtype,
        compute=compute,
        spread_rows=lambda rows: Factor(rows, row_letters).arranged(result_letters),
        step=step,
        has_sink=softmax_length > maps.size(key),
        is_applied_transposed=is_applied_transposed,
    )


def letters_like(shape: torch.Size, maps: Factor, last_two: str) -> str | None:
    """The letters for an earlier form of the maps. Leading axes that were since joined or split get "?"."""
    if shape == maps.tensor.shape:
        return maps.letters
    is_reshaped = shape.numel() == maps.tensor.numel() and shape[-2:] == maps.tensor.shape[-2:]
    if is_reshaped and set(maps.letters[-2:]) == set(last_two):
        return "?" * (len(shape) - 2) + maps.letters[-2:]
    return None


def find_q_and_k(product: Product, maps: Factor, query: str, key: str) -> tuple[bool, Tensor, Tensor] | None:
    """Whether Q is the left factor of the scores, and then Q and K as [..., tokens, d_k]."""
    sizes = {letter: max(product.left.size(letter), product.right.size(letter)) for letter in product.letters}
    letters = letters_like(torch.Size(sizes.values()), maps, query + key)
    if letters is None or len(product.summed) != 1:
        return None
    own_query = product.letters[letters.index(query)]
    own_key = product.letters[letters.index(key)]
    left_is_query = own_query in product.left.letters
    q, k = (product.left, product.right) if left_is_query else (product.right, product.left)
    if own_key in q.letters or own_query in k.letters:
        return None
    leading = "".join(letter for letter in product.letters if letter not in (own_query, own_key))
    shape = [sizes[letter] for letter in leading]
    q_rows = q.arranged(leading + own_query + product.summed).expand(*shape, -1, -1)
    k_rows = k.arranged(leading + own_key + product.summed).expand(*shape, -1, -1)
    return left_is_query, q_rows, k_rows


def site_of_fused(operation: Operation, result: Tensor, step: Step, known: Callable[[Tensor], Known]) -> Site:
    """The site of a call of `scaled_dot_product_attention`, whose maps are computed here as its manual defines them."""
    q, k, v = (operation.argument(position, name) for position, name in enumerate(["query", "key", "value"]))
    mask = operation.argument(3, "attn_mask")
    is_causal = operation.argument(5, "is_causal", False)
    factor = operation.kwargs.get("scale")
    factor = q.shape[-1] ** -0.5 if factor is None else float(factor)
    leading = tuple(result.shape[:-2])

    def for_each_head(tensor: Tensor) -> Tensor:
        if operation.kwargs.get("enable_gqa"):
            tensor = tensor.repeat_interleave(q.shape[-3] // tensor.shape[-3], -3)
        return tensor.float().expand(*leading, -1, -1)

    def compute() -> Arrays:
        arrays = Arrays(result, q=for_each_head(q), k=for_each_head(k), v=for_each_head(v))
        with torch.autocast(q.device.type, enabled=False):
            arrays.scores = masked(for_each_head(q) @ for_each_head(k).mT * factor, mask, is_causal)
            weights = arrays.scores.softmax(-1)
        # A row with no key left is zeros or NaN, depending on the kernel.
        is_empty = (arrays.scores == -math.inf).all(-1, keepdim=True) & result.isfinite().all(-1, keepdim=True)
        arrays.weights = weights.masked_fill(is_empty, 0.0)
        return arrays

    scale = Scale(factor, line=operation.line)
    for projection in filter(None, [known(q).projection, known(k).projection]):
        scale = scale.times(projection.scale)
    return Site(
        leading=leading,
        queries=q.shape[-2],
        keys=k.shape[-2],
        head_width=q.shape[-1],
        value_width=v.shape[-1],
        query=known(q),
        key=known(k),
        scale=scale,
        has_learned_bias=mask is not None and mask.is_floating_point() and known(mask).step.uses_weights,
        softmaxes=1,
        softmax_axis=len(leading) + 1,
        softmax_line=operation.line,
        mask_line=operation.line,
        dtype=result.dtype,
        compute=compute,
        spread_rows=lambda rows: rows[..., None],
        step=step,
    )


def masked(scores: Tensor, mask: Tensor | None, is_causal: bool) -> Tensor:
    if is_causal:
        allowed = torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).tril()
        scores = scores.masked_fill(~allowed, -math.inf)
    if mask is None:
        return scores
    return scores.masked_fill(~mask, -math.inf) if mask.dtype == torch.bool else scores + mask.float()
