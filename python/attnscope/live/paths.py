"""Follows the routes through each layer in the graph of a run: around its sublayers, and on to the output."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .layers import Layer
from .roles import NORMS, RESHAPES
from .steps import Line, Scope, Step

# The output projection, and a feed-forward network's two.
LINEAR_MAPS_IN_BLOCK = 3
# Every hand-written norm takes one of these.
NORMALISING = NORMS | {"var", "std", "var_mean", "std_mean", "mean", "rsqrt", "sqrt", "norm", "linalg_vector_norm"}


@dataclass
class Block:
    """A layer with the residual connections, norms and feed-forward network around its attention."""

    start: int
    end: Step
    scope: Scope | None


def states_of(layer: Layer) -> Step | None:
    """The input of a layer's query projection."""
    projection = layer.first.query.projection
    parents = projection.step.parents if projection else ()
    return next((parent for parent in parents if not parent.is_weight), None)


def counts_along(sources: set[Step], steps: Iterable[Step], avoided: set[Step]) -> dict[Step, tuple[int, int]]:
    """For each step that a route from `sources` reaches, the fewest and the most linear maps on such a route."""
    counts = dict.fromkeys(sources, (0, 0))
    for step in sorted(steps, key=lambda step: step.index):
        reached = [counts[parent] for parent in step.parents if parent in counts]
        if reached and step not in avoided and step not in sources:
            counts[step] = (min(reached)[0] + step.is_linear, max(most for _, most in reached) + step.is_linear)
    return counts


def linear_counts(sources: set[Step], end: Step, avoided: set[Step]) -> tuple[int, int] | None:
    """The same for the routes to `end`. None if there are none."""
    return counts_along(sources, end.ancestors(min(source.index for source in sources)), avoided).get(end)


def next_of_kind(layer: Layer, layers: list[Layer]) -> Layer | None:
    return next((other for other in layers[layer.number + 1 :] if other.kind == layer.kind), None)


def find_block(layer: Layer, layers: list[Layer]) -> Block | None:
    """The innermost module that is a whole layer, or else the steps from this attention to the next."""
    states = states_of(layer)
    if states is None or layer.kind == "cross":
        return None
    mixes = {site.step for site in layer.sites}
    others = [other.first.step.scope for other in layers if other is not layer and other.kind == layer.kind]
    shared = {scope for other in others if other is not None for scope in other.and_outer()}
    innermost = layer.first.step.scope
    normed = None
    for scope in innermost.and_outer() if innermost else []:
        if scope in shared:
            break
        if scope.output is None or scope.output.shape.numel() != states.shape.numel():
            continue
        counts = linear_counts(mixes, scope.output, set())
        block = Block(scope.start, scope.output, scope)
        if counts is not None and counts[1] >= LINEAR_MAPS_IN_BLOCK:
            return block
        if counts is not None and normed is None and count_norms(block) > 0:
            normed = block

    following = next_of_kind(layer, layers)
    end = states_of(following) if following else None
    if end is not None and end.shape == states.shape and end.sites & layer.bits:
        return Block(layer.first.step.index, end, None)
    return normed


def find_blocks(layers: list[Layer], output: Step | None) -> list[Block | None]:
    """A last layer that has no module of its own ends where it has taken as many linear maps as the one before."""
    blocks = [find_block(layer, layers) for layer in layers]
    if len(layers) < 2 or output is None or blocks[-1] is not None or blocks[-2] is None:
        return blocks
    previous, last = layers[-2:]
    usual = linear_counts({site.step for site in previous.sites}, blocks[-2].end, set())
    states = states_of(last)
    if usual is None or states is None or previous.kind != last.kind:
        return blocks
    start = last.first.step.index
    counts = counts_along({site.step for site in last.sites}, output.ancestors(start), set())
    ends = [step for step, (_, most) in counts.items() if most == usual[1] and step.shape == states.shape]
    return [*blocks[:-1], Block(start, ends[-1], None) if ends else None]


def count_norms(block: Block) -> int:
    steps = block.end.ancestors(block.start)
    return sum(step.name in NORMALISING and step.shape.numel() > 1 for step in steps)


def measure_paths(layer: Layer, block: Block) -> dict[str, Any] | None:
    states = states_of(layer)
    mixes = {site.step for site in layer.sites}
    from_attention = linear_counts(mixes, block.end, set())
    if states is None or from_attention is None:
        return None
    # Under Pre-LN the attention reads a norm of the layer's input, so all of those count as the input.
    inputs = {states}
    waiting = [states]
    while waiting:
        step = waiting.pop()
        earlier = [parent for parent in step.parents if parent.shape.numel() == states.shape.numel()]
        if not step.is_linear:
            waiting += [parent for parent in earlier if parent not in inputs]
            inputs.update(earlier)
    bypass = linear_counts(inputs, block.end, mixes)
    return {
        "shortest_from_attention": from_attention[0],
        "longest_from_attention": from_attention[1],
        "shortest_bypass": None if bypass is None else bypass[0],
        "norms": count_norms(block),
    }


def is_passed_over(layer: Layer, layers: list[Layer], output: Step) -> bool:
    """Whether nothing that a layer makes reaches the next one or the output, though a later one's result does."""
    following = next_of_kind(layer, layers)
    states = states_of(following) if following else None
    if following is None or states is None or output.sites & layer.bits:
        return False
    # Two towers each have their own input, and a model may return one's result before the other's.
    has_same_input = not states.inputs & ~layer.first.query.step.inputs
    reads_its_work = any(step.is_linear for step in states.ancestors(layer.first.step.index) - {states})
    is_later_used = any(output.sites & other.bits for other in layers[layer.number + 1 :] if other.kind == layer.kind)
    return has_same_input and is_later_used and not reads_its_work


def has_norm_after(layer: Layer, steps: list[Step]) -> bool:
    """Whether the states are normalised after it, and before any pooling."""
    states = states_of(layer)
    later = [step for step in steps[layer.first.step.index :] if step.sites & layer.bits]
    return states is not None and any(step.name in NORMS and step.shape == states.shape for step in later)


def lines_after(layer: Layer, steps: list[Step]) -> dict[str, Line | None]:
    """The lines that join the heads, and that first use the attention module's result."""
    mix = layer.sites[-1].step
    reached = {mix}
    merge = None
    is_projected = False
    for step in steps[mix.index + 1 :]:
        if reached.isdisjoint(step.parents):
            continue
        reached.add(step)
        if step.name in NORMALISING or (is_projected and step.is_linear):
            return {"merge": merge, "after_attention": step.line}
        is_projected |= step.is_linear
        if step.name in RESHAPES and not is_projected:
            merge = step.line
    return {"merge": merge}
