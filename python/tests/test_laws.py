"""Each law is broken by one model and kept by its twin. tests/fixtures/models has more."""

from __future__ import annotations

import copy
import itertools
from typing import Any

import numpy as np
import pytest
import torch
import transformers
from stand_ins import VOCAB, Causal, D, Layer, Text, later, some_ids
from torch import Tensor, nn
from torch.nn import functional

import attnscope
from designs import HEADS, WIDTH, Embedded, Stack, textbook, torch_encoder
from encoder_design import Design
from planted import Encoder
from planting import batch
from tiny_families import SETTINGS, family


def rules(model: Any, *args: Any, **options: Any) -> list[str]:
    return [finding.rule for finding in attnscope.check(model, args or (some_ids(),), **options).faults]


def test_padding_that_gets_past_the_mask() -> None:
    def unmasked_mean(q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
        return textbook(q, k, v, padding) + v.mean(1, keepdim=True)

    ids = batch()[0]
    pooled = attnscope.check(Stack(masks_pooling=False), (ids,)).faults
    assert [(one.rule, "x.mean(1)" in str(one.source)) for one in pooled] == [("padding-matters", True)]
    assert rules(Stack(unmasked_mean), ids) == ["padding-matters"]
    assert rules(Stack(), ids) == []


def test_the_future_gets_past_a_causal_mask() -> None:
    class Convolved(Causal):
        def __init__(self, padding: tuple[int, int]) -> None:
            super().__init__()
            self.padding = padding
            self.convolution = nn.Conv1d(D, D, 3)

        def forward(self, x: Tensor, real: None = None) -> Tensor:
            return super().forward(x + self.convolution(functional.pad(x.mT, self.padding)).mT)

    assert rules(Text(lambda: Convolved((2, 0)))) == []
    assert rules(Text(lambda: Convolved((1, 1)))) == ["causal-in-doubt"]
    assert rules(Text(lambda: Convolved((1, 1))), causal=True) == ["future-leak"]
    assert rules(Text(lambda: Convolved((1, 1))), causal=False) == []


def test_a_triangle_that_is_built_was_meant_to_act() -> None:
    model = Text()
    model.register_buffer("hidden", later(32))
    assert [finding.cause for finding in attnscope.check(model, some_ids()).faults] == ["causal-forgotten"]
    assert rules(model, causal=False) == []


def test_a_model_that_is_told_to_be_causal_was_meant_to_be() -> None:
    models = [Text(), Text(Causal), Text()]
    models[0].causal, models[1].causal, models[2].causal = True, True, False
    assert [rules(model) for model in models] == [["causal-in-doubt"], [], []]


def test_a_padding_mask_that_looks_like_a_triangle_is_none() -> None:
    ids, mask = batch((1, 2, 3, 4))
    assert attnscope.check(Encoder(Design()), (ids, mask)).faults == []
    model = Text()
    assert rules(lambda ids, unread: model(ids), some_ids(), later(12)) == ["causal-in-doubt"]


def test_a_decoder_with_no_mask() -> None:
    model = nn.Transformer(WIDTH, HEADS, 1, 1, 32, batch_first=True).eval()
    assert rules(model, torch.randn(3, 9, WIDTH), torch.randn(3, 5, WIDTH)) == ["causal-in-doubt"]


@pytest.mark.parametrize("items", [5, 8, 10, 32])
def test_attention_along_the_first_axis_is_a_question_until_it_is_answered(items: int) -> None:
    model = torch_encoder(batch_first=False)
    vectors = torch.randn(items, 10, WIDTH)
    assert rules(model, vectors) == ["axes-in-doubt"]
    assert rules(model, vectors, lengths=[items] * 10) == []


def test_weights_that_are_shared_or_out_of_reach() -> None:
    model = Text()
    model.layers = nn.ModuleList([Layer()] * 2)
    assert rules(model) == ["shared-module"]
    del model.layers
    model.layers = [Layer(), Layer()]
    (fault,) = attnscope.check(model, some_ids()).faults
    assert fault.rule == "not-trainable" and "self.layers" in str(fault.source)

    model = Text()
    model.forward = lambda ids: model.layers[0](model.layers[0](model.embedding(ids) + model.positions[:12]))
    assert rules(nn.Sequential(model)) == ["shared-module"]


def test_weights_that_are_made_in_the_first_call_are_no_fault() -> None:
    class Late(Text):
        head = None

        def forward(self, ids: Tensor) -> Tensor:
            self.made = getattr(self, "made", None) or nn.Linear(D, 5)
            return self.made(super().forward(ids))

    assert rules(Late()) == []


def test_results_that_go_nowhere() -> None:
    model = Text()

    def drops_a_norm(ids: Tensor) -> Tensor:
        x = model(ids)
        functional.layer_norm(x, (D,))
        return x

    def ignores_the_layers(ids: Tensor) -> Tensor:
        x = model.embedding(ids) + model.positions[:12]
        _ = model.layers[1](model.layers[0](x))
        return x[:, 0]

    assert rules(drops_a_norm) == ["result-dropped"]
    assert rules(ignores_the_layers) == ["unchained"]


def test_a_variable_that_is_never_read() -> None:
    model, norm = Text(), nn.LayerNorm(D)

    def overwritten(ids: Tensor) -> Tensor:
        x = model(ids)
        y = norm(x)
        y = x + 1
        return y

    def read_on_another_branch(ids: Tensor) -> Tensor:
        x = model(ids)
        for _ in range(2):
            y = norm(x)
        _unwanted = norm(x)
        turned = (x + 1).mT
        turned = x
        return y if len(ids) == 1 else turned

    def read_after_an_error(ids: Tensor) -> Tensor:
        x = model(ids)
        spare = norm(x)
        try:
            return x + 1
        except RuntimeError:
            return spare

    assert rules(read_after_an_error) == []
    (fault,) = attnscope.check(overwritten, some_ids()).faults
    assert (fault.rule, fault.source) == ("result-dropped", "y = norm(x)")
    assert rules(read_on_another_branch) == []


def test_an_item_gives_the_same_in_any_place() -> None:
    model, table = Text(), nn.Parameter(torch.randn(3, 1, D))

    def swaps_axes(ids: Tensor) -> Tensor:
        x = model(ids)
        return x.view(12, 3, D).transpose(0, 1)

    (fault,) = attnscope.check(swaps_axes, some_ids()).faults
    assert fault.rule == "items-mix" and "x.view(12, 3, D)" in str(fault.source)
    assert rules(lambda ids: model(ids) + table) == ["items-mix"]
    assert rules(lambda ids, others: model(ids)[:, 0] @ model(others)[:, 0].T, some_ids(), some_ids()) == []
    assert rules(lambda ids: torch.stack([row[end] for row, end in zip(model(ids), (11, 4, 6), strict=True)])) == []
    assert rules(lambda ids: model(ids).transpose(0, 1).flatten(0, 1)) == []
    # What the function finds by itself cannot be moved with the items.
    weights = torch.rand(3, 1, 1)
    assert rules(lambda ids: model(ids) * weights) == []


def test_as_many_items_as_tokens() -> None:
    ids = batch((8, 5, 3, 6, 8, 2, 7, 4))[0]
    assert rules(Stack(), ids) == [] and rules(Stack(masks_pooling=False), ids) == ["padding-matters"]
    assert "future-leak" in attnscope.check(Text(Causal), torch.randint(1, VOCAB, (8, 8))).checked


@pytest.mark.parametrize("is_masked", [True, False])
def test_padding_among_frames_that_are_fewer_than_the_input(is_masked: bool) -> None:
    halve, encoder, convolution = nn.Conv1d(5, WIDTH, 2, 2), torch_encoder(), nn.Conv1d(WIDTH, WIDTH, 3, padding=1)

    def listen(sound: Tensor, lengths: Tensor) -> Tensor:
        padding = torch.arange(20) >= lengths[:, None] // 2
        x = encoder(halve(sound.mT).mT, src_key_padding_mask=padding)
        return convolution((x.masked_fill(padding[..., None], 0) if is_masked else x).mT).mT

    faults = attnscope.check(listen, (torch.randn(2, 40, 5), torch.tensor([40, 28]))).faults
    assert [(one.rule, "convolution(" in str(one.source)) for one in faults] == [("padding-matters", True)] * (
        not is_masked
    )


def test_a_short_second_axis_is_taken_for_the_batch_and_a_short_first_one_too() -> None:
    model = torch_encoder(batch_first=False)
    report = attnscope.check(model, torch.randn(12, 3, WIDTH))
    assert report.faults == [] and any("12 tokens of 3 items" in note.message for note in report.findings)
    assert rules(model, torch.randn(3, 12, WIDTH), later(3)) == ["swapped-axes"]


def test_attention_by_itself_on_three_inputs() -> None:
    q, k, v = torch.randn(3, 2, 4, 12, 8)
    attend = functional.scaled_dot_product_attention
    assert rules(lambda q, k, v: attend(q, k, v, ~later(12)), q, k, v) == []
    assert rules(lambda q, k, v: attend(q, k, v, later(12)), q, k, v) == ["hidden-keys"]
    assert rules(lambda q, k, v: (q / 8**0.5 @ k.mT).softmax(-1) @ v, q, k, v) == []
    assert rules(lambda q, k, v: (q @ k.mT).softmax(-1) @ v, q, k, v) == ["score-scale"]


def test_decoder_layers_that_are_not_chained() -> None:
    layers = nn.ModuleList(nn.TransformerDecoderLayer(WIDTH, HEADS, 32, batch_first=True) for _ in range(2)).eval()

    def decode(x: Tensor, memory: Tensor) -> Tensor:
        return [layer(x, memory, later(5)) for layer in layers][-1]

    assert rules(decode, torch.randn(3, 5, WIDTH), torch.randn(3, 9, WIDTH)) == ["unchained"]


def test_a_padded_target_does_not_test_the_masks_of_the_source() -> None:
    model, arguments = family("t5")
    assert attnscope.check(model, arguments).headline == "No fault found"
    ids, mask = batch()
    arguments = {"input_ids": batch((9, 9, 9))[0], "decoder_input_ids": ids, "decoder_attention_mask": mask}
    report = attnscope.check(model, arguments)
    assert report.headline == "No fault found; padding masks not tested" and "of input_ids" in str(report)


def test_columns_that_have_their_own_rows_need_no_positions() -> None:
    model = nn.Sequential(nn.Embedding(480, WIDTH), torch_encoder())
    assert rules(lambda ids: model(ids + 40 * torch.arange(12)), some_ids() % 40) == []


def test_states_that_vanish_are_no_ignored_input() -> None:
    model = torch_encoder()
    report = attnscope.check(lambda x: model(x * 1e-12 + 1), torch.randn(3, 11, WIDTH))
    assert "input-ignored" in [entry.rule for entry in report.unchecked]


def test_a_softmax_before_the_loss() -> None:
    model, head = Text(), nn.Linear(D, VOCAB)
    assert rules(lambda ids: functional.cross_entropy(head(model(ids)).mT, ids)) == []
    assert rules(lambda ids: functional.cross_entropy(head(model(ids)).softmax(-1).flatten(0, 1), ids.flatten())) == [
        "softmax-before-loss"
    ]


def test_what_could_not_be_tested_does_not_pass() -> None:
    model = Text()
    calls, more_calls = itertools.count(), itertools.count()
    assert rules(lambda ids: model(ids) * (1 + next(calls))) == ["not-tested"]
    assert rules(lambda ids: model(ids) * (1 / (1 - next(more_calls)))) == ["not-tested"]
    assert rules(lambda ids: model(ids).numpy()) == []


def test_dropout_in_eval_mode_is_not_told_to_call_eval() -> None:
    model = Text().eval()
    (fault,) = attnscope.check(lambda ids: functional.dropout(model(ids), 0.1), some_ids()).faults
    assert (
        fault.cause == "dropout-on" and "even in eval mode" in fault.message and "model.eval()" not in str(fault.right)
    )


def test_a_long_input_is_cut_and_not_refused() -> None:
    ids = torch.randint(1, 40, (2, 512))
    model = nn.Sequential(nn.Embedding(40, WIDTH), torch_encoder())
    report = attnscope.check(model, ids, max_bytes=3_000_000)
    assert (report.trace.keys, report.faults[0].cause) == (64, "no-positions")
    assert any("512 tokens, and 64" in finding.message for finding in report.findings)
    assert attnscope.check(Embedded(torch_encoder()), batch()[0], max_bytes=50_000).trace.keys == 11


def test_the_shortest_input_is_taken_even_if_its_states_do_not_fit() -> None:
    layer = nn.TransformerEncoderLayer(WIDTH, 2, 4096, batch_first=True)
    model = nn.Sequential(nn.Embedding(40, WIDTH), layer, copy.deepcopy(layer)).eval()
    assert attnscope.check(model, torch.randint(1, 40, (2, 512)), max_bytes=200_000).trace.keys == 16


def writer(name: str) -> Any:
    config = transformers.AutoConfig.for_model(name, initializer_range=0.25, **SETTINGS[name])
    return transformers.AutoModelForCausalLM.from_config(config).eval()


@pytest.mark.parametrize("settings", [{}, {"cache_implementation": "static"}, {"use_cache": False}])
@pytest.mark.parametrize("name", ["gpt2", "llama"])
def test_a_generation_is_one_map_for_each_layer(name: str, settings: dict[str, Any]) -> None:
    model = writer(name)
    mask = batch()[1].flip(1)
    ids = torch.randint(3, 40, mask.shape) * mask
    arguments = {"attention_mask": mask, "max_new_tokens": 4, "min_new_tokens": 4, **settings}
    report = attnscope.check(model.generate, (ids,), arguments)
    assert report.faults == [] and ("cache-differs" in report.checked) == settings.get("use_cache", True)

    # Item 0 has no padding, so a whole pass needs nothing but its ids.
    whole = attnscope.capture(model, model.generate(ids, **arguments)[:1, :-1])
    assert (report.trace.layers, report.trace.queries, report.trace.keys) == (2, 14, 14)
    np.testing.assert_allclose(report.trace.maps(1)[:1], whole.maps(1), atol=1e-4)


@pytest.mark.parametrize("counts_on", [True, False])
def test_a_loop_that_is_written_by_hand(counts_on: bool) -> None:
    model = writer("llama")

    def write(ids: Tensor) -> list[int]:
        step = model(ids)
        written = []
        for count in range(3):
            written.append(int(step.logits[0, -1].argmax()))
            place = torch.tensor([[ids.shape[1] + count if counts_on else 0]])
            step = model(torch.tensor([written[-1:]]), past_key_values=step.past_key_values, position_ids=place)
        return written

    report = attnscope.check(write, torch.randint(3, 40, (1, 8)))
    assert [finding.rule for finding in report.faults] == ([] if counts_on else ["cache-differs"])
    assert (report.trace.layers, report.trace.queries) == (2, 11) and "cache-differs" in report.checked


@pytest.mark.parametrize("is_aligned", [True, False])
@pytest.mark.parametrize("step_alone", [True, False])
def test_a_prompt_that_comes_in_two_chunks(is_aligned: bool, step_alone: bool) -> None:
    words, places, qkv = nn.Embedding(40, 16), nn.Embedding(20, 16), nn.Linear(16, 48)

    def step(ids: Tensor, past: Tensor) -> tuple[Tensor, Tensor]:
        start, count = past.shape[3], ids.shape[1]
        states = words(ids) + places(torch.arange(start, start + count))
        q, k, v = qkv(states).unflatten(2, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        k, v = torch.cat([past[0], k], 2), torch.cat([past[1], v], 2)
        shown = torch.ones(count, start + count, dtype=torch.bool).tril(start if is_aligned else 0)
        return states + nn.functional.scaled_dot_product_attention(q, k, v, shown).transpose(1, 2).flatten(
            2
        ), torch.stack([k, v])

    def in_chunks(ids: Tensor) -> Tensor:
        return step(ids[:, 7:], past if step_alone else step(ids[:, :7], empty)[1])[0]

    ids, empty = torch.randint(3, 40, (1, 12)), torch.zeros(2, 1, 2, 0, 8)
    past = step(ids[:, :7], empty)[1].detach()
    assert rules(in_chunks, ids) == ([] if is_aligned else ["hidden-keys"])
