"""The user's call of the model, and one run of a stand-in for it on a tape."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..calling import Intent, undrawn
from .arguments import Argument, find_arguments
from .copying import TorchCopier
from .frames import Locator, Scope
from .fused import Opener
from .graph import Node
from .tape import OnNode, Tape, is_dense

# PyTorch's compiler has switches for the whole process, which two runs at once would set for each other.
ONE_RUN_AT_A_TIME = threading.RLock()


@dataclass
class StandIn:
    model: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    modules: list[nn.Module]
    arguments: list[tuple[Argument, Any]]
    """Each with what takes its place."""

    @property
    def root(self) -> object:
        return getattr(self.model, "__self__", self.model)


@dataclass
class Run:
    stand_in: StandIn
    nodes: list[Node]
    scopes: list[Scope]
    opener: Opener
    outputs: list[Node]
    leaves: dict[Argument, Node]

    @property
    def output_states(self) -> list[Node]:
        """The outputs that are neither a loss nor ids."""
        return [node for node in self.outputs if node.is_state and node.value.numel() > 1]


class Call:
    def __init__(self, intent: Intent) -> None:
        self.on_step: Callable[[], object] = lambda: None
        self.model, self.args, self.kwargs = intent.model, intent.args, intent.kwargs
        self.tokens, self.target_tokens = intent.tokens, intent.target_tokens
        self.lengths, self.causal = intent.lengths, intent.causal
        self.arguments = find_arguments(self.model, self.args, self.kwargs)
        self.default_device = torch.empty(0).device
        devices = {"cpu", "cuda", "mps"}
        self.autocast = {one: torch.get_autocast_dtype(one) for one in devices if torch.is_autocast_enabled(one)}

    @property
    def batch(self) -> int:
        """A guess, for maps whose own shape says nothing."""
        return next((len(one.tensor) for one in self.arguments if one.holds_states and one.tensor.ndim > 1), 1)

    def stand_in(self, in_eval_mode: bool, changes: Mapping[Argument, Tensor] | None = None) -> StandIn:
        copier = TorchCopier(self.model)
        copier.change(changes or {})
        model, args, kwargs = copier.copy((self.model, self.args, self.kwargs))
        for module in copier.modules if in_eval_mode else []:
            module.training = False
        return StandIn(model, args, kwargs, copier.modules, [(one, copier.copy(one.given)) for one in self.arguments])

    def run(self, stand_in: StandIn, on_node: OnNode | None, skips_dropout: bool) -> Run:
        leaves = Leaves(stand_in)
        locator = Locator(stand_in.root, sys._getframe())
        tape = Tape(locator, leaves.recognise, on_node)
        opener = Opener(tape, skips_dropout)
        with contextlib.ExitStack() as stack:
            stack.enter_context(ONE_RUN_AT_A_TIME)
            stack.enter_context(undrawn())
            stack.callback(locator.close)
            stack.enter_context(made_on(self.default_device))
            for device, dtype in self.autocast.items():
                stack.enter_context(torch.autocast(device, dtype, cache_enabled=False))
            # A compiled model can run its own Python again, and so can flex_attention.
            stack.enter_context(torch.compiler.set_stance("force_eager"))
            with opener, tape:
                returned = stand_in.model(*stand_in.args, **stand_in.kwargs)
        outputs = [tape.node_of(tensor) for tensor in tensors_returned(returned) if is_dense(tensor)]
        return Run(stand_in, tape.nodes, locator.scopes, opener, outputs, leaves.of_arguments)

    @contextlib.contextmanager
    def measuring(self) -> Iterator[None]:
        """Our own arithmetic needs no gradients, and is not meant by the user's autocast or default device."""
        with contextlib.ExitStack() as stack:
            stack.enter_context(torch.no_grad())
            stack.enter_context(made_on(torch.device("cpu")))
            for device in self.autocast:
                stack.enter_context(torch.autocast(device, enabled=False))
            yield


def made_on(device: torch.device) -> contextlib.AbstractContextManager[Any]:
    """Where new tensors go. Setting that slows every operation, so it is set only if it changes."""
    return contextlib.nullcontext() if device == torch.empty(0).device else device


class Leaves:
    """Tells whose each tensor from outside the run is: a module's, or the caller's."""

    def __init__(self, stand_in: StandIn) -> None:
        self.stand_in = stand_in
        self.of_arguments: dict[Argument, Node] = {}
        self.owners = {
            id(value): (module, name)
            for module in stand_in.modules
            for name, value in [*vars(module).items(), *module._buffers.items(), *module._parameters.items()]
            if isinstance(value, Tensor)
        }

    def recognise(self, tensor: Tensor, node: Node) -> None:
        node.owner = self.owners.get(id(tensor))
        argument = next((one for one, given in self.stand_in.arguments if stands_for(tensor, given)), None)
        if not self.stand_in.arguments and node.owner is None and not node.is_learned and tensor.ndim > 1:
            # The function finds its input by itself.
            argument = Argument("input", node.value, tensor, 1 << len(self.of_arguments))
        if argument is not None:
            self.of_arguments.setdefault(argument, node)
            node.inputs = argument.bit
            node.is_state = argument.holds_vectors
            node.is_fixed = not node.is_state


def stands_for(tensor: Tensor, given: Any) -> bool:
    if isinstance(given, Tensor):
        return tensor is given
    array = np.asarray(given)
    return bool(array.shape == tensor.shape and torch.equal(torch.tensor(array).to(tensor), tensor))


def tensors_returned(value: Any) -> Iterator[Tensor]:
    """The tensors within lists, dictionaries and dataclasses, in order."""
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, (list, tuple)):
        for entry in value:
            yield from tensors_returned(entry)
    elif isinstance(value, Mapping):
        yield from tensors_returned(list(value.values()))
    elif is_dataclass(value) and not isinstance(value, type):
        yield from tensors_returned([getattr(value, field.name, None) for field in fields(value)])
