"""From files of spans or chat logs to conversations.

`files` finds the records, and `spans` and `logs` keep what we need of each. `conversation` puts one conversation's
spans together: `messages` reads each span's words, `turns` drops what repeats, and `results` answers each call.
"""

from .conversation import Conversation
from .files import Traces
from .turns import NO_RESULT

__all__ = ["NO_RESULT", "Conversation", "Traces"]
