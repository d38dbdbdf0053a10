"""Put one conversation's spans together as a trial."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from operator import attrgetter

import orjson
from pydantic import TypeAdapter

from ...message import Json, Message
from ...trial import Change, Request, Score, Stop, Trial
from .messages import NoContent, read_turns
from .spans import MALFORMED, MODEL, OTHER, TOOL, Span, problem
from .turns import NO_RESULT, distinct_turns, unasked, with_results

NO_CONTENT = "no message content was recorded"

_CHANGES = TypeAdapter(tuple[Change, ...])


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


class _Work:
    """A conversation's spans by what they show, each call once and in order."""

    def __init__(self, spans: list[Span], by_id: dict[str, Span]) -> None:
        self.start, self.last_start = spans[0].start, spans[-1].start
        self.tools, self.models, self.agents = list[Span](), list[Span](), list[Span]()
        billed = []
        for span in spans:
            outer = _enclosing(span, by_id)
            if (
                outer
                and outer.kind == span.kind
                and (span.kind == MODEL or outer.name == span.name)
            ):
                continue  # two instrumentors saw one call
            if span.kind == TOOL:
                self.tools.append(span)
                continue
            if span.kind == MODEL and any(span.tokens):
                billed.append(span)
            if not outer:  # a model inside a tool speaks to the agent, and not to the user
                (self.models if span.kind == MODEL else self.agents).append(span)
        billed = billed or [span for span in self.agents[:1] if any(span.tokens)]
        self.requests = tuple([Request("agent", span.name, "", *span.tokens) for span in billed])

    @property
    def started(self) -> datetime | None:
        return datetime.fromtimestamp(self.start / 1e9, UTC) if self.start > 0 else None


def assemble(id: str, found: list[Span]) -> Conversation | None:
    """None if the spans hold no work of an agent."""
    by_id = {span.id: span for span in found}
    spans = sorted([span for span in by_id.values() if span.kind != OTHER], key=attrgetter("start"))
    if not spans:
        return None
    work = _Work(spans, by_id)
    try:
        return _with_words(id, work)
    except NoContent as error:
        return _without_words(id, work, str(error) or NO_CONTENT)
    except MALFORMED as error:
        return _without_words(id, work, f"its messages cannot be read: {problem(error)}")


def _with_words(id: str, work: _Work) -> Conversation:
    ours = next((orjson.loads(span.exported) for span in work.agents if span.exported), None)
    models_speak = ours or any(
        span.heard is not None or span.said is not None for span in work.models
    )
    instructions, turns = distinct_turns(work.models if models_speak else work.agents)
    if ours:
        turns += [(work.last_start, turn) for turn in read_turns(ours["closing"])]
    messages = with_results(turns, work.tools)
    if not any(message.role == "assistant" or message.text for message in messages):
        raise NoContent
    if ours:
        trial = _exported(ours, messages, work.requests)
        return Conversation(
            id, trial, work.started, instructions, exported=True, start_version=ours["start"]
        )
    broken = work.models[-1].error if work.models else None
    trial = Trial(
        id,
        0,
        Stop.OUTAGE if broken else Stop.AGENT_STOP,
        messages,
        (),
        work.requests,
        error=broken or "",
    )
    return Conversation(id, trial, work.started, instructions)


def _without_words(id: str, work: _Work, gap: str) -> Conversation:
    """Which tools ran, and which failed, is known all the same."""
    messages = tuple(
        message for span in work.tools for message in unasked(span._replace(heard=None, said=""))
    )
    trial = Trial(
        id, 0, Stop.AGENT_STOP, messages, (), work.requests, (Score(None, gap, name="content"),)
    )
    exported = any(span.exported is not None for span in work.agents)
    return Conversation(id, trial, work.started, gap=gap, exported=exported)


def _enclosing(span: Span, by_id: dict[str, Span]) -> Span | None:
    """The nearest model call or tool above a span. A parent may be missing, or parents may form a ring."""
    outer = by_id.get(span.parent)
    for _ in by_id:
        if outer is None or outer is span:
            break
        if outer.kind in (MODEL, TOOL):
            return outer
        outer = by_id.get(outer.parent)
    return None


def _exported(ours: Json, messages: tuple[Message, ...], requests: tuple[Request, ...]) -> Trial:
    crashes, span = ours.get("crashes", {}), ours.get("span")
    messages = tuple(
        replace(m, crash=crashes[m.call_id]) if m.call_id in crashes else m for m in messages
    )
    return Trial(
        task=str(ours["task"]),
        seed=int(ours["seed"]),
        stop=Stop(ours["stop"]),
        messages=tuple(
            m for m in messages if m.role != "tool" or m.text != NO_RESULT
        ),  # those calls never ran
        changes=_CHANGES.validate_python(ours["changes"]),
        requests=requests,
        error=str(ours["error"]),
        number=int(ours["number"]),
        alone=bool(ours["alone"]),
        reported=bool(ours.get("reported")),
        span=(float(span[0]), float(span[1])) if span else None,
    )
