"""Writes tests/fixtures/mistakes: one sharp encoder, and its attention under each mistake in the catalogue of causes."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from encoder_design import Design, Weights
from planted import Encoder

FOLDER = Path(__file__).parent.parent / "fixtures/mistakes"
DESIGN = Design(
    layers=2, hidden=32, vocabulary=12, activation="relu", positions="table", softmax_in_f32=True, fill=-1e9
)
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

# These need another design, or leave the scores with another constant than the page's steps show.
FURTHER_MISTAKES = {
    "mask-added": DESIGN,
    "mask-after-softmax": DESIGN,
    "causal-forgotten": replace(DESIGN, causal=True),
    "causal-off-by-one": replace(DESIGN, causal=True),
    "residual-normed": replace(DESIGN, norm="pre"),
}


def torch_encoder() -> nn.Module:
    """Holds the weights, under the names that PyTorch gives them."""
    embedding = nn.Embedding(DESIGN.vocabulary, DESIGN.width)
    layers = [
        nn.TransformerEncoderLayer(DESIGN.width, DESIGN.heads, DESIGN.hidden, batch_first=True)
        for _ in range(DESIGN.layers)
    ]
    return nn.ModuleDict({"embedding": embedding, "layers": nn.ModuleList(layers)}).eval().requires_grad_(False)


def by_role(state: Weights) -> Weights:
    modules = {"output": "self_attn.out_proj", "up": "linear1", "down": "linear2"}
    modules |= {"attention_norm": "norm1", "feed_forward_norm": "norm2"}
    angles = torch.arange(IDS.size(1))[:, None] / 10_000 ** (torch.arange(0, DESIGN.width, 2) / DESIGN.width)
    sinusoids = torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)
    weights = {"embedding.weight": state["embedding.weight"], "positions.weight": sinusoids}
    for layer in range(DESIGN.layers):
        for part in ["weight", "bias"]:
            stacked = state[f"layers.{layer}.self_attn.in_proj_{part}"]
            for role, rows in zip(["query", "key", "value"], stacked.chunk(3), strict=True):
                weights[f"{layer}.{role}.{part}"] = rows
            for role, module in modules.items():
                weights[f"{layer}.{role}.{part}"] = state[f"layers.{layer}.{module}.{part}"]
    return weights


def with_mistake(state: Weights, mistake: str, layer: int | None = None) -> Encoder:
    # With this fill, an item that has no padding is left with rows of NaN.
    design = replace(DESIGN, fill=-math.inf) if mistake == "mask-inverted" else FURTHER_MISTAKES.get(mistake, DESIGN)
    return Encoder(design, by_role(state)).plant(mistake, layer)


def maps_under(state: Weights, mistake: str, layer: int | None = None) -> Tensor:
    """[layers, batch, heads, queries, keys]"""
    _, maps = with_mistake(state, mistake, layer).output_and_maps(IDS, IDS != 0)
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
    encoder = torch_encoder()
    for name, parameter in encoder.named_parameters():
        if "norm" in name:
            parameter += 0.2 * torch.randn_like(parameter)
        elif "layers" in name:
            parameter.normal_(std=0.28)
    state = encoder.state_dict()
    save_file(state, FOLDER / "weights.safetensors")

    maps = {mistake: maps_under(state, mistake) for mistake in ["correct", *MISTAKES, *FURTHER_MISTAKES]}
    maps["no-scale-in-layer-1"] = maps_under(state, "no-scale", 1)
    maps["merge-no-transpose-in-layer-0"] = maps_under(state, "merge-no-transpose", 0)
    with torch.autocast("cpu", torch.bfloat16):
        maps["autocast"] = maps_under(state, "correct")
        maps["autocast-no-root"] = maps_under(state, "no-root")
    maps["largest-number"] = largest_number_picker()
    maps["growing-states"] = growing_states()
    for name, values in maps.items():
        np.save(FOLDER / f"{name}.npy", values.numpy())


if __name__ == "__main__":
    main()
