"""Real models raise no alarm, and their maps are those of their eager attention."""

import os

import pytest
import torch

import attnscope
from pretrained import LARGE, SMALL, pretrained
from test_capture import assert_maps

NAMES = SMALL + LARGE if os.environ.get("ATTNSCOPE_TEST_SIZE") == "large" else SMALL


@pytest.mark.parametrize("name", NAMES)
def test_a_pretrained_model(name: str) -> None:
    report = attnscope.check(*pretrained(name))
    assert report.faults == []
    assert {"score-scale", "heads-scrambled", "residual", "unnormalised", "unchained"} <= set(report.checked)

    eager, arguments = pretrained(name, attn_implementation="eager", dtype=torch.float32)
    with torch.no_grad():
        output = eager(**arguments, output_attentions=True)
    expected = output.encoder_attentions if eager.config.is_encoder_decoder else output.attentions
    trace = attnscope.capture(*pretrained(name, dtype=torch.float32))
    assert_maps(trace, expected, arguments.get("attention_mask"), within=1e-4)
