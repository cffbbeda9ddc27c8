"""Where in the user's code something happened: the stack of lines, and the module that was running."""

from __future__ import annotations

import inspect
import linecache
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from types import CodeType, FrameType
from typing import Any, NamedTuple

import torch
from torch import nn

PLUMBING_FOLDERS = (os.path.dirname(__file__) + os.sep, os.path.dirname(torch.__file__) + os.sep)
MASK_NAME = re.compile("mask|pad|len|valid|real")


class Frame(NamedTuple):
    code: CodeType
    line: int
    offset: int = -1
    """That of the running instruction."""

    @property
    def text(self) -> str:
        return linecache.getline(self.code.co_filename, self.line).strip()


# The outermost frame comes first.
Stack = tuple[Frame, ...]


@dataclass(eq=False, repr=False)
class Scope:
    """One call of a module."""

    module: nn.Module
    name: str
    parent: Scope | None
    call: Stack
    start: int
    end: int
    """The indices of its first node and of its last."""

    def is_within(self, other: Scope | None) -> bool:
        return any(scope is other for scope in self.and_outer())

    def and_outer(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent


class Locator:
    """Reads both from Python's own stack, so that no hook has to be put on any module."""

    def __init__(self, root: object, outermost: FrameType) -> None:
        self.outermost = outermost
        self.names: dict[int, str] = {}
        self.scopes: list[Scope] = []
        self._running: dict[FrameType, Scope] = {}
        if isinstance(root, nn.Module):
            self._name_modules(root, "")

    def _name_modules(self, root: nn.Module, prefix: str) -> None:
        for name, module in root.named_modules(prefix=prefix):
            self.names.setdefault(id(module), name or type(module).__name__)

    def _frames(self) -> list[FrameType]:
        frames = []
        frame = inspect.currentframe()
        while frame is not None and frame is not self.outermost:
            frames.append(frame)
            frame = frame.f_back
        return frames[::-1]

    def locate(self, index: int) -> tuple[Stack, Scope | None]:
        """`index` is that of the node that is being made."""
        stack: Stack = ()
        scope = None
        running = {}
        for frame in self._frames():
            if frame.f_code.co_name in ("_call_impl", "forward"):
                scope = self._running.get(frame) or self._enter(frame, scope, stack, index)
                if scope is not None:
                    scope.end = index
                    running[frame] = scope
            if is_users(frame):
                stack += (Frame(frame.f_code, frame.f_lineno, frame.f_lasti),)
        self._running = running
        return stack, scope

    def _enter(self, frame: FrameType, outer: Scope | None, stack: Stack, index: int) -> Scope | None:
        module = frame.f_locals.get("self")
        if not isinstance(module, nn.Module) or (outer is not None and outer.module is module):
            return outer
        if id(module) not in self.names:
            self._name_modules(module, type(module).__name__)
        self.scopes.append(Scope(module, self.names[id(module)], outer, stack, index, index))
        return self.scopes[-1]

    def frames_without_mask(self) -> int:
        """How many of the user's innermost frames were given None for a mask, or were called by one that was."""
        count = 0
        for depth, frame in enumerate(reversed([frame for frame in self._frames() if is_users(frame)]), 1):
            names = frame.f_code.co_varnames[: frame.f_code.co_argcount]
            values = [frame.f_locals.get(name) for name in names if MASK_NAME.search(name)]
            if any(value is not None for value in values):
                break
            only_passes_on = count == depth - 1 > 0 and frame.f_code.co_flags & inspect.CO_VARKEYWORDS
            count = depth if values or only_passes_on else count
        return count

    def close(self) -> None:
        self._running = {}


def is_users(frame: FrameType) -> bool:
    is_helper = str(frame.f_globals.get("__name__")).startswith("einops")
    return not is_helper and not frame.f_code.co_filename.startswith(PLUMBING_FOLDERS)


def describe(stack: Stack) -> list[dict[str, Any]]:
    return [{"file": frame.code.co_filename, "line": frame.line, "code": frame.text} for frame in stack]


def until_they_part(stack: Stack, other: Stack) -> Stack:
    """A stack as far as the function from which the other one goes its own way."""
    shared = 0
    while shared < min(len(stack), len(other)) and stack[shared] == other[shared]:
        shared += 1
    return stack[: shared + 1]


def line_in_constructor(module: nn.Module, pattern: str) -> Stack:
    """The first line that matches in the user's `__init__`, or else in a function that it calls. Empty if none does."""
    for constructor in constructors(module):
        names = constructor.__code__.co_names
        helpers = [getattr(type(module), name, None) or constructor.__globals__.get(name) for name in names]
        for code in (function.__code__ for function in [constructor, *helpers] if inspect.isfunction(function)):
            lines = sorted({line for _, _, line in code.co_lines() if line is not None and line > code.co_firstlineno})
            for frame in (Frame(code, line) for line in lines if not code.co_filename.startswith(PLUMBING_FOLDERS)):
                if re.search(pattern, frame.text.partition("#")[0]):
                    return (frame,)
    return ()


def constructors(module: nn.Module) -> list[Any]:
    found = [vars(kind).get("__init__") for kind in type(module).__mro__]
    return [inspect.unwrap(one) for one in found if inspect.isfunction(one) and not one.__module__.startswith("torch.")]


def line_of_global(module: nn.Module, attribute: str) -> Stack:
    """Where the script made a tensor that it then gave to a module."""
    address = getattr(module, attribute).data_ptr()
    for constructor in constructors(module):
        tensors = {name: value for name, value in constructor.__globals__.items() if isinstance(value, torch.Tensor)}
        names = [name for name, value in tensors.items() if value.data_ptr() == address]
        for number, text in enumerate(linecache.getlines(constructor.__code__.co_filename), 1):
            if text.partition("=")[0].rstrip() in names:
                return (Frame(constructor.__code__, number),)
    return ()


def definition(module: nn.Module, attribute: str) -> Stack:
    name = re.escape(attribute)
    return line_in_constructor(module, rf"\w\.{name}\b[\w\s.,:\[\]]*=[^=]|register_\w+\(\s*[\"']{name}[\"']")


def origin_of_setting(scope: Scope, attribute: str) -> Stack:
    """Its definition, or the line that builds the module if that only passes on an argument."""
    found = definition(scope.module, attribute)
    passes_on = (
        found and found[0].text.partition("=")[2].strip() in found[0].code.co_varnames[: found[0].code.co_argcount]
    )
    children = scope.parent.module.named_children() if scope.parent and passes_on else []
    names = [name for name, child in children if child is scope.module]
    return (definition(scope.parent.module, names[0]) if names and scope.parent else ()) or found


def construction(scope: Scope | None) -> Stack:
    """Where the user built the layer of PyTorch's that is running. It is empty if the running code is their own."""
    inner = list(
        takewhile(lambda one: type(one.module).__module__.startswith("torch."), scope.and_outer() if scope else [])
    )
    owner = inner[-1].parent if inner else None
    if owner is None:
        return ()
    names = [re.escape(name) for name, child in owner.module.named_children() if child is inner[-1].module]
    patterns = [rf"\b{type(one.module).__name__}\(" for one in inner[:-1]] + [rf"\w\.{name}\b.*=.*\(" for name in names]
    found = next(filter(None, (line_in_constructor(owner.module, pattern) for pattern in patterns)), ())
    return found and inner[-1].call + found
