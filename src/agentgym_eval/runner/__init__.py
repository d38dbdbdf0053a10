"""Run a suite's trials side by side, and keep each in the ledger."""

from .regrading import regrade
from .replaying import grade_conversations
from .runs import aevaluate, evaluate, resume

__all__ = ["aevaluate", "evaluate", "grade_conversations", "regrade", "resume"]
