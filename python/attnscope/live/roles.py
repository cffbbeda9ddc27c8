"""What a tensor is to attention: a projection of the states, then scores, then weights.

A linear map starts a projection, the product of two activations starts scores, and a softmax turns those into weights.
Other operations hand the role on. Weights that multiply values are attention, which a classifier's softmax never does.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from .products import Product
from .steps import Line, Step

TRANSPOSES = {"transpose", "permute", "t", "T", "mT", "swapaxes", "swapdims", "movedim", "moveaxis"}
RESHAPES = {"view", "reshape", "unflatten", "flatten", "view_as", "reshape_as"}
DIVISIONS = {"div", "divide", "truediv", "true_divide"}
MULTIPLICATIONS = {"mul", "multiply"}
MASKINGS = {"masked_fill", "where", "setitem", "add", "sub"}
# Sliding windows are computed in bands, whose weights are not a map of queries by keys.
BANDINGS = {"pad", "as_strided", "unfold"}
SOFTMAXES = {"softmax", "log_softmax"}
NORMS = {"layer_norm", "rms_norm", "group_norm", "batch_norm", "instance_norm", "normalize"}


@dataclass(frozen=True, eq=False)
class Scale:
    """What has multiplied a tensor since it got its role."""

    factor: float = 1.0
    has_other: bool = False
    """Whether anything but a constant did."""
    line: Line | None = None

    def times(self, other: Scale) -> Scale:
        return Scale(self.factor * other.factor, self.has_other or other.has_other, other.line or self.line)


@dataclass(frozen=True, eq=False)
class Projection:
    key: tuple[str, int]
    """Names the same operation in another run: its module, and how many like it came before it there."""
    step: Step
    states: Tensor | None
    """Its input, if that has a row for each token."""
    scale: Scale = Scale()
    reshape_line: Line | None = None


@dataclass(frozen=True, eq=False)
class Scores:
    product: Product
    left: Known
    right: Known
    shape: torch.Size
    scale: Scale
    is_transposed: bool = False
    has_learned_bias: bool = False
    mask_line: Line | None = None


@dataclass(frozen=True, eq=False)
class Weights:
    scores: Scores
    values: Tensor
    """The scores as the softmax got them."""
    step: Step
    axis: int | None
    softmaxes: int
    """0 for exponentials that have not been divided by their sum."""
    is_flipped: bool = False
    """Whether its last two axes have been swapped since the softmax."""
    is_transposed: bool = False
    """Whether its axes have been moved in any other way."""


@dataclass(frozen=True, eq=False)
class Known:
    """What is known of one tensor."""

    step: Step
    role: Projection | Scores | Weights | None = None

    @property
    def projection(self) -> Projection | None:
        return self.role if isinstance(self.role, Projection) else None


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    tensors: list[Tensor]
    operands: list[Known]
    line: Line | None

    def argument(self, position: int, name: str, default: Any = None) -> Any:
        return self.args[position] if position < len(self.args) else self.kwargs.get(name, default)


def start_scores(operation: Operation, product: Product, shape: torch.Size) -> Scores:
    left, right = operation.operands[-2:]
    scale = Scale(line=operation.line)
    for side in filter(None, [left.projection, right.projection]):
        scale = scale.times(side.scale)
    scale = scale.times(Scale(float(operation.kwargs.get("alpha", 1.0))))
    if len(operation.operands) == 2:
        return Scores(product, left, right, shape, scale)
    has_learned_bias = operation.operands[0].step.uses_weights
    return Scores(product, left, right, shape, scale, has_learned_bias=has_learned_bias, mask_line=operation.line)


def role_after(operation: Operation, step: Step) -> Projection | Scores | Weights | None:
    """The role of the result of any operation but a product or a linear map."""
    roles = [known.role for known in operation.operands]
    weights = [role for role in roles if isinstance(role, Weights)]
    if weights:
        return weights_after(operation, weights[0], step)
    scores = [role for role in roles if isinstance(role, Scores)]
    projections = [role for role in roles if isinstance(role, Projection)]
    # Rotary angles are the product of two tensors too, but not of a projection.
    from_states = [role for role in scores if role.left.projection or role.right.projection]
    if from_states or (scores and not projections):
        main = max(from_states or scores, key=lambda role: bool(role.left.projection and role.right.projection))
        return scores_after(operation, main, step)
    if projections:
        return projection_after(operation, max(projections, key=lambda role: role.step.index))
    return None


def projection_after(operation: Operation, projection: Projection) -> Projection:
    if operation.name in RESHAPES:
        return replace(projection, reshape_line=operation.line)
    scale = scale_of(operation, projection)
    return projection if scale is None else replace(projection, scale=projection.scale.times(scale))


def scores_after(operation: Operation, scores: Scores, step: Step) -> Scores | Weights:
    name = operation.name
    if name in SOFTMAXES:
        return Weights(scores, operation.tensors[0], step, softmax_axis(operation), 1)
    if name == "exp":
        return Weights(scores, operation.tensors[0], step, None, 0)
    if name in TRANSPOSES:
        return replace(scores, is_transposed=True)
    if name in MASKINGS:
        others = [known for known in operation.operands if not has_same_start(known.role, scores)]
        if any(known.step.uses_weights for known in others) and name == "add":
            return replace(scores, has_learned_bias=True)
        return replace(scores, mask_line=operation.line) if others else scores
    scale = scale_of(operation, scores)
    return scores if scale is None else replace(scores, scale=scores.scale.times(scale))


def weights_after(operation: Operation, weights: Weights, step: Step) -> Weights | None:
    if operation.name in BANDINGS:
        return None
    if operation.name in SOFTMAXES:
        return replace(weights, softmaxes=weights.softmaxes + 1, step=step)
    if operation.name in DIVISIONS and len(operation.tensors) == 2:
        # They are divided by a sum, and that decides the axis, whatever a softmax did before.
        return replace(weights, softmaxes=max(weights.softmaxes, 1), axis=None)
    if swaps_last_axes(operation):
        return replace(weights, is_flipped=not weights.is_flipped)
    if operation.name in TRANSPOSES:
        return replace(weights, is_transposed=True)
    return weights


def swaps_last_axes(operation: Operation) -> bool:
    count = operation.tensors[0].ndim
    if operation.name not in TRANSPOSES or count < 2:
        return False
    if operation.name in ("t", "T", "mT"):
        return operation.name == "mT" or count == 2
    given = [*operation.args[1:], *operation.kwargs.values()]
    entries = [entry for one in given for entry in (one if isinstance(one, (list, tuple)) else [one])]
    axes = [entry % count for entry in entries if isinstance(entry, int)]
    if operation.name == "permute":
        return axes == [*range(count - 2), count - 1, count - 2]
    return sorted(axes) == [count - 2, count - 1]


def softmax_axis(operation: Operation) -> int | None:
    axis = operation.argument(1, "dim", operation.kwargs.get("axis"))
    return axis % operation.tensors[0].ndim if isinstance(axis, int) else None


def has_same_start(other: object, role: Projection | Scores) -> bool:
    if isinstance(role, Scores):
        return isinstance(other, Scores) and other.product is role.product
    return isinstance(other, Projection) and other.step is role.step


def scale_of(operation: Operation, role: Projection | Scores) -> Scale | None:
    """What an operation multiplies the operand with this role by. None if it leaves the size alone."""
    unknown = Scale(has_other=True)
    if operation.name in NORMS:
        return unknown
    if operation.name not in MULTIPLICATIONS | DIVISIONS:
        return None
    is_division = operation.name in DIVISIONS
    pairs = zip(operation.tensors, operation.operands, strict=True)
    others = [(tensor, known.step) for tensor, known in pairs if not has_same_start(known.role, role)]
    if len(operation.tensors) == 1:
        constant = operation.argument(1, "other")
    elif not others or others[0][1].uses_weights:
        return unknown
    elif others[0][0].numel() == 1:
        constant = others[0][0].item()
    else:
        return scale_of_table(others[0][0], is_division)
    if not isinstance(constant, (int, float)) or constant == 0:
        return unknown
    return Scale(abs(1 / constant if is_division else constant), line=operation.line)


def scale_of_table(table: Tensor, is_division: bool) -> Scale | None:
    """Masks and the sines of rotary positions leave the size alone. Any other table may hold the scale."""
    if is_division or table.numel() == 0:
        return Scale(has_other=True)
    sizes = table.abs() if table.is_complex() else table.float().abs()
    largest = float(sizes.max())
    is_neutral = abs(largest - 1) < 0.01 or float(sizes.min()) == 0
    return None if is_neutral else Scale(has_other=True)
