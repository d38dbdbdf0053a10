"""Suites of tasks, from task files or from Python."""

from .loader import SuiteLike, load_suite, with_tasks
from .suite import Suite

__all__ = ["Suite", "SuiteLike", "load_suite", "with_tasks"]
