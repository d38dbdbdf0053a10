"""What a stored run shows."""

from .run import Run
from .text import printable, summary, transcript

__all__ = ["Run", "printable", "summary", "transcript"]
