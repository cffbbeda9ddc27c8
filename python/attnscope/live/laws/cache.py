"""The law of a key cache: a cached step gives what the same token gets in a whole pass."""

from __future__ import annotations

import contextlib
import math
from typing import Any

import torch
from torch import Tensor, nn

from ...evidence import MASKED, Obstructed
from ..arguments import Argument, find_arguments
from ..call import StandIn
from ..copying import with_changes
from ..forms.masks import where_made
from ..forms.scores import ScoreMap
from ..frames import Scope, Stack
from ..graph import Node, ancestors, walk
from ..layers import Collector, Layer
from ..recording import Recording, hides_later_keys
from ..sites import Site
from .reruns import differ, positions_line, run_again

# A window that a cache forgets shows only after some steps.
MOST_STEPS = 16


def cached_layers(recording: Recording) -> list[Layer]:
    """Those whose second step does not run the first one's tokens again."""
    stepped = [layer for layer in recording.layers if layer.kind != "cross" and len(layer.passes) > 1]
    return [one for one in stepped if one.passes[1][0].shape[2] < max(one.passes[1][0].keys, one.first.shape[2])]


def changes_nothing(recording: Recording) -> None:
    """Makes the prompt longer by the new tokens, and holds their cached steps to that whole pass."""
    layers = cached_layers(recording)
    scope, inputs = ids_by_step(recording, layers[0]) or vectors_by_step(recording, layers[0])
    prompt, *steps = inputs
    # Beams change places from step to step.
    if not steps or prompt.ndim < 2 or len(prompt) != recording.call.batch:
        raise Obstructed("fixed-prompt")
    new = torch.cat([step.reshape(len(prompt), -1, *prompt.shape[2:]) for step in steps], 1)
    whole = whole_pass(recording, scope, prompt, new, layers[0])

    end = prompt.shape[1]
    for step in range(1, len(steps) + 1):
        end += layers[0].passes[step][0].shape[2]
        for layer in (one for one in layers if step < len(one.passes)):
            found = first_difference(layer.passes[step][0], whole[layer.number].first, end, recording.rounding)
            if found is not None:
                recording.clues.add("cache-differs", layer, found[1], name=found[0])
                return


def ids_by_step(recording: Recording, layer: Layer) -> tuple[Scope | None, list[Tensor]] | None:
    """Each step's, and the outermost call that takes only the first step."""
    entries = [entry for sequence in recording.sequences if sequence.layer is layer for entry in sequence.entries]
    earlier = [one.first.mix.index for one in recording.all_layers[: layer.number] if one.kind != layer.kind]
    found = entries or ancestors([layer.first.q.source], max(earlier, default=0))
    first = min((node for node in found if node.is_lookup), key=lambda node: node.index, default=None)
    if first is None:
        return None
    lookups = [node for node in first.parents[0].users if node.is_lookup and node.index >= first.index]
    all_ids = []
    for site, *_ in layer.passes[:MOST_STEPS]:
        ids = lookups[0].parents[-1].value if lookups and lookups[0].index < site.mix.index else None
        if ids is None or ids.numel() != site.shape[0] * site.shape[2]:
            break
        all_ids.append(ids)
        lookups = [node for node in lookups if node.index > site.mix.index]
    return (scope_of_step(layer.first.mix, layer, 0), all_ids) if all_ids else None


def vectors_by_step(recording: Recording, layer: Layer) -> tuple[Scope | None, list[Tensor]]:
    """The same for the states that this call is given."""
    all_vectors = []
    for step, (site, *_) in enumerate(layer.passes[:MOST_STEPS]):
        scope = scope_of_step(site.mix, layer, step)
        given = given_to(scope, site.q.source) if scope else []
        vectors = [one.value for one in given if one.is_state and one.shape[:-1] == (site.shape[0], site.shape[2])]
        # With a prompt of one token, a table that was cut for it would be broadcast to a longer one unnoticed.
        if not vectors or layer.first.shape[2] == 1:
            raise Obstructed("fixed-prompt")
        all_vectors.append(vectors[0])
    return scope_of_step(layer.first.mix, layer, 0), all_vectors


def given_to(scope: Scope, node: Node) -> list[Node]:
    """What a node within a call is made of, from outside that call."""
    found = walk([node], lambda one: one.index >= scope.start, forward=False)
    return [one for one in found if one.index < scope.start or not one.parents]


def scope_of_step(node: Node, layer: Layer, step: int) -> Scope | None:
    """The outermost call around a node that holds no other step."""
    others = [sites[0].mix.index for sites in layer.passes if sites is not layer.passes[step]]
    scopes = node.scope.and_outer() if node.scope else []
    own = [scope for scope in scopes if not any(scope.start <= index <= scope.end for index in others)]
    return own[-1] if own else None


