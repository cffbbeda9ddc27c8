"""Finds the norms in the graph, fused or written by hand, and tells what each computes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..clues import Clues
from ..frames import Stack, construction, definition
from ..graph import Linear, Node, between, downstream, side_operands, state_parents
from ..layers import Layer
from ..replay import follow, noise_like, probe
from ..sites import varies

FUSED = {"native_layer_norm": "LayerNorm", "_fused_rms_norm": "RMSNorm", "native_group_norm": "GroupNorm"}
SPREADS = {"var", "std", "var_mean", "std_mean", "linalg_vector_norm"}
REDUCTIONS = SPREADS | {"mean", "sum"}
# A norm that is written by hand has at most so many steps.
MOST_STEPS = 16

FORMULAS: dict[str, Callable[[Tensor, list[int]], Tensor]] = {
    "LayerNorm": lambda x, axes: (x - x.mean(axes, True)) / x.std(axes, keepdim=True),
    "RMSNorm": lambda x, axes: x / x.square().mean(axes, True).sqrt(),
}


@dataclass(frozen=True, eq=False)
class Norm:
    input: Node
    core: Node
    """The step that divides by the states' size. A gain and a bias may follow."""
    axes: list[int]
    """Those that its statistics run over. There are none if it uses stored ones."""

    @property
    def output(self) -> Node:
        node = self.core
        while len(node.users) == 1 and not node.users[0].is_product and state_parents(node.users[0]) == [node]:
            node = node.users[0]
        return node

    @property
    def gains(self) -> list[Node]:
        steps = side_operands(between(self.input, self.output))
        return [other.origin for node, other in steps if other.is_learned and other.is_fixed and node.name != "add"][:1]


def find_norms(nodes: list[Node]) -> dict[Node, Norm]:
    """Each by its core."""
    norms = {}
    for node in nodes:
        if (
            node.is_fixed
            or not node.parents
            or node.shape != max(node.parents, key=lambda one: one.value.numel()).shape
        ):
            continue
        last = node.value.ndim
        if node.name in FUSED:
            axes = [] if node.name == "native_group_norm" else list(range(last - len(node.settings[1]), last))
            norms[node] = Norm(node.parents[0], node, axes)
        elif "batch_norm" in node.name:
            uses_own_statistics = any(setting is True for setting in node.settings)
            norms[node] = Norm(node.parents[0], node, [0, *range(2, last)] if uses_own_statistics else [])
        elif node.name in ("mul", "div") and (norm := written_by_hand(node)) is not None:
            norms[node] = norm
    return norms


def written_by_hand(core: Node) -> Norm | None:
    """Goes back from a step with two operands, until all its routes have come together in the norm's input."""
    frontier = set(state_parents(core))
    steps: list[Node] = []
    while len(frontier) > 1 or (steps and is_centred(next(iter(frontier)))):
        node = max(frontier, key=lambda one: one.index)
        if node.is_source or len(steps) > MOST_STEPS:
            return None
        steps.append(node)
        frontier = (frontier - {node}) | set(state_parents(node))
    spreads = [
        node for node in steps if node.name in SPREADS or (node.name in REDUCTIONS and is_square(node.parents[0]))
    ]
    if not spreads or not frontier or next(iter(frontier)).shape != core.shape:
        return None
    axes = next((one for one in spreads[0].settings[1:] if isinstance(one, tuple)), range(core.value.ndim))
    return Norm(frontier.pop(), core, [axis % core.value.ndim for axis in axes])


def is_centred(node: Node) -> bool:
    return node.name == "sub" and len(node.parents) == 2 and node.parents[1].origin.name in ("mean", "var_mean")


def is_square(node: Node) -> bool:
    node = node.origin
    return node.name == "pow" or (node.name == "mul" and len(node.parents) == 2 and len(set(node.parents)) == 1)


