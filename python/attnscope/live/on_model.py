"""Experiments on the whole model: each changes the input's states, and measures where that shows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .call import Argument
from .disturbing import SEED, Disturber, Obstructed, noise_like, relative_change
from .readings import fits
from .recording import Recording
from .runner import Run
from .sites import MASKED
from .steps import Step
from .watcher import Observer


def the_input(recording: Recording, needs_tokens: bool = False) -> Argument:
    if recording.call.input is None:
        raise Obstructed("no-input")
    if needs_tokens and (not recording.layout.has_tokens or recording.has_swapped_axes):
        raise Obstructed("tokens-not-found")
    return recording.call.input


def output_by_item(recording: Recording, run: Run) -> Tensor | None:
    """The output with its items first. None unless its sizes leave no doubt about which axis that is."""
    output = run.output
    items = recording.layout.items
    if output is not None and recording.layout.item_axis is None:
        return output[None].cpu()
    axes = [] if output is None else [axis for axis, size in enumerate(output.shape[:2]) if size == items]
    return output.movedim(axes[0], 0).cpu() if output is not None and len(axes) == 1 else None


def changes_in_layers(recording: Recording, run: Run, select: Callable[[Tensor], Tensor | None]) -> list[float | None]:
    """How far each layer's values moved, in the part that `select` takes from [items, heads, keys, width]."""
    changes: list[float | None] = []
    for layer in recording.layers:
        both = [layer.array(recording.layout, "v", sites) for sites in (None, run.watcher.sites)]
        before, after = (None if values is None or layer.kind != "self" else select(values) for values in both)
        changes.append(None if before is None or after is None else relative_change(before, after))
    return changes


def change_another_item(recording: Recording) -> None:
    items = recording.layout.items
    if items == 1:
        raise Obstructed("one-item")
    run = Disturber(recording.call, [the_input(recording)], recording.change_first_item, ("v",)).run()
    layers = changes_in_layers(recording, run, lambda values: values[1:] if len(values) == items else None)
    before, after = (output_by_item(recording, one) for one in (recording.run, run))
    output = None if before is None or after is None else relative_change(before[1:], after[1:])
    # With no output to confirm it, a change in the first layer may only mean that its items were misread.
    if output is None and layers[0] != 0:
        raise Obstructed("not-traced")
    recording.measured["other_items"] = {"layers": layers, "output": output}
    recording.measured["ran"].append("other-items")


def give_equal_items(recording: Recording) -> None:
    layout = recording.layout
    given = the_input(recording)
    if layout.item_axis is None:
        raise Obstructed("one-item")
    copies = max(layout.items, 2)

    def repeat_first(argument: Argument) -> Tensor:
        tensor = argument.tensor
        axis = layout.item_axis if (argument is given or argument.holds_states) and tensor.ndim > 1 else 0
        is_causal_mask = argument is not given and tensor.ndim == 2 and is_triangle(tensor)
        if tensor.ndim == 0 or tensor.shape[axis] != layout.items or is_causal_mask:
            return tensor
        return torch.cat([tensor.narrow(axis, 0, 1)] * copies, axis)

    run = recording.call.run(Observer(), repeat_first, without_dropout=True, seed=SEED)
    projection = run.watcher.sites[0].query.projection
    if projection is None or projection.states is None or not projection.step.inputs & given.bit:
        raise Obstructed("not-traced")
    rows = projection.states.flatten(0, -2).float().cpu()
    # Noise that is drawn for each item, such as a random mask, would part the copies too.
    if len(rows) % copies != 0 or any(is_random(step) for step in projection.step.ancestors()):
        raise Obstructed("not-traced")
    # However the rows are ordered, each must occur once for each copy. So sorting their fingerprints groups them.
    groups = (rows @ noise_like(rows[0])).sort().values.reshape(-1, copies)
    recording.measured["equal_items_gap"] = relative_change(groups[:, 0], groups[:, -1])
    recording.measured["ran"].append("equal-items")


def is_random(step: Step) -> bool:
    return step.name.startswith("rand") or step.name in ("normal", "bernoulli", "uniform", "multinomial")


