"""Find each turn of a conversation once, though every model call may repeat the earlier ones."""

from typing import Any, NamedTuple

import orjson

from ...message import Call
from ...models.reading import MALFORMED
from .messages import ECHO, HistoryReader, LoggedCall, LoggedTurn, NoContent, read_turns
from .spans import AGENT, SpanRecord

TimedTurn = tuple[int, LoggedTurn]
"""The time at which a turn was first seen, and the turn."""


class _ModelCall(NamedTuple):
    """A span with its instructions, its input and its output read."""

    span: SpanRecord
    system: Any
    heard: list[LoggedTurn]
    said: list[LoggedTurn]


class _CallIds:
    """Gives a call its first id back, where a framework replays it under another.

    Only a reply's call that no history has shown yet can be renamed, and only by a history that
    lacks its id. So a second call with the same arguments stays a second call.
    """

    def __init__(self) -> None:
        self.awaited: list[LoggedCall] = []
        self._first: dict[str, str] = {}  # the first id of each id that a history has shown
        self._any_renamed = False

    def restored(self, heard: list[LoggedTurn]) -> list[LoggedTurn]:
        new = [call for turn in heard for call in turn.calls if call.id not in self._first]
        if self.awaited:
            shown = {call.id for turn in heard for call in turn.calls}
            self._first |= {call.id: call.id for call in self.awaited if call.id in shown}
            self.awaited = [call for call in self.awaited if call.id not in shown]
        for call in new:
            if call.id and call.id not in self._first:
                self._first[call.id] = self._take_original(call)
        return [self._renamed(turn) for turn in heard] if self._any_renamed else heard

    def _take_original(self, call: LoggedCall) -> str:
        for original in self.awaited:
            if is_same_request(original, call):
                self.awaited.remove(original)
                self._any_renamed = True
                return original.id
        return call.id

    def _renamed(self, turn: LoggedTurn) -> LoggedTurn:
        first = self._first.get
        calls = tuple(call._replace(id=first(call.id, call.id)) for call in turn.calls)
        return turn._replace(calls=calls, call_id=first(turn.call_id, turn.call_id))


def is_same_request(one: LoggedCall, other: LoggedCall) -> bool:
    """Whether two calls name the same tool and arguments, however those are spelt."""
    if one.name != other.name:
        return False
    return Call.of("", one.arguments).arguments == Call.of("", other.arguments).arguments


def distinct_turns(spans: list[SpanRecord]) -> tuple[str, list[TimedTurn]]:
    """The instructions and the turns, from the calls to a model in their order."""
    instructions = ""
    turns: list[TimedTurn] = []
    replies: list[object] = []  # the identity of each of the agent's turns so far
    opening = None
    unanswered: list[LoggedTurn] = []  # the previous input, if it had no output
    ids = _CallIds()
    for span, system, heard, said in _without_side_jobs(_read_calls(spans)):
        heard = ids.restored(heard)
        ids.awaited += [call for turn in said for call in turn.calls if call.id]
        if system and not instructions:
            instructions = system
            if span.instructions:
                instructions = _instructions_text(system)
        first = next((turn for turn in heard if turn.role != "system"), None)
        known = _count_known(heard, replies, same_opening=first == opening)
        if known < len(unanswered) < len(heard) and heard[: len(unanswered)] == unanswered:
            known = len(unanswered)  # a log that was saved again each time it grew
        if replies and len(heard) > 1 and heard[-2].role == ECHO:
            known = max(known, len(heard) - 1)  # the echo may stand in place of the reply
        opening = opening or first
        unanswered = [] if said else heard
        said_at = span.end if span.kind == AGENT else span.start
        for time, new in [(span.start, heard[known:]), (said_at, said)]:
            for turn in new:
                if turn.role not in ("system", ECHO):
                    turns.append((time, turn))
                if turn.role == "assistant":
                    replies.append(_identity(turn))
    return instructions, turns


def _read_calls(spans: list[SpanRecord]) -> list[_ModelCall]:
    history = HistoryReader()
    calls = []
    for span in spans:
        if span.error is not None and not span.said and span is not spans[-1]:
            continue  # it failed, and was retried
        if span.heard is None or (span.said is None and span.error is None):
            raise NoContent
        heard = history.read(span.heard)
        system = span.instructions or ""
        if not system and heard and heard[0].role == "system":
            system = heard[0].text
        calls.append(_ModelCall(span, system, heard, read_turns(span.said)))
    return calls


def _without_side_jobs(calls: list[_ModelCall]) -> list[_ModelCall]:
    """Leave out the model calls for side jobs, such as writing a title or running a guardrail.

    A side job has instructions of its own, under which no call has a history or uses a tool.
    """
    main_instructions = [
        call.system for call in calls if len(call.heard) > 2 or any(t.calls for t in call.said)
    ]
    if not main_instructions:
        return calls
    return [call for call in calls if not call.said or call.system in main_instructions]


def _identity(turn: LoggedTurn) -> object:
    """What to compare turns by. Frameworks respell arguments and white space, so those are out."""
    return (turn.text or "").strip(), [(call.id, call.name) for call in turn.calls]


def _count_known(heard: list[LoggedTurn], replies: list[object], same_opening: bool) -> int:
    """How many turns at the start of a model's input are in the transcript already."""
    places = [place for place, turn in enumerate(heard) if turn.role == "assistant"]
    if not places or not replies:
        return 0
    # Look for the latest reply. An agent in a loop says the same thing many times, so try first
    # where a complete history would have it, and only then search from the end.
    expected = places[len(replies) - 1 : len(replies)]
    for place in expected + places[::-1]:
        if _identity(heard[place]) == replies[-1]:
            return place + 1
    if same_opening or any(_identity(heard[place]) in replies for place in places):
        return places[-1] + 1  # it is the same history, but the application rewrote it
    return 0


def _instructions_text(recorded: Any) -> str:
    try:
        parts = recorded
        if isinstance(recorded, str):
            parts = orjson.loads(recorded)
        return "\n".join(part.get("content", "") for part in parts)
    except MALFORMED:
        return str(recorded)  # some instrumentors give plain text
