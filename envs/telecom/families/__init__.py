"""The kinds of request that telecom's tasks are made of."""

from . import account, repairs
from .case import generator

__all__ = ["account", "generator", "repairs"]