def norm_before(node: Node, norms: dict[Node, Norm]) -> Norm | None:
    """The norm whose result these states are, once it has been moved, scaled or shifted."""
    while node not in norms:
        parents = sorted(state_parents(node), key=lambda parent: -parent.origin.value.numel())
        is_sum = len(parents) > 1 and parents[0].origin.value.numel() == parents[1].origin.value.numel()
        if node.is_source or not parents or is_sum:
            return None
        node = parents[0]
    return norms[node]


def norm_after(node: Node, norms: dict[Node, Norm]) -> Norm | None:
    """The norm that these states go into, if nothing else reads them later."""
    for step in downstream(node):
        if step in norms:
            is_only_reader = all(user.index <= step.index or user.name == step.name for user in node.users)
            is_direct = all(len(state_parents(one)) == 1 for one in between(node, norms[step].input)[1:])
            return norms[step] if is_only_reader and is_direct else None
    return None


def read_norm(norm: Norm, layer: Layer, clues: Clues) -> str:
    """Its name."""
    if not norm.axes:
        return FUSED.get(norm.core.name, "BatchNorm")
    if spans_tokens(norm):
        clues.add("norm-spans-tokens", layer, line_of(norm))
        return "norm"
    name = formula_of(norm)
    if name is None:
        clues.add("odd-norm", layer, line_of(norm))
    for gain in norm.gains:
        if name == "LayerNorm" and gain.value.numel() == 1 and gain.owner is not None:
            clues.add("one-gain", layer, norm.core.stack + definition(*gain.owner))
    return name or "norm"


def eps_of(norm: Norm) -> float | None:
    """The small number that keeps it from dividing by 0, if it has one that can be read."""
    for node in between(norm.input, norm.core)[1:]:
        numbers = [one for one in node.settings if isinstance(one, float)]
        numbers += [float(one.value) for one in node.parents if one.value.numel() == 1 and not one.is_learned]
        if numbers and (node.name == "add" or node.name in FUSED):
            return numbers[0]
    return None


def line_of(norm: Norm) -> Stack:
    return construction(norm.core.scope) or norm.core.stack


def spans_tokens(norm: Norm) -> bool:
    """Whether numbers that share a statistic go into the next linear map as different tokens."""
    readers = [linear for linear in map(Linear.of, downstream(norm.core)) if linear is not None]
    shape = [1 if axis in norm.axes else size for axis, size in enumerate(norm.core.shape)]
    groups = torch.arange(1, torch.Size(shape).numel() + 1, device=norm.core.device).view(shape)
    for reader in readers[:1]:
        labels = follow({norm.core: groups.expand(norm.core.shape)}, reader.states).get(reader.states)
        # A convolution that makes patches, and a linear map that mixes tokens, have no row for each token.
        if labels is not None and (reader.weight.value.ndim <= 3 or reader.weight.value[0, 0].numel() == 1):
            rows = reader.rows(labels)
            # A token shift moves some of a token's features to the next one, but no feature to both.
            is_shared = bool(((rows[1:] == rows[0]) & (rows[0] > 0)).any())
            # One small linear map may read a token head by head.
            return is_shared and (varies(rows - 1, -1) or sum(norm.core.shape[axis] > 1 for axis in norm.axes) > 1)
    return False


def formula_of(norm: Norm) -> str | None:
    """Any gain cancels between two probes. They differ in size, which a norm must not heed."""
    if torch.Size(norm.core.shape[axis] for axis in norm.axes).numel() < 3:
        return FUSED.get(norm.core.name, "norm")
    probes = [
        (noise_like(norm.input.value, seed) + 1.0 - seed) * size for seed, size in [(0, 2.0), (1, 9.0), (2, 30.0)]
    ]
    results = [probe({norm.input: states}, norm.core) for states in probes]
    for name, formula in FORMULAS.items():
        expected = [formula(states, norm.axes) for states in probes]
        # A bias cancels in each difference.
        one = (results[0] - results[1]) * (expected[0] - expected[2])
        other = (results[0] - results[2]) * (expected[0] - expected[1])
        if (one - other).norm() <= 0.01 * one.norm():
            return name
    return None
