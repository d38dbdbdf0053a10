"""An agent is one function that is handed a chat."""

from .agent import Agent, AgentLike, choose_agent
from .chat import BlockingChat, Chat
from .driver import run_trial

__all__ = ["Agent", "AgentLike", "BlockingChat", "Chat", "choose_agent", "run_trial"]
