"""What a user is given when it is their turn, and how they end a conversation."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..message import Json, Message, view
from ..models import to_chat
from ..scenario import Scenario
from ..trial import Request, Stop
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


_GIVES_UP = re.compile(
    r"\b(?:giv(?:e|ing) up|useless|hopeless|pointless|forget (?:it|this)|waste of|wasting my|had enough|fed up|"
    r"no (?:help|use)|unhelpful|not help(?:ing|ful)|getting nowhere|elsewhere|for nothing)\b",
    re.IGNORECASE,
)
_CONTENT = re.compile(
    r"\b(?:thanks?|great|perfect|wonderful|that(?:'|\u2019| i)s (?:all|everything))\b",
    re.IGNORECASE,
)


def gives_up(words: str, insists: bool) -> bool:
    """For a user who leaves with a request unmade. One who `insists` was reminded of it, and leaves all the same."""
    return bool(_GIVES_UP.search(words)) or (insists and not _CONTENT.search(words))
