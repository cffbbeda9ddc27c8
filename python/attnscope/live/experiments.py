"""Runs every experiment, and notes why any could not run. docs/python.md describes them."""

from __future__ import annotations

from collections.abc import Callable

from ..trace import Trace
from . import on_layers, on_model
from .call import Call
from .disturbing import SEED, Disturber, Obstructed, relative_change
from .recording import Recording
from .watcher import Observer

# Each measures into the recording, and notes there that it ran. The names are those that it answers for.
EXPERIMENTS: list[tuple[list[str], Callable[[Recording], None]]] = [
    (["other-items"], on_model.change_another_item),
    (["equal-items"], on_model.give_equal_items),
    (["padding"], on_model.change_the_padding),
    (["equal-tokens"], on_model.give_equal_tokens),
    (["split", "merge"], on_layers.follow_through_heads),
    (["carry", "norm-axis"], on_layers.follow_past_attention),
    (["chain"], on_layers.follow_to_output),
]


def run_all(call: Call, max_bytes: int) -> Trace:
    recording = Recording(call, None, max_bytes, without_dropout=True)
    on_layers.follow_routes(recording)
    attempt(recording, ["rerun"], run_twice)
    obstacle = general_obstacle(recording)
    for names, experiment in EXPERIMENTS:
        if obstacle is None:
            attempt(recording, names, experiment)
        else:
            note_skipped(recording, names, obstacle)
    return recording.to_trace()


def attempt(recording: Recording, names: list[str], experiment: Callable[[Recording], None]) -> None:
    try:
        experiment(recording)
    except Obstructed as obstacle:
        note_skipped(recording, names, obstacle)
    # The model has run once already, so it is the disturbance that it cannot take. That is no fault of the model's.
    except Exception as error:  # noqa: BLE001
        detail = f"{type(error).__name__}: {error}".splitlines()[0][:200]
        note_skipped(recording, names, Obstructed("model-failed", detail))


def note_skipped(recording: Recording, names: list[str], obstacle: Obstructed) -> None:
    measured = recording.measured
    noted = measured["ran"] + [skipped["experiment"] for skipped in measured["skipped"]]
    for name in names:
        if name not in noted:
            measured["skipped"].append({"experiment": name, "obstacle": obstacle.obstacle, "detail": obstacle.detail})


def run_twice(recording: Recording) -> None:
    """In the mode that the model is in, and with two seeds."""
    first, second = (recording.call.run(Observer(), without_dropout=False, seed=SEED + offset) for offset in (1, 2))
    recording.note_dropout(first.watcher.dropout)
    if first.output is not None and second.output is not None:
        recording.measured["rerun_change"] = relative_change(first.output, second.output)
    recording.measured["ran"].append("rerun")


def general_obstacle(recording: Recording) -> Obstructed | None:
    """Every other experiment reads a difference between two runs, so those must otherwise be equal."""
    sites = recording.run.watcher.sites
    if not all(site.arrays is not None and site.arrays.weights.isfinite().all() for site in sites):
        return Obstructed("not-finite")
    if recording.measured.get("rerun_change") == 0:
        return None
    again = Disturber(recording.call, [], None).run()
    before = recording.run.output
    if len(again.watcher.sites) != len(sites):
        return Obstructed("not-repeatable")
    if before is not None and again.output is not None and relative_change(before, again.output) > 1e-5:
        return Obstructed("not-repeatable")
    return None
