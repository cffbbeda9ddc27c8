"""An encoder in PyTorch with a switch for each correct variant and for each mistake."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn import functional

Weights = dict[str, Tensor]
VOCABULARY = 20
PLACES = 12


@dataclass(frozen=True)
class Design:
    width: int = 12
    heads: int = 3
    layers: int = 3
    hidden: int = 20
    head_width: int = 4
    key_heads: int = 3
    norm: str = "post"
    norm_style: str = "standard"
    eps: float = 1e-5
    activation: str = "relu"
    gated: bool = False
    causal: bool = False
    # none, sinusoidal, halves, table, rotary or rotary-pairs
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


@dataclass
class Run:
    # The layers that make each mistake.
    mistakes: dict[str, range] = field(default_factory=dict)
    # What masked scores become.
    fill: float = -1e9


def draw(design: Design, sharp: bool) -> Weights:
    """Sharp weights give clear patterns. The others are as PyTorch starts them."""
    width = design.width
    inner = design.heads * design.head_width
    keys = design.key_heads * design.head_width
    linears = {"query": (inner, width), "key": (keys, width), "value": (keys, width)}
    if design.sliced_heads:
        linears = dict.fromkeys(linears, (design.head_width, design.head_width))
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
        weights["embedding.weight"] = size * torch.randn(VOCABULARY, width)
    if design.features:
        add_linear("projection", width, design.features)
    if design.positions == "table":
        weights["positions.weight"] = torch.randn(max(PLACES, width), width)
    if design.segment_row is not None:
        weights["segments.weight"] = torch.randn(3, width)
    if design.input_norm:
        add_norm("input_norm")
    for layer in range(design.layers):
        for name, (outputs, inputs) in linears.items():
            add_linear(f"{layer}.{name}", outputs, inputs)
        add_norm(f"{layer}.attention_norm")
        add_norm(f"{layer}.feed_forward_norm")
    if design.final_norm:
        add_norm("final_norm")
    return weights


def angles(count: int, width: int, base: float = 10000.0) -> Tensor:
    rates = base ** (-torch.arange(0, width, 2) / width)
    return torch.arange(count)[:, None] * rates


class Encoder:
    def __init__(self, design: Design, weights: Weights, run: Run) -> None:
        self.design = design
        self.weights = weights
        self.run = run
        self.layer = 0

    def makes(self, mistake: str) -> bool:
        return self.layer in self.run.mistakes.get(mistake, ())

    def linear(self, name: str, x: Tensor) -> Tensor:
        return functional.linear(x, self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias"))

    def norm(self, name: str, x: Tensor) -> Tensor:
        in_layer = name[0].isdigit()
        if in_layer and self.makes("no-norm"):
            return x
        if in_layer and self.makes("norm-over-tokens:bare"):
            return functional.layer_norm(x.transpose(1, 2), x.shape[1:2], eps=self.design.eps).transpose(1, 2)
        axis = 1 if in_layer and self.makes("norm-over-tokens") else -1
        centred = x - x.mean(axis, keepdim=True)
        eps = self.design.eps
        if self.design.norm_style == "rms" and axis == -1:
            normed = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + eps)
        elif self.design.norm_style == "annotated":
            normed = centred / (x.std(axis, keepdim=True) + eps)
        else:
            normed = centred / torch.sqrt(x.var(axis, keepdim=True, unbiased=False) + eps)
        return normed * self.weights[f"{name}.weight"] + self.weights.get(f"{name}.bias", 0.0)

    def position_table(self, count: int) -> Tensor | None:
        turns = angles(count, self.design.width)
        if self.design.positions == "sinusoidal":
            return torch.stack([turns.sin(), turns.cos()], dim=-1).flatten(1)
        if self.design.positions == "halves":
            return torch.cat([turns.sin(), turns.cos()], dim=-1)
        return self.weights["positions.weight"][:count] if self.design.positions == "table" else None

    def embed(self, given: Tensor) -> Tensor:
        design = self.design
        x = self.weights["embedding.weight"][given] if design.takes_ids else given
        if design.features:
            x = self.linear("projection", x)
        if design.scale_embedding:
            x = x * math.sqrt(design.width)
        table = self.position_table(max(x.shape[:2]) + 1)
        if table is not None and self.makes("no-positions:same"):
            x = x + table[x.size(1)]
        elif table is not None and not self.makes("no-positions"):
            x = x + (table[: x.size(0), None] if self.makes("positions-over-batch") else table[: x.size(1)])
        if design.segment_row is not None:
            x = x + self.weights["segments.weight"][design.segment_row]
        return self.norm("input_norm", x) if design.input_norm else x

    def split(self, x: Tensor) -> Tensor:
        items, tokens, _ = x.shape
        if self.makes("no-transpose"):
            return x.reshape(items, -1, tokens, self.design.head_width)
        return x.reshape(items, tokens, -1, self.design.head_width).transpose(1, 2)

    def rotate(self, x: Tensor) -> Tensor:
        if not self.design.positions.startswith("rotary") or "no-positions" in self.run.mistakes:
            return x
        turns = angles(x.size(2), x.size(3), self.design.rotary_base)
        by_pairs = self.design.positions == "rotary-pairs"
        first, second = (x[..., 0::2], x[..., 1::2]) if by_pairs else x.chunk(2, dim=-1)
        turned = [first * turns.cos() - second * turns.sin(), first * turns.sin() + second * turns.cos()]
        return (torch.stack(turned, dim=-1).flatten(-2) if by_pairs else torch.cat(turned, dim=-1)).to(x.dtype)

    def share(self, x: Tensor) -> Tensor:
        groups = self.design.heads // self.design.key_heads
        return x.repeat(1, groups, 1, 1) if self.makes("key-heads-tiled") else x.repeat_interleave(groups, dim=1)

    def divisor(self) -> float:
        head_width = self.design.head_width
        wrong = {"no-scale": 1, "scale-d-model": math.sqrt(self.design.width), "no-root": head_width}
        wrong["unknown-temperature"] = 1.3 * math.sqrt(head_width)
        return next((value for mistake, value in wrong.items() if self.makes(mistake)), math.sqrt(head_width))

    def mask(self, scores: Tensor, real: Tensor) -> Tensor:
        items, heads, tokens, _ = scores.shape
        fill = -1e-9 if self.makes("mask-fill-zero") else self.run.fill
        hidden = ~real[:, None, None, :]
        if self.makes("mask-inverted"):
            hidden = ~hidden
        if self.makes("mask-on-queries"):
            hidden = ~real[:, None, :, None]
        if self.makes("mask-tiled"):
            hidden = ~real.repeat(heads, 1).view(items, heads, 1, tokens)
        if self.makes("masked-row"):
            hidden = hidden | ~real[:, None, :, None]
            fill = -math.inf
        later = torch.ones(tokens, tokens, dtype=torch.bool).triu(1)
        if self.makes("mask-forgotten:added"):
            scores = scores + hidden
        if self.makes("mask-forgotten") or self.makes("mask-forgotten:added"):
            hidden = torch.zeros_like(hidden)
        if self.makes("causal-flipped"):
            hidden = hidden | later.T
        elif self.design.causal:
            hidden = hidden | later
        return scores.masked_fill(hidden, max(fill, torch.finfo(scores.dtype).min) if math.isfinite(fill) else fill)

    def attend(self, x: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        slices = x.unflatten(-1, (self.design.heads if self.design.sliced_heads else 1, -1))
        projections = [self.linear(f"{self.layer}.{name}", slices) for name in ["query", "key", "value"]]
        q, k, v = (self.split(projection.flatten(2)) for projection in projections)
        if self.makes("keys-values-swapped"):
            k, v = v, k
        q = self.rotate(q)
        k = self.share(self.rotate(k))
        turned = k.reshape(*k.shape[:2], k.size(3), k.size(2)) if self.makes("key-reshaped") else k.transpose(2, 3)
        scores = q @ turned / self.divisor()
        if self.makes("unknown-bias"):
            places = torch.arange(x.size(1))
            scores = scores - 0.3 * (places[:, None] - places).abs()
        axis = 1 if self.makes("softmax-over-heads") else 2 if self.makes("softmax-over-queries") else 3
        maps = self.mask(scores, real).softmax(axis)
        if self.makes("softmax-twice"):
            maps = maps.softmax(3)
        maps = functional.dropout(maps, 0.1, training=self.makes("dropout-on"))
        mixed = maps @ self.share(v)
        joined = (mixed if self.makes("merge-no-transpose") else mixed.transpose(1, 2)).reshape(*x.shape[:2], -1)
        return (self.linear(f"{self.layer}.output", joined) if self.design.output_projection else joined), maps

    def feed_forward(self, x: Tensor) -> Tensor:
        def activate(x: Tensor) -> Tensor:
            if self.makes("unknown-activation"):
                return x.tanh()
            if self.design.activation.startswith("gelu"):
                return functional.gelu(x, approximate="tanh" if self.design.activation == "gelu-tanh" else "none")
            return functional.silu(x) if self.design.activation == "silu" else x.relu()

        hidden = self.linear(f"{self.layer}.up", x)
        hidden = activate(self.linear(f"{self.layer}.gate", x)) * hidden if self.design.gated else activate(hidden)
        return self.linear(f"{self.layer}.down", hidden)

    def block(self, x: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        def norm_if(place: str, name: str, x: Tensor) -> Tensor:
            return self.norm(f"{self.layer}.{name}_norm", x) if self.design.norm == place else x

        kept = 0.0 if self.makes("no-residual") else 0.5 if self.makes("unknown-residual") else 1.0
        attended, maps = self.attend(norm_if("pre", "attention", x), real)
        h = norm_if("post", "attention", attended if self.makes("no-residual:first") else attended + kept * x)
        skipping = x if self.makes("residual-source") else h
        branch = self.feed_forward(norm_if("pre", "feed_forward", h))
        y = branch if self.makes("no-residual:second") else branch + kept * skipping
        return norm_if("post", "feed_forward", y), maps

    def __call__(self, given: Tensor, real: Tensor) -> tuple[Tensor, list[Tensor]]:
        self.layer = 0
        embeddings = self.embed(given)
        if self.makes("batch-first"):
            embeddings = embeddings.transpose(0, 1)
            real = torch.ones(embeddings.shape[:2], dtype=torch.bool)
        x = embeddings
        all_maps = []
        for layer in range(self.design.layers):
            self.layer = layer
            x, maps = self.block(embeddings if self.makes("layers-not-chained") else x, real)
            all_maps.append(maps)
        x = self.norm("final_norm", x) if self.design.final_norm else x
        return (x.transpose(0, 1) if "batch-first" in self.run.mistakes else x), all_maps
