"""A returns desk whose rules are drawn afresh for each task, and written as a help centre."""

from . import tools
from .domain import returns

__all__ = ["returns", "tools"]
