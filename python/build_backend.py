"""Lets pip install from a checkout or a git URL. Maturin alone would leave out the page, so this runs ./dev wheel."""

import os
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    folder = Path(wheel_directory).resolve()
    subprocess.run(["bash", CHECKOUT / "dev", "wheel"], env={**os.environ, "ATTNSCOPE_WHEELS": str(folder)}, check=True)
    return max(folder.glob("attnscope-*.whl"), key=lambda wheel: wheel.stat().st_mtime).name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise NotImplementedError("attnscope's source is its repository. Build a wheel, or install from git.")
