"""Runs encoders of every layout with and without mistakes, and saves what their authors would.

With no argument it writes a sample into tests/fixtures/explain. Given a folder, it writes every case there.
"""

import math
import random
import shutil
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from encoder_design import Design, Weights, draw
from layouts import LAYOUTS, Layout
from planted import Encoder
from recording import FIXTURES, write_json

ON_INPUT = ["no-positions", "no-positions:same", "positions-over-batch", "batch-first:unmasked", "nan-input"]
IN_LAYERS = [
    *["no-scale", "scale-d-model", "no-root"],
    *["no-transpose", "merge-no-transpose", "key-reshaped", "keys-values-swapped", "key-heads-tiled"],
    *["softmax-over-heads", "softmax-over-queries", "softmax-twice"],
    *["mask-forgotten", "mask-inverted", "mask-on-queries", "masked-row", "mask-tiled", "mask-fill-zero"],
    *[
        "mask-added:to-padding",
        "causal-flipped",
        "no-residual",
        "no-residual:first",
        "no-residual:second",
        "residual-source",
    ],
    *["no-norm", "norm-over-tokens", "norm-over-tokens:bare", "layers-not-chained", "dropout-on:weights"],
]
# Only the benchmark's full set has these.
FURTHER = ["mask-added", "mask-after-softmax", "causal-forgotten", "causal-off-by-one", "residual-normed"]
# The catalogue has none of these, so no cause may be named for them.
UNKNOWN = ["unknown-temperature", "unknown-bias", "unknown-activation", "unknown-residual"]
PAIRS = [
    ("no-transpose", "merge-no-transpose"),
    ("no-scale", "mask-forgotten"),
    ("no-scale", "no-residual"),
    ("merge-no-transpose", "residual-source"),
]
LENGTHS = [7, 5]
SAMPLED_MISTAKES = 4


@dataclass
class Case:
    mistakes: dict[str, range] = field(default_factory=dict)
    # How it is run and saved: plain, no-output, no-mask, averaged, last-layer, tokens-first(-mask), f16 or bf16.
    saving: str = "plain"


def applies(mistake: str, design: Design) -> bool:
    needs = {
        "key-heads-tiled": design.key_heads < design.heads,
        "no-positions": design.takes_ids,
        "positions-over-batch": design.adds_positions,
        "no-positions:same": design.adds_positions,
        "norm-over-tokens:bare": design.norm_style == "standard",
        "nan-input": not design.takes_ids,
        "causal-flipped": design.causal,
        "causal-forgotten": design.causal,
        "causal-off-by-one": design.causal,
        "residual-normed": design.norm == "pre",
        # A causal mask already keeps real tokens from the padding that follows them.
        "mask-forgotten": not design.causal,
        "mask-added:to-padding": not design.causal,
        "mask-on-queries": not design.causal,
        "norm-over-tokens": design.norm_style != "rms",
    }
    return needs.get(mistake, True)


def mistaken_cases(design: Design, chooser: random.Random) -> list[Case]:
    everywhere = range(design.layers)
    cases = [Case({mistake: everywhere}) for mistake in ON_INPUT + IN_LAYERS + UNKNOWN]
    for mistake in IN_LAYERS + UNKNOWN:
        layer = chooser.randrange(1 if mistake == "layers-not-chained" else 0, design.layers)
        cases.append(Case({mistake: range(layer, layer + 1)}))
    cases += [Case(dict.fromkeys(pair, everywhere)) for pair in PAIRS]
    for saving in ["no-output", "averaged", "last-layer", "f16", "bf16"]:
        cases.append(Case({chooser.choice(["no-scale", "merge-no-transpose", "mask-forgotten"]): everywhere}, saving))
    return [case for case in cases if all(applies(mistake, design) for mistake in case.mistakes)]


def run_case(case: Case, design: Design, weights: Weights, fill: float) -> dict[str, object]:
    tokens = max(LENGTHS)
    real = torch.arange(tokens) < torch.tensor(LENGTHS)[:, None]
    if case.saving == "tokens-first-mask" and design.norm == "pre":
        # The longest item need not be the first.
        real = real.flip(0)
    if design.takes_ids:
        given = torch.randint(1, design.vocabulary, real.shape) * real
    else:
        given = torch.randn(*real.shape, design.features or design.width)
    if "nan-input" in case.mistakes:
        given[1, -1, 0] = math.nan

    encoder = Encoder(replace(design, fill=fill), weights).plant_each(case.mistakes)
    precision = {"f16": torch.float16, "bf16": torch.bfloat16}.get(case.saving)
    with torch.autocast("cpu", dtype=precision or torch.bfloat16, enabled=precision is not None):
        output, maps = encoder.output_and_maps(given, real)
    if case.saving == "averaged":
        maps = [layer.mean(dim=1) for layer in maps]
    if case.saving.startswith("tokens-first"):
        given, output = given.transpose(0, 1), output.transpose(0, 1)
    saved: dict[str, object] = {"input": given, "attentions": maps[-1] if case.saving == "last-layer" else maps}
    if case.saving != "no-output":
        saved["output"] = output
    if case.saving == "tokens-first-mask":
        saved["mask"] = real.T
    elif case.saving not in ["no-mask", "tokens-first"]:
        saved["attention_mask"] = real.long()
    return saved


def describe(case: Case, layout: Layout) -> dict[str, object]:
    design = layout.design
    first_layers = [
        max(layers.start, int(mistake == "layers-not-chained")) for mistake, layers in case.mistakes.items()
    ]
    options = {"heads": design.heads, "norm": design.norm, "normStyle": design.norm_style, "eps": design.eps}
    options |= {"activation": design.activation, "causal": design.causal}
    if design.takes_ids:
        options["scaleEmbedding"] = design.scale_embedding
    if design.positions.startswith("rotary"):
        options["positions"] = design.positions
    return {
        "causes": [mistake.split(":")[0] for mistake in case.mistakes],
        "layer": min(first_layers, default=None),
        "saving": case.saving,
        "design": options,
        "isPlain": layout.is_plain,
    }


def write(folder: Path, is_sample: bool) -> None:
    torch.manual_seed(0)
    chooser = random.Random(0)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    savings = ["no-output", "no-mask", "averaged", "last-layer", "tokens-first", "tokens-first-mask", "f16", "bf16"]
    index = []
    for number, (name, layout) in enumerate(LAYOUTS.items()):
        for sharp in [True] if is_sample else [True, False]:
            model = name if sharp else f"{name}_untrained"
            weights = draw(layout.design, sharp)
            torch.save(layout.saved(weights), folder / f"{model}.pt")
            correct = [Case(saving=saving) for saving in savings]
            mistaken = mistaken_cases(layout.design, chooser)
            if is_sample:
                correct = [correct[number % len(correct)]]
                mistaken = [
                    mistaken[(number * SAMPLED_MISTAKES + at) % len(mistaken)] for at in range(SAMPLED_MISTAKES)
                ]
            else:
                further = [mistake for mistake in FURTHER if applies(mistake, layout.design)]
                mistaken += [Case({mistake: range(layout.design.layers)}) for mistake in further]
            for count, case in enumerate([Case(), *correct, *mistaken]):
                file = f"{model}-{count}.pt"
                fill = chooser.choice([-1e9, -math.inf])
                torch.save(run_case(case, layout.design, weights, fill), folder / file)
                index.append({"weights": f"{model}.pt", "run": file, **describe(case, layout)})
    write_json(folder / "cases.json", index)


if __name__ == "__main__":
    has_folder = len(sys.argv) > 1
    write(Path(sys.argv[1]) if has_folder else FIXTURES / "explain", is_sample=not has_folder)
