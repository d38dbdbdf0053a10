"""Trials as OpenTelemetry spans with the GenAI conventions, for a file or for a tracer."""

import hashlib
import os
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..core.errors import needs_extra
from ..core.files import new_file
from ..core.message import Json, Message, to_json
from ..core.secrets import redact, remember_environment
from ..core.trial import Request, Score, Trial
from ..report import Run

SCOPE = "agentgym-eval"
EVALUATION = "gen_ai.evaluation.result"
_TICK = 1000  # nanoseconds, which keep in order what has no measured length


@dataclass
class _Span:
    name: str
    attributes: Json
    length: int = _TICK
    error: str | None = None
    client: bool = False
    evaluations: list[Json] = field(default_factory=list)
    offset: int = 0


class Exporter:
    """Sends each trial to a tracer provider as it ends: `evaluate(..., on_trial=Exporter(provider))`.

    Args:
        tracer_provider: By default the global one, if the application has set it. We never do.
        content: Include messages, arguments, results, state changes and the graders' reasons.
        logger_provider: Give grades to it as log records, and not as span events.
    """

    def __init__(self, tracer_provider: Any = None, *, content: bool = False, logger_provider: Any = None) -> None:
        with needs_extra("otel"):
            from opentelemetry import trace
        self._tracer = trace.get_tracer(SCOPE, version(SCOPE), tracer_provider)
        self._logger = logger_provider and logger_provider.get_logger(SCOPE)
        self._content = content

    def __call__(self, trial: Trial, run: Run) -> None:
        from opentelemetry import context, trace

        root, *children = _spans(trial, run, self._content)
        start = time.time_ns() - root.length

        def begin(span: _Span, within: context.Context) -> trace.Span:
            kind = trace.SpanKind.CLIENT if span.client else trace.SpanKind.INTERNAL
            begun = self._tracer.start_span(span.name, within, kind, span.attributes, start_time=start + span.offset)
            if span.error is not None:
                begun.set_status(trace.StatusCode.ERROR, span.error)
            return begun

        top = begin(root, context.Context())  # a trace for each trial, whatever span the caller has open
        inside = trace.set_span_in_context(top)
        for child in children:
            begin(child, inside).end(start + child.offset + child.length)
        for attributes in root.evaluations:
            if self._logger:
                self._logger.emit(event_name=EVALUATION, attributes=attributes, context=inside)
            else:
                top.add_event(EVALUATION, attributes, start + root.length)
        top.end(start + root.length)


def export(run: Run, path: str | os.PathLike[str], *, content: bool = False) -> int:
    """Write a stored run to a new OTLP JSON Lines file, a trial to a line, and return how many there are."""
    remember_environment()
    start = int(datetime.strptime(run.id[:15], "%Y%m%d-%H%M%S").replace(tzinfo=UTC).timestamp()) * 10**9
    resource, scope = {"attributes": _typed({"service.name": SCOPE})}, {"name": SCOPE, "version": version(SCOPE)}
    with new_file(Path(path)) as file:
        for attempt in run.results:
            spans = list(_encoded(_spans(run.ledger.trial(attempt), run, content), start))
            request = {"resource": resource, "scopeSpans": [{"scope": scope, "spans": spans}]}
            print(to_json({"resourceSpans": [request]}), file=file)
    return len(run.results)


