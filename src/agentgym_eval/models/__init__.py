"""Models behind three wire formats, converted to one message type at the edge."""

from .chat import read_action, to_chat
from .failures import is_outage, is_overflow
from .model import Model, ModelLike

__all__ = ["Model", "ModelLike", "is_outage", "is_overflow", "read_action", "to_chat"]
