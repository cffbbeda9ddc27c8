"""The page as a notebook's widget. Notebook hosts block other routes, so all of it travels as the widget's state."""

from __future__ import annotations

import functools
from typing import Any

from ..errors import AttnscopeError
from ..files import File
from .site import HERE, site_files, type_of

try:
    import anywidget
    import ipywidgets
    import traitlets
except ImportError as error:
    raise AttnscopeError("In a notebook, show() needs anywidget: pip install anywidget.", "unsupported") from error

# A notebook is never isolated enough for threads.
UNUSED = "engine/threads/"


class SiteWidget(anywidget.AnyWidget):
    """Holds the page's own files for every showing in a notebook. It is never displayed."""

    _esm = "export default {};"
    site = traitlets.List().tag(sync=True)

    def __repr__(self) -> str:
        return "<attnscope's page>"


class PageWidget(anywidget.AnyWidget):
    _esm = (HERE / "widget.js").read_text(encoding="utf-8")
    holder = traitlets.Instance(SiteWidget).tag(sync=True, **ipywidgets.widget_serialization)
    drops = traitlets.List().tag(sync=True)
    height = traitlets.Int().tag(sync=True)

    def __repr__(self) -> str:
        """What a saved notebook keeps. The default would spell out every byte."""
        return "<attnscope: run this cell to see the page>"


def entry(name: str, content: bytes) -> dict[str, Any]:
    return {"name": name, "type": type_of(name), "bytes": content}


@functools.cache
def site_widget() -> SiteWidget:
    return SiteWidget(
        site=[entry(name, content) for name, content in site_files().items() if not name.startswith(UNUSED)]
    )


def page_widget(drops: list[list[File]], height: int) -> PageWidget:
    if site_widget().comm is None:
        # The user has closed all widgets.
        site_widget.cache_clear()
    return PageWidget(holder=site_widget(), drops=[[entry(*file) for file in files] for files in drops], height=height)
