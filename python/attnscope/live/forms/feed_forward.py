"""Finds a layer's feed-forward network, and tells its activation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ...evidence import Obstructed, Phrase, phrase
from ..clues import Clues
from ..graph import Linear, Node, between, side_operands, upstream
from ..layers import Layer
from ..replay import probe

NO_ACTIVATION = "no activation"
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    NO_ACTIVATION: lambda x: x,
    "ReLU": functional.relu,
    "GELU": functional.gelu,
    "GELU by tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "quick GELU": lambda x: x * torch.sigmoid(1.702 * x),
    "SiLU": functional.silu,
    "squared ReLU": lambda x: functional.relu(x).square(),
    "leaky ReLU": functional.leaky_relu,
    "ELU": functional.elu,
    "Mish": functional.mish,
    "hard swish": functional.hardswish,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
}


@dataclass(frozen=True, eq=False)
class FeedForward:
    ups: list[Linear]
    """One, or two if one gates the other."""
    down: Linear

    @property
    def tokens(self) -> int:
        return int(self.down.node.value.numel() // self.down.width)

    @staticmethod
    def ending_at(node: Node, taken: set[Node]) -> FeedForward | None:
        """It widens the states and narrows them again, and is no part of attention."""
        down = Linear.of(node)
        if down is None or node in taken or not node.is_state:
            return None
        sources = [one for one in upstream(down.states) if one.is_source]
        ups = [linear for linear in map(Linear.of, sources) if linear is not None and linear.node not in taken]
        if not 1 <= len(ups) == len(sources) <= 2 or len({up.states.origin for up in ups}) > 1:
            return None
        is_per_token = all(up.node.value.numel() * down.width == node.value.numel() * up.width for up in ups)
        is_per_token &= all(
            one.weight.value.shape[1:].numel() == one.input_width for one in [*ups, down] if one.axis == 1
        )
        return FeedForward(ups, down) if is_per_token and ups[0].input_width == down.width else None


@dataclass(frozen=True)
class Activation:
    name: str | None
    """None if it is of no known form."""
    is_gated: bool
    gelu_error: float


def activation_of(network: FeedForward) -> Activation:
    """Gives all of a token's wide features one number, so that a gate and what it gates are equal."""
    down = network.down
    tokens = network.tokens
    given = torch.linspace(-2.7, 3.1, max(tokens, 2), device=down.node.device)[:tokens, None]
    changes = {up.output: up.from_rows(given.expand(-1, up.width)).reshape(up.output.shape) for up in network.ups}
    result = down.rows(probe(changes, down.states))
    if tokens < 3 or result.shape[0] != tokens:
        raise Obstructed("few-tokens")
    is_gated = sum(up.width for up in network.ups) == 2 * down.input_width
    factor = given if is_gated else 1.0
    errors = {name: float((result - one(given) * factor).abs().max()) for name, one in ACTIVATIONS.items()}
    nearest = min(errors, key=lambda name: errors[name])
    return Activation(
        nearest if errors[nearest] < 1e-3 else None, is_gated, min(errors["GELU"], errors["GELU by tanh"])
    )


def read_activation(network: FeedForward, layer: Layer, clues: Clues) -> Phrase:
    down = network.down
    width = down.input_width
    activation = activation_of(network)
    if activation.name not in (None, NO_ACTIVATION):
        return phrase("gated" if activation.is_gated else "plain", activation=activation.name, width=width)
    # A narrow pair is a linear map of low rank, and means to be.
    if activation.name == NO_ACTIVATION and not activation.is_gated and width >= down.width:
        clues.add("no-activation", layer, down.node)
        return phrase("linear", width=width)
    route = between(network.ups[0].output, down.states)
    curves = [node for node in route if node.name in ("tanh", "erf")]
    if curves and not any(other.is_learned for _, other in side_operands(route) if other.is_fixed):
        clues.add("odd-gelu", layer, curves[0], error=activation.gelu_error)
    raise Obstructed()
