"""The page as a notebook's widget. Notebook hosts block other routes, so all of it travels as the widget's state."""

from __future__ import annotations

from typing import Any

from ..errors import AttnscopeError
from ..files import File
from .site import HERE, site_files, type_of

try:
    import anywidget
    import traitlets
except ImportError as error:
    raise AttnscopeError("In a notebook, show() needs anywidget: pip install anywidget.", "unsupported") from error

# A notebook is never isolated enough for threads.
UNUSED = "engine/threads/"


class PageWidget(anywidget.AnyWidget):
    _esm = (HERE / "widget.js").read_text(encoding="utf-8")
    site = traitlets.List().tag(sync=True)
    files = traitlets.List().tag(sync=True)
    height = traitlets.Int().tag(sync=True)

    def __repr__(self) -> str:
        """What a saved notebook keeps. The default would spell out every byte."""
        return "<attnscope: run this cell to see the page>"


def entry(name: str, content: bytes) -> dict[str, Any]:
    return {"name": name, "type": type_of(name), "bytes": content}


def page_widget(files: list[File], height: int) -> PageWidget:
    site = [entry(name, path.read_bytes()) for name, path in site_files().items() if not name.startswith(UNUSED)]
    return PageWidget(site=site, files=[entry(*file) for file in files], height=height)
