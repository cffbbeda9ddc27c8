"""Neither a capture nor a check touches anything of the user's."""

from __future__ import annotations

import copy
import random
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
import torch
from torch import Tensor, nn

import attnscope
from designs import WIDTH, Embedded, torch_encoder
from planting import batch

BOTH = pytest.mark.parametrize("function", [attnscope.capture, attnscope.check])


class Restless(nn.Module):
    """Changes everything that a run can change, and may then fail."""

    def __init__(self, fails: bool) -> None:
        super().__init__()
        self.fails = fails
        self.embedding = nn.Embedding(40, WIDTH, max_norm=1.0)
        self.norm = nn.BatchNorm1d(11)
        self.encoder = torch_encoder().train()
        self.encoder.layers[1].eval()
        self.calls = 0
        self.seen: list[Tensor] = []
        self.average = nn.Parameter(torch.zeros(WIDTH), requires_grad=False)
        self.swapped = nn.Parameter(torch.zeros(WIDTH))
        self.register_buffer("total", torch.zeros(()))

    def forward(self, ids: Tensor) -> Tensor:
        self.calls += 1
        self.total: Tensor = self.total + 1
        x = self.encoder(self.norm(self.embedding(ids)) * random.random() * np.random.rand())
        self.seen.append(x)
        self.average.data.mul_(0.9).add_(x.mean((0, 1)))
        self.swapped.data = x[0, 0]
        ids.zero_()
        if self.fails:
            raise ZeroDivisionError("the model's own")
        return x


@BOTH
@pytest.mark.parametrize("fails", [False, True])
def test_the_model_is_left_as_it_was(function: Any, fails: bool) -> None:
    model = Restless(fails)
    model.norm.weight.grad = torch.ones(11)
    ids = batch()[0]

    def state() -> Any:
        return (
            {name: tensor.tolist() for name, tensor in model.state_dict().items()},
            [None if parameter.grad is None else parameter.grad.tolist() for parameter in model.parameters()],
            [module.training for module in model.modules()],
            (model.calls, len(model.seen), model.average._version, ids.tolist(), torch.is_grad_enabled()),
            (torch.get_rng_state().tolist(), random.getstate(), str(np.random.get_state())),
            len(nn.modules.module._global_forward_hooks) + len(nn.modules.module._global_forward_pre_hooks),
        )

    before = copy.deepcopy(state())
    if fails:
        with pytest.raises(ZeroDivisionError, match="the model's own"):
            function(model, (ids,))
    else:
        function(model, (ids,))
    assert state() == before
    assert not torch.overrides.has_torch_function((ids,))


@dataclass
class State:
    keys: Tensor
    steps: int = 0


@BOTH
def test_caches_among_the_arguments_and_in_a_closure(function: Any) -> None:
    model = Embedded(torch_encoder())
    noted: dict[str, Any] = {}

    def step(ids: Tensor, table: Tensor, cache: dict[str, Any], state: State) -> Tensor:
        x = model(ids)
        table[:, :11] = x
        state.keys[:, :11] = x
        state.steps += 1
        cache["keys"].append(x)
        noted["last"] = x
        # The run must see its own writes.
        assert table[0, 0].tolist() == state.keys[0, 0].tolist() == x[0, 0].tolist()
        return state.keys[:, :11] + 0

    table, state = torch.zeros(3, 16, WIDTH), State(torch.zeros(3, 16, WIDTH))
    cache: dict[str, Any] = {"keys": []}
    function(step, (batch((11, 11, 11))[0], table, cache, state))
    assert (bool(table.any()), bool(state.keys.any()), state.steps, cache, noted) == (False, False, 0, {"keys": []}, {})


def test_the_weights_are_shared_and_the_model_is_never_touched_even_for_a_moment() -> None:
    model = Embedded(torch_encoder()).train()
    moments = []

    def look(module: nn.Module, *_: Any) -> None:
        is_shared = module.embedding.weight.data_ptr() == address
        moments.append((is_shared, all(one.training for one in originals)))

    address, originals = model.embedding.weight.data_ptr(), list(model.modules())
    model.register_forward_hook(look)
    attnscope.check(model, batch()[0])
    assert len(moments) > 1 and set(moments) == {(True, True)}


def test_checks_at_once_and_a_thread_that_draws() -> None:
    model = Embedded(torch_encoder()).train()
    ids = batch()[0]
    causes = []
    torch.manual_seed(5)
    expected = [torch.rand(1).item() for _ in range(20_000)]
    torch.manual_seed(5)
    threads = [
        threading.Thread(target=lambda: causes.append(attnscope.check(model, ids).faults[0].cause)) for _ in "ab"
    ]
    for thread in threads:
        thread.start()
    drawn = [torch.rand(1).item() for _ in range(20_000)]
    for thread in threads:
        thread.join()
    assert drawn == expected and causes == ["dropout-on"] * 2
    assert all(module.training for module in model.modules())


def test_an_interrupt_leaves_nothing_behind() -> None:
    def interrupt(*_: Any) -> None:
        raise KeyboardInterrupt

    model = Embedded(torch_encoder()).train()
    hook = model.body.layers[1].register_forward_pre_hook(interrupt)
    with pytest.raises(KeyboardInterrupt):
        attnscope.check(model, batch()[0])
    hook.remove()
    assert model.training and model(batch()[0]).requires_grad