def whole_pass(recording: Recording, scope: Scope | None, prompt: Tensor, new: Tensor, layer: Layer) -> list[Layer]:
    """The prompt grows in the user's call. If the call cuts or makes it by itself, it grows where a module gets it."""
    call = recording.call
    stand_ins = [call.stand_in(in_eval_mode=True, changes=lengthened(call.arguments, prompt, new))]
    modules = recording.run.stand_in.modules
    if scope is not None and scope.module in modules:
        stand_ins.append(call.stand_in(in_eval_mode=True))
        lengthen_in(stand_ins[-1].modules[modules.index(scope.module)], prompt, new)
    sizes = prompt.shape[1], new.shape[1]
    for stand_in in stand_ins:
        with contextlib.suppress(Obstructed):
            whole = first_pass(recording, stand_in)
            if len(whole) == len(recording.all_layers) and is_whole_pass(whole[layer.number].first, *sizes):
                return whole
    raise Obstructed("fixed-prompt")


def is_whole_pass(site: Site, given: int, new: int) -> bool:
    """A new token is hidden from itself under a mask that was made for one step, or if it is taken for padding."""
    own_scores = site.scores.arrange().diagonal(dim1=2, dim2=3)
    # A model that takes one token at a time needs no causal mask.
    is_causal = given > 1 or hides_later_keys(site.scores.arrange()[..., : site.shape[2]].cpu())
    return site.shape[2] == given + new <= site.keys and is_causal and bool((own_scores[..., given:] > MASKED).all())


class PassEnded(BaseException):
    """Stops a generation. No `except Exception` of the user's catches it."""


def first_pass(recording: Recording, stand_in: StandIn) -> list[Layer]:
    collector = Collector([], 0, math.inf, recording.call)
    count = sum(len(layer.sites) for layer in recording.all_layers)

    def on_node(*arguments: Any) -> None:
        collector.on_node(*arguments)
        if len(collector.sites) == count:
            raise PassEnded

    with contextlib.suppress(PassEnded):
        run_again(recording, stand_in, on_node)
    return collector.layers


def lengthen_in(module: nn.Module, prompt: Tensor, new: Tensor) -> None:
    """`module` is a stand-in's own."""
    forward = module.forward

    def on_longer_prompt(*args: Any, **kwargs: Any) -> Any:
        changes = lengthened(find_arguments(forward, args, kwargs), prompt, new)
        args, kwargs = with_changes((args, kwargs), changes)
        return forward(*args, **kwargs)

    module.forward = on_longer_prompt


def holds_prompt(argument: Argument, prompt: Tensor) -> bool:
    given = argument.tensor
    fits = argument.holds_states and given.ndim == prompt.ndim
    return fits and torch.equal(given[:, : prompt.shape[1]].to(prompt), prompt)


def lengthened(arguments: list[Argument], prompt: Tensor, new: Tensor) -> dict[Argument, Tensor]:
    """Positions count on. A mask's last column is that of a real token, since generation pads on the left."""
    main = next((one for one in arguments if holds_prompt(one, prompt)), None)
    if main is None:
        return {}
    tokens = main.tensor.shape[1]
    first, rest = main.tensor.tensor_split([prompt.shape[1]], 1)
    changes = {main: torch.cat([first, new.to(first), rest], 1)}
    for argument in (one for one in arguments if one is not main and not one.holds_vectors):
        given = argument.tensor
        if given.ndim > 0 and given.shape[-1] == tokens:
            counts = torch.arange(1, new.shape[1] + 1) if "pos" in argument.name else torch.zeros(new.shape[1])
            changes[argument] = torch.cat([given, given[..., -1:] + counts.to(given)], -1)
    return changes


def first_difference(site: Site, whole: Site, end: int, rounding: float) -> tuple[str, Stack] | None:
    """The step's tokens are those of the whole pass that come just before `end`."""
    if site.shape[:2] != whole.shape[:2]:
        raise Obstructed("fixed-prompt")
    queries = site.shape[2]
    rows = slice(end - queries, end)
    keys = slice(max(end - site.keys, 0), end)
    if differ(site.q.rows.arrange(), whole.q.rows.arrange()[:, :, rows], rounding):
        return "queries", positions_line(site)
    # A cache may keep its keys in any order, so it is the result that counts.
    if not differ(site.result.arrange(), whole.result.arrange()[:, :, rows], rounding):
        return None
    scores = ScoreMap.of(site)
    counts = ScoreMap.of(whole).is_open[:, :, rows].sum(-1)
    if not torch.equal(scores.is_open.sum(-1), counts):
        return "weights", where_made(scores)
    for name, own, other in [("keys", site.k, whole.k), ("values", site.v, whole.v)]:
        if differ(own.rows.arrange(), other.rows.arrange()[:, :, keys], rounding):
            return name, own.rows.node.origin.stack
    biases = [other for _, other in scores.operands if other.is_float and len(other.value.unique()) > 2]
    return "weights", biases[0].stack if biases else where_made(scores)
