"""What the user asks to have called, and what they say of that call."""

from __future__ import annotations

import contextlib
import inspect
import random
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .errors import AttnscopeError
from .files import is_text

Tokens = Sequence[str] | Sequence[Sequence[str]]


class Intent:
    def __init__(
        self,
        model: Callable[..., Any],
        args: Any,
        kwargs: Mapping[str, Any] | None,
        tokens: Tokens | None = None,
        target_tokens: Tokens | None = None,
        lengths: Sequence[int] | None = None,
        causal: bool | None = None,
    ) -> None:
        if not callable(model):
            raise AttnscopeError(f"The model must be a module or a function, not a {type(model).__name__}.")
        if causal is not None and not isinstance(causal, bool):
            raise AttnscopeError(f"causal must be True, False or None, not {causal!r}.")
        self.model = model
        self.kwargs = dict(kwargs or {})
        if isinstance(args, Mapping):
            self.kwargs = {**args, **self.kwargs}
            args = ()
        self.args = tuple(args) if isinstance(args, (tuple, list)) else (args,)
        self.tokens = label_rows(tokens)
        self.target_tokens = label_rows(target_tokens)
        self.lengths = None if lengths is None else [int(length) for length in lengths]
        self.causal = causal

    def fits_signature(self) -> bool:
        try:
            inspect.signature(getattr(self.model, "forward", self.model)).bind(*self.args, **self.kwargs)
        except TypeError:
            return False
        return True


def label_rows(tokens: Tokens | None) -> list[list[str]] | None:
    if tokens is None:
        return None
    if isinstance(tokens, str) or not is_text(tokens):
        raise AttnscopeError("Tokens must be a list of strings, or one such list for each item.")
    rows: Any = [tokens] if isinstance(tokens[0], str) else tokens
    return [list(row) for row in rows]


def parameter_names(model: Callable[..., Any], count: int) -> list[str]:
    numbers = [f"number {index + 1}" for index in range(count)]
    try:
        parameters = inspect.signature(getattr(model, "forward", model)).parameters.values()
    except (TypeError, ValueError):
        return numbers
    names = [parameter.name for parameter in parameters if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD]
    return names[:count] + numbers[len(names) :]


@contextlib.contextmanager
def undrawn() -> Iterator[None]:
    """Puts back what the model draws from `random` and NumPy, unless another thread may have drawn too."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    try:
        yield
    finally:
        if threading.active_count() == 1:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
