"""The encoder in plain PyTorch, written from the papers' definitions with a dense mask for every pattern.

It shares only the parameters' names with the Rust code, and leaves every gradient to autograd.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Config = dict[str, Any]


@dataclass
class Batch:
    ids: Tensor
    lengths: list[int]
    # The class that each position should predict, or -1.
    answers: Tensor
    patches: Tensor | None = None


def sinusoids(count: int, width: int, base: float = 10000, stretch: float = 1) -> Tensor:
    position = stretch * torch.arange(count, dtype=torch.float64)[:, None]
    angle = position / base ** (torch.arange(0, width, 2, dtype=torch.float64) / width)
    return torch.stack([angle.sin(), angle.cos()], dim=-1).flatten(1)[:, :width]


def rotated(x: Tensor, base: float, neighbours: bool) -> Tensor:
    """Each pair of dimensions is a complex number, and is multiplied by e^(i·angle)."""
    tokens, width = x.shape[-2:]
    waves = sinusoids(tokens, width, base)
    turns = torch.complex(waves[:, 1::2], waves[:, ::2])
    if neighbours:
        return torch.view_as_real(torch.complex(x[..., ::2], x[..., 1::2]) * turns).flatten(-2)
    turned = torch.complex(*x.chunk(2, dim=-1)) * turns
    return torch.cat([turned.real, turned.imag], dim=-1)


def near(tokens: int, radius: int, side: int | None) -> Tensor:
    """Over a picture: a square of patches, a window of words, and a class token that joins everything."""
    index = torch.arange(tokens)
    window = (index[:, None] - index).abs() <= radius
    if side is None:
        return window
    cells = torch.cartesian_prod(torch.arange(side), torch.arange(side))
    text = 1 + side * side
    mask = torch.zeros_like(window)
    mask[1:text, 1:text] = (cells[:, None] - cells).abs().amax(-1) <= radius
    mask[text:, text:] = window[text:, text:]
    mask[0, :] = mask[:, 0] = True
    return mask


def hashed(vectors: Tensor, rotations: Tensor, chunk: int) -> Tensor:
    """Reformer's equations 4 to 6: the union over rounds of the same bucket, in the same sorted chunk or the last."""
    tokens = len(vectors)
    mask = torch.zeros(tokens, tokens, dtype=torch.bool)
    for rotation in rotations:
        rotated = vectors @ rotation
        bucket = torch.cat([rotated, -rotated], dim=-1).argmax(-1)
        chunks = (bucket * tokens + torch.arange(tokens)).argsort().argsort() // chunk
        behind = chunks[:, None] - chunks
        mask |= (bucket[:, None] == bucket) & (behind >= 0) & (behind <= 1)
    return mask


