"""Installs the package as users do, outside the checkout. Each test builds a release, so only ./dev test --full runs them."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tarfile
import urllib.request
import zipfile
from pathlib import Path

import torch

CHECKOUT = Path(__file__).parents[2]


def run(*command: str | Path, folder: Path, **variables: str) -> subprocess.CompletedProcess[str]:
    # With the checkout's target folder, a clone need not compile the dependencies again.
    environment = {"CARGO_TARGET_DIR": str(CHECKOUT / "target"), **os.environ, "PYTHONPATH": "", **variables}
    return subprocess.run(command, cwd=folder, env=environment, text=True, stdout=subprocess.PIPE, check=False)


def install_and_use(requirement: str | Path, folder: Path) -> None:
    programs = folder / "environment/bin"
    assert run(sys.executable, "-m", "venv", programs.parent, folder=folder).returncode == 0
    assert run(programs / "pip", "install", "--quiet", requirement, folder=folder).returncode == 0

    example = re.findall(r"```python\n(.*?)```", (CHECKOUT / "README.md").read_text(encoding="utf-8"), re.DOTALL)[0]
    with_torch = str(Path(torch.__file__).parents[1])
    assert run(programs / "python", "-c", example, folder=folder, PYTHONPATH=with_torch).stdout == "batch-first\n"

    # From here on there is no PyTorch.
    checked = run(programs / "attnscope", "check", "run.safetensors", folder=folder)
    assert checked.returncode == 1 and "error[batch-first]" in checked.stdout
    show: list[str | Path] = [programs / "attnscope", "show", "--no-browser"]
    with subprocess.Popen(show, env={**os.environ, "PYTHONPATH": ""}, text=True, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout is not None
            address = re.findall(r"http://\S+", server.stdout.readline())[0]
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert opener.open(address + "engine/threads/attnscope_bg.wasm").read(4) == b"\0asm"
        finally:
            server.terminate()


def test_the_wheel(tmp_path: Path) -> None:
    assert run("./dev", "wheel", folder=CHECKOUT, ATTNSCOPE_WHEELS=str(tmp_path)).returncode == 0
    (wheel,) = tmp_path.glob("attnscope-*-cp310-abi3-*.whl")
    assert {"attnscope/py.typed", "attnscope/_native.pyi"} <= set(zipfile.ZipFile(wheel).namelist())
    install_and_use(wheel, tmp_path)


def test_the_last_commit_from_git(tmp_path: Path) -> None:
    install_and_use(f"git+{CHECKOUT.as_uri()}", tmp_path)


def test_the_source_package_needs_only_rust(tmp_path: Path) -> None:
    assert run(sys.executable, "-m", "venv", tmp_path / "builder", folder=tmp_path).returncode == 0
    assert run(tmp_path / "builder/bin/pip", "install", "--quiet", "build", folder=tmp_path).returncode == 0
    # It makes the source package, and then a wheel from that alone.
    assert run(tmp_path / "builder/bin/python", "-m", "build", "--outdir", tmp_path, folder=CHECKOUT).returncode == 0
    (source,) = tmp_path.glob("attnscope-*.tar.gz")
    with tarfile.open(source) as archive:
        names = {Path(name).name for name in archive.getnames()}
    assert "page_bg.wasm" in names and "dev" not in names
    install_and_use(source, tmp_path)
