"""The ways to a trace or a report. PyTorch is imported only by those that need it."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from .calling import Intent, Tokens
from .errors import AttnscopeError
from .files import pack_values, read_paths, to_array
from .plain import checking as plain
from .report import Comparison, Report
from .trace import Trace

Result = TypeVar("Result")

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
    intent = Intent(model, args, kwargs, tokens, target_tokens, lengths, causal)

    def in_pytorch() -> Trace:
        from .live import checking
        from .live.call import Call

        return checking.capture(Call(intent), layers, max_bytes)

    return by_framework(intent, in_pytorch, plain.capture)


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
    language: str = "en",
) -> Report:
    """Reads a model as it is built and tests the laws of Transformers on it, with no reference. It runs a copy.

    The arguments are those of `capture`. A small batch with padding lets most laws be tested. Of a function in
    NumPy, JAX or Keras, only the laws that need no more than its inputs and outputs are.

    Args:
        language: That of the findings: "en" or "zh".
    """
    intent = Intent(model, args, kwargs, tokens, target_tokens, lengths, causal)

    def in_pytorch() -> Report:
        from .live import checking
        from .live.call import Call

        return checking.check(Call(intent), max_bytes, language)

    return by_framework(intent, in_pytorch, lambda intent: plain.check(intent, language))


def compare(
    mine: Callable[..., Any],
    reference: Callable[..., Any],
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    reference_args: Any = None,
    reference_kwargs: Mapping[str, Any] | None = None,
    tokens: Tokens | None = None,
    target_tokens: Tokens | None = None,
    lengths: Sequence[int] | None = None,
    max_bytes: int = MAX_BYTES,
    language: str = "en",
) -> Comparison:
    """Finds the first step at which one PyTorch model's numbers differ from another's. It runs copies of both.

    Args:
        reference_args, reference_kwargs: The reference's call, where it differs. One that is left out is the same as
            for `mine`, if the reference takes that, and otherwise empty.
    """
    if importlib.util.find_spec("torch") is None:
        raise AttnscopeError("This needs PyTorch: pip install torch.", "unsupported")
    from .live.call import Call
    from .live.comparing import walk

    my_intent = Intent(mine, args, kwargs, tokens, target_tokens, lengths)
    their_args = my_intent.args if reference_args is None else reference_args
    their_kwargs = my_intent.kwargs if reference_kwargs is None else reference_kwargs
    their_intent = Intent(reference, their_args, their_kwargs, tokens, target_tokens, lengths)
    if (reference_args is not None or reference_kwargs is not None) and not their_intent.fits_signature():
        given = () if reference_args is None else reference_args
        their_intent = Intent(reference, given, reference_kwargs, tokens, target_tokens, lengths)
    my_trace, their_trace = walk.compare(Call(my_intent), Call(their_intent), max_bytes)
    return Comparison(**vars(my_trace.report(language=language)), reference=their_trace)


def by_framework(intent: Intent, in_pytorch: Callable[[], Result], on_arrays: Callable[[Intent], Result]) -> Result:
    """A function of plain arrays may still turn them into tensors, so PyTorch is watched first wherever it is loaded."""
    torch = sys.modules.get("torch")
    if torch is None:
        return on_arrays(intent)
    given = [getattr(intent.model, "__self__", intent.model), *intent.args, *intent.kwargs.values()]
    has_arrays = any(hasattr(value, "__array__") or isinstance(value, list) for value in given)
    try:
        return in_pytorch()
    except AttnscopeError as error:
        is_pytorchs = any(isinstance(value, (torch.Tensor, torch.nn.Module)) for value in given)
        if is_pytorchs or not has_arrays or error.code != "unsupported":
            raise
    return on_arrays(intent)


def load(
    source: Any,
    *,
    tokens: Sequence[str] | None = None,
    target_tokens: Sequence[str] | None = None,
    attention_mask: Any = None,
    causal: bool | None = None,
    axes: str | None = None,
    heads: int | None = None,
) -> Trace:
    """A trace of attention that was computed already, by any framework.

    Args:
        source: A path, a list of paths, an array, a list with an array for each layer, or a dictionary of those.
        attention_mask: A row for each item, with 1 for a real token and 0 for padding.
        axes: A letter for each axis, from Layers, Batch, Heads, Queries and Keys. A list counts as the first axis.
        heads: How many each layer has, if the maps of all layers are in one list.
    """
    paths = source if isinstance(source, (list, tuple)) else [source]
    are_paths = len(paths) > 0 and all(isinstance(path, (str, os.PathLike)) for path in paths)
    options = {"tokens": tokens, "targetTokens": target_tokens, "causal": causal, "axes": axes, "heads": heads}
    if attention_mask is not None:
        mask = to_array(attention_mask)
        if mask.ndim not in (1, 2) or not ((mask == 0) | (mask == 1)).all():
            raise AttnscopeError("attention_mask must have a row of ones and zeros for each item.")
        options["attentionMask"] = mask.reshape(-1, mask.shape[-1]).astype(int).tolist()
    files = read_paths(paths) if are_paths else pack_values(source)
    return Trace([(name, [content]) for name, content in files], options)
