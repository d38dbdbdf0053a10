"""Find each turn of a conversation once, though every model call may repeat the earlier ones."""

from typing import Any, NamedTuple

import orjson

from ...models.reading import MALFORMED
from .messages import HistoryReader, LoggedTurn, NoContent, read_turns
from .spans import AGENT, SpanRecord

TimedTurn = tuple[int, LoggedTurn]
"""The time at which a turn was first seen, and the turn."""


class _ModelCall(NamedTuple):
    """A span with its instructions, its input and its output read."""

    span: SpanRecord
    system: Any
    heard: list[LoggedTurn]
    said: list[LoggedTurn]


def distinct_turns(spans: list[SpanRecord]) -> tuple[str, list[TimedTurn]]:
    """The instructions and the turns, from the calls to a model in their order."""
    instructions = ""
    turns: list[TimedTurn] = []
    replies: list[object] = []  # the identity of each of the agent's turns so far
    opening = None
    unanswered: list[LoggedTurn] = []  # the previous input, if it had no output
    for span, system, heard, said in _without_side_jobs(_read_calls(spans)):
        if system and not instructions:
            instructions = system
            if span.instructions:
                instructions = _instructions_text(system)
        first = next((turn for turn in heard if turn.role != "system"), None)
        known = _count_known(heard, replies, same_opening=first == opening)
        if known < len(unanswered) < len(heard) and heard[: len(unanswered)] == unanswered:
            known = len(unanswered)  # a log that was saved again each time it grew
        opening = opening or first
        unanswered = [] if said else heard
        said_at = span.end if span.kind == AGENT else span.start
        for time, new in [(span.start, heard[known:]), (said_at, said)]:
            for turn in new:
                if turn.role != "system":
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
