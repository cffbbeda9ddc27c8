"""Reads what lies around a layer's attention: its residual connections, its norms and its feed-forward network."""

from __future__ import annotations

from ...evidence import Obstructed, Phrase, phrase
from ..frames import Scope, Stack, until_they_part
from ..graph import Node, between, side_operands, upstream
from ..layers import Layer, is_cross
from ..recording import Recording
from .feed_forward import FeedForward, read_activation
from .heads import reader_of
from .norms import Norm, find_norms, norm_before, read_norm
from .stream import Branch, HasResult, first_join, join_of_attention, require_plain_sum, terms

ONE_SIDED = {"relu", "gelu", "silu", "leaky_relu"}


def find_networks(recording: Recording) -> dict[Layer, FeedForward]:
    """A layer's is the first that reads its attention's result, or that runs beside it, on all its tokens."""
    layers = recording.layers
    taken = {vectors.source for layer in layers for site in layer.sites for vectors in (site.q, site.k, site.v)}
    networks: dict[Layer, FeedForward] = {}
    for layer, following in zip(layers, [*layers[1:], None], strict=True):
        # What follows the last layer is a task head, unless the other layers have one like it.
        stack = [other for other in layers if other.kind == layer.kind]
        if len(stack) > 1 and layer is stack[-1] and stack[-2] not in networks:
            continue
        site = layer.first
        results = {one.mix for one in layer.sites}
        reader = reader_of(site)
        if reader is not None and results.issuperset(node for node in upstream(reader.states) if node.is_source):
            results.add(reader.node)
        for node in recording.run.nodes[site.mix.index : following.first.mix.index if following else None]:
            network = FeedForward.ending_at(node, taken | results)
            if network is None or network.tokens != site.shape[0] * site.shape[2]:
                continue
            if not node.sites & layer.bits or not results.isdisjoint(upstream(network.ups[0].states)):
                networks[layer] = network
                break
    return networks


def are_in_series(one: Layer, other: Layer) -> bool:
    return bool(one.first.q.source.sites & other.bits or other.first.q.source.sites & one.bits)


def scope_around(first: Node, last: Node) -> Scope | None:
    return next((one for one in first.scope.and_outer() if one.end >= last.index), None) if first.scope else None


def is_in_next_round(term: Stack, norm: Stack, join: Stack) -> bool:
    """Whether one loop made the term, went back to its top, and then came to the norm before the join."""
    depth = len(until_they_part(norm, join))
    frames = [stack[depth - 1] for stack in (term, norm, join) if len(stack) >= depth > 0]
    if len(frames) < 3 or len({frame.code for frame in frames}) > 1:
        return False
    return frames[1].offset < frames[0].offset < frames[2].offset


