"""One operation of PyTorch's kernels: what it writes to, whether it draws random numbers, and how to run it again."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

GAP = object()


class Operation:
    """One operation with its arguments, and a gap in the place of each tensor."""

    def __init__(self, function: Any, args: Any, kwargs: dict[str, Any], writes: list[bool]) -> None:
        self.function = function
        self.name: str = function.overloadpacket.__name__.removesuffix("_")
        self.args, self.kwargs = replaced([args, kwargs], lambda entry: GAP if isinstance(entry, Tensor) else entry)
        self.writes = writes
        self.is_random = torch.Tag.nondeterministic_seeded in function.tags and takes_generator(function.overloadpacket)

    def run(self, tensors: list[Tensor], generator: torch.Generator | None = None) -> Any:
        remaining = iter(tensors)
        args, kwargs = replaced([self.args, self.kwargs], lambda entry: next(remaining) if entry is GAP else entry)
        if generator is not None:
            return self.function.overloadpacket(*args, **{**kwargs, "generator": generator})
        return self.function(*args, **kwargs)

    def redo(self, position: int, tensors: list[Tensor]) -> Tensor:
        if self.name in ("view", "_unsafe_view") and isinstance(self.args[1], (list, tuple)):
            # The new values may lie otherwise in memory.
            return tensors[0].reshape(self.args[1])
        own = [tensor.clone() if is_written else tensor.detach() for tensor, is_written in zip(tensors, self.writes)]
        return list(tensors_in(self.run(own)))[position]


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, (list, tuple, dict)):
        for entry in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(entry)


def replaced(value: Any, replace: Callable[[Any], Any]) -> Any:
    if isinstance(value, (list, tuple)):
        return tuple(replaced(entry, replace) for entry in value)
    if isinstance(value, dict):
        return {name: replaced(entry, replace) for name, entry in value.items()}
    return replace(value)


def written_tensors(function: Any, args: Any, kwargs: dict[str, Any]) -> list[Tensor]:
    # A batch norm updates its statistics without saying so.
    if not function._schema.is_mutable and "batch_norm" not in function._schema.name:
        return []
    if torch.Tag.inplace_view in function.tags:
        return []
    written: list[Tensor] = []
    for position, declared in enumerate(function._schema.arguments):
        if (declared.alias_info and declared.alias_info.is_write) or declared.name.startswith("running_"):
            written += tensors_in(args[position] if position < len(args) else kwargs.get(declared.name))
    return written


@functools.cache
def takes_generator(packet: Any) -> bool:
    schemas = [getattr(packet, overload)._schema for overload in packet.overloads()]
    return any(declared.name == "generator" for schema in schemas for declared in schema.arguments)


@functools.cache
def in_steps(function: Any) -> Callable[..., Any] | None:
    """The same operation in simpler ones, if it has any. In inference mode PyTorch has not yet taken it apart."""
    if function is torch.ops.aten.baddbmm.default:
        return added_product
    if function is torch.ops.aten.native_dropout.default:
        return dropout
    is_composite = torch._C._dispatch_has_kernel_for_dispatch_key(function.name(), "CompositeImplicitAutograd")
    return function.decompose if is_composite else None


def added_product(added: Tensor, left: Tensor, right: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    product = torch.bmm(left, right) * alpha
    return product if beta == 0 else product + added * beta


def dropout(states: Tensor, rate: float, is_on: bool | None) -> tuple[Tensor, Tensor]:
    rate = 0.0 if is_on is False else rate
    kept = torch.empty_like(states).bernoulli_(1 - rate)
    return states * kept / (1 - rate), kept.bool()
