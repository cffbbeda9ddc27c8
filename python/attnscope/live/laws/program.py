"""Laws of the program, which the graph shows with no further run: nothing is NaN, dropped, or left unused."""

from __future__ import annotations

from itertools import pairwise, takewhile

import torch

from ...evidence import Obstructed
from ..bytecode import fate_of_result
from ..forms.masks import TRIANGLES
from ..frames import Stack
from ..graph import Node, ancestors, walk
from ..recording import Recording


def no_nan(recording: Recording) -> None:
    """Goes back from the output to the first NaN, and from there to the infinity that made it."""

    def has_nan(node: Node) -> bool:
        return node.is_float and bool(node.value.isnan().any())

    def has_infinity(node: Node) -> bool:
        return node.is_float and node.is_state and bool(node.value.isinf().any())

    if recording.output is None or not has_nan(recording.output):
        return
    first = min(filter(has_nan, walk([recording.output], has_nan, forward=False)), key=lambda node: node.index)
    origin = min(
        [first, *filter(has_infinity, walk([first], has_infinity, forward=False))], key=lambda node: node.index
    )
    recording.clues.add("first-nan", recording.layer_at(origin.index), origin)


def nothing_dropped(recording: Recording) -> None:
    """A result that the code throws away, or masked states that nothing reads."""
    nodes = recording.run.nodes
    for node, following in zip(nodes, [*nodes[1:], None], strict=True):
        if node.users or node in recording.live or node.escapes or node.is_written or not node.parents:
            continue
        line = where_dropped(node, following.stack if following else (), recording)
        if line or (node.name == "masked_fill" and node.is_state):
            clue = dropped_clue(node, recording)
            recording.clues.add(clue, recording.layer_at(node.index), line or node, name=node.name)


def where_dropped(node: Node, following: Stack, recording: Recording) -> Stack:
    """Follows a result out through the functions that return it. Empty if it is kept."""
    line = node.stack
    while line and following[: len(line)] != line:
        fate = fate_of_result(line[-1])
        if fate != "returned":
            is_lost = fate == "dropped" or (fate == "never read" and is_worth_reading(node, recording.live))
            return line if is_lost and not has_effect(line, node, recording) else ()
        line = line[:-1]
    return ()


def is_worth_reading(node: Node, live: set[Node]) -> bool:
    """A spare variable matters only if it holds new states or a new mask, and not a view or a repeat of what is in use."""
    is_mask = node.value.dtype == torch.bool and node.inputs != 0
    is_spare_view = node.origin is not node and not node.origin.is_product
    twins = (one for one in node.parents[0].users if one.name == node.name and one.parents == node.parents)
    is_made_again = any(one in live and torch.equal(one.value, node.value) for one in twins)
    return (node.is_state or is_mask) and not is_spare_view and not is_made_again


def has_effect(call: Stack, last: Node, recording: Recording) -> bool:
    """Whether the call that ends with this node has also written to a tensor, or handed one on."""
    earlier = reversed(recording.run.nodes[: last.index])
    made = [node for node in takewhile(lambda node: node.stack[: len(call)] == call, earlier) if node.parents]
    return any(node.is_written or node.escapes or node in recording.live for node in made)


def dropped_clue(node: Node, recording: Recording) -> str:
    products = {layer.first.product for layer in recording.layers}
    is_on_scores = node.name == "masked_fill" and not products.isdisjoint(
        walk([node], lambda one: not one.is_product, False)
    )
    if not is_on_scores:
        return "result-dropped"
    mask = node.parents[1]
    is_triangle = any(one.name in TRIANGLES for one in ancestors([mask])) or not mask.inputs
    return "causal-mask-dropped" if is_triangle else "padding-mask-dropped"


def layers_chained(recording: Recording) -> None:
    mixes = [sites[0].mix for layer in recording.layers for sites in layer.passes]
    if recording.live.isdisjoint(mixes):
        later = [node for node in recording.run.nodes[recording.layers[-1].first.mix.index :] if node in recording.live]
        recording.clues.add("layers-ignored", recording.layers[0], next((one for one in later if one.is_state), ()))
        return
    if len(recording.layers) == 1:
        raise Obstructed("one-layer")
    stacks = [[layer for layer in recording.layers if layer.kind == kind] for kind in ("self", "decoder")]
    for layer, following in (pair for stack in stacks for pair in pairwise(stack)):
        is_passed_over = not following.first.q.source.sites & layer.bits and layer.first.mix not in recording.live
        has_same_input = following.first.q.source.inputs & layer.first.q.source.inputs
        if is_passed_over and has_same_input:
            block = recording.blocks[following]
            recording.clues.add("earlier-layer-ignored", following, block.call if block else following.first.mix)
            return


def one_softmax_before_loss(recording: Recording) -> None:
    for node in recording.run.nodes:
        if node.name == "_log_softmax" and node.parents[0].origin.name == "_softmax":
            recording.clues.add("softmax-before-loss", None, node.parents[0].origin)
