"""Runs a model once under a watcher, and puts back everything that the run changed."""

from __future__ import annotations

import contextlib
import random
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from ..errors import AttnscopeError
from .steps import Scope, Step, main_output, tensors_in
from .watcher import Observer, Watcher


@dataclass
class Run:
    watcher: Watcher
    output: Tensor | None
    output_step: Step | None
    modules: list[nn.Module]


class Modules:
    """The modules that a run meets: their names, and their state before it."""

    def __init__(self, without_dropout: bool) -> None:
        self.without_dropout = without_dropout
        self.names: dict[int, str] = {}
        self.saved: list[tuple[nn.Module, dict[str, Any], dict[str, Any]]] = []
        self.buffers: list[tuple[Tensor, Tensor]] = []

    def meet(self, root: nn.Module, prefix: str) -> None:
        for name, module in root.named_modules(prefix=prefix):
            if id(module) in self.names:
                continue
            if any(map(nn.parameter.is_lazy, module.parameters(recurse=False))):
                raise AttnscopeError(f"{name or 'The model'} is lazy, and a run would make its weights. Run it once.")
            self.names[id(module)] = name.replace("_orig_mod.", "")
            self.saved.append((module, dict(vars(module)), dict(module._buffers) if is_plain(module) else {}))
            self.buffers += [(buffer, buffer.detach().clone()) for buffer in module.buffers(recurse=False)]
            if self.without_dropout and is_plain(module):
                module.training = False

    def restore(self) -> None:
        for buffer, values in self.buffers:
            is_comparable = buffer.layout == torch.strided and not buffer.is_meta
            if is_comparable and not torch.equal(buffer, values):
                put_back(buffer, values)
        for module, attributes, buffers in self.saved:
            if is_plain(module):
                vars(module).clear()
                vars(module).update(attributes)
                module._buffers.clear()
                module._buffers.update(buffers)


def put_back(buffer: Tensor, values: Tensor) -> None:
    if buffer.shape == values.shape:
        buffer.data.copy_(values)
    else:
        buffer.data = values


def is_plain(module: nn.Module) -> bool:
    return not isinstance(module, torch.jit.ScriptModule)


@contextlib.contextmanager
def kept_random_state(seed: int | None) -> Iterator[None]:
    """Whatever is drawn inside is as if it never had been. A seed makes those draws the same each time."""
    generators: list[Any] = [torch]
    if torch.backends.mps.is_available():
        generators.append(torch.mps)
    with contextlib.ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        for generator in generators:
            stack.callback(generator.set_rng_state, generator.get_rng_state())
        devices = [device for device in (torch.cuda, getattr(torch, "xpu", None)) if device and device.is_initialized()]
        for device in devices:
            stack.callback(device.set_rng_state_all, device.get_rng_state_all())
        if seed is not None:
            random.seed(seed)
            np.random.seed(seed)
            # torch.manual_seed would also seed devices that have not started, which could not be undone.
            torch.default_generator.manual_seed(seed)
            for device in devices:
                device.manual_seed_all(seed)
            for generator in generators[1:]:
                generator.manual_seed(seed)
        yield


@contextlib.contextmanager
def followed_scopes(watcher: Watcher, modules: Modules) -> Iterator[None]:
    """Tells the watcher which module is running. The hooks are global, so the model need not be a module itself."""
    thread = threading.get_ident()

    def enter(module: nn.Module, _: Any) -> None:
        if threading.get_ident() != thread:
            return
        class_name = type(module).__name__
        if id(module) not in modules.names:
            modules.meet(module, class_name)
        name = modules.names[id(module)] or class_name
        watcher.scope = Scope(name, class_name, watcher.scope, watcher.line(), len(watcher.steps), module=module)
        watcher.scopes.append(watcher.scope)

    def leave(_module: nn.Module, _args: Any, output: Any) -> None:
        if threading.get_ident() == thread and watcher.scope is not None:
            watcher.scope.output = watcher.step_of(next(tensors_in(output), None))
            watcher.scope = watcher.scope.parent

    with register_module_forward_pre_hook(enter), register_module_forward_hook(leave, always_call=True):
        yield


def run_once(
    start: Callable[[], Any],
    model: Callable[..., Any],
    inputs: list[tuple[Tensor, int]],
    observer: Observer,
    *,
    without_dropout: bool,
    seed: int | None,
) -> Run:
    """`start` calls the model. Each of the inputs comes with its bit in `Step.inputs`.

    A run `without_dropout` is in eval mode, and skips even the dropout that ignores the mode.
    """
    watcher = Watcher(observer, skips_dropout=without_dropout)
    watcher.outermost = sys._getframe()
    for tensor, bit in inputs:
        watcher.known(tensor).step.inputs |= bit

    modules = Modules(without_dropout)
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.no_grad())
        stack.enter_context(kept_random_state(seed))
        stack.callback(watcher.forget_tensors)
        stack.callback(modules.restore)
        root = getattr(model, "__self__", model)
        if isinstance(root, nn.Module):
            modules.meet(root, "")
        # A compiled model can run its own Python again. Nothing is compiled unless the compiler has been imported.
        if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
            stack.enter_context(torch.compiler.set_stance("force_eager"))
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", ".*when there are global hooks")
        stack.enter_context(followed_scopes(watcher, modules))
        with watcher:
            returned = start()
        output = main_output(returned)
        return Run(watcher, output, watcher.step_of(output), [module for module, _, _ in modules.saved])
