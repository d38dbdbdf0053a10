"""What a stored run shows."""

from .comparison import Comparison, compare
from .run import Run, load_run
from .trial_text import transcript
from .words import counted, printable

__all__ = ["Comparison", "Run", "compare", "counted", "load_run", "printable", "transcript"]
