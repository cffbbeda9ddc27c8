"""Serves the page and some files to this computer's browser."""

from __future__ import annotations

import contextlib
import json
import secrets
import threading
import webbrowser
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from ..errors import AttnscopeError
from ..files import File
from .site import HERE, site_files, type_of


class PageServer(ThreadingHTTPServer):
    """Answers only for a fixed list of paths, within a folder whose name other users and other sites cannot guess."""

    def __init__(self, files: list[File], port: int) -> None:
        self.folder = f"/{secrets.token_urlsafe(16)}/"
        site = site_files()
        self.contents: dict[str, Path | bytes] = {**site, "from_server.js": HERE / "from_server.js"}
        self.contents["index.html"] = site["index.html"].read_bytes().replace(b"./main.js", b"./from_server.js")
        self.contents["files.json"] = json.dumps([name for name, _ in files]).encode()
        self.contents.update({f"files/{index}": content for index, (_, content) in enumerate(files)})
        super().__init__(("127.0.0.1", port), Handler)

    @property
    def address(self) -> str:
        return f"http://127.0.0.1:{self.server_port}{self.folder}"


class Handler(BaseHTTPRequestHandler):
    server: PageServer

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        name = path.removeprefix(self.server.folder) or "index.html"
        content = self.server.contents.get(name) if path.startswith(self.server.folder) else None
        if content is None:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        body = content.read_bytes() if isinstance(content, Path) else content
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", type_of(name))
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        # These let the engine use threads.
        self.send_header("Cross-Origin-Opener-Policy", "same-origin")
        self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass


def open_in_browser(files: list[File], *, block: bool, port: int = 0, launch: bool = True) -> None:
    try:
        server = PageServer(files, port)
    except (OSError, OverflowError) as error:
        raise AttnscopeError(f"Cannot listen on port {port}: {error}.", "network") from error
    serving = threading.Thread(target=server.serve_forever, daemon=True)
    serving.start()
    print(f"attnscope is at {server.address}" + (" (Ctrl-C stops it)" if block else ""), flush=True)
    if launch:
        # A browser that runs in the terminal would hold up this thread.
        threading.Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
    if not block:
        return
    with contextlib.suppress(KeyboardInterrupt):
        while serving.is_alive():
            serving.join(0.5)
    server.shutdown()
    server.server_close()
