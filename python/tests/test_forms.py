"""Each form is recognised by its numbers, and a step of no known form is reported."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import pytest
import torch
from stand_ins import DK, D, Layer, Picture, Text, join, later, some_ids, split
from torch import Tensor, nn
from torch.nn import functional

import attnscope
from tiny_families import TEXT, family


def check(**steps: Callable[..., Any]) -> attnscope.Report:
    """Checks a correct Pre-LN encoder in which these methods are replaced."""
    return attnscope.check(Text(type("Changed", (Layer,), steps)).eval(), (some_ids(),))


def rules(report: attnscope.Report) -> list[str]:
    return [finding.rule for finding in report.faults]


def rotated(x: Tensor, rates: Tensor, in_pairs: bool = False) -> Tensor:
    angles = torch.arange(x.shape[2])[:, None] * rates
    turning, rest = x.split([2 * len(rates), DK - 2 * len(rates)], -1)
    a, b = (turning[..., 0::2], turning[..., 1::2]) if in_pairs else turning.chunk(2, -1)
    parts = [a * angles.cos() - b * angles.sin(), a * angles.sin() + b * angles.cos()]
    return torch.cat([torch.stack(parts, -1).flatten(-2) if in_pairs else torch.cat(parts, -1), rest], -1)


def with_rotation(of_q: Callable[[Tensor], Tensor], of_k: Callable[[Tensor], Tensor] | None = None) -> attnscope.Report:
    return check(scores=lambda self, q, k: of_q(q) @ (of_k or of_q)(k).mT / math.sqrt(DK))


RATES = 500.0 ** (-torch.arange(4) / 4)


def test_the_design_of_a_llama_and_of_a_bert() -> None:
    assert attnscope.check(*family("llama")).design.splitlines() == [
        "input            embedding",
        (
            "attention ×2     x + attention(RMSNorm(x)); 4 heads of 6 on 2 key heads; "
            "rotary in halves on 6 columns, base 10000; scale 1/√d_k; causal; padding hidden"
        ),
        "feed-forward ×2  x + feed_forward(RMSNorm(x)); gated SiLU, width 32",
        "output           RMSNorm; states of width 24",
    ]
    report = attnscope.check(*family("bert"))
    assert "LayerNorm(x + feed_forward(x)); GELU, width 32" in report.design and "learned positions" in report.design
    assert report.design.splitlines()[1] in str(report) and "As built" not in str(
        attnscope.load(report.trace.maps(0)).report()
    )


def test_the_design_of_other_families() -> None:
    assert "scale folded into Q's weights; a learned bias; causal" in attnscope.check(*family("t5")).design
    assert "GELU by tanh" in attnscope.check(*family("gpt2")).design
    sizes = {**TEXT, "num_key_value_heads": 2, "head_dim": 8}
    assert "causal, in a window of 5" in attnscope.check(*family("mistral", **sizes, sliding_window=5)).design
    gemma = attnscope.check(*family("gemma2", "eager", **sizes, query_pre_attn_scalar=8)).design
    assert "x + RMSNorm(attention(RMSNorm(x)))" in gemma and "capped at 50" in gemma and "embedding times 4.9" in gemma
    assert "beside the attention" in attnscope.check(*family("gpt_neox", **TEXT)).design
    assert "a bias that falls with distance" in attnscope.check(*family("bloom", **TEXT)).design


def test_rotations() -> None:
    assert "rotary in halves on 8 columns, base 500;" in with_rotation(lambda x: rotated(x, RATES)).design
    partial = with_rotation(lambda x: rotated(x, RATES[::2], in_pairs=True))
    assert "rotary in neighbouring pairs on 4 columns, base 500;" in partial.design and partial.faults == []
    for wrong in [
        with_rotation(lambda x: rotated(x, RATES), lambda x: x),
        with_rotation(lambda x: rotated(x, RATES), lambda x: rotated(x, RATES, in_pairs=True)),
        with_rotation(lambda x: rotated(x, torch.ones(4))),
        with_rotation(lambda x: rotated(x, 1e8 ** (-torch.arange(4) / 4))),
    ]:
        assert rules(wrong) == ["odd-positions"]


def test_rotated_values() -> None:
    def attend(self: Any, x: Tensor, memory: Tensor, real: None) -> Tensor:
        q, k, v = (rotated(split(linear(x)), RATES) for linear in (self.q, self.k, self.v))
        return self.o(join(self.scores(q, k).softmax(-1) @ v))

    def attend_and_turn_back(self: Any, x: Tensor, memory: Tensor, real: None) -> Tensor:
        q, k, v = (rotated(split(linear(x)), RATES) for linear in (self.q, self.k, self.v))
        return self.o(join(rotated(self.scores(q, k).softmax(-1) @ v, -RATES)))

    assert "values are rotated" in check(attend=attend).faults[0].message
    assert check(attend=attend_and_turn_back).faults == []


def test_queries_that_come_in_chunks() -> None:
    def attend(self: Any, x: Tensor, memory: Tensor, real: None) -> Tensor:
        q, k, v = (split(linear(x)) for linear in (self.q, self.k, self.v))
        chunks = zip(q.chunk(2, 2), later(12).chunk(2), strict=True)
        results = [self.scores(part, k).masked_fill(hidden, -math.inf).softmax(-1) @ v for part, hidden in chunks]
        return self.o(join(torch.cat(results, 2)))

    assert check(attend=attend).faults == []


def test_a_scale_that_could_not_be_read_is_in_the_headline() -> None:
    report = attnscope.check(lambda x: (x.sin() @ x.mT).softmax(-1) @ x, torch.randn(2, 4, 9, 8) / 3)
    assert report.faults == [] and "the scale" in report.headline


@pytest.mark.parametrize(
    ("norm", "name"),
    [
        (lambda x: (x - x.mean(-1, True)) / (x.std(-1, keepdim=True) + 1e-6), "LayerNorm"),
        (lambda x: x * (x * x).mean(-1, True).add(1e-6).rsqrt(), "RMSNorm"),
        (lambda x: functional.normalize(x, dim=-1) * math.sqrt(D), "RMSNorm"),
        (lambda x: (x - x.mean(-1, True)) / (x.var(-1, keepdim=True) + 1e-6), None),
        (lambda x: functional.layer_norm(x, (D,), eps=D), None),
        (lambda x: x * (x.var(-1, keepdim=True) + 1e-6).rsqrt(), None),
    ],
)
def test_norms(norm: Callable[[Tensor], Tensor], name: str | None) -> None:
    def forward(self: Any, x: Tensor, real: None) -> Tensor:
        h = norm(x) * self.norm1.weight
        x = x + self.attend(h, h, real)
        return x + self.feed_forward(self.norm2(x))

    report = check(forward=forward)
    assert rules(report) == ([] if name else ["unnormalised"])
    assert f"attention({name or 'norm'}(x))" in report.design


def test_one_norm_in_two_places() -> None:
    def forward(self: Any, x: Tensor, real: None) -> Tensor:
        h = self.norm1(x)
        x = x + self.attend(h, h, real)
        return x + self.feed_forward(self.norm1(x))

    assert set(rules(check(forward=forward))) == {"shared-module"}


def test_feed_forward_networks() -> None:
    after = check(feed_forward=lambda self, x: self.down(self.up(x).relu()).relu())
    assert rules(after) == ["odd-activation"] and "before it joins" in after.faults[0].message
    for root, expected in [(math.sqrt(2 / math.pi), []), (math.sqrt(2 * math.pi), ["odd-activation"])]:

        def by_hand(self: Any, x: Tensor, root: float = root) -> Tensor:
            x = self.up(x)
            return self.down(0.5 * x * (1 + torch.tanh(root * (x + 0.044715 * x**3))))

        assert rules(check(feed_forward=by_hand)) == expected
    unknown = check(feed_forward=lambda self, x: self.down(self.up(x).sin()))
    assert unknown.faults == [] and "not read: the activation" in unknown.design
    assert "odd-activation" in [entry.rule for entry in unknown.unchecked]


def test_a_mask_that_is_off_by_one_needs_no_option() -> None:
    report = check(weights=lambda self, scores, real: scores.masked_fill(later(12).triu(2), -math.inf).softmax(-1))
    assert [finding.cause for finding in report.faults] == ["causal-off-by-one"]


def test_keys_and_values_from_different_sequences() -> None:
    model, cross = Text(), nn.MultiheadAttention(D, 4, batch_first=True)
    arguments = (some_ids(), torch.randn(3, 12, D))
    right = attnscope.check(lambda ids, x: cross(x, *[model(ids)] * 2)[0], arguments)
    wrong = attnscope.check(lambda ids, x: cross(*[model(ids)] * 2, x)[0], arguments)
    assert rules(right) == [] and "odd-sources" in rules(wrong)


def test_key_heads_and_value_heads_that_are_repeated_in_different_orders() -> None:
    def attend(self: Any, x: Tensor, memory: Tensor, real: None) -> Tensor:
        k = split(self.k(x))[:, :2].repeat_interleave(2, 1)
        v = split(self.v(x))[:, :2].repeat(1, 2, 1, 1)
        return self.o(join(self.scores(split(self.q(x)), k).softmax(-1) @ v))

    (fault,) = check(attend=attend).faults
    assert fault.rule == "odd-sources" and ".repeat(1, 2" in str(fault.source)


def test_a_residual_around_a_block_that_has_its_own() -> None:
    (fault,) = check(forward=lambda self, x, real: x + Layer.forward(self, x)).faults
    assert "twice" in fault.message and "x + Layer.forward" in str(fault.source)


@pytest.mark.parametrize("is_right", [True, False])
def test_patches(is_right: bool) -> None:
    model, linear = Picture(), nn.Linear(48, D)

    def encoded(tokens: Tensor) -> Tensor:
        x = torch.cat([model.first.expand(2, 1, D), tokens], 1) + model.positions
        return model.layers[1](model.layers[0](x))

    def by_convolution(pictures: Tensor) -> Tensor:
        patches = model.patches(pictures)
        return encoded(patches.flatten(2).mT if is_right else patches.reshape(2, 16, D))

    def by_cutting(pictures: Tensor) -> Tensor:
        cut = pictures.unfold(2, 4, 4).unfold(3, 4, 4)
        return encoded(linear((cut.permute(0, 2, 3, 1, 4, 5) if is_right else cut).reshape(2, 16, 48)))

    for forward in (by_convolution, by_cutting):
        assert rules(attnscope.check(forward, torch.randn(2, 3, 16, 16))) == ([] if is_right else ["odd-patches"])


def test_a_picture_with_one_position_or_none() -> None:
    class Placed(Picture):
        def __init__(self, rows: int | slice | None) -> None:
            super().__init__()
            self.rows = rows

        def forward(self, pictures: Tensor) -> Tensor:
            x = torch.cat([self.first.expand(len(pictures), 1, D), self.patches(pictures).flatten(2).mT], 1)
            x = x if self.rows is None else x + self.positions[self.rows]
            return self.head(self.layers[1](self.layers[0](x))[:, 0])

    reports = [attnscope.check(Placed(rows), torch.randn(2, 3, 16, 16)) for rows in (slice(17), 16, None)]
    assert list(map(rules, reports)) == [[], ["no-positions"], ["no-positions"]]


def test_one_head_with_the_scale_of_a_narrow_one() -> None:
    def attend(self: Any, x: Tensor, memory: Tensor, real: None) -> Tensor:
        return self.o((self.q(x) @ self.k(x).mT / math.sqrt(DK)).softmax(-1) @ self.v(x))

    assert rules(check(attend=attend)) == ["score-scale"]


@pytest.mark.parametrize("peak", [0, 4])
def test_a_distance_bias_has_its_peak_at_the_query(peak: int) -> None:
    bias = -0.5 * (torch.arange(12)[:, None] - torch.arange(12) - peak).abs()
    report = check(weights=lambda self, scores, real: (scores + bias).masked_fill(later(12), -math.inf).softmax(-1))
    assert rules(report) == (["odd-positions"] if peak else [])


def test_angles_in_the_wrong_layout_are_placed_where_they_are_laid_out() -> None:
    def turned(x: Tensor) -> Tensor:
        angles = torch.arange(12)[:, None] * RATES
        doubled = torch.cat([angles, angles], -1)
        partners = torch.stack([-x[..., 1::2], x[..., 0::2]], -1).flatten(-2)
        return x * doubled.cos() + partners * doubled.sin()

    assert "torch.cat([angles" in str(with_rotation(turned).faults[0].source)


@pytest.mark.parametrize("is_post_norm", [True, False])
def test_a_norm_that_overwrites_the_stream_in_a_loop(is_post_norm: bool) -> None:
    model = Text()

    def forward(ids: Tensor) -> Tensor:
        x = model.embedding(ids) + model.positions[:12]
        for layer in model.layers:
            for norm in (layer.norm1, layer.norm2):
                x = x if is_post_norm else norm(x)
                x = x + (layer.attend(x, x, None) if norm is layer.norm1 else layer.feed_forward(x))
                x = norm(x) if is_post_norm else x
        return x

    causes = [fault.cause for fault in attnscope.check(forward, some_ids()).faults]
    assert causes == ([] if is_post_norm else ["residual-normed"])
