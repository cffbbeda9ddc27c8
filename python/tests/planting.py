"""Which mistakes the tests plant in which designs of the encoder in tests/reference/planted.py, and what they run it on."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from encoder_design import Design
from planted import Encoder

VOCABULARY = Design.vocabulary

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
    "mask-added",
    "mask-after-softmax",
    "causal-forgotten",
    "causal-off-by-one",
    "causal-flipped",
]
IN_BLOCK = [
    "no-residual",
    "residual-source",
    "residual-normed",
    "no-norm",
    "norm-over-tokens",
    "layers-not-chained",
    "dropout-on",
]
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
    "mask-after-softmax",
]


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
    if not design.causal and mistake in ("causal-forgotten", "causal-off-by-one"):
        return False
    if design.norm != "pre" and mistake == "residual-normed":
        return False
    return mistake != "positions-over-batch" or design.adds_positions
