"""How Q, K and V are split into heads, what they read, and how the heads are joined again."""

from __future__ import annotations

import torch
from torch import Tensor

from ...evidence import Obstructed, Phrase, phrase
from ..clues import Clues
from ..frames import Stack
from ..graph import COPIES, Linear, Node, between, downstream, state_parents
from ..layers import Layer
from ..replay import follow
from ..sites import Site, Vectors, varies


def attends_among_features(site: Site) -> bool:
    """Then each vector is one column of all the tokens, as in XCiT."""
    both = [vectors.cells() for vectors in (site.q, site.k)]
    return all(cells is not None and varies(cells[1], -2) and not varies(cells[1], -1) for cells in both)


def read_split(layer: Layer, clues: Clues) -> list[Phrase]:
    site = layer.first
    if attends_among_features(site):
        return [phrase("across-features")]
    all_cells = [vectors.cells() for vectors in (site.q, site.k, site.v)]
    for name, vectors, cells in zip("QKV", (site.q, site.k, site.v), all_cells, strict=True):
        if cells is not None and varies(cells[1], -2) and not is_along_tokens(vectors, site):
            is_reshaped = name == "K" and varies(cells[0], -1)
            clues.add("keys-scattered" if is_reshaped else "split-scatters", layer, split_of(vectors, site), name=name)
    if all_cells[0] is None or all_cells[1] is None:
        raise Obstructed()

    width = all_cells[0][1].shape[-1]
    key_heads = len(layer.sites) * len(all_cells[1][1][0, :, -1].amax(-1).unique())
    if layer.heads == 1:
        return [phrase("one-head", width=width)]
    if key_heads < layer.heads and width < (site.k.projection.input_width if site.k.projection else 0):
        return [phrase("shared-key-heads", heads=layer.heads, width=width, key_heads=key_heads)]
    return [phrase("heads", heads=layer.heads, width=width)]


def split_of(vectors: Vectors, site: Site) -> Node:
    return first_scrambling(vectors.labels, vectors.width) or site.product


def is_along_tokens(vectors: Vectors, site: Site) -> bool:
    """Whether the last linear map makes a few keys out of many, as Linformer's does."""
    cells = vectors.cells()
    return cells is not None and vectors.width == site.keys and not varies(cells[1], -1)


def first_scrambling(labels: dict[Node, Tensor], width: int) -> Node | None:
    """The step from which on one axis runs over tokens and columns at once."""
    found = None
    node = next(reversed(labels), None)
    while node is not None:
        cells = labels[node]
        rows = (cells - 1) // width
        columns = torch.where(cells > 0, (cells - 1) % width, -1)
        # The first axis may rightly hold both items and heads.
        if any(varies(rows, axis) and varies(columns, axis) for axis in range(1, cells.ndim)):
            found = node
        elif found is not None:
            break
        node = next((parent for parent in node.parents if parent in labels), None)
    return found


def reader_of(site: Site) -> Linear | None:
    """The first linear map that the heads' results go into."""
    return next(filter(None, map(Linear.of, downstream(site.mix))), None)


def read_join(layer: Layer, clues: Clues) -> list[Phrase]:
    site = layer.first
    reader = reader_of(site)
    cells = site.q.cells()
    # Rows that are not the tokens, one each, cannot be held to their tokens.
    is_one_token = cells is not None and not varies(cells[0], -2)
    if attends_among_features(site) or is_shuffled(site) or is_one_token or reader is None:
        return []
    items, heads, queries, _ = site.shape
    width = heads * site.mix.shape[site.result.axis]
    places = torch.arange(1, queries * width + 1, device=site.mix.device).view(queries, heads, -1).transpose(0, 1)
    labels = follow({site.mix: site.result.spread(places.expand(items, -1, -1, -1))}, reader.states)
    if reader.states not in labels or reader.input_width % site.mix.shape[site.result.axis]:
        raise Obstructed()
    if not varies((reader.rows(labels[reader.states]) - 1) // width, -1):
        return []
    step = first_scrambling(labels, width) or reader.node
    # With no output projection the reader is the next sublayer's, and that may shift the tokens on purpose.
    is_past_residual = any(node.name == "add" and len(state_parents(node)) > 1 for node in between(site.mix, step))
    if not is_past_residual:
        clues.add("join-scatters", layer, step)
    return []


def read_sources(layer: Layer, clues: Clues, data_bits: int) -> list[Phrase]:
    site = layer.first
    key, value = site.k.source, site.v.source
    origins = [(node.inputs & data_bits, node.sites.bit_length()) for node in (key, value)]
    are_states = key.is_state and value.is_state
    if are_states and origins[0][0] != origins[1][0] and origins[0][1] != origins[1][1]:
        clues.add("sources-differ", layer, call_of(layer))
    elif not values_follow_keys(site):
        moves = [node for node in site.v.labels if not node.is_view and node.name not in COPIES]
        clues.add("values-out-of-step", layer, moves[-1])
    return []


def values_follow_keys(site: Site) -> bool:
    """Whether value j is of the same token as key j, and shared key heads and value heads come in one order."""
    keys, values = site.k.cells(), site.v.cells()
    if keys is None or values is None or site.k.tokens() is None or site.v.tokens() is None:
        return True
    if (keys[0] < 0).any() or (values[0] < 0).any():
        return True
    for of_keys, of_values in zip(keys, values, strict=True):
        one, other = (labels.amax(-1).unique(return_inverse=True)[1].flatten() for labels in (of_keys, of_values))
        is_reordering = torch.equal(one.sort().values, other.sort().values)
        if is_reordering and not torch.equal(one, other):
            return False
    return True


def call_of(layer: Layer) -> Node | Stack:
    return layer.scope.call if layer.scope and layer.scope.call else layer.first.mix


def is_shuffled(site: Site) -> bool:
    """Whether the queries are picked from among the tokens, so that the last row is not that of the last key."""
    queries, keys = site.q.tokens(), site.k.tokens()
    if queries is None or keys is None or queries.shape == keys.shape or queries.shape[-1] < 3:
        return False
    have_same_tokens = site.q.source.shape[:-1] == site.k.source.shape[:-1]
    is_early_chunk = have_same_tokens and queries.shape[-1] < keys.shape[-1] and queries.max() < keys.max()
    return bool(is_early_chunk) or varies(queries.diff(dim=-1).abs(), -1)
