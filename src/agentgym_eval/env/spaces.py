"""Spaces of conversations and of replies. Gymnasium's `Text` would reject ordinary sentences."""

from collections.abc import Sequence
from typing import Any

from gymnasium import Space

from ..core.errors import InputError
from ..core.message import Json
from ..models import read_action

_SENTENCES = ["Could you tell me more?", "Let me look into that.", "Is there anything else?"]


class ConversationSpace(Space[list[Json]]):
    """Lists of Chat Completions messages."""

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def sample(self, mask: Any = None, probability: Any = None) -> list[Json]:
        return [{"role": "user", "content": str(self.np_random.choice(_SENTENCES))}]

    def contains(self, x: Any) -> bool:
        roles = ("system", "user", "assistant", "tool")
        return isinstance(x, list) and all(isinstance(m, dict) and m.get("role") in roles for m in x)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ConversationSpace)

    def __repr__(self) -> str:
        return "ConversationSpace()"


class ReplySpace(Space[Any]):
    """Text, a tool call or an assistant message. A call that cannot work is an action too, and gets an error."""

    def __init__(self, tools: Sequence[str]) -> None:
        super().__init__()
        self.tools = tuple(tools)

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def sample(self, mask: Any = None, probability: Any = None) -> str | Json:
        options: list[str | Json] = [*_SENTENCES, *({"name": name, "arguments": {}} for name in self.tools)]
        return options[self.np_random.integers(len(options))]

    def contains(self, x: Any) -> bool:
        try:
            read_action(x)
        except InputError:
            return False
        return True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ReplySpace) and other.tools == self.tools

    def __repr__(self) -> str:
        return f"ReplySpace({len(self.tools)} tools)"
