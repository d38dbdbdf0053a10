"""Hand trials to OpenTelemetry's own API."""

import time
from importlib.metadata import version
from typing import Any

from ...core.errors import needs_extra
from ...core.trial import Trial
from ...report import Run
from .spans import EVALUATION, SCOPE, Span, spans_of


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

        root, *children = spans_of(trial, run, self._content)
        start = time.time_ns() - root.length

        def begin(span: Span, within: context.Context) -> trace.Span:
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
