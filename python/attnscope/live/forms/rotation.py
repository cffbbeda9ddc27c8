"""What happens to Q and K between their projections and their product: a factor, a norm, a rotation."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ...evidence import Obstructed, Phrase, phrase
from ..clues import Clues
from ..graph import Linear, Node, between, side_operands, walk
from ..layers import Layer
from ..replay import noise_like, probe
from ..sites import Site, Vectors
from .heads import reader_of

# 10,000², which a doubled exponent gives.
SQUARED_BASE = 1e8


@dataclass
class Response:
    """What becomes of a projection that gives every token the same vector, whose entries are ±1."""

    vectors: Vectors
    projection: Linear
    route: list[Node]
    given: Tensor
    values: Tensor
    """[items, heads, tokens, d_k]"""
    is_linear: bool

    @staticmethod
    def of(vectors: Vectors) -> Response:
        if vectors.projection is None:
            raise Obstructed()
        given = noise_like(torch.empty(vectors.projection.width, device=vectors.source.device)).sign()
        zero, once, twice = (respond(vectors, vectors.projection, given * factor) for factor in (0, 1, 2))
        is_linear = torch.allclose(twice - zero, 2 * (once - zero), rtol=1e-3, atol=1e-6)
        route = between(vectors.projection.output, vectors.rows.node)
        return Response(vectors, vectors.projection, route, given, once - zero, is_linear)

    @property
    def gain(self) -> float:
        """NaN if something other than a constant sets the size."""
        is_learned = any(node.name in ("mul", "div") and other.is_learned for node, other in side_operands(self.route))
        is_mixed = any("pool" in node.name for node in self.route)
        sizes = self.values.square().mean(-1).sqrt()
        if not self.is_linear or is_learned or is_mixed or (self.values.abs().amax((0, 1, 2)) == 0).any():
            return math.nan
        return float(sizes[sizes > 0].median())

    @property
    def turn(self) -> Node | None:
        """The step that multiplies by a table of sines or cosines."""
        for node, other in side_operands(self.route):
            is_table = other.is_float and other.is_fixed and not other.is_learned and other.value.numel() > 2
            if node.name == "mul" and is_table and (other.value.is_complex() or len(other.value.unique()) > 2):
                return node
        return None

    def of_item(self, item: int) -> Tensor:
        """[heads, tokens, d_k], without the keys of a cache that was given."""
        return self.values[item][:, self.values[item].abs().sum((0, 2)) > 0]


def respond(vectors: Vectors, projection: Linear, vector: Tensor) -> Tensor:
    rows = vector.expand(projection.node.value.numel() // len(vector), -1)
    changes = {projection.output: projection.from_rows(rows).reshape(projection.output.shape)}
    return vectors.rows.arrange(probe(changes, vectors.rows.node)).nan_to_num()


def read_rotation(layer: Layer, q: Response, k: Response, clues: Clues, item: int) -> list[Phrase]:
    """A token's own rotation cancels in its score with itself, whatever the layout, the rates and the positions."""
    turn = q.turn or k.turn
    if turn is None:
        return []
    # Further keys, such as a class token or a memory, come first.
    queries = q.of_item(item)
    keys = k.of_item(item)[:, -queries.shape[1] :]
    is_gained_later = any(
        node.name == "mul" and other.is_learned and node.index > (one.turn or turn).index
        for one in (q, k)
        for node, other in side_operands(one.route)
    )
    is_scrambled = any(one.vectors.cells() is not None and one.vectors.tokens() is None for one in (q, k))
    # With experts for Q, the probe reaches only the tokens of one.
    is_partly_reached = not q.values[item].any(-1).all()
    if (
        layer.kind == "cross"
        or is_scrambled
        or is_partly_reached
        or queries.shape != keys.shape
        or queries.shape[1] < 3
        or is_gained_later
    ):
        return [phrase("rotary")]
    if all(torch.equal(one, one[:, :1].expand_as(one)) for one in (queries, keys)):
        clues.add("rotation-constant", layer, maker_of(turn))
        return []

    scores = queries @ keys.mT / (queries.norm(dim=-1).amax() * keys.norm(dim=-1).amax())
    own_scores = scores.diagonal(dim1=1, dim2=2)
    if (own_scores - own_scores[:, :1]).abs().max() > 0.02:
        clues.add("rotation-not-relative", layer, doubler_of(turn) if q.turn and k.turn else turn)
        return [phrase("rotary")]
    values = response_if_rotated(layer.first.v)
    if values is not None and not is_turned_back(layer.first, values.values):
        clues.add("values-rotated", layer, values.turn or turn)
    # Patches have positions on a grid, and their order as tokens says nothing of their distance.
    is_in_a_row = (scores[:, 1:, 1:] - scores[:, :-1, :-1]).abs().max() < 0.02
    return [read_rates(layer, q, clues, item) if is_in_a_row else phrase("rotary")]


