"""An encoder in PyTorch with a switch for each mistake. The fixtures, the benchmarks and the Python tests all run it.

A mistake has its cause's id. What follows a colon names another form of that cause, and the catalogue has no cause for
those that start with "unknown". A comment at the end of a line lists the mistakes for which `check` must name that line.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from encoder_design import Design, Weights, draw


def angles(count: int, width: int, base: float = 10000.0) -> Tensor:
    rates = base ** (-torch.arange(0, width, 2) / width)
    return torch.arange(count)[:, None] * rates


def sinusoids(count: int, width: int, in_halves: bool = False) -> Tensor:
    turns = angles(count, width)
    waves = [turns.sin(), turns.cos()]
    return torch.cat(waves, dim=-1) if in_halves else torch.stack(waves, dim=-1).flatten(1)


def parameter(weights: Weights, name: str) -> nn.Parameter | None:
    return nn.Parameter(weights[name]) if name in weights else None


def linear(weights: Weights, role: str) -> nn.Module:
    """It passes its input on if the design has no such layer."""
    if f"{role}.weight" not in weights:
        return nn.Identity()
    outputs, inputs = weights[f"{role}.weight"].shape
    # On this device it draws no weights of its own.
    layer = nn.Linear(inputs, outputs, device="meta")
    layer.weight = parameter(weights, f"{role}.weight")
    layer.bias = parameter(weights, f"{role}.bias")
    return layer


def embedding(weights: Weights, role: str) -> nn.Module:
    table = weights.get(f"{role}.weight")
    return nn.Identity() if table is None else nn.Embedding.from_pretrained(table, freeze=False)


class Norm(nn.Module):
    def __init__(self, design: Design, weights: Weights, role: str, mistakes: set[str]) -> None:
        super().__init__()
        self.design = design
        self.mistakes = mistakes
        self.weight = parameter(weights, f"{role}.weight")
        self.bias = parameter(weights, f"{role}.bias")

    def forward(self, x: Tensor) -> Tensor:
        eps = self.design.eps
        style = self.design.norm_style
        axis = 1 if "norm-over-tokens" in self.mistakes else -1
        if "no-norm" in self.mistakes:
            return x
        if "norm-over-tokens:bare" in self.mistakes:
            return functional.layer_norm(x.transpose(1, 2), x.shape[1:2], eps=eps).transpose(1, 2)
        if style == "standard" and axis == -1 and not self.design.norm_by_hand:
            return functional.layer_norm(x, x.shape[-1:], self.weight, self.bias, eps)

        if style == "rms" and axis == -1:
            normed = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + eps)
        elif style == "annotated":
            normed = (x - x.mean(axis, True)) / (x.std(axis, keepdim=True) + eps)
        else:
            normed = (x - x.mean(axis, True)) / (x.var(axis, False, True) + eps).sqrt()  # norm-over-tokens
        return normed * self.weight + (0.0 if self.bias is None else self.bias)


class Attention(nn.Module):
    def __init__(self, design: Design, weights: Weights, layer: int, mistakes: set[str]) -> None:
        super().__init__()
        self.design = design
        self.mistakes = mistakes
        self.query = linear(weights, f"{layer}.query")
        self.key = linear(weights, f"{layer}.key")
        self.value = linear(weights, f"{layer}.value")
        self.out = linear(weights, f"{layer}.output")
        self.distances = embedding(weights, f"{layer}.distances")
        # Once this is a dictionary, a run puts into it what no module's input or output shows.
        self.steps: dict[str, Tensor] | None = None

    def note(self, **steps: Tensor) -> None:
        if self.steps is not None:
            self.steps.update(steps)

    def project(self, layer: nn.Module, x: Tensor) -> Tensor:
        if self.design.sliced_heads:
            return layer(x.unflatten(-1, (self.design.heads, -1))).flatten(2)
        return layer(x)

    def split(self, x: Tensor) -> Tensor:
        items, tokens, _ = x.shape
        if "no-transpose" in self.mistakes:
            return x.reshape(items, -1, tokens, self.design.d_k)  # no-transpose
        return x.view(items, tokens, -1, self.design.d_k).transpose(1, 2)

    def rotate(self, x: Tensor) -> Tensor:
        if not self.design.positions.startswith("rotary") or "no-positions" in self.mistakes:
            return x
        turns = angles(x.size(2), x.size(3), self.design.rotary_base)
        by_pairs = self.design.positions == "rotary-pairs"
        first, second = (x[..., 0::2], x[..., 1::2]) if by_pairs else x.chunk(2, dim=-1)
        turned = [first * turns.cos() - second * turns.sin(), first * turns.sin() + second * turns.cos()]
        return (torch.stack(turned, dim=-1).flatten(-2) if by_pairs else torch.cat(turned, dim=-1)).to(x.dtype)

    def share(self, x: Tensor) -> Tensor:
        groups = self.design.heads // x.size(1)
        if groups == 1:
            return x
        return x.repeat(1, groups, 1, 1) if "key-heads-tiled" in self.mistakes else x.repeat_interleave(groups, dim=1)

    def divisor(self) -> float:
        d_k = self.design.d_k
        wrong = {"no-scale": 1, "scale-d-model": math.sqrt(self.design.width), "no-root": d_k}
        wrong["unknown-temperature"] = 1.3 * math.sqrt(d_k)
        return next((value for mistake, value in wrong.items() if mistake in self.mistakes), math.sqrt(d_k))

    def hidden_by_padding(self, padding: Tensor) -> Tensor:
        items, tokens = padding.shape
        keys = padding[:, None, None, :]
        queries = padding[:, None, :, None]
        wrong = {
            "mask-forgotten": keys & False,
            "mask-added:to-padding": keys & False,
            "mask-inverted": ~keys,  # mask-inverted
            "mask-on-queries": queries,
            "masked-row": keys | queries,
            "mask-tiled": padding.repeat(self.design.heads, 1).view(items, -1, 1, tokens),
        }
        return next((cells for mistake, cells in wrong.items() if mistake in self.mistakes), keys)

    def hidden_by_order(self, tokens: int) -> Tensor:
        cells = torch.ones(tokens, tokens, dtype=torch.bool)
        if "causal-flipped" in self.mistakes:
            return cells.tril(-1)
        if not self.design.causal or "causal-forgotten" in self.mistakes:
            return ~cells
        return cells.triu(2 if "causal-off-by-one" in self.mistakes else 1)

    def fill(self, dtype: torch.dtype) -> float:
        if "mask-fill-zero" in self.mistakes:
            return -1e-9
        if "masked-row" in self.mistakes or self.design.fill == -math.inf:
            return -math.inf
        return float(max(self.design.fill, torch.finfo(dtype).min))

    def bias(self, padding: Tensor, hidden: Tensor) -> Tensor:
        """All that is added to the scores."""
        places = torch.arange(padding.size(1))
        distances = places - places[:, None]
        bias = torch.zeros(distances.shape)
        if self.design.positions == "bias" and "no-positions" not in self.mistakes:
            bias = self.distances(distances + self.design.places).permute(2, 0, 1)
        if "unknown-bias" in self.mistakes:
            bias = bias - 0.3 * distances.abs()
        if "mask-added:to-padding" in self.mistakes:
            bias = bias + padding[:, None, None, :]
        if "mask-added" in self.mistakes:
            bias = bias + ~hidden
        return bias

    def mix(self, q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
        items, heads, tokens, d_k = q.shape
        product = self.design.product
        divisor = self.divisor()
        fill = self.fill(q.dtype)
        masked = self.hidden_by_padding(padding) | self.hidden_by_order(tokens)
        bias = self.bias(padding, masked).to(q.dtype)
        hidden = masked & self.mistakes.isdisjoint(["mask-added", "mask-after-softmax"])
        if product == "fused":
            return functional.scaled_dot_product_attention(q, k, v, torch.where(hidden, fill, bias), scale=1 / divisor)

        if "key-reshaped" in self.mistakes:
            scores = q @ k.reshape(items, heads, d_k, tokens) / divisor  # key-reshaped
        elif product == "einsum":
            scores = torch.einsum("bhqd,bhkd->bhqk", q / divisor, k)
        else:
            scores = q @ k.transpose(-2, -1) / divisor  # no-scale scale-d-model no-root
        filled = (scores + bias).masked_fill(hidden, fill)  # mask-on-queries mask-fill-zero
        axis = 1 if "softmax-over-heads" in self.mistakes else -2 if "softmax-over-queries" in self.mistakes else -1
        dtype = torch.float32 if self.design.softmax_in_f32 else None
        weights = filled.softmax(axis, dtype=dtype)  # softmax-over-heads softmax-over-queries
        if "softmax-twice" in self.mistakes:
            weights = weights.softmax(-1)  # softmax-twice
        if "mask-after-softmax" in self.mistakes:
            weights = weights * ~masked
        if "dropout-on:weights" in self.mistakes:
            weights = functional.dropout(weights, 0.1)
        self.note(scale=scores, mask=filled, softmax=weights)
        return torch.einsum("bhqk,bhkd->bhqd", weights, v) if product == "einsum" else weights @ v

    def forward(self, x: Tensor, padding: Tensor) -> Tensor:
        q, k, v = (self.project(layer, x) for layer in (self.query, self.key, self.value))
        if "keys-values-swapped" in self.mistakes:
            k, v = v, k
        self.note(q=q, k=k, v=v)
        q, k, v = map(self.split, (q, k, v))
        heads = self.mix(self.rotate(q), self.share(self.rotate(k)), self.share(v), padding)
        self.note(split=q, values=heads)
        if "merge-no-transpose" not in self.mistakes:
            heads = heads.transpose(1, 2)
        return self.out(heads.reshape(*x.shape[:2], -1))  # merge-no-transpose


class Block(nn.Module):
    def __init__(self, design: Design, weights: Weights, layer: int) -> None:
        super().__init__()
        self.design = design
        # Its parts share this set.
        self.mistakes: set[str] = set()
        self.attention = Attention(design, weights, layer, self.mistakes)
        self.attention_norm = Norm(design, weights, f"{layer}.attention_norm", self.mistakes)
        self.gate = linear(weights, f"{layer}.gate")
        self.up = linear(weights, f"{layer}.up")
        self.down = linear(weights, f"{layer}.down")
        self.feed_forward_norm = Norm(design, weights, f"{layer}.feed_forward_norm", self.mistakes)

    def activate(self, x: Tensor) -> Tensor:
        activation = self.design.activation
        if "unknown-activation" in self.mistakes:
            return x.tanh()
        if activation.startswith("gelu"):
            return functional.gelu(x, approximate="tanh" if activation == "gelu-tanh" else "none")
        return functional.silu(x) if activation == "silu" else x.relu()

    def feed_forward(self, x: Tensor) -> Tensor:
        if self.design.gated:
            return self.down(self.activate(self.gate(x)) * self.up(x))
        return self.down(self.activate(self.up(x)))

    def norm_if(self, place: str, norm: Norm, x: Tensor) -> Tensor:
        return norm(x) if self.design.norm == place else x

    def add(self, which: str, skipping: Tensor, normed: Tensor, branch: Tensor) -> Tensor:
        """The "first" or the "second" residual connection. `normed` is what the branch was given."""
        if "no-residual" in self.mistakes or f"no-residual:{which}" in self.mistakes:
            return branch
        if "unknown-residual" in self.mistakes:
            return 0.5 * skipping + branch
        return (normed if "residual-normed" in self.mistakes else skipping) + branch

    def forward(self, x: Tensor, padding: Tensor) -> Tensor:
        normed = self.norm_if("pre", self.attention_norm, x)
        attended = self.attention(normed, padding)
        attended = functional.dropout(attended, 0.1, training="dropout-on" in self.mistakes)  # dropout-on
        h = self.norm_if("post", self.attention_norm, self.add("first", x, normed, attended))

        normed = self.norm_if("pre", self.feed_forward_norm, h)
        skipping = x if "residual-source" in self.mistakes else h
        y = self.add("second", skipping, normed, self.feed_forward(normed))
        return self.norm_if("post", self.feed_forward_norm, y)


class Encoder(nn.Module):
    def __init__(self, design: Design, weights: Weights | None = None) -> None:
        super().__init__()
        weights = weights or draw(design, sharp=False)
        self.design = design
        self.mistakes: set[str] = set()
        self.embedding = embedding(weights, "embedding")
        self.projection = linear(weights, "projection")
        if design.positions == "table":
            self.table = nn.Parameter(weights["positions.weight"])
        elif design.adds_positions:
            count = max(design.places, design.width)
            self.register_buffer("table", sinusoids(count, design.width, design.positions == "halves"))
        self.segments = embedding(weights, "segments")
        self.input_norm = Norm(design, weights, "input_norm", set()) if design.input_norm else nn.Identity()
        self.blocks = nn.ModuleList(Block(design, weights, layer) for layer in range(design.layers))
        self.final_norm = Norm(design, weights, "final_norm", set()) if design.final_norm else nn.Identity()
        self.eval()

    def plant_each(self, mistakes: Mapping[str, range]) -> Encoder:
        """Makes each of these mistakes in its layers, and no other."""
        self.mistakes = set(mistakes)
        for layer, block in enumerate(self.blocks):
            block.mistakes.clear()
            block.mistakes.update(mistake for mistake, layers in mistakes.items() if layer in layers)
        return self

    def plant(self, mistake: str, layer: int | None = None) -> Encoder:
        """Makes this mistake, in one layer or in all, and no other."""
        return self.plant_each({mistake: range(self.design.layers) if layer is None else range(layer, layer + 1)})

    def add_positions(self, x: Tensor) -> Tensor:
        items, tokens, _ = x.shape
        if not self.design.adds_positions or "no-positions" in self.mistakes:
            return x
        if "no-positions:same" in self.mistakes:
            return x + self.table[tokens]
        return x + (self.table[:items, None] if "positions-over-batch" in self.mistakes else self.table[:tokens])

    def embed(self, given: Tensor) -> Tensor:
        x = self.projection(self.embedding(given))
        if "nan-input" in self.mistakes and self.design.takes_ids:
            x[0, -1, 0] = math.nan
        if self.design.scale_embedding:
            x = x * math.sqrt(self.design.width)
        x = self.add_positions(x)
        if self.design.segment_row is not None:
            x = x + self.segments.weight[self.design.segment_row]
        return self.input_norm(x)

    def forward(self, given: Tensor, attention_mask: Tensor | None = None) -> Tensor:
        """A model that takes ids also takes their embeddings."""
        padding = torch.zeros(given.shape[:2], dtype=torch.bool) if attention_mask is None else attention_mask == 0
        embeddings = given if self.design.takes_ids and given.is_floating_point() else self.embed(given)
        swaps_axes = not self.mistakes.isdisjoint(["batch-first", "batch-first:unmasked"])
        if swaps_axes:
            embeddings = embeddings.transpose(0, 1)
            padding = padding.T & ("batch-first" in self.mistakes)
        x = embeddings
        for block in self.blocks:
            x = block(embeddings if "layers-not-chained" in block.mistakes else x, padding)
        x = self.final_norm(x)
        return x.transpose(0, 1) if swaps_axes else x

    def output_and_maps(self, given: Tensor, attention_mask: Tensor) -> tuple[Tensor, list[Tensor]]:
        for block in self.blocks:
            block.attention.steps = {}
        with torch.no_grad():
            output = self(given, attention_mask)
        return output, [block.attention.steps["softmax"] for block in self.blocks]
