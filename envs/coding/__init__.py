"""Resolve an issue in a repository, inside a sandbox. Hidden tests decide the pass."""

from . import tools
from .domain import coding
from .grading import hidden_tests, tampering, tests_kept

__all__ = ["coding", "hidden_tests", "tampering", "tests_kept", "tools"]
