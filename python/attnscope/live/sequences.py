"""The inputs that attention reads: where each becomes states, which axes hold its items and tokens, and its padding."""

from __future__ import annotations

import contextlib
import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .arguments import Argument, is_only_a_batch, items_by_masks, real_by_arguments
from .call import Call, Run
from .graph import Node
from .layers import Layer
from .padding import real_by_ids, real_by_lengths, real_by_scores
from .replay import follow, moved_cells, noise_like, numbered, replay, size_of
from .sites import Site, varies


@dataclass(eq=False)
class Sequence:
    argument: Argument
    layer: Layer | None
    """The first one whose keys read it. None in a model whose attention is not seen."""
    entries: dict[Node, Tensor]
    """The nodes at which it is states. Each cell has 1 + the index of the argument's cell that it stands for."""
    item_axis: int | None = 0
    token_axis: int | None = None
    labels: dict[Node, Tensor] | None = None
    """1 + each cell's token, counted as the argument lies, on the way to that layer."""
    places: Tensor | None = None
    """[items, keys]: the same for each key of that layer, if those are its tokens. It is 0 for any other key."""
    declared_items: int | None = None
    real: Tensor | None = None
    """[items, tokens]"""

    @property
    def is_ids(self) -> bool:
        return not self.argument.tensor.is_floating_point()

    @property
    def is_target(self) -> bool:
        return self.layer is not None and self.layer.kind == "decoder"

    @property
    def items(self) -> int:
        return 1 if self.item_axis is None else int(self.argument.tensor.shape[self.item_axis])

    @property
    def tokens(self) -> int:
        return 1 if self.token_axis is None else int(self.argument.tensor.shape[self.token_axis])

    @property
    def has_swapped_axes(self) -> bool:
        return self.item_axis == 1 and self.declared_items not in (None, self.items)

    def by_item(self, tensor: Tensor) -> Tensor:
        """A view, as [items, tokens, ...], of a tensor whose axes start as the argument's do."""
        if self.item_axis is None:
            return tensor[None]
        if self.token_axis is None:
            return tensor[:, None]
        return tensor.movedim((self.item_axis, self.token_axis), (0, 1))

    def at_keys(self, flags: Tensor, otherwise: bool) -> Tensor | None:
        """Turns a flag for each of [items, tokens] into one for each key of its layer."""
        if self.places is None:
            return None
        as_given = flags.T if self.item_axis == 1 else flags
        return torch.cat([torch.tensor([otherwise]), as_given.flatten()])[self.places]

    @property
    def real_keys(self) -> Tensor | None:
        """[items, keys]: the keys of its layer that are its real tokens."""
        everything = torch.ones(self.items, self.tokens, dtype=torch.bool)
        return self.at_keys(everything if self.real is None else self.real, otherwise=False)

    def of_item(self, item: int, tokens: Tensor | slice = slice(None)) -> Tensor:
        """[items, tokens], set at these tokens of one item."""
        where = torch.zeros(self.items, self.tokens, dtype=torch.bool)
        where[item, tokens] = True
        return where

    def disturbed(self, where: Tensor) -> dict[Node, Tensor]:
        """Its entries, with noise on these of [items, tokens]. The ids stay, and so does any mask that is made of them."""
        cells = torch.zeros(self.argument.tensor.shape, dtype=torch.bool)
        self.by_item(cells)[where] = True
        cells = torch.cat([torch.tensor([False]), cells.flatten()])
        changes = {}
        for node, labels in self.entries.items():
            noise = noise_like(node.value) * (size_of(node.value) or 1.0) * cells.to(node.device)[labels]
            changes[node] = node.value + noise.to(node.value)
        return changes


def find_sequences(call: Call, run: Run, layers: list[Layer]) -> list[Sequence]:
    sequences: list[Sequence] = []
    covered = 0
    readers: list[tuple[Layer | None, Node]] = [(layer, layer.first.k.source) for layer in layers]
    for layer, reader in readers or [(None, output) for output in run.output_states[:1]]:
        bits = reader.inputs & ~covered
        covered |= bits
        found = [Sequence(one, layer, entries_of(leaf, run)) for one, leaf in run.leaves.items() if one.bit & bits]
        sequence = max(found, key=likeness_to_a_sequence, default=None)
        if sequence is not None and sequence.entries:
            if layer is not None:
                find_axes(sequence, layer.first)
            # A capture has forgotten the states that a trial takes.
            if sequence.token_axis is None and not reader.value.is_meta:
                # Some operation cannot be run again. The laws will say so.
                with contextlib.suppress(RuntimeError):
                    try_axes(sequence, layer.first.mix if layer else reader)
            find_padding(sequence, call, run, is_first=not sequences)
            sequences.append(sequence)
    return sequences


def likeness_to_a_sequence(sequence: Sequence) -> tuple[int, ...]:
    """Its name, its axes and its place among the arguments are only tie-breakers."""
    argument = sequence.argument
    return bool(sequence.entries), argument.holds_states, argument.tensor.ndim > 1, -argument.bit


def entries_of(leaf: Node, run: Run) -> dict[Node, Tensor]:
    if leaf.is_float:
        return {leaf: numbered(leaf)} if leaf.is_state else {}
    entries: dict[Node, Tensor] = {}
    for lookup in (node for node in run.nodes if node.is_lookup and node.inputs & leaf.inputs and not node.sites):
        ids = lookup.parents[-1]
        labels = follow({leaf: numbered(leaf)}, lookup)
        if lookup in labels and ids in labels:
            # Positions may be counted from the ids too, and are then other numbers.
            given = leaf.value.flatten()[labels[ids] - 1].to(ids.value)
            if not entries or (given == ids.value).float().mean() > 0.6:
                entries[lookup] = labels[lookup]
    return entries


