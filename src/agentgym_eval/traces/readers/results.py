"""Find the result of each call, in the model's later input or in the span of the tool."""

import re
from collections import defaultdict, deque
from itertools import islice

import orjson

from ...message import STARTS_AS_ERROR, Call, Message, Party, reports_failure
from ...runs.conversations import NO_RESULT
from .messages import HIDDEN, LoggedCall, LoggedTurn, NoContent, as_text
from .spans import SpanRecord
from .turns import TimedTurn, is_same_request

# What frameworks record of a call that stopped to wait for a person.
_PAUSED = re.compile(
    r"GraphInterrupt|\bInterrupt\(|ApprovalRequired|CallDeferred|call requires confirmation"
)
_MAX_PARALLEL_CALLS = 32

_Results = list[LoggedTurn | None]
"""For each call of a turn, the result that the model saw."""
_Step = tuple[int, list[Message]]
"""A time, and a message followed by the results of its calls."""


def with_results(turns: list[TimedTurn], tools: list[SpanRecord]) -> tuple[Message, ...]:
    """The transcript, in which each message is followed by one result for each of its calls."""
    spoken = _pair_with_results(_without_resumed(turns))
    if not tools and _has_stray_result(turns):
        raise NoContent("a result was recorded without its call")
    tools = _without_paused(tools)
    call_ids = {call.id for _, turn, _ in spoken for call in turn.calls}
    # The tools' spans by name and call id. The id is "" for those that match no call's.
    unused = defaultdict[tuple[str, str], deque[SpanRecord]](deque)
    for tool in tools:
        call_id = tool.call_id if tool.call_id in call_ids else ""
        unused[tool.name, call_id].append(tool)

    steps: list[_Step] = []
    for position, (time, turn, results) in enumerate(spoken, 1):
        calls: tuple[Call, ...] = ()
        if turn.calls:
            calls = tuple([Call.of(name, arguments, id) for id, name, arguments in turn.calls])
        message = Message("user" if turn.role == "user" else "assistant", turn.text or "", calls)
        step = [message]
        for index, call in enumerate(calls):
            candidates = unused.get((call.name, call.id)) or unused.get((call.name, ""))
            result = _result(call, results[index], _take_span(candidates, call), message.party)
            if result.text == NO_RESULT and position < len(spoken):
                raise NoContent(f"the result of {call.name} was not recorded")
            step.append(result)
        steps.append((time, step))
    return _with_own_calls(steps, [span for spans in unused.values() for span in spans])


def call_and_result(span: SpanRecord) -> list[Message]:
    """The two messages for a tool's span whose call is in no message of a model."""
    call = Call.of(span.name, span.heard or "", str(span.call_id))
    return [Message("assistant", calls=(call,)), _result(call, None, span, "agent")]


def _has_stray_result(turns: list[TimedTurn]) -> bool:
    """Whether a result comes before any call, which shows that a call was made out of sight."""
    for _, turn in turns:
        if turn.calls:
            return False
        if turn.role == "tool":
            return True
    return False


def _without_paused(tools: list[SpanRecord]) -> list[SpanRecord]:
    """Leave out the span of a call that stopped to wait, if a later span took that call up again.

    A span that ran to a result is always kept, so a call that ran twice counts twice.
    """
    kept = []
    for position, span in enumerate(tools):
        is_silent = bool(span.call_id) and span.said is None and span.error is None
        if is_silent:
            resumed = any(
                later.call_id == span.call_id and later.said is not None and _repeats(span, later)
                for later in tools[position + 1 :]
            )
        elif _PAUSED.search(span.error or "") or _is_pause(as_text(span.said) or ""):
            resumed = any(_repeats(span, later) for later in tools[position + 1 :])
        else:
            resumed = False
        if not resumed:
            kept.append(span)
    return kept


def _repeats(span: SpanRecord, later: SpanRecord) -> bool:
    return is_same_request(
        LoggedCall("", span.name, span.heard or ""), LoggedCall("", later.name, later.heard or "")
    )


