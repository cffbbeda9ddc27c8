"""Runs `attnscope.check` on code that we did not write: pinned packages, old faulty versions among them, and every
architecture of transformers and timm that can be shrunk.

    run.py FOLDER [--held] [NAME...]

The packages are installed into FOLDER. Some of the cases are held back: no form or law may be tuned to those, so
`--held` prints only their counts.
"""

from __future__ import annotations

import importlib
import subprocess
import sys
import warnings
import zlib
from collections import Counter
from pathlib import Path

import torch

import architectures
import attnscope
from case import Case

# These warnings say what the code does, whether or not its makers mind.
TRUE_OF_THE_CODE = {"padding-matters", "score-scale"}


def installed(requirement: str, folder: Path) -> str:
    target = folder / requirement
    if not target.exists():
        command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", str(target), requirement]
        subprocess.run(command, check=True)
    return str(target)


def faults_of(case: Case, folder: Path) -> list[attnscope.Finding] | None:
    """None if the model is refused. Another case may need another version of the same package."""
    paths = [installed(requirement, folder) for requirement in case.requirements]
    sys.path[:0] = paths
    importlib.invalidate_caches()
    try:
        torch.manual_seed(0)
        model, args, kwargs, options = case.build()
        return attnscope.check(model, args, kwargs, **options).faults
    except attnscope.AttnscopeError:
        return None
    finally:
        del sys.path[: len(paths)]
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__")).startswith(tuple(paths)):
                del sys.modules[name]


def judge_case(case: Case, faults: list[attnscope.Finding] | None) -> str:
    if faults is None:
        return "refused"
    if case.truth == "clean":
        return "correct, with an alarm" if faults else "correct, and quiet"
    if not faults:
        return "bug missed"
    is_placed = any(str(faults[0].file).endswith(file) and faults[0].line == line for file, line in case.lines)
    return "bug noticed at its line" if is_placed else "bug noticed"


def judge_architecture(name: str) -> str | None:
    """None if it does not shrink."""
    try:
        model, args, kwargs = architectures.build(name)
        with torch.no_grad():
            model(*args, **kwargs)
    except Exception:  # noqa: BLE001
        return None
    try:
        rules = {fault.rule for fault in attnscope.check(model, args, kwargs).faults}
    except attnscope.AttnscopeError:
        return "refused"
    return (
        "other alarm" if rules - TRUE_OF_THE_CODE else f"warned of {' and '.join(sorted(rules))}" if rules else "quiet"
    )


def main() -> None:
    warnings.simplefilter("ignore")
    folder = Path(sys.argv[1])
    is_held = "--held" in sys.argv
    wanted = [name for name in sys.argv[2:] if name != "--held"]
    sys.path += [installed(requirement, folder) for requirement in ("einops==0.8.2", "timm==1.0.32")]
    counts: Counter[tuple[str, str]] = Counter()

    def count(group: str, name: str, outcome: str) -> None:
        counts[group, outcome] += 1
        if not is_held and "quiet" not in outcome:
            print(f"{name}: {outcome}", flush=True)

    modules = ["pinned_held"] if is_held else ["pinned_models", "pinned_libraries"]
    for case in (case for module in modules for case in importlib.import_module(module).CASES):
        if not wanted or case.name in wanted:
            count("packages", case.name, judge_case(case, faults_of(case, folder)))
    for name in architectures.names():
        is_chosen = name in wanted if wanted else (zlib.crc32(name.encode()) % 3 == 0) == is_held
        if is_chosen and (outcome := judge_architecture(name)) is not None:
            count(name.partition("/")[0], name, outcome)
    for (group, outcome), total in sorted(counts.items()):
        print(f"| {group} | {outcome} | {total} |")


if __name__ == "__main__":
    main()
