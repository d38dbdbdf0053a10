"""Each turn of a conversation once, though a model's input may repeat any part of what came before."""

from typing import Any, NamedTuple

import orjson

from .messages import History, NoContent, Turn, read_turns
from .spans import AGENT, MALFORMED, Span

Timed = tuple[int, Turn]
"""With the time at which it was first seen."""


class _Request(NamedTuple):
    span: Span
    system: Any
    heard: list[Turn]
    said: list[Turn]


def distinct_turns(spans: list[Span]) -> tuple[str, list[Timed]]:
    """The instructions and the turns, from the calls to a model in their order."""
    turns: list[Timed] = []
    replies: list[object] = []
    opening, unanswered, instructions = None, list[Turn](), ""
    for span, system, heard, said in _without_side_jobs(_requests(spans)):
        if system and not instructions:
            instructions = _instructions(system) if span.instructions else system
        first = next((turn for turn in heard if turn.role != "system"), None)
        known = _known(heard, replies, same_opening=first == opening)
        if known < len(unanswered) < len(heard) and heard[: len(unanswered)] == unanswered:
            known = len(unanswered)  # a log, saved as it grew
        opening, unanswered = opening or first, [] if said else heard
        said_at = span.end if span.kind == AGENT else span.start
        for time, new in [(span.start, heard[known:]), (said_at, said)]:
            for turn in new:
                if turn.role != "system":
                    turns.append((time, turn))
                if turn.role == "assistant":
                    replies.append(_identity(turn))
    return instructions, turns


def _requests(spans: list[Span]) -> list[_Request]:
    history, requests = History(), []
    for span in spans:
        if span.error is not None and not span.said and span is not spans[-1]:
            continue  # it was tried again
        if span.heard is None or (span.said is None and span.error is None):
            raise NoContent
        heard = history.read(span.heard)
        system = span.instructions or (heard[0].text if heard and heard[0].role == "system" else "")
        requests.append(_Request(span, system, heard, read_turns(span.said)))
    return requests


def _without_side_jobs(requests: list[_Request]) -> list[_Request]:
    """A job such as a title or a guardrail has instructions under which nothing has a history or calls a tool."""
    main = [r.system for r in requests if len(r.heard) > 2 or any(turn.calls for turn in r.said)]
    return [r for r in requests if not main or not r.said or r.system in main]


def _identity(turn: Turn) -> object:
    """Frameworks spell the same arguments and white space in several ways."""
    return (turn.text or "").strip(), [(call.id, call.name) for call in turn.calls]


def _known(heard: list[Turn], replies: list[object], same_opening: bool) -> int:
    """How much of a model's input is in the transcript already."""
    places = [place for place, turn in enumerate(heard) if turn.role == "assistant"]
    if not places or not replies:
        return 0
    # By count first, as an agent in a loop says the same thing many times.
    for place in places[len(replies) - 1 : len(replies)] + places[::-1]:
        if _identity(heard[place]) == replies[-1]:
            return place + 1
    rewritten = same_opening or any(_identity(heard[place]) in replies for place in places)
    return places[-1] + 1 if rewritten else 0


def _instructions(recorded: Any) -> str:
    try:
        parts = orjson.loads(recorded) if isinstance(recorded, str) else recorded
        return "\n".join(part.get("content", "") for part in parts)
    except MALFORMED:
        return str(recorded)  # some emitters give plain text
