"""A hand-written encoder with a switch for each mistake, and for each correct design that could be taken for one."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

VOCABULARY = 40

IN_ATTENTION = [
    "no-scale",
    "scale-d-model",
    "no-root",
    "no-transpose",
    "merge-no-transpose",
    "key-reshaped",
    "keys-values-swapped",
    "softmax-over-heads",
    "softmax-over-queries",
    "softmax-twice",
    "mask-forgotten",
    "mask-inverted",
    "mask-on-queries",
    "masked-row",
    "mask-tiled",
    "mask-fill-zero",
    "causal-flipped",
]
IN_BLOCK = ["no-residual", "residual-source", "no-norm", "norm-over-tokens", "layers-not-chained", "dropout-on"]
IN_INPUT = ["no-positions", "positions-over-batch", "batch-first", "nan-input"]
MISTAKES = IN_ATTENTION + IN_BLOCK + IN_INPUT
# The fused kernel does these steps itself, and gives zeros for a row with no key.
BY_HAND_ONLY = [
    "key-reshaped",
    "softmax-over-heads",
    "softmax-over-queries",
    "softmax-twice",
    "mask-fill-zero",
    "masked-row",
]


@dataclass(frozen=True)
class Design:
    width: int = 24
    heads: int = 4
    layers: int = 3
    product: str = "matmul"
    """Or "einsum", or "fused"."""
    positions: str = "sinusoids"
    """Or "table", "rotary" or "bias"."""
    pre_norm: bool = False
    causal: bool = False


def sinusoids(count: int, width: int) -> Tensor:
    angles = torch.arange(count)[:, None] / 10_000 ** (torch.arange(0, width, 2) / width)
    return torch.cat([angles.sin(), angles.cos()], -1)


def rotated(x: Tensor) -> Tensor:
    sin, cos = sinusoids(*x.shape[-2:]).to(x).chunk(2, -1)
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


class Attention(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design = design
        self.mistake = ""
        self.has_positions = True
        self.qkv = nn.Linear(design.width, 3 * design.width)
        self.out = nn.Linear(design.width, design.width)
        self.bias = nn.Embedding(128, design.heads)
        self.maps: list[Tensor] | None = None

    def split(self, x: Tensor) -> Tensor:
        batch, tokens, _ = x.shape
        if self.mistake == "no-transpose":
            return x.reshape(batch, self.design.heads, tokens, -1)  # no-transpose
        return x.view(batch, tokens, self.design.heads, -1).transpose(1, 2)

    def hidden_cells(self, padding: Tensor) -> Tensor:
        batch, tokens = padding.shape
        keys = padding[:, None, None, :]
        queries = padding[:, None, :, None]
        hidden = {
            "mask-forgotten": keys & False,
            "mask-inverted": ~keys,
            "mask-on-queries": queries,
            "masked-row": keys | queries,
            "mask-tiled": padding.repeat(self.design.heads, 1).view(batch, -1, 1, tokens),
        }.get(self.mistake, keys)
        later = torch.ones(tokens, tokens, dtype=torch.bool).triu(1)
        if self.mistake == "causal-flipped":
            return hidden | later.T
        return hidden | (later & self.design.causal)

    def forward(self, x: Tensor, padding: Tensor) -> Tensor:
        design = self.design
        batch, tokens, width = x.shape
        d_k = width // design.heads
        q, k, v = map(self.split, self.qkv(x).chunk(3, -1))
        if self.mistake == "keys-values-swapped":
            k, v = v, k
        if design.positions == "rotary" and self.has_positions:
            q, k = rotated(q), rotated(k)
        bias = torch.zeros(tokens, tokens, dtype=x.dtype)
        if design.positions == "bias" and self.has_positions:
            bias = self.bias(torch.arange(tokens) - torch.arange(tokens)[:, None] + 64).permute(2, 0, 1)
        divisor = {"no-scale": 1, "scale-d-model": math.sqrt(width), "no-root": d_k}.get(self.mistake, math.sqrt(d_k))
        fill = {"mask-fill-zero": -1e-9, "masked-row": -math.inf}.get(self.mistake, torch.finfo(x.dtype).min)
        hidden = self.hidden_cells(padding)

        if design.product == "fused":
            added = torch.where(hidden, fill, bias)
            heads = functional.scaled_dot_product_attention(q, k, v, added, scale=1 / divisor)
        else:
            if self.mistake == "key-reshaped":
                scores = q @ k.reshape(batch, design.heads, d_k, tokens) / divisor  # key-reshaped
            elif design.product == "einsum":
                scores = torch.einsum("bhqd,bhkd->bhqk", q / divisor, k)
            else:
                scores = q @ k.transpose(-2, -1) / divisor  # no-scale scale-d-model no-root
            scores = (scores + bias).masked_fill(hidden, fill)  # mask-inverted mask-on-queries mask-fill-zero
            axis = {"softmax-over-heads": 1, "softmax-over-queries": -2}.get(self.mistake, -1)
            weights = scores.softmax(axis)  # softmax-over-heads softmax-over-queries
            if self.mistake == "softmax-twice":
                weights = weights.softmax(-1)  # softmax-twice
            heads = torch.einsum("bhqk,bhkd->bhqd", weights, v) if design.product == "einsum" else weights @ v
            if self.maps is not None:
                self.maps.append(weights)
        if self.mistake != "merge-no-transpose":
            heads = heads.transpose(1, 2)
        return self.out(heads.reshape(batch, tokens, width))  # merge-no-transpose


class Block(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design = design
        self.attention = Attention(design)
        width = design.width
        self.feed_forward = nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width))
        self.norms = nn.ModuleList([nn.LayerNorm(width), nn.LayerNorm(width)])

    def norm(self, index: int, x: Tensor) -> Tensor:
        if self.attention.mistake == "no-norm":
            return x
        if self.attention.mistake == "norm-over-tokens":
            return (x - x.mean(1, keepdim=True)) / (x.std(1, keepdim=True) + 1e-5)  # norm-over-tokens
        return self.norms[index](x)

    def forward(self, x: Tensor, padding: Tensor) -> Tensor:
        mistake = self.attention.mistake
        pre_norm = self.design.pre_norm
        h = self.attention(self.norm(0, x) if pre_norm else x, padding)
        h = functional.dropout(h, 0.1, training=mistake == "dropout-on")  # dropout-on
        if mistake != "no-residual":
            h = x + h
        if not pre_norm:
            h = self.norm(0, h)
        y = self.feed_forward(self.norm(1, h) if pre_norm else h)
        if mistake not in ("no-residual", "no-second-residual"):
            y = y + (x if mistake == "residual-source" else h)
        return y if pre_norm else self.norm(1, y)


class Encoder(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design = design
        self.mistake = ""
        self.embedding = nn.Embedding(VOCABULARY, design.width)
        self.table = nn.Embedding(64, design.width)
        self.blocks = nn.ModuleList(Block(design) for _ in range(design.layers))
        self.eval()

    def plant(self, mistake: str, layer: int | None = None) -> Encoder:
        self.mistake = mistake
        for index, block in enumerate(self.blocks):
            block.attention.mistake = mistake if layer in (None, index) else ""
            block.attention.has_positions = mistake != "no-positions"
        return self

    def embed(self, ids: Tensor) -> Tensor:
        x = self.embedding(ids)
        if self.mistake == "nan-input":
            x[0, -1, 0] = math.nan
        if self.mistake == "no-positions" or self.design.positions in ("rotary", "bias"):
            return x
        table = self.table.weight if self.design.positions == "table" else sinusoids(64, self.design.width).to(x)
        return x + (table[: len(x), None] if self.mistake == "positions-over-batch" else table[: x.shape[1]])

    def forward(self, x: Tensor, attention_mask: Tensor | None = None) -> Tensor:
        padding = torch.zeros(x.shape[:2], dtype=torch.bool) if attention_mask is None else attention_mask == 0
        embeddings = x if x.is_floating_point() else self.embed(x)
        if self.mistake == "batch-first":
            embeddings, padding = embeddings.transpose(0, 1), padding.T
        x = embeddings
        for block in self.blocks:
            x = block(embeddings if block.attention.mistake == "layers-not-chained" else x, padding)
        return x.transpose(0, 1) if self.mistake == "batch-first" else x


def batch(lengths: tuple[int, ...] = (11, 7, 8)) -> tuple[Tensor, Tensor]:
    """Ids, and their attention mask."""
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    return torch.randint(1, VOCABULARY, mask.shape) * mask, mask.long()


def train(model: Encoder, steps: int = 150) -> Encoder:
    """Teaches it to give each token's predecessor."""
    readout = nn.Linear(model.design.width, VOCABULARY)
    optimizer = torch.optim.Adam([*model.parameters(), *readout.parameters()], 5e-3)
    for _ in range(steps):
        ids = torch.randint(1, VOCABULARY, (16, 11))
        loss = functional.cross_entropy(readout(model(ids))[:, 1:].mT, ids[:, :-1])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return model


def can_plant(mistake: str, design: Design) -> bool:
    if design.product == "fused" and mistake in BY_HAND_ONLY:
        return False
    if design.heads == 1 and mistake in ("no-transpose", "merge-no-transpose", "scale-d-model", "mask-tiled"):
        return False
    if design.layers == 1 and mistake == "layers-not-chained":
        return False
    # Under a causal mask, real tokens never reach the padding behind them.
    if design.causal and mistake in ("mask-forgotten", "mask-on-queries"):
        return False
    return mistake != "positions-over-batch" or design.positions in ("sinusoids", "table")
