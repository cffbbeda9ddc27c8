"""The graph of a run: which operation made each tensor, from what, and where in the code."""

from __future__ import annotations

import linecache
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import Tensor

OUR_FOLDER = os.path.dirname(__file__) + os.sep
TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep
LIBRARIES = ("transformers", "timm", "diffusers", "torchvision", "torchaudio")


class Line(NamedTuple):
    file: str
    number: int
    is_library: bool


def describe_line(line: Line | None) -> dict[str, Any] | None:
    if line is None:
        return None
    return {"file": line.file, "line": line.number, "code": linecache.getline(line.file, line.number).strip()}


def current_line(outermost: FrameType | None) -> Line | None:
    """The innermost line that is neither PyTorch's nor ours, among those that `outermost` has called."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame is not outermost:
        file = frame.f_code.co_filename
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if not file.startswith((OUR_FOLDER, TORCH_FOLDER)) and package != "einops":
            return Line(file, frame.f_lineno, package in LIBRARIES)
        frame = frame.f_back
    return None


@dataclass(eq=False, repr=False)
class Scope:
    """One call of a module."""

    name: str
    class_name: str
    parent: Scope | None
    line: Line | None
    start: int
    """The index of its first step."""
    output: Step | None = None
    module: torch.nn.Module | None = None

    def and_outer(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent


@dataclass(eq=False, repr=False)
class Step:
    """One operation's result, or a tensor that came from outside the run."""

    index: int
    name: str
    parents: tuple[Step, ...]
    shape: torch.Size
    line: Line | None = None
    scope: Scope | None = None
    is_weight: bool = False
    """Whether it is a parameter, or made of nothing but parameters and constants."""
    uses_weights: bool = False
    is_linear: bool = False
    inputs: int = 0
    """A bit for each of the model's arguments that it depends on."""
    sites: int = 0
    """A bit for each attention site that it depends on."""

    def ancestors(self, since: int = 0) -> set[Step]:
        """This step and those that lead to it, as far back as the index `since`."""
        found = {self}
        waiting = [self]
        while waiting:
            for parent in waiting.pop().parents:
                if parent.index >= since and parent not in found:
                    found.add(parent)
                    waiting.append(parent)
        return found


def tensors_in(value: Any) -> Iterator[Tensor]:
    """The tensors within lists, dictionaries and dataclasses, in order."""
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, (list, tuple)):
        for entry in value:
            yield from tensors_in(entry)
    elif isinstance(value, Mapping):
        yield from tensors_in(list(value.values()))
    elif is_dataclass(value) and not isinstance(value, type):
        yield from tensors_in([getattr(value, field.name, None) for field in fields(value)])


def main_output(output: Any) -> Tensor | None:
    """The first tensor of floats in what a model returns. A loss counts only if there is nothing else."""
    floats = [tensor for tensor in tensors_in(output) if tensor.is_floating_point() and not tensor.is_nested]
    return next((tensor for tensor in floats if tensor.ndim > 0), floats[0] if floats else None)
