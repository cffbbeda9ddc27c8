"""Each planted mistake is named, and correct models raise no alarm."""

from __future__ import annotations

import functools
from typing import Any

import pytest
import torch
from torch import Tensor, nn

import attnscope
from designs import HEADS, WIDTH, Embedded, Stack, correct_cases, join, split, textbook, torch_encoder
from encoder_design import Design
from planted import Encoder
from planting import IN_INPUT, MISTAKES, batch, can_plant, train
from tiny_families import SETTINGS, TEXT, family

DESIGNS = {
    "textbook": Design(),
    "fused": Design(product="fused", norm="pre", positions="rotary"),
    "causal": Design(product="einsum", norm="pre", causal=True, positions="table"),
}
# With no reference, that one is a correct model with other names for its weights.
FINDABLE = [mistake for mistake in MISTAKES if mistake != "keys-values-swapped"]


def causes(report: attnscope.Report) -> list[tuple[str | None, int | None]]:
    return [(finding.cause, finding.layer) for finding in report.faults]


def reason(report: attnscope.Report, rule: str) -> str:
    assert rule not in report.checked
    return next(entry.reason for entry in report.unchecked if entry.rule == rule)


@functools.cache
def trained() -> Encoder:
    torch.manual_seed(1)
    return train(Encoder(Design()))


@pytest.mark.parametrize(
    ("name", "mistake"),
    [(name, mistake) for name, design in DESIGNS.items() for mistake in FINDABLE if can_plant(mistake, design)],
)
def test_a_mistake_is_named_in_all_layers_and_in_one(name: str, mistake: str) -> None:
    design = DESIGNS[name]
    for layer in [None] if mistake in IN_INPUT else [None, 2]:
        report = attnscope.check(Encoder(design).plant(mistake, layer), batch(), causal=design.causal or None)
        first_layer = layer or int(mistake == "layers-not-chained")
        assert causes(report) == [(mistake, first_layer)]
        assert report.faults[0].module == f"blocks.{first_layer}" + ("" if mistake == "dropout-on" else ".attention")


@pytest.mark.parametrize("mistake", [mistake for mistake in FINDABLE if can_plant(mistake, Design())])
def test_a_mistake_is_named_in_a_trained_model_with_its_line(mistake: str) -> None:
    fault = attnscope.check(trained().plant(mistake), batch()).faults[0]
    assert fault.cause == mistake
    with open(Encoder.forward.__code__.co_filename, encoding="utf-8") as file:
        marked = [number for number, line in enumerate(file, 1) if mistake in line.partition("  # ")[2].split()]
    if marked:
        assert (fault.file, [fault.line]) == (Encoder.forward.__code__.co_filename, marked)


@pytest.mark.parametrize("mistake", ["no-scale", "no-transpose", "merge-no-transpose", "no-residual", "mask-forgotten"])
def test_vectors_and_a_single_layer(mistake: str) -> None:
    model = Encoder(Design(layers=1)).plant(mistake)
    assert causes(attnscope.check(model, (torch.randn(3, 11, 24), batch()[1]))) == [(mistake, 0)]


def test_an_inverted_mask_with_no_padding() -> None:
    for product in ("matmul", "fused"):
        model = Encoder(Design(product=product)).plant("mask-inverted", 1)
        assert causes(attnscope.check(model, batch((9, 9)))) == [("mask-inverted", 1)]


@pytest.mark.parametrize("mistake", ["no-residual", "residual-source", "no-norm", "norm-over-tokens"])
def test_a_last_layer_that_is_no_module(mistake: str) -> None:
    model = Encoder(Design()).plant(mistake, 2)
    head = nn.Sequential(nn.Linear(24, 24), nn.ReLU(), nn.Linear(24, 24))

    def run(ids: Tensor) -> Any:
        x = model.embed(ids)
        for block in model.blocks:
            x = block.forward(x, ids == 0)
        return head(x)

    assert causes(attnscope.check(run, batch()[0])) == [(mistake, 2)]
    model.plant("")
    assert attnscope.check(run, batch()[0]).faults == []


