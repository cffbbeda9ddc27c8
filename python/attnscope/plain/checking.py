"""The check of a function of plain arrays."""

from __future__ import annotations

import contextlib
import itertools
import math
from typing import Any

import numpy as np

from ..calling import Intent, undrawn
from ..errors import AttnscopeError
from ..evidence import Ledger, Obstructed, is_likely_slip, is_near
from ..files import Array, Capture, Pieces, Side
from ..progress import Progress
from ..report import Report, without_maps
from ..trace import Trace
from .call import Call
from .laws import Laws
from .watching import Origin, Site, Watcher

NO_MAPS = (
    "No attention was seen. In NumPy, attnscope looks for np.exp of a product, whose result then multiplies the values. "
    "It cannot see into JAX or Keras. If the maps can be had some other way, give them to attnscope.load."
)


def capture(intent: Intent) -> Trace:
    call = Call(intent)
    ledger = Ledger()
    with undrawn():
        layers = watch(call)
    if not layers:
        raise AttnscopeError(NO_MAPS, "unsupported")
    return to_trace(call, layers, ledger)


def check(intent: Intent, language: str) -> Report:
    call = Call(intent)
    with undrawn(), Progress() as progress:
        ledger = Ledger(progress.update)
        output = call.run()
        layers = []
        # Other frameworks may not take the arrays that watch NumPy.
        with contextlib.suppress(Exception):
            layers = watch(call)
        test_laws(call, output, ledger)
    if layers:
        return to_trace(call, layers, ledger).report(language=language)
    return without_maps(ledger, language)


def test_laws(call: Call, output: Array | None, ledger: Ledger) -> None:
    laws = None if output is None else Laws(call, output, ledger)
    obstacle = None
    if laws is None:
        ledger.note("not-followed")
        obstacle = Obstructed("no-output")
    elif not np.isfinite(laws.output).all():
        ledger.note("output-not-finite")
        obstacle = Obstructed("not-finite")
    elif not laws.repeats():
        obstacle = Obstructed("not-repeatable")
    for rules, law in [
        (["input-ignored"], Laws.input_matters),
        (["items-mix"], Laws.items_independent),
        (["padding-leak", "padding-matters"], Laws.padding_ignored),
        (["future-leak"], Laws.future_hidden),
        (["no-positions"], Laws.order_matters),
    ]:
        with ledger.testing(*rules):
            if obstacle is not None or laws is None:
                raise obstacle or Obstructed()
            law(laws)


def watch(call: Call) -> list[tuple[Array, Origin]]:
    """Each layer's maps. Heads and items that run one by one have as many layers before them as each other."""
    watcher = Watcher(call.intent.model, list(call.given.values()))
    call.run(copier=watcher)
    sites = sorted(watcher.sites, key=lambda site: site.origin.depth)
    groups = (
        list(group) for _, group in itertools.groupby(sites, key=lambda site: (site.origin.depth, site.maps.shape))
    )
    return [(joined(group, call.items), group[0].origin) for group in groups]


def joined(sites: list[Site], items: int) -> Array:
    """[items, heads, queries, keys]"""
    maps = np.stack([site.maps for site in sites])
    if maps.ndim > 3 and maps.shape[1] == items and (len(sites) % items != 0 or maps.ndim > 4 or len(sites) != items):
        maps = maps.swapaxes(0, 1)
    count = math.prod(maps.shape[:-2])
    return maps.reshape(items if count % items == 0 else 1, -1, *maps.shape[-2:])


def to_trace(call: Call, layers: list[tuple[Array, Origin]], ledger: Ledger) -> Trace:
    readings: list[dict[str, Any]] = []
    for number, (maps, origin) in enumerate(layers):
        readings.append({"site": "self", "number": number, "softmax_stack": origin.softmax_at})
        with ledger.testing("score-scale"):
            readings[-1]["has_right_scale"] = read_scale(number, maps, origin, ledger)
    first = layers[0][0]
    fits = call.has_tokens and (len(first), first.shape[3]) == (call.items, call.tokens)
    ids = call.input.astype(str).tolist() if call.is_ids and fits else None
    source = Side(call.intent.tokens or ids, call.real if fits else None)
    measured = {"layers": readings, **ledger.measured()}
    capture = Capture({"self": [Pieces.of(maps) for maps, _ in layers]}, source, measured=measured)
    return Trace([("capture.safetensors", capture.chunks())], {"causal": call.is_causal or call.intent.causal})


def read_scale(number: int, maps: Array, origin: Origin, ledger: Ledger) -> bool:
    """Whether it is a right one."""
    if origin.scores is None or not math.isfinite(origin.factor):
        raise Obstructed()
    factor, width = abs(origin.factor), origin.scores.head_width
    if is_near(factor, width**-0.5):
        return True
    state_width = origin.scores.state_width or width * maps.shape[1]
    is_slip = is_likely_slip(factor, width, maps.shape[1], state_width, maps.shape[3])
    sizes = {"head_width": width, "state_width": state_width, "inner_width": width * maps.shape[1]}
    ledger.note(
        "other-scale", number, origin.scaled_at, is_meant=not is_slip, factor=factor, ratio=factor * width**0.5, **sizes
    )
    return not is_slip
