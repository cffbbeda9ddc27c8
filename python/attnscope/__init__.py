"""Captures any PyTorch model's attention, tests it for bugs, and shows it.

print(attnscope.check(model, (ids,)))
attnscope.capture(model, (ids,)).show()
"""

from ._native import __version__
from .api import capture, check, load
from .errors import AttnscopeError, FaultError
from .report import Finding, Report, Unchecked
from .trace import Site, Trace

__all__ = [
    "AttnscopeError",
    "FaultError",
    "Finding",
    "Report",
    "Site",
    "Trace",
    "Unchecked",
    "__version__",
    "capture",
    "check",
    "load",
]
