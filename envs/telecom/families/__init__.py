"""The kinds of request that telecom's tasks are made of."""

from functools import partial

from ...generating.freezing import write_suite
from . import account, repairs
from .case import generator

write = partial(write_suite, generator)
training = generator.training

__all__ = ["account", "generator", "repairs", "training", "write"]
