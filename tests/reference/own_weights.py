"""Writes small encoders as their authors save them, with PyTorch's results, into tests/fixtures/own."""

import math
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from recording import FIXTURES, packed, write_json

FOLDER = FIXTURES / "own"
WIDTH, HIDDEN, HEADS, LAYERS, TOKENS, VOCABULARY = 8, 12, 2, 2, 5, 11
IDS = [3, 1, 4, 1, 10]
Weights = dict[str, Tensor]
Result = tuple[Tensor, Tensor]


def draw(*, attention_bias: bool = True) -> list[Weights]:
    """Layers in PyTorch's orientation. In a name, w is a weight and b a bias."""
    sizes = {name: (WIDTH, WIDTH) for name in "qkvo"} | {"up": (HIDDEN, WIDTH), "down": (WIDTH, HIDDEN)}
    layers = []
    for _ in range(LAYERS):
        layer = {f"{name}.w": 0.4 * torch.randn(size) for name, size in sizes.items()}
        layer |= {f"{name}.b": 0.2 * torch.randn(size[0]) for name, size in sizes.items()}
        layer |= {f"{name}.w": 1 + 0.2 * torch.randn(WIDTH) for name in ("n1", "n2")}
        layer |= {f"{name}.b": 0.2 * torch.randn(WIDTH) for name in ("n1", "n2")}
        layers.append({key: value for key, value in layer.items() if attention_bias or key[1:] != ".b"})
    return layers


def annotated_norm(x: Tensor, gain: Tensor, shift: Tensor) -> Tensor:
    return gain * (x - x.mean(-1, keepdim=True)) / (x.std(-1, keepdim=True) + 1e-6) + shift


def block(x: Tensor, layer: Weights, eps: float | None) -> Result:
    """Post-LN, or with no eps the Annotated Transformer's Pre-LN."""

    def linear(name: str, x: Tensor) -> Tensor:
        return nn.functional.linear(x, layer[f"{name}.w"], layer.get(f"{name}.b"))

    def before(name: str, x: Tensor) -> Tensor:
        return x if eps else annotated_norm(x, layer[f"{name}.w"], layer[f"{name}.b"])

    def after(name: str, x: Tensor) -> Tensor:
        return nn.functional.layer_norm(x, [WIDTH], layer[f"{name}.w"], layer[f"{name}.b"], eps) if eps else x

    q, k, v = (linear(name, before("n1", x)).view(TOKENS, HEADS, -1).transpose(0, 1) for name in "qkv")
    attention = (q @ k.mT / math.sqrt(WIDTH / HEADS)).softmax(-1)
    x = after("n1", x + linear("o", (attention @ v).transpose(0, 1).flatten(1)))
    return after("n2", x + linear("down", linear("up", before("n2", x)).relu())), attention


def run(x: Tensor, layers: list[Weights], eps: float | None = 1e-5) -> Result:
    maps = []
    for layer in layers:
        x, attention = block(x, layer, eps)
        maps.append(attention)
    return x, torch.stack(maps)


def renamed(layers: list[Weights], prefix: str, modules: str) -> Weights:
    """`modules` names query, key, value, output, up, down and the two norms."""
    names = dict(zip(["q", "k", "v", "o", "up", "down", "n1", "n2"], modules.split(), strict=True))
    return {
        f"{prefix}{index}.{names[key[:-2]]}.{'weight' if key[-1] == 'w' else 'bias'}": value
        for index, layer in enumerate(layers)
        for key, value in layer.items()
    }


def sinusoids(count: int) -> Tensor:
    angles = torch.arange(count)[:, None] / 10_000 ** (torch.arange(0, WIDTH, 2) / WIDTH)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)


def case(file: str, result: Result, x: Tensor | None = None, **options: object) -> dict[str, object]:
    given = {"ids": IDS} if x is None else {"vectors": packed(x), "shape": [1, TOKENS, WIDTH]}
    output, attention = map(packed, result)
    return {"file": file, "options": options, **given, "lengths": [TOKENS], "output": output, "attention": attention}


def annotated() -> dict[str, object]:
    layers, table, gain, shift = draw(), torch.randn(VOCABULARY, WIDTH) / 3, torch.rand(WIDTH), torch.randn(WIDTH)
    modules = " ".join(f"self_attn.linears.{index}" for index in range(4))
    modules += " feed_forward.w_1 feed_forward.w_2 sublayer.0.norm sublayer.1.norm"
    state = renamed(draw(), "decoder.layers.", modules) | renamed(layers, "encoder.layers.", modules)
    state |= {"decoder.norm.weight": shift, "encoder.norm.weight": gain, "encoder.norm.bias": shift}
    state = {key.replace("norm.weight", "norm.a_2").replace("norm.bias", "norm.b_2"): state[key] for key in state}
    state |= {"tgt_embed.0.lut.weight": -table, "src_embed.0.lut.weight": table, "src_embed.1.pe": sinusoids(20)[None]}
    torch.save(state, FOLDER / "annotated.pt")
    output, attention = run(table[IDS] * math.sqrt(WIDTH) + sinusoids(TOKENS), layers, None)
    return case("annotated.pt", (annotated_norm(output, gain, shift), attention), heads=HEADS)


