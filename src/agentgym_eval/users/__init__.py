"""Simulated users. Each is a function of the conversation so far, so episodes fork and pickle with them."""

from .choose import DEFAULT_MODELS, Pins, User, UserLike, choose_user
from .personas import Casting, Persona, read_personas
from .simulated import PROMPTS, read_prompt
from .turn import Turn, read_ending

__all__ = [
    "DEFAULT_MODELS",
    "PROMPTS",
    "Casting",
    "Persona",
    "Pins",
    "Turn",
    "User",
    "UserLike",
    "choose_user",
    "read_ending",
    "read_personas",
    "read_prompt",
]
