"""Writes tests/fixtures/views: rollout, norm-weighted attention, ablation, and attention from code with known bugs.

The weights are tests/fixtures/encoders/post_relu.safetensors, run by nn.TransformerEncoderLayer's own modules.
"""

import json
import math
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

FIXTURES = Path(__file__).parent.parent / "fixtures"
WIDTH, HEADS, TOKENS = 16, 4, 9
D_K = WIDTH // HEADS


def load_layers() -> list[nn.TransformerEncoderLayer]:
    weights = load_file(FIXTURES / "encoders/post_relu.safetensors")
    weights = {"layers." + name.split("layers.")[1]: value for name, value in weights.items()}
    layer = nn.TransformerEncoderLayer(WIDTH, HEADS, len(weights["layers.0.linear1.bias"]), batch_first=True)
    encoder = nn.TransformerEncoder(layer, 2).eval()
    encoder.load_state_dict(weights)
    return list(encoder.layers)


def run(x: Tensor, bug: str = "", silenced: tuple[int, int] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """The output, the attention, and the attention weighted by the norm of what it carries."""
    maps, weighted = [], []
    for index, layer in enumerate(load_layers()):
        attention = layer.self_attn
        parts = nn.functional.linear(x, attention.in_proj_weight, attention.in_proj_bias).chunk(3, -1)
        if bug == "no-transpose":
            q, k, v = (part.reshape(HEADS, TOKENS, D_K) for part in parts)
        else:
            q, k, v = (part.view(TOKENS, HEADS, D_K).transpose(0, 1) for part in parts)
        divisor = {"no-scale": 1, "scale-d-model": math.sqrt(WIDTH), "cubed": 8}.get(bug, math.sqrt(D_K))
        weights = (q @ k.transpose(1, 2) / divisor).softmax(-1)
        carried = torch.einsum("hjd,ohd->hjo", v, attention.out_proj.weight.view(WIDTH, HEADS, D_K))
        maps.append(weights)
        weighted.append((weights[..., None] * carried[:, None]).norm(dim=-1))
        heads = weights @ v
        if silenced and silenced[0] == index:
            heads[silenced[1]] = 0
        x = layer.norm1(x + attention.out_proj(heads.transpose(0, 1).reshape(TOKENS, WIDTH)))
        activation = nn.functional.gelu if bug == "gelu" else nn.functional.relu
        x = layer.norm2(x + layer.linear2(activation(layer.linear1(x))))
    return x, torch.stack(maps), torch.stack(weighted)


@torch.no_grad()
def main() -> None:
    folder = FIXTURES / "views"
    torch.manual_seed(5)
    x = torch.randn(TOKENS, WIDTH)
    output, maps, weighted = run(x)
    torch.testing.assert_close(output, nn.Sequential(*load_layers())(x[None])[0])
    rollout = torch.eye(TOKENS)
    for layer in maps:
        rollout = (layer.mean(0) + torch.eye(TOKENS)) / 2 @ rollout
    ablated = torch.stack([run(x, silenced=(layer, head))[0] for layer in range(2) for head in range(HEADS)])
    expected = {
        "vectors": x,
        "rollout": rollout,
        "normWeighted": weighted,
        "ablated": ablated,
        "effects": (ablated - output).flatten(1).norm(dim=1) / output.norm(),
    }
    rounded = {name: [round(number, 7) for number in value.flatten().tolist()] for name, value in expected.items()}
    (folder / "expected.json").write_text(json.dumps(rounded, separators=(",", ":")) + "\n")
    np.save(folder / "vectors.npy", x.numpy())
    np.save(folder / "correct-f16.npy", maps.half().numpy())
    for bug in ["correct", "no-scale", "scale-d-model", "no-transpose", "cubed", "gelu"]:
        np.save(folder / f"{bug}.npy", run(x, bug)[1].numpy())


if __name__ == "__main__":
    main()
