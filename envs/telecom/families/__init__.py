"""The kinds of request that telecom's tasks are made of."""

from .case import generator

# Importing adds the families, and their order decides which tasks a seed gives.
from . import account, repairs, tangled, held_out  # isort: skip

__all__ = ["account", "generator", "held_out", "repairs", "tangled"]
