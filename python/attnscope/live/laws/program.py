"""Laws of the program, which the graph shows with no further run: nothing is NaN, dropped, or left unused."""

from __future__ import annotations

from ...evidence import Obstructed
from ..forms.masks import TRIANGLES
from ..frames import bare_calls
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
    """A call that stands as a statement by itself, or a mask or a softmax whose result nothing reads."""
    nodes = recording.run.nodes
    for node, following in zip(nodes, [*nodes[1:], None], strict=True):
        if (
            node.users
            or node in recording.live
            or node.escapes
            or node.is_written
            or not node.parents
            or not node.stack
        ):
            continue
        frame = node.stack[-1]
        ends_call = following is None or following.stack != node.stack
        is_statement = ends_call and frame.offset in bare_calls(frame.code) and not has_effect(node, nodes)
        if is_statement or (node.name == "masked_fill" and node.is_state):
            recording.clues.add(dropped_clue(node, recording), recording.layer_at(node.index), node, name=node.name)


def has_effect(last: Node, nodes: list[Node]) -> bool:
    """Whether the call that ends with this node has written to a tensor, or handed one to Python."""
    for node in reversed(nodes[: last.index]):
        if node.stack != last.stack:
            return False
        if node.parents and (node.is_written or node.escapes):
            return True
    return False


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
    for layer, following in zip(recording.layers, recording.layers[1:], strict=False):
        is_passed_over = not following.first.q.source.sites & layer.bits and layer.first.mix not in recording.live
        has_same_input = following.first.q.source.inputs & layer.first.q.source.inputs
        if is_passed_over and has_same_input and layer.kind == following.kind:
            block = recording.blocks[following]
            recording.clues.add("earlier-layer-ignored", following, block.call if block else following.first.mix)
            return


def one_softmax_before_loss(recording: Recording) -> None:
    for node in recording.run.nodes:
        if node.name == "_log_softmax" and node.parents[0].origin.name == "_softmax":
            recording.clues.add("softmax-before-loss", None, node.parents[0].origin)
