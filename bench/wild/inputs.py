"""Small inputs for the pinned cases, and a way to import one module of a package."""

import importlib
import importlib.util
import sys

import torch

VOCAB = 50


def tokens(length=12):
    return torch.randint(1, VOCAB, (3, length))


def real_tokens(length=12):
    """True where a token is not padding, for three items of different lengths."""
    return torch.arange(length) < torch.tensor([[length], [length - 3], [length - 5]])


def pictures(size):
    return torch.randn(3, 3, size, size)


def submodule(name):
    """Imports a module without running its package's __init__, which may need much that the module does not."""
    package = name.partition(".")[0]
    if package not in sys.modules:
        sys.modules[package] = importlib.util.module_from_spec(importlib.util.find_spec(package))
    return importlib.import_module(name)
