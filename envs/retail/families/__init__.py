"""The kinds of request that retail's tasks are made of."""

from functools import partial

from ...generating.freezing import write_suite
from .case import generator

# Importing adds the families, and their order decides which tasks a seed gives.
from . import account, pending, delivered  # isort: skip

write = partial(write_suite, generator)
training = generator.training

__all__ = ["account", "delivered", "generator", "pending", "training", "write"]