class Blocks:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.clues = recording.clues
        self.norms = find_norms(recording.run.nodes)
        self.networks = find_networks(recording)
        self.used_norms: set[Norm] = set()
        self.branches: list[tuple[Layer, Branch]] = []

    def read(self, layer: Layer) -> tuple[list[Phrase], list[Phrase]]:
        """The forms of its attention's connection, and those of its feed-forward network."""
        network = self.networks.get(layer)
        around_attention = [phrase("not-read", step="the residual")]
        around_network = []
        with self.clues.testing("residual", "unnormalised", layer=layer):
            attention = self._attention(layer)
            around_attention = [self._equation(attention, layer)]
            if network is not None:
                feed_forward = self._feed_forward(layer, network)
                self._compare_norms(layer, attention, feed_forward)
                around_network = [self._equation(feed_forward, layer)]
            self.recording.readings[layer]["were_norms_read"] = True
        if network is not None:
            activation = phrase("not-read", step="the activation")
            with self.clues.testing("odd-activation", layer=layer):
                activation = read_activation(network, layer, self.clues)
            is_parallel = not network.down.node.sites & layer.bits
            around_network += [phrase("parallel"), activation] if is_parallel else [activation]
        return around_attention, around_network

    def _attention(self, layer: Layer) -> Branch:
        site = layer.first
        projection = site.q.projection if is_cross(site) else site.v.projection or site.q.projection
        if projection is None:
            raise Obstructed()

        def has_result(node: Node) -> bool:
            return bool(node.sites & layer.bits)

        found = terms(projection.states)
        reader = reader_of(site)
        join = join_of_attention(projection.states, self.norms, has_result)
        branch = Branch("attention", projection.states, reader.node if reader else site.mix, join)
        branch.find_norms(self.norms, has_result)
        self._compare_sides(layer)

        # Attention that pools, or that stands by itself, has no stream to return to.
        is_stacked = any(other.kind == layer.kind and are_in_series(layer, other) for other in self.recording.layers)
        has_block = is_stacked or layer in self.networks or branch.after is not None
        is_in_decoder = layer.kind == "cross" and self.recording.layers[layer.number - 1].kind == "decoder"
        if not is_in_decoder and (is_cross(site) or site.shape[2] != site.keys or not has_block):
            return branch
        if join is None:
            self._note_lost_input(branch, has_result, "attention-not-bypassed", layer)
        elif branch.carried is not None and self._opens_block(branch.carried, found[0], join, layer):
            self.clues.add("normed-input-carried", layer, until_they_part(branch.carried.core.stack, join.stack))
        return branch

    def _opens_block(self, norm: Norm, term: Node, join: Node, layer: Layer) -> bool:
        """Post-LN computes the same, with each norm at the end of the block before. Only the code tells them apart."""
        if is_in_next_round(term.stack, norm.core.stack, join.stack):
            return True
        network = self.networks.get(layer)
        block = scope_around(layer.first.mix, network.down.node) if network else self.recording.blocks[layer]
        scope = scope_around(norm.core, join)
        is_known = network is not None or len(self.recording.layers) > 1
        return is_known and scope is not None and term.index < scope.start and scope.is_within(block)

    def _compare_sides(self, layer: Layer) -> None:
        query, key = layer.first.q.projection, layer.first.k.projection
        if query is None or key is None or layer.kind == "cross":
            return
        for one, other in [(query, key), (key, query)]:
            norm = norm_before(one.states, self.norms)
            if norm is not None and norm.input.origin is other.states.origin:
                self.clues.add("norm-on-one-side", layer, until_they_part(norm.core.stack, layer.first.mix.stack))

    def _feed_forward(self, layer: Layer, network: FeedForward) -> Branch:
        down = network.down.node

        # Its result may pass one more linear map, as through an adapter.
        def has_result(node: Node) -> bool:
            return node.index >= down.index and bool(between(down, node))

        found = terms(network.ups[0].states)
        branch = Branch("feed_forward", network.ups[0].states, down, first_join(found[0], has_result))
        if branch.join is None:
            require_plain_sum(branch.given, self.norms)
            self._note_lost_input(branch, has_result, "feed-forward-not-bypassed", layer)
        for node in between(down, branch.join) if branch.join else []:
            if node.name in ONE_SIDED:
                self.clues.add("activation-after", layer, node)
        branch.find_norms(self.norms, has_result)
        return branch

    def _note_lost_input(self, branch: Branch, has_result: HasResult, clue: str, layer: Layer) -> None:
        """An earlier state may be added in its place."""
        earlier = terms(branch.given)[1:2]
        branch.join = first_join(earlier[0], has_result) if earlier else None
        self.clues.add("block-input-carried" if branch.join else clue, layer, branch.join or branch.line_of_join)

    def _compare_norms(self, layer: Layer, attention: Branch, feed_forward: Branch) -> None:
        if attention.join and not (attention.norms or feed_forward.before or feed_forward.inside):
            # ReZero and its like learn a gain in the place of a norm.
            steps = side_operands(between(attention.last, feed_forward.given))
            if not any(node.name == "mul" and other.is_learned for node, other in steps):
                self.clues.add("norm-missing", layer, attention.join)
        for first, second in zip(attention.norms, feed_forward.norms, strict=False):
            if first is not second and first.gains and first.gains == second.gains and second.core.scope:
                line = until_they_part(second.core.stack, feed_forward.last.stack)
                self.clues.add("norm-shared", layer, line, name=second.core.scope.name)

    def _equation(self, branch: Branch, layer: Layer) -> Phrase:
        self.used_norms.update(branch.norms)
        self.branches.append((layer, branch))
        names = [read_norm(norm, layer, self.clues) for norm in branch.norms]
        if branch.join is None:
            return phrase("without-residual", sublayer=branch.name)
        if (again := branch.second_join) is not None:
            self.clues.add("input-added-twice", layer, again)
        if branch.before and branch.inside:
            return phrase("sandwich", sublayer=branch.name, norm=names[0], after=names[1])
        if not names:
            return phrase("without-norm", sublayer=branch.name)
        form = "pre-norm" if branch.before else "branch-norm" if branch.inside else "post-norm"
        return phrase(form, sublayer=branch.name, norm=names[0])
