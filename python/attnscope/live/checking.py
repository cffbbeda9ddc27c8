"""The two ways through a live model: a capture, and a check that reads every form and tests every law."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

from ..errors import AttnscopeError
from ..evidence import Obstructed
from ..progress import Progress
from ..report import Report, without_maps
from ..trace import Trace
from .call import Call
from .forms.attention import read_attention
from .forms.design import read_design
from .graph import Node
from .laws import batch, cache, dependence, future, order, program, reruns, weights
from .recording import Recording
from .replay import noise_like, replayed
from .shortening import shortened, tokens_of

# The tape may take this share of `max_bytes`. The rest is for the maps, and for a run on other values.
TAPE_SHARE = 0.6


def capture(call: Call, layers: Iterable[int | str] | None, max_bytes: int) -> Trace:
    with call.measuring():
        recording = Recording(call, layers, max_bytes)
        recording.require_attention()
        for layer in recording.layers:
            read_attention(recording, layer, in_full=False)
            layer.release_memory()
        if recording.run.opener.dropout is not None:
            is_training = any(module.training for module in recording.run.stand_in.modules)
            reruns.note_dropout(
                recording, "dropout-ran" if is_training else "dropout-in-eval", recording.run.opener.dropout
            )
        return recording.to_trace()


def check(call: Call, max_bytes: int, language: str) -> Report:
    with call.measuring(), Progress() as progress:
        call.on_step = progress.update
        recording = record_what_fits(call, max_bytes)
        if not recording.sequences:
            recording.require_attention()
        test_program(recording)
        test_dependence(recording)
        return recording.to_trace().report(language=language) if recording.layers else unseen(recording, language)


def test(
    recording: Recording, rules: list[str], law: Callable[[Recording], None], obstacle: Obstructed | None = None
) -> None:
    with recording.clues.testing(*rules):
        if obstacle is not None:
            raise obstacle
        law(recording)


def test_program(recording: Recording) -> None:
    """The forms, and the laws that disturb no number."""
    unfollowed = None if recording.output is not None else Obstructed("no-output")
    blocks = read_design(recording) if recording.layers else None
    if unfollowed is not None:
        recording.clues.add("not-followed", None)
    test(recording, [], program.no_nan)
    test(recording, ["dropout"], reruns.no_dropout)
    test(recording, ["not-trainable"], reruns.repeats)
    test(recording, ["not-trainable"], weights.all_trainable)
    test(recording, ["shared-module"], weights.modules_distinct)
    test(recording, ["shared-module"], weights.none_called_for_another)
    test(recording, ["result-dropped"], program.nothing_dropped)
    test(recording, [], program.one_softmax_before_loss)
    if blocks is not None:
        test(recording, ["unchained"], program.layers_chained, unfollowed)
        test(recording, ["unused-weights"], lambda _: weights.all_used(recording, blocks), unfollowed)


def test_dependence(recording: Recording) -> None:
    """The laws of what may move what."""
    obstacle = None
    if recording.output is None:
        obstacle = Obstructed("no-output")
    elif recording.clues.has("first-nan") or not all(one.arrays_of().maps.isfinite().all() for one in recording.layers):
        obstacle = Obstructed("not-finite")
    test(recording, [], order.axes_agree)
    if cache.cached_layers(recording):
        test(recording, ["cache-differs"], cache.changes_nothing, obstacle)
    test(recording, [], wake_zeros, obstacle)
    test(recording, ["items-mix"], dependence.items_independent, obstacle)
    test(recording, ["inverted-mask", "padding-leak", "padding-matters"], dependence.padding_ignored, obstacle)
    test(recording, ["padding-matters"], batch.alone_as_in_batch, obstacle)
    test(recording, ["future-leak"], future.is_hidden, obstacle)
    if recording.layers:
        test(recording, ["no-positions"], order.order_matters, obstacle)
    test(recording, ["input-ignored"], dependence.inputs_matter, obstacle)


def unseen(recording: Recording, language: str) -> Report:
    """The report on a model with linear attention, a custom kernel, or a softmax that mixes nothing."""
    for softmax in recording.unmixed[:1]:
        if softmax.shape[-1] == 1 or recording.run.opener.odd_einsum is not None:
            recording.require_attention()
    return without_maps(recording.clues, language)


def record_what_fits(call: Call, max_bytes: int) -> Recording:
    """An input that is too long is cut until it fits. The shortest that it can be gets the memory that its tape needs."""
    attempt, shorter = call, shortened(call)
    while True:
        try:
            recording = Recording(attempt, None, max_bytes, math.inf if shorter is None else TAPE_SHARE * max_bytes)
        except Exception as error:
            if shorter is not None and isinstance(error, AttnscopeError) and error.code == "too-large":
                attempt, shorter = shorter, shortened(shorter)
            elif attempt is not call:
                # Many models are built for one length.
                attempt, shorter = call, None
            else:
                raise
        else:
            if attempt is not call:
                recording.clues.add("cut-short", None, tokens=tokens_of(call), kept=tokens_of(attempt))
            return recording


def wake_zeros(recording: Recording) -> None:
    """Weights that start at zero would hide every dependence behind them, so the tape goes on with noise in them."""
    leaves = [node for node in recording.live if not node.parents and node.is_learned and node.is_float]
    zeros = [node for node in leaves if not node.value.any() and not is_bias(node)]
    changes = {node: 0.1 * noise_like(node.value, node.index).to(node.value) for node in zeros}
    if changes and recording.output is not None:
        for node, value in dict(replayed(changes, [recording.output])).items():
            node.value = value


def is_bias(node: Node) -> bool:
    return node.value.ndim == 1 and all(
        user.is_product or user.name == "add" or "norm" in user.name for user in node.users
    )
