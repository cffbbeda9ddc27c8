"""What the scripts that write tests/fixtures share."""

import base64
import json
from pathlib import Path

import torch

FIXTURES = Path(__file__).parent.parent / "fixtures"


def packed(tensor: torch.Tensor) -> str:
    """Base64 of little-endian f32, row by row."""
    return base64.b64encode(tensor.detach().float().numpy().astype("<f4").tobytes()).decode()


def write_json(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, ensure_ascii=False) + "\n", encoding="utf-8")
