"""Chat Completions: the format of compatible servers, and of the messages that users see."""

from collections.abc import Sequence
from typing import Any

import orjson
from pydantic import BaseModel

from ..errors import InputError, clip
from ..message import Call, Json, Message, storable, to_json
from . import messages, responses
from .wire import Usage, openai_usage

PATH = "/chat/completions"
_MESSAGE_KEYS = {
    "role",
    "content",
    "tool_calls",
    "refusal",
    "annotations",
    "audio",
    "function_call",
    "parsed",
}
_CALL_KEYS = {"id", "type", "function", "index"}


def to_chat(message: Message) -> Json:
    """A new dict each time, so that whoever gets it may change it."""
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
    chat: Json = {"role": message.role, "content": message.text}
    if message.calls:
        chat["content"] = message.text or None
        chat["tool_calls"] = [_call_to_chat(call) for call in message.calls]
    return chat | orjson.loads(message.extra) if message.extra else chat


def _call_to_chat(call: Call) -> Json:
    chat = {
        "id": call.id,
        "type": "function",
        "function": {"name": call.name, "arguments": call.json},
    }
    return chat | orjson.loads(call.extra) if call.extra else chat


def from_chat(chat: Json) -> Message:
    content = chat.get("content") or chat.get("refusal") or ""
    if isinstance(content, list):
        content = "".join(part.get("text") or part.get("refusal") or "" for part in content)
    calls = tuple(
        Call.of(
            call["function"].get("name") or "",
            call["function"].get("arguments", ""),
            call.get("id") or "",
            _extra(call, _CALL_KEYS),
        )
        for call in chat.get("tool_calls") or ()
    )
    return Message("assistant", storable(content), calls, _extra(chat, _MESSAGE_KEYS))


def _extra(fields: Json, known: set[str]) -> str:
    """Reasoning and signatures go by many names, so whatever we do not know is sent back as it came."""
    extra = {key: value for key, value in fields.items() if key not in known and value is not None}
    return to_json(extra) if extra else ""


def request(messages: Sequence[Message], tools: Sequence[Json], cache: bool) -> Json:
    # These servers cache a repeated prefix without being asked.
    return {"messages": [to_chat(message) for message in messages]} | (
        {"tools": tools} if tools else {}
    )


def structured(schema: Json) -> Json:
    return {
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "reply", "schema": schema, "strict": True},
        }
    }


def reply(response: Json) -> Message:
    choice = response["choices"][0]
    if choice.get("finish_reason") in ("error", "abort"):
        raise ValueError("the server broke off its reply")
    if not (
        choice["message"] or choice.get("finish_reason")
    ):  # else it would count as the model's silence
        raise ValueError("there is no message")
    return from_chat(choice["message"])


def usage(reported: Json) -> Usage:
    return openai_usage(reported, "prompt_tokens", "completion_tokens")


_ANTHROPIC_BLOCKS = {"tool_use", "thinking", "redacted_thinking"}


def read_action(action: Any) -> Message:
    """Accept text, `{"name", "arguments"}`, or a reply in any of the three formats, as a dict or an object."""
    if isinstance(action, Message):
        return action
    if isinstance(action, str):
        return Message("assistant", storable(action))
    try:
        fields = _plain(action)
        if "name" in fields and fields.keys() <= {"name", "arguments", "id"}:
            call = Call.of(fields["name"], fields.get("arguments", ""), fields.get("id") or "")
            return Message("assistant", calls=(call,))
        if "choices" in fields:
            return reply(fields)
        if "output" in fields:
            return responses.reply(fields)
        if isinstance(content := fields.get("content"), list):
            blocks = [_plain(block) for block in content]
            if fields.get("type") == "message" or any(
                block["type"] in _ANTHROPIC_BLOCKS for block in blocks
            ):
                return messages.reply({**fields, "content": blocks})
        if fields.get("role", "assistant") == "assistant" and fields.keys() & {
            "role",
            "content",
            "tool_calls",
        }:
            return from_chat(
                {**fields, "tool_calls": [_plain(c) for c in fields.get("tool_calls") or ()]}
            )
    except (AttributeError, LookupError, TypeError, ValueError):
        pass
    raise InputError(
        'an action is a string, {"name": ..., "arguments": {...}} or an assistant message, '
        f"not {clip(repr(action), 200)}"
    )


def _plain(value: Any) -> Any:
    if type(value) is not dict and isinstance(value, BaseModel):
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
    return value
