"""An airline: search flights, and book, change or cancel reservations."""

from ..common import calculate, transfer_to_human_agents
from . import bookings, lookups
from .domain import airline

airline.tool(calculate)
airline.tool(transfer_to_human_agents, hands_over=True)

__all__ = ["airline", "bookings", "lookups"]
