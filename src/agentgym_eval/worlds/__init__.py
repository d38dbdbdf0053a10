"""An episode's state, kept as its difference from a seed."""

from .compare import differences
from .objects import ObjectWorld
from .scripts import bounded
from .seed import Fill, Seed
from .world import SqlWorld, Start, World

__all__ = ["Fill", "ObjectWorld", "Seed", "SqlWorld", "Start", "World", "bounded", "differences"]
