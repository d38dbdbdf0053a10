"""Graders score a trial. The same ones give the reward and the benchmark's verdict."""

from .base import Grader, grade
from .kinds import Graders
from .outcome import Says

__all__ = ["Grader", "Graders", "Says", "grade"]
