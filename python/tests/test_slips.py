"""Slips that leave every row valid, in code that does not name its arguments as libraries do."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import pytest
import torch
from torch import Tensor, nn

import attnscope
from designs import D_K, HEADS, WIDTH, Embedded, Stack, join, masked_scores, split, textbook, torch_encoder
from encoder_design import Design
from planted import Encoder
from planting import VOCABULARY, batch

UNTESTED = "padding masks"


def rules(report: attnscope.Report) -> list[str]:
    return [finding.rule for finding in report.faults]


@pytest.mark.parametrize("mistake", ["mask-fill-zero", "mask-forgotten", ""])
def test_a_mask_of_any_name_or_made_inside(mistake: str) -> None:
    model = Encoder(Design()).plant(mistake)
    ids, mask = batch()
    reports = [
        attnscope.check(lambda x, m: model(x, m), (ids, mask)),
        attnscope.check(lambda x, m: model(x, 1 - m), (ids, 1.0 - mask)),
        attnscope.check(lambda x, m: model(x, m), (torch.randn(3, 11, WIDTH), mask)),
        attnscope.check(lambda x: model(x, x != 0), (ids,)),
        attnscope.check(lambda x: model(x, x != 1), (ids + 1 - (ids == VOCABULARY - 1).long(),)),
    ]
    for report in reports:
        assert [finding.cause for finding in report.faults] == ([mistake] if mistake else [])
        assert UNTESTED not in report.verdict


def test_a_float_mask_that_is_made_inside() -> None:
    model = Embedded(torch_encoder())
    report = attnscope.check(lambda x: model(x, None, (x == 0).float()), batch()[0])
    assert rules(report) == ["padding-leak"] and "by +1" in report.faults[0].message


def test_unknown_padding_is_in_the_verdict_and_is_not_guessed() -> None:
    model = Encoder(Design())
    ids = batch((9, 9, 9))[0].clamp(min=3)
    segments = (torch.arange(9) >= torch.tensor([[4], [6], [9]])).long()
    ended = torch.cat([ids, torch.full((3, 1), 2)], 1)
    reports = [
        attnscope.check(model, batch()[0]),
        attnscope.check(lambda x, s: model(x + 0 * s), (ids, segments)),
        attnscope.check(lambda x: model(x)[x == 2], (ended,)),
    ]
    for report in reports:
        assert report.faults == []
        assert UNTESTED in report.verdict and "lengths=" in str(report)


def test_a_scale_that_is_a_little_off() -> None:
    def over_root_of_heads(q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
        return textbook(q * math.sqrt(D_K / HEADS), k, v, padding)

    report = attnscope.check(Stack(over_root_of_heads), batch()[0])
    assert (report.level, rules(report)) == ("warning", ["score-scale"])
    assert "1.22 times" in report.faults[0].message


def test_few_tokens_first() -> None:
    model = Embedded(torch_encoder(False), token_axis=0)
    ids, mask = batch((4,) * 8)
    assert attnscope.check(lambda x, m: model(x, None, m == 0), (ids.T, mask)).faults == []
    report = attnscope.check(model, (ids.T,))
    assert (report.level, rules(report)) == ("warning", ["axes-in-doubt"])
    assert "4 tokens of 8 items" in report.faults[0].message and "4 items of 8 tokens" in report.faults[0].message


@pytest.mark.parametrize(
    "mix",
    [
        lambda weights, v: weights.transpose(-1, -2) @ v,
        lambda weights, v: weights.permute(0, 1, 3, 2) @ v,
        lambda weights, v: torch.einsum("bhqk,bhqd->bhkd", weights, v),
    ],
)
def test_weights_that_are_applied_transposed(mix: Callable[[Tensor, Tensor], Tensor]) -> None:
    maps = []

    def attend(q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
        maps.append(masked_scores(q, k, padding).softmax(-1))
        return join(mix(maps[-1], split(v)))

    model = Stack(attend)
    ids = batch()[0]
    np.testing.assert_array_equal(attnscope.capture(model, ids).maps(1), maps[1].numpy())
    report = attnscope.check(model, ids)
    assert rules(report) == ["transposed-weights"]
    assert report.faults[0].line == mix.__code__.co_firstlineno


def test_a_transpose_that_is_right() -> None:
    def keys_first(q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
        scores = (split(k) @ split(q).mT / math.sqrt(D_K)).masked_fill(padding[:, None, :, None], -math.inf)
        return join(scores.softmax(-2).mT @ split(v))

    def values_first(q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
        return join((split(v).mT @ masked_scores(q, k, padding).softmax(-1).mT).mT)

    for attend in (keys_first, values_first):
        assert attnscope.check(Stack(attend), batch()[0]).faults == []


def test_an_einsum_that_mixes_nothing() -> None:
    def attend(q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
        return join(torch.einsum("nhql,nhvd->nhqd", masked_scores(q, k, padding).softmax(-1), split(v)))

    ids = batch()[0]
    with pytest.raises(attnscope.AttnscopeError, match=r"softmax of q·k ran at .*test_slips.py.*nhql,nhvd->nhqd"):
        attnscope.check(Stack(attend), ids)
    right, wrong = Stack(), Stack(attend)
    assert "was not seen to mix values" in str(attnscope.capture(lambda x: right(x) + wrong(x), ids).report())
    assert "was not seen to mix values" not in str(attnscope.capture(right, ids).report())


def test_weights_that_a_layer_never_uses() -> None:
    model = Encoder(Design())
    model.blocks[1].attention.forgotten = nn.Linear(WIDTH, WIDTH)
    report = attnscope.check(model, batch())
    assert [(one.rule, one.layer) for one in report.faults] == [("unused-weights", 1)]
    assert "blocks.1.attention.forgotten" in report.faults[0].message


class Talking(nn.Module):
    """A layer whose heads are mixed after the softmax, and which shifts half of its features by a token."""

    def __init__(self, keeps_the_mix: bool) -> None:
        super().__init__()
        self.keeps_the_mix = keeps_the_mix
        self.norm = nn.LayerNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH)
        self.talk = nn.Parameter(torch.randn(HEADS, HEADS))

    def forward(self, x: Tensor) -> Tensor:
        own, moved = self.norm(x).chunk(2, -1)
        shifted = torch.cat([own, nn.functional.pad(moved, (0, 0, 1, -1))], -1)
        q, k, v = map(split, self.qkv(shifted).chunk(3, -1))
        weights = (q @ k.transpose(-2, -1) / math.sqrt(D_K)).softmax(-1)
        mixed = torch.einsum("bhqk,hg->bgqk", weights, self.talk)
        return x + self.out(join((mixed if self.keeps_the_mix else weights) @ v))


@pytest.mark.parametrize("keeps_the_mix", [True, False])
def test_a_token_shift_is_no_fault_and_a_mix_that_is_thrown_away_is(keeps_the_mix: bool) -> None:
    report = attnscope.check(nn.Sequential(Talking(keeps_the_mix), Talking(keeps_the_mix)), torch.randn(3, 11, WIDTH))
    assert set(rules(report)) == (set() if keeps_the_mix else {"unused-weights"})


def test_a_token_shift_needs_no_output_projection() -> None:
    layers = [Talking(True), Talking(True)]
    for layer in layers:
        layer.out = nn.Identity()
    assert attnscope.check(nn.Sequential(*layers), torch.randn(3, 11, WIDTH)).faults == []


def test_a_single_layer_whose_residual_adds_the_normalised_states() -> None:
    model = Encoder(Design(norm="pre", layers=1))
    assert attnscope.check(model, batch()).faults == []
    assert attnscope.check(model.plant("residual-normed"), batch()).faults[0].cause == "residual-normed"


def test_a_mask_that_hides_other_keys_was_not_forgotten() -> None:
    model = Encoder(Design())
    fault = attnscope.check(lambda ids, mask: model(ids, mask.roll(-1, 1)), batch()).faults[0]
    assert (fault.rule, fault.cause) == ("padding-leak", None)


def test_one_item_whose_tokens_are_taken_for_the_batch() -> None:
    model = Encoder(Design(product="einsum")).plant("batch-first")
    with pytest.raises(attnscope.AttnscopeError, match="tokens are not taken for the batch"):
        attnscope.check(model, batch((12,)))


def test_an_item_that_repeats_one_word_is_no_inverted_mask() -> None:
    ids, mask = batch((9, 2))
    ids[1, :2] = 7
    assert attnscope.check(Encoder(Design(positions="bias")), (ids, mask)).faults == []
