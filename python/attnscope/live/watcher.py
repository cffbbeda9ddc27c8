"""Sees every PyTorch operation of a run, finds the attention among them, and lets an experiment step in."""

from __future__ import annotations

import functools
import inspect
import types
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from .products import Product, read_product
from .roles import Known, Operation, Projection, Weights, role_after, start_scores
from .sites import Site, site_of_fused, site_of_product
from .steps import Line, Scope, Step, current_line, tensors_in

Key = tuple[str, int]

DROPOUTS = {"dropout", "dropout1d", "dropout2d", "alpha_dropout", "feature_alpha_dropout"}
CONVOLUTIONS = {"conv1d", "conv2d", "conv3d"}
# Operations that can normalise a token's state, whole or in hand-written steps.
STATISTICS = {"layer_norm", "rms_norm", "instance_norm", "var", "std", "var_mean", "std_mean", "mean"}
# These read only the type or the shape of every tensor but the first, or of that one too.
READ_FIRST_ONLY = {"to", "type_as", "view_as", "reshape_as", "expand_as"}
READ_NONE = {f"{kind}_like" for kind in ("zeros", "ones", "empty", "full", "rand", "randn")}


class Observer:
    """Sees the steps of a run that matter to attention. What a method returns takes the tensor's place."""

    def on_lookup(self, ids: Tensor, known: Known, vectors: Tensor) -> Tensor:
        return vectors

    def before_linear(self, key: Key, states: Tensor, known: Known) -> Tensor:
        """The last axis of `states` holds one token's features."""
        return states

    def on_statistic(self, key: Key, states: Tensor, step: Step, result: Tensor) -> None:
        pass

    def on_site(self, index: int, site: Site, result: Tensor) -> Tensor:
        return result


@dataclass
class Dropout:
    rate: float
    sites_before: int
    scope: Scope | None
    line: Line | None


def plain_name(function: Any) -> str:
    """One name for `add`, `add_`, `+` and `+=`."""
    name = getattr(function, "__name__", "")
    if name == "__get__":
        name = getattr(function.__self__, "__name__", "")
    name = name.strip("_")
    is_operator = name[:1] in ("i", "r") and name[1:] in ("add", "mul", "sub", "div", "truediv")
    return "reciprocal" if name in ("rdiv", "rtruediv") else name[1:] if is_operator else name


