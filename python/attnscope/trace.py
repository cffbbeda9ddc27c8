"""Every layer's and head's attention on one input."""

from __future__ import annotations

import json
import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ._native import Maps
from .errors import AttnscopeError
from .evidence import MASKED
from .figure import Figure
from .files import Array, Capture, Pieces, Side, without_folders, write_whole
from .report import Report, read_report

# Each column of `head_stats`: the crate's name for it, and what stands where it has no value.
STATISTICS: dict[str, tuple[str, Any]] = {
    "label": ("label", ""),
    "entropy": ("entropy", np.nan),
    "effective_keys": ("effectiveKeys", np.nan),
    "mean_max": ("meanMax", np.nan),
    "mean_distance": ("meanDistance", np.nan),
    "previous": ("previous", np.nan),
    "self": ("self", np.nan),
    "next": ("next", np.nan),
    "induction": ("induction", np.nan),
    "sink": ("sinkShare", np.nan),
    "sink_token": ("sink", ""),
    "fault": ("fault", ""),
}


@dataclass(frozen=True, repr=False, eq=False)
class Site:
    """Where one layer's attention was computed, and from what. Files keep only `number` and `module`."""

    number: int
    """Its place among all the attention layers that ran, kept or not."""
    module: str | None = None
    scores: Array | None = None
    """What the softmax was given: [items, heads, queries, keys]."""
    q: Array | None = None
    """[items, heads, queries, d_k], as it entered the product with K."""
    k: Array | None = None
    """[items, heads, keys, d_k]"""

    @property
    def mask(self) -> Array | None:
        """True where a mask hid a key, in the shape of the scores."""
        return None if self.scores is None else self.scores <= MASKED

    def __repr__(self) -> str:
        return f"<Site {self.number}: {self.module}>"


