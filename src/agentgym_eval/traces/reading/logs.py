"""Plain chat logs, in which a record is a conversation or one message."""

from datetime import UTC, datetime
from typing import Any

from ...core.files import fingerprint
from ...core.message import Json
from .spans import MODEL, Row, Span, in_range

IDS = ("conversation_id", "session_id", "thread_id")
_TIMES = ("timestamp", "time", "created_at", "created")


def read_log(record: Any, position: int) -> Row:
    """A record as the span of a model call. `position` tells apart messages that have neither time nor id."""
    record = {"messages": record} if isinstance(record, list) else record
    if not isinstance(record, dict) or not (isinstance(record.get("messages"), list) or "role" in record):
        raise ValueError("it is neither OTLP spans (resourceSpans) nor a chat log (messages, or role)")
    conversation, start = _first(record, IDS), _nanoseconds(_first(record, _TIMES))
    if "messages" in record:
        id, heard, said = fingerprint(record["messages"], start), record["messages"], list[Json]()
        conversation = _first(record, (*IDS, "id")) or id
    elif conversation is None:
        raise ValueError(f"a message on its own needs one of {', '.join(IDS)}")
    else:
        id = fingerprint(record, 0 if start or "id" in record else position)
        heard, said = ([], [record]) if record["role"] == "assistant" else ([record], [])
    span = Span(id, "", MODEL, start, start, None, heard, said, name=str(record.get("model") or ""))
    return id, str(conversation), tuple(span)


def _first(record: Json, names: tuple[str, ...]) -> Any:
    return next((str(record[name]) for name in names if record.get(name) not in (None, "")), None)


def _nanoseconds(time: str | None) -> int:
    """From ISO 8601, which is UTC unless it says otherwise, or from a count since 1970 in any usual unit."""
    if time is None:
        return 0
    try:
        seconds = float(time)
    except ValueError:
        moment = datetime.fromisoformat(time)
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    while 1e11 < seconds < 1e21:
        seconds /= 1000
    return in_range(int(seconds * 1e9))
