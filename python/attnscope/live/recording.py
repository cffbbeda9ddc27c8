"""One run of a model on a tape: its layers, its inputs, the clues that are found in it, and the trace that they make."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from .. import trace
from ..errors import AttnscopeError
from ..evidence import MASKED
from ..files import Array, Capture, Pieces, Side
from .arguments import real_by_arguments
from .call import Call, Run
from .clues import Clues
from .frames import Scope, describe
from .graph import Linear, Node, ancestors, upstream
from .layers import Collector, Layer, tell_kinds
from .padding import real_by_lengths, real_by_scores
from .sequences import Sequence, find_sequences
from .sites import score_products

NOTHING_SEEN = (
    "No attention was seen. attnscope looks for scaled_dot_product_attention, flex_attention, nn.MultiheadAttention, "
    "and any softmax of a product that then multiplies values. It cannot see into a custom kernel such as flash-attn, "
    "nor fused attention in TorchScript or an exported graph. Pass the plain module; in transformers, load it with "
    'attn_implementation="sdpa" or "eager". If the maps can be had some other way, give them to attnscope.load.'
)


class Recording:
    def __init__(self, call: Call, wanted: Iterable[int | str] | None, max_bytes: int, tape_bytes: float = 0.0) -> None:
        """One that keeps its tape is for a check. It is made in eval mode, and with no dropout."""
        collector = Collector(wanted, max_bytes, tape_bytes, call)
        self.call = call
        self.run = call.run(call.stand_in(in_eval_mode=tape_bytes > 0), collector.on_node, skips_dropout=tape_bytes > 0)
        self.unmixed = unmixed_softmaxes(self.run, collector)
        if collector.layers and (collector.unmet or not any(layer.is_kept for layer in collector.layers)):
            first = collector.layers[0].module
            last = len(collector.layers) - 1
            raise AttnscopeError(f"layers={collector.unmet} fits no attention. It has 0 to {last}, first in {first}.")

        tell_kinds(collector.layers)
        self.all_layers = collector.layers
        self.layers = [layer for layer in collector.layers if layer.is_kept]
        self.sequences = find_sequences(call, self.run, self.all_layers)
        self.returned = [node.value for node in self.run.outputs]
        """The outputs as they came, whatever a law does to the tape."""
        self.clues = Clues(self.layers, call.on_step)
        self.readings = {layer: read_input(layer) for layer in self.layers}
        """What the crate's `MeasuredLayer` holds. The forms add to it."""
        self.design: list[dict[str, Any]] = []
        self._note_what_is_left_out()

    def require_attention(self) -> None:
        if not self.layers:
            raise AttnscopeError(why_nothing_is_seen(self.unmixed, self.run.opener.odd_einsum), "unsupported")

    @functools.cached_property
    def output(self) -> Node | None:
        """The states that the laws watch: the first that are returned, or else the last before a loss or a new token."""
        steps = [layer.passes[1][0].mix.index for layer in self.layers if len(layer.passes) > 1]
        returned = self.run.output_states
        if returned and not steps:
            return returned[0]
        first_pass = self.run.nodes[: min(steps, default=None)]
        linears = [node for node in first_pass if node.sites and Linear.of(node) and node in self.live]
        return linears[-1] if linears else next(iter(returned), None)

    @functools.cached_property
    def live(self) -> set[Node]:
        """The nodes that lead to something that is returned, or that Python reads."""
        read = [node for node in self.run.nodes if node.escapes]
        return ancestors(self.run.outputs if any(node.sites for node in self.run.outputs) else self.run.outputs + read)

    @functools.cached_property
    def watched(self) -> Node | None:
        """The output or, if that is a wide layer of logits, the states that it reads, which tell as much for less."""
        head = Linear.of(self.output.origin) if self.output else None
        is_wide = head is not None and head.axis == -1 and head.width > 4 * head.input_width
        if head is None or self.output is None or not is_wide or not head.weight.value.any():
            return self.output
        states = head.states.origin
        return states if states.shape[:-1] == self.output.shape[:-1] else self.output

    @functools.cached_property
    def is_random(self) -> bool:
        return any(node.is_random for node in self.live)

    @functools.cached_property
    def rounding(self) -> float:
        """That of the coarsest type among the states. Numbers that are widened later keep its errors."""
        types = {node.value.dtype for node in self.run.nodes if node.is_state and node.is_float}
        return max((float(torch.finfo(one).eps) for one in types), default=0.0)

    @functools.cached_property
    def blocks(self) -> dict[Layer, Scope | None]:
        """For each layer, the outermost module that holds it and no other of its kind, short of the whole model."""
        around = {layer: list(layer.first.mix.scope.and_outer()) for layer in self.all_layers if layer.first.mix.scope}
        counts = Counter((layer.kind, scope) for layer, scopes in around.items() for scope in scopes)
        blocks: dict[Layer, Scope | None] = {}
        for layer in self.all_layers:
            scopes = layer.scope.and_outer() if layer.scope else []
            own = [scope for scope in scopes if scope.parent and counts[layer.kind, scope] == 1]
            blocks[layer] = own[-1] if own else None
        return blocks

    def layer_at(self, index: int) -> Layer | None:
        """The layer that a node belongs to."""
        blocks = [(layer, self.blocks[layer]) for layer in self.layers]
        inside = [layer for layer, block in blocks if block and block.start <= index <= block.end]
        begun = [layer for layer in inside or self.layers if layer.first.mix.index <= index]
        return begun[-1] if begun else inside[0] if inside else None

    def _note_what_is_left_out(self) -> None:
        if len(self.layers) < len(self.all_layers):
            self.clues.add("some-layers", None, all=len(self.all_layers), kept=[layer.number for layer in self.layers])
        for softmax in self.unmixed[:1]:
            self.clues.add("softmax-unmixed", None, softmax)
        seen = {scope.name for layer in self.all_layers if layer.scope for scope in layer.scope.and_outer()}
        unseen = []
        for scope in self.run.scopes:
            named = [
                one for one in scope.and_outer() if type(one.module).__name__.endswith(("Attention", "Attn", "MHA"))
            ]
            if named == [scope] and scope.name not in seen and scope.name not in unseen:
                unseen.append(scope.name)
        if unseen:
            self.clues.add("modules-unseen", None, names=unseen)

    def first_layer(self, side: str) -> Layer | None:
        """The first layer whose keys are the source's tokens, or for "decoder" the target's."""
        kinds = ["self", "cross"] if side == "self" else ["decoder"]
        return next((layer for kind in kinds for layer in self.layers if layer.kind == kind), None)

    def sequence_of(self, side: str) -> Sequence | None:
        return next((one for one in self.sequences if one.is_target == (side == "decoder")), None)

    def real_keys(self, side: str) -> Tensor | None:
        """[items, keys]: which keys of that side's first layer are not padding, if that is known."""
        layer = self.first_layer(side)
        sequence = self.sequence_of(side)
        if layer is None or (sequence is not None and sequence.has_swapped_axes):
            return None
        items, _, _, keys = layer.first.shape
        if sequence is not None and sequence.places is not None and sequence.places.shape == (items, keys):
            # Keys that come from neighbouring blocks leave open which queries are padding.
            if sequence.real is not None and (layer.first.shape[2] >= keys or sequence.places[:, 0].all()):
                return sequence.at_keys(sequence.real, otherwise=True)
            if keys == sequence.tokens or sequence.real is not None:
                return None
        if self.call.lengths is not None and side == "self" and (sequence is None or sequence.real is None):
            return real_by_lengths(self.call.lengths, items, keys)
        others = [one for one in self.call.arguments if sequence is None or one is not sequence.argument]
        real = real_by_arguments(others, items, keys, None, of_target=side == "decoder")
        return real_by_scores(layer.arrays_of().scores, None) if real is None else real

    def _side(self, side: str, labels: list[list[str]] | None) -> Side:
        layer = self.first_layer(side)
        sequence = self.sequence_of(side)
        if layer is None:
            return Side(None, self._real_cross_queries())
        if sequence is not None and sequence.has_swapped_axes:
            return Side()
        items, _, _, given = layer.first.shape
        keys = layer.whole("maps", 0.0).shape[3]
        if labels is None and sequence is not None and sequence.is_ids and sequence.places is not None:
            ids = sequence.by_item(sequence.argument.tensor)
            labels = [list(map(str, row)) for row in ids.tolist()] if ids.shape == (items, given) else None
        if labels is not None:
            sizes = {given, keys, sequence.tokens if sequence else keys}
            if len(labels) not in (1, items) or any(len(row) not in sizes or len(row) > keys for row in labels):
                raise AttnscopeError(
                    f"There are {len(labels)} × {len(labels[0])} tokens, for {items} items of {keys} keys."
                )
            labels = [row + [f"+{index + 1}" for index in range(keys - len(row))] for row in labels]
        real = self.real_keys(side)
        return Side(labels, None if real is None else torch.constant_pad_nd(real, (0, keys - given), True).numpy())

    def _real_cross_queries(self) -> Array | None:
        """With no decoder to tell, a query is padding if its mask shows it no key, and shows some to others."""
        crossing = [layer for layer in self.layers if layer.kind == "cross"]
        if not crossing or len({layer.first.shape[::2] for layer in crossing}) > 1:
            return None
        real = (crossing[0].whole("scores", -torch.inf) > MASKED).any(3).any(1)
        return real.numpy() if real.any(1).all() and not real.all() else None

    def _causal(self) -> bool | None:
        """What the caller says, or else the masks. None leaves it to the maps."""
        if self.call.causal is not None:
            return self.call.causal
        decoders = [layer for layer in self.layers if layer.kind == "decoder"]
        if all(hides_later_keys(layer.whole("scores", -torch.inf)) for layer in decoders or self.layers):
            return True
        # Learned queries have no future. And in a model of two towers, a causal one says nothing of the other.
        if decoders:
            return None if self.sequence_of("decoder") else False
        return False if len(self.sequences) > 1 or len({layer.first.keys for layer in self.layers}) > 1 else None

    def to_trace(self, **more: Any) -> trace.Trace:
        """`more` are further fields of the crate's `Measured`. The layers give up their maps."""
        measured = {"layers": list(self.readings.values()), "design": self.design, **self.clues.measured(), **more}
        source = self._side("self", self.call.tokens)
        capture = Capture({}, source, self._side("decoder", self.call.target_tokens), measured=measured)
        sites: dict[str, list[trace.Site]] = {}
        for layer in self.layers:
            scores = layer.whole("scores", -torch.inf).numpy()
            arrays = layer.arrays_of()
            q, k = (arrays.q.numpy(), arrays.k.numpy()) if len(layer.passes) == 1 else (None, None)
            capture.maps.setdefault(layer.kind, []).append(Pieces(scores.shape, given_up(layer)))
            sites.setdefault(layer.kind, []).append(trace.Site(layer.number, layer.module, scores, q, k))
        return trace.Trace([("capture.safetensors", capture.chunks())], {"causal": self._causal()}, sites)


