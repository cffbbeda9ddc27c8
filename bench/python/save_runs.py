"""Saves a base-size encoder's weights, and its runs with and without mistakes, into the given folder.

The further arguments are the lengths of the inputs.
"""

import sys
from dataclasses import replace
from pathlib import Path

import torch

sys.path.append(str(Path(__file__).parents[2] / "tests" / "reference"))
from encoder_design import draw
from layouts import LAYOUTS, PLAIN
from planted import Encoder

DESIGN = replace(
    PLAIN, width=512, heads=8, key_heads=8, head_width=64, layers=6, hidden=2048, norm="pre", activation="gelu"
)
RUNS = {
    "correct": {},
    "no-scale": {"no-scale": range(6)},
    "merge-in-layer-4": {"merge-no-transpose": range(4, 5)},
    "unknown-in-layer-0": {"unknown-bias": range(6)},
    "unknown-in-layer-4": {"unknown-activation": range(4, 5)},
}


def save(folder: Path, lengths: list[int]) -> None:
    torch.manual_seed(0)
    folder.mkdir(parents=True, exist_ok=True)
    weights = draw(DESIGN, sharp=True)
    torch.save(replace(LAYOUTS["conv1d"], design=DESIGN, finish=dict).saved(weights), folder / "weights.pt")
    for tokens in lengths:
        ids = torch.randint(1, DESIGN.vocabulary, (1, tokens))
        real = torch.arange(tokens)[None] < tokens - 4
        for name, mistakes in RUNS.items():
            output, maps = Encoder(DESIGN, weights).plant_each(mistakes).output_and_maps(ids, real)
            saved = {"input_ids": ids, "attention_mask": real, "attentions": maps, "output": output}
            torch.save(saved, folder / f"{name}-{tokens}.pt")


if __name__ == "__main__":
    save(Path(sys.argv[1]), [int(tokens) for tokens in sys.argv[2:]])
