"""What a trace gives besides its report: numbers, pictures, files and a server."""

from __future__ import annotations

import pickle
import urllib.request
from xml.etree import ElementTree

import numpy as np
import pytest
import torch

import attnscope
from attnscope.viewer import server
from tiny_families import family


def test_head_stats_are_numpy_s_own():
    maps = (3 * torch.randn(2, 3, 4, 9, 9)).softmax(-1).numpy()
    trace = attnscope.load(maps, axes="LBHQK")
    entropy = -(maps * np.log(maps)).sum(-1).mean(-1) / np.log(9)
    previous = np.diagonal(maps, -1, 3, 4).sum(-1) / 9
    stats = trace.head_stats()
    assert (list(stats["layer"]), list(stats["head"]), "item" in stats) == ([0] * 4 + [1] * 4, [0, 1, 2, 3] * 2, False)
    assert np.allclose(stats["entropy"], entropy.mean(1).flatten(), atol=1e-4)
    assert np.allclose(stats["previous"], previous.mean(1).flatten(), atol=1e-5)
    each = trace.head_stats(per_item=True)
    assert np.allclose(each["entropy"], entropy[each["layer"], each["item"], each["head"]], atol=1e-4)
    assert np.allclose(each["sink"], maps.mean(3).max(-1)[each["layer"], each["item"], each["head"]], atol=1e-5)


def test_ids_serve_as_tokens_so_an_induction_head_is_no_sink():
    def model(ids):
        own = torch.nn.functional.embedding(ids, table)
        before = torch.cat([torch.zeros_like(own[:, :1]), own[:, :-1]], 1)
        scores = (30 * own @ before.mT + 15 * (torch.arange(10) == 0)).masked_fill(later, -torch.inf)
        return scores.softmax(-1) @ own

    table, later = torch.nn.Parameter(torch.eye(8)), torch.ones(10, 10).triu(1) == 1
    trace = attnscope.capture(model, (torch.tensor([[1, 2, 3, 4, 5, 1, 2, 3, 4, 5]]),))
    assert list(trace.head_stats()["label"]) == ["induction"]


def test_figures_are_svg_and_keep_tokens_as_text(tmp_path):
    trace = attnscope.load(torch.randn(2, 3, 3, 3).softmax(-1), tokens=["<b>", "猫", "&"])
    texts = [element.text for element in ElementTree.fromstring(trace.figure(1, -1)._repr_svg_()).iter()]
    assert {"Layer 1, head 2", "<b>", "猫", "&"} <= set(texts)
    trace.figure().save(tmp_path / "grid.svg")
    assert len(ElementTree.parse(tmp_path / "grid.svg").findall("{*}g")) == 6
    with pytest.raises(attnscope.AttnscopeError, match="a layer and a head"):
        trace.figure(0)


def test_a_failed_save_leaves_the_earlier_file_and_a_saved_one_has_no_absolute_path(tmp_path, monkeypatch):
    path = tmp_path / "run.safetensors"
    trace = attnscope.capture(*family("bert"))
    trace.save(path)
    earlier = path.read_bytes()
    assert b"modeling_bert.py" in earlier and b'"/' not in earlier[8 : 8 + int.from_bytes(earlier[:8], "little")]

    def write_half(self):
        yield earlier[:100]
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(type(trace), "_chunks", write_half)
    with pytest.raises(OSError, match="run.safetensors"):
        trace.save(path)
    assert path.read_bytes() == earlier and list(tmp_path.iterdir()) == [path]


def test_a_report_is_pickled_whole():
    report = attnscope.check(*family("t5"))
    again = pickle.loads(pickle.dumps(report))
    assert again == report == again.trace.report()
    assert np.array_equal(again.trace.cross.maps(1), report.trace.cross.maps(1))
    assert np.array_equal(again.trace.sites[0].q, report.trace.sites[0].q)
    error = pickle.loads(pickle.dumps(attnscope.AttnscopeError("too much", "too-large")))
    assert (str(error), error.code) == ("too much", "too-large")


def test_showings_share_one_server_that_can_be_stopped(monkeypatch, capsys):
    monkeypatch.setattr(server, "site_files", lambda: {"index.html": b"page"})
    monkeypatch.setattr(server.webbrowser, "open", lambda address: None)
    traces = [attnscope.load(torch.randn(3, 3).softmax(-1)) for _ in range(2)]
    for trace in traces:
        trace.show(block=False)
    addresses = [word for word in capsys.readouterr().out.split() if word.startswith("http")]
    assert len({address.split("/")[2] for address in addresses}) == 1
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    assert [fetch(address + "files/0/0").read() for address in addresses] == [trace.to_bytes() for trace in traces]
    attnscope.stop_server()
    with pytest.raises(OSError, match="refused"):
        fetch(addresses[0])
