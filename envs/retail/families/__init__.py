"""The kinds of request that retail's tasks are made of."""

from functools import partial

from ...freezing import write_suite
from . import account, delivered, pending
from .case import generator

write = partial(write_suite, generator)
training = generator.training

__all__ = ["account", "delivered", "generator", "pending", "training", "write"]
