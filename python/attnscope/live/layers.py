"""Groups a run's sites into layers, joins the steps of a generation, and keeps the arrays that are wanted."""

from __future__ import annotations

import ctypes
import math
import platform
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..errors import AttnscopeError
from .call import Call
from .frames import Scope
from .graph import Node, ancestors, upstream
from .grouping import put_in_order
from .replay import size_of
from .sites import Site, find_site
from .tape import Tape

# From so many cells on, the work on a layer leaves gaps in memory that are worth handing back.
LARGE_MAPS = 1_000_000


class Arrays(NamedTuple):
    """Each is [items, heads, ...], in float32 and off its device."""

    maps: Tensor
    scores: Tensor
    q: Tensor
    k: Tensor


@dataclass(eq=False, repr=False)
class Layer:
    number: int
    is_kept: bool
    passes: list[list[Site]]
    """For each step of a generation its site, or a site for each head where each is computed by itself."""
    arrays: dict[Site, Arrays] = field(default_factory=dict)
    input_sizes: dict[str, Any] = field(default_factory=dict)
    kind: str = "self"

    @property
    def sites(self) -> list[Site]:
        return self.passes[0]

    @property
    def first(self) -> Site:
        return self.sites[0]

    @property
    def bits(self) -> int:
        return sum(site.bit for site in self.sites)

    @property
    def heads(self) -> int:
        return sum(site.shape[1] for site in self.sites)

    @property
    def scope(self) -> Scope | None:
        """The innermost one that holds all its sites."""
        chains = [list(site.mix.scope.and_outer()) if site.mix.scope else [] for site in self.sites]
        return next((scope for scope in chains[0] if all(scope in chain for chain in chains)), None)

    @property
    def module(self) -> str | None:
        return self.scope.name if self.scope else None

    def release_memory(self) -> None:
        """glibc keeps a freed tensor's memory for later, but cannot use it once a tape's small objects lie around it."""
        if math.prod(self.passes[-1][-1].shape) >= LARGE_MAPS and platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)

    def arrays_of(self, step: int = 0) -> Arrays:
        return Arrays(*(joined(parts, 1) for parts in zip(*map(self.arrays.__getitem__, self.passes[step]))))

    def whole(self, name: str, fill: float) -> Tensor:
        """Its maps or its scores, with a row for each token of a generation."""
        steps = [getattr(self.arrays_of(step), name) for step in range(len(self.passes))]
        rows = [steps[0]]
        keys = steps[0].shape[3]
        for previous, step in pairwise(steps):
            # With no cache, each step repeats the rows before its last.
            is_one_longer = step.shape[2] == previous.shape[2] + 1 and step.shape[3] <= previous.shape[3] + 1
            repeats = is_one_longer or step.shape[2] == step.shape[3]
            new = step[:, :, -1:] if repeats else step
            keys += 0 if self.kind == "cross" else new.shape[2]
            # A window drops the earliest keys.
            rows.append(torch.constant_pad_nd(new, (keys - new.shape[3], 0), fill))
        return joined([torch.constant_pad_nd(part, (0, keys - part.shape[3]), fill) for part in rows], 2)


def joined(parts: Any, axis: int) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, axis)


class Collector:
    """Looks at each node as it is made. Unless it may keep the whole tape, it forgets the states of finished layers."""

    def __init__(self, wanted: Iterable[int | str] | None, max_bytes: int, tape_bytes: float, call: Call) -> None:
        self.wanted: list[Any] | None = None
        if wanted is not None:
            self.wanted = [wanted] if isinstance(wanted, (int, str)) else list(wanted)
        self.unmet = list(self.wanted or [])
        self.max_bytes = max_bytes
        self.tape_bytes = tape_bytes
        """What the tape may take. 0 keeps none of it."""
        self.call = call
        self.layers: list[Layer] = []
        self.sites: list[Site] = []
        self._array_bytes = 0
        self._state_bytes = 0
        self._mixes: set[Node] = set()
        self._forgotten = 0

    def on_node(self, tape: Tape, node: Node) -> None:
        if self.tape_bytes and not node.is_view and not node.is_fixed:
            self._state_bytes += node.value.nbytes
            if self._state_bytes > self.tape_bytes and self.sites:
                raise AttnscopeError("The run's states take more than max_bytes allows.", "too-large")
        last = self.sites[-1] if self.sites else None
        site = find_site(node, self._mixes, last.mix.index if last else -1)
        self._mixes.update([node] if site else [])
        # Relative positions may use the same weights again. A slice of them is another head.
        if site is None or (last and last.softmaxes == site.softmaxes and is_whole(site)):
            return
        self.call.on_step()
        put_in_order(site, self.call.batch)
        site.bit = 1 << len(self.sites)
        node.sites |= site.bit
        layer = self._place(site)
        self.sites.append(site)
        if layer.is_kept:
            self._keep(layer, site)
        if not self.tape_bytes and last is not None and len(layer.passes[-1]) == 1:
            self._forget(tape, last.mix.index)
        layer.release_memory()

    def _place(self, site: Site) -> Layer:
        if self.sites and is_another_head(self.sites[-1], site):
            layer = next(layer for layer in self.layers if layer.passes[-1][-1] is self.sites[-1])
            layer.passes[-1].append(site)
            return layer
        if earlier := [layer for layer in self.layers if is_next_step(layer, site)]:
            # Layers that share their weights take their steps in turn.
            layer = min(earlier, key=lambda one: (not holds_keys_of(one.passes[-1][0], site), len(one.passes)))
            layer.passes.append([site])
            return layer
        self.layers.append(Layer(len(self.layers), self._is_wanted(len(self.layers), site), [[site]]))
        return self.layers[-1]

    def _is_wanted(self, number: int, site: Site) -> bool:
        if self.wanted is None:
            return True
        names = [scope.name for scope in site.mix.scope.and_outer()] if site.mix.scope else []
        self.unmet = [entry for entry in self.unmet if entry != number and entry not in names]
        return any(entry == number or entry in names for entry in self.wanted)

    def _keep(self, layer: Layer, site: Site) -> None:
        items, heads, queries, keys = site.shape
        width = site.q.rows.width
        self._array_bytes += 4 * items * heads * (2 * queries * keys + (queries + 2 * keys) * width)
        if self._array_bytes > self.max_bytes:
            raise AttnscopeError(
                f"By layer {layer.number}, the maps, scores, Q and K take {self._array_bytes / 1e6:,.1f} MB, and "
                f"max_bytes allows {self.max_bytes / 1e6:,.1f} MB. Use fewer tokens or items, or capture some layers: "
                "layers=[0].",
                "too-large",
            )
        if site is layer.first and site.q.projection is not None:
            states = site.q.projection.states.value
            layer.input_sizes["state_width"] = site.q.projection.input_width
            if not states.is_meta:
                layer.input_sizes.update(input_rms=size_of(states), input_is_finite=bool(states.isfinite().all()))
        parts = [site.maps(), site.scores.arrange()[..., :keys], site.q.rows.arrange(), site.k.rows.arrange()]
        layer.arrays[site] = Arrays(*(part.to("cpu", torch.float32) for part in parts))

    def _forget(self, tape: Tape, until: int) -> None:
        for node in tape.nodes[self._forgotten : until]:
            if node.is_float and not node.is_fixed:
                node.value = node.value.to("meta")
        self._forgotten = max(self._forgotten, until)


