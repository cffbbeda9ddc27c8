"""Experiments within each layer: they follow one token through the heads, and past the attention."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from . import paths
from .call import Argument
from .disturbing import Disturber, Edit, Obstructed, changed_values, noise_like, relative_change
from .layers import Layer
from .recording import Recording
from .roles import Known, Projection
from .sites import Site
from .steps import Step, describe_line
from .unused import unused_modules
from .watcher import Key


def layers_and_readings(recording: Recording) -> list[tuple[Layer, dict[str, Any]]]:
    return list(zip(recording.layers, recording.measured["layers"], strict=True))


def follow_routes(recording: Recording) -> None:
    """Reads each layer's residual connections and norms from the graph. It takes no further run."""
    has_run = []
    for layer, reading in layers_and_readings(recording):
        block = recording.blocks[layer.number]
        lines = paths.lines_after(layer, recording.run.watcher.steps)
        reading["has_norm_after"] = paths.has_norm_after(layer, recording.run.watcher.steps)
        reading["unused_modules"] = unused_modules(layer, block, recording.run.watcher)
        if block is not None:
            reading["paths"] = paths.measure_paths(layer, block)
            lines["after_feed_forward"] = block.end.line if block.scope else None
            lines["call"] = block.scope.line if block.scope else None
        reading["lines"].update({name: describe_line(line) for name, line in lines.items()})
        has_run.append(reading.get("paths") is not None or layer.kind == "cross")
    recording.note_layers("paths", has_run)


class OneRowChanged(Disturber):
    """Gives every projection to Q or K its usual input with one token changed, so no layer disturbs the next."""

    def __init__(self, recording: Recording) -> None:
        super().__init__(recording.call, [], None, ("q", "k"))
        sites = recording.run.watcher.sites
        projections = [known.projection for site in sites for known in (site.query, site.key)]
        self.usual = {one.key: one.states for one in projections if one is not None and one.states is not None}

    def before_linear(self, key: Key, states: Tensor, known: Known) -> Tensor:
        usual = self.usual.get(key)
        if usual is None or usual.shape != states.shape:
            return states
        rows = usual.reshape(-1, usual.shape[-1]).clone()
        rows[min(1, len(rows) - 1)] += noise_like(rows)[0]
        return rows.reshape(usual.shape)


class HeadsChanged(Disturber):
    """Changes chosen rows of each site's result, and sees what the next linear map or norm gets.

    Without `usual` it changes nothing, and keeps what a second run is held against.
    """

    def __init__(self, recording: Recording, rows: dict[int, Tensor], usual: HeadsChanged | None) -> None:
        super().__init__(recording.call, [], None)
        self.rows = rows
        self.usual = usual
        self.results: dict[int, Tensor] = {}
        self.joined: dict[int, Tensor] = {}

    def on_site(self, index: int, site: Site, result: Tensor) -> Tensor:
        if self.usual is None:
            self.results[index] = result.clone()
            return result
        result.copy_(self.usual.results[index])
        if index in self.rows:
            result += noise_like(result) * site.spread_rows(self.rows[index]).to(result)
        return result

    def before_linear(self, key: Key, states: Tensor, known: Known) -> Tensor:
        index = known.step.sites.bit_length() - 1
        if index < 0 or index in self.joined:
            return states
        self.joined[index] = states.clone()
        return states if self.usual is None else self.usual.joined[index]

    def on_statistic(self, key: Key, states: Tensor, step: Step, result: Tensor) -> None:
        if step.sites:
            self.joined.setdefault(step.sites.bit_length() - 1, states.clone())


def reach(changed: Tensor, projection: Projection | None) -> dict[str, Any] | None:
    """How far a change to one token went in Q or K: [items, heads, tokens, d_k]."""
    if projection is None or projection.states is None or not changed.any():
        return None
    tokens = math.prod(projection.states.shape[:-1])
    positions = changed.any(3).any(1).any(0)
    return {"positions": int(positions.sum()), "tokens_worth": float(changed.float().mean()) * tokens}


