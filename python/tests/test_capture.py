"""A capture has the maps that the model computed."""

from __future__ import annotations

from typing import Any

import numpy as np
import pytest
import torch
from torch import Tensor, nn
from torch.nn.attention.bias import causal_lower_right, causal_upper_left
from torch.nn.attention.flex_attention import flex_attention

import attnscope
from designs import HEADS, STYLES, WIDTH, Attend, BlockOfHeads, Embedded, Stack, masked_scores, torch_encoder
from encoder_design import Design
from planted import Encoder
from planting import batch
from tiny_families import SETTINGS, family


def assert_maps(trace: attnscope.Trace | None, expected: Any, real: Tensor | None = None, within: float = 1e-5) -> None:
    """The rows of padding are left out, since kernels differ on those that have no key."""
    assert trace is not None and trace.layers == len(expected)
    for layer, maps in enumerate(expected):
        difference = (torch.from_numpy(trace.maps(layer)) - maps.detach()).abs().transpose(1, 2)
        assert (difference if real is None else difference[real.bool()]).max() <= within


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("lengths", [(11, 7, 8), (9, 5, 6, 9), (5,)])
def test_every_way_of_writing_attention_gives_the_same_arrays(style: Attend, lengths: tuple[int, ...]) -> None:
    ids, mask = batch(lengths)
    scores = []

    def noting(q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
        scores.append(masked_scores(q, k, padding))
        return STYLES[0](q, k, v, padding)

    model = Stack(noting)
    model(ids)
    model.attend = style
    trace = attnscope.capture(model, (ids,))

    assert_maps(trace, [layer.softmax(-1) for layer in scores])
    site = trace.sites[1]
    assert site.mask is not None and site.q is not None and site.k is not None and site.scores is not None
    assert (site.mask == (mask == 0)[:, None, None].numpy()).all()
    products = (site.q @ site.k.swapaxes(2, 3))[~site.mask]
    assert np.corrcoef(products, scores[1].detach().numpy()[~site.mask])[0, 1] > 0.99999
    assert ("padding-leak" in trace.report().checked) == (len(lengths) > 1)


@pytest.mark.parametrize("batch_first", [True, False])
def test_the_encoder_of_pytorch_with_its_fast_path(batch_first: bool) -> None:
    encoder = torch_encoder(batch_first)
    mask = batch()[1]
    given = torch.randn(3, 11, WIDTH) if batch_first else torch.randn(11, 3, WIDTH)
    expected = []
    x = given
    for layer in encoder.layers:
        expected.append(layer.self_attn(x, x, x, mask == 0, average_attn_weights=False)[1])
        x = layer(x, src_key_padding_mask=mask == 0)

    trace = attnscope.capture(encoder, (given,), {"src_key_padding_mask": mask == 0})
    assert_maps(trace, expected)
    assert [site.module for site in trace.sites] == ["layers.0.self_attn", "layers.1.self_attn"]
    assert trace.report().faults == []


def test_multihead_attention_by_itself_and_across_two_inputs() -> None:
    attention = nn.MultiheadAttention(WIDTH, HEADS, kdim=10, vdim=10, add_bias_kv=True)
    queries, keys = torch.randn(5, 2, WIDTH), torch.randn(7, 2, 10)
    expected = attention(queries, keys, keys, average_attn_weights=False)[1]
    for need_weights in (True, False):
        assert_maps(attnscope.capture(attention, (queries, keys, keys), {"need_weights": need_weights}), [expected])


@pytest.mark.parametrize(("make", "diagonal"), [(causal_upper_left, 0), (causal_lower_right, 3)])
def test_causal_biases_and_operands_by_keyword(make: Any, diagonal: int) -> None:
    q, k = torch.randn(2, 3, 4, 8), torch.randn(2, 3, 7, 8)
    expected = (q @ k.mT / 8**0.5).masked_fill(torch.ones(4, 7).tril(diagonal) == 0, -torch.inf).softmax(-1)
    attend = nn.functional.scaled_dot_product_attention
    assert_maps(
        attnscope.capture(lambda q, k: attend(query=q, key=k, value=k, attn_mask=make(4, 7)), (q, k)), [expected]
    )
    assert_maps(attnscope.capture(attend, (q, k, k, make(4, 7))), [expected])


def test_flex_attention_talking_heads_and_a_late_sum() -> None:
    q, k, v = torch.randn(3, 2, 4, 6, 16)
    scores = q @ k.mT / 4
    blend = nn.Linear(4, 4)

    def flexible(q: Tensor, k: Tensor, v: Tensor) -> Any:
        return flex_attention(q, k, v, lambda score, item, head, query, key: score - (query - key).abs())

    def talking(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        weights = torch.matmul(input=q, other=k.mT).div(4).softmax(dim=-1)
        return blend(weights.permute(0, 2, 3, 1)).permute(0, 3, 1, 2) @ v

    def divided_late(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        exponentials = (q @ k.mT / 4).exp()
        return exponentials @ v / exponentials.sum(-1, keepdim=True)

    distances = (torch.arange(6) - torch.arange(6)[:, None]).abs()
    assert_maps(attnscope.capture(flexible, (q, k, v)), [(scores - distances).softmax(-1)])
    for attend in (talking, divided_late):
        assert_maps(attnscope.capture(attend, (q, k, v)), [scores.softmax(-1)])


def test_heads_that_are_modules_make_one_layer() -> None:
    model = Embedded(nn.Sequential(BlockOfHeads(), BlockOfHeads()))
    trace = attnscope.capture(model, batch()[0])
    assert (trace.layers, trace.heads) == (2, HEADS)
    assert [site.module for site in trace.sites] == ["body.0", "body.1"]
    assert "future-leak" in trace.report().checked


@pytest.mark.parametrize("name", SETTINGS)
def test_transformers_default_attention_gives_its_eager_maps(name: str) -> None:
    eager, arguments = family(name, "eager")
    expected = eager(**arguments, output_attentions=True)
    trace = attnscope.capture(family(name)[0], kwargs=arguments)
    if name == "t5":
        assert_maps(trace, expected.encoder_attentions, within=1e-4)
        assert_maps(trace.decoder, expected.decoder_attentions, within=1e-4)
        assert_maps(trace.cross, expected.cross_attentions, within=1e-4)
    else:
        assert_maps(trace, expected.attentions, arguments.get("attention_mask"), within=1e-4)
        assert trace.decoder is None


def test_a_step_with_a_key_cache_leaves_the_cache_alone() -> None:
    model, arguments = family("llama")
    ids = arguments["input_ids"][:1]
    cache = model(ids[:, :8], use_cache=True).past_key_values
    trace = attnscope.capture(model, (ids[:, 8:],), {"past_key_values": cache})
    whole = attnscope.capture(model, (ids,))
    assert cache.get_seq_length() == 8
    assert_maps(trace, [torch.from_numpy(whole.maps(layer)[:, :, 8:]) for layer in range(2)])
    assert trace.report().faults == []


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("product", ["matmul", "fused"])
def test_other_types(dtype: torch.dtype, product: str) -> None:
    model = Encoder(Design(product=product))
    arguments = batch()
    exact = attnscope.capture(model, arguments)
    report = attnscope.check(model.to(dtype), arguments)
    expected = [torch.from_numpy(exact.maps(layer)) for layer in range(3)]
    assert_maps(report.trace, expected, within=max(1e-5, 3 * torch.finfo(dtype).eps))
    assert report.faults == []
    assert attnscope.check(model.plant("merge-no-transpose", 1), arguments).faults[0].cause == "merge-no-transpose"


def test_autocast_and_inference_mode() -> None:
    model = Encoder(Design())
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        report = attnscope.check(model, batch())
    assert report.faults == [] and "heads-scrambled" in report.checked


def test_a_compiled_model_runs_uncompiled() -> None:
    model = Encoder(Design())
    arguments = batch()
    compiled = torch.compile(model, backend="eager")
    trace = attnscope.capture(compiled, arguments)
    assert np.array_equal(trace.maps(2), attnscope.capture(model, arguments).maps(2))
    assert trace.sites[0].module == "blocks.0.attention"


@pytest.mark.filterwarnings("ignore")
def test_what_cannot_be_seen_is_said() -> None:
    vectors = torch.randn(3, 11, WIDTH)
    traced = torch.jit.trace(torch_encoder(), vectors, check_trace=False)
    classifier = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Softmax(-1), nn.Linear(WIDTH, 3))
    for model in (traced, classifier):
        with pytest.raises(attnscope.AttnscopeError, match="No attention was seen.*attn_implementation") as raised:
            attnscope.capture(model, (vectors,))
        assert raised.value.code == "unsupported"
    with pytest.raises(attnscope.AttnscopeError, match="not seen to mix values"):
        attnscope.capture(lambda x: (x @ x.mT).softmax(-1), (vectors,))

    class KernelAttention(nn.Module):
        def forward(self, x: Tensor) -> Tensor:
            return traced(x)

    report = attnscope.capture(nn.Sequential(torch_encoder(), KernelAttention()), (vectors,)).report()
    assert any(finding.message.startswith("No attention was seen in 1,") for finding in report.findings)


def test_memory_is_limited_and_layers_can_be_chosen() -> None:
    model = Encoder(Design())
    arguments = batch()
    with pytest.raises(attnscope.AttnscopeError, match=r"By layer 2, .* layers=\[0\]") as raised:
        attnscope.capture(model, arguments, max_bytes=50_000)
    assert raised.value.code == "too-large"

    some = attnscope.capture(model, arguments, layers=[0, "blocks.2"], max_bytes=50_000)
    assert [(site.number, site.module) for site in some.sites] == [(0, "blocks.0.attention"), (2, "blocks.2.attention")]
    assert np.array_equal(some.maps(1), attnscope.capture(model, arguments).maps(2))
    assert any("holds only 0 and 2" in finding.message for finding in some.report().findings)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layers": [3]}, "0 to 2"),
        ({"layers": ["block"]}, "first in blocks.0.attention"),
        ({"lengths": [11, 7]}, "3 items of 11 tokens"),
        ({"lengths": [12, 7, 8]}, "3 items of 11 tokens"),
        ({"tokens": ["a", "b"]}, "11 keys"),
        ({"tokens": "some text"}, "list of strings"),
        ({"causal": "yes"}, "True, False or None"),
    ],
)
def test_bad_options_are_named(options: dict[str, Any], message: str) -> None:
    with pytest.raises(attnscope.AttnscopeError, match=message):
        attnscope.capture(Encoder(Design()), batch(), **options)