def is_whole(site: Site) -> bool:
    return bool(site.weights.index.numel() * site.scores.node.shape[site.scores.axis] == site.scores.node.value.numel())


def reads(site: Site) -> tuple[int, ...]:
    return site.q.source.sites, site.q.source.inputs, site.k.source.sites, site.k.source.inputs


def is_another_head(last: Site, site: Site) -> bool:
    """Heads that run one by one read the same states, and do not depend on each other."""
    # A head that is as wide as the states is a whole layer, unless its name says otherwise.
    projection = site.v.projection
    is_narrow = projection is None or site.mix.shape[site.result.axis] < projection.input_width
    is_named_head = site.mix.scope is not None and type(site.mix.scope.module).__name__.lower().endswith("head")
    is_twin = site.shape[1] == 1 and last.shape == site.shape and reads(last) == reads(site)
    return is_twin and (is_narrow or is_named_head) and not is_fed_back(last, site)


def is_fed_back(last: Site, site: Site) -> bool:
    """Whether a site reads a token that was chosen after the last one ran."""
    return any(node.is_lookup for node in ancestors([site.q.source], last.mix.index))


def is_next_step(layer: Layer, site: Site) -> bool:
    """Whether the same code runs on the same weights again, for a later token and not as a further layer."""
    last = layer.passes[-1][0]
    modules = [one.mix.scope.module if one.mix.scope else None for one in (last, site)]
    weights = [one.q.projection.weight.origin if one.q.projection else None for one in (last, site)]
    # A cached step may take another branch of the code than the prompt.
    is_projected_anew = site.q.projection is not None and site.q.source.index > last.mix.index
    is_same_code = modules[0] is modules[1] and (last.mix.stack[-1:] == site.mix.stack[-1:] or is_projected_anew)
    is_same_weight = weights[0] is weights[1] or any(one is not None and one.parents for one in weights)
    is_deeper = bool(site.q.source.sites & last.bit) and site.shape == layer.first.shape
    if not is_same_code or not is_same_weight or is_deeper or last.shape[:2] != site.shape[:2]:
        return False
    queries, keys = site.shape[2:]
    if keys == last.shape[3] + queries or queries == last.shape[2] + 1:
        return True
    # A window keeps its size. So does another run of the same model, which takes nothing from this one.
    return (queries == 1 or len(layer.passes) > 1) and (
        is_cross(site) or holds_keys_of(last, site) or last.mix in ancestors([site.q.source], last.mix.index)
    )


def holds_keys_of(last: Site, site: Site) -> bool:
    return last.k.source in upstream(site.k.rows.node)


def is_cross(site: Site) -> bool:
    """Whether Q and K come from different states."""
    query = site.q.source
    key = site.k.source
    have_other_inputs = bool(query.inputs | key.inputs) and not query.inputs & key.inputs
    return query.sites != key.sites or have_other_inputs


def tell_kinds(layers: list[Layer]) -> None:
    """A decoder's layers are those on the side of cross-attention's queries, and not on that of its keys."""
    # Attention is often tried by itself, on a Q, a K and a V that stand for the same tokens.
    if len(layers) == 1 and layers[0].first.shape[2] == layers[0].first.keys:
        return
    cross_layers = [layer for layer in layers if is_cross(layer.first)]
    for layer in layers:
        makes_keys = any(cross.first.k.source.sites & layer.bits for cross in cross_layers)
        makes_queries = any(cross.first.q.source.sites & layer.bits for cross in cross_layers)
        follows_cross = any(layer.first.q.source.sites & cross.bits for cross in cross_layers)
        if layer in cross_layers:
            layer.kind = "cross"
        elif (makes_queries or follows_cross) and not makes_keys:
            layer.kind = "decoder"
