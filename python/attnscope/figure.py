"""A picture of a trace."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from .errors import AttnscopeError
from .files import write_whole


@dataclass(frozen=True, repr=False)
class Figure:
    """It shows itself as the last line of a notebook's cell."""

    svg: str

    def save(self, path: str | os.PathLike[str]) -> None:
        if Path(path).suffix.lower() != ".svg":
            raise AttnscopeError(f"A figure is saved as SVG, so {path} must end in .svg.")
        write_whole(path, [self.svg.encode()])

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return "<Figure: save it as .svg, or leave it as a cell's last line>"
