"""Write a run as OTLP JSON Lines, which needs no OpenTelemetry package."""

import hashlib
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from ...core.files import new_file
from ...core.message import Json, to_json
from ...core.secrets import remember_environment
from ...report import Run
from .spans import EVALUATION, SCOPE, Span, spans_of

_INTERNAL, _CLIENT, _ERROR = 1, 3, 2  # OTLP's numbers for two kinds of span, and for a status
_TYPES = {str: "stringValue", bool: "boolValue", float: "doubleValue", int: "intValue"}


def export(run: Run, path: str | os.PathLike[str], *, content: bool = False) -> int:
    """Write a stored run to a new OTLP JSON Lines file, a trial to a line, and return how many there are."""
    remember_environment()
    start = int(datetime.strptime(run.id[:15], "%Y%m%d-%H%M%S").replace(tzinfo=UTC).timestamp()) * 10**9
    resource, scope = {"attributes": _typed({"service.name": SCOPE})}, {"name": SCOPE, "version": version(SCOPE)}
    with new_file(Path(path)) as file:
        for attempt in run.results:
            spans = list(_encoded(spans_of(run.ledger.trial(attempt), run, content), start))
            request = {"resource": resource, "scopeSpans": [{"scope": scope, "spans": spans}]}
            print(to_json({"resourceSpans": [request]}), file=file)
    return len(run.results)


def _encoded(spans: list[Span], start: int) -> Iterator[Json]:
    """Ids follow from the trial, so that a second export is known for the same spans."""
    digest = hashlib.sha256(spans[0].attributes["gen_ai.conversation.id"].encode()).hexdigest()
    trace, root = digest[:32], int(digest[32:47], 16) + 1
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
                {"timeUnixNano": end, "name": EVALUATION, "attributes": _typed(e)} for e in span.evaluations
            ]
        yield encoded


def _typed(attributes: Json) -> list[Json]:
    return [{"key": k, "value": {_TYPES[type(v)]: str(v) if type(v) is int else v}} for k, v in attributes.items()]
