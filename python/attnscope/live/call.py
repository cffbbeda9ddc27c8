"""The user's call of the model: which argument is the input, and what the others say about its padding."""

from __future__ import annotations

import copy
import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..errors import AttnscopeError
from .padding import NOT_PADDING, real_by_form, real_by_lengths, real_by_mask
from .runner import Run, run_once
from .watcher import Observer

NOT_STATES = re.compile("mask|pad|position|pos_|type|segment|label|length|lens|cache|past")
OF_TARGET = re.compile("decoder|tgt|trg|target|dec_")


@dataclass(frozen=True, eq=False)
class Argument:
    name: str
    tensor: Tensor
    bit: int
    """Its bit in `Step.inputs`."""

    @property
    def holds_states(self) -> bool:
        """Whether it could be ids, vectors, a picture or a sound."""
        return self.tensor.ndim > 0 and self.tensor.dtype != torch.bool and not NOT_STATES.search(self.name)


class Call:
    def __init__(
        self,
        model: Callable[..., Any],
        args: Any,
        kwargs: Mapping[str, Any] | None,
        tokens: list[list[str]] | None,
        target_tokens: list[list[str]] | None,
        lengths: Sequence[int] | None,
        causal: bool | None,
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
        self.tokens = tokens
        self.target_tokens = target_tokens
        self.lengths = None if lengths is None else [int(length) for length in lengths]
        self.causal = causal

        named = [*zip(parameter_names(model, len(self.args)), self.args, strict=True), *self.kwargs.items()]
        found = [pair for name, value in named for pair in named_tensors(name, value)]
        self.arguments = [Argument(name.lower(), tensor, 1 << bit) for bit, (name, tensor) in enumerate(found)]
        self.state_bits = sum(argument.bit for argument in self.arguments if argument.holds_states)
        self.input: Argument | None = None

    def choose_input(self, bits: int) -> None:
        """The input is the first argument that the first attention depends on. Its name is only a tie-breaker."""
        reaching = [argument for argument in self.arguments if argument.bit & bits and argument.tensor.ndim > 0]
        self.input = max(reaching, key=lambda argument: argument.holds_states, default=None)

    def run(
        self,
        observer: Observer,
        change: Callable[[Argument], Tensor] | None = None,
        *,
        without_dropout: bool,
        seed: int | None,
    ) -> Run:
        """Runs the model on copies of its arguments, which `change` may replace."""
        tensors: dict[int, Tensor] = {}
        # One tensor that is given twice stays one, as nn.MultiheadAttention(x, x, x) checks.
        for argument in self.arguments:
            if id(argument.tensor) not in tensors:
                tensors[id(argument.tensor)] = (change(argument) if change else argument.tensor).detach().clone()
        args, kwargs = copied([self.args, self.kwargs], tensors)
        bits = [(tensors[id(argument.tensor)], argument.bit) for argument in self.arguments]
        return run_once(
            lambda: self.model(*args, **kwargs), self.model, bits, observer, without_dropout=without_dropout, seed=seed
        )

    def real_tokens(self, items: int, tokens: int, ids: Tensor | None, of_target: bool = False) -> Tensor | None:
        """[items, tokens]: which tokens are not padding, if the lengths or a mask among the arguments say."""
        if self.lengths is not None and not of_target:
            return real_by_lengths(self.lengths, items, tokens)
        others = self._other_arguments(of_target)
        readings = [real_by_mask(one.name, one.tensor, items, tokens) for one in others]
        readings += [real_by_form(one.tensor, items, tokens, ids) for one in others]
        return next((real for real in readings if real is not None), None)

    def _other_arguments(self, of_target: bool) -> list[Argument]:
        """Those that may tell the padding of the source, or of the target."""
        others = [one for one in self.arguments if one is not self.input and not NOT_PADDING.search(one.name)]
        return [one for one in others if bool(OF_TARGET.search(one.name)) == of_target]

    def declared_items(self) -> int | None:
        """The size of the batch, if the caller has implied it."""
        if self.lengths is not None:
            return len(self.lengths)
        sizes = list(self.input.tensor.shape[:2]) if self.input else []
        if self.tokens is not None and len(sizes) == 2 and len(self.tokens[0]) in sizes:
            sizes.remove(len(self.tokens[0]))
            return int(sizes[0])
        for argument in self.arguments:
            if argument.name.endswith(("attention_mask", "key_padding_mask")) and argument.tensor.ndim == 2:
                is_square = argument.tensor.shape[0] == argument.tensor.shape[1]
                return None if is_square else int(argument.tensor.shape[0])
        if len(sizes) == 2 and sizes[0] != sizes[1]:
            # A mask in the input's own shape could be read either way. One that is turned is [batch, tokens].
            tokens, items = sizes
            for one in self._other_arguments(of_target=False):
                readings = [
                    real_by_mask(one.name, one.tensor, items, tokens),
                    real_by_form(one.tensor, items, tokens, None),
                ]
                if one.tensor.ndim > 1 and any(real is not None for real in readings):
                    return int(items)
        return None


def parameter_names(model: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = inspect.signature(getattr(model, "forward", model)).parameters.values()
    except (TypeError, ValueError):
        return [""] * count
    names = [parameter.name for parameter in parameters if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD]
    return (names + [""] * count)[:count]


def named_tensors(name: str, value: Any) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        if not value.is_nested:
            yield name, value
    elif isinstance(value, Mapping):
        for key, entry in value.items():
            yield from named_tensors(str(key), entry)
    elif isinstance(value, (list, tuple)):
        for entry in value:
            yield from named_tensors(name, entry)


def copied(value: Any, tensors: Mapping[int, Tensor]) -> Any:
    """The arguments for one run, which may write into them."""
    if isinstance(value, Tensor):
        return tensors.get(id(value), value)
    if isinstance(value, Mapping):
        mapping: Any = copy.copy(value)
        for key, entry in value.items():
            mapping[key] = copied(entry, tensors)
        return mapping
    if isinstance(value, (list, tuple)):
        entries = [copied(entry, tensors) for entry in value]
        return type(value)(*entries) if hasattr(value, "_fields") else type(value)(entries)
    if type(value).__name__.endswith("Cache"):
        # The memo has the cache's tensors, which deepcopy would refuse if they came from a run with gradients.
        layers = [vars(layer) for layer in getattr(value, "layers", [])]
        memo = {id(tensor): tensor.detach().clone() for _, tensor in named_tensors("", layers)}
        return copy.deepcopy(value, memo)
    return value
