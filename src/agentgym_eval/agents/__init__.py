"""An agent is one function that is handed a chat."""

from .chat import BlockingChat, Chat
from .choose import Agent, AgentLike, choose_agent
from .play import play

__all__ = ["Agent", "AgentLike", "BlockingChat", "Chat", "choose_agent", "play"]
