"""Put one conversation's spans together as a trial."""

from dataclasses import replace
from datetime import UTC, datetime
from operator import attrgetter

import orjson
from pydantic import TypeAdapter

from ...message import Json, Message
from ...models.reading import MALFORMED
from ...runs.conversations import NO_RESULT, Conversation, problem
from ...trial import Change, Request, Score, Stop, Trial
from .messages import NoContent, read_turns
from .results import call_and_result, with_results
from .spans import MODEL, OTHER, TOOL, SpanRecord
from .turns import distinct_turns

NO_CONTENT = "no message content was recorded"

_CHANGES = TypeAdapter(tuple[Change, ...])


class _SpansByKind:
    """A conversation's spans sorted into tools, models and agents, with each call once."""

    def __init__(self, spans: list[SpanRecord], by_id: dict[str, SpanRecord]) -> None:
        self.first_start = spans[0].start
        self.last_start = spans[-1].start
        self.tools: list[SpanRecord] = []
        self.models: list[SpanRecord] = []
        self.agents: list[SpanRecord] = []
        billed = []
        for span in spans:
            outer = _enclosing_call(span, by_id)
            if outer and _is_same_call(outer, span):
                continue
            if span.kind == TOOL:
                self.tools.append(span)
                continue
            if span.kind == MODEL and any(span.tokens):
                billed.append(span)
            if outer:
                continue  # a model inside a tool speaks to the agent, and not to the user
            if span.kind == MODEL:
                self.models.append(span)
            else:
                self.agents.append(span)
        if not billed and self.agents and any(self.agents[0].tokens):
            billed = [self.agents[0]]
        self.requests = tuple([Request("agent", span.name, "", *span.tokens) for span in billed])

    @property
    def started(self) -> datetime | None:
        if self.first_start > 0:
            return datetime.fromtimestamp(self.first_start / 1e9, UTC)
        return None


def assemble(id: str, found: list[SpanRecord]) -> Conversation | None:
    """Make a conversation of its spans. None if none of them is of an agent, a model or a tool."""
    by_id = {span.id: span for span in found}
    relevant = [span for span in by_id.values() if span.kind != OTHER]
    if not relevant:
        return None
    spans = _SpansByKind(sorted(relevant, key=attrgetter("start")), by_id)
    try:
        return _with_words(id, spans)
    except NoContent as error:
        return _without_words(id, spans, str(error) or NO_CONTENT)
    except MALFORMED as error:
        return _without_words(id, spans, f"its messages cannot be read: {problem(error)}")


def _with_words(id: str, spans: _SpansByKind) -> Conversation:
    export = next((orjson.loads(span.exported) for span in spans.agents if span.exported), None)
    if export or any(span.heard is not None or span.said is not None for span in spans.models):
        instructions, turns = distinct_turns(spans.models)
    else:
        instructions, turns = distinct_turns(spans.agents)
    if export:
        turns += [(spans.last_start, turn) for turn in read_turns(export["closing"])]
    messages = with_results(turns, spans.tools)
    if not any(message.role == "assistant" or message.text for message in messages):
        raise NoContent
    if export:
        trial = _exported_trial(export, messages, spans.requests)
        return Conversation(
            id, trial, spans.started, instructions, exported=True, start_version=export["start"]
        )
    error = ""
    if spans.models:
        error = spans.models[-1].error or ""
    trial = Trial(
        task=id,
        seed=0,
        stop=Stop.OUTAGE if error else Stop.AGENT_STOP,
        messages=messages,
        changes=(),
        requests=spans.requests,
        error=error,
    )
    return Conversation(id, trial, spans.started, instructions)


def _without_words(id: str, spans: _SpansByKind, gap: str) -> Conversation:
    """A conversation that cannot be scored. It still shows which tools ran, and which failed."""
    messages: list[Message] = []
    for span in spans.tools:
        messages += call_and_result(span._replace(heard=None, said=""))
    trial = Trial(
        task=id,
        seed=0,
        stop=Stop.AGENT_STOP,
        messages=tuple(messages),
        changes=(),
        requests=spans.requests,
        scores=(Score(None, gap, name="content"),),
    )
    exported = any(span.exported is not None for span in spans.agents)
    return Conversation(id, trial, spans.started, gap=gap, exported=exported)


def _enclosing_call(span: SpanRecord, by_id: dict[str, SpanRecord]) -> SpanRecord | None:
    """The nearest call to a model or a tool among a span's ancestors."""
    outer = by_id.get(span.parent)
    for _ in by_id:  # bounded, since the parents in a damaged trace may form a cycle
        if outer is None or outer is span:
            break
        if outer.kind in (MODEL, TOOL):
            return outer
        outer = by_id.get(outer.parent)
    return None


def _is_same_call(outer: SpanRecord, inner: SpanRecord) -> bool:
    """Whether two nested spans are one call, which two instrumentors each recorded."""
    return outer.kind == inner.kind and (inner.kind == MODEL or outer.name == inner.name)


def _exported_trial(
    export: Json, messages: tuple[Message, ...], requests: tuple[Request, ...]
) -> Trial:
    """Restore a trial of one of our runs, from its spans and the record that its export added."""
    crashes = export.get("crashes", {})
    faults = export.get("faults", {})
    restored = []
    for message in messages:
        if message.role == "tool" and message.text == NO_RESULT:
            continue  # the call never ran
        if message.call_id in crashes:
            message = replace(message, crash=crashes[message.call_id])
        if message.call_id in faults:
            message = replace(message, fault=str(faults[message.call_id]))
        restored.append(message)
    times = None
    if export.get("span"):
        times = float(export["span"][0]), float(export["span"][1])
    return Trial(
        task=str(export["task"]),
        seed=int(export["seed"]),
        stop=Stop(export["stop"]),
        messages=tuple(restored),
        changes=_CHANGES.validate_python(export["changes"]),
        requests=requests,
        error=str(export["error"]),
        number=int(export["number"]),
        alone=bool(export["alone"]),
        reported=bool(export.get("reported")),
        span=times,
    )
