"""Runs the page's snippets as a user would, each in a folder of its own. The browser tests drop what they save.

Usage: run_snippets.py FOLDER
"""

import contextlib
import re
import runpy
import sys
import types
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import nn

ROOT = Path(__file__).resolve().parents[2]
BERT = ROOT / "tests/fixtures/checkpoints/bert_added_tokens"
DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
WIDTH = 24
HEADS = 3


class Layer(nn.Module):
    def __init__(self, scales: bool, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.scale = (WIDTH // HEADS) ** -0.5 if scales else 1.0
        self.norm1 = nn.LayerNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.proj = nn.Linear(WIDTH, WIDTH)
        self.norm2 = nn.LayerNorm(WIDTH)
        self.fc1 = nn.Linear(WIDTH, 40)
        self.fc2 = nn.Linear(40, WIDTH)

    def forward(self, x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(self.norm1(x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        scores = (q @ k.mT * self.scale).masked_fill(~mask[:, None, None], -torch.inf)
        weights = nn.functional.dropout(scores.softmax(-1), self.dropout)
        x = x + self.proj((weights @ v).transpose(1, 2).flatten(2))
        return x + self.fc2(nn.functional.gelu(self.fc1(self.norm2(x))))


class Encoder(nn.Module):
    """A user's own Pre-LN encoder, which may forget to scale its scores in one layer, or leave dropout on."""

    def __init__(self, unscaled_layer: int | None, dropout: float) -> None:
        super().__init__()
        self.embedding = nn.Embedding(12, WIDTH)
        self.positions = nn.Embedding(16, WIDTH)
        self.layers = nn.ModuleList(Layer(index != unscaled_layer, dropout) for index in range(3))
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        x = self.embedding(ids) + self.positions.weight[: ids.shape[1]]
        for layer in self.layers:
            x = layer(x, mask)
        return self.norm(x)


def run(snippet: str, folder: Path, edits: dict[str, str] | None = None) -> None:
    code = (ROOT / "www/snippets" / snippet).read_text()
    for old, new in (edits or {}).items():
        assert old in code, f"{snippet} no longer has {old}"
        code = code.replace(old, new)
    script = folder.with_suffix(".py")
    script.write_text(code)
    folder.mkdir()
    torch.manual_seed(1)
    # As in a notebook, whose cell runs again on the model that it has made.
    again = re.sub(r"^(model|encoder) = .*$", "", code, flags=re.MULTILINE)
    with contextlib.chdir(folder):
        exec(again, runpy.run_path(str(script)))  # noqa: S102


def run_own_module(folder: Path, unscaled_layer: int | None = None, dropout: float = 0.0) -> None:
    module = types.ModuleType("my_encoder")
    vars(module)["Encoder"] = lambda: Encoder(unscaled_layer, dropout)
    sys.modules["my_encoder"] = module
    run("own_module.py", folder)


class NumpyEncoder:
    def __init__(self) -> None:
        self.layers = np.random.default_rng(0).normal(0, 0.3, (2, 3, 16, 16))

    def forward(self, x: Any) -> Any:
        for weights in self.layers:
            q, k, v = ((x @ W).reshape(1, -1, 4, 4).swapaxes(1, 2) for W in weights)
            exponentials = np.exp(q @ k.swapaxes(2, 3) / 4)
            x = x + (exponentials / exponentials.sum(-1, keepdims=True) @ v).swapaxes(1, 2).reshape(x.shape)
        return x


def save_models(folder: Path) -> None:
    """Tiny random ones, of the families that need more than a text and a plain call."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(BERT)
    t5 = transformers.T5Config(vocab_size=len(tokenizer), d_model=16, d_kv=4, d_ff=32, num_layers=2, num_heads=4)
    transformers.T5Model(t5).save_pretrained(folder / "t5")
    tokenizer.save_pretrained(folder / "t5")
    dinov2 = transformers.Dinov2Config(hidden_size=16, num_hidden_layers=2, num_attention_heads=2, patch_size=56)
    transformers.Dinov2Model(dinov2).save_pretrained(folder / "dinov2")


def main(out: Path) -> None:
    run_own_module(out / "own")
    run_own_module(out / "own_dropout", dropout=0.1)
    run_own_module(out / "own_unscaled", unscaled_layer=1)
    vars(sys.modules["my_encoder"])["Encoder"] = NumpyEncoder
    run("numpy_encoder.py", out / "numpy")
    run("transformer_encoder.py", out / "encoder")
    other_settings = 'norm_first=True, activation="gelu"'
    edits = {"batch_first=True": other_settings, "causal = None  # or ": "causal = ", "(2, 10, 64)": "(10, 2, 64)"}
    run("transformer_encoder.py", out / "encoder_causal", edits)
    edits = {", batch_first=True": "", "padding = torch": "padding = None  # torch"}
    run("transformer_encoder.py", out / "encoder_forgotten_flag", edits)
    run("transformer_encoder.py", out / "encoder_tokens_first", {**edits, "(2, 10, 64)": "(10, 2, 64)"})

    run("transformer_encoder.py", out / "nan_padding", {"batch, length =": "x[1, 7:] = torch.nan\nbatch, length ="})
    run("transformer_encoder.py", out / "empty_item", {"[[10], [7]]": "[[10], [0]]"})
    times_infinity = "causal = torch.ones(10, 10).triu(1) * -torch.inf  # "
    run("transformer_encoder.py", out / "times_infinity", {"causal = None  # ": times_infinity})

    torch.manual_seed(1)
    save_models(out / "models")
    for name, model in [("bert", BERT), ("t5", out / "models/t5"), ("dinov2", out / "models/dinov2")]:
        run("hugging_face.py", out / name, {DEFAULT_MODEL: model.as_posix()})


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
