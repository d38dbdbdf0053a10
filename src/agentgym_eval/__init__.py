"""Find out whether a tool-using agent works, every time, and train it until it does."""

from .agents import BlockingChat, Chat
from .core.documents import Document
from .core.errors import InputError, ToolError, Unscored
from .core.trial import Score, Trial
from .domain import Domain
from .env import AgentEnv, make
from .env import register_domains as _register_domains
from .models import Model
from .report import Run
from .runner import aevaluate, evaluate
from .suites import Suite, load_suite
from .task import Task
from .users import Turn

__all__ = [
    "AgentEnv",
    "BlockingChat",
    "Chat",
    "Document",
    "Domain",
    "InputError",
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
    "evaluate",
    "load_suite",
    "make",
]

_register_domains()
