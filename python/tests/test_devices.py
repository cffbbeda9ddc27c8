"""Models in 16 bits, under another default device, and on a GPU where there is one."""

from __future__ import annotations

from typing import Any

import numpy as np
import pytest
import torch
import transformers

import attnscope
from encoder_design import Design
from planted import Encoder
from planting import batch
from tiny_families import SETTINGS, family

NEEDS_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")
DEVICES = ["cpu", pytest.param("cuda", marks=NEEDS_CUDA)]
WIDE_HEADS = {"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128, "rope_theta": 5e5}


def llama(device: str, **sizes: int) -> Any:
    config = transformers.LlamaConfig(pad_token_id=0, **WIDE_HEADS, **sizes)
    with torch.device(device):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def prompt(device: str, tokens: int = 16) -> dict[str, Any]:
    mask = (torch.arange(tokens) >= torch.tensor([[0], [3], [5]])).long()
    return {"input_ids": (torch.randint(5, 1000, mask.shape) * mask).to(device), "attention_mask": mask.to(device)}


@pytest.mark.parametrize("device", DEVICES)
def test_rounding_to_16_bits_is_no_fault_of_a_cache_and_leaves_the_rotary_base(device: str) -> None:
    model = llama(device, hidden_size=512, intermediate_size=128, num_hidden_layers=3, vocab_size=2000)
    report = attnscope.check(model.generate, {**prompt(device), "max_new_tokens": 3})
    assert report.faults == [] and "cache-differs" in report.checked
    assert "base 500000" in report.design


def test_logits_that_are_widened_keep_their_rounding() -> None:
    model = Encoder(Design(width=64, hidden=128, product="matmul")).bfloat16()
    ids, mask = batch((40, 23, 9))
    assert attnscope.check(lambda ids, mask: model(ids, mask).float(), (ids, mask)).faults == []


@pytest.mark.parametrize("default", ["meta", pytest.param("cuda", marks=NEEDS_CUDA)])
def test_a_default_device_is_the_models_and_not_ours(default: str) -> None:
    model, arguments = family("bert")
    model.to("cpu" if default == "meta" else default)
    arguments = {name: tensor.to(model.device) for name, tensor in arguments.items()}
    seen = set()
    model.register_forward_hook(lambda *_: seen.add(torch.empty(0).device.type))
    expected = attnscope.check(model, arguments)
    seen.clear()
    with torch.device(default):
        report = attnscope.check(model, arguments)
        assert attnscope.compare(model, model, arguments).agrees
    assert (str(report), seen) == (str(expected), {default})


@NEEDS_CUDA
@pytest.mark.parametrize("name", SETTINGS)
def test_a_gpu_gives_the_same_report(name: str) -> None:
    model, arguments = family(name)
    expected = attnscope.check(model, arguments)
    arguments = {name: tensor.cuda() for name, tensor in arguments.items()}
    state = torch.cuda.get_rng_state()
    report = attnscope.check(model.cuda(), arguments)
    assert (report.faults, report.design, report.checked) == ([], expected.design, expected.checked)
    np.testing.assert_allclose(report.trace.maps(1), expected.trace.maps(1), atol=1e-3)
    assert attnscope.check(model.train(), arguments).trace.layers == 2
    assert torch.equal(state, torch.cuda.get_rng_state())
    with torch.autocast("cuda", torch.bfloat16):
        assert attnscope.check(model.eval(), arguments).faults == []


@NEEDS_CUDA
def test_a_llama_of_8_billion_parameters() -> None:
    if torch.cuda.mem_get_info()[0] < 24e9:
        pytest.skip("The GPU is too small.")
    model = llama("cuda", hidden_size=4096, intermediate_size=14336, num_hidden_layers=32, vocab_size=128256)
    report = attnscope.check(model.generate, {**prompt("cuda"), "max_new_tokens": 3})
    assert report.faults == [] and "cache-differs" in report.checked
    model.model.layers[20].self_attn.scaling = 1 / 128
    fault = attnscope.check(model, prompt("cuda", tokens=2048)).faults[0]
    assert (fault.cause, fault.layer) == ("no-root", 20)
