"""The built page, which a wheel has inside it."""

from __future__ import annotations

from pathlib import Path

from ..errors import AttnscopeError

HERE = Path(__file__).parent
SITE = HERE.parent / "site"

# Python's own table of types comes from the system, and on Windows it may call a script plain text.
TYPES = {
    ".css": "text/css",
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript",
    ".json": "application/json",
    ".jpg": "image/jpeg",
    ".svg": "image/svg+xml",
    ".wasm": "application/wasm",
    ".wav": "audio/wav",
}


def type_of(name: str) -> str:
    return TYPES.get(Path(name).suffix, "application/octet-stream")


def site_files() -> dict[str, Path]:
    """By their paths within the site. There is no offline copy, since each showing has its own address."""
    if not (SITE / "index.html").is_file():
        raise AttnscopeError("This copy of attnscope has no page. Install a wheel from ./dev wheel.", "unsupported")
    paths = [path for path in SITE.resolve().rglob("*") if path.is_file() and path.suffix != ".ts"]
    files = {path.relative_to(SITE.resolve()).as_posix(): path for path in paths if path.name != "offline.js"}
    return {**files, "guest.js": HERE / "guest.js"}
