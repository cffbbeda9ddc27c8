"""What one undisturbed run shows of each layer, in the form that the crate's `MeasuredLayer` takes."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .layers import Layer
from .layout import Layout
from .sites import MASKED
from .steps import describe_line


def read_layer(layer: Layer, layout: Layout, real: Tensor | None) -> dict[str, Any]:
    site = layer.first
    query = site.query.projection
    key = site.key.projection
    scores = layer.array(layout, "scores")
    lines = {
        "split": query and query.reshape_line,
        "key_split": key and key.reshape_line,
        "scale": site.scale.line,
        "mask": site.mask_line,
        "softmax": site.softmax_line,
        "mix": site.step.line,
    }
    reading: dict[str, Any] = {
        "site": layer.kind,
        "number": layer.number,
        "module": layer.module,
        "is_library": site.softmax_line is not None and site.softmax_line.is_library,
        "lines": {name: describe_line(line or None) for name, line in lines.items()},
        "head_width": site.head_width,
        # Without projections to count from, a factor that came earlier would be missed.
        "scale": site.scale.factor if query and key else None,
        "has_other_scale": site.scale.has_other,
        "has_learned_bias": site.has_learned_bias,
        "has_sink": site.has_sink,
        "softmaxes": site.softmaxes,
        "softmax_axis": None if site.softmax_axis is None else layout.axis_name(site, site.softmax_axis),
        "is_applied_transposed": site.is_applied_transposed,
        "hides_every_key": scores is not None and bool((scores <= MASKED).all()),
        "padding_scores": None if real is None else read_padding_scores(layer, layout, real),
    }
    if query is not None and query.states is not None:
        reading["state_width"] = query.states.shape[-1]
        reading["input_rms"] = float(query.states.float().square().mean().sqrt())
        reading["input_is_finite"] = bool(query.states.isfinite().all())
    return reading


def read_padding_scores(layer: Layer, layout: Layout, real: Tensor) -> dict[str, Any] | None:
    scores, q, k = (layer.array(layout, name) for name in ("scores", "q", "k"))
    if scores is None or q is None or k is None or not fits(real, scores):
        return None
    is_open = real[:, None, :, None] & (scores > MASKED)
    on_padding = is_open & ~real[:, None, None, :]
    on_real = is_open & real[:, None, None, :]
    products = q @ k.mT
    if not on_padding.any() or not on_real.any() or not products[on_padding].any():
        return None

    # On real keys, the scores are a line in q·k. What is left over on the padding keys is the mask's doing.
    x = products[on_real] - products[on_real].mean()
    slope = (x * scores[on_real]).sum() / x.square().sum()
    added = scores - slope * products
    padding_rows = scores.transpose(1, 2)[~real]
    return {
        "share_left": float(scores[on_padding].abs().max() / (slope * products[on_padding]).abs().max()),
        "shift": float(added[on_padding].mean() - added[on_real].mean()),
        "padding_rows_are_hidden": bool((padding_rows <= MASKED).all()),
    }


def fits(real: Tensor, maps: Tensor) -> bool:
    """Whether maps are those of self-attention among these tokens."""
    return bool(real.shape == (maps.shape[0], maps.shape[3]) and maps.shape[2] == maps.shape[3])


def hides_later_keys(scores: Tensor | None) -> bool:
    """Whether a causal mask was applied. With a key cache, the queries are the last tokens."""
    if scores is None or not 1 < scores.shape[2] <= scores.shape[3]:
        return False
    queries, keys = scores.shape[2:]
    later = torch.ones(queries, keys, dtype=torch.bool, device="cpu").triu(keys - queries + 1)
    is_hidden = scores <= MASKED
    return bool(is_hidden[:, :, later].all() and not is_hidden[:, :, -1, :-1].all())


def real_by_scores(scores: Tensor | None, ids: Tensor | None) -> Tensor | None:
    """The padding of a model that makes its own mask: the keys that it hides from every query in every head."""
    if scores is None:
        return None
    is_hidden = (scores <= MASKED).all(2)
    hidden = is_hidden.all(1)
    if not hidden.any() or not torch.equal(hidden, is_hidden.any(1)):
        return None
    if ids is None or ids.shape != hidden.shape:
        return None if hidden.all(1).any() else ~hidden
    if len(ids[hidden].unique()) == 1:
        return ~hidden
    # All that it shows are copies of one id, so that is the padding, and the mask is the wrong way round.
    return hidden if len(ids[~hidden].unique()) == 1 and ids[~hidden].numel() > 1 else None
