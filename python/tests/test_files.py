"""Saved attention goes in, and captures come out and go in again."""

from __future__ import annotations

import json
import runpy
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import safetensors.numpy
import torch

import attnscope
from encoder_design import Design
from planted import Encoder
from planting import batch
from tiny_families import family

FIXTURES = Path(__file__).parents[2] / "tests/fixtures"


def some_maps() -> Any:
    """[layers, items, heads, queries, keys]"""
    return torch.randn(2, 3, 4, 9, 9).softmax(-1)


def test_a_saved_check_has_the_same_maps_and_findings(tmp_path: Path) -> None:
    tokens = [f"word{index}" for index in range(11)]
    report = attnscope.check(Encoder(Design()).plant("merge-no-transpose", 1), batch(), tokens=tokens)
    report.trace.save(tmp_path / "run.safetensors")
    again = attnscope.load(tmp_path / "run.safetensors")
    assert str(again.report()) == str(report).replace(f"{Path.cwd()}/", "")
    assert again.sites[1].module == "blocks.1.attention"
    assert np.array_equal(safetensors.numpy.load_file(tmp_path / "run.safetensors")["attentions.2"], again.maps(2))
    with pytest.raises(attnscope.AttnscopeError, match="must end in .safetensors"):
        again.save(tmp_path / "run.pt")


@pytest.mark.parametrize("name", ["t5", "gpt2", "vit"])
def test_other_kinds_are_saved_whole(name: str, tmp_path: Path) -> None:
    report = attnscope.check(*family(name))
    report.trace.save(tmp_path / "run.safetensors")
    assert attnscope.load(tmp_path / "run.safetensors").report() == report


def test_version_1_still_opens() -> None:
    fault = attnscope.load(FIXTURES / "captures/version_1.safetensors").report().faults[0]
    assert (fault.cause, fault.layer, fault.module) == ("merge-no-transpose", 1, "blocks.1.attention")


def test_version_1_is_saved_again_as_version_2_with_the_same_findings(tmp_path: Path) -> None:
    old = attnscope.load(FIXTURES / "captures/version_1.safetensors")
    old.save(tmp_path / "run.safetensors")
    assert attnscope.load(tmp_path / "run.safetensors").report() == old.report()


def test_version_2_still_opens() -> None:
    report = attnscope.load(FIXTURES / "captures/version_2.safetensors").report()
    assert (report.faults[0].rule, report.faults[0].layer, len(report.faults[0].stack)) == ("odd-activation", 0, 3)
    assert "no activation, width 128" in report.design


def test_arrays_in_any_form() -> None:
    maps = some_maps()
    forms = [tuple(maps), list(maps.numpy()), {"attentions": tuple(maps), "other": object()}, maps, maps.double()]
    for form in forms:
        trace = attnscope.load(form, axes="LBHQK")
        assert (trace.layers, trace.items, trace.heads) == (2, 3, 4)
        assert np.array_equal(trace.attention(1, -1, 2), maps[1, 2, 3].numpy())
    assert attnscope.load(tuple(maps.bfloat16())).report().faults == []

    eager, arguments = family("bert", "eager")
    assert attnscope.load(eager(**arguments, output_attentions=True)).layers == 2


def test_labels_and_masks_go_with_arrays(tmp_path: Path) -> None:
    mask = batch((9, 6, 5))[1]
    given = attnscope.load(tuple(some_maps()), attention_mask=mask)
    inside = attnscope.load({"attentions": tuple(some_maps()), "attention_mask": mask, "tokens": list("abcdefghi")})
    given.save(tmp_path / "again.safetensors")
    for trace in (given, inside, attnscope.load(tmp_path / "again.safetensors")):
        assert trace.report().faults[0].cause == "mask-forgotten"


def test_bad_sources_are_named(tmp_path: Path) -> None:
    (tmp_path / "empty.npy").touch()
    cases: list[tuple[Any, str]] = [
        (tmp_path / "empty.npy", "empty.npy: the file is empty"),
        ((None, None), "returned no attention"),
        (None, "holds none"),
        ([], "."),
    ]
    for source, message in cases:
        with pytest.raises(attnscope.AttnscopeError, match=message):
            attnscope.load(source)
    with pytest.raises(attnscope.AttnscopeError, match="no head 4"):
        attnscope.load(tuple(some_maps())).attention(0, 4)


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"version": "3"}, "newer attnscope"),
        ({"measured": "{"}, "measurements are damaged"),
        ({"measured": json.dumps({"layers": [{}] * 5})}, "measurements for 5"),
    ],
)
def test_later_and_damaged_captures_are_refused(metadata: dict[str, str], message: str, tmp_path: Path) -> None:
    path = tmp_path / "run.safetensors"
    header = {"format": "attnscope-capture", "version": "1", **metadata}
    safetensors.numpy.save_file({"attentions.0": some_maps()[0].numpy()}, path, header)
    with pytest.raises(attnscope.AttnscopeError, match=message):
        attnscope.load(path)


def test_files_need_no_pytorch() -> None:
    script = "import sys; sys.modules['torch'] = None; import attnscope; print(attnscope.load(sys.argv[1]).report())"
    command = [sys.executable, "-c", script, str(FIXTURES / "captures/version_1.safetensors")]
    assert "merge-no-transpose" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_the_snippet_on_the_page_runs(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(FIXTURES.parents[1] / "www/snippets/any_model.py"))
    report = attnscope.load("run.safetensors").report()
    assert report.level == "ok" and "heads-scrambled" in report.checked
