"""Writes tests/fixtures/mistakes: one sharp encoder, and its attention under each mistake in the catalogue of causes."""

import math
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

FOLDER = Path(__file__).parent.parent / "fixtures/mistakes"
WIDTH, HEADS, LAYERS, VOCABULARY = 24, 4, 2, 12
D_K = WIDTH // HEADS
# Items 0 and 2 are equal and repeat a token, which is what the position mistakes need to show. 0 is padding.
IDS = torch.tensor([[3, 5, 7, 3, 9, 2, 4], [6, 1, 8, 2, 0, 0, 0], [3, 5, 7, 3, 9, 2, 4]])
MISTAKES = [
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
    "no-positions",
    "positions-over-batch",
    "no-residual",
    "residual-source",
    "no-norm",
    "norm-over-tokens",
    "layers-not-chained",
    "nan-input",
]


def sinusoids(count: int) -> Tensor:
    angles = torch.arange(count)[:, None] / 10_000 ** (torch.arange(0, WIDTH, 2) / WIDTH)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)


def mask_scores(scores: Tensor, mistake: str) -> Tensor:
    batch, tokens = IDS.shape
    keys = (IDS == 0)[:, None, None, :]
    queries = (IDS == 0)[:, None, :, None]
    match mistake:
        case "mask-forgotten":
            return scores
        case "mask-inverted":
            return scores.masked_fill(~keys, -math.inf)
        case "mask-on-queries":
            return scores.masked_fill(queries, -1e9)
        case "masked-row":
            return scores.masked_fill(keys | queries, -math.inf)
        case "mask-tiled":
            return scores.masked_fill(keys[:, 0].repeat(HEADS, 1, 1).view(batch, HEADS, 1, tokens), -1e9)
        case "mask-fill-zero":
            return scores.masked_fill(keys, -1e-9)
        case "causal-flipped":
            return scores.masked_fill(keys | (torch.ones(tokens, tokens).triu() == 0), -math.inf).nan_to_num(
                neginf=-1e9
            )
    return scores.masked_fill(keys, -1e9)


def attend(layer: nn.TransformerEncoderLayer, x: Tensor, mistake: str) -> tuple[Tensor, Tensor]:
    batch, tokens, _ = x.shape
    attention = layer.self_attn
    parts = nn.functional.linear(x, attention.in_proj_weight, attention.in_proj_bias).chunk(3, -1)
    if mistake == "no-transpose":
        q, k, v = (part.reshape(batch, HEADS, tokens, D_K) for part in parts)
    else:
        q, k, v = (part.view(batch, tokens, HEADS, D_K).transpose(1, 2) for part in parts)
    if mistake == "keys-values-swapped":
        k, v = v, k
    k = k.reshape(batch, HEADS, D_K, tokens) if mistake == "key-reshaped" else k.transpose(-2, -1)
    divisor = {"no-scale": 1, "scale-d-model": math.sqrt(WIDTH), "no-root": D_K}.get(mistake, math.sqrt(D_K))
    scores = mask_scores(q @ k / divisor, mistake).float()

    weights = scores.softmax({"softmax-over-heads": 1, "softmax-over-queries": -2}.get(mistake, -1))
    if mistake == "softmax-twice":
        weights = weights.softmax(-1)
    heads = weights @ v
    if mistake != "merge-no-transpose":
        heads = heads.transpose(1, 2)
    return attention.out_proj(heads.reshape(batch, tokens, WIDTH)), weights


def normalise(norm: nn.LayerNorm, x: Tensor, mistake: str) -> Tensor:
    if mistake == "no-norm":
        return x
    if mistake == "norm-over-tokens":
        variance = x.var(1, keepdim=True, unbiased=False)
        return (x - x.mean(1, keepdim=True)) / (variance + norm.eps).sqrt() * norm.weight + norm.bias
    return norm(x)


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, HEADS, 32, batch_first=True) for _ in range(LAYERS)
        )

    def embed(self, mistake: str) -> Tensor:
        batch, tokens = IDS.shape
        x = self.embedding(IDS)
        if mistake == "positions-over-batch":
            return x + sinusoids(batch)[:, None, :]
        if mistake != "no-positions":
            x = x + sinusoids(tokens)
        if mistake == "nan-input":
            x[0, -1, 0] = math.nan
        return x

    def forward(self, mistake: str = "", only_layer: int | None = None) -> Tensor:
        """[layers, batch, heads, queries, keys]"""
        embeddings = x = self.embed(mistake)
        maps = []
        for index, layer in enumerate(self.layers):
            assert isinstance(layer, nn.TransformerEncoderLayer)
            here = mistake if only_layer in (None, index) else ""
            if here == "layers-not-chained":
                x = embeddings
            attended, weights = attend(layer, x, here)
            maps.append(weights)
            kept = 0 if here == "no-residual" else 1
            h = normalise(layer.norm1, kept * x + attended, here)
            skipping = x if here == "residual-source" else h
            x = normalise(layer.norm2, kept * skipping + layer.linear2(layer.linear1(h).relu()), here)
        return torch.stack(maps)


def largest_number_picker() -> Tensor:
    """The attention of one layer that was trained to give the largest of 10 numbers at every position."""
    embedding = nn.Embedding(50, 32)
    layer = nn.TransformerEncoderLayer(32, 2, 64, dropout=0, batch_first=True)
    readout = nn.Linear(32, 50)
    optimizer = torch.optim.Adam(nn.ModuleList([embedding, layer, readout]).parameters(), 3e-3)
    for _ in range(3000):
        ids = torch.randint(50, (64, 10))
        answers = ids.max(1, keepdim=True).values.expand(-1, 10)
        loss = nn.functional.cross_entropy(readout(layer(embedding(ids))).flatten(0, 1), answers.flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    x = embedding(torch.stack([torch.randperm(50)[:10] for _ in range(4)]))
    return layer.self_attn(x, x, x, average_attn_weights=False)[1][None].detach()


def growing_states() -> Tensor:
    """The attention of six untrained layers with no LayerNorm."""
    x = torch.randn(1, 12, 32) * 0.7
    maps = []
    for _ in range(6):
        attention = nn.MultiheadAttention(32, 4, batch_first=True)
        nn.init.normal_(attention.in_proj_weight, std=32**-0.5)
        attended, weights = attention(x, x, x, average_attn_weights=False)
        maps.append(weights)
        x = x + attended
        x = x + (x @ torch.randn(32, 64) / 32**0.5).relu() @ torch.randn(64, 32) / 32**0.5
    return torch.stack(maps).detach()


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    torch.manual_seed(3)
    encoder = Encoder().eval().requires_grad_(False)
    for name, parameter in encoder.named_parameters():
        if "norm" in name:
            parameter += 0.2 * torch.randn_like(parameter)
        elif "layers" in name:
            parameter.normal_(std=0.28)
    save_file(encoder.state_dict(), FOLDER / "weights.safetensors")

    maps = {mistake: encoder(mistake) for mistake in ["correct", *MISTAKES]}
    maps["no-scale-in-layer-1"] = encoder("no-scale", 1)
    maps["merge-no-transpose-in-layer-0"] = encoder("merge-no-transpose", 0)
    with torch.autocast("cpu", torch.bfloat16):
        maps["autocast"] = encoder()
        maps["autocast-no-root"] = encoder("no-root")
    maps["largest-number"] = largest_number_picker()
    maps["growing-states"] = growing_states()
    for name, values in maps.items():
        np.save(FOLDER / f"{name}.npy", values.numpy())


if __name__ == "__main__":
    main()
