"""Read what we need of an OTLP span, in the GenAI conventions or in OpenInference's."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from ...message import Json, to_json

MODEL = "model"
TOOL = "tool"
AGENT = "agent"
OTHER = "other"

DROPPED = False
"""Stands for messages that were lost to the OpenTelemetry SDK's limit on attributes."""

_KINDS = {
    **dict.fromkeys(["chat", "text_completion", "generate_content", "LLM"], MODEL),
    **dict.fromkeys(["execute_tool", "TOOL"], TOOL),
    **dict.fromkeys(["invoke_agent", "AGENT"], AGENT),
}
# Google's ADK adds a tool's span that only sums up the parallel calls before it.
_SUMMARIES = ("(merged tools)", "(merged)")
_ERROR_CODES = (2, "STATUS_CODE_ERROR")
_NO_STATUS: Json = {}
_YEAR_2262 = 1 << 63


class SpanRecord(NamedTuple):
    """The parts of a span that a conversation is made from."""

    id: str
    parent: str
    kind: str
    start: int
    """Nanoseconds since 1970, or 0 if unknown."""
    end: int
    error: str | None
    heard: Any
    """A model's input or a tool's arguments. JSON text stays unparsed until it is needed."""
    said: Any
    """A model's output, or a tool's result."""
    name: str
    """The model or the tool."""
    call_id: Any = None
    result_type: Any = None
    """Whether a tool's result is JSON or text. Only our own export says."""
    instructions: Any = None
    tokens: tuple[int, int] = (0, 0)
    """The input and output tokens."""
    exported: Any = None
    """Our export's record of the trial: "" if it had no content, None if the span is not ours."""


SpanRow = tuple[str, str, tuple[Any, ...]]
"""A trace id, a conversation id or "", and a `SpanRecord` as a plain tuple for `marshal`."""


def spans_in(request: Json) -> Iterator[Json]:
    for resource in request["resourceSpans"]:
        for scope in (
            resource.get("scopeSpans") or resource.get("instrumentationLibrarySpans") or ()
        ):
            yield from scope.get("spans", ())


def read_span(span: Json) -> SpanRow:
    """Read one span.

    This runs for every span, so it is one function and decodes only the attributes that it needs.
    """
    attributes = {
        attribute["key"]: attribute.get("value") for attribute in span.get("attributes", ())
    }
    get = attributes.get
    kind = None
    operation = get("gen_ai.operation.name")
    if operation:
        kind = _KINDS.get(operation.get("stringValue"))
    if not kind:
        kind = _KINDS.get(decode(get("openinference.span.kind")), OTHER)
    error = None
    if (span.get("status") or _NO_STATUS).get("code") in _ERROR_CODES or "error.type" in attributes:
        error = _error(span, attributes)

    heard = said = name = call_id = result_type = instructions = exported = None
    tokens = 0, 0
    if kind == TOOL:
        heard = decode(get("gen_ai.tool.call.arguments") or get("input.value"))
        said = decode(get("gen_ai.tool.call.result") or get("output.value"))
        name = decode(get("gen_ai.tool.name") or get("tool.name"))
        name = name or span["name"].removeprefix("execute_tool ")
        call_id = decode(get("gen_ai.tool.call.id") or get("tool.id")) or ""
        result_type = decode(get("agentgym.result.type"))
        if name in _SUMMARIES:
            kind = OTHER
    elif kind != OTHER:
        heard = decode(get("gen_ai.input.messages"))
        said = decode(get("gen_ai.output.messages"))
        if heard is None and said is None:
            heard, said = _openinference(kind, span, attributes)
        name = decode(
            get("gen_ai.response.model") or get("gen_ai.request.model") or get("llm.model_name")
        )
        instructions = decode(get("gen_ai.system_instructions"))
        input_tokens = get("gen_ai.usage.input_tokens") or get("llm.token_count.prompt")
        output_tokens = get("gen_ai.usage.output_tokens") or get("llm.token_count.completion")
        tokens = int(decode(input_tokens) or 0), int(decode(output_tokens) or 0)
        if "agentgym.run" in attributes:
            exported = decode(get("agentgym.trial")) or ""

    trace = span["traceId"]
    id = span["spanId"]
    if not (trace and id and isinstance(trace, str)):
        raise ValueError("it has no id")
    parent = span.get("parentSpanId") or ""
    if parent:
        parent = trace + parent
    conversation = ""
    session = get("gen_ai.conversation.id") or get("session.id")
    if session:
        conversation = str(decode(session) or "")
    fields = (  # in the order of `SpanRecord`
        trace + id,
        parent,
        kind,
        check_time(int(span["startTimeUnixNano"])),
        int(span.get("endTimeUnixNano", 0)),
        error,
        heard,
        said,
        str(name or ""),
        call_id,
        result_type,
        instructions,
        tokens,
        exported,
    )
    return trace, conversation, fields


