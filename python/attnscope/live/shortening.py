"""Cuts an input that is too long to be checked within the memory that is allowed."""

from __future__ import annotations

import copy

from .arguments import Argument, find_arguments, real_by_arguments
from .call import Call
from .copying import with_changes

FEWEST_TOKENS = 16


def longest(call: Call) -> Argument | None:
    """The ids or the vectors that have most tokens. A picture has none that could be left out."""
    inputs = [one for one in call.arguments if one.holds_states and 1 <= one.tensor.ndim - one.holds_vectors <= 2]
    return max(inputs, key=token_count, default=None)


def token_count(argument: Argument) -> int:
    return int(max(argument.tensor.shape[: argument.tensor.ndim - argument.holds_vectors]))


def tokens_of(call: Call) -> int:
    argument = longest(call)
    return token_count(argument) if argument else 0


def shortened(call: Call) -> Call | None:
    """The same call on half as many tokens: the first ones, unless the padding comes first."""
    tokens = tokens_of(call)
    count = tokens // 2
    if count < FEWEST_TOKENS:
        return None
    real = real_by_arguments(
        [one for one in call.arguments if one is not longest(call)], call.batch, tokens, None, False
    )
    start = tokens - count if real is not None and not real[:, 0].all() else 0

    changes = {}
    for argument in call.arguments:
        tensor = argument.tensor
        for axis in range(tensor.ndim - argument.holds_vectors):
            tensor = tensor.narrow(axis, start, count) if tensor.shape[axis] == tokens else tensor
        is_lengths = tensor.ndim == 1 and not tensor.is_floating_point() and "len" in argument.name
        changes[argument] = tensor.clamp(max=count) if is_lengths else tensor.contiguous()
    shorter = copy.copy(call)
    shorter.args, shorter.kwargs = with_changes((call.args, call.kwargs), changes)
    shorter.arguments = find_arguments(call.model, shorter.args, shorter.kwargs)
    shorter.lengths = call.lengths and [min(length, count) for length in call.lengths]
    for name in ("tokens", "target_tokens"):
        rows = getattr(call, name)
        setattr(shorter, name, rows and [row[start : start + count] if len(row) == tokens else row for row in rows])
    return shorter
