"""Opens the page on some files: inside a notebook, or in the browser."""

from __future__ import annotations

import sys

from ..files import File


def show(files: list[File], *, height: int, block: bool | None) -> None:
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    if ipython is not None and hasattr(shell, "kernel"):
        from .widget import page_widget

        ipython.display.display(page_widget(files, height))
        return

    from .server import open_in_browser

    is_interactive = shell is not None or hasattr(sys, "ps1") or bool(sys.flags.interactive)
    open_in_browser(files, block=not is_interactive if block is None else block)
