"""Writes tests/fixtures/views/steps.json: one token's numbers at each step of a layer.

They are of the sharp encoder in tests/fixtures/mistakes under each mistake, and of three models that transformers runs.
Each is named by the id of its step, and by its own name there unless it is the step's result.
"""

import json
import math
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import AutoModel
from transformers.models.qwen3.modeling_qwen3 import apply_rotary_pos_emb

from mistakes import D_K, HEADS, IDS, MISTAKES, WIDTH, Encoder, attend, mask_scores, normalise

FIXTURES = Path(__file__).parent.parent / "fixtures"
LAYER, HEAD, QUERY = 1, 2, 3
SOURCE = [5, 9, 2, 7, 3, 11, 4]
TARGET = [0, 8, 6, 13, 2]

Numbers = dict[str, Tensor]


def layer_steps(layer: nn.TransformerEncoderLayer, x: Tensor, mistake: str) -> Numbers:
    """Each value has the batch first, then any heads, then the tokens."""
    batch, tokens = IDS.shape
    attention = layer.self_attn
    whole = list(nn.functional.linear(x, attention.in_proj_weight, attention.in_proj_bias).chunk(3, -1))
    if mistake == "keys-values-swapped":
        whole = [whole[0], whole[2], whole[1]]
    if mistake == "no-transpose":
        q, k, v = (part.reshape(batch, HEADS, tokens, D_K) for part in whole)
    else:
        q, k, v = (part.view(batch, tokens, HEADS, D_K).transpose(1, 2) for part in whole)
    scores = q @ (k.reshape(batch, HEADS, D_K, tokens) if mistake == "key-reshaped" else k.mT)
    scaled = scores / {"no-scale": 1, "scale-d-model": math.sqrt(WIDTH), "no-root": D_K}.get(mistake, math.sqrt(D_K))
    _, weights = attend(layer, x, mistake)
    if mistake == "causal-flipped":
        # Padding has no key left. Such a row is zeros in attnscope, as in scaled_dot_product_attention.
        weights = weights.masked_fill((IDS == 0)[:, None, :, None], 0)
    mixed = weights @ v
    joined = (mixed if mistake == "merge-no-transpose" else mixed.transpose(1, 2)).reshape(batch, tokens, WIDTH)
    attended = attention.out_proj(joined)

    kept = 0 if mistake == "no-residual" else 1
    first_sum = kept * x + attended
    h = normalise(layer.norm1, first_sum, mistake)
    hidden = layer.linear1(h)
    narrowed = layer.linear2(hidden.relu())
    second_sum = kept * (x if mistake == "residual-source" else h) + narrowed
    return {
        "input": x,
        "qkv Q_i": whole[0],
        "qkv K_i": whole[1],
        "qkv V_i": whole[2],
        "split": q,
        "scores": scores,
        "scale": scaled,
        "mask": mask_scores(scaled, mistake),
        "softmax": weights,
        "values": mixed,
        "join": joined,
        "project": attended,
        "attention-residual": first_sum,
        "attention-norm": h,
        "widen": hidden,
        "activate": hidden.relu(),
        "narrow": narrowed,
        "feed-forward-residual": second_sum,
        "feed-forward-norm": normalise(layer.norm2, second_sum, mistake),
    }


def with_mistake(encoder: Encoder, mistake: str) -> Numbers:
    embeddings = x = encoder.embed(mistake)
    steps: Numbers = {}
    for layer in list(encoder.layers)[: LAYER + 1]:
        assert isinstance(layer, nn.TransformerEncoderLayer)
        given = embeddings if mistake == "layers-not-chained" else x
        steps = layer_steps(layer, given, mistake)
        x = steps["feed-forward-norm"]
        if mistake == "correct":
            torch.testing.assert_close(x, layer(given, src_key_padding_mask=IDS == 0))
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
    encoder = Encoder().eval()
    encoder.load_state_dict(load_file(FIXTURES / "mistakes/weights.safetensors"))
    cases = {mistake: with_mistake(encoder, mistake) for mistake in ["correct", *MISTAKES]}
    cases |= {"qwen3": qwen3(), "dinov2": dinov2(), **t5()}
    numbers = {case: {name: written(values) for name, values in steps.items()} for case, steps in cases.items()}
    (FIXTURES / "views/steps.json").write_text(json.dumps(numbers, separators=(",", ":"), ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()
