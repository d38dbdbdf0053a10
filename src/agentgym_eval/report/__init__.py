"""A run as pages for people and for CI, and two runs side by side."""

from .comparison import Comparison, compare
from .text import transcript

__all__ = ["Comparison", "compare", "transcript"]
