"""An episode's state, kept as its difference from a seed."""

from .compare import differences
from .objects import ObjectWorld
from .seed import Fill, Seed
from .world import SqlWorld, Start, World

__all__ = ["Fill", "ObjectWorld", "Seed", "SqlWorld", "Start", "World", "differences"]
