"""Reads every step of a model, and lists the forms as its design."""

from __future__ import annotations

from typing import Any

from ...evidence import Phrase, phrase
from ..graph import Linear
from ..recording import Recording
from .attention import read_attention
from .block import Blocks
from .entrance import read_entrance
from .norms import norm_before, read_norm

NAMES = {"self": "attention", "decoder": "decoder attention", "cross": "cross-attention"}


def read_design(recording: Recording) -> Blocks:
    blocks = Blocks(recording)
    parts: list[dict[str, Any]] = []

    def add(name: str, forms: list[Phrase]) -> None:
        # Rounding must not set one layer's description apart from the next one's.
        for values in (form["values"] for form in forms):
            values.update({key: float(f"{value:.3g}") for key, value in values.items() if isinstance(value, float)})
        same = [part for part in parts if part["name"] == name and part["forms"] == forms]
        if same:
            same[0]["count"] += 1
        elif forms:
            parts.append({"name": name, "count": 1, "forms": forms})

    for layer in recording.layers:
        for sequence in (one for one in recording.sequences if one.layer is layer):
            forms = [phrase("not-read", step="the input")]
            with recording.clues.testing("odd-positions"):
                forms = read_entrance(sequence, layer, recording.clues)
            add("input", forms)
        attention = read_attention(recording, layer, in_full=True)
        around_attention, feed_forward = blocks.read(layer)
        add(NAMES[layer.kind], around_attention + attention)
        add("feed-forward" if layer.kind == "self" else "decoder feed-forward", feed_forward)
    with recording.clues.testing():
        add("output", read_output(recording, blocks))
    recording.design = parts
    return blocks


def read_output(recording: Recording, blocks: Blocks) -> list[Phrase]:
    output = recording.output
    if output is None:
        return []
    head = Linear.of(output.origin)
    norm = norm_before(head.states if head else output, blocks.norms)
    is_final = norm is not None and norm not in blocks.used_norms
    forms = [phrase("norm", norm=read_norm(norm, recording.layers[-1], recording.clues))] if norm and is_final else []
    return [*forms, phrase("logits", width=head.width) if head else phrase("states", width=output.shape[-1])]