def follow_through_heads(recording: Recording) -> None:
    layout = recording.layout
    if recording.layers[0].first.keys < 3:
        raise Obstructed("few-tokens")
    run = OneRowChanged(recording).run()
    rows = {}
    has_run = []
    for layer, reading in layers_and_readings(recording):
        q, k = (layer.array(layout, name) for name in "qk")
        new_q, new_k = (layer.array(layout, name, run.watcher.sites) for name in "qk")
        if q is not None and k is not None and new_q is not None and new_k is not None:
            changed = changed_values(q, new_q)
            reading["queries_reached"] = reach(changed, layer.first.query.projection)
            reading["keys_reached"] = reach(changed_values(k, new_k), layer.first.key.projection)
            rows.update(rows_of_one_token(recording, layer, changed.any(3)))
        reaches = [reading.get("queries_reached"), reading.get("keys_reached")]
        has_run.append(all(one is not None and one["tokens_worth"] < 1.01 for one in reaches))
    recording.note_layers("split", has_run)
    follow_out_of_heads(recording, rows)


def rows_of_one_token(recording: Recording, layer: Layer, changed: Tensor) -> dict[int, Tensor]:
    """For each site, the rows of its maps that belong to the changed token. Empty unless those are one row's heads."""
    if changed.any(1).sum() != 1 or changed.sum() != changed.shape[1]:
        return {}
    parts = zip(layer.indices, layer.sites, changed.chunk(len(layer.sites), 1), strict=True)
    return {index: recording.layout.unarranged(site, part) for index, site, part in parts}


def follow_out_of_heads(recording: Recording, rows: dict[int, Tensor]) -> None:
    usual = HeadsChanged(recording, {}, None)
    usual.run()
    disturbed = HeadsChanged(recording, rows, usual)
    disturbed.run()
    has_run = []
    for layer, reading in layers_and_readings(recording):
        index = layer.indices[-1]
        width = sum(recording.layout.items_and_heads(site)[1] * site.value_width for site in layer.sites)
        joined = usual.joined.get(index)
        worth = 0.0
        if index in rows and joined is not None and joined.shape[-1] == width:
            changed = changed_values(joined, disturbed.joined[index]).reshape(-1, width)
            worth = int(changed.sum()) / width
            reading["joined_reached"] = {"positions": int(changed.any(1).sum()), "tokens_worth": worth}
        has_run.append(0 < worth < 1.01)
    recording.note_layers("merge", has_run)


class AttentionZeroed(Disturber):
    """Forces every map to zero, which leaves each token by itself, and keeps what each linear map and norm gets."""

    def __init__(self, recording: Recording, edit: Edit | None) -> None:
        call = recording.call
        like_input = [one for one in call.arguments if call.input and one.tensor.ndim == call.input.tensor.ndim]
        super().__init__(call, [one for one in like_input if one.holds_states or one is call.input], edit)
        self.states: dict[Key, tuple[Tensor, Step]] = {}
        self.statistics: dict[Key, Tensor] = {}

    def on_site(self, index: int, site: Site, result: Tensor) -> Tensor:
        return torch.zeros_like(result)

    def before_linear(self, key: Key, states: Tensor, known: Known) -> Tensor:
        self.states[key] = (states.to("cpu", copy=True), known.step)
        return states

    def on_statistic(self, key: Key, states: Tensor, step: Step, result: Tensor) -> None:
        self.states[key] = (states.to("cpu", copy=True), step)
        # A mean of squares is part of a norm. A plain mean may be pooling.
        if step.name != "mean" or is_square(step.parents[0]):
            self.statistics[key] = result.to("cpu", copy=True)


def is_square(step: Step) -> bool:
    is_own_product = step.name == "mul" and len(step.parents) == 2 and step.parents[0] is step.parents[1]
    return is_own_product or step.name in ("pow", "square")


