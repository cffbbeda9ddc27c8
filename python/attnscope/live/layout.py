"""Which axes hold the items, the heads and the tokens, in the input and in the maps."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .call import Argument
from .sites import Site


@dataclass
class Layout:
    items: int
    item_axis: int | None
    """In the input. None if it has no batch."""
    has_tokens: bool
    """Whether the input's next axis holds the tokens that attend, one for one."""
    heads_come_first: bool = False
    """Whether the maps are in the order [heads, items]."""

    @staticmethod
    def of(argument: Argument | None, first: Site) -> Layout:
        if argument is None:
            return Layout(first.leading[0] if len(first.leading) > 1 else 1, None, False)
        shape = argument.tensor.shape
        axes = shape[:-1] if argument.tensor.is_floating_point() else shape
        count = math.prod(first.leading)
        if len(axes) == 1 and axes[0] == first.queries:
            return Layout(1, None, True)
        if len(axes) == 2 and axes[1] == first.queries and count % axes[0] == 0:
            return Layout(axes[0], 0, True)
        if len(axes) == 2 and axes[0] == first.queries and count % axes[1] == 0:
            return Layout(axes[1], 1, True)
        return Layout(shape[0], 0, False) if count % shape[0] == 0 else Layout(1, None, False)

    def by_item(self, tensor: Tensor) -> Tensor:
        """A view, with the items first, of a tensor whose axes start as the input's do."""
        return tensor[None] if self.item_axis is None else tensor.movedim(self.item_axis, 0)

    def items_and_heads(self, site: Site) -> tuple[int, int]:
        count = math.prod(site.leading)
        if site.stated_heads is not None:
            return count // site.stated_heads, site.stated_heads
        if self.heads_come_first and count % self.items == 0:
            return self.items, count // self.items
        if len(site.leading) > 1:
            return site.leading[0], count // site.leading[0]
        items = self.items if count % self.items == 0 else count
        return items, count // items

    def arranged(self, site: Site, tensor: Tensor) -> Tensor:
        """One of a site's arrays as [items, heads, ...]."""
        items, heads = self.items_and_heads(site)
        rest = tensor.shape[len(site.leading) :]
        if self._is_turned(site):
            return tensor.reshape(heads, items, *rest).transpose(0, 1)
        return tensor.reshape(items, heads, *rest)

    def unarranged(self, site: Site, tensor: Tensor) -> Tensor:
        turned = tensor.transpose(0, 1) if self._is_turned(site) else tensor
        return turned.reshape(torch.Size(site.leading) + tensor.shape[2:])

    def _is_turned(self, site: Site) -> bool:
        return self.heads_come_first and site.stated_heads is None

    def axis_name(self, site: Site, axis: int) -> str | None:
        """None for an axis that holds both items and heads."""
        if axis >= len(site.leading):
            return "queries" if axis == len(site.leading) else "keys"
        items, heads = self.items_and_heads(site)
        if len(site.leading) == 1:
            return "heads" if items == 1 else "items" if heads == 1 else None
        return "items" if (axis == 0) != self._is_turned(site) else "heads"
