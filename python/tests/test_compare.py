"""A port beside its reference: a correct one agrees, and a slip is the first step that differs."""

from __future__ import annotations

import copy
import pickle

import pytest
import torch

import attnscope
import ports
from tiny_families import family

PORTS = {"bert": ports.Bert, "gpt2": ports.Gpt, "llama": ports.Llama, "vit": ports.Vit}
SLIPS = [
    ("bert", "relu", 1, "Layer 1, feed-forward: ReLU, where the reference uses GELU by erf"),
    ("bert", "eps", 1, "feed-forward: layers.1.second has eps 1e-6, where the reference has 1e-12"),
    ("bert", "scale", 1, "attention: the scores have the scale 0.204, where the reference has 0.408"),
    ("bert", "mask", 1, "the mask hides 0 pairs"),
    ("bert", "q-k-swapped", 1, "what serves as Q is the reference's K"),
    ("bert", "bias-missing", 1, "applies encoder.layer.1.attention.output.dense.bias"),
    ("bert", "not-loaded", 1, "layers.1.down.weight is not the reference's encoder.layer.1.output.dense.weight"),
    ("bert", "norms-swapped", 1, "layers.1.first.weight holds the reference's encoder.layer.1.output.LayerNorm.weight"),
    ("bert", "residual", 1, "feed-forward: the residual sum has other terms"),
    ("bert", "embedding-scaled", None, "Before the first layer: the result of words.weight counts 4.9 times"),
    ("bert", "offset", None, "start 1, 2, 3, 4, where the reference's start 0, 1, 2, 3"),
    ("bert", "no-segments", None, "the reference adds embeddings.token_type_embeddings.weight"),
    ("bert", "no-input-norm", None, "the reference applies embeddings.LayerNorm"),
    ("gpt2", "erf", 1, "Layer 1, feed-forward: GELU by erf, where the reference uses GELU by tanh"),
    ("gpt2", "transposed", 1, "blocks.1.proj.weight is the reference's h.1.attn.c_proj.weight, transposed"),
    ("gpt2", "k-not-loaded", 1, "blocks.1.qkv.weight is not the reference's"),
    ("gpt2", "split-by-head", 1, "Q is split into heads in another way"),
    ("gpt2", "heads", 1, "2 heads, where the reference has 4"),
    ("gpt2", "join", 1, "joined in another way"),
    ("gpt2", "table-not-loaded", None, "places is not the reference's wpe.weight"),
    ("gpt2", "no-final-norm", None, "After the last layer: the reference applies ln_f"),
    ("gpt2", "one-layer", None, "has 1 attention layers, where the reference has 2"),
    ("llama", "rotary-layout", 1, "turn neighbouring pairs, where the reference turns the two halves"),
    ("llama", "rotary-base", 1, "with base 500000, where the reference has 10000"),
    ("llama", "no-rotary", 1, "the reference applies rotary positions"),
    ("llama", "key-heads-tiled", 1, "K is split into heads in another way"),
    ("llama", "gate-up-swapped", 1, "what serves as the gate is the reference's up projection"),
    ("llama", "layer-norm", 1, "attention: LayerNorm, where the reference uses RMSNorm"),
    ("vit", "post-norm", 1, "attention: the reference applies"),
    ("vit", "layers-swapped", 0, "holds the reference's"),
    ("vit", "no-positions", None, "the reference adds embeddings.position_embeddings"),
]


def pair(name, slip=None, dtypes=(torch.float32, torch.float32), implementation=None):
    reference, arguments = family(name, implementation)
    mine = PORTS[name](ports.sharpened(reference), slip).eval()
    calls = [
        {key: one.to(dtype) if one.is_floating_point() else one for key, one in arguments.items()} for dtype in dtypes
    ]
    return attnscope.compare(mine.to(dtypes[0]), reference.to(dtypes[1]), (), calls[0], reference_kwargs=calls[1])


@pytest.mark.parametrize("name", PORTS)
@pytest.mark.parametrize("implementation", ["eager", "sdpa"])
@pytest.mark.parametrize(
    "dtypes",
    [(torch.float32,) * 2, (torch.bfloat16,) * 2, (torch.float16, torch.float32), (torch.float32, torch.bfloat16)],
)
def test_a_correct_port_agrees(name, implementation, dtypes):
    result = pair(name, None, dtypes, implementation)
    assert result.agrees and result.level == "ok", result
    assert result.headline.startswith("Agrees with the reference")
    assert ("padding masks not tested" in result.headline) == (name == "vit")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("name", "slip", "layer", "words"), SLIPS, ids=[f"{one[0]}-{one[1]}" for one in SLIPS])
def test_a_slip_is_the_first_difference(name, slip, layer, words, dtype):
    result = pair(name, slip, (dtype, dtype))
    (fault,) = result.faults
    assert (result.agrees, fault.rule, fault.severity, fault.layer) == (False, "differs", "error", layer), result
    assert words in result.headline or (dtype is torch.bfloat16 and slip == "scale"), result
    with open(ports.__file__, encoding="utf-8") as source:
        marked = [
            number for number, line in enumerate(source, 1) if slip in line.strip().partition("  # ")[2].split(", ")
        ]
    assert fault.file == ports.__file__ and (fault.line in marked or not marked), result


@pytest.mark.parametrize("name", ["bert", "mpnet", "gpt2", "llama", "t5", "vit"])
def test_a_model_agrees_with_itself_under_autocast_and_not_once_a_weight_has_changed(name):
    model, arguments = family(name)
    with torch.autocast("cpu", torch.bfloat16):
        assert attnscope.compare(model, model, arguments).agrees
    other = copy.deepcopy(model)
    changed, weight = [pair for pair in other.named_parameters() if pair[1].ndim == 2 and ".1." in pair[0]][-1]
    weight.data += 0.01 * torch.randn_like(weight)
    assert changed in attnscope.compare(other, model, arguments).headline


def test_the_reference_has_a_call_of_its_own():
    reference, arguments = family("bert")
    mine = ports.Bert(reference).eval()
    ids, mask = arguments.values()
    assert attnscope.compare(mine, reference, (ids, mask), reference_kwargs=arguments).agrees
    assert attnscope.compare(mine, reference, (ids,), {"attention_mask": mask}, reference_args=(ids,)).agrees
    shifted = attnscope.compare(mine, reference, (ids, mask), reference_args=(ids.roll(1, 0), mask))
    assert "the positions or ids for words.weight" in shifted.headline


def test_what_cannot_be_compared_does_not_agree():
    reference, arguments = family("gpt2")
    port = ports.Gpt(reference).eval()
    head = torch.nn.Linear(ports.WIDTH, 5)
    result = attnscope.compare(lambda **given: head(port(**given)), reference, arguments)
    assert (result.agrees, result.level, result.faults[0].rule) == (False, "warning", "not-compared")


def test_dropout_that_is_left_on_does_not_agree():
    model, arguments = family("bert")
    assert attnscope.compare(copy.deepcopy(model).train(), model, arguments).faults[0].cause == "dropout-on"


def test_a_comparison_is_saved_and_pickled_with_its_answer(tmp_path):
    result = pair("gpt2", "erf")
    result.trace.save(tmp_path / "mine.safetensors")
    assert attnscope.load(tmp_path / "mine.safetensors").report().headline == result.headline
    again = pickle.loads(pickle.dumps(result))
    assert again == result and (again.reference.maps(1) == result.reference.maps(1)).all()
