"""What a stored run shows."""

from .comparison import Comparison, compare
from .run import Run
from .text import printable, summary, transcript

__all__ = ["Comparison", "Run", "compare", "printable", "summary", "transcript"]