@dataclass
class Encoder:
    """Each parameter is drawn when it is first used, large enough that attention is far from uniform."""

    config: Config
    # [layers, heads, rounds, d_k, buckets / 2]
    rotations: Tensor | None = None
    sharpness: float = 2.0
    parameters: dict[str, Tensor] = field(default_factory=dict)
    maps: list[Tensor] = field(default_factory=list)

    def parameter(self, name: str, *shape: int, sigma: float = 1.0, mean: float = 0.0) -> Tensor:
        if name not in self.parameters:
            # Drawn in f32, so that the fixture holds exactly the values that are used here in f64.
            self.parameters[name] = (mean + sigma * torch.randn(shape)).double().requires_grad_()
        return self.parameters[name]

    def linear(self, name: str, x: Tensor, outputs: int, gain: float = 1.0, bias: bool = True) -> Tensor:
        weight = self.parameter(f"{name}.weight", outputs, x.shape[-1], sigma=gain / math.sqrt(x.shape[-1]))
        return functional.linear(x, weight, self.parameter(f"{name}.bias", outputs, sigma=0.2) if bias else None)

    def norm(self, name: str, x: Tensor) -> Tensor:
        width, eps = x.shape[-1], self.config["eps"]
        gain = self.parameter(f"{name}.weight", width, sigma=0.2, mean=1.0)
        is_unbiased = self.config["extras"].get("unbiased", {}).get("norms")
        shift = torch.zeros_like(gain) if is_unbiased else self.parameter(f"{name}.bias", width, sigma=0.2)
        if self.config.get("normStyle") == "rms":
            return functional.rms_norm(x, [width], gain, eps) + shift
        if self.config.get("normStyle") == "annotated":
            return gain * (x - x.mean(-1, keepdim=True)) / x.std(-1, keepdim=True).add(eps) + shift
        return functional.layer_norm(x, [width], gain, shift, eps)

    def side(self) -> int | None:
        image = self.config["extras"].get("image")
        return image["size"] // image["patch"] if image else None

    def embed_text(self, ids: Tensor) -> Tensor:
        config, width = self.config, self.config["dModel"]
        x = self.parameter("tokens.embedding", config["vocabSize"], width, sigma=width**-0.5)[ids]
        if config.get("scaleEmbedding", True):
            x = x * math.sqrt(width)
        positions = config.get("positions", "sinusoidal")
        if positions == "learned":
            x = x + self.parameter("tokens.positions", config["maxTokens"], width)[: ids.shape[1]]
        elif positions == "sinusoidal":
            x = x + sinusoids(ids.shape[1], width)
        if config["extras"].get("tokenTypes"):
            second_half = (torch.arange(ids.shape[1]) >= ids.shape[1] // 2).long()
            x = x + self.parameter("tokens.types", config["extras"]["tokenTypes"], width)[second_half]
        return self.norm("tokens.norm", x) if config["extras"].get("embeddingNorm") else x

    def embed_picture(self, patches: Tensor, side: int) -> Tensor:
        width = self.config["dModel"]
        first = self.parameter("image.class", 1, width).expand(len(patches), 1, width)
        x = torch.cat([first, self.linear("image.projection", patches.double(), width)], dim=1)
        if self.config.get("positions") == "learned":
            return x + self.parameter("image.positions", 1 + side * side, width)
        rows = sinusoids(side, width // 2, 2 * side, 2).repeat_interleave(side, dim=0)
        cols = sinusoids(side, width - width // 2, 2 * side, 2).repeat(side, 1)
        return x + functional.pad(torch.cat([rows, cols], dim=1), (0, 0, 1, 0))

    def embed(self, batch: Batch) -> Tensor:
        text, side = self.embed_text(batch.ids), self.side()
        if batch.patches is None or side is None:
            return text
        modalities = self.parameter("modalities", 3, self.config["dModel"], sigma=0.5)
        return torch.cat([self.embed_picture(batch.patches, side) + modalities[1], text + modalities[0]], dim=1)

    def allowed(self, layer: int, q: Tensor, real: Tensor) -> Tensor:
        """[items, heads, queries, keys]"""
        pattern = self.config.get("attention", {"kind": "full"})
        items, heads, tokens, _ = q.shape
        index = torch.arange(tokens)
        distance = index[:, None] - index
        mask = real[:, None, None, :].repeat(1, heads, tokens, 1)
        if self.config.get("causal"):
            mask &= distance >= 0
        if pattern["kind"] in ("local", "global-local"):
            is_global = torch.isin(index, torch.tensor(pattern.get("global", [])))
            mask &= near(tokens, pattern["radius"], self.side()) | is_global | is_global[:, None]
        elif pattern["kind"] == "strided":
            mask &= (distance.abs() < pattern["stride"]) | (distance % pattern["stride"] == 0)
        elif pattern["kind"] == "lsh":
            assert self.rotations is not None
            for item in range(items):
                length = int(real[item].sum())
                for head in range(heads):
                    together = hashed(q[item, head, :length], self.rotations[layer, head], pattern["chunk"])
                    mask[item, head, :length, :length] &= together
            mask &= distance != 0
            mask |= (distance == 0) & ~mask.any(-1, keepdim=True)
        return mask

    def attention(self, layer: int, x: Tensor, real: Tensor) -> Tensor:
        config, name, width = self.config, f"layers.{layer}.attention", x.shape[-1]
        pattern, bias = config.get("attention", {"kind": "full"}), config.get("attentionBias", True)

        head_width = config.get("headWidth", width // config["heads"])
        positions = config.get("positions", "")

        def project(part: str, gain: float) -> Tensor:
            heads = config["heads"] if part == "query" else config["extras"].get("keyHeads", config["heads"])
            projected = self.linear(f"{name}.{part}", x, heads * head_width, gain, bias)
            projected = projected.reshape(*x.shape[:2], heads, -1).transpose(1, 2)
            if part != "value" and config["extras"].get("headNorms"):
                projected = self.norm(f"{name}.{part}_norm", projected)
            if part != "value" and positions.startswith("rotary"):
                projected = rotated(projected, config.get("rotaryBase", 10000), positions == "rotary-pairs")
            return projected.repeat_interleave(config["heads"] // heads, dim=1)

        def to_slots(part: str, values: Tensor) -> Tensor:
            slots = self.parameter(f"{name}.{part}_slots", pattern["maxTokens"], pattern["k"], sigma=0.3)
            return slots[: x.shape[1]].T @ (values * real[:, None, :, None])

        q, v = project("query", self.sharpness), project("value", 1.0)
        k = functional.normalize(q, dim=-1) if pattern["kind"] == "lsh" else project("key", 1.0)
        if pattern["kind"] == "linformer":
            k, v = to_slots("key", k), to_slots("value", v)
        scores = q @ k.transpose(-1, -2) / math.sqrt(q.shape[-1])
        if pattern["kind"] != "linformer":
            # Finite, so that a padding query with no key gives no NaN. Nothing reads its row.
            scores = scores.masked_fill(~self.allowed(layer, q.detach(), real), -1e30)
        self.maps.append(scores.softmax(-1))
        return self.linear(f"{name}.output", (self.maps[-1] @ v).transpose(1, 2).flatten(2), width, bias=bias)

    def feed_forward(self, layer: int, x: Tensor) -> Tensor:
        name, activation = f"layers.{layer}.feed_forward", self.config.get("activation", "relu")
        is_gated = self.config["extras"].get("gated")
        hidden = self.linear(f"{name}.gate" if is_gated else f"{name}.up", x, self.config["dFf"])
        if activation == "relu":
            hidden = hidden.relu()
        elif activation == "silu":
            hidden = functional.silu(hidden)
        else:
            hidden = functional.gelu(hidden, approximate="tanh" if activation == "gelu-tanh" else "none")
        if is_gated:
            hidden = hidden * self.linear(f"{name}.up", x, self.config["dFf"])
        return self.linear(f"{name}.down", hidden, x.shape[-1])

    def forward(self, batch: Batch) -> Tensor:
        config, x = self.config, self.embed(batch)
        real = torch.arange(x.shape[1]) < torch.tensor(batch.lengths)[:, None]
        order = config.get("norm", "post")
        alpha = (2 * config["layers"]) ** 0.25 if config.get("residualScale") == "deepnorm" else 1.0
        self.maps = []
        for layer in range(config["layers"]):
            for part in ("attention", "feed_forward"):
                norm = f"layers.{layer}.{part}_norm"
                inner = self.norm(norm, x) if order == "pre" else x
                branch = self.attention(layer, inner, real) if part == "attention" else self.feed_forward(layer, inner)
                if config["extras"].get("layerScale"):
                    branch = branch * self.parameter(f"layers.{layer}.{part}_scale.weight", x.shape[-1])
                x = alpha * x + branch
                x = self.norm(norm, x) if order == "post" else x
        return self.norm("final_norm", x) if config.get("finalNorm") else x

    def loss(self, output: Tensor, batch: Batch) -> Tensor:
        scores = self.linear("readout", output, self.config["vocabSize"])
        return functional.cross_entropy(scores.flatten(0, 1), batch.answers.flatten(), ignore_index=-1)
