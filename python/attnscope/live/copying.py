"""Copies of PyTorch's modules. Tensors share their memory with the user's, and the tape keeps writes away from that."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ..copying import Copier
from ..errors import AttnscopeError
from .arguments import Argument


class TorchCopier(Copier):
    def __init__(self, entry: object) -> None:
        super().__init__(entry)
        self.modules: list[nn.Module] = []

    def change(self, changes: Mapping[Argument, Tensor]) -> None:
        for argument, tensor in changes.items():
            self.copies[id(argument.given)] = argument.in_its_form(tensor)

    def _make(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return alias(value)
        if isinstance(value, torch.jit.ScriptModule):
            return value
        if isinstance(value, nn.Module) and "_orig_mod" in value._modules:
            return self.copy(value._modules["_orig_mod"])
        made = super()._make(value)
        if isinstance(made, nn.Module) and made is not value:
            made._compiled_call_impl = None
            self.modules.append(made)
        return made


def with_changes(value: Any, changes: Mapping[Argument, Tensor]) -> Any:
    """A copy of some arguments, in which these have other numbers."""
    copier = TorchCopier(None)
    copier.change(changes)
    return copier.copy(value)


def alias(tensor: Tensor) -> Tensor:
    """Another tensor on the same memory, so that a change of its shape or of its `data` stays here."""
    if nn.parameter.is_lazy(tensor):
        raise AttnscopeError("The model is lazy, and a run would make its weights. Run it once.")
    if type(tensor) not in (Tensor, nn.Parameter):
        return tensor
    made = tensor.data
    if isinstance(tensor, nn.Parameter):
        made = nn.Parameter(made, requires_grad=tensor.requires_grad and not tensor.is_inference())
    vars(made).update(vars(tensor))
    return made