def is_triangle(mask: Tensor) -> bool:
    is_set = mask != 0
    return mask.shape[0] == mask.shape[1] > 1 and bool(is_set.sum(1).diff().abs().eq(1).all())


def change_the_padding(recording: Recording) -> None:
    real = recording.real
    if real is None or real.all():
        raise Obstructed("no-padding")
    given = the_input(recording, needs_tokens=True)
    if recording.layout.by_item(given.tensor).shape[:2] != real.shape:
        raise Obstructed("tokens-not-found")

    def change(states: Tensor, _: Argument) -> None:
        by_item = recording.layout.by_item(states)
        padding = ~real.to(states.device)
        by_item[padding] += noise_like(by_item)[padding]

    def real_rows(values: Tensor) -> Tensor | None:
        by_token = values.transpose(1, 2)
        return by_token[real] if by_token.shape[:2] == real.shape else None

    run = Disturber(recording.call, [given], change, ("v",)).run()
    leak: dict[str, Any] = {"layers": changes_in_layers(recording, run, real_rows)}
    before, after = (output_by_item(recording, one) for one in (recording.run, run))
    has_one_kind = all(layer.kind == "self" for layer in recording.layers)
    if before is not None and after is not None and has_one_kind:
        if before.shape[:2] == real.shape and before.ndim > 2:
            leak["output"] = relative_change(before[real], after[real])
        elif real.shape[1] not in before.shape[1:]:
            recording.measured["pooled_change"] = relative_change(before, after)
    recording.measured["real_tokens"] = leak
    recording.measured["ran"].append("padding")


def give_equal_tokens(recording: Recording) -> None:
    """Only positions can tell equal tokens apart, whether they are added, rotary or a bias on the scores."""
    if the_input(recording).tensor.is_floating_point():
        raise Obstructed("not-ids")
    given = the_input(recording, needs_tokens=True)
    shape = recording.layout.by_item(given.tensor).shape
    real = recording.real if recording.real is not None else torch.ones(shape, dtype=torch.bool, device="cpu")
    if real.shape != shape:
        raise Obstructed("tokens-not-found")
    if real.sum(1).max() < 3:
        raise Obstructed("few-tokens")

    def make_equal(states: Tensor, _: Argument) -> None:
        by_item = recording.layout.by_item(states)
        by_item[:] = by_item[real.to(states.device)][0].clone()

    run = Disturber(recording.call, [given], make_equal, ("scores", "v")).run()
    usual = token_spread(recording, recording.run, real)
    spread = token_spread(recording, run, real)
    if spread < 0.01 * usual and (name := zero_parameter(recording)):
        raise Obstructed("zero-parameter", name)
    recording.measured["equal_tokens"] = {"usual_spread": usual, "spread": spread}
    recording.measured["ran"].append("equal-tokens")


def token_spread(recording: Recording, run: Run, real: Tensor) -> float:
    """The most that one row's scores, or one item's values, differ among real tokens in any layer."""
    spreads = []
    for layer in recording.layers:
        scores, values = (layer.array(recording.layout, name, run.watcher.sites) for name in ("scores", "v"))
        if layer.kind != "self":
            continue
        if scores is None or values is None or not fits(real, scores):
            raise Obstructed("not-traced")
        is_open = real[:, None, :, None] & real[:, None, None, :] & (scores > MASKED)
        if is_open.sum(-1).max() < 2:
            raise Obstructed("not-traced")
        spreads.append(widest_range(scores, is_open))
        spreads.append(widest_range(values.mT, real[:, None, None, :]) / (float(values.abs().max()) or 1.0))
    if not spreads:
        raise Obstructed("not-traced")
    return max(spreads)


def widest_range(values: Tensor, counts: Tensor) -> float:
    """Along the last axis, among the values that count."""
    highest = values.masked_fill(~counts, -torch.inf).amax(-1)
    lowest = values.masked_fill(~counts, torch.inf).amin(-1)
    return float((highest - lowest).clamp(min=0).max())


def zero_parameter(recording: Recording) -> str | None:
    """The name of a table that the run used, and that is all zeros."""
    for module in recording.run.modules:
        for name, parameter in module.named_parameters():
            if parameter.ndim > 1 and not parameter.any():
                return str(name)
    return None
