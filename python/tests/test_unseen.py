"""The laws hold where no softmax attention is seen."""

from __future__ import annotations

import pytest
import torch
from torch import Tensor, nn
from torch.nn import functional

import attnscope
from planting import batch
from tiny_families import TEXT, family


class LinearAttention(nn.Module):
    def __init__(self, slip: str = "") -> None:
        super().__init__()
        self.slip = slip
        self.qkv = nn.Linear(16, 48)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        q, k, v = self.qkv(x).chunk(3, -1)
        k = functional.elu(k) + 1
        k = k if self.slip == "padding" else k * mask[..., None]
        memory = k.mT @ v
        memory = memory.sum(0) if self.slip == "items" else memory
        return x + (functional.elu(q) + 1) @ memory


@pytest.mark.parametrize(("slip", "rule"), [("", None), ("padding", "padding-matters"), ("items", "items-mix")])
def test_linear_attention(slip: str, rule: str | None) -> None:
    report = attnscope.check(LinearAttention(slip), (torch.randn(3, 11, 16), batch()[1]))
    assert [fault.rule for fault in report.faults] == ([rule] if rule else [])
    assert ("no maps were seen" in report.headline) == (rule is None)
    if slip == "items":
        assert "memory.sum(0)" in str(report.faults[0].source)


def test_it_is_causal_only_if_that_is_said_or_a_triangle_acts() -> None:
    model, x = LinearAttention(), torch.randn(3, 11, 16)
    assert attnscope.check(model, (x, torch.ones(3, 11)), causal=True).faults[0].rule == "future-leak"

    def retain(x: Tensor) -> Tensor:
        q, k, v = model.qkv(x).chunk(3, -1)
        return (q @ k.mT * torch.ones(11, 11).tril()) @ v

    report = attnscope.check(retain, x)
    assert report.faults == [] and "future-leak" in report.checked
    assert attnscope.check(lambda x: retain(x - x.mean(1, True)), x).faults[0].rule == "causal-in-doubt"


def test_tokens_that_come_first_are_not_taken_for_mixed_items() -> None:
    model = LinearAttention()
    report = attnscope.check(lambda x: model(x.transpose(0, 1), torch.ones(3, 11)), torch.randn(11, 3, 16))
    assert report.faults == [] and "items-mix" in report.checked


def test_bands_of_attention() -> None:
    report = attnscope.check(*family("longformer", **TEXT, attention_window=4))
    assert report.faults == [] and {"items-mix", "padding-leak"} <= set(report.checked)
    with pytest.raises(attnscope.AttnscopeError, match="no trace"):
        report.trace.maps(0)


def test_a_kernel_that_cannot_be_seen_into_passes_nothing() -> None:
    qkv = nn.Linear(16, 48)

    def kernel(x: Tensor) -> Tensor:
        q, k, v = (part.detach().numpy() for part in qkv(x).chunk(3, -1))
        return x + torch.from_numpy(q @ k.swapaxes(1, 2) @ v)

    with pytest.raises(attnscope.AttnscopeError, match="No attention was seen"):
        attnscope.check(kernel, torch.randn(3, 11, 16), causal=True)


def test_an_argument_with_no_numbers() -> None:
    with pytest.raises(attnscope.AttnscopeError, match="x is on the meta device"):
        attnscope.check(LinearAttention(), (torch.empty(3, 11, 16, device="meta"), batch()[1]))
