"""Find out whether a tool-using agent works, every time, and train it until it does."""

from importlib import import_module
from typing import TYPE_CHECKING

from .core.clock import now
from .core.documents import Document
from .core.errors import InputError, ToolError, Unscored
from .core.trial import Change, Score, Trial
from .domain import Domain
from .env import AgentEnv, make, register_domains
from .graders import Judge
from .models import Model
from .suites import Suite, load_suite
from .task import Task
from .users import Turn

# A process that only steps environments does not pay for importing these.
_LAZY = {"BlockingChat": "agents", "Chat": "agents", "Run": "report", "aevaluate": "runner", "evaluate": "runner"}
_LAZY |= {"regrade": "runner", "audit_suite": "audit", "load_run": "report"}

if TYPE_CHECKING:
    from .agents import BlockingChat, Chat
    from .audit import audit_suite
    from .report import Run, load_run
    from .runner import aevaluate, evaluate, regrade
else:

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_LAZY[name]}", __name__), name)


__all__ = [
    "AgentEnv",
    "BlockingChat",
    "Change",
    "Chat",
    "Document",
    "Domain",
    "InputError",
    "Judge",
    "Model",
    "Run",
    "Score",
    "Suite",
    "Task",
    "ToolError",
    "Trial",
    "Turn",
    "Unscored",
    "aevaluate",
    "audit_suite",
    "evaluate",
    "load_run",
    "load_suite",
    "make",
    "now",
    "regrade",
]

register_domains()
