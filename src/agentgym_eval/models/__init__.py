"""Models and their three wire formats, which are converted to and from `Message` here.

`chat`, `responses` and `messages` each write and parse one format. `reading` finds out which
format an agent's action or a log is in, and uses those parsers.
"""

from .chat import to_chat
from .failures import counts_room_for_reply, is_outage, is_overflow
from .model import Model, ModelLike
from .providers import PREFIXES
from .reading import read_action, read_log

__all__ = [
    "PREFIXES",
    "Model",
    "ModelLike",
    "counts_room_for_reply",
    "is_outage",
    "is_overflow",
    "read_action",
    "read_log",
    "to_chat",
]
