"""What we keep of a span, whichever conventions it follows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from ...errors import clip
from ...message import Json, to_json

MODEL, TOOL, AGENT, OTHER = "model", "tool", "agent", "other"
DROPPED = False
"""In place of messages that the emitter had no room for."""
MALFORMED = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)
"""What reading a record of the wrong shape may raise. `problem` puts it into words."""

_KINDS = {
    **dict.fromkeys(["chat", "text_completion", "generate_content", "LLM"], MODEL),
    **dict.fromkeys(["execute_tool", "TOOL"], TOOL),
    **dict.fromkeys(["invoke_agent", "AGENT"], AGENT),
}
_ERROR = (2, "STATUS_CODE_ERROR")
_ABSENT: Json = {}
_YEAR_2262 = 1 << 63


class Span(NamedTuple):
    id: str
    parent: str
    kind: str
    start: int
    """Nanoseconds since 1970, or 0 if unknown."""
    end: int
    error: str | None
    heard: Any
    """A model's input or a tool's arguments, as it was recorded. Text stays unparsed until it is needed."""
    said: Any
    """A model's output, or a tool's result."""
    name: str
    """The model or the tool."""
    call_id: Any = None
    """Of a tool's call, as is `result_type`, which only our own export gives."""
    result_type: Any = None
    instructions: Any = None
    tokens: tuple[int, int] = (0, 0)
    """In and out."""
    exported: Any = None
    """Our own record of the trial. It is empty if the export had no content, and None if the span is not ours."""


Row = tuple[str, str, tuple[Any, ...]]
"""A trace id, a conversation id if the span has one, and a `Span` as a plain tuple, which is cheaper to store."""


def spans_in(request: Json) -> Iterator[Json]:
    for resource in request["resourceSpans"]:
        for scope in (
            resource.get("scopeSpans") or resource.get("instrumentationLibrarySpans") or ()
        ):
            yield from scope.get("spans", ())


def read_span(span: Json) -> Row:
    """This runs for every span, so it decodes only the attributes that it needs."""
    attributes = {
        attribute["key"]: attribute.get("value") for attribute in span.get("attributes", ())
    }
    get = attributes.get
    session, operation = (
        get("gen_ai.conversation.id") or get("session.id"),
        get("gen_ai.operation.name"),
    )
    kind = operation and _KINDS.get(operation.get("stringValue"))
    kind = kind or _KINDS.get(plain(get("openinference.span.kind")), OTHER)
    error = None
    if (span.get("status") or _ABSENT).get("code") in _ERROR or "error.type" in attributes:
        error = _error(span, attributes)

    heard = said = name = call_id = result_type = instructions = exported = None
    tokens = 0, 0
    if kind == TOOL:
        heard = plain(get("gen_ai.tool.call.arguments") or get("input.value"))
        said = plain(get("gen_ai.tool.call.result") or get("output.value"))
        name = plain(get("gen_ai.tool.name") or get("tool.name")) or span["name"].removeprefix(
            "execute_tool "
        )
        call_id = plain(get("gen_ai.tool.call.id") or get("tool.id")) or ""
        result_type = plain(get("agentgym.result.type"))
    elif kind != OTHER:
        heard, said = plain(get("gen_ai.input.messages")), plain(get("gen_ai.output.messages"))
        if heard is None and said is None:
            heard, said = _openinference(kind, span, attributes)
        name = plain(
            get("gen_ai.response.model") or get("gen_ai.request.model") or get("llm.model_name")
        )
        instructions = plain(get("gen_ai.system_instructions"))
        tokens = (
            int(plain(get("gen_ai.usage.input_tokens") or get("llm.token_count.prompt")) or 0),
            int(plain(get("gen_ai.usage.output_tokens") or get("llm.token_count.completion")) or 0),
        )
        exported = (plain(get("agentgym.trial")) or "") if "agentgym.run" in attributes else None
    trace, id = span["traceId"], span["spanId"]
    if not (trace and id and isinstance(trace, str)):
        raise ValueError("it has no id")
    parent, start = span.get("parentSpanId"), in_range(int(span["startTimeUnixNano"]))
    fields = (
        trace + id,
        trace + parent if parent else "",
        kind,
        start,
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
    return trace, str(plain(session) or "") if session else "", fields


def in_range(nanoseconds: int) -> int:
    if not 0 <= nanoseconds < _YEAR_2262:
        raise ValueError("its time is out of range")
    return nanoseconds


def plain(value: Json | None) -> Any:
    """An OTLP typed value as a Python one."""
    if not value:
        return None
    if "stringValue" in value:
        return value["stringValue"]
    if "intValue" in value:
        return int(value["intValue"])
    ((kind, content),) = value.items()
    if kind == "arrayValue":
        return [plain(item) for item in content.get("values", ())]
    if kind == "kvlistValue":
        return {item["key"]: plain(item.get("value")) for item in content.get("values", ())}
    return content


def _error(span: Json, attributes: Json) -> str:
    found = (a for event in span.get("events", ()) for a in event.get("attributes", ()))
    raised = next((plain(a["value"]) for a in found if a["key"] == "exception.message"), None)
    message = (span.get("status") or _ABSENT).get("message")
    return str(message or raised or plain(attributes.get("error.type")) or "error")


def _openinference(kind: str, span: Json, attributes: Json) -> tuple[Any, Any]:
    """A span's input and output."""
    if kind == AGENT:
        return _as_message("user", attributes.get("input.value")), _as_message(
            "assistant", attributes.get("output.value")
        )
    if span.get("droppedAttributesCount"):
        return _bodies(attributes)
    return _flattened("llm.input_messages.", attributes), _flattened(
        "llm.output_messages.", attributes
    )


def _flattened(prefix: str, attributes: Json) -> Json | None:
    found = {
        key: value.get("stringValue") or ""
        for key, value in attributes.items()
        if key.startswith(prefix) and value
    }
    return found or None


def _bodies(attributes: Json) -> tuple[Any, Any]:
    """Some 40 messages pass the SDK's limit on attributes. OpenInference then still has the request and the reply."""
    try:
        request, reply = (
            orjson.loads(plain(attributes[name])) for name in ("input.value", "output.value")
        )
        return request["messages"], [
            reply["choices"][0]["message"] if "choices" in reply else reply
        ]
    except (LookupError, TypeError, ValueError):
        return DROPPED, DROPPED


def _as_message(role: str, value: Json | None) -> Any:
    text = plain(value)
    return text and to_json([{"role": role, "parts": [{"type": "text", "content": text}]}])


def problem(error: Exception) -> str:
    if isinstance(error, orjson.JSONDecodeError):
        return f"not valid JSON, perhaps cut short ({error.msg})"
    if isinstance(error, KeyError):
        return f"{error} is missing or unknown"
    return clip(str(error), 200) if isinstance(error, ValueError) else "a field has the wrong type"
