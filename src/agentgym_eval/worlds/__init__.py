"""An episode's state, kept as its difference from a seed."""

from .diff import differences
from .objects import ObjectWorld
from .sqlite.connection import bounded
from .sqlite.seed import Fill, Seed
from .sqlite.world import SqlWorld, Start, World

__all__ = ["Fill", "ObjectWorld", "Seed", "SqlWorld", "Start", "World", "bounded", "differences"]
