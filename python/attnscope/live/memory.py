"""Writes in place: they are kept from the user's memory, and are made into steps that can be run again."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .graph import Node


class Region(NamedTuple):
    """Where a tensor lies in its memory."""

    shape: torch.Size
    strides: tuple[int, ...]
    offset: int

    @staticmethod
    def of(tensor: Tensor) -> Region:
        return Region(tensor.shape, tensor.stride(), int(tensor.storage_offset()))

    @property
    def end(self) -> int:
        return self.offset + 1 + sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))

    def overlaps(self, other: Region) -> bool:
        """One storage may hold the caches of all the layers. NumPy solves this without touching the cells."""
        cells = np.empty(max(self.end, other.end, 1), bool)
        views = [np.ndarray(one.shape, bool, cells, one.offset, one.strides) for one in (self, other)]
        return bool(np.shares_memory(*views))


@dataclass(eq=False)
class Memory:
    """What is known of one storage."""

    is_ours: bool
    """Whether the run has made it."""
    shadow: torch.UntypedStorage | None = None
    """A private copy of the user's memory, made when the run first writes to it."""
    holders: list[Node] = field(default_factory=list)
    """The nodes whose values lie in it."""
    writes: list[tuple[Node, Region]] = field(default_factory=list)

    def prepare_write(self, tensor: Tensor) -> None:
        """Makes sure that a write changes neither the user's numbers nor those on the tape."""
        if self.is_ours or self.shadow is not None:
            for node in self.holders:
                node.value = node.value.clone()
        else:
            self.shadow = tensor.untyped_storage().clone()
        self.holders = []

    def current(self, tensor: Tensor) -> Tensor:
        if self.shadow is None:
            return tensor
        region = Region.of(tensor)
        return tensor.new_empty(0).set_(self.shadow, region.offset, region.shape, region.strides)


def overlay(regions: list[Region], values: list[Tensor]) -> Tensor:
    """What the first region holds, once each has been given its values in turn."""
    cells = values[0].new_zeros(max(region.end for region in regions))
    places = torch.arange(len(cells), device=cells.device)
    for region, value in zip(regions, values, strict=True):
        cells[places.as_strided(*region)] = value.to(cells)
    return cells.as_strided(*regions[0])
