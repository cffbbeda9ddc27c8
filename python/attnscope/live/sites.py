"""Finds attention in the graph, however it was written: a softmax of a product, whose weights then mix values."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .graph import Linear, Node, between, side_operands, upstream
from .replay import follow, numbered
from .tape import SOFTMAXES

MOST_TALKING_HEADS = 128


@dataclass(frozen=True, eq=False)
class Rows:
    """The vectors of a node that a site uses, in the order [items, heads, tokens]."""

    node: Node
    axis: int
    """The one along which a vector lies."""
    index: Tensor

    @property
    def width(self) -> int:
        return int(self.node.shape[self.axis])

    def arrange(self, values: Tensor | None = None) -> Tensor:
        """Its own values, or others of their shape, as [items, heads, tokens, width]."""
        values = self.node.value if values is None else values
        return values.movedim(self.axis, -1).reshape(-1, values.shape[self.axis])[self.index.to(values.device)]

    def spread(self, arranged: Tensor) -> Tensor:
        """The other way."""
        shape = self.node.value.movedim(self.axis, -1).shape
        rows = arranged.new_zeros(math.prod(shape[:-1]), shape[-1])
        rows[self.index.to(rows.device)] = arranged
        return rows.reshape(shape).movedim(-1, self.axis)


@dataclass(eq=False)
class Vectors:
    """Q, K or V, and where its numbers come from."""

    rows: Rows
    projection: Linear | None

    @functools.cached_property
    def labels(self) -> dict[Node, Tensor]:
        """At each node since the projection: 1 + token · the projection's width + column."""
        if self.projection is None:
            return {}
        linear = self.projection
        labels = numbered(linear.node)
        if self.width > linear.width:
            labels = labels.view(-1, len(labels), linear.width).transpose(0, 1)
        return follow({linear.node: linear.from_rows(labels)}, self.rows.node)

    @property
    def width(self) -> int:
        """The projection's. If each head has a matrix of its own in one batched product, those of all the heads."""
        if self.projection is None:
            return 1
        weight = self.projection.weight.value
        has_own_matrices = self.projection.axis == -1 and weight.ndim == 3 and weight.stride(0) > 0
        return self.projection.width * (len(weight) if has_own_matrices else 1)

    def cells(self) -> tuple[Tensor, Tensor] | None:
        """The projection's row and its column for each number, arranged. They are −1 where it has another source."""
        labels = self.labels.get(self.rows.node)
        if labels is None or self.projection is None:
            return None
        cells = self.rows.arrange(labels) - 1
        return cells // self.width, torch.where(cells < 0, -1, cells % self.width)

    def tokens(self) -> Tensor | None:
        """[items, heads, tokens]: the projection's row for each vector, if each is one head of one token."""
        cells = self.cells()
        return None if cells is None or varies(cells[1], -2) else cells[0].amax(-1)

    @property
    def source(self) -> Node:
        return self.projection.node if self.projection else self.rows.node


@dataclass(eq=False)
class Site:
    product: Node
    softmaxes: list[Node]
    q: Vectors
    k: Vectors
    v: Vectors
    scores: Rows
    """What the first softmax was given."""
    weights: Rows
    result: Rows
    softmax_axis: str
    """Keys, queries, heads or items."""
    is_applied_transposed: bool
    """Whether the values are mixed by the columns of what the softmax gave. The maps are still the softmax's."""
    keys: int
    bit: int = 0

    @property
    def mix(self) -> Node:
        return self.result.node

    @property
    def shape(self) -> tuple[int, int, int, int]:
        items, heads, queries = self.weights.index.shape
        return items, heads, queries, self.keys

    @property
    def has_sink(self) -> bool:
        return bool(self.scores.node.shape[self.scores.axis] > self.weights.node.shape[self.weights.axis])

    @functools.cached_property
    def after_softmax(self) -> list[tuple[Node, Node]]:
        return side_operands(between(self.softmaxes[-1], self.weights.node))

    @property
    def is_blended(self) -> bool:
        """Whether something learned acts on the weights, as under talking heads. The maps are then the softmax's."""
        return any(operand.is_learned and operand.is_float for _, operand in self.after_softmax)

    def maps(self) -> Tensor:
        last = self.softmaxes[-1]
        maps = (self.scores.arrange(last.value) if self.is_blended else self.weights.arrange())[
            ..., : self.keys
        ].float()
        # Exponentials may be divided by their sum only once they have mixed the values.
        is_divided = any(node.name in ("div", "reciprocal") for node in between(last, self.weights.node))
        return maps / maps.sum(-1, keepdim=True) if last.name == "exp" and not is_divided else maps

    def rearrange(self, of_queries: Callable[[Tensor], Tensor], of_keys: Callable[[Tensor], Tensor]) -> None:
        for vectors, change in [(self.q, of_queries), (self.k, of_keys), (self.v, of_keys)]:
            vectors.rows = replace(vectors.rows, index=change(vectors.rows.index))
        by_query = (self.scores, self.weights, self.result)
        self.scores, self.weights, self.result = (replace(rows, index=of_queries(rows.index)) for rows in by_query)


