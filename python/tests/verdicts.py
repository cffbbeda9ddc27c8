"""Counts how often `check` names each planted mistake, and how often it blames a correct model: ./dev bench live [RUNS]"""

from __future__ import annotations

import random
import sys
import time
from collections import Counter

import torch
import transformers
from torch import Tensor

import attnscope
from encoder_design import Design
from planted import Encoder
from planting import IN_INPUT, MISTAKES, batch, can_plant, train
from pretrained import LARGE, SMALL, pretrained

OUTCOMES = ["named", "noticed", "misnamed", "missed"]
TRAINED_MODELS = 12


def random_design() -> Design:
    heads = random.choice([1, 2, 3, 4, 8])
    width = heads * random.choice([4, 8, 16])
    return Design(
        width=width,
        hidden=2 * width,
        heads=heads,
        layers=random.randint(1, 4),
        product=random.choice(["matmul", "einsum", "fused"]),
        positions=random.choice(["halves", "table", "rotary", "bias"]),
        norm="pre" if random.random() < 0.5 else "post",
        causal=random.random() < 0.25,
    )


def random_model(trained: list[Encoder]) -> Encoder:
    return random.choice(trained) if random.random() < 1 / 3 else Encoder(random_design())


def random_batch() -> tuple[Tensor, Tensor]:
    longest = random.randint(3, 24)
    others = [random.randint(2, longest) for _ in range(random.randint(0, 4))]
    return batch((longest, *others))


def changes_output(model: Encoder, mistake: str, layer: int | None, arguments: tuple[Tensor, Tensor]) -> bool:
    with torch.no_grad():
        right = model.plant("")(*arguments)
        wrong = model.plant(mistake, layer)(*arguments)
    real = arguments[1].bool()
    return not torch.allclose(right[real], wrong[real], atol=1e-4)


def outcome(report: attnscope.Report, mistake: str) -> str:
    """The first fault must name it, or name a cause that it cannot be told from."""
    if not report.faults:
        return "missed"
    first = report.faults[0]
    if first.cause is None:
        return "noticed"
    return "named" if mistake in (first.cause, *first.alternatives) else "misnamed"


def count_mistake(mistake: str, runs: int, trained: list[Encoder]) -> Counter[str]:
    counts: Counter[str] = Counter()
    while counts.total() < runs:
        model = random_model(trained)
        design = model.design
        is_in_one_layer = mistake not in IN_INPUT and random.random() < 1 / 3
        layer = random.randrange(design.layers) if is_in_one_layer else None
        arguments = random_batch()
        if can_plant(mistake, design) and changes_output(model, mistake, layer, arguments):
            try:
                report = attnscope.check(model, arguments, causal=design.causal or None)
            except attnscope.AttnscopeError as error:
                print("refused", mistake, error, file=sys.stderr)
                counts["missed"] += 1
                continue
            result = outcome(report, mistake)
            counts[result] += 1
            if result != "named" and mistake != "keys-values-swapped":
                faults = [(fault.rule, fault.cause, fault.layer) for fault in report.faults]
                print(result, mistake, layer, design, arguments[1].sum(1).tolist(), faults, file=sys.stderr)
    return counts


def main() -> None:
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 16
    transformers.logging.set_verbosity_error()
    random.seed(0)
    torch.manual_seed(0)
    trained = [train(Encoder(random_design())) for _ in range(TRAINED_MODELS)]

    total: Counter[str] = Counter()
    for mistake in MISTAKES:
        counts = count_mistake(mistake, runs, trained)
        total += counts
        print(f"| `{mistake}` | {' / '.join(str(counts[name]) for name in OUTCOMES)} |", flush=True)
    print(f"| All | {' / '.join(str(total[name]) for name in OUTCOMES)} |")

    for kind in ("Untrained", "Trained"):
        alarms = 0
        for _ in range(5 * runs):
            model = random.choice(trained).plant("") if kind == "Trained" else Encoder(random_design())
            faults = attnscope.check(model, random_batch()).faults
            alarms += bool(faults)
            if faults:
                print("alarm", model.design, faults[0].message, file=sys.stderr)
        print(f"{kind}: {alarms} false alarms in {5 * runs}", flush=True)

    for name in SMALL + LARGE:
        model_and_arguments = pretrained(name)
        start = time.process_time()
        report = attnscope.check(*model_and_arguments)
        print(f"{name}: {report.level}, in {time.process_time() - start:.1f} s of one core", flush=True)


if __name__ == "__main__":
    main()
