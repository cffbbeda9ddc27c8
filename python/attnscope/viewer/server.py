"""Serves the page and some files to this computer's browser."""

from __future__ import annotations

import contextlib
import json
import secrets
import threading
import webbrowser
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from ..errors import AttnscopeError
from ..files import File
from .site import HERE, site_files, type_of

# A long session shows many traces, and nobody has so many tabs open.
KEPT_SHOWINGS = 16


class PageServer(ThreadingHTTPServer):
    """Answers only for fixed lists of paths, each within a folder whose name other users and other sites cannot guess."""

    def __init__(self, port: int) -> None:
        self.site = {**site_files(), "from_server.js": (HERE / "from_server.js").read_bytes()}
        self.site["index.html"] = self.site["index.html"].replace(b"./main.js", b"./from_server.js")
        self.showings: dict[str, dict[str, bytes]] = {}
        super().__init__(("127.0.0.1", port), Handler)
        self.serving = threading.Thread(target=self.serve_forever, daemon=True)
        self.serving.start()

    def add(self, drops: list[list[File]]) -> str:
        """Returns the address of the page on these files."""
        contents = {**self.site, "files.json": json.dumps([[name for name, _ in files] for files in drops]).encode()}
        for drop, files in enumerate(drops):
            contents.update({f"files/{drop}/{index}": content for index, (_, content) in enumerate(files)})
        folder = secrets.token_urlsafe(16)
        self.showings = dict([*self.showings.items(), (folder, contents)][-KEPT_SHOWINGS:])
        return f"http://127.0.0.1:{self.server_port}/{folder}/"


running: list[PageServer] = []


class Handler(BaseHTTPRequestHandler):
    server: PageServer

    def do_GET(self) -> None:
        folder, slash, name = self.path.partition("?")[0].removeprefix("/").partition("/")
        name = name or "index.html"
        content = self.server.showings.get(folder, {}).get(name) if slash else None
        if content is None:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", type_of(name))
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Cache-Control", "no-store")
        # These let the engine use threads.
        self.send_header("Cross-Origin-Opener-Policy", "same-origin")
        self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(content)

    def log_message(self, *_: Any) -> None:
        pass


def open_in_browser(drops: list[list[File]], *, block: bool, port: int = 0, launch: bool = True) -> None:
    try:
        running[:] = running or [PageServer(port)]
    except (OSError, OverflowError) as error:
        raise AttnscopeError(f"Cannot listen on port {port}: {error}.", "network") from error
    server = running[0]
    address = server.add(drops)
    ending = "Ctrl-C" if block else "attnscope.stop_server()"
    print(f"attnscope is at {address} ({ending} stops it)", flush=True)
    if launch:
        # A browser that runs in the terminal would hold up this thread.
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
    if not block:
        return
    with contextlib.suppress(KeyboardInterrupt):
        while server.serving.is_alive():
            server.serving.join(0.5)
    stop()


def stop() -> None:
    while running:
        server = running.pop()
        server.shutdown()
        server.server_close()