def varies(labels: Tensor, axis: int) -> bool:
    """Whether known labels differ along an axis. Unknown ones are negative."""
    return bool(((labels >= 0) & (labels != labels.amax(axis, keepdim=True))).any())


def through_talking_heads(node: Node) -> list[Node]:
    """What is upstream of a node, and past one small square linear map."""
    found = list(upstream(node))
    for linear in filter(None, map(Linear.of, list(found))):
        if linear.width == linear.input_width <= MOST_TALKING_HEADS and linear.states.shape == linear.node.shape:
            found += upstream(linear.states)
    return found


def score_products(softmax: Node, mixes: set[Node]) -> list[Node]:
    """The products of two activations that a softmax is given, the main one first."""
    found = [node for node in through_talking_heads(softmax) if node.name in ("mm", "bmm") and node not in mixes]
    products = [node for node in found if not any(factor.is_fixed for factor in node.factors)]
    # Residual attention adds the scores of earlier layers.
    last_mix = max((mix.index for mix in mixes), default=-1)
    return sorted(products, key=lambda one: (one.index < last_mix, -sum(f.is_state for f in one.factors), one.index))


def find_site(mix: Node, mixes: set[Node], since: int) -> Site | None:
    """The site at which a product mixes values, if it does. `since` is the index of the last site's product."""
    if mix.name not in ("mm", "bmm") or any(factor.is_fixed for factor in mix.factors):
        return None
    for position, weights in enumerate(mix.factors):
        for softmax in (node for node in through_talking_heads(weights) if node.name in SOFTMAXES):
            products = score_products(softmax, mixes)
            site = read_site(products[0], softmax, mix, position == 0, since) if products else None
            if site is not None:
                return site
    return None


def read_site(product: Node, softmax: Node, mix: Node, weights_are_left: bool, since: int) -> Site | None:
    weights, values = mix.factors if weights_are_left else mix.factors[::-1]
    softmaxes = [node for node in between(product, softmax) if node.name in SOFTMAXES]
    softmaxes = [node for node in softmaxes if node.name != "exp"] or [softmax]
    scores = softmaxes[0].parents[0]
    cells = follow({scores: numbered(scores)}, weights).get(weights)
    origins = follow({product: numbered(product)}, scores).get(scores)
    if cells is None or origins is None or not cells.all():
        return None

    summed = -1 if weights_are_left else -2
    own_axis = None if softmaxes[0].name == "exp" else softmaxes[0].settings[1] % scores.value.ndim
    key_axis = axis_of_lines(cells, summed, scores.shape, own_axis)
    last = scores.value.ndim - 1
    is_square = cells.shape[-1] == cells.shape[-2]
    is_applied_transposed = (
        (key_axis, own_axis) == (last - 1, last) and is_square and not is_renormalised(softmax, weights)
    )
    weights_axis = -3 - summed if is_applied_transposed else summed
    key_axis = axis_of_lines(cells, weights_axis, scores.shape, own_axis)
    keys = cells.shape[weights_axis]
    # The softmax may have had one more key, a learned sink. If it had many more, this is one block of a sparse map.
    if key_axis is None or scores.shape[key_axis] > keys + 1:
        return None

    # The rows of the weights, on the grid of the scores' other axes.
    first_cells = cells.select(weights_axis, 0).flatten().long() - 1
    coordinates = list(torch.unravel_index(first_cells, scores.shape))
    axes = [axis for axis in range(scores.value.ndim) if axis != key_axis]
    sizes = [len(coordinates[axis].unique()) for axis in axes]
    if math.prod(sizes) != len(first_cells):
        return None
    score_rows = sum(coordinates[axis] * math.prod(scores.shape[one] for one in axes if one > axis) for axis in axes)
    if len(axes) == 1 and cells.ndim == 3:
        # The softmax was given all the maps' rows as one matrix.
        axes, sizes = axes * 2, [len(cells), -1]
    weight_rows = first_cells.argsort().view(sizes)
    score_rows = (score_rows + torch.zeros_like(first_cells))[weight_rows]
    pair = factors_as_q_and_k(product, Rows(scores, key_axis, score_rows), origins, keys)
    if pair is None:
        return None
    q_rows, k_rows, query_axis = pair
    groups = weight_rows.movedim(query_axis, -1)[..., :1] // cells.shape[-3 - weights_axis]
    v_rows = Rows(values, summed, groups * keys + torch.arange(keys, device=groups.device))
    named_axes = {key_axis: "keys", axes[query_axis]: "queries"}
    return Site(
        product=product,
        softmaxes=softmaxes,
        q=Vectors(q_rows, projection_of(q_rows.node, since)),
        k=Vectors(k_rows, projection_of(k_rows.node, since)),
        v=Vectors(v_rows, projection_of(values, since)),
        scores=Rows(scores, key_axis, score_rows.movedim(query_axis, -1)),
        weights=Rows(weights, weights_axis, weight_rows.movedim(query_axis, -1)),
        result=Rows(mix, summed, weight_rows.movedim(query_axis, -1)),
        softmax_axis="keys" if own_axis is None else named_axes.get(own_axis, "heads" if own_axis else "items"),
        is_applied_transposed=is_applied_transposed,
        keys=keys,
    )


