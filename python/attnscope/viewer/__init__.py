"""Opens the page on some files: inside a notebook, or in the browser."""

from __future__ import annotations

import sys

from ..files import File


def stop_server() -> None:
    """Stops the server that `show(block=False)` has left running, if there is one."""
    from .server import stop

    stop()


def show(drops: list[list[File]], *, height: int, block: bool | None) -> None:
    """The page gets each list of files as if it were dropped there."""
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    if ipython is not None and hasattr(shell, "kernel"):
        from .widget import page_widget

        ipython.display.display(page_widget(drops, height))
        return

    from .server import open_in_browser

    is_interactive = shell is not None or hasattr(sys, "ps1") or bool(sys.flags.interactive)
    open_in_browser(drops, block=not is_interactive if block is None else block)
