"""Saves one checkpoint three times, as f32, bf16 and f16. Its values are rounded so that each type holds them exactly."""

import sys
from pathlib import Path

import torch
from transformers import AutoModel


def save(source: Path, folder: Path) -> None:
    model = AutoModel.from_pretrained(source, dtype=torch.bfloat16).half()
    for name, dtype in (("bf16", torch.bfloat16), ("f16", torch.float16), ("f32", torch.float32)):
        model.to(dtype).save_pretrained(folder / name)


if __name__ == "__main__":
    save(Path(sys.argv[1]), Path(sys.argv[2]))
