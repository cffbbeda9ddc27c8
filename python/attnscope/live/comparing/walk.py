"""Goes through a model step by step, and holds each to the reference.

Whatever two ports call their modules, and however they fuse them, they have the same linear maps. So each column of my
linear maps is sought among the reference's. Once found, it takes the reference's numbers, and so no error is handed on:
each step is judged by itself. The scores are a step too, since a port may hold Q and K in a form of its own.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict

import torch

from ...evidence import Obstructed
from ...trace import Trace
from ..call import Call
from ..graph import Linear, Node
from ..laws import program, reruns
from ..layers import Layer
from ..recording import Recording
from . import attention, linears, states
from .numbers import Pair, error_between, nearest_columns
from .side import Difference, Place, Side


def compare(my_call: Call, their_call: Call, max_bytes: int) -> tuple[Trace, Trace]:
    """The traces of both. Mine has the answer."""
    with my_call.measuring():
        # An input cannot be cut to fit here, so a tape gets more room than in a check.
        mine, reference = (Recording(call, None, max_bytes, 2 * max_bytes) for call in (my_call, their_call))
        mine.require_attention()
        reference.require_attention()
        # These two are gone once the run is made again in 32 bits and without dropout.
        program.no_nan(mine)
        with contextlib.suppress(Obstructed):
            reruns.no_dropout(mine)
        of_the_run = list(mine.clues.found)

        walk = Walk(Pair(Side(mine), Side(reference)))
        difference = walk.first_difference()
        mine.clues.found, reference.clues.found = of_the_run, []
        if difference is not None:
            place = difference.place
            layer = None if place.layer is None else mine.layers[min(place.layer, len(mine.layers) - 1)]
            mine.clues.add(difference.clue, layer, difference.stack, part=place.part, **difference.values)
        agreement = {"agreeing_steps": len(walk.errors), "largest_error": max(walk.errors, default=0.0)}
        return mine.to_trace(side="mine", **agreement), reference.to_trace(side="reference")


class Walk:
    def __init__(self, pair: Pair) -> None:
        self.pair = pair
        self.mine = pair.mine
        self.errors: list[float] = []
        """One for each step that agrees."""
        self.unmatched: list[Linear] = []
        """My linear maps that the reference lacks. That does no harm if what follows them agrees."""
        self.matched: set[Linear] = set()
        """The reference's."""
        self.by_depth: dict[int, list[Linear]] = defaultdict(list)
        for node in pair.reference.nodes:
            pair.reference.recompute(node)
        for linear in pair.reference.linears.values():
            self.by_depth[pair.reference.depth(linear.node)].append(linear)

    def first_difference(self) -> Difference | None:
        layers = self.mine.recording.layers
        layer_of_scores = {layer.sites[-1].scores.node: layer for layer in layers}
        for node in self.mine.nodes:
            self.mine.recompute(node)
            if node in self.mine.linears and (found := self._linear(self.mine.linears[node])):
                return found
            if node in layer_of_scores and (found := self._scores(layer_of_scores[node])):
                return found
        return self._output()

    def _linear(self, linear: Linear) -> Difference | None:
        candidates = self.by_depth[self.mine.depth(linear.node)]
        twin = self._take_columns(linear, candidates)
        if twin is not None:
            return states.other_setting(self.pair, linear, twin)
        counterpart = linears.counterpart(self.pair, linear, candidates, self.matched)
        sites = [site for layer in self.mine.recording.layers for site in layer.sites]
        makes_scores = any(linear.node in (site.q.source, site.k.source) for site in sites)
        if counterpart is None or (makes_scores and all(linear.node is not site.v.source for site in sites)):
            self.unmatched.append(linear)
            return None
        return linears.explain(self.pair, linear, counterpart, self.unmatched)

    def _take_columns(self, linear: Linear, candidates: list[Linear]) -> Linear | None:
        """If the reference has all its columns, it takes their numbers. Returns the map that has the first."""
        mine = rows_of(linear)
        groups = [[one] for one in candidates if one.width == linear.width]
        for count in {len(rows_of(one)) for one in candidates}:
            groups.append([one for one in candidates if len(rows_of(one)) == count])
        for index, group in enumerate(groups):
            theirs = torch.cat([rows_of(one) for one in group], 1).to(mine.device)
            tolerance = self.pair.tolerance([linear.output], [one.output for one in group])
            is_search = index >= sum(one.width == linear.width for one in candidates)
            for my_rows, their_rows in self.pair.row_orders(len(mine), len(theirs)):
                given, found = mine[my_rows], theirs[their_rows]
                columns = nearest_columns(given, found) if is_search else torch.arange(linear.width)
                if columns is None or (error := error_between(given, found[:, columns])) > tolerance:
                    continue
                self.errors.append(error)
                taken = mine.index_put((my_rows,), found[:, columns])
                self.mine.set_value(linear.output, linear.from_rows(taken).reshape(linear.output.shape))
                owners = [one for one in group for _ in range(one.width)]
                self.matched.update(owners[column] for column in columns.tolist())
                return owners[int(columns[0])]
        return None

    def _scores(self, layer: Layer) -> Difference | None:
        own = [one for one in self.mine.recording.layers if one.kind == layer.kind]
        theirs = [one for one in self.pair.reference.recording.layers if one.kind == layer.kind]
        if own.index(layer) >= len(theirs):
            return self._other_depth(self.mine.place_of(layer), layer.first.mix)
        twin = theirs[own.index(layer)]
        error, tolerance = attention.error_of_scores(self.pair, layer, twin)
        sources = {vectors.source for site in layer.sites for vectors in (site.q, site.k)}
        waiting = [linear for linear in self.unmatched if linear.node in sources]
        self.unmatched = [linear for linear in self.unmatched if linear not in waiting]
        if error <= tolerance:
            self.errors.append(error)
            return None
        for linear in waiting:
            candidates = self.by_depth[self.mine.depth(linear.node)]
            if counterpart := linears.counterpart(self.pair, linear, candidates, self.matched):
                return linears.explain(self.pair, linear, counterpart, self.unmatched)
        return attention.explain_scores(self.pair, layer, twin)

    def _output(self) -> Difference | None:
        mine = self.mine.recording.output
        if mine is None:
            return Difference("not-followed", Place("output"), ())
        if len(self.mine.recording.layers) != len(self.pair.reference.recording.layers):
            return self._other_depth(Place("output"), mine)
        returned = [node for node in self.pair.reference.recording.run.outputs if node.is_state]
        theirs = next((node for node in returned if self.pair.error(mine.value, node.value) < torch.inf), None)
        if theirs is None:
            return Difference("outputs-unlike", Place("output"), mine.stack, {"mine": str(list(mine.shape))})
        if not self.pair.agree(mine, theirs):
            return states.explain(self.pair, mine, theirs, mine.stack, self.unmatched)
        self.errors.append(self.pair.error(mine.value, theirs.value))
        return states.other_eps(self.pair, mine, theirs)

    def _other_depth(self, place: Place, node: Node) -> Difference:
        counts = {"mine": len(self.mine.recording.layers), "theirs": len(self.pair.reference.recording.layers)}
        return Difference("other-depth", place, node.stack, counts)


def rows_of(linear: Linear) -> torch.Tensor:
    return linear.rows(linear.output.value.reshape(linear.node.shape)).float()
