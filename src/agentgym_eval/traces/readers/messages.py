"""Messages as the GenAI conventions, OpenInference and chat logs spell them."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import orjson

from ...message import Json, to_json
from .spans import DROPPED

HIDDEN = "__REDACTED__"  # what OpenInference leaves in place of content

_ROLES = {
    "human": "user",
    "ai": "assistant",
    "model": "assistant",
    "developer": "system",
    "function": "tool",
}
_ROLES |= {role: role for role in ["system", "user", "assistant", "tool"]}
_FLAT = re.compile(r"llm\.\w+\.(\d+)\.message\.(?:(tool_calls|contents)\.(\d+)\.)?(?:\w+\.)*(\w+)")


class Asked(NamedTuple):
    id: str
    name: str
    arguments: Any


class Turn(NamedTuple):
    """Histories repeat in every span, so this is cheaper to make than a `Message`, and checks nothing."""

    role: str
    text: str | None
    calls: tuple[Asked, ...] = ()
    call_id: str = ""
    """For a result, as is `failed`."""
    failed: bool = False


class NoContent(Exception):
    """The emitter was told to leave the words out."""


class History:
    """Reads the inputs of one conversation's spans. Each usually begins with the last, which is not read again."""

    def __init__(self) -> None:
        self._stem, self._turns = "", list[Turn]()

    def read(self, recorded: Any) -> list[Turn]:
        if not isinstance(recorded, str):
            return read_turns(recorded)
        if self._turns and recorded.startswith(self._stem):
            self._turns = self._turns + read_turns("[" + recorded[len(self._stem) :])
        else:
            self._turns = read_turns(recorded)
        self._stem = recorded[:-1] + ","
        return self._turns


def read_turns(recorded: Any) -> list[Turn]:
    """From a list of messages, that list as JSON text, or OpenInference's attributes."""
    if recorded is DROPPED:
        raise ValueError("a span has lost attributes; raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT")
    if isinstance(recorded, dict):
        return list(_from_flattened(recorded))
    turns: list[Turn] = []
    for message in orjson.loads(recorded) if isinstance(recorded, str) else recorded or ():
        if (
            role := _ROLES.get(message["role"]) or _ROLES.get(message["role"].strip().lower())
        ) is None:
            raise ValueError(f"a message has the unknown role {message['role']!r}")
        turns += _from_parts(role, message) if "parts" in message else _from_chat(role, message)
    return turns


def _from_parts(role: str, message: Json) -> list[Turn]:
    """The GenAI conventions, in which any message may hold results."""
    text, calls, results = "", [], []
    for part in message["parts"]:
        kind = part["type"]
        if kind == "text":
            if (content := part.get("content", HIDDEN)) == HIDDEN:
                raise NoContent
            text += "\n" + content if text else content
        elif kind == "tool_call":
            calls.append(Asked(part.get("id") or "", part["name"], part.get("arguments") or ""))
        elif kind == "tool_call_response":
            result = part["response"] if "response" in part else part.get("result")
            results.append(Turn("tool", as_text(result), (), part.get("id") or ""))
    if results and not (text or calls):
        return results
    return [*results, Turn(role, text, tuple(calls))]


def _from_chat(role: str, message: Json) -> list[Turn]:
    """Chat Completions, or Anthropic's blocks."""
    content, results = message.get("content"), []
    if role == "tool":
        failed = bool(message.get("is_error")) or message.get("status") == "error"
        return [Turn(role, _words(content), (), message.get("tool_call_id") or "", failed)]
    calls = [
        _asked(call.get("id"), call.get("function", call))
        for call in message.get("tool_calls") or ()
    ]
    if function := message.get("function_call"):
        calls.append(_asked(None, function))
    if isinstance(content, list):
        for block in content:
            if block.get("type") == "tool_use":
                calls.append(Asked(block.get("id") or "", block["name"], block.get("input") or ""))
            elif block.get("type") == "tool_result":
                result = _words(block.get("content", ""))
                results.append(
                    Turn(
                        "tool",
                        result,
                        (),
                        block.get("tool_use_id") or "",
                        bool(block.get("is_error")),
                    )
                )
        content = "\n".join(block["text"] for block in content if "text" in block)
    if content is None and role == "user" and not calls:
        raise NoContent
    if results and not (content or calls):
        return results
    return [*results, Turn(role, as_text(content or message.get("refusal")) or "", tuple(calls))]


def _asked(id: str | None, function: Json) -> Asked:
    return Asked(
        id or "", function["name"], function.get("arguments") or function.get("args") or ""
    )


def _words(result: Any) -> str | None:
    if (
        result
        and isinstance(result, list)
        and all(isinstance(b, dict) and b.get("type") == "text" for b in result)
    ):
        return "\n".join(block["text"] for block in result)
    return as_text(result)


def _from_flattened(attributes: dict[str, str]) -> Iterator[Turn]:
    """OpenInference, which has an attribute for each field of each message."""
    messages: dict[int, dict[Any, str]] = {}
    for key, value in attributes.items():
        index, field = _place(key)
        if index in messages:
            messages[index][field] = value
        else:
            messages[index] = {field: value}
    for _, fields in sorted(messages.items()):
        get = fields.get
        text, calls = get("content", ""), []
        for place in sorted([field for field in fields if type(field) is tuple]):
            group, number, field = place
            if field == "name":
                calls.append(
                    Asked(
                        get((group, number, "id"), ""),
                        fields[place],
                        get((group, number, "arguments"), ""),
                    )
                )
            elif field == "text" and get((group, number, "type")) != "reasoning":
                text = f"{text}\n{fields[place]}" if text else fields[place]
        if HIDDEN in text:
            raise NoContent
        role = "tool" if "tool_call_id" in fields else _ROLES[fields["role"]]
        yield Turn(role, text, tuple(calls), get("tool_call_id", ""))


@lru_cache(maxsize=16_384)
def _place(key: str) -> tuple[int, Any]:
    """An attribute's message, and its field: a name, or for a call or a block its group, number and name."""
    if not (found := _FLAT.fullmatch(key)):
        raise ValueError(f"{key} is not part of a message")
    index, group, number, field = found.groups()
    return int(index), (group, int(number), field) if group else field


def as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else to_json(value)
