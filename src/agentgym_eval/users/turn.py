"""What a user is given when it is their turn, and how they end a conversation."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..message import Json, Message, view
from ..models import to_chat
from ..protocol import Protocol
from ..scenario import Scenario
from ..text.user_speech import sounds_fed_up, sounds_satisfied
from ..trial import Act, Request, Stop
from .personas import Persona

GREETING = Message("user", "Hello! What can I do for you?")
"""The agent's first line as the user sees it, so with the role `user`. No transcript holds it."""
STOP = Stop.USER_STOP.marker
TRANSFER = Stop.USER_TRANSFER.marker
_ENDINGS = {stop.marker: stop for stop in Stop if stop.marker}
_MARKER = re.compile("|".join(_ENDINGS))


@dataclass(frozen=True, slots=True)
class Turn:
    """Everything that a user may go by when writing their next message."""

    scenario: Scenario
    seed: int
    history: Sequence[Message]
    """The conversation from the user's side.

    The agent's words have the role `user`, and the user's own have the role `assistant`.
    """
    tools: Sequence[Json]
    record: Callable[[Request], None]
    persona: Persona
    objections: Sequence[str] = ()
    """Why the guard turned down the earlier tries at this turn."""
    acts: Sequence[Act] = ()
    """What the user recorded of their earlier turns."""
    protocol: Protocol | None = None

    @staticmethod
    def history_of(transcript: Sequence[Message]) -> list[Message]:
        return [GREETING, *view(transcript, "user")]

    @property
    def messages(self) -> list[Json]:
        """The history as Chat Completions messages."""
        return [to_chat(message) for message in self.history]


class Reply(NamedTuple):
    """A user's message, with what they do by it."""

    message: Message
    acts: Sequence[Act] = ()


def read_ending(text: str) -> tuple[str, Stop | None]:
    """A user's words without the end marker, and the ending that it stands for."""
    marker = _MARKER.search(text)
    if not marker:
        return text, None
    return _MARKER.sub("", text).strip(), _ENDINGS[marker[0]]


def gives_up(words: str, insists: bool) -> bool:
    """Whether a user who leaves with a request unmade has given up, rather than forgotten it.

    A user `insists` if they were reminded of the request and leave all the same.
    """
    return sounds_fed_up(words) or (insists and not sounds_satisfied(words))
