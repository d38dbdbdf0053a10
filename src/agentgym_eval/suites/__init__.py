"""Task files into tasks."""

from .loader import SuiteLike, load_suite, with_tasks
from .suite import Suite

__all__ = ["Suite", "SuiteLike", "load_suite", "with_tasks"]