def response_if_rotated(values: Vectors) -> Response | None:
    if values.projection is None or all(node.name != "mul" for node in between(values.source, values.rows.node)):
        return None
    response = Response.of(values)
    return response if response.turn is not None else None


def is_turned_back(site: Site, values: Tensor) -> bool:
    """Whether equal tokens that each attend to themselves come out equal again."""
    reader = reader_of(site)
    if reader is None:
        raise Obstructed()
    own_values = values[:, :, values.abs().sum((0, 1, 3)) > 0][:, :, -site.shape[2] :]
    rows = probe({site.mix: site.result.spread(own_values)}, reader.states).movedim(reader.axis, -1)
    return bool(rows.diff(dim=-2).abs().max() < 0.05 * rows.abs().max())


def maker_of(turn: Node) -> Node:
    """Where the angles were laid out, if that was in this run."""
    table = next(parent for parent in turn.parents if parent.is_fixed).origin
    return table.parents[0] if table.name in ("sin", "cos") else turn


def doubler_of(turn: Node) -> Node:
    """Where each angle was given to both columns of its pair, if that was in this run."""
    tables = walk([parent for parent in turn.parents if parent.is_fixed], lambda _: True, forward=False)
    doublers = (one for one in tables if one.parents and one.value.numel() == 2 * one.parents[0].value.numel())
    return next((one for one in doublers if one.shape[-1] != one.parents[0].shape[-1]), turn)


def read_rates(layer: Layer, q: Response, clues: Clues, item: int) -> Phrase:
    head = q.of_item(item)[0]
    turning = (head != head[:1]).any(0).nonzero().flatten()
    cells = q.vectors.cells()
    if cells is None or len(turning) < 4:
        return phrase("rotary")
    # One column by itself turns into its partner.
    start = int(turning[0])
    unit = torch.zeros_like(q.given)
    unit[cells[1][item, 0, -1, start] % len(unit)] = 1
    response = respond(q.vectors, q.projection, unit) - respond(q.vectors, q.projection, 0 * unit)
    partners = response[item, 0].abs().amax(0).nonzero().flatten()
    if len(partners) != 2:
        return phrase("rotary")
    gap = int(partners[1]) - start
    columns = 2 * gap if gap > 1 else len(turning) + len(turning) % 2
    turned = head[:2, start : start + columns]
    real, imaginary = turned.chunk(2, -1) if gap > 1 else (turned[:, 0::2], turned[:, 1::2])
    points = torch.complex(real.double(), imaginary.double())
    rates = (points[1] / points[0]).angle().abs()

    # The first rates are too close to tell the base in 16 bits, and the slow ones are often stretched for long texts.
    pair = max(1, len(rates) // 4)
    base = float(rates[0] / rates[pair]) ** (len(rates) / pair) if rates[pair] > 0 else math.inf
    rises = bool((rates[1:] > rates[:-1] + 0.01).any())
    if q.turn is not None and (rises or base < 2 or abs(base / SQUARED_BASE - 1) < 0.05):
        clues.add("rotation-rates", layer, maker_of(q.turn), rates=rates[:4].tolist())
        return phrase("rotary")
    return phrase("rotary-halves" if gap > 1 else "rotary-pairs", columns=columns, base=float(f"{base:.2g}"))
