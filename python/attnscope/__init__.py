"""Captures a model's attention, tests the model for bugs, and shows what it found.

print(attnscope.check(model, (ids,)))
attnscope.capture(model, (ids,)).show()
"""

from ._native import __version__
from .api import capture, check, compare, load
from .errors import AttnscopeError, FaultError
from .figure import Figure
from .report import Comparison, Finding, Report, Unchecked
from .trace import Site, Trace
from .viewer import stop_server

__all__ = [
    "AttnscopeError",
    "Comparison",
    "FaultError",
    "Figure",
    "Finding",
    "Report",
    "Site",
    "Trace",
    "Unchecked",
    "__version__",
    "capture",
    "check",
    "compare",
    "load",
    "stop_server",
]
