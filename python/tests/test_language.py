"""Findings in Chinese."""

import pytest
import torch
from torch import nn

import attnscope


def test_a_check_in_chinese_has_the_same_ids_and_leaves_the_next_in_english() -> None:
    model = nn.TransformerEncoderLayer(16, 2).eval()
    chinese = attnscope.check(model, torch.randn(2, 10, 16), language="zh")
    english = chinese.trace.report()
    assert [one.cause for one in chinese.findings] == [one.cause for one in english.findings]
    assert chinese.findings[0].advice.endswith("。") and "注意力" in chinese.design
    assert english.findings[0].advice.endswith(".")
    assert chinese.trace.report(language="zh-CN") == chinese
    with pytest.raises(attnscope.AttnscopeError, match="no translation"):
        chinese.trace.report(language="tlh")
