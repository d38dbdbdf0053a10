"""Run a suite's trials side by side, and keep each in the ledger."""

from .evaluate import aevaluate, evaluate, resume
from .recorded import grade_conversations

__all__ = ["aevaluate", "evaluate", "grade_conversations", "resume"]