def _without_resumed(turns: list[TimedTurn]) -> list[TimedTurn]:
    """Leave out a turn whose calls are logged again, ids and all, before any has a result."""
    kept: list[TimedTurn] = []
    waiting = None  # the place of the latest turn with calls, until a result comes
    for time, turn in turns:
        if turn.role == "tool":
            waiting = None
        elif turn.calls:
            has_ids = all(call.id for call in turn.calls)
            if waiting is not None and has_ids and kept[waiting][1] == turn:
                del kept[waiting]
            waiting = len(kept)
        kept.append((time, turn))
    return kept


def _pair_with_results(turns: list[TimedTurn]) -> list[tuple[int, LoggedTurn, _Results]]:
    """The turns of the agent and the user, each with its time and its calls' results.

    A result answers the waiting call that has its id, or else the first call that is waiting.
    """
    spoken = []
    waiting: list[tuple[str, _Results, int]] = []  # a call's id, and where its result goes
    paused: dict[str, tuple[_Results, int]] = {}  # calls whose result only said to wait
    previous_role = ""
    for time, turn in turns:
        if turn.role != "tool":
            results: _Results = [None] * len(turn.calls)
            spoken.append((time, turn, results))
            if turn.role != previous_role:
                waiting.clear()
            for index, call in enumerate(turn.calls):
                waiting.append((call.id, results, index))
                paused.pop(call.id, None)
        elif turn.call_id in paused:
            results, index = paused.pop(turn.call_id)
            results[index] = turn
        elif waiting:
            answered = 0
            for place, (call_id, _, _) in enumerate(waiting):
                if call_id == turn.call_id:
                    answered = place
                    break
            _, results, index = waiting.pop(answered)
            results[index] = turn
            if turn.call_id and _is_pause(turn.text or ""):
                paused[turn.call_id] = results, index
        previous_role = turn.role
    return spoken


def _take_span(spans: deque[SpanRecord] | None, call: Call) -> SpanRecord | None:
    """Remove and return the span of a call.

    Spans without ids are matched by their arguments, since parallel calls start in any order.
    """
    if not spans:
        return None
    if len(spans) > 1 and spans[0].heard != call.json:
        for index, span in enumerate(islice(spans, _MAX_PARALLEL_CALLS)):
            if Call.of(call.name, span.heard or "").arguments == call.arguments:
                del spans[index]
                return span
    return spans.popleft()


def _with_own_calls(steps: list[_Step], own_calls: list[SpanRecord]) -> tuple[Message, ...]:
    """Put each call that the application made by itself before the agent's next message."""
    if own_calls and not steps:
        raise NoContent
    if any(span.heard in (None, HIDDEN) and span.said in (None, HIDDEN) for span in own_calls):
        raise NoContent
    remaining = deque(sorted(own_calls, key=lambda span: span.start))
    messages: list[Message] = []
    for time, step in steps:
        while remaining and remaining[0].start < time and step[0].role == "assistant":
            messages += call_and_result(remaining.popleft())
        messages += step
    for span in remaining:
        messages += call_and_result(span)
    return tuple(messages)


def _result(call: Call, seen: LoggedTurn | None, span: SpanRecord | None, caller: Party) -> Message:
    """A call's result, from what the model saw of it and from the tool's span."""
    if not (seen or span):
        return Message("tool", NO_RESULT, call_id=call.id, caller=caller, ok=False)
    text = None
    ok = True
    if seen:
        text = seen.text
        ok = not seen.failed
    if span:
        if text is None:
            text = as_text(span.error if span.said is None else span.said)
        if span.error is not None:
            ok = False
    text = text or ""  # it ran, and returned nothing
    if span and span.result_type:  # our own export, which leaves nothing to guess
        is_json = span.result_type == "json"
    else:
        ok = ok and not reports_failure(text)
        is_json = _is_json(text)
    return Message("tool", text, call_id=call.id, caller=caller, ok=ok, is_json=is_json)


def _is_pause(text: str) -> bool:
    return bool(STARTS_AS_ERROR.match(text) and _PAUSED.search(text))


def _is_json(text: str) -> bool:
    try:
        return text.startswith(("{", "[", '"')) and orjson.loads(text) is not None
    except orjson.JSONDecodeError:
        return False
