"""Correct designs that look like mistakes."""

from __future__ import annotations

import math
from pathlib import Path

import torch
from stand_ins import D, Layer, Text, some_ids
from torch import Tensor, nn

import attnscope
from designs import D_K, WIDTH, join, split
from planting import batch


def test_scores_that_are_carried_from_layer_to_layer() -> None:
    layers = nn.ModuleList(nn.Linear(WIDTH, 3 * WIDTH) for _ in range(3))

    def forward(x: Tensor) -> Tensor:
        scores = torch.zeros(())
        for layer in layers:
            q, k, v = map(split, layer(x).chunk(3, -1))
            scores = q @ k.mT / math.sqrt(D_K) + scores
            x = nn.functional.layer_norm(x + join(scores.softmax(-1) @ v), (WIDTH,))
        return x

    report = attnscope.check(forward, torch.randn(3, 11, WIDTH))
    assert report.faults == [] and report.trace.layers == 3


def test_cross_attention_whose_mask_hides_padded_queries_too(tmp_path: Path) -> None:
    query, key_value = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 2 * WIDTH)

    def attend(x: Tensor, context: Tensor, mask: Tensor, context_mask: Tensor) -> Tensor:
        k, v = map(split, key_value(context).chunk(2, -1))
        is_shown = mask[:, None, :, None] & context_mask[:, None, None, :]
        scores = (split(query(x)) @ k.mT / math.sqrt(D_K)).masked_fill(~is_shown, -1e9)
        return join(scores.softmax(-1) @ v)

    masks = [batch(lengths)[1].bool() for lengths in [(11, 7, 8), (9, 5, 6)]]
    report = attnscope.check(attend, (torch.randn(3, 11, WIDTH), torch.randn(3, 9, WIDTH), *masks))
    report.trace.save(tmp_path / "run.safetensors")
    assert report.faults == attnscope.load(tmp_path / "run.safetensors").report().faults == []


def test_two_attentions_side_by_side_need_no_residual() -> None:
    one, other = Layer(), Layer()
    report = attnscope.check(lambda x: one.attend(x, x, None) + other.attend(x, x, None), torch.randn(3, 12, D))
    assert report.faults == [] and report.trace.layers == 2


def test_a_result_that_is_made_twice() -> None:
    model = Text()

    def forward(ids: Tensor) -> Tensor:
        x = model(ids)
        y = x.tanh()
        y = x.tanh()
        return y

    assert attnscope.check(forward, some_ids()).faults == []


def test_a_triangle_that_picks_rows_of_a_table_is_no_mask() -> None:
    table, qkv = nn.Embedding(2, 1), nn.Linear(16, 48)

    def forward(x: Tensor) -> Tensor:
        q, k, v = qkv(x).chunk(3, -1)
        is_later = torch.arange(11) > torch.arange(11)[:, None]
        return (q @ k.mT + table(is_later.long())[..., 0]).relu() @ v

    assert attnscope.check(forward, torch.randn(3, 11, 16)).faults == []


def test_frames_of_patches_are_no_colours() -> None:
    embed, layer = nn.Linear(12, D), Layer()
    report = attnscope.check(lambda video: layer(embed(video).flatten(1, 2)), torch.randn(2, 4, 6, 12))
    assert report.faults == []
