"""Put one conversation's spans together as a trial."""

import re
from collections import deque
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import orjson
from pydantic import TypeAdapter

from ..core.errors import clip
from ..core.message import Call, Json, Message, Party
from ..core.trial import Change, Request, Score, Stop, Trial
from .messages import HIDDEN, History, NoContent, Turn, as_text, read_turns
from .spans import AGENT, MODEL, OTHER, TOOL, Span, parsed

NO_CONTENT = "no message content was recorded"
NO_RESULT = "(no result was recorded)"
MALFORMED = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)

_READS_AS_ERROR = re.compile(r'\s*(?:error\b|\{\s*"error"\s*:\s*(?!\s|null|false|0|""|\[\]|\{\}))', re.IGNORECASE)
_CHANGES = TypeAdapter(tuple[Change, ...])

Timed = tuple[int, Turn]


@dataclass(frozen=True)
class Conversation:
    id: str
    trial: Trial
    """Not graded yet. Unless it was exported from a run, its `task` is the conversation's id."""
    started: datetime | None = None
    instructions: str = ""
    gap: str = ""
    """Why the record is not whole enough to be scored."""
    exported: bool = False
    """It is a trial of a run, and not production."""
    start_version: str | None = None
    """For an exported trial, the version of the world in which it began."""

    @property
    def pending(self) -> int:
        """How many calls were still out when the record ended. They stand in the trial as failed."""
        return sum(message.text == NO_RESULT for message in self.trial.messages)


def assemble(id: str, found: list[Span]) -> Conversation | None:
    """None if the spans hold no work of an agent."""
    by_id = {span.id: span for span in found}
    spans = sorted((span for span in by_id.values() if span.kind != OTHER), key=lambda span: span.start)
    if not spans:
        return None
    tools, models, agents, requests = list[Span](), list[Span](), list[Span](), list[Request]()
    for span in spans:
        outer = _enclosing(span, by_id)
        if outer and outer.kind == span.kind and (span.kind == MODEL or outer.name == span.name):
            continue  # two instrumentors saw one call
        if span.kind == TOOL:
            tools.append(span)
            continue
        if span.kind == MODEL and any(span.tokens):
            requests.append(Request("agent", span.name, "", *span.tokens))
        if not outer:  # a model inside a tool speaks to the agent, and not to the user
            (models if span.kind == MODEL else agents).append(span)
    if not requests:
        requests = [Request("agent", s.name, "", *s.tokens) for s in agents[:1] if any(s.tokens)]

    started = datetime.fromtimestamp(spans[0].start / 1e9, UTC) if spans[0].start > 0 else None
    try:
        instructions, turns = _transcript(models, agents)
        ours = next((orjson.loads(span.exported) for span in agents if span.exported), None)
        if ours:
            turns += [(spans[-1].start, turn) for turn in read_turns(ours["closing"])]
        messages = _with_results(turns, tools)
        if not any(message.role == "assistant" or message.text for message in messages):
            raise NoContent
        if ours:
            return Conversation(id, _exported(ours, messages, requests), started, instructions, "", True, ours["start"])
        broken = models[-1].error if models else None
        trial = Trial(
            id, 0, Stop.OUTAGE if broken else Stop.AGENT_STOP, messages, (), tuple(requests), error=broken or ""
        )
        return Conversation(id, trial, started, instructions)
    except NoContent as error:
        gap = str(error) or NO_CONTENT
    except MALFORMED as error:
        gap = f"its messages cannot be read: {problem(error)}"
    # Which tools ran, and which failed, is known all the same.
    bare = (span._replace(heard=None, said="") for span in tools)
    messages = tuple(message for span in bare for message in _unasked(span))
    trial = Trial(id, 0, Stop.AGENT_STOP, messages, (), tuple(requests), (Score(None, gap, name="content"),))
    return Conversation(id, trial, started, gap=gap, exported=any(span.exported is not None for span in agents))


def problem(error: Exception) -> str:
    if isinstance(error, orjson.JSONDecodeError):
        return f"not valid JSON, perhaps cut short ({error.msg})"
    if isinstance(error, KeyError):
        return f"{error} is missing or unknown"
    return clip(str(error), 200) if isinstance(error, ValueError) else "a field has the wrong type"


def _enclosing(span: Span, by_id: dict[str, Span]) -> Span | None:
    """The nearest model call or tool above a span. A parent may be missing, or parents may form a ring."""
    outer: Span | None = span
    for _ in by_id:
        if not outer or not (outer := by_id.get(outer.parent)) or outer.kind in (MODEL, TOOL):
            return None if outer is span else outer
    return None


def _transcript(models: list[Span], agents: list[Span]) -> tuple[str, list[Timed]]:
    """The instructions and every turn, each once, though a model's input may repeat any part of what came before."""
    if all(span.heard is None and span.said is None for span in models) and not any(s.exported for s in agents):
        models = agents
    history, calls = History(), []
    for span in models:
        if span.error is None or span.said or span is models[-1]:  # else it was tried again
            if span.heard is None or (span.said is None and span.error is None):
                raise NoContent
            heard = history.read(span.heard)
            system = span.instructions or (heard[0][1] if heard and heard[0][0] == "system" else "")
            calls.append((span, system, heard, read_turns(span.said)))

    main = [system for _, system, heard, said in calls if len(heard) > 2 or any(turn[2] for turn in said)]
    turns: list[Timed] = []
    replies: list[object] = []
    opening, unanswered, instructions = None, list[Turn](), ""
    for span, system, heard, said in calls:
        if main and said and system not in main:
            continue  # a job on the side, such as a title or a guardrail
        if system and not instructions:
            instructions = _instructions(system) if span.instructions else system
        first = next((turn for turn in heard if turn[0] != "system"), None)
        grown = len(heard) > len(unanswered) and heard[: len(unanswered)] == unanswered  # a log, saved as it grew
        new = heard[max(_known(heard, replies, first == opening), len(unanswered) * grown) :]
        opening, unanswered = opening or first, [] if said else heard
        turns += [(span.start, turn) for turn in new if turn[0] != "system"]
        turns += [(span.end if span.kind == AGENT else span.start, turn) for turn in said]
        replies += [_identity(turn) for turn in new + said if turn[0] == "assistant"]
    return instructions, turns


