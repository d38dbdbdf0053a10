"""Each call with its result right behind it: the text that the model saw, and the status of the tool's span."""

import re
from collections import defaultdict, deque
from itertools import islice

import orjson

from ...core.message import Call, Message, Party
from .messages import HIDDEN, NoContent, Turn, as_text
from .spans import Span
from .turns import Timed

NO_RESULT = "(no result was recorded)"

_READS_AS_ERROR = re.compile(r'\s*(?:error\b|\{\s*"error"\s*:\s*(?!\s|null|false|0|""|\[\]|\{\}))', re.IGNORECASE)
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
        calls = tuple([Call.of(name, arguments, id) for id, name, arguments in turn.calls]) if results else ()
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
            _, results, index = waiting.pop(next((i for i, (id, _, _) in enumerate(waiting) if id == turn.call_id), 0))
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
    if any(span.heard in (None, HIDDEN) and span.said in (None, HIDDEN) for span in left) or (left and not steps):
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
