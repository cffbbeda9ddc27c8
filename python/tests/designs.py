"""Correct models, written in the ways that people write them. Each comes with the arguments to call it with."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from planted import sinusoids
from planting import VOCABULARY, batch

WIDTH, HEADS, D_K = 24, 4, 6

Case = tuple[Callable[..., Any], tuple[Any, ...]]
Attend = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]


def split(x: Tensor) -> Tensor:
    return x.unflatten(-1, (HEADS, D_K)).transpose(1, 2)


def join(heads: Tensor) -> Tensor:
    return heads.transpose(1, 2).flatten(2)


def masked_scores(q: Tensor, k: Tensor, padding: Tensor) -> Tensor:
    return (split(q) @ split(k).mT / math.sqrt(D_K)).masked_fill(padding[:, None, None], -math.inf)


def textbook(q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
    return join(masked_scores(q, k, padding).softmax(-1) @ split(v))


def by_exponentials(q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
    scores = masked_scores(q, k, padding)
    exponentials = (scores - scores.amax(-1, keepdim=True)).exp()
    return join(exponentials / exponentials.sum(-1, keepdim=True) @ split(v))


def in_place(q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
    scores = torch.matmul(split(q), split(k).permute(0, 1, 3, 2))
    scores /= torch.sqrt(torch.tensor([float(D_K)]))
    scores[padding[:, None, None].expand_as(scores)] = -1e9
    return join(torch.softmax(scores, dim=3).matmul(split(v)))


def heads_last(q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
    q, k, v = (x.transpose(0, 1).unflatten(-1, (HEADS, D_K)) for x in (q, k, v))
    scores = torch.einsum("ibhd,jbhd->ijbh", [q * D_K**-0.25, k * D_K**-0.25])
    weights = scores.masked_fill(padding.T[None, :, :, None], -math.inf).softmax(1)
    return torch.einsum("ijbh,jbhd->bihd", weights, v).flatten(2)


def heads_in_batch(q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
    q, k, v = (split(x).flatten(0, 1) for x in (q, k, v))
    added = torch.where(padding, -1e9, 0.0).repeat_interleave(HEADS, 0)[:, None]
    weights = torch.baddbmm(added, q, k.mT, alpha=D_K**-0.5).softmax(-1)
    return join(torch.bmm(weights, v).unflatten(0, (-1, HEADS)))


def heads_before_batch(q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
    q, k, v = (torch.cat(x.chunk(HEADS, -1)) for x in (q, k, v))
    scores = torch.bmm(q, k.mT).mul(D_K**-0.5).masked_fill(padding.repeat(HEADS, 1)[:, None], -math.inf)
    return torch.cat(torch.bmm(scores.softmax(-1), v).chunk(HEADS), -1)


def head_by_head(q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
    joined = torch.zeros_like(v)
    for start in range(0, WIDTH, D_K):
        own = slice(start, start + D_K)
        scores = torch.einsum("...qd,...kd->...qk", q[..., own], k[..., own]) / D_K**0.5
        joined[..., own] = scores.masked_fill(padding[:, None], -math.inf).softmax(-1) @ v[..., own]
    return joined


def keys_first(q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
    scores = (split(k) @ split(q).mT / math.sqrt(D_K)).masked_fill(padding[:, None, :, None], -math.inf)
    return join((split(v).mT @ scores.softmax(-2)).mT)


def fused(q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
    return join(nn.functional.scaled_dot_product_attention(split(q), split(k), split(v), ~padding[:, None, None]))


# All of these compute the same maps.
STYLES: list[Attend] = [
    textbook,
    by_exponentials,
    in_place,
    heads_last,
    heads_in_batch,
    heads_before_batch,
    head_by_head,
    keys_first,
    fused,
]


def cosine(q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
    q, k = (nn.functional.normalize(split(x), dim=-1) for x in (q, k))
    return join((q @ k.mT * 5).masked_fill(padding[:, None, None], -math.inf).softmax(-1) @ split(v))


def smoothed_keys(q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
    k = k.masked_fill(padding[..., None], 0)
    return textbook(q, nn.functional.avg_pool1d(k.mT, 3, 1, 1).mT, v, padding)


def shared_key_heads(q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
    allowed = ~padding[:, None, None]
    k, v = split(k)[:, :2], split(v)[:, :2]
    return join(nn.functional.scaled_dot_product_attention(split(q), k, v, allowed, enable_gqa=True))


class Stack(nn.Module):
    """Two layers with no module of their own, and a classifier. It makes its mask from the ids."""

    def __init__(self, attend: Attend = textbook, masks_pooling: bool = True) -> None:
        super().__init__()
        self.attend = attend
        self.masks_pooling = masks_pooling
        self.table = nn.Parameter(torch.randn(VOCABULARY, WIDTH))
        self.linears = nn.ModuleList(nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(6)) for _ in range(2))
        self.classifier = nn.Linear(WIDTH, 5)

    def forward(self, ids: Tensor) -> Tensor:
        padding = ids == 0
        x = self.table[ids] + sinusoids(ids.shape[1], WIDTH)
        for query, key, value, out, up, down in self.linears:
            x = by_hand_norm(x + out(self.attend(query(x), key(x), value(x), padding)))
            x = by_hand_norm(x + down(up(x).relu()))
        if self.masks_pooling:
            x = x.masked_fill(padding[..., None], 0)
        return self.classifier(x.mean(1)).softmax(-1)


def by_hand_norm(x: Tensor) -> Tensor:
    centred = x - x.mean(-1, keepdim=True)
    return centred / (centred.pow(2).mean(-1, keepdim=True) + 1e-5).sqrt()


class Head(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.ModuleList(nn.Linear(WIDTH, D_K, bias=False) for _ in range(3))

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (linear(x) for linear in self.qkv)
        later = torch.ones(x.shape[1], x.shape[1]).tril() == 0
        return (q @ k.mT * D_K**-0.5).masked_fill(later, -math.inf).softmax(-1) @ v


class BlockOfHeads(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.heads = nn.ModuleList(Head() for _ in range(HEADS))
        self.out = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(nn.RMSNorm(WIDTH), nn.Linear(WIDTH, 32), nn.SiLU(), nn.Linear(32, WIDTH))
        self.norm = nn.RMSNorm(WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.out(torch.cat([head(self.norm(x)) for head in self.heads], -1))
        return x + self.mlp(x)


class Embedded(nn.Module):
    """Puts embeddings and a table of positions before a model."""

    def __init__(self, body: nn.Module, token_axis: int = 1, table_size: float = 1.0) -> None:
        super().__init__()
        self.body = body
        self.token_axis = token_axis
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Parameter(table_size * torch.randn(32, WIDTH))

    def forward(self, ids: Tensor, *others: Any) -> Tensor:
        positions = self.positions[: ids.shape[self.token_axis]].unsqueeze(1 - self.token_axis)
        return self.body(self.embedding(ids) + positions, *others)


def torch_encoder(batch_first: bool = True, **options: Any) -> nn.TransformerEncoder:
    layer = nn.TransformerEncoderLayer(WIDTH, HEADS, 32, batch_first=batch_first, **options)
    encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=batch_first and not options)
    for parameter in encoder.parameters():
        if parameter.ndim > 1:
            nn.init.xavier_uniform_(parameter)
    return encoder.eval()


class WithConvolution(nn.Module):
    """Mixes tokens outside attention too, as a Conformer does, and starts with its attention switched off."""

    def __init__(self) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(WIDTH, HEADS, batch_first=True)
        self.gain = nn.Parameter(torch.zeros(()))
        self.convolution = nn.Sequential(nn.Conv1d(WIDTH, WIDTH, 3, padding=1), nn.BatchNorm1d(WIDTH), nn.SiLU())
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.gain * self.attention(x, x, x)[0]
        return self.norm(x + self.convolution(x.mT).mT)


def correct_cases() -> dict[str, Case]:
    ids, mask = batch()
    padding = mask == 0
    vectors = torch.randn(3, 11, WIDTH)
    later = nn.Transformer.generate_square_subsequent_mask(5)
    seq2seq = nn.Transformer(WIDTH, HEADS, 2, 2, 32, batch_first=True).eval()
    tower = torch_encoder()
    cases: dict[str, Case] = {
        "a module for each head": (Embedded(nn.Sequential(BlockOfHeads(), BlockOfHeads())), (ids,)),
        "PyTorch's encoder": (Embedded(torch_encoder()), (ids, None, padding)),
        "PyTorch's Pre-LN encoder": (torch_encoder(norm_first=True), (vectors, None, padding)),
        "tokens first": (Embedded(torch_encoder(False), token_axis=0), (ids.T, None, padding)),
        "tokens first, under a causal mask": (torch_encoder(False), (torch.randn(5, 32, WIDTH), later)),
        "as many items as heads": (Stack(heads_before_batch), (batch((9, 5, 6, 9))[0],)),
        "no batch": (torch_encoder(), (vectors[0],)),
        "one item": (Embedded(torch_encoder()), (ids[:1],)),
        "one token": (Embedded(torch_encoder()), (ids[:, :1],)),
        "positions that start at zero": (Embedded(torch_encoder(), table_size=0), (ids,)),
        "attention alone": (nn.MultiheadAttention(WIDTH, HEADS, batch_first=True), (vectors, vectors, vectors)),
        "an encoder-decoder": (seq2seq, (vectors, torch.randn(3, 5, WIDTH), None, later)),
        "convolutions": (nn.Sequential(WithConvolution(), WithConvolution()), (vectors,)),
        "two towers": (lambda a, b: (tower(a), tower(b))[::-1], (vectors, vectors + 1)),
        "a loss": (lambda x: tower(x).square().mean(), (vectors,)),
        "no arguments": (lambda: tower(vectors), ()),
    }
    for attend in [*STYLES, cosine, smoothed_keys, shared_key_heads]:
        cases[attend.__name__] = (Stack(attend), (ids,))
    return cases
