"""Make a task of a conversation that went wrong, without its personal details."""

from .finding import find
from .task import Draft, draft_task

__all__ = ["Draft", "draft_task", "find"]