@functools.cache
def opened(function: Any) -> Any:
    """A copy of a function of PyTorch's that runs its own body under a watcher, where it would hand itself over."""
    scope = {**function.__globals__, "has_torch_function": lambda _: False}
    copy = types.FunctionType(function.__code__, scope, function.__name__, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


class Watcher(TorchFunctionMode):
    """While one is active, PyTorch's layers also leave their fast paths, whose attention no one can see."""

    def __init__(self, observer: Observer, skips_dropout: bool) -> None:
        super().__init__()
        self.observer = observer
        self.skips_dropout = skips_dropout
        self.steps: list[Step] = []
        self.sites: list[Site] = []
        self.scopes: list[Scope] = []
        self.scope: Scope | None = None
        self.dropout: Dropout | None = None
        self.read_parameters: set[int] = set()
        self.singled_out: set[tuple[int, int]] = set()
        """The ids that the user's code looks for, each after the bits of the arguments that it looks in."""
        self.unmixed: dict[tuple[Step, Step], Line | None] = {}
        """The softmaxes of q·k that have mixed no values yet, by their Q and K."""
        self.odd_einsum: str | None = None
        """An equation that took weights, and is no matrix product."""
        self.outermost: types.FrameType | None = None
        self._known = WeakIdKeyDictionary()
        self._counts: Counter[str] = Counter()
        self._used_softmaxes: set[Step] = set()
        self._stated_heads: int | None = None

    def line(self) -> Line | None:
        return current_line(self.outermost)

    def known(self, tensor: Tensor) -> Known:
        known: Known | None = self._known.get(tensor)
        if known is None:
            is_weight = isinstance(tensor, nn.Parameter)
            step = Step(len(self.steps), "given", (), shape_of(tensor), is_weight=is_weight, uses_weights=is_weight)
            self.steps.append(step)
            known = self._known[tensor] = Known(step)
        return known

    def step_of(self, tensor: Tensor | None) -> Step | None:
        known: Known | None = None if tensor is None else self._known.get(tensor)
        return None if known is None else known.step

    def forget_tensors(self) -> None:
        self._known.clear()
        self.outermost = None

    def __torch_function__(
        self, function: Any, _: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        name = plain_name(function)
        if name == "multi_head_attention_forward":
            return self._look_inside(function, args, kwargs)
        if name in ("shape", "size", "dim", "dtype", "device", "ndim"):
            return function(*args, **kwargs)

        tensors = list(tensors_in([args, kwargs]))
        operation = Operation(name, args, kwargs, tensors, [self.known(tensor) for tensor in tensors], self.line())
        self.read_parameters.update(id(tensor) for tensor in tensors if isinstance(tensor, nn.Parameter))
        if (value := id_singled_out(operation)) is not None:
            self.singled_out.add((operation.operands[0].step.inputs, value))
        if name in DROPOUTS and self._drops(operation.argument(1, "p", 0.5), is_training(operation)):
            return tensors[0]
        if any(tensor.is_nested or tensor.is_sparse for tensor in tensors):
            return self._other(function, operation)
        if name == "scaled_dot_product_attention":
            return self._fused(function, operation)
        if name == "linear":
            return self._linear(function, operation, 0)
        if name in CONVOLUTIONS:
            return self._linear(function, operation, None)
        product = read_product(name, args, tensors)
        if product is not None:
            return self._product(function, operation, product)
        return self._other(function, operation)

    def _look_inside(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._stated_heads = inspect.signature(function).bind(*args, **kwargs).arguments["num_heads"]
        try:
            with self:
                return opened(function)(*args, **kwargs)
        finally:
            self._stated_heads = None

    def _drops(self, rate: float, is_active: bool) -> bool:
        """Notes dropout that is on, and returns whether to skip it."""
        if is_active and rate > 0 and self.dropout is None:
            self.dropout = Dropout(float(rate), len(self.sites), self.scope, self.line())
        return is_active and self.skips_dropout

    def _key(self, kind: str) -> Key:
        name = f"{self.scope.name if self.scope else ''} {kind}"
        self._counts[name] += 1
        return name, self._counts[name]

    def _step(self, operation: Operation, result: Tensor) -> Step:
        parents = tuple(known.step for known in operation.operands)
        step = Step(len(self.steps), operation.name, parents, shape_of(result), operation.line, self.scope)
        for parent in parents:
            step.inputs |= parent.inputs
            step.sites |= parent.sites
            step.uses_weights |= parent.uses_weights
        step.is_weight = step.uses_weights and all(parent.is_weight for parent in parents)
        self.steps.append(step)
        return step

    def _linear(self, function: Any, operation: Operation, position: int | None) -> Any:
        """`position` is that of the states among the tensors, if their last axis is the one that is summed over."""
        key = self._key("linear")
        args = operation.args
        states = None
        if position is not None:
            given = operation.tensors[position]
            states = self.observer.before_linear(key, given, operation.operands[position])
            args = tuple(swapped(entry, given, states) for entry in args)
        result = function(*args, **operation.kwargs)
        step = self._step(operation, result)
        step.is_weight = False
        step.is_linear = True
        self._known[result] = Known(step, Projection(key, step, states))
        return result

    def _product(self, function: Any, operation: Operation, product: Product) -> Any:
        left, right = operation.operands[-2:]
        if left.step.is_weight != right.step.is_weight:
            states = product.left if right.step.is_weight else product.right
            position = len(operation.tensors) - (2 if right.step.is_weight else 1)
            return self._linear(function, operation, position if states.letters[-1] == product.summed else None)

        result = function(*operation.args, **operation.kwargs)
        step = self._step(operation, result)
        roles = [role for role in (left.role, right.role) if isinstance(role, Weights)]
        if not roles:
            scores = None if step.is_weight else start_scores(operation, product, result.shape)
            self._known[result] = Known(step, scores)
            return result

        weights = roles[0]
        weights_are_left = weights is left.role
        # Relative positions may use the same weights again, on a table. A slice of them is another head.
        is_whole = (product.left if weights_are_left else product.right).tensor.numel() >= weights.values.numel()
        is_new = weights.softmaxes > 0 and len(roles) == 1 and not (is_whole and weights.step in self._used_softmaxes)
        site = site_of_product(product, weights_are_left, weights, step) if is_new else None
        self._used_softmaxes.add(weights.step)
        if site is not None:
            self.unmixed.pop((weights.scores.left.step, weights.scores.right.step), None)
        return self._finish_site(site, result, step)

    def _fused(self, function: Any, operation: Operation) -> Any:
        args = operation.args
        kwargs = operation.kwargs
        if self._drops(operation.argument(4, "dropout_p", 0.0), True):
            args = (*args[:4], 0.0, *args[5:]) if len(args) > 4 else args
            kwargs = {name: value for name, value in kwargs.items() if name != "dropout_p"}
        result = function(*args, **kwargs)
        step = self._step(operation, result)
        return self._finish_site(site_of_fused(operation, result, step, self.known), result, step)

    def _finish_site(self, site: Site | None, result: Tensor, step: Step) -> Tensor:
        if site is not None:
            step.sites |= 1 << len(self.sites)
            step.is_weight = False
            site.stated_heads = self._stated_heads
            result = self.observer.on_site(len(self.sites), site, result)
            site.compute = None
            self.sites.append(site)
        self._known[result] = Known(step)
        return result

    def _other(self, function: Any, operation: Operation) -> Any:
        args = operation.args
        if operation.name == "embedding" and operation.kwargs.get("max_norm") is not None:
            # This one rescales the table's rows in place.
            args = (args[0], args[1].clone(), *args[2:])
        returned = function(*args, **operation.kwargs)
        if is_lookup(operation):
            position = 0 if operation.name == "embedding" else 1
            returned = self.observer.on_lookup(operation.tensors[position], operation.operands[position], returned)

        results = operation.tensors[:1] if operation.name == "setitem" else list(tensors_in(returned))
        read = with_read_operands(operation)
        for result in results:
            step = self._step(read, result)
            self._known[result] = Known(step, role_after(read, step))
            is_written_in_place = bool(operation.tensors) and result is operation.tensors[0] and len(step.parents) > 1
            if is_written_in_place and result._base is not None:
                self._write_through(operation, result._base, step)
        if results:
            self._note_weights(operation, self.known(results[0]))
        if operation.name in STATISTICS and results:
            key = self._key("statistic")
            self.observer.on_statistic(key, operation.tensors[0], self.known(results[0]).step, results[0])
        return returned

    def _note_weights(self, operation: Operation, known: Known) -> None:
        if not isinstance(known.role, Weights):
            return
        scores = known.role.scores
        is_of_projections = scores.left.projection and scores.right.projection and len(scores.shape) > 2
        if operation.name == "softmax" and is_of_projections:
            self.unmixed[scores.left.step, scores.right.step] = operation.line
        elif operation.name == "einsum" and len(operation.tensors) == 2 and isinstance(operation.args[0], str):
            self.odd_einsum = operation.args[0]

    def _write_through(self, operation: Operation, base: Tensor, written: Step) -> None:
        """What is written into a view reaches the tensor that it views."""
        before = self.known(base)
        step = self._step(Operation("setitem", (), {}, [base], [before, Known(written)], operation.line), base)
        self._known[base] = Known(step, before.role)


def id_singled_out(operation: Operation) -> int | None:
    """The id that an operation of the user's treats apart: `ids != 0`, `ids > 0`, `ids.bool()` or a `padding_idx`."""
    if operation.name not in ("eq", "ne", "not_equal", "gt", "bool", "embedding") or not operation.tensors:
        return None
    is_library = operation.line is not None and operation.line.is_library
    if is_library or operation.tensors[0].dtype not in (torch.int32, torch.int64):
        return None
    if operation.name == "bool":
        return 0
    value = operation.argument(2, "padding_idx") if operation.name == "embedding" else operation.argument(1, "other")
    if isinstance(value, Tensor) and value.numel() == 1:
        value = value.item()
    return value if isinstance(value, int) else None


def with_read_operands(operation: Operation) -> Operation:
    """Without the tensors of which only the type or the shape is read."""
    if operation.name in READ_FIRST_ONLY:
        return replace(operation, tensors=operation.tensors[:1], operands=operation.operands[:1])
    if operation.name in READ_NONE or operation.name.startswith("new_"):
        return replace(operation, tensors=[], operands=[])
    return operation


def shape_of(tensor: Tensor) -> torch.Size:
    return torch.Size() if tensor.is_nested else tensor.shape


def is_training(operation: Operation) -> bool:
    return bool(operation.argument(2, "training", operation.kwargs.get("train", True)))


def is_lookup(operation: Operation) -> bool:
    if operation.name != "getitem":
        return operation.name == "embedding"
    table = operation.operands[0].step
    index = operation.args[1]
    return table.is_weight and len(table.shape) == 2 and isinstance(index, Tensor) and index.dtype != torch.bool


def swapped(argument: Any, old: Tensor, new: Tensor) -> Any:
    if isinstance(argument, (list, tuple)):
        return [swapped(entry, old, new) for entry in argument] if old is not new else argument
    return new if argument is old else argument
