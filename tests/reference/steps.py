"""Writes tests/fixtures/views/steps.json: one token's numbers at each step of a layer.

They are of the sharp encoder in tests/fixtures/mistakes under each mistake, and of three models that transformers runs.
Each is named by the id of its step, and by its own name there unless it is the step's result.
"""

import json
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import AutoModel
from transformers.models.qwen3.modeling_qwen3 import apply_rotary_pos_emb

from encoder_design import Weights
from mistakes import IDS, MISTAKES, torch_encoder, with_mistake

FIXTURES = Path(__file__).parent.parent / "fixtures"
LAYER, HEAD, QUERY = 1, 2, 3
SOURCE = [5, 9, 2, 7, 3, 11, 4]
TARGET = [0, 8, 6, 13, 2]

Numbers = dict[str, Tensor]


def without_padding(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    """For when padding has no key left. Such a row is zeros in attnscope, as in scaled_dot_product_attention."""
    return inputs[0].masked_fill((IDS == 0)[..., None], 0)


def steps_under(state: Weights, mistake: str) -> Numbers:
    """Each value has the batch first, then any heads, then the tokens."""
    encoder = with_mistake(state, mistake)
    block = encoder.blocks[LAYER]
    seen = watch(block)
    if mistake == "causal-flipped":
        for each in encoder.blocks:
            each.attention.out.register_forward_pre_hook(without_padding)
    encoder.output_and_maps(IDS, IDS != 0)
    noted = block.attention.steps
    if mistake == "correct":
        reference = torch_encoder()
        reference.load_state_dict(state)
        torch.testing.assert_close(seen[""], reference.layers[LAYER](seen["<"], src_key_padding_mask=IDS == 0))
    steps = {
        "input": seen["<"],
        "qkv Q_i": noted["q"],
        "qkv K_i": noted["k"],
        "qkv V_i": noted["v"],
        "split": noted["split"],
        "scores": noted["scale"] * block.attention.divisor(),
        "scale": noted["scale"],
        "mask": noted["mask"],
        "softmax": noted["softmax"],
        "values": noted["values"],
        "join": seen["<attention.out"],
        "project": seen["attention.out"],
        "attention-residual": seen["<attention_norm"],
        "attention-norm": seen["attention_norm"],
        "widen": seen["up"],
        "activate": seen["<down"],
        "narrow": seen["down"],
        "feed-forward-residual": seen["<feed_forward_norm"],
        "feed-forward-norm": seen["feed_forward_norm"],
    }
    # Item 1 is the one with padding.
    return {name: values[1:] for name, values in steps.items()}


def watch(block: nn.Module) -> Numbers:
    """Fills with each module's output as the block runs, and under "<name" with its input."""
    seen: Numbers = {}
    for name, module in block.named_modules():

        def keep(_: nn.Module, inputs: tuple[Tensor, ...], output: Tensor, name: str = name) -> None:
            seen[name] = (output[0] if isinstance(output, tuple) else output).clone()
            if inputs:
                seen[f"<{name}"] = inputs[0].clone()

        module.register_forward_hook(keep)
    return seen


def load(name: str) -> nn.Module:
    return AutoModel.from_pretrained(FIXTURES / "modern" / name, dtype=torch.float32, attn_implementation="eager")


def qwen3() -> Numbers:
    """Pre-norm, RMSNorm, shared key heads, norms on q and k, rotary positions and a gate."""
    model = load("qwen3")
    seen = watch(model.layers[LAYER])
    result = model(torch.tensor([SOURCE]), output_attentions=True)
    turns = model.rotary_emb(seen[""], torch.arange(len(SOURCE))[None])
    normed = [seen[f"self_attn.{name}_norm"].transpose(1, 2) for name in "qk"]
    q, k = apply_rotary_pos_emb(*normed, *turns)
    return {
        "input": seen["<input_layernorm"],
        "attention-norm": seen["input_layernorm"],
        "qkv K_i": seen["self_attn.k_proj"],
        "split": seen["<self_attn.q_norm"].transpose(1, 2),
        "head-norm": normed[0],
        "rotate": q,
        "scores": q @ k.repeat_interleave(2, dim=1).mT,
        "softmax": result.attentions[LAYER],
        "join": seen["<self_attn.o_proj"],
        "project": seen["self_attn.o_proj"],
        "attention-residual": seen["<post_attention_layernorm"],
        "feed-forward-norm": seen["post_attention_layernorm"],
        "widen u_i": seen["mlp.gate_proj"],
        "widen u′_i": seen["mlp.up_proj"],
        "activate": seen["<mlp.down_proj"],
        "narrow": seen["mlp"],
        "feed-forward-residual": seen[""],
        "final-norm": result.last_hidden_state,
    }


def t5() -> dict[str, Numbers]:
    """A decoder's two kinds of attention, with a relative bias and no scale."""
    model = load("t5")
    seen = watch(model.decoder.block[LAYER])
    result = model(torch.tensor([SOURCE]), decoder_input_ids=torch.tensor([TARGET]), output_attentions=True)
    bias = model.decoder.block[0].layer[0].SelfAttention.compute_bias(len(TARGET), len(TARGET))

    def scores(attention: str) -> Tensor:
        q, k = (seen[f"{attention}.{name}"].unflatten(-1, (4, 6)).transpose(1, 2) for name in "qk")
        return q @ k.mT

    own, cross = "layer.0.SelfAttention", "layer.1.EncDecAttention"
    ending = {"activate": seen["<layer.2.DenseReluDense.wo"], "final-norm": result.last_hidden_state}
    return {
        "t5-decoder": {
            "scale": scores(own),
            "bias": scores(own) + bias,
            "softmax": result.decoder_attentions[LAYER],
            "attention-residual": seen["layer.0"],
            "cross": seen[f"{cross}.o"],
            "cross-residual": seen["layer.1"],
            **ending,
        },
        "t5-cross": {
            "self": seen[f"{own}.o"],
            "attention-norm": seen["layer.1.layer_norm"],
            "qkv": seen[f"{cross}.q"],
            "scale": scores(cross),
            "softmax": result.cross_attentions[LAYER],
            "join": seen[f"<{cross}.o"],
            "attention-residual": seen["layer.1"],
            **ending,
        },
    }


def dinov2() -> Numbers:
    """LayerScale, on vectors that the test makes too."""
    layers = load("dinov2").encoder.layer
    seen = watch(layers[LAYER])
    x = torch.arange(7 * 16.0).square().remainder(17).view(1, 7, 16) / 8 - 1
    for layer in layers:
        x = layer(x)
    return {
        "project": seen["<layer_scale1"],
        "attention-gain": seen["layer_scale1"],
        "narrow": seen["<layer_scale2"],
        "feed-forward-gain": seen["layer_scale2"],
        "feed-forward-residual": x,
    }


def written(values: Tensor) -> list[float | None]:
    """The query's numbers. A hidden score and NaN are both null."""
    row = values[0, HEAD, QUERY] if values.dim() == 4 else values[0, QUERY]
    return [float(f"{number:.6g}") if abs(number) < 1e8 else None for number in row.tolist()]


@torch.no_grad()
def main() -> None:
    state = load_file(FIXTURES / "mistakes/weights.safetensors")
    cases = {mistake: steps_under(state, mistake) for mistake in ["correct", *MISTAKES]}
    cases |= {"qwen3": qwen3(), "dinov2": dinov2(), **t5()}
    numbers = {case: {name: written(values) for name, values in steps.items()} for case, steps in cases.items()}
    (FIXTURES / "views/steps.json").write_text(json.dumps(numbers, separators=(",", ":"), ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()
