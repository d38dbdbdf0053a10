"""Find out whether a tool-using agent works, every time, and train it until it does."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._util.clock import now
from ._util.documents import Document
from .domain import Domain, Invocation
from .env import AgentEnv, make, register_domains
from .errors import InputError, ToolError, Unscored
from .graders import Judge
from .models import Model
from .suites import Suite, load_suite
from .task import Task
from .trial import Change, Score, Trial
from .users import Turn

# A process that only steps environments does not pay for importing these.
_LAZY = {
    "App": "apps.in_process",
    "BlockingChat": "agents",
    "Chat": "agents",
    "Lane": "apps.in_process",
    "Run": "runs.run",
    "aevaluate": "runs.runner",
    "aevaluate_all": "runs.several",
    "audit_suite": "audit",
    "compare_all": "report",
    "evaluate": "runs.runner",
    "evaluate_all": "runs.several",
    "load_run": "runs.run",
    "regrade": "runs.regrades",
}

if TYPE_CHECKING:
    from .agents import BlockingChat, Chat
    from .apps.in_process import App, Lane
    from .audit import audit_suite
    from .report import compare_all
    from .runs.regrades import regrade
    from .runs.run import Run, load_run
    from .runs.runner import aevaluate, evaluate
    from .runs.several import aevaluate_all, evaluate_all
else:

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_LAZY[name]}", __name__), name)


__all__ = [
    "AgentEnv",
    "App",
    "BlockingChat",
    "Change",
    "Chat",
    "Document",
    "Domain",
    "InputError",
    "Invocation",
    "Judge",
    "Lane",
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
    "aevaluate_all",
    "audit_suite",
    "compare_all",
    "evaluate",
    "evaluate_all",
    "load_run",
    "load_suite",
    "make",
    "now",
    "regrade",
]

register_domains()
