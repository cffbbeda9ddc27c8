"""Encoders in NumPy, as students write them, and functions that cannot be seen into."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import attnscope

WIDTH, HEADS, TOKENS = 16, 4, 9


def softmax(scores, axis=-1):
    exponentials = np.exp(scores - np.max(scores, axis=axis, keepdims=True))
    return exponentials / exponentials.sum(axis=axis, keepdims=True)


class Layer:
    def __init__(self, draw, style, slip):
        self.W_q, self.W_k, self.W_v, self.W_o, self.W_1, self.W_2 = (draw((WIDTH, WIDTH)) * 0.3 for _ in range(6))
        self.style, self.slip = style, slip

    def weights(self, scores, hidden):
        scores = scores if self.slip == "no-scale" else scores / np.sqrt(WIDTH // HEADS)
        if hidden is not None and self.slip != "mask-forgotten":
            scores = np.where(hidden, -1e9, scores)
        self.kept = softmax(scores, -2 if self.slip == "softmax-over-queries" else -1)
        return self.kept

    def attend(self, x, hidden):
        q, k, v = (np.dot(x, W).reshape(*x.shape[:-1], HEADS, -1) for W in (self.W_q, self.W_k, self.W_v))
        if self.style == "einsum":
            weights = self.weights(np.einsum("bqhd,bkhd->bhqk", q, k), hidden)
            return np.einsum("bhqk,bkhd->bqhd", weights, v).reshape(x.shape)
        if self.style == "each head":
            joined = np.zeros(v.shape)
            for head in range(HEADS):
                scores = q[..., head, :] @ k[..., head, :].swapaxes(-1, -2)
                joined[..., head, :] = self.weights(scores, None if hidden is None else hidden[:, 0]) @ v[..., head, :]
            return joined.reshape(x.shape)
        q, k, v = (one.swapaxes(-2, -3) for one in (q, k, v))
        return np.matmul(self.weights(q @ k.swapaxes(-1, -2), hidden), v).swapaxes(-2, -3).reshape(x.shape)

    def norm(self, x):
        axis = 0 if self.slip == "norm-over-batch" else -1
        return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-6)

    def forward(self, x, hidden):
        x = self.norm(x + self.attend(x, hidden) @ self.W_o)
        wide = x @ self.W_1
        return self.norm(x + (wide / (1 + np.exp(-wide))) @ self.W_2)


class Encoder:
    def __init__(self, style="matmul", slip=None):
        draw = np.random.default_rng(0).standard_normal
        self.embedding, self.positions = draw((20, WIDTH)), draw((TOKENS, WIDTH))
        self.layers = [Layer(draw, style, slip) for _ in range(3)]
        self.slip = slip

    def forward(self, x, mask=None):
        if x.dtype.kind == "i":
            x = self.embedding[x] + (self.slip != "no-positions") * self.positions[: x.shape[-1]]
        if self.slip == "noise":
            x = x + np.random.randn(*x.shape)
        for layer in self.layers:
            x = layer.forward(x, None if mask is None else (mask == 0)[:, None, None, :])
        return x


def batch():
    mask = (np.arange(TOKENS) < np.array([[9], [6], [4]])).astype(int)
    return np.random.default_rng(1).permuted(np.tile(np.arange(1, 20), (3, 1)), axis=1)[:, :TOKENS] * mask, mask


@pytest.mark.parametrize("style", ["matmul", "einsum", "each head"])
def test_a_correct_encoder_is_captured_and_left_as_it_was(style):
    encoder = Encoder(style)
    report = attnscope.check(encoder.forward, batch())
    assert report.faults == [], report
    assert {"score-scale", "padding-leak", "items-mix", "no-positions"} <= set(report.checked)
    assert (report.trace.layers, report.trace.heads, report.trace.items) == (3, HEADS, 3)
    assert not hasattr(encoder.layers[0], "kept") and type(encoder.embedding) is np.ndarray
    reference = Encoder()
    reference.forward(*batch())
    assert np.allclose(report.trace.maps(2), reference.layers[2].kept, atol=1e-6)


@pytest.mark.parametrize("style", ["matmul", "each head"])
def test_vectors_with_no_batch_and_a_function_around_the_model(style):
    encoder = Encoder(style)
    trace = attnscope.capture(lambda x: encoder.forward(x), (np.random.default_rng(2).normal(size=(TOKENS, WIDTH)),))
    assert (trace.layers, trace.heads, trace.items, trace.keys) == (3, HEADS, 1, TOKENS)


@pytest.mark.parametrize("style", ["matmul", "einsum", "each head"])
@pytest.mark.parametrize(
    ("slip", "expected"),
    [
        ("no-scale", "no-scale"),
        ("mask-forgotten", "padding-leak"),
        ("softmax-over-queries", "wrong-axis"),
        ("norm-over-batch", "items-mix"),
        ("no-positions", "no-positions"),
        ("noise", "not-tested"),
    ],
)
def test_a_slip_is_noticed(style, slip, expected):
    state = np.random.get_state()[1].copy()
    report = attnscope.check(Encoder(style, slip).forward, batch())
    assert expected in (report.faults[0].rule, report.faults[0].cause), report
    assert np.array_equal(np.random.get_state()[1], state)


def sealed(encoder):
    """As a compiled function is: it takes the numbers, and nothing of their arrays."""
    forward = encoder.forward

    class Sealed:
        def __del__(self):
            pass

        def __call__(self, x, mask=None):
            return forward(np.array(x.tolist()), None if mask is None else np.array(mask.tolist()))

    return Sealed()


def test_a_function_that_cannot_be_seen_into_obeys_the_laws_and_says_what_was_not_seen():
    report = attnscope.check(sealed(Encoder()), batch())
    assert (report.level, report.headline) == ("ok", "No law is broken, but no maps were seen")
    assert "wrong-axis" in [entry.rule for entry in report.unchecked] and "items-mix" in report.checked
    with pytest.raises(attnscope.AttnscopeError, match="No maps were seen"):
        report.show()
    assert attnscope.check(sealed(Encoder(slip="mask-forgotten")), batch()).faults[0].rule == "padding-matters"
    assert attnscope.check(sealed(Encoder()), batch()[:1], lengths=[9, 6, 4]).faults[0].rule == "padding-matters"
    assert attnscope.check(sealed(Encoder()), batch(), causal=True).faults[0].rule == "future-leak"


def test_it_needs_no_pytorch():
    code = "import sys, test_plain as t; t.attnscope.check(t.Encoder().forward, t.batch()); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parent, check=True)