def _spans(trial: Trial, run: Run, content: bool) -> list[_Span]:
    """The trial's span, and then its children. Each model call holds only what is new, so size is linear."""

    def private(attributes: Json) -> Json:
        return attributes if content else {}

    asked = [request for request in trial.requests if request.role == "agent" and not request.error]
    requests = iter(asked if len(asked) == trial.steps else ())
    children, heard = list[tuple[int, _Span]](), list[Message]()
    for message in trial.messages:
        if message.role != "assistant":
            heard.append(message)
            continue
        request = next(requests, None)
        words = {"gen_ai.input.messages": _parts(heard), "gen_ai.output.messages": _parts([message])}
        attributes = {"gen_ai.operation.name": "chat"} | private({k: to_json(v) for k, v in words.items()})
        model = request.model.partition("@http")[0] if request else ""
        if request:
            attributes |= {"gen_ai.request.model": model, "gen_ai.response.model": request.answered_by}
            attributes |= _usage([request])
        length = _TICK + int(request.seconds * 1e9 if request else 0)
        children.append((len(children), _Span(f"chat {model}".strip(), attributes, length, client=True)))
        heard = []
    for step, by, call, _, result in trial.actions:
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": call.name}
        attributes |= {"gen_ai.tool.call.id": call.id, "agentgym.caller": by}
        attributes |= {"agentgym.result.type": "json" if result.is_json else "text"}
        attributes |= private({"gen_ai.tool.call.arguments": call.json, "gen_ai.tool.call.result": result.text})
        error = None if result.ok else result.text if content else ""
        attributes |= {} if result.ok else {"error.type": "ToolError"}
        children.append((step - 1, _Span(f"execute_tool {call.name}", attributes, error=error)))

    agent, record = run.plan["agent"]["name"], {"closing": _parts(heard), "changes": trial.changes}
    record |= {name: getattr(trial, name) for name in ["task", "number", "seed", "stop", "alone", "error"]}
    record |= {"start": run.plan["start_versions"].get(trial.task)}
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent, **_usage(asked)}
    attributes |= {"agentgym.run": run.id, "agentgym.suite": run.plan["suite"]["name"], "agentgym.task": trial.task}
    attributes |= {"agentgym.outcome": trial.outcome, "agentgym.stop": trial.stop.value}
    attributes |= {} if trial.stop.normal else {"error.type": trial.stop.value}
    attributes |= private({"agentgym.trial": to_json(record)})
    root = _Span(f"invoke_agent {agent}", attributes, error=None if trial.stop.normal else trial.stop.value)
    verdict = Score(None if trial.passed is None else float(trial.passed), trial.reason, name="agentgym.passed")
    root.evaluations = [_clean(_evaluation(score, content)) for score in (verdict, *trial.scores)]

    spans = [root, *(span for _, span in sorted(children, key=lambda child: child[0]))]
    for span in spans[1:]:
        span.offset = root.length
        root.length += span.length
    for span in spans:
        span.attributes = _clean(span.attributes | {"gen_ai.conversation.id": f"{run.id}/{trial.task}/{trial.number}"})
        span.name, span.error = redact(span.name), span.error and redact(span.error)
    return spans


def _parts(messages: Iterable[Message]) -> list[Json]:
    def parts(message: Message) -> Iterator[Json]:
        if message.role == "tool":
            yield {"type": "tool_call_response", "id": message.call_id, "response": message.text}
        elif message.text:
            yield {"type": "text", "content": message.text}
        for call in message.calls:
            arguments = call.json if call.malformed is None else call.malformed
            yield {"type": "tool_call", "id": call.id, "name": call.name, "arguments": arguments}

    return [{"role": message.role, "parts": list(parts(message))} for message in messages]


def _usage(requests: list[Request]) -> Json:
    fields = {"input_tokens": "input_tokens", "output_tokens": "output_tokens"}
    fields |= {"cache_read.input_tokens": "cache_read_tokens", "cache_write.input_tokens": "cache_write_tokens"}
    return {f"gen_ai.usage.{name}": sum(getattr(r, ours) for r in requests) or None for name, ours in fields.items()}


def _evaluation(score: Score, content: bool) -> Json:
    return {
        "gen_ai.evaluation.name": score.name,
        "gen_ai.evaluation.score.value": None if score.value is None else float(score.value),
        "gen_ai.evaluation.score.label": "unscored" if score.value is None else "fail" if score.failed else "pass",
        "gen_ai.evaluation.explanation": score.reason if content and score.reason else None,
        "agentgym.required": score.required,
    }


def _clean(attributes: Json) -> Json:
    return {key: redact(v) if isinstance(v, str) else v for key, v in attributes.items() if v is not None}


def _encoded(spans: list[_Span], start: int) -> Iterator[Json]:
    """Ids follow from the trial, so that a second export is known for the same spans."""
    trace = hashlib.sha256(spans[0].attributes["gen_ai.conversation.id"].encode()).hexdigest()
    first = int(trace[32:47], 16) + 1
    for index, span in enumerate(spans):
        begin, end = str(start + span.offset), str(start + span.offset + span.length)
        encoded: Json = {"traceId": trace[:32], "spanId": f"{first + index:016x}", "name": span.name}
        encoded |= {"parentSpanId": f"{first:016x}"} if index else {}
        encoded |= {"kind": 3 if span.client else 1, "startTimeUnixNano": begin, "endTimeUnixNano": end}
        encoded |= {"attributes": _typed(span.attributes)}
        encoded |= {} if span.error is None else {"status": {"code": 2, "message": span.error}}
        events = [{"timeUnixNano": end, "name": EVALUATION, "attributes": _typed(e)} for e in span.evaluations]
        yield encoded | ({"events": events} if events else {})


def _typed(attributes: Json) -> list[Json]:
    kinds = {str: "stringValue", bool: "boolValue", float: "doubleValue", int: "intValue"}
    return [{"key": k, "value": {kinds[type(v)]: str(v) if type(v) is int else v}} for k, v in attributes.items()]
