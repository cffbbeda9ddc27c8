"""Writes tests/fixtures/tables: a correct encoder with right and wrong tables of positions among its weights."""

import math

import torch
from torch import Tensor, nn

from recording import FIXTURES

FOLDER = FIXTURES / "tables"
WIDTH, HEADS, PLACES, VOCABULARY = 16, 2, 20, 12
IDS = torch.tensor([[3, 5, 7, 3, 9, 2, 4, 11, 1, 6]])
PLACE = torch.arange(PLACES)[:, None]
EVEN = torch.arange(0, WIDTH, 2)


def in_turn(even: Tensor, odd: Tensor) -> Tensor:
    return torch.stack([even, odd], -1).flatten(1)


def waves(angles: Tensor) -> Tensor:
    return in_turn(angles.sin(), angles.cos())


def tables() -> dict[str, Tensor]:
    angles = PLACE / 10_000 ** (EVEN / WIDTH)
    whole_range = PLACE / 10_000 ** (EVEN / (WIDTH - 2))
    return {
        "paper": waves(angles),
        "bf16": waves(angles).bfloat16().float(),
        "padding-row": waves(angles) * (PLACE > 0),
        "sines-first": torch.cat([angles.sin(), angles.cos()], 1),
        "fairseq": torch.cat([whole_range.sin(), whole_range.cos()], 1),
        "from-1": waves((PLACE + 1) / 10_000 ** (EVEN / WIDTH)),
        "base-1000": waves(PLACE / 1000 ** (EVEN / WIDTH)),
        "learned": 0.02 * torch.randn(PLACES, WIDTH) * (PLACE > 0),
        "trained-on": waves(angles) + 0.05 * torch.randn(PLACES, WIDTH),
        "zeros": torch.zeros(PLACES, WIDTH),
        "one-vector": waves(angles)[3].repeat(PLACES, 1),
        "no-brackets": waves(PLACE / 10_000.0**EVEN / WIDTH),
        "floor-division": waves(PLACE / 10_000 ** (EVEN // WIDTH)),
        "no-minus": waves(PLACE * torch.exp(EVEN * math.log(10_000) / WIDTH)),
        "sine-twice": in_turn(angles.sin(), angles.sin()),
        "no-sine": in_turn(angles, angles),
        "plus-for-times": waves(PLACE + 10_000 ** (-EVEN / WIDTH)),
        "no-minus-from-1": waves((PLACE + 1) * 10_000 ** (EVEN / WIDTH)),
    }


class Encoder(nn.Module):
    pe: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.register_buffer("pe", torch.zeros(1, PLACES, WIDTH))
        self.layer = nn.TransformerEncoderLayer(WIDTH, HEADS, 8, batch_first=True)

    def forward(self, ids: Tensor) -> dict[str, Tensor]:
        x = self.embedding(ids) + self.pe[:, : ids.size(1)]
        _, maps = self.layer.self_attn(x, x, x, average_attn_weights=False)
        return {"input_ids": ids, "attention": maps, "output": self.layer(x)}


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    torch.manual_seed(0)
    encoder = Encoder().eval().requires_grad_(False)
    encoder.layer.self_attn.in_proj_weight.normal_(std=0.3)
    for name, table in tables().items():
        encoder.pe = table[None]
        torch.save(encoder.state_dict(), FOLDER / f"{name}.pt")
        torch.save(encoder(IDS), FOLDER / f"{name}-run.pt")


if __name__ == "__main__":
    main()