def check_time(nanoseconds: int) -> int:
    if not 0 <= nanoseconds < _YEAR_2262:
        raise ValueError("its time is out of range")
    return nanoseconds


def decode(value: Json | None) -> Any:
    """Convert one of OTLP's typed values to a Python value."""
    if not value:
        return None
    if "stringValue" in value:
        return value["stringValue"]
    if "intValue" in value:
        return int(value["intValue"])
    ((kind, content),) = value.items()
    if kind == "arrayValue":
        return [decode(item) for item in content.get("values", ())]
    if kind == "kvlistValue":
        return {item["key"]: decode(item.get("value")) for item in content.get("values", ())}
    return content


def _error(span: Json, attributes: Json) -> str:
    """The most telling description that a failed span has."""
    message = (span.get("status") or _NO_STATUS).get("message")
    return str(message or _exception(span) or decode(attributes.get("error.type")) or "error")


def _exception(span: Json) -> Any:
    for event in span.get("events", ()):
        for attribute in event.get("attributes", ()):
            if attribute["key"] == "exception.message":
                return decode(attribute["value"])
    return None


def _openinference(kind: str, span: Json, attributes: Json) -> tuple[Any, Any]:
    """The input and output of an OpenInference span."""
    if kind == AGENT:
        heard = _as_message("user", attributes.get("input.value"))
        said = _as_message("assistant", attributes.get("output.value"))
    elif span.get("droppedAttributesCount"):
        heard, said = _from_bodies(attributes)
    else:
        heard = _flattened("llm.input_messages.", attributes)
        said = _flattened("llm.output_messages.", attributes)
    return heard, said


def _flattened(prefix: str, attributes: Json) -> Json | None:
    found = {
        key: value.get("stringValue") or ""
        for key, value in attributes.items()
        if key.startswith(prefix) and value
    }
    return found or None


def _from_bodies(attributes: Json) -> tuple[Any, Any]:
    """The input and output, from OpenInference's copies of the request and the reply.

    These survive when the other attributes pass the SDK's limit, at about 40 messages.
    """
    try:
        request = orjson.loads(decode(attributes["input.value"]))
        reply = orjson.loads(decode(attributes["output.value"]))
        if "messages" not in request:  # the Responses API
            heard = request["input"]
            if isinstance(heard, str):
                heard = [{"role": "user", "content": heard}]
            if request.get("instructions"):
                heard = [{"role": "system", "content": request["instructions"]}, *heard]
            return heard, reply["output"]
        if "choices" in reply:
            reply = reply["choices"][0]["message"]
        return request["messages"], [reply]
    except (LookupError, TypeError, ValueError):
        return DROPPED, DROPPED


def _as_message(role: str, value: Json | None) -> Any:
    """Plain text as a list of one message in the GenAI conventions."""
    text = decode(value)
    if not text:
        return text
    return to_json([{"role": role, "parts": [{"type": "text", "content": text}]}])