def tutorials(x: Tensor) -> list[dict[str, object]]:
    layers = draw(attention_bias=False)
    keys = ["q.w", "k.w", "v.w", "o.w", "up.w", "up.b", "down.w", "down.b", "n1.w", "n1.b", "n2.w", "n2.b"]

    def named(layer: Weights, names: str) -> Weights:
        return {name: layer[key].t() for key, name in zip(keys, names.split(), strict=True)}

    names = "Wq Wk Wv Wo W1 b1 W2 b2 gamma1 beta1 gamma2 beta2"
    lists = [{name: value.tolist() for name, value in named(layer, names).items()} for layer in layers]
    write_json(FOLDER / "javascript.json", [{"numHeads": HEADS, **layer} for layer in lists])
    names = "W_q W_k W_v W_o W1 b1 W2 b2 norm1.gamma norm1.beta norm2.gamma norm2.beta"
    arrays: dict[str, Any] = {
        f"layer{index}_{name}": value.double().numpy()
        for index, layer in enumerate(layers)
        for name, value in named(layer, names).items()
    }
    np.savez_compressed(FOLDER / "numpy.npz", **arrays)
    return [case("javascript.json", run(x, layers, 1e-6), x), case("numpy.npz", run(x, layers), x, heads=HEADS)]


def derived(x: Tensor) -> list[dict[str, object]]:
    layers, table = draw(), torch.randn(VOCABULARY, WIDTH) / 3
    modules = "attention.W_q attention.W_k attention.W_v attention.W_o ff.w1 ff.w2 norm1 norm2"
    state = renamed(layers, "layers.", modules) | {"embedding.weight": table, "head.weight": torch.randn(3, WIDTH)}
    torch.save(state, FOLDER / "legacy.pth", _use_new_zipfile_serialization=False)
    modules = "attn.q_proj attn.k_proj attn.v_proj attn.o_proj mlp.fc1 mlp.fc2 ln_attn ln_mlp"
    save_file(renamed(layers, "blocks.", modules), FOLDER / "unknown_names.safetensors")
    return [
        case("legacy.pth", run(table[IDS] * math.sqrt(WIDTH) + sinusoids(TOKENS), layers), heads=HEADS),
        case("unknown_names.safetensors", run(x, layers), x, heads=HEADS),
    ]


def run_torch(x: Tensor, layers: list[Any]) -> Result:
    maps = []
    for layer in layers:
        seen = layer.norm1(x) if layer.norm_first else x
        maps.append(layer.self_attn(seen, seen, seen, average_attn_weights=False)[1])
        x = layer(x)
    return x, torch.stack(maps)


def torch_modules(x: Tensor) -> list[dict[str, object]]:
    def stack(*, bias: bool = True, norm_first: bool = False) -> nn.TransformerEncoder:
        layer = nn.TransformerEncoderLayer(WIDTH, HEADS, HIDDEN, 0.0, bias=bias, norm_first=norm_first)
        encoder = nn.TransformerEncoder(layer, LAYERS, enable_nested_tensor=False)
        for parameter in encoder.parameters():
            parameter.data += 0.2 * torch.randn_like(parameter)
        return encoder

    encoder, words, places = stack(), nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(9, WIDTH)
    model = nn.ModuleDict({"token_emb": words, "pos_emb": places, "encoder": encoder, "fc": nn.Linear(WIDTH, 3)})
    optimizer = torch.optim.Adam(model.parameters())
    for parameter in model.parameters():
        parameter.grad = torch.randn_like(parameter)
    optimizer.step()
    torch.save({"optimizer": optimizer.state_dict(), "state_dict": model.state_dict()}, FOLDER / "training.ckpt")
    trained = run_torch(words.weight[IDS] + places.weight[:TOKENS], list(encoder.layers))

    whole, bare, half, brain = stack(norm_first=True), stack(bias=False), stack().half(), stack().bfloat16()
    torch.save(whole, FOLDER / "whole_module.pt")
    torch.save(dict(bare.named_parameters()), FOLDER / "no_biases.pt")
    save_file(half.state_dict(), FOLDER / "f16.safetensors")
    torch.save(brain.layers[0].state_dict(), FOLDER / "one_layer_bf16.pt")
    return [
        case("training.ckpt", trained, heads=HEADS, scaleEmbedding=False),
        case("whole_module.pt", run_torch(x, list(whole.layers)), x),
        case("no_biases.pt", run_torch(x, list(bare.layers)), x, heads=HEADS),
        case("f16.safetensors", run_torch(x, list(half.float().layers)), x, heads=HEADS),
        case("one_layer_bf16.pt", run_torch(x, [brain.float().layers[0]]), x, heads=HEADS),
    ]


if __name__ == "__main__":
    torch.manual_seed(1)
    FOLDER.mkdir(exist_ok=True)
    vectors = torch.randn(TOKENS, WIDTH)
    write_json(FOLDER / "cases.json", [annotated(), *tutorials(vectors), *derived(vectors), *torch_modules(vectors)])
