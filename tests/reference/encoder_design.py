"""The correct variants of the encoder in planted.py, and random weights for each."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

# By role: "embedding.weight", or "0.query.bias" in layer 0.
Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Design:
    width: int = 24
    heads: int = 4
    layers: int = 3
    hidden: int = 48
    # 0 stands for width / heads.
    head_width: int = 0
    # 0 gives each head its own keys and values.
    key_heads: int = 0
    vocabulary: int = 40
    # The rows of a table of positions, unless the width is larger.
    places: int = 64
    norm: str = "post"
    norm_style: str = "standard"
    eps: float = 1e-5
    activation: str = "gelu"
    gated: bool = False
    causal: bool = False
    # none, sinusoidal, halves, table, rotary, rotary-pairs or bias
    positions: str = "sinusoidal"
    rotary_base: float = 10000.0
    scale_embedding: bool = False
    takes_ids: bool = True
    # The width of input vectors that a linear layer takes first.
    features: int = 0
    segment_row: int | None = None
    input_norm: bool = False
    final_norm: bool = False
    output_projection: bool = True
    # Whether each head applies the same small matrices to its own slice of the state.
    sliced_heads: bool = False
    scalar_gains: bool = False
    linear_bias: bool = True
    norm_bias: bool = True

    # These change how the code is written, and what it computes only by rounding.
    # matmul, einsum or fused
    product: str = "matmul"
    norm_by_hand: bool = False
    softmax_in_f32: bool = False
    # What masked scores become, or the least number of their type.
    fill: float = torch.finfo(torch.float32).min

    @property
    def d_k(self) -> int:
        return self.head_width or self.width // self.heads

    @property
    def adds_positions(self) -> bool:
        return self.positions in ("sinusoidal", "halves", "table")


def draw(design: Design, sharp: bool) -> Weights:
    """Sharp weights give clear patterns. The others are as PyTorch starts them."""
    width = design.width
    inner = design.heads * design.d_k
    keys = (design.key_heads or design.heads) * design.d_k
    linears = {"query": (inner, width), "key": (keys, width), "value": (keys, width)}
    if design.sliced_heads:
        linears = dict.fromkeys(linears, (design.d_k, design.d_k))
    linears |= {"output": (width, inner)} if design.output_projection else {}
    linears |= {"gate": (design.hidden, width)} if design.gated else {}
    linears |= {"up": (design.hidden, width), "down": (width, design.hidden)}
    weights: Weights = {}

    def add_linear(name: str, outputs: int, inputs: int) -> None:
        size = (2.2 if sharp else 1.0) / math.sqrt(inputs)
        weights[f"{name}.weight"] = torch.empty(outputs, inputs).uniform_(-size, size)
        if design.linear_bias:
            weights[f"{name}.bias"] = torch.empty(outputs).uniform_(-size, size)

    def add_norm(name: str) -> None:
        spread = 0.2 if sharp else 0.0
        size = 1 if design.scalar_gains else width
        weights[f"{name}.weight"] = 1 + spread * torch.randn(size)
        if design.norm_bias:
            weights[f"{name}.bias"] = spread * torch.randn(size)

    if design.takes_ids:
        size = 1 / math.sqrt(width) if design.scale_embedding and sharp else 1.0
        weights["embedding.weight"] = size * torch.randn(design.vocabulary, width)
    if design.features:
        add_linear("projection", width, design.features)
    if design.positions == "table":
        weights["positions.weight"] = torch.randn(max(design.places, width), width)
    if design.segment_row is not None:
        weights["segments.weight"] = torch.randn(3, width)
    if design.input_norm:
        add_norm("input_norm")
    for layer in range(design.layers):
        for name, (outputs, inputs) in linears.items():
            add_linear(f"{layer}.{name}", outputs, inputs)
        add_norm(f"{layer}.attention_norm")
        add_norm(f"{layer}.feed_forward_norm")
        if design.positions == "bias":
            weights[f"{layer}.distances.weight"] = torch.randn(2 * design.places, design.heads)
    if design.final_norm:
        add_norm("final_norm")
    return weights
