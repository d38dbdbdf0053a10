"""The kinds of request that airline's tasks are made of."""

from .case import generator

# Importing adds the families, and their order decides which tasks a seed gives.
from . import booking, cancelling, changing, service, tangled, held_out  # isort: skip

__all__ = ["booking", "cancelling", "changing", "generator", "held_out", "service", "tangled"]
