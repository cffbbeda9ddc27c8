"""The way from q·k to the weights: the scale, biases and caps, and the softmax."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ...evidence import MASKED, Obstructed, Phrase, is_likely_slip, is_near, phrase
from ..clues import Clues
from ..frames import Stack, construction, origin_of_setting
from ..graph import COPIES, Node, ancestors, between, side_operands, upstream
from ..layers import Layer
from ..replay import probe, size_of
from ..sites import Site
from .rotation import Response


@dataclass
class ScoreMap:
    """The softmax's input as a function of q·k. Each tensor is [items, heads, queries, keys]."""

    site: Site
    route: list[Node]
    offset: Tensor
    """What it is where q·k is 0."""
    slope: Tensor

    @staticmethod
    def of(site: Site) -> ScoreMap:
        route = between(site.product, site.scores.node)
        offset = scores_under(site, route, 0.0)
        return ScoreMap(site, route, offset, scores_under(site, route, 1.0) - offset)

    @functools.cached_property
    def is_open(self) -> Tensor:
        return (self.offset > MASKED) & self.offset.isfinite()

    @functools.cached_property
    def levels(self) -> Tensor:
        """The least offset of an open cell and the largest, if there are no others."""
        lowest = self.offset.masked_fill(~self.is_open, math.inf).amin()
        highest = self.offset.masked_fill(~self.is_open, -math.inf).amax()
        has_others = (self.is_open & (self.offset != lowest) & (self.offset != highest)).any()
        return self.offset.new_empty(0) if has_others else torch.stack([lowest, highest])

    @property
    def operands(self) -> list[tuple[Node, Node]]:
        """What is brought in on the way, other than single numbers and a sink."""
        found = side_operands(self.route)
        return [(node, other) for node, other in found if other.value.numel() > 1 and node.name != "cat"]

    @property
    def further_terms(self) -> int:
        return sum(node.name == "add" and other.is_state for node, other in self.operands)

    @property
    def has_learned_bias(self) -> bool:
        return any(node.name == "add" and other.is_learned and not other.is_state for node, other in self.operands)

    @property
    def has_learned_factor(self) -> bool:
        factors = [other for node, other in side_operands(self.route) if node.name in ("mul", "div") or node.is_product]
        return any(other.is_learned for other in factors)


def scores_under(site: Site, route: list[Node], product: float) -> Tensor:
    # A row's largest score is taken off only to keep the exponentials small.
    shifts = [node for node in route if node.name in ("amax", "max", "logsumexp")]
    changes = {node: torch.zeros(node.shape, device=node.device) for node in shifts}
    changes[site.product] = torch.full(site.product.shape, product, device=site.product.device)
    return site.scores.arrange(probe(changes, site.scores.node))[..., : site.keys]


def read_scale(layer: Layer, scores: ScoreMap, q: Response, k: Response, clues: Clues) -> tuple[Phrase, bool]:
    """Also whether it is a right one."""
    factor = scale_of(scores, q, k)
    width = q.values.shape[-1]
    terms = scores.further_terms + 1
    if scores.has_learned_factor or (math.isnan(factor) and q.is_linear and k.is_linear):
        return phrase("learned-scale"), True
    if math.isnan(factor):
        # Norms on Q and K set the size, and the factor is free.
        return phrase("query-key-norm"), True
    for count in range(2, terms + 2) if terms > 1 else []:
        if is_near(factor, (count * width) ** -0.5):
            return phrase("scale-over-terms", terms=count), True
    if is_near(factor, 1) and size_of(q.projection.weight.value) < width**-0.25 * size_of(k.projection.weight.value):
        return phrase("scale-in-weights"), True

    return judge_scale(layer, scores, [q.route, k.route], factor, q.projection.input_width, clues)


def read_bare_scale(layer: Layer, scores: ScoreMap, clues: Clues) -> tuple[Phrase, bool]:
    """The same for a function that is handed Q and K, and has no projections."""
    sides = [vectors.rows.node for vectors in (layer.first.q, layer.first.k)]
    routes = [list(upstream(node))[::-1] for node in sides]
    steps = [node for route in routes for node in route[1:] if not node.is_view and node.name not in COPIES]
    if scores.has_learned_factor or not all(node.name in ("mul", "div") and is_by_one_number(node) for node in steps):
        raise Obstructed()
    gains = [probe({route[0]: torch.ones_like(route[0].value, device=route[0].device)}, route[-1]) for route in routes]
    factor = scale_of(scores) * math.prod(map(size_of, gains))
    state_width = layer.first.q.rows.width * layer.heads
    return judge_scale(layer, scores, routes, factor, state_width, clues)


