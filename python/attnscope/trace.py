"""Every layer's and head's attention on one input."""

from __future__ import annotations

import copy
import json
import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ._native import Maps
from .errors import AttnscopeError
from .files import Array, Capture, File, Side
from .report import Report, read_report


@dataclass(frozen=True, repr=False, eq=False)
class Site:
    """Where one layer's attention was computed, and from what. Files keep only `number` and `module`."""

    number: int
    """Its place among all the attention layers that ran, kept or not."""
    module: str | None = None
    scores: Array | None = None
    """What the softmax was given: [items, heads, queries, keys]."""
    mask: Array | None = None
    """True where a mask hid a key, in the same shape."""
    q: Array | None = None
    """[items, heads, queries, d_k], as it entered the product with K."""
    k: Array | None = None
    """[items, heads, keys, d_k]"""

    def __repr__(self) -> str:
        return f"<Site {self.number}: {self.module}>"


class Trace:
    """Comes from `capture`, `check` or `load`. Sizes are those of layer 0; `maps(layer).shape` has any layer's."""

    def __init__(
        self,
        files: list[File],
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
        other = copy.copy(self)
        other._part = kinds.index(kind)
        return other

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

    def report(self) -> Report:
        """Says what is wrong with the model. It covers the decoder and cross-attention too."""
        return read_report(self._maps.report(), self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a file that the page and `load` open, with the same findings."""
        if Path(path).suffix.lower() != ".safetensors":
            raise AttnscopeError(f"A trace is saved as safetensors, so {path} must end in .safetensors.")
        Path(path).write_bytes(self._to_bytes())

    def show(self, *, height: int = 900, block: bool | None = None) -> None:
        """Opens the page: inside a notebook, `height` pixels tall, and otherwise in the browser.

        The browser's page is served from this process. So a script waits here for Ctrl-C, unless `block` is False.
        """
        from .viewer import show

        show([("capture.safetensors", self._to_bytes())], height=height, block=block)

    def _to_bytes(self) -> bytes:
        causal = True if self._description["is_declared_causal"] else self._causal
        capture = Capture({}, causal=causal, measured=self._description["measured"])
        # Cross-attention goes first, since a side's own attention knows its tokens better.
        for index, part in reversed(list(enumerate(self._description["parts"]))):
            view = copy.copy(self)
            view._part = index
            capture.maps[part["kind"]] = [view.maps(layer) for layer in range(view.layers)]
            if part["kind"] == "decoder":
                capture.target = read_side(part["keys"])
            else:
                capture.source = read_side(part["keys"])
            if part["kind"] == "cross":
                capture.target = read_side(part["queries"])
        return capture.to_bytes()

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
