"""Reads one layer's attention, step by step."""

from __future__ import annotations

from collections.abc import Callable

from ...evidence import Phrase, phrase
from ..layers import Layer
from ..recording import Recording
from . import heads, masks
from .rotation import Response, read_rotation
from .scores import ScoreMap, read_bare_scale, read_bias, read_scale, read_softmax


def read_attention(recording: Recording, layer: Layer, in_full: bool) -> list[Phrase]:
    """A capture reads only the scale and the softmax, and where the mask is."""
    clues = recording.clues
    site = layer.first
    reading = recording.readings[layer]
    real = recording.real_keys("self") if layer.kind == "self" else None
    forms: list[Phrase] = []

    def step(name: str, rules: list[str], read: Callable[[], list[Phrase]]) -> None:
        found = [phrase("not-read", step=name)]
        with clues.testing(*rules, layer=layer):
            found = read()
        forms.extend(found)

    def scale(scores: ScoreMap) -> list[Phrase]:
        if heads.attends_among_features(site):
            reading["has_right_scale"] = True
            return []
        if site.q.projection is None and site.k.projection is None:
            form, reading["has_right_scale"] = read_bare_scale(layer, scores, clues)
            return [form]
        q, k = Response.of(site.q), Response.of(site.k)
        if in_full:
            longest = int(scores.is_open.any(2).sum((1, 2)).argmax())
            step("the rotation", ["odd-positions"], lambda: read_rotation(layer, q, k, clues, longest))
        form, reading["has_right_scale"] = read_scale(layer, scores, q, k, clues)
        return [form]

    def all_of_scores() -> list[Phrase]:
        scores = ScoreMap.of(site)
        reading.update(masks.read_lines(scores, real, layer.arrays_of()))
        step("the scale", ["score-scale"], lambda: scale(scores))
        if in_full:
            step("the bias", ["odd-positions"], lambda: read_bias(layer, scores, clues))
        step("the mask", ["odd-mask"], lambda: masks.read_mask(layer, scores, clues))
        return []

    reading["is_shuffled"] = heads.is_shuffled(site)
    if in_full:
        data_bits = sum(sequence.argument.bit for sequence in recording.sequences)
        step("the heads", ["heads-scrambled"], lambda: heads.read_split(layer, clues))
        step("the joining of heads", ["heads-scrambled"], lambda: heads.read_join(layer, clues))
        step("what K and V read", ["odd-sources"], lambda: heads.read_sources(layer, clues, data_bits))
    step("the scores", ["odd-mask"], all_of_scores)
    step("the mask of a cached step", ["hidden-keys"], lambda: masks.read_alignment(layer, clues))
    step("the softmax", [], lambda: read_softmax(layer, clues))
    return forms
