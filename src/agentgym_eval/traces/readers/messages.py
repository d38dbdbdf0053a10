"""Read the messages in a span, in the GenAI conventions or in OpenInference's.

Messages in a provider's own format, which chat logs hold, are parsed by `models.read_log`.
"""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import orjson

from ...errors import InputError, clip
from ...message import Call, Json, Message, to_json
from ...models.log_blocks import MEDIA_AND_THOUGHTS, with_known_blocks
from ...models.reading import ROLES, read_log, role_of
from .spans import DROPPED

HIDDEN = "__REDACTED__"  # what OpenInference leaves in place of content
ECHO = "tool-call"
"""The role under which smolagents repeats a call as prose. The call itself has a span."""

_FLAT_ROLES = {**ROLES, ECHO: ECHO, "tool-response": "tool"}
_FLAT_BLOCKS = {"text", "input_text", "output_text", "tool_use", *MEDIA_AND_THOUGHTS}
_FLAT_KEY = re.compile(
    r"llm\.\w+\.(\d+)\.message\.(?:(tool_calls|contents)\.(\d+)\.)?(?:\w+\.)*(\w+)"
)


class LoggedCall(NamedTuple):
    """A tool call whose arguments have not been parsed yet."""

    id: str
    name: str
    arguments: Any


class LoggedTurn(NamedTuple):
    """A message as a span holds it.

    Every span repeats the history, so most are thrown away. This is cheaper to make than a
    `Message`, because it checks nothing.
    """

    role: str
    text: str | None
    calls: tuple[LoggedCall, ...] = ()
    # The rest describes a tool's result.
    call_id: str = ""
    failed: bool = False


class NoContent(Exception):
    """The instrumentation was told to leave the words out."""


class HistoryReader:
    """Reads the inputs of one conversation's spans, in order.

    An input usually begins with the whole of the previous one, and that part is not parsed again.
    """

    def __init__(self) -> None:
        self._prefix = ""  # the previous input's JSON, with a comma in place of its last bracket
        self._turns: list[LoggedTurn] = []

    def read(self, recorded: Any) -> list[LoggedTurn]:
        if not isinstance(recorded, str):
            return read_turns(recorded)
        if self._turns and recorded.startswith(self._prefix):
            self._turns = self._turns + read_turns("[" + recorded[len(self._prefix) :])
        else:
            self._turns = read_turns(recorded)
        self._prefix = recorded[:-1] + ","
        return self._turns


def read_turns(recorded: Any) -> list[LoggedTurn]:
    """Read a list of messages, that list as JSON text, or OpenInference's attributes."""
    if recorded is DROPPED:
        raise ValueError("a span has lost attributes; raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT")
    if isinstance(recorded, dict):
        return _from_flattened(recorded)
    if isinstance(recorded, str):
        recorded = orjson.loads(recorded)
    turns: list[LoggedTurn] = []
    entries: list[Json] = []  # those in a provider's format, where one message may take several
    for message in recorded or ():
        if "parts" not in message:
            entries.append(message)
            continue
        if entries:
            turns += _from_log(entries)
            entries = []
        turns += _from_parts(message)
    if entries:
        turns += _from_log(entries)
    return turns


def _from_parts(message: Json) -> list[LoggedTurn]:
    """Read a message in the GenAI conventions, where a message of any role may hold results."""
    role = ROLES.get(message["role"]) or role_of(message)
    text = ""
    calls = []
    results = []
    for part in message["parts"]:
        kind = part["type"]
        if kind == "text":
            content = part.get("content", HIDDEN)
            if content == HIDDEN:
                raise NoContent
            if text:
                text += "\n"
            text += content
        elif kind == "tool_call":
            arguments = part.get("arguments") or ""
            calls.append(LoggedCall(part.get("id") or "", part["name"], arguments))
        elif kind == "tool_call_response":
            result = part.get("response", part.get("result"))
            failed = bool(part.get("is_error"))
            results.append(LoggedTurn("tool", as_text(result), (), part.get("id") or "", failed))
        elif kind not in MEDIA_AND_THOUGHTS:
            raise InputError(f"unknown type of part {clip(str(kind), 60)!r}")
    if results and not (text or calls):
        return results
    return [*results, LoggedTurn(role, text, tuple(calls))]


def _from_log(entries: list[Json]) -> list[LoggedTurn]:
    for entry in entries:
        is_empty = entry.get("content") is None and not entry.get("tool_calls")
        if is_empty and role_of(entry) == "user":
            raise NoContent
    messages = read_log(with_known_blocks(entries), separator="\n")
    return [_as_turn(message) for message in messages]


def _as_turn(message: Message) -> LoggedTurn:
    if message.role == "tool":
        # Without text here, the result is taken from the tool's span.
        text = message.text or None
        return LoggedTurn("tool", text, call_id=message.call_id, failed=not message.ok)
    return LoggedTurn(message.role, message.text, tuple(map(_as_logged_call, message.calls)))


def _as_logged_call(call: Call) -> LoggedCall:
    if call.malformed is not None and not call.arguments:
        return LoggedCall(call.id, call.name, call.malformed)
    return LoggedCall(call.id, call.name, call.json)


def _from_flattened(attributes: dict[str, str]) -> list[LoggedTurn]:
    """Read OpenInference's messages, which have an attribute for each field of each message."""
    messages: dict[int, dict[Any, str]] = {}
    for key, value in attributes.items():
        index, field = _parse_key(key)
        if index in messages:
            messages[index][field] = value
        else:
            messages[index] = {field: value}

    turns = []
    for _, fields in sorted(messages.items()):
        text = fields.get("content", "")
        calls = []
        if "function_call_name" in fields:  # the older form of tool_calls
            arguments = fields.get("function_call_arguments_json", "")
            calls.append(LoggedCall("", fields["function_call_name"], arguments))
        for field in sorted([field for field in fields if type(field) is tuple]):
            group, number, name = field
            if name == "name":
                call_id = fields.get((group, number, "id"), "")
                arguments = fields.get((group, number, "arguments"), "")
                call = LoggedCall(call_id, fields[field], arguments)
                # A call may be listed among the blocks as well as in `tool_calls`.
                if group == "tool_calls" or call_id not in _listed_ids(fields):
                    calls.append(call)
            elif name == "type" and group == "contents" and fields[field] not in _FLAT_BLOCKS:
                raise InputError(f"unknown type of block {clip(fields[field], 60)!r}")
            elif name == "text" and fields.get((group, number, "type")) != "reasoning":
                if text:
                    text += "\n"
                text += fields[field]
        if HIDDEN in text:
            raise NoContent
        if "tool_call_id" in fields:
            turns.append(LoggedTurn("tool", text, tuple(calls), fields["tool_call_id"]))
        else:
            turns.append(LoggedTurn(_FLAT_ROLES[fields["role"]], text, tuple(calls)))
    return turns


def _listed_ids(fields: dict[Any, str]) -> list[str]:
    return [id for field, id in fields.items() if field[::2] == ("tool_calls", "id")]


@lru_cache(maxsize=16_384)
def _parse_key(key: str) -> tuple[int, Any]:
    """The index of the message that an attribute belongs to, and the field that it holds.

    The field is a name. Within a call or a block of content, it is `(group, number, name)`.
    """
    found = _FLAT_KEY.fullmatch(key)
    if not found:
        raise ValueError(f"{key} is not part of a message")
    index, group, number, name = found.groups()
    if group:
        return int(index), (group, int(number), name)
    return int(index), name


def as_text(value: Any) -> str | None:
    """A recorded value as text, or None if nothing was recorded."""
    if value is None or isinstance(value, str):
        return value
    return to_json(value)
