"""Cached steps are held to a whole pass, however the loop is written."""

from __future__ import annotations

import math
from typing import Any

import pytest
import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

import attnscope
from planting import batch
from tiny_families import SETTINGS

WINDOW = 7


class Stepped(nn.Module):
    """Keeps the keys and values of all its layers in one tensor, and takes another branch for one token."""

    def __init__(self, slip: str) -> None:
        super().__init__()
        self.slip = slip
        self.words, self.places = nn.Embedding(40, 16), nn.Embedding(20, 16)
        self.projections = nn.ModuleList(nn.Linear(16, 48) for _ in range(2))
        self.norms = nn.ModuleList(nn.LayerNorm(16) for _ in range(2))

    def forward(self, given: Tensor, cache: Tensor, start: int) -> Tensor:
        end = start + given.shape[1]
        places = torch.arange(given.shape[1]) if self.slip == "positions" else torch.arange(start, end)
        x = (given if given.is_floating_point() else self.words(given)) + self.places(places)
        for norm, projection, own in zip(self.norms, self.projections, cache, strict=True):
            q, k, v = projection(norm(x)).unflatten(2, (3, 2, 8)).permute(2, 0, 3, 1, 4)
            own[0, :, :, start:end], own[1, :, :, start:end] = k, v
            first = {"window": 0, "forgetting": start}.get(self.slip, max(0, end - WINDOW))
            if given.shape[1] == 1:
                heads = functional.scaled_dot_product_attention(q, *own[:, :, :, first:end])
            else:
                band = torch.full((end, end), -math.inf).triu(1) + torch.full((end, end), -math.inf).tril(-WINDOW)
                heads = functional.scaled_dot_product_attention(q, *own[:, :, :, :end], band[start:])
            x = x + heads.transpose(1, 2).flatten(2)
        return x


@pytest.mark.parametrize("is_ids", [True, False])
@pytest.mark.parametrize("slip", ["", "positions", "window"])
def test_a_loop_that_is_given_its_tokens(slip: str, is_ids: bool) -> None:
    model = Stepped(slip)

    def in_steps(given: Tensor) -> Tensor:
        cache = torch.zeros(2, 2, 3, 2, 20, 8)
        parts = [(0, 5), *((start, start + 1) for start in range(5, 11))]
        return torch.cat([model(given[:, start:end], cache, start) for start, end in parts], 1)

    report = attnscope.check(in_steps, torch.randint(1, 40, (3, 11)) if is_ids else torch.randn(3, 11, 16))
    assert (report.trace.layers, report.trace.queries) == (2, 11) and "cache-differs" in report.checked
    assert ("cache-differs" in [fault.rule for fault in report.faults], bool(report.faults)) == (bool(slip),) * 2
    if slip == "positions":
        assert any("torch.arange(given" in str(fault.source) for fault in report.faults)


def write(model: Stepped, ids: Tensor, held_back: int = 0) -> Tensor:
    """Greedy decoding, which may leave the prompt's last tokens to a step of their own."""
    cache = torch.zeros(2, 2, 3, 2, 20, 8)
    start = ids.shape[1] - held_back
    states = model(ids[:, :start], cache, 0)
    for place in range(start, start + 3):
        token = ids[:, place, None] if place < ids.shape[1] else states[:, -1:].argmax(-1)
        states = model(token, cache, place)
    return states


def test_other_loops() -> None:
    model, forgetful, ids = Stepped(""), Stepped("forgetting"), torch.randint(1, 40, (3, 5))
    assert "cache-differs" in [fault.rule for fault in attnscope.check(lambda x: write(forgetful, x), ids).faults]
    for loop in [
        lambda x: write(model, x, held_back=1),
        lambda x: (write(model, x), write(model, x)),
        lambda x: (model(x, torch.zeros(2, 2, 3, 2, 20, 8), 0), write(model, x[:, :3])),
    ]:
        assert attnscope.check(loop, ids).faults == []


@pytest.mark.parametrize(("settings", "is_tested"), [({}, True), ({"num_beams": 2}, False)])
def test_a_decoder_that_starts_from_a_fixed_token(settings: dict[str, Any], is_tested: bool) -> None:
    config = transformers.T5Config(decoder_start_token_id=0, **SETTINGS["t5"])
    model = transformers.T5ForConditionalGeneration(config).eval()
    ids, mask = batch()
    report = attnscope.check(model.generate, ids, {"attention_mask": mask, "max_new_tokens": 4, **settings})
    assert report.faults == [] and ("cache-differs" in report.checked) == is_tested
