"""The three ways to a trace. PyTorch is imported only by those that need it."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from .errors import AttnscopeError
from .files import is_text, pack_values, read_paths, to_array
from .report import Report
from .trace import Trace

Tokens = Sequence[str] | Sequence[Sequence[str]]

MAX_BYTES = 1_000_000_000


def capture(
    model: Callable[..., Any],
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    tokens: Tokens | None = None,
    target_tokens: Tokens | None = None,
    lengths: Sequence[int] | None = None,
    causal: bool | None = None,
    layers: Iterable[int | str] | None = None,
    max_bytes: int = MAX_BYTES,
) -> Trace:
    """Calls `model(*args, **kwargs)` and records its attention. It runs a copy, and not the model.

    Args:
        tokens: A label for each token, or a list of them for each item.
        target_tokens: The same for a decoder.
        lengths: How many tokens of each item are real. Without it, padding comes from a mask.
        causal: Whether later tokens are meant to be hidden. Without it, the maps tell.
        layers: Which attention layers to keep: numbers in the order that they run, or names of modules that hold them.
        max_bytes: The most that the maps, scores, Q and K may take.
    """
    need_torch()
    from .live import checking
    from .live.call import Call

    call = Call(model, args, kwargs, label_rows(tokens), label_rows(target_tokens), lengths, causal)
    return checking.capture(call, layers, max_bytes)


def check(
    model: Callable[..., Any],
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    tokens: Tokens | None = None,
    target_tokens: Tokens | None = None,
    lengths: Sequence[int] | None = None,
    causal: bool | None = None,
    max_bytes: int = MAX_BYTES,
) -> Report:
    """Reads a model as it is built and tests the laws of Transformers on it, with no reference. It runs a copy.

    The arguments are those of `capture`. A small batch with padding lets most laws be tested.
    """
    need_torch()
    from .live import checking
    from .live.call import Call

    call = Call(model, args, kwargs, label_rows(tokens), label_rows(target_tokens), lengths, causal)
    return checking.check(call, max_bytes).report()


def load(
    source: Any,
    *,
    tokens: Sequence[str] | None = None,
    target_tokens: Sequence[str] | None = None,
    attention_mask: Any = None,
    causal: bool | None = None,
    axes: str | None = None,
) -> Trace:
    """A trace of attention that was computed already, by any framework.

    Args:
        source: A path, a list of paths, an array, a list with an array for each layer, or a dictionary of those.
        attention_mask: A row for each item, with 1 for a real token and 0 for padding.
        axes: A letter for each axis, from Layers, Batch, Heads, Queries and Keys. A list counts as the first axis.
    """
    paths = source if isinstance(source, (list, tuple)) else [source]
    are_paths = len(paths) > 0 and all(isinstance(path, (str, os.PathLike)) for path in paths)
    options = {"tokens": tokens, "targetTokens": target_tokens, "causal": causal, "axes": axes}
    if attention_mask is not None:
        mask = to_array(attention_mask)
        if mask.ndim not in (1, 2) or not ((mask == 0) | (mask == 1)).all():
            raise AttnscopeError("attention_mask must have a row of ones and zeros for each item.")
        options["attentionMask"] = mask.reshape(-1, mask.shape[-1]).astype(int).tolist()
    return Trace(read_paths(paths) if are_paths else pack_values(source), options)


def need_torch() -> None:
    if importlib.util.find_spec("torch") is None:
        raise AttnscopeError("This needs PyTorch: pip install torch. attnscope.load works without it.", "unsupported")


def label_rows(tokens: Tokens | None) -> list[list[str]] | None:
    if tokens is None:
        return None
    if isinstance(tokens, str) or not is_text(tokens):
        raise AttnscopeError("Tokens must be a list of strings, or one such list for each item.")
    rows: Any = [tokens] if isinstance(tokens[0], str) else tokens
    return [list(row) for row in rows]
