"""Says how two sets of states come to differ, though every linear map before them agrees.

What lies between two linear maps is a norm, an activation, attention or a sum. Each is followed back to where it starts.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor

from ...evidence import Obstructed
from ..forms.feed_forward import FeedForward, activation_of
from ..forms.norms import Norm, eps_of, formula_of, line_of, norm_before
from ..frames import Stack, construction
from ..graph import Linear, Node, between, downstream, side_operands, upstream, walk
from ..replay import probe
from . import attention, weights
from .numbers import Pair, error_between
from .side import Difference, Side

# Rows of a table that are shown.
FIRST_ROWS = 4


def other_setting(pair: Pair, mine: Linear, theirs: Linear) -> Difference | None:
    """A setting can differ and yet move these numbers by less than rounding does."""
    return other_eps(pair, mine.states, theirs.states) or other_activation(pair, mine, theirs)


def other_eps(pair: Pair, mine: Node, theirs: Node) -> Difference | None:
    my_norm, their_norm = norm_before(mine, pair.mine.blocks.norms), norm_before(theirs, pair.reference.blocks.norms)
    if my_norm is None or their_norm is None:
        return None
    my_eps, their_eps = eps_of(my_norm), eps_of(their_norm)
    if my_eps is None or their_eps is None or math.isclose(my_eps, their_eps, rel_tol=0.01):
        return None
    values = {"name": pair.mine.name(my_norm.core), "mine": my_eps, "theirs": their_eps}
    return Difference("other-eps", pair.mine.place(my_norm.core), line_of(my_norm), values)


def other_activation(pair: Pair, mine: Linear, theirs: Linear) -> Difference | None:
    my_network, their_network = (FeedForward.ending_at(linear.node, set()) for linear in (mine, theirs))
    if my_network is None or their_network is None:
        return None
    try:
        names = [name_of_activation(network) for network in (my_network, their_network)]
    except (Obstructed, RuntimeError):
        return None
    if names[0] == names[1]:
        return None
    values = {"mine": names[0], "theirs": names[1]}
    return Difference("other-form", pair.mine.place(mine.node), line_of_activation(my_network), values)


def name_of_activation(network: FeedForward) -> str:
    activation = activation_of(network)
    if activation.name is None:
        raise Obstructed()
    return "gated " * activation.is_gated + {"GELU": "GELU by erf"}.get(activation.name, activation.name)


def line_of_activation(network: FeedForward) -> Stack:
    steps = [node for up in network.ups for node in between(up.output, network.down.states)[1:] if node.origin is node]
    first = min(steps, key=lambda node: node.index, default=network.down.node)
    return construction(first.scope) or first.stack


def explain_input(pair: Pair, mine: Linear, theirs: Linear, unmatched: list[Linear]) -> Difference:
    if found := other_activation(pair, mine, theirs):
        return found
    network = FeedForward.ending_at(mine.node, set())
    if network is not None and FeedForward.ending_at(theirs.node, set()) is not None:
        place, stack = pair.mine.place(mine.node), line_of_activation(network)
        if pair.error(with_halves_swapped(network), theirs.states.value) <= pair.least_tolerance:
            return Difference("projections-swapped", place, stack, {"mine": "the gate", "theirs": "up projection"})
        error = 100 * min(pair.error(mine.states.value, theirs.states.value), 1)
        return Difference("other-numbers", place, stack, {"name": "the activation", "error": error})
    return explain(pair, mine.states, theirs.states, mine.node.stack, unmatched)


def with_halves_swapped(network: FeedForward) -> Tensor:
    outputs = [up.output for up in network.ups]
    both = torch.cat([node.value.flatten(0, -2) for node in outputs], 1)
    swapped = both.roll(both.shape[1] // 2, 1).split([node.shape[-1] for node in outputs], 1)
    return probe({node: part.reshape(node.shape) for node, part in zip(outputs, swapped)}, network.down.states)


def explain(pair: Pair, mine: Node, theirs: Node, reader: Stack, unmatched: list[Linear]) -> Difference:
    """`reader` is the line that takes my states."""
    my_norm, their_norm = norm_before(mine, pair.mine.blocks.norms), norm_before(theirs, pair.reference.blocks.norms)
    if their_norm is not None and (my_norm is None or pair.agree(mine, their_norm.input)):
        name = pair.reference.name(their_norm.core)
        return Difference("step-missing", pair.reference.place(their_norm.core), reader, {"theirs": name})
    if my_norm is not None and (their_norm is None or pair.agree(my_norm.input, theirs)):
        name = pair.mine.name(my_norm.core)
        return Difference("step-extra", pair.mine.place(my_norm.core), my_norm.core.stack, {"name": name})
    if my_norm is not None and their_norm is not None:
        if pair.agree(my_norm.input, their_norm.input):
            return explain_norm(pair, my_norm, their_norm)
        return explain(pair, my_norm.input, their_norm.input, my_norm.core.stack, unmatched)

    sources = [node for node in upstream(mine) if node.is_source]
    for linear in (one for one in unmatched if one.node in sources):
        values = {"name": pair.mine.name(linear.weight)}
        return Difference("step-extra", pair.mine.place(linear.node), linear.node.stack, values)
    for layer, twin in zip(pair.mine.recording.layers, pair.reference.recording.layers, strict=False):
        if layer.first.mix in sources:
            return attention.explain_mixing(pair, layer, twin, mine)
    return explain_sum(pair, mine, theirs, reader, unmatched)


def explain_norm(pair: Pair, mine: Norm, theirs: Norm) -> Difference:
    place, stack = pair.mine.place(mine.core), line_of(mine)
    formulas = {"mine": formula_of(mine) if mine.axes else None, "theirs": formula_of(theirs) if theirs.axes else None}
    if all(formulas.values()) and formulas["mine"] != formulas["theirs"]:
        return Difference("other-form", place, stack, formulas)
    my_weights, their_weights = (weights_between(norm.input, norm.output) for norm in (mine, theirs))
    error = 100 * min(pair.error(mine.output.value, theirs.output.value), 1)
    return (
        weights.explain(pair, my_weights, their_weights, place, stack)
        or other_eps(pair, mine.core, theirs.core)
        or Difference("other-numbers", place, stack, {"name": pair.mine.name(mine.core), "error": error})
    )


def weights_between(start: Node, end: Node) -> list[Node]:
    return weights.learned_among(operand for _, operand in side_operands(between(start, end)))


def terms_of(side: Side, total: Node) -> dict[Node, Tensor]:
    """What a sum is made of, the earliest first, with each term as it stands in the sum."""
    norms = {norm.output for norm in side.blocks.norms.values() if norm.output.index <= total.index}

    def is_term(node: Node) -> bool:
        return node.is_source or node.is_fixed or node in norms or node in side.linears

    def counts(node: Node) -> bool:
        is_added = any(user.name in ("add", "cat") for user in node.users) and node.value.numel() > 1
        return node.is_float and is_term(node) and (is_added or not node.is_fixed)

    found = [total] if is_term(total) else walk([total], lambda node: node.is_float and not is_term(node), False)
    terms = sorted(filter(counts, found), key=lambda node: node.index)
    as_they_are = {term: term.value for term in terms}
    without = {term: probe({**as_they_are, term: torch.zeros_like(term.value)}, total) for term in terms}
    return {term: total.value - rest for term, rest in without.items() if not torch.equal(rest, total.value)}


def gains_of(term: Node, total: Node) -> list[Node]:
    """The learned factors on its way into a sum."""
    route = set(upstream(total)) & set(downstream(term))
    return weights.learned_among(parent for node in route if node.name == "mul" for parent in node.parents)


def explain_sum(pair: Pair, mine: Node, theirs: Node, reader: Stack, unmatched: list[Linear]) -> Difference:
    my_terms, their_terms = terms_of(pair.mine, mine), terms_of(pair.reference, theirs)
    # A term is found as a difference of two sums, which costs it some digits.
    tolerance = 10 * pair.least_tolerance + pair.tolerance([mine], [theirs])
    for term, share in list(my_terms.items()):
        twin = next((one for one, other in their_terms.items() if pair.error(share, other) <= tolerance), None)
        if twin is not None:
            del my_terms[term], their_terms[twin]

    total = mine.origin
    place, stack = pair.mine.place(total), total.stack or reader
    if their_terms and not my_terms:
        missing = list(their_terms)[-1]
        place = pair.reference.place(theirs.origin)
        return Difference("term-missing", place, stack, {"theirs": name_of_term(pair.reference, missing)})
    if my_terms and not their_terms:
        return Difference("term-extra", place, stack, {"name": name_of_term(pair.mine, list(my_terms)[-1])})
    for term, share in my_terms.items():
        for twin, other in their_terms.items():
            if found := explain_term(pair, (term, share), (twin, other), mine, theirs):
                return found
    for term, twin in list(zip(my_terms, their_terms, strict=False))[:1]:
        my_weights, their_weights = (table_of(one) + gains_of(one, end) for one, end in [(term, mine), (twin, theirs)])
        if found := weights.explain(pair, my_weights, their_weights, place, term.stack or stack):
            return found
        # A sublayer's result may pass a norm of its own before it is added.
        if norm_before(term, pair.mine.blocks.norms) and term is not mine and pair.mine.place(term) == place:
            return explain(pair, term, twin, stack, unmatched)
        if not term.sites:
            error = 100 * min(pair.error(my_terms[term], their_terms[twin]), 1)
            return Difference(
                "other-numbers", place, term.stack or stack, {"name": name_of_term(pair.mine, term), "error": error}
            )
    return Difference("other-sum", place, stack)


def explain_term(
    pair: Pair, mine: tuple[Node, Tensor], theirs: tuple[Node, Tensor], my_sum: Node, their_sum: Node
) -> Difference | None:
    """None unless the two are one term, with another factor or from other rows of the same table."""
    (term, share), (twin, their_share) = mine, theirs
    given, expected = pair.aligned(share, their_share)
    if given.shape != expected.shape:
        return None
    place = pair.mine.place(my_sum.origin)
    factor = float(given.norm() / expected.norm())
    if error_between(given, factor * expected) <= 10 * pair.least_tolerance + pair.tolerance([my_sum], [their_sum]):
        scalings = [node for node in upstream(my_sum) if node.name in ("mul", "div") and between(term, node)]
        values = {"name": name_of_term(pair.mine, term), "factor": factor}
        return Difference("other-factor", place, (scalings or [term])[-1].stack, values)
    for table, their_table in zip(table_of(term), table_of(twin), strict=False):
        rows = table.value.flatten(0, -2).float() if table.value.ndim > 1 else None
        if rows is not None and len(rows) > 1 and pair.has_row(rows, their_table.value.flatten(0, -2)[-1]):
            indices = {
                "mine": nearest_rows(share, rows),
                "theirs": nearest_rows(their_share, their_table.value.flatten(0, -2)),
            }
            return Difference("other-rows", place, term.stack, {"name": pair.mine.name(table), **indices})
    return None


def nearest_rows(vectors: Tensor, table: Tensor) -> str:
    directions = torch.nn.functional.normalize(table.to(vectors), dim=1)
    return ", ".join(map(str, (vectors.flatten(0, -2)[:FIRST_ROWS] @ directions.T).argmax(1).tolist()))


def table_of(term: Node) -> list[Node]:
    """The learned table that it is read from, if there is one."""
    return weights.learned_among([term.parents[0] if term.is_lookup else term])[:1]


def name_of_term(side: Side, term: Node) -> str:
    return side.name((table_of(term) or [term])[0])
