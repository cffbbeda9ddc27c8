"""Small models that stand for real code: each bug is noticed, at its line, and each correct twin is quiet."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import pytest
import reported
import stand_ins

import attnscope
from attnscope._native import CLUES

MILD = {"norm-gain-is-scalar", "norm-on-queries-only"}


def checked(call: Any) -> attnscope.Report:
    model, args, kwargs, options = call
    report = attnscope.check(model, args, kwargs, **options)
    assert "?" not in report.design and not any("?" in finding.message for finding in report.findings)
    return report


@pytest.mark.parametrize("case", stand_ins.CASES, ids=lambda case: case.name)
def test_a_stand_in(case: Any) -> None:
    report = checked(case.build())
    if case.right == "clean" or case.name in MILD:
        assert report.faults == []
    if case.right != "clean":
        first = next(one for one in report.findings if one.severity != "note" or one.rule == "design")
        assert f"# BUG {case.name}" in str(first.source)
        assert case.cause in (None, first.cause)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("size", [0, 1])
@pytest.mark.parametrize("case", reported.CASES, ids=lambda case: case["name"])
def test_a_reported_bug_and_its_twin(case: Any, size: int) -> None:
    assert case["cause"] in (None, checked(case["build"](0, size)).faults[0].cause)
    assert checked(case["fixed"](0, size)).faults == []


def test_the_crate_has_a_sentence_for_every_clue_and_none_to_spare() -> None:
    source = "".join(path.read_text("utf-8") for path in Path(attnscope.__file__).parent.rglob("*.py"))
    assert set(re.findall(r'clues\.add\(\s*"([a-z-]+)"', source)) <= set(CLUES)
    assert [clue for clue in CLUES if f'"{clue}"' not in source and not clue.startswith("softmax-on-")] == []
