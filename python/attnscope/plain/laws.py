"""The laws that need only a function's inputs and outputs. Each changes the input, and sees what moves."""

from __future__ import annotations

import numpy as np

from ..evidence import Ledger, Obstructed, summary
from ..files import Array
from .call import Call


class Laws:
    def __init__(self, call: Call, output: Array, ledger: Ledger) -> None:
        self.call = call
        self.output = output
        self.ledger = ledger
        self.name = call.names[call.key]
        self.real = np.ones((call.items, call.tokens), bool) if call.real is None else call.real
        self.longest = int(self.real.sum(1).argmax())

    def _run(self, changed: Array | None = None) -> Array:
        try:
            output = self.call.run(changed)
        # The model has run once already, so it is the change that it cannot take. That is no fault of the model's.
        except Exception as error:
            raise Obstructed("model-failed", summary(error)) from error
        if output is None:
            raise Obstructed("no-output")
        return output

    def _changed(self, where: Array) -> Array:
        """The output once the input is another at these [items, tokens]."""
        given = self.call.input
        if self.call.is_ids:
            # Ids that are known to be real ones.
            known = np.unique(given[self.real] if self.call.has_tokens else given)
            other = known[(np.searchsorted(known, given) + 1) % len(known)]
        else:
            other = given + np.random.default_rng(0).normal(0, given.std() or 1, given.shape).astype(given.dtype)
        return self._run(np.where(where.reshape(where.shape + (1,) * (given.ndim - 2)), other, given))

    def _differ(self, one: Array, other: Array) -> bool:
        tolerance = 1e-5 + 64 * np.finfo(self.output.dtype).eps
        return one.shape != other.shape or bool(
            np.abs(one - other).max(initial=0) > tolerance * np.abs(other).max(initial=0)
        )

    def _only(self, item: int) -> Array:
        return self.real & (np.arange(self.call.items) == item)[:, None]

    def _need_token_outputs(self) -> None:
        if not self.call.has_tokens or self.output.shape[:2] != self.real.shape or self.output.ndim < 3:
            raise Obstructed("tokens-not-found")
        if self.real[self.longest].sum() < 3:
            raise Obstructed("few-tokens")

    def repeats(self) -> bool:
        try:
            is_repeated = not self._differ(self._run(), self.output)
        except Obstructed as obstacle:
            self.ledger.note("second-run-failed", error=obstacle.detail)
            return False
        if not is_repeated:
            self.ledger.note("runs-differ")
        return is_repeated

    def input_matters(self) -> None:
        if self.call.is_ids and len(np.unique(self.call.input[self.real])) < 2:
            raise Obstructed("few-tokens")
        if np.array_equal(self._changed(self.real), self.output):
            self.ledger.note("input-ignored", name=self.name)

    def items_independent(self) -> None:
        if self.call.items == 1:
            raise Obstructed("one-item")
        if len(self.output) != self.call.items:
            raise Obstructed("tokens-not-found")
        if self._differ(self._changed(self._only(0))[1:], self.output[1:]):
            self.ledger.note("items-mix")

    def padding_ignored(self) -> None:
        if self.call.real is None:
            raise Obstructed("no-padding")
        has_token_outputs = self.output.shape[:2] == self.real.shape and self.output.ndim > 2
        if self.call.has_mask:
            watched = self.real if has_token_outputs else slice(None)
            found, expected = self._changed(~self.real)[watched], self.output[watched]
        else:
            # The model must find the padding by its values, so it is cut off and not changed.
            item = int(self.real.sum(1).argmin())
            found = self._run(self.call.input[item][self.real[item]][None])[0]
            expected = self.output[item][self.real[item]] if has_token_outputs else self.output[item]
        if self._differ(found, expected):
            self.ledger.note("padding-moves-output")

    def future_hidden(self) -> None:
        if not self.call.is_causal:
            raise Obstructed("causality-unknown" if self.call.intent.causal is None else "declared-not-causal")
        self._need_token_outputs()
        is_last = self._only(self.longest) & (self.real.cumsum(1) == self.real[self.longest].sum())
        earlier = self._only(self.longest) & ~is_last
        if self._differ(self._changed(is_last)[earlier], self.output[earlier]):
            self.ledger.note("future-seen" if self.call.intent.causal else "future-seen-despite-mask", name=self.name)

    def order_matters(self) -> None:
        if not self.call.is_ids:
            raise Obstructed("not-ids")
        self._need_token_outputs()
        places = np.flatnonzero(self.real[self.longest])
        ids = self.call.input[self.longest]
        others = places[ids[places] != ids[places[0]]]
        if len(others) == 0:
            raise Obstructed("few-tokens")
        order = np.arange(self.call.tokens)
        order[[places[0], others[-1]]] = others[-1], places[0]
        swapped = self.call.input.copy()
        swapped[self.longest] = ids[order]
        if not self._differ(self._run(swapped)[self.longest][order][places], self.output[self.longest][places]):
            self.ledger.note("order-ignored", name=self.name)
