"""Graders score a trial. The same ones give the reward and the benchmark's verdict."""

from .base import Context, Grader
from .grading import grade
from .judge import Judge, JudgeLike, Rubric
from .kinds import Graders, by_section, named
from .says import Says

__all__ = [
    "Context",
    "Grader",
    "Graders",
    "Judge",
    "JudgeLike",
    "Rubric",
    "Says",
    "by_section",
    "grade",
    "named",
]
