"""Run a suite's trials side by side, and keep each in the ledger."""

from .recorded import grade_conversations
from .regrading import regrade
from .runs import aevaluate, evaluate, resume

__all__ = ["aevaluate", "evaluate", "grade_conversations", "regrade", "resume"]