def follow_past_attention(recording: Recording) -> None:
    layout = recording.layout

    def change_one_token(states: Tensor, argument: Argument) -> None:
        item = layout.by_item(states)[0]
        if not layout.has_tokens:
            middle = tuple(size // 2 for size in item.shape)
            item[middle] += 10 * noise_like(item).abs().max()
            return
        has_mask = argument is recording.call.input and recording.real is not None
        is_real = recording.real[0] if recording.real is not None and has_mask else torch.ones(len(item), device="cpu")
        item[int(is_real.int().argmax()) % len(item)] += noise_like(item)[0]

    usual = AttentionZeroed(recording, None)
    before = usual.run().output
    disturbed = AttentionZeroed(recording, change_one_token)
    after = disturbed.run().output

    changed = {}
    for key, (states, _) in usual.states.items():
        other = disturbed.states.get(key)
        # A mixture of experts sends a changed token elsewhere.
        is_comparable = other is not None and other[0].shape == states.shape
        changed[key] = float(changed_values(states, other[0]).float().mean()) if other and is_comparable else 1.0
    output_changed = before is None or after is None or relative_change(before, after) > 0

    has_run = []
    for layer, reading in layers_and_readings(recording):
        projection = layer.first.query.projection
        is_reached = projection is not None and changed.get(projection.key, 0) > 0
        if is_reached and layer.first.queries == layer.first.keys:
            later = [key for key, (_, step) in usual.states.items() if step.sites.bit_length() - 1 in layer.indices]
            is_last = paths.next_of_kind(layer, recording.layers) is None
            reading["carries_input"] = any(changed[key] > 0 for key in later) or (is_last and output_changed)
            measure_norms(recording, layer, reading, (usual, disturbed), changed)
        has_run.append("carries_input" in reading or layer.kind == "cross")
    recording.note_layers("carry", has_run)
    recording.note_layers("norm-axis", has_run)


def measure_norms(
    recording: Recording,
    layer: Layer,
    reading: dict[str, Any],
    runs: tuple[AttentionZeroed, AttentionZeroed],
    changed: dict[Key, float],
) -> None:
    """Finds the norm in a layer that spreads the change to one token furthest."""
    usual, disturbed = runs
    block = recording.blocks[layer.number]
    tokens = recording.layout.items_and_heads(layer.first)[0] * layer.first.queries
    widest = 0.0
    for key, result in usual.statistics.items():
        step = usual.states[key][1]
        if block is not None and block.scope is not None:
            is_inside = step.scope is not None and any(one.name == block.scope.name for one in step.scope.and_outer())
        else:
            # Outside a known block, a statistic after the last layer may be pooling.
            is_layer_norm = step.name == "layer_norm"
            is_before_end = block is not None and step.index <= block.end.index
            is_inside = step.sites.bit_length() - 1 in layer.indices and (is_before_end or is_layer_norm)
        other = disturbed.statistics.get(key)
        if not is_inside or other is None or other.shape != result.shape or changed[key] == 0:
            continue
        after = float(changed_values(result, other).float().mean())
        if after / changed[key] > widest:
            widest = after / changed[key]
            reading["norm_spread"] = {"before": changed[key] * tokens, "after": after * tokens}
            reading["lines"]["spreading_norm"] = describe_line(step.line)


class ResultsChanged(Disturber):
    def __init__(self, recording: Recording, layers: list[Layer]) -> None:
        super().__init__(recording.call, [], None)
        self.indices = {index for layer in layers for index in layer.indices}

    def on_site(self, index: int, site: Site, result: Tensor) -> Tensor:
        return result + noise_like(result) if index in self.indices else result


def follow_to_output(recording: Recording) -> None:
    """The graph shows which layers lead nowhere. Disturbing them confirms it, since the graph can have gaps."""
    output = recording.run.output
    output_step = recording.run.output_step
    if len(recording.layers) == 1:
        raise Obstructed("one-layer")
    if output is None or output_step is None:
        raise Obstructed("no-output")
    if not output_step.sites:
        raise Obstructed("not-traced")
    passed_over = [layer for layer in recording.layers if paths.is_passed_over(layer, recording.layers, output_step)]
    if passed_over:
        disturbed = ResultsChanged(recording, passed_over).run().output
        if disturbed is None or relative_change(output, disturbed) > 0:
            raise Obstructed("not-traced")
    for layer, reading in layers_and_readings(recording):
        reading["is_skipped"] = layer in passed_over
    recording.measured["ran"].append("chain")
