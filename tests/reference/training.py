"""Writes tests/fixtures/training: PyTorch's outputs, gradients and optimiser runs for small encoders.

LSH's rotations.json comes from the Rust code: if they differ, `cargo test --lib our_rotations` prints the new ones.
"""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor

from small_encoder import Batch, Config, Encoder

FIXTURES = Path(__file__).parent.parent / "fixtures" / "training"
VOCABULARY = [*"0123456789", "[UNK]"]
EXTRAS = {"training": {"task": "reverse", "vocabulary": VOCABULARY, "steps": 0, "learning": False}}
PICTURE = {**EXTRAS, "fusion": True, "image": {"size": 8, "patch": 2, "mean": [0.5] * 3, "std": [0.5] * 3}}
# No size is a multiple of the kernel's tile. The large eps makes its place in the formula matter.
SIZES = {"dModel": 10, "heads": 2, "layers": 2, "dFf": 13, "vocabSize": len(VOCABULARY), "maxTokens": 40, "eps": 1e-2}
LSH = {"kind": "lsh", "buckets": 4, "chunk": 3, "rounds": 2}

CASES: dict[str, Config] = {
    "post": {},
    "pre": {"norm": "pre", "finalNorm": True, "activation": "gelu"},
    "no-norm": {"norm": "none", "attentionBias": False, "scaleEmbedding": False, "positions": "none"},
    "post-causal": {"causal": True, "activation": "gelu-tanh"},
    "pre-causal-long": {"norm": "pre", "causal": True, "layers": 1},
    "annotated": {"normStyle": "annotated", "norm": "pre", "finalNorm": True},
    "deepnorm": {"residualScale": "deepnorm", "layers": 3},
    "learned": {"positions": "learned", "extras": {**EXTRAS, "embeddingNorm": True, "tokenTypes": 2}},
    "odd-width": {"dModel": 9, "heads": 3},
    "fusion": {"positions": "learned", "extras": PICTURE},
    "local": {"attention": {"kind": "local", "radius": 2}},
    "local-2d": {"attention": {"kind": "local", "radius": 1}, "extras": PICTURE},
    "strided": {"attention": {"kind": "strided", "stride": 3}},
    "strided-causal": {"attention": {"kind": "strided", "stride": 3}, "causal": True, "layers": 1},
    "global-local": {"attention": {"kind": "global-local", "radius": 1, "global": [0, 5]}},
    "linformer": {"attention": {"kind": "linformer", "k": 5, "maxTokens": 14}},
    "lsh": {"attention": LSH},
    "lsh-causal-long": {"attention": LSH, "causal": True, "layers": 1},
    "rms": {"normStyle": "rms", "activation": "silu"},
    "rotary-long": {"positions": "rotary", "headWidth": 6, "heads": 3, "rotaryBase": 50, "layers": 1},
    "rotary-pairs": {"positions": "rotary-pairs", "headWidth": 4, "norm": "pre"},
    "rotary-linformer": {
        "positions": "rotary",
        "headWidth": 4,
        "attention": {"kind": "linformer", "k": 5, "maxTokens": 14},
    },
    "shared-keys": {
        "positions": "rotary",
        "heads": 6,
        "headWidth": 4,
        "causal": True,
        "norm": "pre",
        "normStyle": "rms",
        "finalNorm": True,
        "activation": "silu",
        "extras": {**EXTRAS, "gated": True, "keyHeads": 2, "headNorms": True, "unbiased": {"norms": True}},
    },
    "layer-scale": {"norm": "pre", "activation": "gelu", "extras": {**EXTRAS, "gated": True, "layerScale": True}},
}

RUNS: dict[str, dict[str, Any]] = {
    "adam": {"warmup": 8, "rateScale": 0.2, "clip": 1.0},
    "adamw": {"warmup": 8, "rateScale": 0.2, "clip": 0.0, "weightDecay": 0.5},
    "sgd": {"optimizer": "sgd", "warmup": 8, "learningRate": 0.2, "clip": 1.0, "weightDecay": 0.1},
}


