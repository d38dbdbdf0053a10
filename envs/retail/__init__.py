"""An online shop: look up customers and orders, and cancel, change, return or exchange them."""

from ..common import calculate, transfer_to_human_agents
from . import lookups, orders
from .domain import retail

retail.tool(calculate)
retail.tool(transfer_to_human_agents, hands_over=True)

__all__ = ["lookups", "orders", "retail"]
