"""Builds the Python package for pip and for `python -m build`.

A checkout has no page yet, so ./dev builds that first. A source package holds the page, and needs only maturin and Rust.
"""

import os
import subprocess
from pathlib import Path
from typing import Any

import maturin

DEV = Path(__file__).resolve().parent.parent / "dev"


def run_dev(task: str, directory: str, pattern: str) -> str:
    folder = Path(directory).resolve()
    subprocess.run(["bash", DEV, task], env={**os.environ, "ATTNSCOPE_WHEELS": str(folder)}, check=True)
    return max(folder.glob(pattern), key=lambda package: package.stat().st_mtime).name


def build_wheel(wheel_directory: str, config_settings: Any = None, metadata_directory: Any = None) -> str:
    if DEV.exists():
        return run_dev("wheel", wheel_directory, "attnscope-*.whl")
    return str(maturin.build_wheel(wheel_directory, config_settings, metadata_directory))


def build_sdist(sdist_directory: str, config_settings: Any = None) -> str:
    if DEV.exists():
        return run_dev("sdist", sdist_directory, "attnscope-*.tar.gz")
    return str(maturin.build_sdist(sdist_directory, config_settings))
