"""Read a record of a chat log as if it were the span of a model call."""

from datetime import UTC, datetime
from typing import Any

from ..._util.files import fingerprint
from ...message import Json
from ...models.reading import ITEM_ROLES
from .spans import MODEL, SpanRecord, SpanRow, check_time

_ID_FIELDS = ("conversation_id", "session_id", "thread_id")
_TIME_FIELDS = ("timestamp", "time", "created_at", "created")


def is_one_conversation(items: list[Any]) -> bool:
    """Whether a JSON list is the messages of one conversation, and not a list of records."""
    return all(_is_message(item) and item.keys().isdisjoint(_ID_FIELDS) for item in items)


def _is_message(item: Any) -> bool:
    return isinstance(item, dict) and ("role" in item or str(item.get("type")) in ITEM_ROLES)


def read_record(record: Any, position: int) -> SpanRow:
    """Read a list of messages, or a single message.

    `position` is its place in the input, which tells apart equal messages that have no time or id.
    """
    if isinstance(record, list):
        record = {"messages": record}
    has_list = isinstance(record, dict) and isinstance(record.get("messages"), list)
    if not has_list and not (isinstance(record, dict) and "role" in record):
        raise ValueError(
            "it is neither OTLP spans (resourceSpans) nor a chat log (messages, or role)"
        )
    conversation = _first_value(record, _ID_FIELDS)
    start = _nanoseconds(_first_value(record, _TIME_FIELDS))
    heard: list[Json] = []
    said: list[Json] = []
    if "messages" in record:
        id = fingerprint(record["messages"], start)
        conversation = _first_value(record, (*_ID_FIELDS, "id")) or id
        heard = record["messages"]
    elif conversation is None:
        raise ValueError(f"a message on its own needs one of {', '.join(_ID_FIELDS)}")
    else:
        if start or "id" in record:
            position = 0  # so that a message that was logged twice counts once
        id = fingerprint(record, position)
        if record["role"] == "assistant":
            said = [record]
        else:
            heard = [record]
    span = SpanRecord(
        id=id,
        parent="",
        kind=MODEL,
        start=start,
        end=start,
        error=None,
        heard=heard,
        said=said,
        name=str(record.get("model") or ""),
    )
    return id, conversation, tuple(span)


def _first_value(record: Json, names: tuple[str, ...]) -> str | None:
    for name in names:
        if record.get(name) not in (None, ""):
            return str(record[name])
    return None


def _nanoseconds(time: str | None) -> int:
    """Parse ISO 8601, which is UTC unless it says otherwise, or a Unix time in any usual unit."""
    if time is None:
        return 0
    try:
        seconds = float(time)
    except ValueError:
        moment = datetime.fromisoformat(time)
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    while 1e11 < seconds < 1e21:  # milliseconds, microseconds or nanoseconds
        seconds /= 1000
    return check_time(int(seconds * 1e9))
