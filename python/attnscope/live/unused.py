"""Finds the linear maps and norms that a layer holds and never uses."""

from __future__ import annotations

from torch import nn

from .layers import Layer
from .paths import Block
from .watcher import Watcher


def unused_modules(layer: Layer, block: Block | None, watcher: Watcher) -> list[str]:
    """Only the children of modules that ran count, so an expert or a branch that waits for other inputs does not."""
    outer = block.scope if block else None
    line = layer.first.softmax_line
    if outer is None or outer.parent is None or (line is not None and line.is_library):
        return []
    names = []
    for scope in watcher.scopes:
        if scope.module is None or outer not in scope.and_outer():
            continue
        for name, child in scope.module.named_children():
            if not isinstance(child, (nn.Linear, nn.LayerNorm)):
                continue
            parameters = list(child.parameters())
            if parameters and not any(id(parameter) in watcher.read_parameters for parameter in parameters):
                names.append(f"{scope.name}.{name}")
    return list(dict.fromkeys(names))