def given_up(layer: Layer) -> Iterator[Array]:
    maps = layer.whole("maps", 0.0)
    layer.arrays.clear()
    layer.release_memory()
    yield from maps.flatten(0, 1).numpy()


def read_input(layer: Layer) -> dict[str, Any]:
    site = layer.first
    reading = {"site": layer.kind, "number": layer.number, "module": layer.module, "has_sink": site.has_sink}
    reading["softmax_stack"] = describe(site.softmaxes[0].stack)
    return {**reading, **layer.input_sizes}


def hides_later_keys(scores: Tensor) -> bool:
    """Whether a causal mask was applied. With a key cache, the queries are the last tokens."""
    if not 1 < scores.shape[2] <= scores.shape[3]:
        return False
    queries, keys = scores.shape[2:]
    later = torch.ones(queries, keys, dtype=torch.bool).triu(keys - queries + 1)
    is_hidden = scores <= MASKED
    return bool(is_hidden[:, :, later].all() and not is_hidden[:, :, -1, :-1].all())


def unmixed_softmaxes(run: Run, collector: Collector) -> list[Node]:
    """The softmaxes of q·k whose Q and K are those of no site."""
    used = {node for site in collector.sites for node in [*site.softmaxes, site.q.source]}
    mixes = {site.mix for site in collector.sites}
    found = []
    for softmax in (node for node in run.nodes if node.name.endswith("softmax") and node.value.ndim > 2):
        for product in score_products(softmax, mixes)[:1] if softmax not in used else []:
            projections = [{node for node in upstream(factor) if Linear.of(node)} for factor in product.factors]
            if all(factor.is_state for factor in product.factors) and used.isdisjoint(projections[0] | projections[1]):
                found.append(softmax)
    return found


def why_nothing_is_seen(unmixed: list[Node], odd_einsum: str | None) -> str:
    if not unmixed:
        return NOTHING_SEEN
    place = "".join(f" at {frame.code.co_filename}:{frame.line}" for frame in unmixed[0].stack[-1:])
    message = f"A softmax of q·k ran{place}, but its weights were not seen to mix values, so nothing was captured."
    if unmixed[0].shape[-1] == 1:
        return f"{message} Each query has a single key. Check that the tokens are not taken for the batch."
    if odd_einsum is None:
        return f"{message} attnscope looks for weights @ v over the whole map, by matmul, bmm or einsum."
    return (
        f'{message} They go into einsum("{odd_einsum}"). To mix values, it must sum over one letter that '
        'stands for the keys in both the weights and the values, as k does in "bhqk,bkhd->bqhd". A letter that only '
        "one of them has is summed by itself, and then the weights have no effect."
    )
