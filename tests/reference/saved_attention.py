"""Writes attention as people save it from PyTorch and transformers into tests/fixtures/saved.

Where a file needs joining or picking apart, a file `NAME.expected.npz` beside it has the maps of each kind from one
plain forward pass, as [layers, batch, heads, queries, keys].
"""

import collections
import dataclasses
import json
import types
from typing import Any

import numpy as np
import torch
import transformers

from recording import FIXTURES

FOLDER = FIXTURES / "saved"
SIZES: dict[str, Any] = {"vocab_size": 20, "hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 2}
GENERATE: dict[str, Any] = {"output_attentions": True, "return_dict_in_generate": True, "max_new_tokens": 4}
# The second prompt is padded on the left.
PROMPTS = torch.tensor([[5, 6, 7, 8], [0, 0, 9, 10]])
SOURCES = torch.tensor([[5, 6, 7, 8, 1], [9, 10, 1, 0, 0]])

Output = collections.namedtuple("Output", ["states", "attentions", "cache"])


class Maps(list[torch.Tensor]):
    pass


@dataclasses.dataclass(slots=True)
class Slotted:
    attentions: list[torch.Tensor]


def save(name: str, value: object, **options: Any) -> None:
    torch.save(value, FOLDER / f"{name}.pt", **options)


def expect(name: str, **kinds: Any) -> None:
    arrays: dict[str, Any] = {kind: torch.stack(list(layers)).numpy() for kind, layers in kinds.items()}
    np.savez(FOLDER / f"{name}.expected.npz", **arrays)


def sharpened(model: Any) -> Any:
    for parameter in model.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    if isinstance(model, transformers.PreTrainedModel):
        model.set_attn_implementation("eager")
    return model.eval()


def labels(ids: torch.Tensor) -> list[list[str]]:
    return [["<pad>" if id == 0 else f"w{id}" for id in row] for row in ids.tolist()]


def as_lists(value: Any) -> Any:
    return value.tolist() if isinstance(value, torch.Tensor) else [as_lists(item) for item in value]


def without_cache(output: Any) -> dict[str, Any]:
    return {key: value for key, value in output.items() if not isinstance(value, transformers.Cache)}


def decoder_pass(model: Any, sequences: torch.Tensor, prompt_mask: torch.Tensor) -> Any:
    """The attention of one pass over everything that generation read."""
    ids = sequences[:, :-1]
    mask = torch.ones_like(ids)
    mask[:, : prompt_mask.shape[1]] = prompt_mask.repeat_interleave(len(ids) // len(prompt_mask), 0)
    positions = (mask.cumsum(-1) - 1).clamp(min=0)
    return model(ids, attention_mask=mask, position_ids=positions, output_attentions=True).attentions


def decoder_generations() -> None:
    ends: dict[str, Any] = {"bos_token_id": None, "eos_token_id": None, "pad_token_id": 0}
    model = sharpened(transformers.GPT2LMHeadModel(transformers.GPT2Config(n_positions=16, **ends, **SIZES)))
    mask = (PROMPTS != 0).long()
    settings = GENERATE | {"attention_mask": mask, "suppress_tokens": [0]}
    variants: dict[str, dict[str, Any]] = {
        "cached": {},
        "uncached": {"use_cache": False},
        "static_cache": {"cache_implementation": "static"},
        "one_token": {"max_new_tokens": 1},
        "beams": {"num_beams": 3, "num_return_sequences": 2},
        "uncached_beams": {"num_beams": 3, "use_cache": False},
    }
    for name, more in variants.items():
        output = model.generate(PROMPTS, **settings | more)
        kept = without_cache(output)
        save(name, kept | {"attention_mask": mask, "tokens": labels(output.sequences)})
        expect(name, self=decoder_pass(model, output.sequences, mask))

    output = model.generate(PROMPTS[:1], **GENERATE, output_scores=True, output_hidden_states=True)
    expect("steps", self=decoder_pass(model, output.sequences, mask[:1]))
    steps = output.attentions
    save("steps_whole_output", output)
    save("steps_bare", steps)
    save("steps_stacked", [torch.stack(step) for step in steps])
    save("steps_flat", [layer for step in steps for layer in step])
    save("steps_by_hook", {f"h.{layer}.attn": [step[layer] for step in steps] for layer in range(2)})
    (FOLDER / "steps.json").write_text(json.dumps({"attentions": as_lists(steps)}) + "\n")

    config = transformers.MistralConfig(sliding_window=3, intermediate_size=8, num_key_value_heads=1, **ends, **SIZES)
    model = sharpened(transformers.MistralForCausalLM(config))
    output = model.generate(PROMPTS[:1], **GENERATE)
    save("sliding_window", output.attentions)
    expect("sliding_window", self=decoder_pass(model, output.sequences, mask[:1]))


def encoder_decoders() -> None:
    sizes: dict[str, Any] = {"vocab_size": 20, "d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 2, "num_heads": 2}
    config = transformers.T5Config(decoder_start_token_id=0, attn_implementation="eager", **sizes)
    model = sharpened(transformers.T5ForConditionalGeneration(config))
    mask = (SOURCES != 0).long()

    def forward(name: str, targets: torch.Tensor) -> Any:
        output = model(SOURCES, mask, decoder_input_ids=targets, output_attentions=True, output_hidden_states=True)
        expect(name, self=output.encoder_attentions, decoder=output.decoder_attentions, cross=output.cross_attentions)
        return output

    settings = GENERATE | {"attention_mask": mask, "suppress_tokens": [0, 1]}
    variants: dict[str, dict[str, Any]] = {
        "t5_cached": {},
        "t5_uncached": {"use_cache": False},
        "t5_beams": {"num_beams": 2},
    }
    for name, more in variants.items():
        output = model.generate(SOURCES, **settings | more)
        kept = without_cache(output)
        save(name, kept | {"attention_mask": mask, "target_tokens": labels(output.sequences)})
        forward(name, output.sequences[:, :-1])
        if name == "t5_cached":
            save("t5_bare_cross", output.cross_attentions)
            lists = {key: as_lists(value) for key, value in kept.items()} | {"attention_mask": mask.tolist()}
            (FOLDER / "t5_cached.json").write_text(json.dumps(lists) + "\n")

    # As long as the sources, and padded elsewhere.
    targets = torch.tensor([[0, 11, 12, 1, 0], [0, 13, 14, 15, 1]])
    output = forward("t5", targets)
    save("t5_whole_output", output)
    tokens = {"tokens": labels(SOURCES), "target_tokens": labels(targets)}
    save("t5_square", without_cache(output) | {"attention_mask": mask} | tokens)
    save("t5_square_cross", {"cross_attentions": output.cross_attentions, "attention_mask": mask})
    save("t5_unnamed_cross", {"attention": output.cross_attentions} | tokens)


def swin() -> None:
    config = transformers.SwinConfig(
        image_size=8, patch_size=2, embed_dim=4, depths=[2, 1], num_heads=[1, 2], window_size=2
    )
    model = sharpened(transformers.SwinModel(config))
    save("swin", model(torch.randn(1, 3, 8, 8), output_attentions=True))


def containers() -> None:
    """The same two layers, in each thing that Python can hold them in."""
    maps = torch.randn(2, 1, 2, 3, 3).softmax(-1)
    layers = [layer.clone() for layer in maps]
    states = torch.randn(1, 3, 8)
    expect("held", self=layers)
    save("held_bounded_deque", collections.deque(layers, maxlen=4))
    save("held_list_subclass", Maps(layers))
    save("held_namedtuple", Output(states, tuple(layers), None))
    save("held_slots", Slotted(layers))
    save("held_namespace", types.SimpleNamespace(attn=layers, shape=maps.shape, seen={1, 2}))
    save("held_hook_outputs", [(states, layer, None) for layer in layers])
    save("held_by_layer_and_head", {(layer, head): maps[layer, 0, head] for layer in range(2) for head in range(2)})
    save("held_calls_by_layer", collections.defaultdict(list, {layer: [layers[layer]] for layer in range(2)}))
    # Three axes in a cycle, since a swap of two is its own inverse.
    turned = np.ascontiguousarray(maps.numpy().transpose(2, 3, 1, 4, 0)).transpose(4, 2, 0, 1, 3)
    tokens = [np.str_("a"), b"b", "c"]
    for protocol in (2, 5):
        saved = {"attention": turned, "tokens": tokens, "causal": np.False_}
        save(f"held_turned_{protocol}", saved, pickle_protocol=protocol)
    save("sparse", {"attentions": [layers[0], layers[1].to_sparse()]})


def multihead() -> None:
    module = sharpened(torch.nn.MultiheadAttention(8, 2, batch_first=True))
    x = torch.randn(2, 5, 8)
    padding = SOURCES == 0
    later = torch.ones(5, 5, dtype=torch.bool).triu(1)
    output, weights = module(x, x, x, key_padding_mask=padding, attn_mask=later)
    save("multihead", {"result": (output, weights), "key_padding_mask": padding, "attn_mask": later})

    swapped = sharpened(torch.nn.MultiheadAttention(8, 2))
    save("multihead_swapped", {"attn": swapped(x, x, x)[1], "key_padding_mask": padding})


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    torch.manual_seed(1)
    with torch.no_grad():
        decoder_generations()
        encoder_decoders()
        swin()
        containers()
        multihead()
