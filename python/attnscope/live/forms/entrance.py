"""The way from an input to the first layer: its embedding, and the positions that are added to it."""

from __future__ import annotations

import re

import torch
from torch import Tensor

from ...evidence import Phrase, phrase
from ..clues import Clues
from ..frames import Stack, definition, line_in_constructor, line_of_global
from ..graph import Linear, Node, ancestors, between, side_operands
from ..layers import Layer
from ..replay import follow, numbered
from ..sequences import Sequence
from ..sites import varies
from .heads import first_scrambling

USUAL_BASES = [1e3, 1e4, 1e5]
# A base outside these comes from a slip in the exponent: 10,000 becomes 100 or 100,000,000.
LEAST_BASE = 500.0
LARGEST_BASE = 1e6


def read_entrance(sequence: Sequence, layer: Layer, clues: Clues) -> list[Phrase]:
    entry = next(iter(sequence.entries))
    projection = layer.first.k.projection
    route = between(entry, projection.states if projection else layer.first.k.rows.node)
    linears = [linear for linear in map(Linear.of, route) if linear is not None]
    if sequence.is_ids:
        factors = [one for node in route[1:2] if node.name == "mul" for one in [*node.settings, *scalars(node)]]
        factors = [float(factor) for factor in factors if isinstance(factor, (int, float)) and factor != 1]
        forms = [phrase("scaled-embedding", factor=factors[0]) if factors else phrase("embedding")]
    else:
        kinds = ["convolution" if linear.axis == 1 else "projection" for linear in linears]
        forms = [phrase(kinds[0] if kinds else "vectors")]
        if linears and projection is not None and entry.value.ndim == 4:
            read_patches(entry, linears, projection, clues)

    for node, table in side_operands(route):
        is_added = node.name == "add" and table.is_float and not table.inputs & entry.inputs & ~position_bits(table)
        if is_added and (form := read_table(sequence, layer, node, table, clues)) and form not in forms:
            forms.append(form)
    return forms


def read_patches(picture: Node, linears: list[Linear], projection: Linear, clues: Clues) -> None:
    """A patch has every colour of its pixels, and a token has every feature of one patch."""
    first, last = linears[0], linears[-1]
    colours = picture.shape[1]
    is_cut_up = first.input_width > colours and first.input_width != picture.shape[-1]
    if first.axis != 1 and 1 < colours <= 4 and is_cut_up:
        by_colour = torch.arange(1, colours + 1, device=picture.device)[:, None, None].expand(picture.shape)
        labels = follow({picture: by_colour}, first.states)
        if first.states in labels and len(first.rows(labels[first.states])[0].unique()) == 1 and len(labels) > 1:
            clues.add("patches-scrambled", None, list(labels)[1])
    labels = follow({last.node: last.from_rows(numbered(last.node))}, projection.states)
    if projection.states in labels and projection.input_width == last.width:
        columns = (projection.rows(labels[projection.states]) - 1) % last.width
        is_known = projection.rows(labels[projection.states]).all(1)
        if varies(columns[is_known], 0):
            clues.add("patches-scrambled", None, first_scrambling(labels, last.width) or projection.node)


def scalars(node: Node) -> list[float]:
    return [float(parent.value) for parent in node.parents if parent.value.numel() == 1]


def position_bits(table: Node) -> int:
    """Positions may be counted from the ids, and are looked up all the same."""
    return table.inputs if table.origin.is_lookup or table.origin.name == "index_select" else 0


def read_table(sequence: Sequence, layer: Layer, adder: Node, table: Node, clues: Clues) -> Phrase | None:
    """None for what is added to every token alike, as a bias is."""
    source = table.origin.value.squeeze()
    is_one_row = table.is_view and table.value.squeeze().ndim == 1 and source.ndim == 2
    if is_one_row and len(source) >= layer.first.keys - 1 > 3:
        clues.add("one-position", layer, first_view(table))
        return None
    vectors = table.value.expand(adder.shape).flatten(0, -2).float()
    labels = (sequence.labels or {}).get(adder)
    real = sequence.real_keys
    if labels is None or sequence.places is None or real is None:
        is_varied = table.value.squeeze().ndim > 1
        return phrase("learned-positions" if table.is_learned else "fixed-positions") if is_varied else None

    # The table's rows for the real tokens of the longest item, in order.
    item = int(real.sum(1).argmax())
    places = sequence.places[item][real[item]]
    tokens = labels.flatten(0, -2)[:, 0].cpu()
    rows = vectors.cpu()[(places[:, None] == tokens).int().argmax(1)].double()
    if len(rows.unique(dim=0)) <= 2:
        return None
    tolerance = 1e-3 + 4 * torch.finfo(table.value.dtype).eps
    if len(rows) < 6 or not is_made_of_waves(rows, tolerance):
        return phrase("learned-positions" if table.is_learned else "fixed-positions")
    base = base_of(rows, tolerance)
    if base is None and rows.shape[1] % 2 == 0:
        clues.add("odd-sinusoids", None, where_computed(adder, table))
    return phrase("fixed-positions") if base is None else phrase("sinusoids", base=base)


def first_view(node: Node) -> Node:
    return node if node.parents[0] is node.origin else first_view(node.parents[0])


def is_made_of_waves(rows: Tensor, tolerance: float) -> bool:
    """A wave of any rate has x[t − 1] + x[t + 1] = c · x[t]. The first row may be set apart for padding."""
    middle, neighbours = rows[2:-1], rows[1:-2] + rows[3:]
    factors = (middle * neighbours).sum(0) / middle.square().sum(0).clamp(min=1e-30)
    return bool((neighbours - factors * middle).abs().max() < 3 * tolerance * rows.abs().max())


def base_of(rows: Tensor, tolerance: float) -> float | None:
    """The dot product of two sinusoids is Σ cos(rate · distance), in any order of columns and from any first place."""
    rows = rows[1:33]
    pairs = rows.shape[1] // 2
    products = rows @ rows.T / rows.square().sum(1).mean()
    distances = (torch.arange(len(rows)) - torch.arange(len(rows))[:, None]).abs()
    others = torch.logspace(*torch.tensor([LEAST_BASE, LARGEST_BASE]).log10().tolist(), 400)
    for bases in (torch.tensor(USUAL_BASES), others):
        # fairseq's rates end at 1/base, and the paper's one step short of it.
        for steps in (pairs, max(pairs - 1, 1)):
            rates = bases.double()[:, None] ** (-torch.arange(pairs) / steps)
            expected = (rates[:, None, :] * torch.arange(len(rows))[:, None]).cos().mean(-1)
            errors = (expected[:, distances] - products).abs().amax((1, 2))
            if errors.min() < tolerance:
                return float(bases[errors.argmin()])
    return None


def where_computed(adder: Node, table: Node) -> Stack:
    """The line with the base, in this run or in the constructor of the module that holds the table."""
    has_base = r"10_?00|1e0?[345]|base|theta|timescale"
    makers = sorted(ancestors([table]), key=lambda node: node.index)
    for node in makers:
        if node.stack and node.parents and re.search(has_base, node.stack[-1].text):
            return node.stack
    for module, name in (node.owner for node in makers if node.owner is not None):
        found = line_in_constructor(module, has_base) or line_of_global(module, name) or definition(module, name)
        if found:
            return adder.stack + found
    return adder.stack
