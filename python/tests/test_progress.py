"""A long check shows that it is under way, but only to someone who is watching."""

import io
import sys
import threading

import pytest
import torch
from torch import nn

import attnscope
from attnscope import progress


class Terminal(io.StringIO):
    def isatty(self) -> bool:
        return True


@pytest.mark.parametrize(
    ("stream", "quiet_seconds", "shows"), [(Terminal, 0, True), (Terminal, 600, False), (io.StringIO, 0, False)]
)
def test_progress(monkeypatch: pytest.MonkeyPatch, stream: type, quiet_seconds: int, shows: bool) -> None:
    monkeypatch.setattr(sys, "stderr", errors := stream())
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet_seconds)
    threads = threading.active_count()
    attnscope.check(nn.TransformerEncoderLayer(16, 2, batch_first=True).eval(), torch.randn(2, 9, 16))
    assert ("attnscope is checking" in errors.getvalue()) == shows
    assert threading.active_count() == threads
