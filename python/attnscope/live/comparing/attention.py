"""Holds one layer's attention to the reference's, and says how it differs."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable

import torch
from torch import Tensor

from ...evidence import MASKED, Obstructed
from ..clues import Clues
from ..forms.entrance import where_computed
from ..forms.heads import reader_of
from ..forms.masks import where_applied, where_missing
from ..forms.norms import Norm, eps_of, line_of
from ..forms.rotation import Response, maker_of, read_rotation
from ..forms.scores import ScoreMap, scale_line, scale_of
from ..graph import Node, between
from ..layers import Layer
from ..sites import Site, Vectors
from . import weights
from .numbers import Pair, error_between
from .side import Difference, Side

# So many tokens show which numbers a head has.
FIRST_TOKENS = 4
LAYOUTS = {"rotary-halves": "the two halves of a head", "rotary-pairs": "neighbouring pairs"}


def of_real_tokens(pair: Pair, layer: Layer, read: Callable[[Site], Tensor], are_keys: bool = False) -> Tensor:
    """[real tokens, heads, width], from something that each site has as [items, heads, tokens, width]."""
    values = torch.cat([read(site).float().cpu() for site in layer.sites], 1).transpose(1, 2)
    is_source = layer.kind == "self" or (layer.kind == "cross" and are_keys)
    real = pair.real_tokens.get("self" if is_source else "decoder")
    return values[real] if real is not None and real.shape == values.shape[:2] else values.flatten(0, 1)


def scores_of(pair: Pair, layer: Layer) -> Tensor:
    return of_real_tokens(pair, layer, lambda site: site.scores.arrange()[..., : site.keys])


def centred(scores: Tensor, is_open: Tensor) -> Tensor:
    """A softmax does not heed what is added to a whole row."""
    shown = scores.where(is_open, 0)
    return (shown - shown.sum(-1, keepdim=True) / is_open.sum(-1, keepdim=True).clamp(min=1)).where(is_open, 0)


def error_of_scores(pair: Pair, mine: Layer, theirs: Layer) -> tuple[float, float]:
    """And how large it may be."""
    tolerance = pair.tolerance([mine.first.scores.node], [theirs.first.scores.node])
    given, expected = scores_of(pair, mine), scores_of(pair, theirs)
    is_open = expected > MASKED
    if given.shape != expected.shape or not torch.equal(given > MASKED, is_open):
        return math.inf, tolerance
    difference = centred(given, is_open) - centred(expected, is_open)
    # Nearly equal scores keep only the last digits of what they have in common.
    size = centred(expected, is_open).norm() + 0.1 * expected[is_open].norm()
    # Rates of rotation that are stored in 16 bits err by more with each token.
    return float(difference.norm() / size.clamp(min=1e-30)), tolerance * (1 + mine.first.keys / 32)


def projected(pair: Pair, layer: Layer, side: Side, name: str) -> Tensor:
    """Q, K or V as its projection gave it, before any norm or rotation."""

    def read(site: Site) -> Tensor:
        vectors: Vectors = getattr(site, name)
        cells, linear = vectors.cells(), vectors.projection
        if cells is None or linear is None or vectors.width != linear.width:
            return vectors.rows.arrange()
        output = next(node for node, one in side.linears.items() if one.node is linear.node)
        return linear.rows(output.value.reshape(linear.node.shape))[cells[0].long(), cells[1].long()]

    return of_real_tokens(pair, layer, read, are_keys=name != "q")


def have_same_heads(mine: Tensor, theirs: Tensor) -> bool:
    """The order within a head is the port's own affair. Of a complex number only the real part can be followed."""
    if mine.shape != theirs.shape:
        return False
    is_equal = torch.isclose(mine[:FIRST_TOKENS, :, :, None], theirs[:FIRST_TOKENS, :, None, :], 1e-4, 1e-7)
    return bool(is_equal.any(-1).all() or is_equal.any(-2).all())


