"""Imports one module of a package, without all that the rest of the package needs."""

import importlib
import importlib.util
import sys
from typing import Any
from unittest.mock import MagicMock


def skip_init(package: str) -> Any:
    """Enters a package and its parents as imported, without running their __init__."""
    parent, _, child = package.rpartition(".")
    if package not in sys.modules:
        outer = skip_init(parent) if parent else None
        spec = importlib.util.find_spec(package)
        if spec is None:
            raise ModuleNotFoundError(package)
        sys.modules[package] = importlib.util.module_from_spec(spec)
        if outer:
            setattr(outer, child, sys.modules[package])
    return sys.modules[package]


def part(name: str, unused: str = "") -> Any:
    """Imports one module of a large package, with stand-ins for the imports that the model makes no use of."""
    skip_init(name.rpartition(".")[0])
    real = {absent: sys.modules[absent] for absent in unused.split() if absent in sys.modules}
    sys.modules.update({absent: MagicMock() for absent in unused.split()})
    try:
        return importlib.import_module(name)
    finally:
        for absent in unused.split():
            del sys.modules[absent]
        sys.modules.update(real)
