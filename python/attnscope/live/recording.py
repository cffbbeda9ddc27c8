"""One undisturbed run of a model: its layers, its padding, and the trace that they make."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from .. import trace
from ..errors import AttnscopeError
from ..files import Capture, Side
from .call import Argument, Call
from .disturbing import SEED, Disturber, Obstructed, changed_values, noise_like
from .layers import Collector, Layer, tell_kinds
from .padding import real_by_ids
from .paths import Block, find_blocks
from .readings import hides_later_keys, read_layer, real_by_scores
from .sites import MASKED
from .steps import describe_line
from .watcher import Dropout, Watcher

NOTHING_SEEN = (
    "No attention was seen. attnscope looks for scaled_dot_product_attention, nn.MultiheadAttention, and any softmax "
    "of a product that then multiplies values. It cannot see into TorchScript, an exported or compiled graph, or a "
    "custom kernel such as flash-attn or flex_attention. Pass the plain module; in transformers, load it with "
    'attn_implementation="sdpa" or "eager". If the maps can be had some other way, give them to attnscope.load.'
)


def why_nothing_is_seen(watcher: Watcher) -> str:
    if not watcher.unmixed:
        return NOTHING_SEEN
    line = next(iter(watcher.unmixed.values()))
    place = f" at {line.file}:{line.number}" if line else ""
    message = f"A softmax of q·k ran{place}, but its weights were not seen to mix values, so nothing was captured."
    if watcher.odd_einsum is None:
        return f"{message} attnscope looks for weights @ v over the whole map, by matmul, bmm or einsum."
    return (
        f'{message} They go into einsum("{watcher.odd_einsum}"). To mix values, it must sum over one letter that '
        'stands for the keys in both the weights and the values, as k does in "bhqk,bkhd->bqhd". A letter that only '
        "one of them has is summed by itself, and then the weights have no effect."
    )


class Recording:
    def __init__(
        self, call: Call, wanted: Iterable[int | str] | None, max_bytes: int, without_dropout: bool = False
    ) -> None:
        collector = Collector(call, wanted, max_bytes)
        self.call = call
        self.run = call.run(collector, without_dropout=without_dropout, seed=SEED if without_dropout else None)
        if not collector.layers:
            raise AttnscopeError(why_nothing_is_seen(self.run.watcher), "unsupported")
        if collector.unmet or not any(layer.is_kept for layer in collector.layers):
            first = collector.layers[0].module
            last = len(collector.layers) - 1
            raise AttnscopeError(f"layers={collector.unmet} fits no attention. It has 0 to {last}, first in {first}.")

        tell_kinds(collector.layers)
        self.all_layers = collector.layers
        self.layers = [layer for layer in collector.layers if layer.is_kept]
        self.layout = collector.layout
        self._settle_layout()
        self.has_swapped_axes = self.layout.item_axis == 1 and call.declared_items() not in (None, self.layout.items)
        self.real = self._real_tokens("self")
        self.measured = self._measure()

    @functools.cached_property
    def blocks(self) -> list[Block | None]:
        return find_blocks(self.all_layers, self.run.output_step)

    def _settle_layout(self) -> None:
        """Where sizes leave the order of the axes open, changing one item shows it."""
        layout = self.layout
        site = self.layers[0].first
        items, heads = layout.items_and_heads(site)
        is_square = layout.has_tokens and layout.items == site.queries
        is_flat_or_even = heads > 1 and (len(site.leading) == 1 or items == heads or items != layout.items)
        may_be_turned = site.stated_heads is None and is_flat_or_even
        if layout.items == 1 or self.call.input is None or not (is_square or may_be_turned):
            return
        index = self.layers[0].indices[0]
        try:
            before = Disturber(self.call, [], None, ("v",)).run().watcher.sites[index].arrays
            after = Disturber(self.call, [self.call.input], self.change_first_item, ("v",)).run()
            arrays = after.watcher.sites[index].arrays
            if before is None or arrays is None or before.v is None or arrays.v is None:
                return
            changed = changed_values(before.v, arrays.v).any(-1).reshape(-1, site.keys)
        except Obstructed:
            return
        if is_square and changed[:, 0].all() and not changed[:, 1:].any():
            layout.item_axis = 1
        elif len(changed) % layout.items == 0:
            by_head = changed.any(-1).reshape(-1, layout.items)
            layout.heads_come_first = bool(len(by_head) > 1 and by_head[:, 0].all() and not by_head[:, 1:].any())

    def change_first_item(self, states: Tensor, _: Argument) -> None:
        first = self.layout.by_item(states)[0]
        first += noise_like(first)

    def _first_of(self, kind: str) -> Layer | None:
        """The first layer whose keys are the source's tokens, or for "decoder" the target's."""
        kinds = ["self", "cross"] if kind == "self" else ["decoder"]
        return next((layer for one in kinds for layer in self.layers if layer.kind == one), None)

    def _real_tokens(self, kind: str) -> Tensor | None:
        layer = self._first_of(kind)
        if layer is None or self.has_swapped_axes:
            return None
        items, _ = self.layout.items_and_heads(layer.first)
        given = self.call.input
        has_ids = kind == "self" and given is not None and not given.tensor.is_floating_point()
        ids = self.layout.by_item(given.tensor).cpu() if given and has_ids else None
        real = self.call.real_tokens(items, layer.first.keys, ids, of_target=kind == "decoder")
        # With the tokens first and as many items, a mask could be read either way round.
        if real is not None and not (self.layout.item_axis == 1 and items == layer.first.keys):
            return real
        real = real_by_scores(layer.array(self.layout, "scores"), ids)
        if real is not None or given is None or ids is None or ids.shape != (items, layer.first.keys):
            return real
        return real_by_ids(ids, [value for bits, value in self.run.watcher.singled_out if bits == given.bit])

    def _measure(self) -> dict[str, Any]:
        readings = [
            read_layer(layer, self.layout, self.real if layer.kind == "self" else None) for layer in self.layers
        ]
        measured: dict[str, Any] = {
            "layers": readings,
            "all_layers": len(self.all_layers) if len(self.layers) < len(self.all_layers) else None,
            "unseen": self._unseen(),
            "unmixed": [describe_line(line) for line in dict.fromkeys(self.run.watcher.unmixed.values()) if line],
            "epsilon": max(torch.finfo(layer.first.dtype).eps for layer in self.layers),
            "ran": [],
            "skipped": [],
        }
        if self.layout.item_axis == 1 and self.call.input is not None:
            first, second = self.call.input.tensor.shape[:2]
            measured["axes"] = {"first": first, "second": second, "declared_items": self.call.declared_items()}
        self.measured = measured
        self.note_dropout(self.run.watcher.dropout)
        self.note_layers("scale", [reading["scale"] is not None for reading in readings])
        return measured

    def note_dropout(self, dropout: Dropout | None) -> None:
        if dropout is None:
            return
        scopes = list(dropout.scope.and_outer()) if dropout.scope else []
        # It belongs to the layer that shares the innermost module with it, and among those to the last that has begun.
        layer = 0
        for scope in scopes:
            inside = [index for index, one in enumerate(self.layers) if is_within(one, scope.name)]
            if inside:
                begun = [index for index in inside if self.layers[index].indices[0] < dropout.sites_before]
                layer = begun[-1] if begun else inside[0]
                break
        module = scopes[0].name if scopes else None
        line = describe_line(dropout.line)
        self.measured["dropout"] = {"rate": dropout.rate, "layer": layer, "module": module, "line": line}

    def note_layers(self, experiment: str, has_run: list[bool]) -> None:
        """Notes that an experiment ran, or the layers in which it could not."""
        if all(has_run):
            self.measured["ran"].append(experiment)
            return
        missing = [index for index, ran in enumerate(has_run) if not ran] if any(has_run) else []
        self.measured["skipped"].append({"experiment": experiment, "obstacle": "not-traced", "layers": missing})

    def _unseen(self) -> list[str]:
        """The outermost modules that are named like attention and had none."""
        watcher = self.run.watcher
        seen = {scope for site in watcher.sites if site.step.scope for scope in site.step.scope.and_outer()}
        names = []
        for scope in watcher.scopes:
            named = [outer for outer in scope.and_outer() if outer.class_name.endswith(("Attention", "Attn", "MHA"))]
            if named == [scope] and scope not in seen:
                names.append(scope.name)
        return list(dict.fromkeys(names))

    def _side(self, kind: str, labels: list[list[str]] | None) -> Side:
        real = self.real if kind == "self" else self._real_tokens(kind)
        layer = self._first_of(kind)
        if self.has_swapped_axes:
            return Side()
        if labels is not None and layer is not None:
            items, _ = self.layout.items_and_heads(layer.first)
            if len(labels) not in (1, items) or any(len(row) != layer.first.keys for row in labels):
                sizes = f"{len(labels)} × {len(labels[0])}"
                raise AttnscopeError(f"There are {sizes} tokens, for {items} items of {layer.first.keys} keys.")
        return Side(labels, None if real is None else real.numpy())

    def _causal(self) -> bool | None:
        """What the caller says, or else the masks. None leaves it to the maps."""
        if self.call.causal is not None:
            return self.call.causal
        layers = [layer for layer in self.layers if layer.kind == "decoder"] or self.layers
        if all(hides_later_keys(layer.array(self.layout, "scores")) for layer in layers):
            return True
        # In a model of two towers, or one that reads a picture first, a causal part says nothing of the other.
        parts = {(layer.first.keys, layer.first.key.step.inputs & self.call.state_bits) for layer in layers}
        return False if len(parts) > 1 else None

    def to_trace(self) -> trace.Trace:
        source = self._side("self", self.call.tokens)
        target = self._side("decoder", self.call.target_tokens)
        capture = Capture({}, source, target, measured=self.measured)
        sites: dict[str, list[trace.Site]] = {}
        for layer in self.layers:
            tensors = [layer.array(self.layout, name) for name in ("weights", "scores", "q", "k")]
            maps, scores, q, k = (None if tensor is None else tensor.numpy() for tensor in tensors)
            mask = None if scores is None else scores <= MASKED
            capture.maps.setdefault(layer.kind, []).append(maps)
            sites.setdefault(layer.kind, []).append(trace.Site(layer.number, layer.module, scores, mask, q, k))
        return trace.Trace([("capture.safetensors", capture.to_bytes())], {"causal": self._causal()}, sites)


def is_within(layer: Layer, name: str) -> bool:
    innermost = layer.first.step.scope
    return innermost is not None and any(scope.name == name for scope in innermost.and_outer())