def test_the_second_residual_by_itself() -> None:
    report = attnscope.check(Encoder(Design()).plant("no-residual:second", 1), batch())
    assert causes(report) == [("no-residual", 1)]
    assert "feed-forward" in report.faults[0].message


@pytest.mark.parametrize("design", [*DESIGNS.values(), Design(positions="bias"), Design(heads=1), Design(layers=1)])
def test_correct_encoders_pass_every_experiment(design: Design) -> None:
    report = attnscope.check(Encoder(design), batch())
    assert report.level == "ok"
    expected = {"unchained"} if design.layers == 1 else set()
    assert {entry.rule for entry in report.unchecked} - {"future-leak"} == expected
    report.raise_for_faults()


def test_a_trained_encoder_passes() -> None:
    assert attnscope.check(trained().plant(""), batch()).faults == []


@pytest.mark.parametrize("name", correct_cases())
def test_no_alarm_on_other_designs(name: str) -> None:
    assert attnscope.check(*correct_cases()[name]).faults == []


@pytest.mark.parametrize("name", SETTINGS)
def test_no_alarm_on_transformers(name: str) -> None:
    report = attnscope.check(*family(name))
    assert report.faults == []
    assert {"heads-scrambled", "residual", "unnormalised", "unchained", "items-mix"} <= set(report.checked)


def test_what_may_be_meant_is_a_note() -> None:
    def note(report: attnscope.Report) -> str:
        assert report.faults == []
        return " ".join(f"{one.message} {one.advice}" for one in report.findings if one.rule == "design")

    sinks = family("gpt_oss", **TEXT, num_key_value_heads=2, head_dim=8, num_local_experts=4)
    assert "learned sink" in note(attnscope.check(*sinks))
    assert "1.3 times" in note(attnscope.check(Stack(lambda q, *rest: textbook(1.3 * q, *rest)), batch()[0]))
    model = Encoder(Design())
    assert note(attnscope.check(model, batch())) == ""
    assert "no dropout ran" in note(attnscope.check(lambda x: model(x) + torch.randn(24), batch()[0]))
    assert "only the causal mask" in note(attnscope.check(Encoder(Design(causal=True, positions="none")), batch()))


def test_no_package_and_no_learned_bias_excuses_a_missing_scale() -> None:
    model, arguments = family("bert")
    model.encoder.layer[1].attention.self.scaling = 1.0
    assert causes(attnscope.check(model, arguments)) == [("no-scale", 1)]
    assert causes(attnscope.check(Encoder(Design(positions="bias")).plant("no-scale"), batch())) == [("no-scale", 0)]


def test_mistakes_with_the_layers_of_pytorch() -> None:
    ids, mask = batch()
    vectors = torch.randn(3, 11, WIDTH)
    encoder = torch_encoder()
    assert causes(attnscope.check(torch_encoder(False), (vectors,))) == [("batch-first", 0)]
    assert causes(attnscope.check(torch_encoder(False), (torch.randn(8, 11, WIDTH),), lengths=[11] * 8)) == [
        ("batch-first", 0)
    ]
    (doubt,) = attnscope.check(Embedded(torch_encoder(False)), (batch((9,) * 8)[0],)).faults
    assert (doubt.severity, doubt.alternatives) == ("warning", ("positions-over-batch", "batch-first"))
    assert causes(attnscope.check(torch_encoder().train(), (vectors,))) == [("dropout-on", 0)]
    assert causes(attnscope.check(encoder, (vectors,), lengths=[11, 7, 8])) == [("mask-forgotten", 0)]
    assert causes(attnscope.check(nn.Sequential(nn.Embedding(40, WIDTH), encoder), (ids,))) == [("no-positions", 0)]
    assert attnscope.check(encoder, (vectors,), causal=True).faults[0].rule == "future-leak"

    inverted = attnscope.check(encoder, (vectors,), {"src_key_padding_mask": mask.bool()})
    assert causes(inverted)[0] == ("mask-inverted", 0)
    added = attnscope.check(encoder, (vectors,), {"src_key_padding_mask": 1.0 - mask})
    assert causes(added) == [("mask-added", 0)] and "by +1" in added.faults[0].message


