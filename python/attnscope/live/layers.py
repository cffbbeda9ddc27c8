"""Groups a run's sites into layers, tells their kinds, and keeps the arrays of those that are wanted."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from ..errors import AttnscopeError
from .call import Call
from .layout import Layout
from .sites import Arrays, Site
from .watcher import Observer


@dataclass(eq=False, repr=False)
class Layer:
    """One site, or one for each head where each head is computed by itself."""

    number: int
    is_kept: bool
    sites: list[Site] = field(default_factory=list)
    indices: list[int] = field(default_factory=list)
    kind: str = "self"

    @property
    def first(self) -> Site:
        return self.sites[0]

    @property
    def bits(self) -> int:
        """Its sites' bits in `Step.sites`."""
        return sum(1 << index for index in self.indices)

    @property
    def module(self) -> str | None:
        """The innermost module that holds all its sites."""
        chains = [list(site.step.scope.and_outer()) if site.step.scope else [] for site in self.sites]
        return next((scope.name for scope in chains[0] if all(scope in chain for chain in chains)), None)

    def array(self, layout: Layout, name: str, sites: list[Site] | None = None) -> Tensor | None:
        """One of its arrays as [items, heads, ...]. `sites` are those of another run."""
        own = self.sites if sites is None else [sites[index] for index in self.indices]
        parts = [(site, getattr(site.arrays, name, None)) for site in own]
        if any(part is None for _, part in parts):
            return None
        arranged = [layout.arranged(site, part) for site, part in parts]
        return arranged[0] if len(arranged) == 1 else torch.cat(arranged, 1)


def kept_arrays(site: Site, names: Iterable[str] | None = None) -> Arrays | None:
    """Copies of a site's arrays, in float32 and off its device. With `names`, of those alone."""
    if site.compute is None:
        return None
    arrays = site.compute()
    if names is not None:
        arrays = Arrays(torch.empty(0), **{name: getattr(arrays, name) for name in names})
    return arrays.mapped(lambda tensor: tensor.to("cpu", torch.float32, copy=True))


class Collector(Observer):
    def __init__(self, call: Call, wanted: Iterable[int | str] | None, max_bytes: int) -> None:
        self.call = call
        self.wanted: list[Any] | None = None
        if wanted is not None:
            self.wanted = [wanted] if isinstance(wanted, (int, str)) else list(wanted)
        self.unmet = list(self.wanted or [])
        self.max_bytes = max_bytes
        self.bytes = 0
        self.layers: list[Layer] = []
        self.layout = Layout(1, None, False)

    def on_site(self, index: int, site: Site, result: Tensor) -> Tensor:
        if not self.layers:
            self.call.choose_input(site.key.step.inputs)
            self.layout = Layout.of(self.call.input, site)
        if not self.layers or not self._is_another_head(self.layers[-1].sites[-1], site):
            self.layers.append(Layer(len(self.layers), self._is_wanted(len(self.layers), site)))
        layer = self.layers[-1]
        layer.sites.append(site)
        layer.indices.append(index)
        if layer.is_kept:
            self._reserve(site, layer)
            site.arrays = kept_arrays(site)
        return result

    def _is_another_head(self, last: Site, site: Site) -> bool:
        """Heads that run one by one read the same states, and do not depend on each other."""
        have_one_head = all(self.layout.items_and_heads(one)[1] == 1 for one in (last, site))
        have_one_shape = (last.leading, last.queries, last.keys) == (site.leading, site.queries, site.keys)
        have_one_input = sources(last) == sources(site)
        # A head that is as wide as the states is a whole layer, unless its name says otherwise.
        states = site.query.projection.states if site.query.projection else None
        is_narrow = states is None or site.value_width < states.shape[-1]
        is_named_head = site.step.scope is not None and site.step.scope.class_name.lower().endswith("head")
        return have_one_head and have_one_shape and have_one_input and (is_narrow or is_named_head)

    def _is_wanted(self, number: int, site: Site) -> bool:
        if self.wanted is None:
            return True
        names = [scope.name for scope in site.step.scope.and_outer()] if site.step.scope else []
        self.unmet = [entry for entry in self.unmet if entry != number and entry not in names]
        return any(entry == number or entry in names for entry in self.wanted)

    def _reserve(self, site: Site, layer: Layer) -> None:
        self.bytes += site.bytes
        if self.bytes > self.max_bytes:
            raise AttnscopeError(
                f"By layer {layer.number}, the maps, scores, Q and K take {self.bytes / 1e6:,.1f} MB, and max_bytes "
                f"allows {self.max_bytes / 1e6:,.1f} MB. Use fewer tokens or items, or capture some layers: layers=[0].",
                "too-large",
            )


def sources(site: Site) -> tuple[int, ...]:
    return site.query.step.sites, site.query.step.inputs, site.key.step.sites, site.key.step.inputs


def is_cross(site: Site) -> bool:
    """Whether Q and K come from different states."""
    query = site.query.step
    key = site.key.step
    have_other_inputs = bool(query.inputs | key.inputs) and not query.inputs & key.inputs
    return query.sites != key.sites or have_other_inputs


def tell_kinds(layers: list[Layer]) -> None:
    """A decoder's layers are those on the side of cross-attention's queries, and not on that of its keys."""
    cross_layers = [layer for layer in layers if is_cross(layer.first)]
    for layer in layers:
        makes_keys = any(cross.first.key.step.sites & layer.bits for cross in cross_layers)
        makes_queries = any(cross.first.query.step.sites & layer.bits for cross in cross_layers)
        follows_cross = any(layer.first.query.step.sites & cross.bits for cross in cross_layers)
        if layer in cross_layers:
            layer.kind = "cross"
        elif (makes_queries or follows_cross) and not makes_keys:
            layer.kind = "decoder"
