"""A stand-in for the user's model and arguments, which a run may change as it likes."""

from __future__ import annotations

import copy
import functools
import sys
import types
from collections import UserDict, deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from .files import Array

# A larger array is data, and no cache that a step writes into.
LARGEST_COPIED_ARRAY = 100_000_000
# Every class that is written in Python has this flag.
HEAP_TYPE = 1 << 9
# Their objects keep track of each other, which copies would not.
OTHER_FRAMEWORKS = {"jax", "jaxlib", "flax", "keras", "tensorflow", "tf_keras"}


class Copier:
    def __init__(self, entry: object) -> None:
        self.copies: dict[int, Any] = {}
        # A function in a notebook finds its model among these. Those of libraries are left alone.
        self._script = getattr(getattr(entry, "func", entry), "__globals__", None)
        self._namespace: dict[str, Any] = dict(self._script or {})

    def copy(self, value: Any) -> Any:
        if value is None or isinstance(value, (str, int, float, type, types.ModuleType)):
            return value
        if id(value) not in self.copies:
            self.copies[id(value)] = self._make(value)
        return self.copies[id(value)]

    def _make(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return self.array(value)
        if isinstance(value, (dict, list, set, deque)):
            return self._container(value)
        if isinstance(value, tuple):
            return self._tuple(value)
        if isinstance(value, types.MethodType):
            return types.MethodType(value.__func__, self.copy(value.__self__))
        if isinstance(value, functools.partial):
            return functools.partial(self.copy(value.func), *self.copy(value.args), **self.copy(value.keywords))
        if isinstance(value, types.FunctionType):
            return self._function(value)
        return self._object(value) if is_plain_object(value) else value

    def array(self, value: Array) -> Array:
        return value.copy() if value.nbytes <= LARGEST_COPIED_ARRAY else value

    def _container(self, value: Any) -> Any:
        made = self.copies[id(value)] = copy.copy(value)
        if not isinstance(value, set):
            for key, entry in list(value.items() if isinstance(value, dict) else enumerate(value)):
                if (copied := self.copy(entry)) is not entry:
                    made[key] = copied
        return made

    def _tuple(self, value: tuple[Any, ...]) -> Any:
        entries = [self.copy(entry) for entry in value]
        if all(copied is entry for copied, entry in zip(entries, value, strict=True)):
            return value
        return type(value)(*entries) if hasattr(value, "_fields") else type(value)(entries)

    def _object(self, value: Any) -> Any:
        kind: Any = type(value)
        made = self.copies[id(value)] = kind.__new__(kind)
        for name, entry in attributes(value):
            object.__setattr__(made, name, self.copy(entry))
        return made

    def _function(self, function: types.FunctionType) -> types.FunctionType:
        is_in_script = function.__globals__ is self._script
        if not is_in_script and not function.__closure__:
            return function
        old_cells = function.__closure__ or ()
        # An empty cell equals another. What a hook notes down is the user's to read, and no state of the model.
        fresh = [cell for cell in old_cells if cell != types.CellType() and id(cell) not in self.copies]
        fresh = [cell for cell in fresh if is_in_script or callable(cell.cell_contents)]
        self.copies.update({id(cell): types.CellType() for cell in fresh})
        cells = tuple(self.copies.get(id(cell), cell) for cell in old_cells)
        namespace = self._namespace if is_in_script else function.__globals__
        made = self.copies[id(function)] = types.FunctionType(function.__code__, namespace, closure=cells)
        made.__defaults__ = self.copy(function.__defaults__)
        made.__kwdefaults__ = self.copy(function.__kwdefaults__)
        vars(made).update(vars(function))
        for cell in fresh:
            self.copies[id(cell)].cell_contents = self.copy(cell.cell_contents)
        for name in global_names(function.__code__) & function.__globals__.keys() if is_in_script else ():
            namespace[name] = self.copy(function.__globals__[name])
        return made


def is_plain_object(value: object) -> bool:
    """Whether it is nothing but its attributes. A lock, a file or a logger is more, and is shared."""
    kind = type(value)
    if isinstance(value, (types.SimpleNamespace, UserDict)):
        return True
    is_standard = str(kind.__module__).partition(".")[0] in sys.stdlib_module_names
    is_python = all(base.__flags__ & HEAP_TYPE for base in kind.__mro__[:-1]) and kind.__new__ is object.__new__
    is_foreign = any(str(base.__module__).partition(".")[0] in OTHER_FRAMEWORKS for base in kind.__mro__)
    return is_python and not hasattr(kind, "__del__") and not is_standard and not is_foreign


def attributes(value: object) -> Iterator[tuple[str, Any]]:
    yield from list(getattr(value, "__dict__", {}).items())
    for kind in type(value).__mro__:
        for name, member in vars(kind).items():
            if isinstance(member, types.MemberDescriptorType) and name != "__dict__" and hasattr(value, name):
                yield name, getattr(value, name)


def global_names(code: types.CodeType) -> set[str]:
    inner = [global_names(constant) for constant in code.co_consts if isinstance(constant, types.CodeType)]
    return set(code.co_names).union(*inner)
