"""Read files of spans or chat logs as conversations.

`files` finds the records, and `spans` and `logs` keep what we need of each. `conversation` then
puts one conversation's spans together: `messages` reads the words in each span, `turns` drops the
ones that repeat, and `results` finds the result of each call.
"""

from ...runs.conversations import NO_RESULT, Conversation
from .files import Traces

__all__ = ["NO_RESULT", "Conversation", "Traces"]
