"""Write a run as OTLP JSON Lines, which needs no OpenTelemetry package."""

import hashlib
import os
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from .._util.files import new_file
from ..errors import needs_extra
from ..message import Json, to_json
from ..redaction import remember_environment
from ..runs.run import Run
from ..trial import Trial
from .spans import EVALUATION, SCOPE, Span, spans_of

_INTERNAL, _CLIENT, _ERROR = 1, 3, 2  # OTLP's numbers for two kinds of span, and for a status
_TYPES = {str: "stringValue", bool: "boolValue", float: "doubleValue", int: "intValue"}


def export(run: Run, path: str | os.PathLike[str], *, content: bool = False) -> int:
    """Write a run to a new OTLP JSON Lines file, one trial to a line, and return the count."""
    remember_environment()
    started = datetime.strptime(run.id[:15], "%Y%m%d-%H%M%S").replace(tzinfo=UTC)
    start = int(started.timestamp()) * 10**9
    resource = {"attributes": _typed({"service.name": SCOPE})}
    scope = {"name": SCOPE, "version": version(SCOPE)}
    with new_file(Path(path)) as file:
        for attempt in run.results:
            spans = list(_encoded(spans_of(run.ledger.trial(attempt), run, content), start))
            request = {"resource": resource, "scopeSpans": [{"scope": scope, "spans": spans}]}
            print(to_json({"resourceSpans": [request]}), file=file)
    return len(run.results)


def _encoded(spans: list[Span], start: int) -> Iterator[Json]:
    """Encode spans as OTLP. The ids are a hash of the trial, so every export gives the same."""
    digest = hashlib.sha256(spans[0].attributes["gen_ai.conversation.id"].encode()).hexdigest()
    trace = digest[:32]
    root = int(digest[32:47], 16) + 1
    for index, span in enumerate(spans):
        end = str(start + span.offset + span.length)
        encoded: Json = {
            "traceId": trace,
            "spanId": f"{root + index:016x}",
            "name": span.name,
            "kind": _CLIENT if span.client else _INTERNAL,
            "startTimeUnixNano": str(start + span.offset),
            "endTimeUnixNano": end,
            "attributes": _typed(span.attributes),
        }
        if index:
            encoded["parentSpanId"] = f"{root:016x}"
        if span.error is not None:
            encoded["status"] = {"code": _ERROR, "message": span.error}
        if span.evaluations:
            encoded["events"] = [
                {"timeUnixNano": end, "name": EVALUATION, "attributes": _typed(e)}
                for e in span.evaluations
            ]
        yield encoded


def _typed(attributes: Json) -> list[Json]:
    typed = []
    for key, value in attributes.items():
        kind = _TYPES[type(value)]
        if kind == "intValue":
            value = str(value)  # OTLP's JSON writes integers as text
        typed.append({"key": key, "value": {kind: value}})
    return typed


class Exporter:
    """Sends each trial to a tracer provider as it ends.

    Use it as `evaluate(..., on_trial=Exporter(provider))`.

    Args:
        tracer_provider: By default the global one, if the application has set it. We never do.
        content: Include messages, arguments, results, state changes and the graders' reasons.
        logger_provider: Give grades to it as log records, and not as span events.
    """

    def __init__(
        self, tracer_provider: Any = None, *, content: bool = False, logger_provider: Any = None
    ) -> None:
        with needs_extra("otel"):
            from opentelemetry import trace
        self._tracer = trace.get_tracer(SCOPE, version(SCOPE), tracer_provider)
        self._logger = logger_provider and logger_provider.get_logger(SCOPE)
        self._content = content

    def __call__(self, trial: Trial, run: Run) -> None:
        from opentelemetry import context, trace

        root, *children = spans_of(trial, run, self._content)
        start = time.time_ns() - root.length

        def begin(span: Span, within: context.Context) -> trace.Span:
            kind = trace.SpanKind.CLIENT if span.client else trace.SpanKind.INTERNAL
            begun = self._tracer.start_span(
                span.name, within, kind, span.attributes, start_time=start + span.offset
            )
            if span.error is not None:
                begun.set_status(trace.StatusCode.ERROR, span.error)
            return begun

        # An empty context gives each trial its own trace, whatever span the caller has open.
        top = begin(root, context.Context())
        inside = trace.set_span_in_context(top)
        for child in children:
            begin(child, inside).end(start + child.offset + child.length)
        for attributes in root.evaluations:
            if self._logger:
                self._logger.emit(event_name=EVALUATION, attributes=attributes, context=inside)
            else:
                top.add_event(EVALUATION, attributes, start + root.length)
        top.end(start + root.length)
