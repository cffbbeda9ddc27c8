"""Opens PyTorch's fused attention into the steps that its manual defines, so that all attention looks alike on a tape."""

from __future__ import annotations

import functools
import math
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from .frames import Scope, Stack
from .tape import Tape, is_dense

DROPOUTS = {"dropout", "dropout_", "dropout1d", "dropout2d", "alpha_dropout", "feature_alpha_dropout"}


@dataclass
class Dropout:
    rate: float
    index: int
    """That of the next node."""
    stack: Stack
    scope: Scope | None


class Opener(TorchFunctionMode):
    """While one is active, PyTorch's layers also leave their fast paths, whose attention no one can see."""

    def __init__(self, tape: Tape, skips_dropout: bool) -> None:
        super().__init__()
        self.tape = tape
        self.skips_dropout = skips_dropout
        self.dropout: Dropout | None = None
        self.odd_einsum: str | None = None
        """An equation that sums over a letter which only one operand has."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = getattr(function, "__name__", "")
        if name == "multi_head_attention_forward":
            with self:
                return opened(function)(*args, **kwargs)
        if name == "scaled_dot_product_attention" and is_dense(args[0] if args else kwargs["query"]):
            return self._scaled_dot_product(*args, **kwargs)
        if name == "flex_attention":
            return flex(*args, **kwargs)
        if name in DROPOUTS:
            given = {**dict(zip(["input", "p", "training"], args, strict=False)), **kwargs}
            if given.get("training", given.get("train", True)) and self._skips(given.get("p", 0.5)):
                return given["input"]
        if name in ("tolist", "numpy", "__array__") and is_dense(args[0]):
            with torch.utils._python_dispatch._disable_current_modes():
                self.tape.node_of(args[0]).escapes = True
                return function(self.tape.current(args[0]), *args[1:], **kwargs)
        if name == "einsum" and isinstance(args[0], str) and has_lone_sum(args[0]):
            self.odd_einsum = args[0]
        return function(*args, **kwargs)

    def _skips(self, rate: float) -> bool:
        """Notes dropout that is on, and returns whether to leave it out."""
        if rate > 0 and self.dropout is None:
            index = len(self.tape.nodes)
            self.dropout = Dropout(float(rate), index, *self.tape.locator.locate(index))
        return self.skips_dropout

    def _scaled_dot_product(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attn_mask: Any = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        scale: float | None = None,
        enable_gqa: bool = False,
    ) -> Tensor:
        def masked(scores: Tensor) -> Tensor:
            queries, keys = scores.shape[-2:]
            # `causal_upper_left` and `causal_lower_right` give a tensor that has a variant in place of numbers.
            variant = getattr(attn_mask, "variant", None)
            if is_causal or variant is not None:
                diagonal = keys - queries if variant is not None and variant.name == "LOWER_RIGHT" else 0
                later = torch.ones(queries, keys, dtype=torch.bool, device=scores.device).triu(diagonal + 1)
                scores = scores.masked_fill(later, -math.inf)
            if attn_mask is None or variant is not None:
                return scores
            return scores.masked_fill(~attn_mask, -math.inf) if attn_mask.dtype == torch.bool else scores + attn_mask

        return attend(query, key, value, scale, masked, 0.0 if self._skips(dropout_p) else dropout_p)[0]


def attend(
    q: Tensor, k: Tensor, v: Tensor, scale: float | None, masked: Callable[[Tensor], Tensor], dropout: float = 0.0
) -> tuple[Tensor, Tensor]:
    """softmax(masked(QKᵀ · scale)) V, and those scores. Like the kernels, it works in at least 32 bits."""
    device = q.device.type
    result_type = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else q.dtype
    q, k, v = (tensor.to(torch.promote_types(q.dtype, torch.float32)) for tensor in (q, k, v))
    if q.ndim > 2 and 1 < k.shape[-3] < q.shape[-3]:
        k, v = (tensor.repeat_interleave(q.shape[-3] // tensor.shape[-3], -3) for tensor in (k, v))
    with torch.autocast(device, enabled=False):
        scores = masked(q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale))
        # A row with no key left gives zeros.
        weights = torch.ops.aten._safe_softmax(scores, -1)
        return (functional.dropout(weights, dropout) @ v).to(result_type), scores


def flex(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    score_mod: Callable[..., Tensor],
    block_mask: tuple[Any, ...],
    scale: float,
    _options: Any,
    score_buffers: tuple[Tensor, ...] = (),
    mask_buffers: tuple[Tensor, ...] = (),
) -> tuple[Tensor, Tensor, Tensor]:
    def masked(scores: Tensor) -> Tensor:
        item, head, query, key = (torch.arange(size, device=q.device) for size in scores.shape)
        places = [item[:, None, None, None], head[:, None, None], query[:, None], key]
        is_open = block_mask[-1](*places, *mask_buffers)
        return score_mod(scores, *places, *score_buffers).masked_fill(~is_open, -math.inf)

    result, scores = attend(q, k, v, scale, masked)
    return result, scores.logsumexp(-1) / math.log(2), scores.amax(-1) / math.log(2)


def has_lone_sum(equation: str) -> bool:
    operands, arrow, result = equation.partition("->")
    lone = [letter for letter in operands if letter.isalpha() and operands.count(letter) == 1]
    return bool(arrow) and "," in operands and any(letter not in result for letter in lone)


@functools.cache
def opened(function: Any) -> Any:
    """A copy of a function of PyTorch's that runs its own body under an opener, where it would hand itself over."""
    scope = {**function.__globals__, "has_torch_function": lambda _: False}
    copy = types.FunctionType(function.__code__, scope, function.__name__, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
