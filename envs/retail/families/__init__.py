"""The kinds of request that retail's tasks are made of."""

from .case import generator

# Importing adds the families, and their order decides which tasks a seed gives.
from . import account, pending, delivered, tangled, held_out  # isort: skip


__all__ = ["account", "delivered", "generator", "held_out", "pending", "tangled"]
