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
    ".po": "text/plain; charset=utf-8",
    ".svg": "image/svg+xml",
    ".wasm": "application/wasm",
    ".wav": "audio/wav",
}


def type_of(name: str) -> str:
    return TYPES.get(Path(name).suffix, "application/octet-stream")


def site_files() -> dict[str, bytes]:
    """By their paths. Each showing has its own address, so it needs no offline copy, and no folder for its release."""
    if not (SITE / "index.html").is_file():
        raise AttnscopeError("This copy of attnscope has no page. Install a wheel from ./dev wheel.", "unsupported")
    release = f"{next(SITE.glob('release-*')).name}/"
    paths = [path for path in SITE.rglob("*") if path.is_file() and path.suffix != ".ts" and path.name != "offline.js"]
    files = {path.relative_to(SITE).as_posix().removeprefix(release): path.read_bytes() for path in paths}
    index = files["index.html"].replace(release.encode(), b"")
    return {**files, "index.html": index, "guest.js": (HERE / "guest.js").read_bytes()}