class Trace:
    """Comes from `capture`, `check` or `load`. Sizes are those of layer 0; `maps(layer).shape` has any layer's."""

    def __init__(
        self,
        files: Sequence[tuple[str, Iterable[bytes]]],
        options: Mapping[str, Any] | None = None,
        sites: Mapping[str, Sequence[Site]] | None = None,
    ) -> None:
        self._maps = Maps(files, json.dumps(options or {}))
        self._description = json.loads(self._maps.describe())
        self._causal: bool | None = (options or {}).get("causal")
        self._sites = sites
        self._part = 0

    @property
    def _facts(self) -> Any:
        return self._description["parts"][self._part]

    @property
    def layers(self) -> int:
        return len(self._facts["shapes"])

    @property
    def heads(self) -> int:
        return int(self._facts["shapes"][0]["heads"])

    @property
    def items(self) -> int:
        return int(self._facts["shapes"][0]["items"])

    @property
    def queries(self) -> int:
        return int(self._facts["shapes"][0]["queries"])

    @property
    def keys(self) -> int:
        return int(self._facts["shapes"][0]["keys"])

    @property
    def sites(self) -> list[Site]:
        """One for each layer."""
        kind = self._facts["kind"]
        if self._sites is not None:
            return list(self._sites[kind])
        if self._description["measured"] is None:
            return [Site(layer) for layer in range(self.layers)]
        layers = self._description["measured"]["layers"]
        return [Site(layer["number"], layer["module"]) for layer in layers if layer["site"] == kind]

    @property
    def decoder(self) -> Trace | None:
        """The decoder's self-attention, in an encoder-decoder."""
        return self._other("decoder")

    @property
    def cross(self) -> Trace | None:
        return self._other("cross")

    def _other(self, kind: str) -> Trace | None:
        kinds = [part["kind"] for part in self._description["parts"]]
        if self._part > 0 or kind not in kinds[1:]:
            return None
        return self._view(kinds.index(kind))

    def _view(self, part: int) -> Trace:
        view = object.__new__(Trace)
        vars(view).update(vars(self), _part=part)
        return view

    def attention(self, layer: int, head: int, item: int = 0) -> Array:
        """One head's map: queries × keys."""
        layer = checked_index("layer", layer, self.layers)
        shape = self._facts["shapes"][layer]
        head = checked_index("head", head, shape["heads"])
        item = checked_index("item", item, shape["items"])
        values = np.frombuffer(self._maps.attention(self._part, layer, head, item), "<f4")
        return values.reshape(shape["queries"], shape["keys"]).copy()

    def maps(self, layer: int) -> Array:
        """A layer's maps: [items, heads, queries, keys]."""
        shape = self._facts["shapes"][checked_index("layer", layer, self.layers)]
        heads = range(shape["heads"])
        return np.array([[self.attention(layer, head, item) for head in heads] for item in range(shape["items"])])

    def report(self, *, language: str = "en") -> Report:
        """Says what is wrong with the model. It covers the decoder and cross-attention too."""
        return read_report(self._maps.report(language), self)

    def head_stats(self, *, per_item: bool = False) -> dict[str, Array]:
        """Columns with an entry for each head, or for each item and head. `pandas.DataFrame` takes them as they are."""
        traces = [self._of_item(item) for item in range(self.items)] if per_item else [self]
        rows = [
            {"item": item, "layer": layer, "head": head, **stats}
            for item, trace in enumerate(traces)
            for layer, heads in enumerate(json.loads(trace._maps.head_stats(trace._part)))
            for head, stats in enumerate(heads)
        ]
        columns = {name: np.array([row[name] for row in rows]) for name in ["item", "layer", "head"][not per_item :]}
        for name, (field, absent) in STATISTICS.items():
            columns[name] = np.array([row.get(field, absent) for row in rows])
        return columns

    def _of_item(self, item: int) -> Trace:
        if any(shape["items"] != self.items for part in self._description["parts"] for shape in part["shapes"]):
            raise AttnscopeError("The layers differ in their number of items, so there are no statistics for each.")
        whole = self._capture(only=item)
        capture = Capture(whole.maps, whole.source.of_item(item), whole.target.of_item(item), whole.causal)
        return Trace([("capture.safetensors", capture.chunks())])._view(self._part)

    def figure(self, layer: int | None = None, head: int | None = None, item: int = 0) -> Figure:
        """One head as a labelled heatmap or, with no layer and head, the grid of them all."""
        item = checked_index("item", item, self.items)
        if layer is None and head is None:
            return Figure(self._maps.svg(self._part, None, item))
        if layer is None or head is None:
            raise AttnscopeError("Give a layer and a head, or neither for the grid of them all.")
        layer = checked_index("layer", layer, self.layers)
        head = checked_index("head", head, self._facts["shapes"][layer]["heads"])
        return Figure(self._maps.svg(self._part, (layer, head), item))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a file that the page and `load` open, with the same findings."""
        if Path(path).suffix.lower() != ".safetensors":
            raise AttnscopeError(f"A trace is saved as safetensors, so {path} must end in .safetensors.")
        write_whole(path, self._chunks())

    def show(self, *, height: int = 900, block: bool | None = None) -> None:
        """Opens the page: inside a notebook, `height` pixels tall, and otherwise in the browser.

        The browser's page is served from this process. So a script waits here for Ctrl-C, unless `block` is False.
        """
        from .viewer import show

        show([[("capture.safetensors", self.to_bytes())]], height=height, block=block)

    def to_bytes(self) -> bytes:
        """What `save` writes."""
        return b"".join(self._chunks())

    def _chunks(self) -> Iterator[bytes]:
        capture = self._capture()
        return replace(capture, measured=without_folders(capture.measured)).chunks()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_maps": b"".join(self._capture().chunks())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _maps=Maps([("capture.safetensors", [state["_maps"]])], "{}"))

    def _pieces(self, layer: int, only: int | None) -> Pieces:
        shape = self._facts["shapes"][layer]
        items = range(shape["items"]) if only is None else [only]
        maps = (self.attention(layer, head, item) for item in items for head in range(shape["heads"]))
        return Pieces((len(items), shape["heads"], shape["queries"], shape["keys"]), maps)

    def _capture(self, only: int | None = None) -> Capture:
        """`only` keeps the maps of one item."""
        causal = True if self._description["is_declared_causal"] else self._causal
        capture = Capture({}, causal=causal, measured=self._description["measured"])
        # Cross-attention goes first, since a side's own attention knows its tokens better.
        for index, part in reversed(list(enumerate(self._description["parts"]))):
            view = self._view(index)
            capture.maps[part["kind"]] = [view._pieces(layer, only) for layer in range(view.layers)]
            if part["kind"] == "decoder":
                capture.target = read_side(part["keys"])
            else:
                capture.source = read_side(part["keys"])
            if part["kind"] == "cross":
                capture.target = read_side(part["queries"])
        return capture

    def __repr__(self) -> str:
        sizes = f"{self.layers} layers × {self.heads} heads × {self.queries} queries × {self.keys} keys"
        return f"<Trace of {sizes}, in a batch of {self.items}>"


def read_side(sequence: Mapping[str, Any]) -> Side:
    real = np.array(sequence["real"])
    # Without a mask, a label such as [PAD] would make a real token padding.
    needs_mask = sequence["labels"] is not None or not real.all()
    return Side(sequence["labels"], real if needs_mask else None)


def checked_index(name: str, index: int, count: int) -> int:
    """Negative indices count from the end."""
    if not -count <= operator.index(index) < count:
        raise AttnscopeError(f"There is no {name} {index}: they run from 0 to {count - 1}.")
    return int(index) % count