def _identity(turn: Turn) -> object:
    """Frameworks spell the same arguments and white space in several ways."""
    return (turn[1] or "").strip(), [call[:2] for call in turn[2]]


def _known(heard: list[Turn], replies: list[object], same_opening: bool) -> int:
    """How much of a model's input is in the transcript already."""
    places = [place for place, turn in enumerate(heard) if turn[0] == "assistant"]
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
        return "\n".join(part.get("content", "") for part in parsed(recorded))
    except MALFORMED:
        return str(recorded)  # some emitters give plain text


def _with_results(turns: list[Timed], tools: list[Span]) -> tuple[Message, ...]:
    """Each call with its result right behind it: the text that the model saw, and the status of the tool's span."""
    spoken: list[tuple[int, Turn, list[Turn | None]]] = []
    waiting: list[tuple[str, list[Turn | None], int]] = []
    previous = ""
    for time, turn in turns:
        if turn[0] != "tool":
            results: list[Turn | None] = [None] * len(turn[2])
            spoken.append((time, turn, results))
            waiting = waiting if previous == turn[0] else []
            waiting += [(call[0], results, index) for index, call in enumerate(turn[2])]
        elif waiting:
            _, results, index = waiting.pop(next((i for i, entry in enumerate(waiting) if entry[0] == turn[3]), 0))
            results[index] = turn
        previous = turn[0]

    ids = {call[0] for _, turn, _ in spoken for call in turn[2]}
    ran: dict[tuple[str, str], deque[Span]] = {}
    for tool in tools:
        ran.setdefault((tool.name, tool.call_id if tool.call_id in ids else ""), deque()).append(tool)
    steps: list[tuple[int, list[Message]]] = []
    for position, (time, (role, text, asked, _, _), results) in enumerate(spoken, 1):
        calls = tuple([Call.of(name, arguments, id) for id, name, arguments in asked])
        step = [Message("user" if role == "user" else "assistant", text or "", calls)]
        for call, seen in zip(calls, results, strict=True):
            span = _take(ran.get((call.name, call.id)) or ran.get((call.name, "")), call)
            step.append(_result(call, seen, span, "user" if role == "user" else "agent"))
            if step[-1].text == NO_RESULT and position < len(spoken):
                raise NoContent(f"the result of {call.name} was not recorded")
        steps.append((time, step))

    # Calls that the application made by itself go before the agent's next message.
    left = deque(sorted((span for queue in ran.values() for span in queue), key=lambda span: span.start))
    if any(span.heard in (None, HIDDEN) and span.said in (None, HIDDEN) for span in left) or (left and not steps):
        raise NoContent
    messages: list[Message] = []
    for time, step in steps:
        while left and left[0].start < time and step[0].role == "assistant":
            messages += _unasked(left.popleft())
        messages += step
    return (*messages, *(message for span in left for message in _unasked(span)))


def _take(queue: deque[Span] | None, call: Call) -> Span | None:
    """Spans without ids go by their arguments, since calls side by side may start in any order."""
    if not queue:
        return None
    for index in range(min(len(queue), 32)) if len(queue) > 1 else ():
        if Call.of(call.name, queue[index].heard or "").arguments == call.arguments:
            span = queue[index]
            del queue[index]
            return span
    return queue.popleft()


def _unasked(span: Span) -> list[Message]:
    call = Call.of(span.name, span.heard or "", str(span.call_id))
    return [Message("assistant", calls=(call,)), _result(call, None, span, "agent")]


def _result(call: Call, seen: Turn | None, span: Span | None, caller: Party) -> Message:
    text = seen[1] if seen else None
    if text is None and span:
        text = as_text(span.error if span.said is None else span.said)
    if text is None and (seen or span):
        text = ""  # it ran, and returned nothing
    if text is None:
        return Message("tool", NO_RESULT, call_id=call.id, caller=caller, ok=False)
    ok = not (span and span.error is not None) and not (seen and seen[4])
    if span and span.result_type:  # our own export, which leaves nothing to guess
        return Message("tool", text, (), "", call.id, caller, ok, span.result_type == "json")
    return Message("tool", text, (), "", call.id, caller, ok and not _READS_AS_ERROR.match(text), _is_json(text))


def _is_json(text: str) -> bool:
    try:
        return text.startswith(("{", "[", '"')) and orjson.loads(text) is not None
    except orjson.JSONDecodeError:
        return False


def _exported(ours: Json, messages: tuple[Message, ...], requests: list[Request]) -> Trial:
    messages = tuple(m for m in messages if m.role != "tool" or m.text != NO_RESULT)  # those calls never ran
    changes = _CHANGES.validate_python(ours["changes"])
    trial = Trial(str(ours["task"]), int(ours["seed"]), Stop(ours["stop"]), messages, changes, tuple(requests))
    return replace(trial, number=int(ours["number"]), alone=bool(ours["alone"]), error=str(ours["error"]))
