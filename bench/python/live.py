"""Times Python's `check` and measures the memory of `capture` and `save`. It prints the rows of a table as JSON.

Each case runs in a process of its own, whose peak memory is then that case's.
"""

from __future__ import annotations

import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

import attnscope


class Model(nn.Module):
    def __init__(self, width: int, layers: int, vocabulary: int) -> None:
        super().__init__()
        self.words = nn.Embedding(vocabulary, width)
        self.places = nn.Embedding(4096, width)
        layer = nn.TransformerEncoderLayer(width, 4, 4 * width, 0.0, batch_first=True)
        self.layers = nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)
        self.logits = nn.Linear(width, vocabulary)
        for parameter in self.layers.parameters():
            if parameter.ndim > 1:
                nn.init.xavier_uniform_(parameter)

    def forward(self, ids: Tensor) -> Tensor:
        states = self.words(ids) + self.places(torch.arange(ids.shape[1]))
        logits: Tensor = self.logits(self.layers(states, src_key_padding_mask=ids == 0))
        return logits


def case(width: int, layers: int, vocabulary: int, items: int, tokens: int) -> tuple[Model, Tensor]:
    ids = torch.randint(1, vocabulary, (items, tokens))
    ids[1:, -tokens // 4 :] = 0
    return Model(width, layers, vocabulary).eval(), ids


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def added_bytes(work: Callable[[], object]) -> int:
    """How far the work raises the peak above what is in use now. It takes Linux."""
    Path("/proc/self/clear_refs").write_text("5")
    before = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    work()
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return int(peak.split()[1]) * 1024 - before


def check(*sizes: int) -> str:
    model, ids = case(*sizes)
    with torch.no_grad():
        one_pass = statistics.median(seconds(lambda: model(ids)) for _ in range(5))
    times = []
    memory = added_bytes(lambda: times.append(seconds(lambda: attnscope.check(model, (ids,)).raise_for_faults())))
    return f"{times[0]:.1f} s, {times[0] / one_pass:.0f} passes, {memory / 1e6:.0f} MB"


def capture(*sizes: int) -> str:
    model, ids = case(*sizes)
    traces = []
    memory = added_bytes(lambda: traces.append(attnscope.capture(model, (ids,))))
    maps = 4 * traces[0].layers * traces[0].items * traces[0].heads * traces[0].queries * traces[0].keys
    with tempfile.TemporaryDirectory() as folder:
        saving = added_bytes(lambda: traces[0].save(f"{folder}/run.safetensors"))
    return f"{memory / maps:.1f} × the maps' {maps / 1e6:.0f} MB; save adds {saving / maps:.1f} ×"


CASES: dict[str, Callable[[], str]] = {
    "`check`, a vocabulary of 5,000, 4 × 128 tokens": lambda: check(256, 4, 5_000, 4, 128),
    "`check`, a vocabulary of 50,000": lambda: check(256, 4, 50_000, 4, 128),
    "`check`, 12 narrow layers": lambda: check(32, 12, 100, 4, 32),
    "`check`, 120 narrow layers": lambda: check(32, 120, 100, 4, 32),
    "`capture` and `save`, 324 tokens": lambda: capture(64, 12, 100, 1, 324),
    "`capture` and `save`, 1,024 tokens": lambda: capture(64, 12, 100, 1, 1024),
}


def main() -> None:
    if len(sys.argv) == 1:
        rows = [[name, subprocess.check_output([sys.executable, __file__, name], text=True).strip()] for name in CASES]
        print(json.dumps(rows, indent=1, ensure_ascii=False))
        return
    torch.manual_seed(0)
    torch.set_num_threads(1)
    # The first call imports what it needs.
    model, ids = case(16, 1, 20, 2, 8)
    attnscope.check(model, (ids,))
    print(CASES[sys.argv[1]]())


if __name__ == "__main__":
    main()
