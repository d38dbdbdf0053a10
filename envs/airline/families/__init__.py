"""The kinds of request that airline's tasks are made of."""

from . import booking, cancelling, changing, service
from .case import generator

__all__ = ["booking", "cancelling", "changing", "generator", "service"]