def try_axes(sequence: Sequence, output: Node) -> None:
    """Where no attention shows them, the items come first, unless only the second axis keeps its entries apart."""
    shape = sequence.argument.tensor.shape
    grid = shape if sequence.is_ids else shape[:-1]
    if len(grid) == 1 and sequence.layer is None:
        sequence.item_axis, sequence.token_axis = None, 0
    if len(grid) != 2:
        return
    turned = replace(sequence, item_axis=1, token_axis=0)
    if (
        not is_only_a_batch(grid[0], beside=grid[1])
        and mixes_items(sequence, output)
        and not mixes_items(turned, output)
    ):
        sequence.item_axis, sequence.token_axis = 1, 0
    elif sequence.layer is None or sequence.layer.first.keys == grid[1]:
        sequence.token_axis = 1


def mixes_items(sequence: Sequence, output: Node) -> bool:
    if sequence.items == 1:
        return False
    changes = [sequence.disturbed(sequence.of_item(item)) for item in (0, sequence.items - 1)]
    by_first, by_last = (replay(one, [output]).get(output, output.value) for one in changes)
    return bool((moved_cells(output.value, by_first) & moved_cells(output.value, by_last)).any())


def find_axes(sequence: Sequence, site: Site) -> None:
    """Follows each token to the keys of the first layer. Pictures and sounds do not get there one for one."""
    tensor = sequence.argument.tensor
    grid = tensor.shape if sequence.is_ids else tensor.shape[:-1]
    width = 1 if sequence.is_ids else tensor.shape[-1]
    sequence.item_axis = 0 if tensor.ndim > 1 else None
    starts = {node: (labels - 1) // width + 1 for node, labels in sequence.entries.items()}
    labels = follow(starts, site.k.rows.node, through_products=True)
    if len(grid) > 2 or site.k.source not in labels or site.k.rows.node not in labels:
        return

    places = site.k.rows.arrange(labels[site.k.rows.node])[:, 0].amax(-1).cpu()
    is_scrambled = site.k.projection is not None and site.k.tokens() is None
    if len(grid) == 1:
        token_axis = 0
    elif is_scrambled or site.keys == 1:
        token_axis = 1 if grid[1] == site.keys or grid[0] != site.keys else 0
    else:
        token_axis = int(varies(torch.where(places > 0, (places - 1) % grid[1], -1), -1))
    sequence.token_axis = token_axis
    sequence.item_axis = 1 - token_axis if len(grid) == 2 else None
    sequence.labels = labels
    if is_scrambled:
        plain = sequence.by_item(torch.arange(1, math.prod(grid) + 1).view(grid))
        sequence.places = plain if plain.shape == places.shape else None
    else:
        sequence.places = places


def find_padding(sequence: Sequence, call: Call, run: Run, is_first: bool) -> None:
    """From the lengths, a mask among the arguments, the keys that the model hides, or an id that it singles out."""
    tensor = sequence.argument.tensor
    others = [one for one in call.arguments if one is not sequence.argument]
    lengths = call.lengths if is_first else None
    if sequence.item_axis == 1:
        first, second = tensor.shape[:2]
        by_labels = {first: second, second: first}.get(len(call.tokens[0])) if call.tokens and is_first else None
        sequence.declared_items = len(lengths) if lengths else by_labels or items_by_masks(others, first, second)
        # With as many items as tokens, a mask could be read either way round.
        others = [] if first == second else others
    if sequence.has_swapped_axes:
        return
    if sequence.token_axis is None:
        find_frames(sequence, others, lengths)
        return

    ids = sequence.by_item(tensor).cpu() if sequence.is_ids else None
    shape = (sequence.items, sequence.tokens)
    real = real_by_lengths(lengths, *shape) if lengths else real_by_arguments(others, *shape, ids, sequence.is_target)
    layer = sequence.layer
    if real is None and sequence.places is not None and sequence.places.shape == shape and layer and layer.is_kept:
        real = real_by_scores(layer.arrays_of().scores, ids)
    if real is None and ids is not None:
        real = real_by_ids(ids, ids_singled_out(run, sequence.argument))
    sequence.real = real


def find_frames(sequence: Sequence, others: list[Argument], lengths: list[int] | None) -> None:
    """A sound's frames are fewer by the time that they attend. Their axis is the one that the lengths or a mask fit."""
    shape = sequence.argument.tensor.shape
    for axis in range(1, len(shape)) if len(shape) <= 3 else []:
        fits = lengths is not None and len(lengths) == shape[0] and max(lengths) == shape[axis]
        real = real_by_lengths(lengths, shape[0], shape[axis]) if lengths and fits else None
        real = real_by_arguments(others, shape[0], shape[axis], None, of_target=False) if real is None else real
        if real is not None and real.all(1).any():
            sequence.token_axis, sequence.real = axis, real
            return


def ids_singled_out(run: Run, argument: Argument) -> set[int]:
    """The ids that the code treats apart: by `ids != 0`, `ids > 0`, `ids.bool()` or a `padding_idx`."""
    found: set[object] = set()
    for node in run.nodes:
        if not node.parents or node.parents[-1 if node.name == "embedding" else 0].origin is not run.leaves[argument]:
            continue
        if node.name in ("eq", "ne", "gt"):
            other = node.parents[-1].value
            found.add(other.item() if len(node.parents) == 2 and other.numel() == 1 else node.settings[1])
        elif node.name == "embedding":
            found.update(node.settings[2:3])
        elif node.name == "_to_copy" and node.value.dtype == torch.bool:
            found.add(0)
    return {value for value in found if isinstance(value, int)}