def other_vectors(pair: Pair, mine: Layer, theirs: Layer, name: str) -> Difference | None:
    vectors: Vectors = getattr(mine.first, name)
    given = projected(pair, mine, pair.mine, name)
    equal = [one for one in "qkv" if have_same_heads(given, projected(pair, theirs, pair.reference, one))]
    place = pair.mine.place_of(mine)
    if name in equal:
        return None
    if equal:
        values = {"mine": name.upper(), "theirs": equal[0].upper()}
        return Difference("projections-swapped", place, vectors.source.stack, values)
    route = between(vectors.source, vectors.rows.node)
    moved = next((node for node in route if node.name in ("repeat", "cat")), None)
    moved = moved or next((node for node in route if node.stack != vectors.source.stack), vectors.source)
    return Difference("other-split", place, moved.stack, {"name": name.upper()})


def explain_scores(pair: Pair, mine: Layer, theirs: Layer) -> Difference:
    place, stack = pair.mine.place_of(mine), mine.first.product.stack
    if mine.heads != theirs.heads:
        return Difference("other-heads", place, stack, {"mine": mine.heads, "theirs": theirs.heads})
    for find in (other_projections, other_norms, other_rotation, other_scale, other_mask, other_bias, other_positions):
        with contextlib.suppress(Obstructed, RuntimeError):
            if found := find(pair, mine, theirs):
                return found
    error = 100 * min(error_of_scores(pair, mine, theirs)[0], 1)
    return Difference("other-numbers", place, stack, {"name": "the product of Q and K", "error": error})


def other_projections(pair: Pair, mine: Layer, theirs: Layer) -> Difference | None:
    return other_vectors(pair, mine, theirs, "q") or other_vectors(pair, mine, theirs, "k")


def norms_on(side: Side, layer: Layer) -> list[Norm]:
    routes = (between(vectors.source, vectors.rows.node) for vectors in (layer.first.q, layer.first.k))
    return [side.blocks.norms[node] for route in routes for node in route if node in side.blocks.norms]


def other_norms(pair: Pair, mine: Layer, theirs: Layer) -> Difference | None:
    place = pair.mine.place_of(mine)
    my_norms, their_norms = norms_on(pair.mine, mine), norms_on(pair.reference, theirs)
    for norm in their_norms[len(my_norms) :]:
        return Difference("step-missing", place, mine.first.product.stack, {"theirs": pair.reference.name(norm.core)})
    for norm in my_norms[len(their_norms) :]:
        return Difference("step-extra", place, norm.core.stack, {"name": pair.mine.name(norm.core)})
    for norm, twin in zip(my_norms, their_norms, strict=True):
        if found := weights.explain(pair, norm.gains, twin.gains, place, line_of(norm)):
            return found
        if eps_of(norm) != eps_of(twin):
            values = {"name": pair.mine.name(norm.core), "mine": eps_of(norm), "theirs": eps_of(twin)}
            return Difference("other-eps", place, line_of(norm), values)
    return None


def other_rotation(pair: Pair, mine: Layer, theirs: Layer) -> Difference | None:
    place = pair.mine.place_of(mine)
    responses = [(Response.of(layer.first.q), Response.of(layer.first.k)) for layer in (mine, theirs)]
    turn, their_turn = (q.turn or k.turn for q, k in responses)
    if turn is None and their_turn is not None:
        return Difference("step-missing", place, mine.first.product.stack, {"theirs": "rotary positions"})
    if turn is None:
        return None
    if their_turn is None:
        return Difference("step-extra", place, turn.stack, {"name": "the rotation of Q and K"})
    item = int(pair.real_tokens.get("decoder", pair.real_tokens["self"]).sum(1).argmax())
    readings = [read_rotation(layer, q, k, Clues([]), item) for layer, (q, k) in zip((mine, theirs), responses)]
    if not all(reading and reading[0]["id"] in LAYOUTS for reading in readings):
        return None
    (form,), (expected,) = readings
    # Rows of Q that were reordered to suit another layout need that layout, and others do not.
    given, wanted = projected(pair, mine, pair.mine, "q"), projected(pair, theirs, pair.reference, "q")
    is_reordered = error_between(given[..., ::2], wanted[..., ::2]) > pair.least_tolerance
    if form["id"] != expected["id"] and not is_reordered:
        layouts = {"mine": LAYOUTS[form["id"]], "theirs": LAYOUTS[expected["id"]]}
        return Difference("other-rotary-layout", place, turn.stack, layouts)
    if form["id"] == expected["id"] and is_reordered:
        return Difference("other-split", place, mine.first.q.source.stack, {"name": "Q"})
    for clue, name in [("other-rotary-width", "columns"), ("other-rotary-base", "base")]:
        values = {"mine": form["values"][name], "theirs": expected["values"][name]}
        if not math.isclose(values["mine"], values["theirs"], rel_tol=0.05):
            table = next(parent for parent in turn.parents if parent.is_fixed)
            return Difference(clue, place, where_computed(maker_of(turn), table), values)
    return None


