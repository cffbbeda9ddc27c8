"""Laws of order: attention runs along the tokens, and positions tell tokens apart but not items."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from ...evidence import MASKED, Obstructed
from ..arguments import is_only_a_batch
from ..frames import Stack, construction, definition
from ..graph import Node, between, side_operands
from ..layers import Layer
from ..recording import Recording, hides_later_keys
from ..replay import noise_like, replay, size_of
from ..sequences import Sequence
from ..sites import Site


def all_alike(node: Node) -> Tensor:
    """One vector in the place of every token's."""
    vector = noise_like(node.value.flatten(0, -2)[0]) * (size_of(node.value) or 1.0)
    return vector.to(node.value).expand(node.shape).contiguous()


def differs_along(values: Tensor, axis: int, counts: Tensor | None = None) -> bool:
    """By more than rounding, among the values that count."""
    counts = torch.ones_like(values, dtype=torch.bool) if counts is None else counts.expand_as(values)
    highest = values.masked_fill(~counts, -torch.inf).amax(axis)
    lowest = values.masked_fill(~counts, torch.inf).amin(axis)
    tolerance = 1e-5 + torch.finfo(values.dtype).eps
    return bool(((highest - lowest) > tolerance * values[counts].abs().max()).any())


def copies_differ(sequence: Sequence, site: Site) -> Stack | None:
    """Where a table is added that gives one place other vectors in other items, if that is done."""
    grid = sequence.argument.tensor.shape[:2]
    for entry in sequence.entries if sequence.items > 1 else []:
        for adder, table in side_operands(between(entry, site.k.source)):
            labels = (sequence.labels or {}).get(adder)
            # Segments, and positions that are counted from a mask, may rightly differ from item to item.
            if adder.name != "add" or table.inputs or table.is_random or labels is None:
                continue
            by_token = table.value.expand(adder.shape).flatten(0, -2)[labels.flatten(0, -2)[:, 0].argsort()]
            is_whole = len(by_token) == grid.numel() and bool(labels.all())
            if is_whole and differs_along(sequence.by_item(by_token.view(*grid, -1)), 0):
                return adder.stack
    return None


def axes_agree(recording: Recording) -> None:
    """[tokens, batch] is a correct input too. Unless something says which axis is the batch, the user is asked."""
    for sequence in recording.sequences[:1]:
        site = sequence.layer.first if sequence.layer else None
        adder = copies_differ(sequence, site) if site else None
        sizes = dict(zip(["first", "second"], sequence.argument.tensor.shape, strict=False))
        is_declared = sequence.declared_items == sequence.items != sequence.tokens
        is_declared |= sequence.declared_items == sequence.items and recording.call.lengths is not None
        line = (construction(site.mix.scope) or site.mix.stack) if site else ()
        if sequence.item_axis != 1 or is_declared or (sequence.items == 1 and sequence.tokens > 1):
            if adder is not None:
                recording.clues.add("copies-differ", sequence.layer, adder)
        elif sequence.has_swapped_axes or is_only_a_batch(sequence.tokens, beside=sequence.items):
            recording.clues.add("attends-across-items", sequence.layer, line, **sizes)
        elif adder is not None:
            recording.clues.add("axes-disagree", sequence.layer, line, **sizes)
        else:
            is_meant = is_only_a_batch(sequence.items, beside=sequence.tokens)
            recording.clues.add("tokens-first", sequence.layer, line, is_meant=is_meant, **sizes)


def order_matters(recording: Recording) -> None:
    """Only positions can tell equal tokens apart, whether they are added, rotary or a bias on the scores."""
    texts = [one for one in recording.sequences if one.is_ids and one.places is not None and not one.has_swapped_axes]
    if not texts:
        unused_table(recording)
        raise Obstructed("not-ids" if not any(one.is_ids for one in recording.sequences) else "tokens-not-found")
    for sequence in texts:
        assert sequence.layer is not None
        real = sequence.real_keys
        layers = [one for one in recording.layers if one.kind == sequence.layer.kind != "cross"]
        layers = [one for one in layers if one.first.k.source.inputs & sequence.argument.bit]
        if real is None or real.sum(1).max() < 3 or not layers:
            raise Obstructed("few-tokens")
        if any(map(has_rows_for_each_place, sequence.entries)):
            continue
        changes = {entry: all_alike(entry) for entry in sequence.entries}
        # Most models show their positions at once, and the rest of the tape need not run.
        if not any(tells_apart(some, changes, real) for some in (layers[:1], layers)):
            is_causal = hides_later_keys(sequence.layer.arrays_of().scores)
            if not unused_table(recording):
                clue = "order-by-mask-alone" if is_causal else "no-order"
                recording.clues.add(clue, sequence.layer, () if is_causal else next(iter(sequence.entries)))


def has_rows_for_each_place(lookup: Node) -> bool:
    """The columns of a table of data each add an offset to their ids."""
    ids = lookup.parents[-1].origin
    return ids.name == "add" and any(not one.inputs and one.value.numel() > 1 for one in ids.parents)


def tells_apart(layers: list[Layer], changes: dict[Node, Tensor], real: Tensor) -> bool:
    sites = [layer.first for layer in layers]
    values = replay(changes, [rows.node for site in sites for rows in (site.scores, site.v.rows)])
    for site in sites:
        if site.shape[2:] != real.shape[1:] * 2 or site.shape[0] != len(real):
            return True
        scores = site.scores.arrange(values.get(site.scores.node))[..., : site.keys].cpu()
        vectors = site.v.rows.arrange(values.get(site.v.rows.node)).cpu()
        is_open = real[:, None, :, None] & real[:, None, None, :] & (scores > MASKED)
        if (
            not is_open.any()
            or differs_along(scores, -1, is_open)
            or differs_along(vectors, -2, real[:, None, :, None])
        ):
            return True
    return False


def unused_table(recording: Recording) -> bool:
    """Notes a table that has a vector for each token, lies outside the layers, and does not reach the output."""
    site = recording.layers[0].first
    width = site.k.projection.input_width if site.k.projection else 0
    reached = {id(getattr(*node.owner, None)) for node in recording.live if node.owner is not None}
    if site.mix not in recording.live:
        return False
    is_text = any(sequence.is_ids for sequence in recording.sequences)
    for scope in (one for one in recording.run.scopes if one.start < site.product.index):
        tables = {
            name: child.weight for name, child in scope.module.named_children() if isinstance(child, nn.Embedding)
        }
        tables |= {**scope.module._parameters, **scope.module._buffers}
        for name, table in tables.items():
            shape = [] if table is None else list(table.squeeze().shape)
            fits = (
                len(shape) == 2 and shape[1] == width and (shape[0] >= site.keys if is_text else shape[0] == site.keys)
            )
            if fits and site.keys > 2 and id(table) not in reached and not isinstance(scope.module, nn.Linear):
                line = scope.call + definition(scope.module, name)
                recording.clues.add("positions-unused", recording.layers[0], line, name=f"{scope.name}.{name}")
                return True
    return False