def save(name: str, tensors: dict[str, Tensor], cases: object) -> None:
    plain = {key: tensor.detach().float().contiguous() for key, tensor in tensors.items()}
    save_file(plain, FIXTURES / f"{name}.safetensors", metadata={"cases": json.dumps(cases)})


def padded_batch(config: Config, long: bool) -> Batch:
    """A long one spans more than one of the Rust code's blocks of queries."""
    pictured = "image" in config["extras"]
    words = 37 if long else 5 if pictured else 11
    tokens = words + (17 if pictured else 0)
    lengths = [tokens, tokens - 3]
    answers = torch.randint(len(VOCABULARY), (2, tokens))
    answers[1, lengths[1] :] = answers[0, 2] = -1
    patches = torch.randn(2, 16, 12) if pictured else None
    return Batch(torch.randint(len(VOCABULARY), (2, words)), lengths, answers, patches)


def write_passes() -> None:
    rotations = torch.tensor(json.loads((FIXTURES / "rotations.json").read_text()), dtype=torch.float64)
    tensors: dict[str, Tensor] = {}
    cases = {}
    for seed, (name, changes) in enumerate(CASES.items()):
        torch.manual_seed(seed)
        config: Config = {**SIZES, "extras": EXTRAS, **changes}
        encoder = Encoder(config, rotations.reshape(2, 2, 2, 5, 2))
        batch = padded_batch(config, name.endswith("long"))
        output = encoder.forward(batch)
        loss = encoder.loss(output, batch)
        gradients = torch.autograd.grad(loss, list(encoder.parameters.values()))
        own = {"ids": batch.ids, "answers": batch.answers, "output": output, "loss": loss}
        own["attention"] = torch.stack(encoder.maps)
        if batch.patches is not None:
            own["patches"] = batch.patches
        own |= encoder.parameters
        own |= {f"d {key}": gradient for key, gradient in zip(encoder.parameters, gradients, strict=True)}
        tensors |= {f"{name}/{key}": tensor for key, tensor in own.items()}
        extras = config.pop("extras")
        cases[name] = {"options": config, "extras": extras, "lengths": batch.lengths}
    save("passes", tensors, cases)


def rate(options: dict[str, Any], step: int) -> float:
    if "learningRate" in options:
        return float(options["learningRate"] * min(1, step / options["warmup"]))
    return float(options["rateScale"] * SIZES["dModel"] ** -0.5 * min(step**-0.5, step * options["warmup"] ** -1.5))


def write_runs() -> None:
    tensors: dict[str, Tensor] = {}
    for name, options in RUNS.items():
        torch.manual_seed(0)
        ids = torch.randint(10, (20, 4, 8))
        batches = [Batch(step, [8] * 4, step.flip(1)) for step in ids]
        encoder = Encoder({**SIZES, "extras": EXTRAS})
        encoder.loss(encoder.forward(batches[0]), batches[0])
        tensors |= {f"{name}/{key}": weight.detach().clone() for key, weight in encoder.parameters.items()}
        parameters, decay = list(encoder.parameters.values()), options.get("weightDecay", 0.0)
        # With no momentum, SGD's weight decay is the decoupled one.
        optimizer = (
            torch.optim.SGD(parameters, weight_decay=decay)
            if options.get("optimizer") == "sgd"
            else torch.optim.AdamW(parameters, betas=(0.9, 0.98), eps=1e-9, weight_decay=decay)
        )
        losses, norms = [], []
        for step, batch in enumerate(batches, start=1):
            optimizer.param_groups[0]["lr"] = rate(options, step)
            optimizer.zero_grad()
            losses.append(encoder.loss(encoder.forward(batch), batch))
            torch.autograd.backward(losses[-1])
            norms.append(torch.nn.utils.clip_grad_norm_(parameters, options["clip"] or float("inf")))
            optimizer.step()
        assert max(norms) > 1, "clipping would go untested"
        tensors |= {f"{name}/ids": ids, f"{name}/losses": torch.stack(losses), f"{name}/norms": torch.stack(norms)}
    save("runs", tensors, {name: {**options, "batch": 4, "model": SIZES} for name, options in RUNS.items()})


if __name__ == "__main__":
    torch.set_num_threads(1)
    write_passes()
    write_runs()