def other_scale(pair: Pair, mine: Layer, theirs: Layer) -> Difference | None:
    readings = [(ScoreMap.of(site), Response.of(site.q), Response.of(site.k)) for site in (mine.first, theirs.first)]
    given, expected = (scale_of(*reading) for reading in readings)
    if math.isnan(given + expected):
        given, expected = (scale_of(scores) for scores, _, _ in readings)
    if math.isclose(given, expected, rel_tol=pair.weight_tolerance):
        return None
    scores, q, k = readings[0]
    values = {"mine": given, "theirs": expected}
    return Difference("other-score-scale", pair.mine.place_of(mine), scale_line(scores, [q.route, k.route]), values)


def other_mask(pair: Pair, mine: Layer, theirs: Layer) -> Difference | None:
    is_open, should_be = (scores_of(pair, layer)[:, 0] > MASKED for layer in (mine, theirs))
    if torch.equal(is_open, should_be):
        return None
    scores = ScoreMap.of(mine.first)
    values = {"hidden": int((should_be & ~is_open).sum()), "shown": int((is_open & ~should_be).sum())}
    stack = where_missing(scores) if is_open.all() else where_applied(scores)
    return Difference("other-mask", pair.mine.place_of(mine), stack, values)


def other_bias(pair: Pair, mine: Layer, theirs: Layer) -> Difference | None:
    is_open = scores_of(pair, theirs) > MASKED
    given, expected = (of_real_tokens(pair, layer, lambda site: ScoreMap.of(site).offset) for layer in (mine, theirs))
    if torch.allclose(centred(given, is_open), centred(expected, is_open), pair.weight_tolerance, 1e-5):
        return None
    added = [node for node, other in ScoreMap.of(mine.first).operands if other.is_float]
    return Difference("other-bias", pair.mine.place_of(mine), (added or [mine.first.product])[0].stack)


def other_positions(pair: Pair, mine: Layer, _: Layer) -> Difference | None:
    turn = Response.of(mine.first.q).turn or Response.of(mine.first.k).turn
    return None if turn is None else Difference("other-positions", pair.mine.place_of(mine), turn.stack)


def explain_mixing(pair: Pair, mine: Layer, theirs: Layer, joined: Node) -> Difference:
    """The scores agree, and what the heads hand on does not."""
    place, site = pair.mine.place_of(mine), mine.first
    tolerance = 100 * error_of_scores(pair, mine, theirs)[1]
    error = error_between(*(of_real_tokens(pair, layer, Site.maps) for layer in (mine, theirs)))
    if error > min(tolerance, 0.1):
        return Difference(
            "other-numbers", place, site.softmaxes[-1].stack, {"name": "the softmax", "error": 100 * error}
        )
    if found := other_vectors(pair, mine, theirs, "v"):
        return found
    results = (of_real_tokens(pair, layer, lambda one: one.result.arrange()) for layer in (mine, theirs))
    error = error_between(*results)
    if error > min(tolerance, 0.1):
        return Difference("other-numbers", place, site.mix.stack, {"name": "mixing the values", "error": 100 * error})
    reader = reader_of(site)
    moves = [node for node in between(site.mix, joined) if node.stack != site.mix.stack]
    return Difference("other-join", place, (moves or [reader.node if reader else site.mix])[0].stack)
