"""Simulated users.

Each is a function of the conversation so far, so an episode can be forked or pickled with its user.
"""

from .personas import Casting, Persona, read_personas
from .turn import Reply, Turn, read_ending
from .user import DEFAULT_MODELS, PROMPTS, Pins, User, UserLike, choose_user, read_prompt

__all__ = [
    "DEFAULT_MODELS",
    "PROMPTS",
    "Casting",
    "Persona",
    "Pins",
    "Reply",
    "Turn",
    "User",
    "UserLike",
    "choose_user",
    "read_ending",
    "read_personas",
    "read_prompt",
]