def factors_as_q_and_k(product: Node, scores: Rows, origins: Tensor, keys: int) -> tuple[Rows, Rows, int] | None:
    """Also the queries' axis among those of the scores' rows. `origins` has the product's cell for each score."""
    rows, columns = product.shape[-2:]

    def vectors_of(cells: Tensor) -> list[Rows]:
        right_rows = (cells - 1) // (rows * columns) * columns + (cells - 1) % columns
        return [Rows(product.factors[0], -1, (cells - 1) // columns), Rows(product.factors[1], -2, right_rows)]

    # Along a row of scores the query stays. Its first key and its last are enough to see that.
    ends = scores.arrange(origins.index_select(scores.axis, torch.tensor([0, keys - 1], device=origins.device)))
    left, right = vectors_of(ends)
    keys_are_left = varies(left.index, -1)
    q, k = (right, left) if keys_are_left else (left, right)
    if not ends.all() or varies(q.index, -1):
        return None
    query_axis = axis_of_queries(k.index[..., 0], keys)
    first_rows = replace(scores, index=scores.index.select(query_axis, 0)).arrange(origins)[..., :keys]
    if not first_rows.all():
        return None
    k = vectors_of(first_rows)[0 if keys_are_left else 1]
    return replace(q, index=q.index[..., 0].movedim(query_axis, -1)), k, query_axis


def is_renormalised(softmax: Node, weights: Node) -> bool:
    return any(node.name == "sum" for node in between(softmax, weights))


def axis_of_lines(cells: Tensor, along: int, shape: torch.Size, default: int | None) -> int | None:
    """The axis of the scores along which these lines of their cells run, if they all run along one."""
    if cells.shape[along] == 1:
        return default if default is not None and shape[default] <= 2 else len(shape) - 1
    first = cells.select(along, 0)
    step = int((cells.select(along, 1) - first).flatten()[0])
    is_straight = bool((cells.select(along, -1) - first == step * (cells.shape[along] - 1)).all())
    axes = [axis for axis, size in enumerate(shape) if size > 1 and math.prod(shape[axis + 1 :]) == step]
    return axes[0] if axes and is_straight else None


def axis_of_queries(first_keys: Tensor, keys: int) -> int:
    """Queries share their keys. So do the heads of a group, which come earlier, and are seldom as many as the keys."""
    sizes = first_keys.shape
    sharing = [axis for axis in range(len(sizes)) if not varies(first_keys, axis)]
    if len(sizes) - 1 in sharing or not sharing:
        return len(sizes) - 1
    return max(sharing, key=lambda axis: (sizes[axis] == keys, sizes[axis] > 1, axis))


def projection_of(node: Node, since: int) -> Linear | None:
    """Beside an adapter or a cache, it is the widest linear map of this layer."""
    linears = list(filter(None, map(Linear.of, upstream(node))))
    own = [linear for linear in linears if linear.node.index > since] or linears[:1]
    return max(own, key=lambda linear: (linear.node.value.numel(), -linear.node.index), default=None)
