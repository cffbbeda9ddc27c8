"""Trains the `reverse` recipe in PyTorch on one thread, and prints its milliseconds and accuracy as JSON.

Only the steps are timed. attnscope's time also covers making the model and an evaluation every ten steps.
"""

import json
import time

import torch
from torch import Tensor, nn

D_MODEL, D_FF, DIGITS, LENGTH, BATCH, STEPS, WARMUP = 16, 32, 10, 8, 32, 300, 100


class Reverser(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(DIGITS, D_MODEL)
        nn.init.normal_(self.embedding.weight, std=D_MODEL**-0.5)
        angles = torch.arange(LENGTH)[:, None] / 10_000 ** (torch.arange(0, D_MODEL, 2) / D_MODEL)
        self.positions = torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)
        self.layer = nn.TransformerEncoderLayer(D_MODEL, 1, D_FF, dropout=0.0, batch_first=True)
        self.readout = nn.Linear(D_MODEL, DIGITS)

    def forward(self, digits: Tensor) -> Tensor:
        scores: Tensor = self.readout(self.layer(self.embedding(digits) * D_MODEL**0.5 + self.positions))
        return scores


def train(steps: int) -> dict[str, float]:
    torch.manual_seed(1)
    model = Reverser()
    optimizer = torch.optim.Adam(model.parameters(), betas=(0.9, 0.98), eps=1e-9, fused=True)
    start = time.perf_counter()
    for step in range(1, steps + 1):
        optimizer.param_groups[0]["lr"] = D_MODEL**-0.5 * min(step**-0.5, step * WARMUP**-1.5)
        digits = torch.randint(DIGITS, (BATCH, LENGTH))
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(digits).flatten(0, 1), digits.flip(1).flatten()).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    milliseconds = 1000 * (time.perf_counter() - start)
    digits = torch.randint(DIGITS, (256, LENGTH))
    return {"milliseconds": milliseconds, "accuracy": (model(digits).argmax(2) == digits.flip(1)).float().mean().item()}


if __name__ == "__main__":
    torch.set_num_threads(1)
    train(20)  # The first steps load code.
    print(json.dumps(train(STEPS)))
