"""The `agentgym` command."""

from .main import main

__all__ = ["main"]
