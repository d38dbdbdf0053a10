"""Graders score a trial. The same ones give the reward and the benchmark's verdict."""

from .base import Grader
from .grading import grade
from .judge import Judge, JudgeLike, Rubric
from .kinds import Graders, named
from .outcome import Says

__all__ = ["Grader", "Graders", "Judge", "JudgeLike", "Rubric", "Says", "grade", "named"]
