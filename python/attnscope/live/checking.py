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
        if not recording.layers and not can_do_without_maps(recording):
            recording.require_attention()
        check_program(recording)
        check_dependence(recording)
        if not recording.layers:
            return without_maps(recording.clues, language)
        return recording.to_trace().report(language=language)


def apply_law(
    recording: Recording, rules: list[str], law: Callable[[Recording], None], obstacle: Obstructed | None = None
) -> None:
    with recording.clues.testing(*rules):
        if obstacle is not None:
            raise obstacle
        law(recording)


def check_program(recording: Recording) -> None:
    """The forms, and the laws that disturb no number."""
    unfollowed = None if recording.output is not None else Obstructed("no-output")
    blocks = read_design(recording) if recording.layers else None
    if unfollowed is not None:
        recording.clues.add("not-followed", None)
    apply_law(recording, [], program.no_nan)
    apply_law(recording, ["dropout"], reruns.no_dropout)
    apply_law(recording, ["not-trainable"], reruns.repeats)
    apply_law(recording, ["not-trainable"], weights.all_trainable)
    apply_law(recording, ["shared-module"], weights.modules_distinct)
    apply_law(recording, ["shared-module"], weights.none_called_for_another)
    apply_law(recording, ["result-dropped"], program.nothing_dropped)
    apply_law(recording, [], program.one_softmax_before_loss)
    if blocks is not None:
        apply_law(recording, ["unchained"], program.layers_chained, unfollowed)
        apply_law(recording, ["unused-weights"], lambda _: weights.all_used(recording, blocks), unfollowed)


def check_dependence(recording: Recording) -> None:
    """The laws of what may move what."""
    obstacle = None
    if recording.output is None:
        obstacle = Obstructed("no-output")
    elif recording.clues.has("first-nan") or not all(one.arrays_of().maps.isfinite().all() for one in recording.layers):
        obstacle = Obstructed("not-finite")
    apply_law(recording, [], order.axes_agree)
    if cache.cached_layers(recording):
        apply_law(recording, ["cache-differs"], cache.changes_nothing, obstacle)
    apply_law(recording, [], wake_zeros, obstacle)
    apply_law(recording, ["items-mix"], dependence.items_independent, obstacle)
    apply_law(recording, ["inverted-mask", "padding-leak", "padding-matters"], dependence.padding_ignored, obstacle)
    apply_law(recording, ["padding-matters"], batch.alone_as_in_batch, obstacle)
    apply_law(recording, ["future-leak"], future.is_hidden, obstacle)
    if recording.layers:
        apply_law(recording, ["no-positions"], order.order_matters, obstacle)
    apply_law(recording, ["input-ignored"], dependence.inputs_matter, obstacle)


def can_do_without_maps(recording: Recording) -> bool:
    """Linear attention can. A kernel that the tape cannot see into would pass every law, by doing nothing there."""
    is_mixing_odd = any(one.shape[-1] == 1 or recording.run.opener.odd_einsum for one in recording.unmixed[:1])
    goes_in = any(node.is_state and node.is_product and node not in recording.live for node in recording.run.nodes)
    outside = [node for node in recording.live if node.name == "given" or "empty" in node.name]
    comes_out = any(node.value.ndim > 1 and not (node.owner or node.inputs or node.is_learned) for node in outside)
    return bool(recording.sequences) and not (is_mixing_odd or goes_in or comes_out)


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
