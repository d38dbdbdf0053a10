"""What a user is given when it is their turn, and how they end a conversation."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..core.message import Json, Message, view
from ..core.scenario import Scenario
from ..core.trial import Request, Stop
from ..models import to_chat
from .personas import Persona

GREETING = Message("user", "Hello! What can I do for you?")
STOP = "###STOP###"
TRANSFER = "###TRANSFER###"
_ENDINGS = {
    STOP: Stop.USER_STOP,
    TRANSFER: Stop.USER_TRANSFER,
    "###OUT-OF-SCOPE###": Stop.USER_OUT_OF_SCOPE,
}
_MARKER = re.compile("|".join(_ENDINGS))


@dataclass(frozen=True, slots=True)
class Turn:
    scenario: Scenario
    seed: int
    history: Sequence[Message]
    """The user's side: the agent's words have the role `user`, and the user's own the role `assistant`."""
    tools: Sequence[Json]
    record: Callable[[Request], None]
    persona: Persona
    objections: Sequence[str] = ()
    """Why the guard turned down the earlier tries at this turn."""

    @staticmethod
    def history_of(transcript: Sequence[Message]) -> list[Message]:
        return [GREETING, *view(transcript, "user")]

    @property
    def messages(self) -> list[Json]:
        """The history as Chat Completions messages."""
        return [to_chat(message) for message in self.history]


def read_ending(text: str) -> tuple[str, Stop | None]:
    """A user's words without the end marker, and the ending that it stands for."""
    marker = _MARKER.search(text)
    return (_MARKER.sub("", text).strip(), _ENDINGS[marker[0]]) if marker else (text, None)
