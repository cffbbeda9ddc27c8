"""Shows that a long check is under way, where someone is watching."""

from __future__ import annotations

import sys

from tqdm import tqdm

QUIET_SECONDS = 2


class Progress(tqdm):
    """Counts steps, whose total is not known beforehand. It leaves no line behind."""

    # With a thread beside it, a run could not put the random generators back.
    monitor_interval = 0

    def __init__(self) -> None:
        is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        line = "attnscope is checking: {n} steps in {elapsed}"
        super().__init__(bar_format=line, delay=QUIET_SECONDS, miniters=1, leave=False, disable=not is_watched)
