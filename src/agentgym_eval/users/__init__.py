"""Simulated users. Each is a function of the conversation so far, so episodes fork and pickle with them."""

from .choose import DEFAULT_MODELS, User, UserLike, choose_user
from .turn import Turn, read_ending

__all__ = ["DEFAULT_MODELS", "Turn", "User", "UserLike", "choose_user", "read_ending"]
