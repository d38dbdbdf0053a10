"""A run as pages for people and for CI, and runs side by side."""

from .comparison import Comparison, compare
from .scoreboard import Scoreboard, compare_all
from .text import transcript

__all__ = ["Comparison", "Scoreboard", "compare", "compare_all", "transcript"]
