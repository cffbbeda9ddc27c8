"""Sorts a site's rows into items, heads and tokens, by the tokens that its vectors come from."""

from __future__ import annotations

import math
from dataclasses import replace

import torch
from torch import Tensor

from .sites import Site, varies


def put_in_order(site: Site, batch: int) -> None:
    unfold_heads(site)
    group_heads(site, batch)
    drop_empty_slots(site)


def unfold_heads(site: Site) -> None:
    """Heads that share their keys may be stacked as further queries of one map."""
    cells = site.q.cells()
    keys = site.k.tokens()
    if cells is None or keys is None or not varies(cells[1], -2) or varies(cells[0], -1):
        return
    tokens, columns = (labels.amax(-1).flatten(0, -2) for labels in cells)
    heads = len(columns[0].unique())
    # After a reshape in the place of a transpose, maps with the same keys have other queries.
    has_same_queries = len(tokens.sort().values.unique(dim=0)) == len(keys.flatten(0, -2).unique(dim=0))
    if not has_same_queries or columns.shape[1] % heads:
        return
    order = columns.argsort(dim=-1, stable=True)
    shape = [*site.weights.index.shape[:-1], heads, -1]
    site.rearrange(
        of_queries=lambda index: index.flatten(0, -2).gather(1, order.to(index.device)).view(shape),
        of_keys=lambda index: index.unsqueeze(-2).expand(shape),
    )


def group_heads(site: Site, batch: int) -> None:
    """Sorts the maps into items and heads. The heads of one item have the same tokens for their queries."""
    leading = site.weights.index.shape[:-1]
    count = math.prod(leading)
    order = torch.arange(count, device=site.mix.device)
    items = leading[0] if len(leading) > 1 else batch if count % batch == 0 else count
    tokens = site.q.tokens()
    tokens = site.k.tokens() if tokens is None else tokens
    if tokens is not None:
        first_tokens = tokens.amax(-1).flatten()
        heads = first_tokens.unique(return_counts=True)[1]
        if (heads == heads[0]).all() and (heads[0] > 1 or len(leading) < 2):
            order, items = first_tokens.argsort(stable=True), len(heads)

    def grouped(index: Tensor) -> Tensor:
        return index.reshape(count, -1)[order.to(index.device)].reshape(items, count // items, -1)

    site.rearrange(of_queries=grouped, of_keys=grouped)


def drop_empty_slots(site: Site) -> None:
    """A static cache has slots after the last token, which hold no key yet and get no weight."""
    tokens = site.k.tokens()
    if tokens is None or not (tokens >= 0).any() or (tokens[..., -1] >= 0).any():
        return
    filled = int((tokens >= 0).flatten(0, 1).any(0).nonzero().max()) + 1
    if not site.weights.arrange()[:, :, -1, filled:].any():
        site.keys = filled
        for vectors in (site.k, site.v):
            vectors.rows = replace(vectors.rows, index=vectors.rows.index[..., :filled])