def judge_scale(
    layer: Layer, scores: ScoreMap, routes: list[list[Node]], factor: float, state_width: int, clues: Clues
) -> tuple[Phrase, bool]:
    width = layer.first.q.rows.width
    if is_near(factor, width**-0.5):
        return phrase("usual-scale"), True
    inner_width = width * layer.heads
    is_slip = is_likely_slip(factor, width, layer.heads, state_width, layer.first.keys)
    sizes = {"head_width": width, "state_width": state_width, "inner_width": inner_width}
    line = scale_line(scores, routes)
    clues.add("other-scale", layer, line, is_meant=not is_slip, factor=factor, ratio=factor * width**0.5, **sizes)
    return phrase("scale", factor=factor), not is_slip


def scale_of(scores: ScoreMap, *sides: Response) -> float:
    """What q·k is multiplied by, together with the factors on these sides."""
    # The last query of each map sees the most, and is enough.
    is_open = scores.is_open[:, :, -1]
    slopes = scores.slope[:, :, -1][is_open] if is_open.any() else scores.slope[scores.is_open]
    slopes = slopes[slopes != 0]
    if len(slopes) == 0:
        raise Obstructed()
    return abs(float(slopes.median())) * math.prod(side.gain for side in sides)


def scale_line(scores: ScoreMap, routes: list[list[Node]]) -> Stack:
    """The last step that multiplies by one number, or the line of the constructor that made that number."""
    steps = [node for route in [*routes, scores.route] for node in route[1:]]
    scalings = [node for node in steps if node.name in ("mul", "div") and is_by_one_number(node)]
    step = scalings[-1] if scalings else scores.site.product
    for scope in step.scope.and_outer() if scalings and step.scope and step.stack else []:
        for name, value in vars(scope.module).items():
            is_factor = isinstance(value, float) or (isinstance(value, Tensor) and value.numel() == 1)
            if is_factor and f"self.{name}" in step.stack[-1].text:
                return step.stack + origin_of_setting(scope, name)
    return step.stack


def is_by_one_number(node: Node) -> bool:
    return len(node.parents) == 1 or any(parent.value.numel() == 1 for parent in node.parents)


def read_bias(layer: Layer, scores: ScoreMap, clues: Clues) -> list[Phrase]:
    forms = []
    if any(node.name == "tanh" for node in scores.route):
        forms.append(phrase("capped", cap=float(scores_under(scores.site, scores.route, 1e9)[scores.is_open].median())))
    if scores.further_terms:
        return [*forms, phrase("further-terms")]
    if scores.has_learned_bias:
        return [*forms, phrase("learned-bias")]
    bias = scores.offset.masked_fill(~scores.is_open, math.nan)
    if len(scores.levels) > 0:
        return forms

    # From each key to the next, among those before the query.
    queries, keys = bias.shape[2:]
    is_earlier = torch.ones(queries, keys - 1, dtype=torch.bool, device=bias.device).tril(keys - queries - 1)
    steps = bias.diff(dim=-1)[:, :, is_earlier]
    steps = steps[~steps.isnan()]
    if layer.kind != "cross" and len(steps) > 2 and ((steps < 0).all() or peaks_before_the_query(scores, bias)):
        adder, added = next((node, other) for node, other in scores.operands if other.is_float)
        makers = [node for node in ancestors([added]) if node.name in ("mul", "neg", "sub") and node.is_float]
        clues.add("bias-rewards-distance", layer, max(makers, key=lambda node: node.index, default=adder))
    return [*forms, phrase("distance-bias" if len(steps) > 0 and (steps > 0).all() else "fixed-bias")]


def peaks_before_the_query(scores: ScoreMap, bias: Tensor) -> bool:
    """Whether most queries of a causal layer give some earlier key more than their own."""
    queries, keys = bias.shape[2:]
    if not 1 < queries <= keys or scores.is_open[:, :, :-1, -1].any():
        return False
    own = bias.diagonal(keys - queries, dim1=2, dim2=3)
    return bool((bias > own[..., None] + 1e-3).any(-1).float().mean() > 0.5)


def read_softmax(layer: Layer, clues: Clues) -> list[Phrase]:
    site = layer.first
    maps = layer.arrays[site].maps
    sums = maps.sum(-1)
    # Slot attention takes the softmax over the queries, and then makes each row sum to 1.
    if site.softmax_axis != "keys" and not ((sums - 1).abs() < 0.01).all():
        clues.add(f"softmax-on-{site.softmax_axis}", layer, construction(site.softmaxes[0].scope) or site.softmaxes[0])
    elif len(site.softmaxes) > 1:
        clues.add("several-softmaxes", layer, site.softmaxes[-1], count=len(site.softmaxes))
    elif site.is_applied_transposed:
        clues.add("weights-transposed", layer, site.mix)
    elif not site.is_blended:
        masks = [node for node, other in site.after_softmax if other.is_fixed and not other.is_random]
        is_cut = (maps <= 0) & (layer.arrays[site].scores.softmax(-1) > 1e-3)
        if masks and (is_cut.any(-1) & (maps > 0).any(-1) & ((sums - 1).abs() > 1e-3)).any():
            clues.add("weights-masked", layer, masks[0])
    return [phrase(name) for name, holds in [("sink", site.has_sink), ("talking-heads", site.is_blended)] if holds]
