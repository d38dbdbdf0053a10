"""A mobile carrier. The agent's tools act on its records, and the customer's on their phone."""

from ..common import transfer_to_human_agents
from . import accounts, faults, screens, settings
from .assertions import holds, looked_up
from .domain import telecom

telecom.tool(transfer_to_human_agents, hands_over=True)

__all__ = ["accounts", "faults", "holds", "looked_up", "screens", "settings", "telecom"]