def test_mistakes_in_a_model_that_makes_its_own_mask() -> None:
    def inverted(q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
        return textbook(q, k, v, ~padding)

    def attends_over_heads(q: Tensor, k: Tensor, v: Tensor, _: Tensor) -> Tensor:
        q, k, v = (split(x).transpose(1, 2) for x in (q, k, v))
        return nn.functional.scaled_dot_product_attention(q, k, v).flatten(2)

    def mixes_items(q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
        return join(split(textbook(q, k, v, padding))).transpose(0, 1).reshape(v.shape)

    ids = batch()[0]
    assert causes(attnscope.check(Stack(inverted), (ids,)))[0] == ("mask-inverted", 0)
    assert causes(attnscope.check(Stack(attends_over_heads), (ids,))) == [("no-transpose", 0)]
    assert [(one.rule, one.layer) for one in attnscope.check(Stack(mixes_items), (ids,)).faults] == [("items-mix", 0)]


def test_experiments_that_could_not_run_say_why() -> None:
    report = attnscope.check(Encoder(Design(layers=1)), (torch.randn(1, 9, 24),))
    assert "one item" in reason(report, "items-mix")
    assert "padding" in reason(report, "padding-leak")
    assert "not token ids" in reason(report, "no-positions")
    assert "one layer" in reason(report, "unchained")

    model = Encoder(Design())

    assert report.headline == "No fault found; padding masks and causality not tested"
    assert attnscope.check(model, batch(), causal=False).headline == "No fault found"
    assert "attnscope.check" in reason(attnscope.capture(model, batch()).report(), "residual")


def test_a_report_prints_and_raises() -> None:
    model = nn.Sequential()
    model.add_module("<b>", Encoder(Design()).plant("no-scale", 1))
    report = attnscope.check(model, batch()[0])
    assert "warning[no-scale]" in str(report) and "scores = q @ k.transpose(-2, -1) / divisor" in str(report)
    assert "&lt;b&gt;.blocks.1.attention" in report._repr_html_()
    report.raise_for_faults(warnings=False)
    with pytest.raises(AssertionError, match="no-scale"):
        report.raise_for_faults()
    assert [frame.source for frame in report.faults[0].stack][-3:-1] == [
        "attended = self.attention(normed, padding)",
        "heads = self.mix(self.rotate(q), self.share(self.rotate(k)), self.share(v), padding)",
    ]


def test_a_test_can_demand_one_rule_and_accept_one_design() -> None:
    report = attnscope.check(Encoder(Design()).plant("no-scale"), batch())
    report.raise_for_faults(ignore=["score-scale"], require=["padding-leak"])
    report.raise_for_faults(ignore="no-scale")
    with pytest.raises(AssertionError, match="no-scale"):
        report.raise_for_faults(ignore=["residual"])
    with pytest.raises(AssertionError, match="future-leak is required, and was not tested.*causal=True"):
        report.raise_for_faults(ignore=["no-scale"], require=["future-leak"])
    for options in ({"ignore": ["no-scales"]}, {"require": ["no-scale"]}):
        with pytest.raises(attnscope.AttnscopeError, match="is no rule"):
            report.raise_for_faults(**options)


def test_each_thing_is_said_once() -> None:
    model = nn.Transformer(WIDTH, HEADS, 2, 2, 32, batch_first=True).eval()
    arguments = (0.1 * torch.randn(3, 9, WIDTH), 0.1 * torch.randn(3, 5, WIDTH))
    report = attnscope.check(model, arguments, {"tgt_mask": model.generate_square_subsequent_mask(5)})
    assert [finding.rule for finding in report.findings] == ["uniform"]
