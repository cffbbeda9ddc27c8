"""Ways to disturb a run after the embedding, and to measure what changed.

Ids are never changed, since many models make their mask from them.
"""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from .call import Argument, Call
from .layers import kept_arrays
from .roles import Known
from .runner import Run
from .sites import Site
from .watcher import Observer

# Changes the states of an input in place. Their axes start as the input's do.
Edit = Callable[[Tensor, Argument], None]

SEED = 0


class Obstructed(Exception):
    """An experiment cannot run. The crate knows each obstacle, and words it."""

    def __init__(self, obstacle: str, detail: str = "") -> None:
        super().__init__(obstacle)
        self.obstacle = obstacle
        self.detail = detail


def noise_like(tensor: Tensor) -> Tensor:
    """Noise as large as the tensor's values, which leaves the model's own random numbers alone."""
    generator = torch.Generator().manual_seed(SEED)
    size = float(tensor.float().nan_to_num(0, 0, 0).square().mean().sqrt()) or 1.0
    return (size * torch.randn(tensor.shape, generator=generator, device="cpu")).to(tensor)


def relative_change(before: Tensor, after: Tensor) -> float:
    """The largest change, as a share of the largest value. Infinite logits that stay so count for nothing."""
    if before.shape != after.shape:
        raise Obstructed("not-traced")
    counts = before.isfinite() & after.isfinite()
    if not counts.any():
        return 0.0
    before = before[counts].float()
    return float((after[counts].float() - before).abs().max() / before.abs().max().clamp(min=1e-30))


def changed_values(before: Tensor, after: Tensor) -> Tensor:
    """Which values changed by more than a sliver of the largest change."""
    if before.shape != after.shape:
        raise Obstructed("not-traced")
    change = (after.float() - before.float()).abs().nan_to_num(0, 0, 0)
    rounding = 1e-6 * before.float().abs().nan_to_num(0, 0, 0).max()
    return change > torch.maximum(1e-4 * change.max(), rounding)


class Disturber(Observer):
    """Edits the states of some inputs, and keeps the named arrays of each site."""

    def __init__(self, call: Call, inputs: list[Argument], edit: Edit | None, keep: tuple[str, ...] = ()) -> None:
        self.call = call
        self.inputs = inputs
        self.edit = edit
        self.keep = keep
        self.has_edited = False

    def run(self) -> Run:
        run = self.call.run(self, self._edited_argument, without_dropout=True, seed=SEED)
        if self.edit is not None and not self.has_edited:
            raise Obstructed("no-input" if not self.inputs else "tokens-not-found")
        return run

    def _edited_argument(self, argument: Argument) -> Tensor:
        if self.edit is None or argument not in self.inputs or not argument.tensor.is_floating_point():
            return argument.tensor
        states = argument.tensor.detach().clone()
        self.edit(states, argument)
        self.has_edited = True
        return states

    def on_lookup(self, ids: Tensor, known: Known, vectors: Tensor) -> Tensor:
        for argument in self.inputs:
            states = as_in_input(ids, vectors, argument.tensor) if known.step.inputs & argument.bit else None
            if self.edit is not None and states is not None:
                self.edit(states, argument)
                self.has_edited = True
        return vectors

    def on_site(self, index: int, site: Site, result: Tensor) -> Tensor:
        if self.keep:
            site.arrays = kept_arrays(site, self.keep)
        return result


def as_in_input(ids: Tensor, vectors: Tensor, given: Tensor) -> Tensor | None:
    """A view of looked-up vectors with the axes of the given ids. None if other ids were looked up."""
    if given.is_floating_point() or ids.numel() != given.numel():
        return None
    given = given.to(ids)
    if ids.ndim == 2 and ids.shape != given.shape and torch.equal(ids.T, given):
        return vectors.transpose(0, 1)
    if torch.equal(ids.reshape(given.shape), given):
        return vectors.view(*given.shape, -1)
    return vectors.transpose(0, 1) if ids.ndim == 2 and torch.equal(ids.T, given) else None
