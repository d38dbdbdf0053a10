"""The kinds of request that airline's tasks are made of."""

from functools import partial

from ...generating.freezing import write_suite
from . import booking, cancelling, changing, service
from .case import generator

write = partial(write_suite, generator)
training = generator.training

__all__ = ["booking", "cancelling", "changing", "generator", "service", "training", "write"]
