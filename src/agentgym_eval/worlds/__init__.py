"""An episode's state, kept as its difference from a seed."""

from .base import QueryResult, SqlCapable, Start, World, WorldSource, WorldSpec
from .checker import check_world

__all__ = [
    "QueryResult",
    "SqlCapable",
    "Start",
    "World",
    "WorldSource",
    "WorldSpec",
    "check_world",
]
