"""Each turn of a conversation once, though a model's input may repeat any part of what came before."""

import re
from collections import defaultdict, deque
from itertools import islice
from typing import Any, NamedTuple

import orjson

from ...message import Call, Message, Party
from .messages import HIDDEN, History, NoContent, Turn, as_text, read_turns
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


NO_RESULT = "(no result was recorded)"

_READS_AS_ERROR = re.compile(
    r'\s*(?:error\b|\{\s*"error"\s*:\s*(?!\s|null|false|0|""|\[\]|\{\}))', re.IGNORECASE
)
_SIDE_BY_SIDE = 32

_Answered = tuple[int, Turn, list[Turn | None]]
"""A turn's time, the turn, and for each of its calls the result that the model saw."""
_Step = tuple[int, list[Message]]


def with_results(turns: list[Timed], tools: list[Span]) -> tuple[Message, ...]:
    spoken = _answered(turns)
    ids = {call.id for _, turn, _ in spoken for call in turn.calls}
    ran = defaultdict[tuple[str, str], deque[Span]](deque)
    for tool in tools:
        ran[tool.name, tool.call_id if tool.call_id in ids else ""].append(tool)
    steps: list[_Step] = []
    for position, (time, turn, results) in enumerate(spoken, 1):
        calls = (
            tuple([Call.of(name, arguments, id) for id, name, arguments in turn.calls])
            if results
            else ()
        )
        step = [Message("user" if turn.role == "user" else "assistant", turn.text or "", calls)]
        for index, call in enumerate(calls):
            span = _take(ran.get((call.name, call.id)) or ran.get((call.name, "")), call)
            step.append(_result(call, results[index], span, step[0].party))
            if step[-1].text == NO_RESULT and position < len(spoken):
                raise NoContent(f"the result of {call.name} was not recorded")
        steps.append((time, step))
    return _merged(steps, [span for queue in ran.values() for span in queue])


def unasked(span: Span) -> list[Message]:
    """A call that no model's message shows, and its result."""
    call = Call.of(span.name, span.heard or "", str(span.call_id))
    return [Message("assistant", calls=(call,)), _result(call, None, span, "agent")]


def _answered(turns: list[Timed]) -> list[_Answered]:
    """A result answers the waiting call of its id, or else the first that waits."""
    spoken: list[_Answered] = []
    waiting: list[tuple[str, list[Turn | None], int]] = []
    previous = ""
    for time, turn in turns:
        if turn.role != "tool":
            results: list[Turn | None] = [None] * len(turn.calls)
            spoken.append((time, turn, results))
            if turn.role != previous:
                waiting.clear()
            for index, call in enumerate(turn.calls):
                waiting.append((call.id, results, index))
        elif waiting:
            _, results, index = waiting.pop(
                next((i for i, (id, _, _) in enumerate(waiting) if id == turn.call_id), 0)
            )
            results[index] = turn
        previous = turn.role
    return spoken


def _take(queue: deque[Span] | None, call: Call) -> Span | None:
    """Spans without ids go by their arguments, since calls side by side may start in any order."""
    if not queue:
        return None
    if len(queue) > 1 and queue[0].heard != call.json:
        for index, span in enumerate(islice(queue, _SIDE_BY_SIDE)):
            if Call.of(call.name, span.heard or "").arguments == call.arguments:
                del queue[index]
                return span
    return queue.popleft()


def _merged(steps: list[_Step], own_calls: list[Span]) -> tuple[Message, ...]:
    """Calls that the application made by itself go before the agent's next message."""
    left = deque(sorted(own_calls, key=lambda span: span.start))
    if any(span.heard in (None, HIDDEN) and span.said in (None, HIDDEN) for span in left) or (
        left and not steps
    ):
        raise NoContent
    messages: list[Message] = []
    for time, step in steps:
        while left and left[0].start < time and step[0].role == "assistant":
            messages += unasked(left.popleft())
        messages += step
    return (*messages, *(message for span in left for message in unasked(span)))


def _result(call: Call, seen: Turn | None, span: Span | None, caller: Party) -> Message:
    if not (seen or span):
        return Message("tool", NO_RESULT, call_id=call.id, caller=caller, ok=False)
    text = seen.text if seen else None
    if text is None and span:
        text = as_text(span.error if span.said is None else span.said)
    text = text or ""  # it ran, and returned nothing
    ok = not (span and span.error is not None) and not (seen and seen.failed)
    if span and span.result_type:  # our own export, which leaves nothing to guess
        is_json = span.result_type == "json"
    else:
        ok, is_json = ok and not _READS_AS_ERROR.match(text), _is_json(text)
    return Message("tool", text, call_id=call.id, caller=caller, ok=ok, is_json=is_json)


def _is_json(text: str) -> bool:
    try:
        return text.startswith(("{", "[", '"')) and orjson.loads(text) is not None
    except orjson.JSONDecodeError:
        return False
