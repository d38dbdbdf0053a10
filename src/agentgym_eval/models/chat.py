"""Chat Completions: the format of compatible servers, and of the messages that agents get."""

from collections.abc import Sequence
from dataclasses import replace

import orjson

from ..message import Call, Json, Message, storable, to_json
from .wire import Usage, mark_unfinished, openai_text, openai_usage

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
_BROKEN_OFF = ("error", "abort", "network_error", "insufficient_system_resource")
_CALL_KEYS = {"id", "type", "function", "index"}


def to_chat(message: Message) -> Json:
    """A message in this format. The dict is new each time, so the caller may change it."""
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
    chat: Json = {"role": message.role, "content": message.text}
    if message.calls:
        chat["content"] = message.text or None
        chat["tool_calls"] = [_call_to_chat(call) for call in message.calls]
    if message.extra:
        chat |= orjson.loads(message.extra)
    return chat


def _call_to_chat(call: Call) -> Json:
    chat = {
        "id": call.id,
        "type": "function",
        "function": {"name": call.name, "arguments": call.json},
    }
    if call.extra:
        chat |= orjson.loads(call.extra)
    return chat


def from_chat(chat: Json, separator: str = "") -> Message:
    """Parse an assistant message. `separator` goes between the parts of its text."""
    content = chat.get("content") or chat.get("refusal") or ""
    known = _MESSAGE_KEYS
    if isinstance(content, list):
        if any(part.get("type") == "thinking" for part in content):
            known = known - {"content"}  # Mistral's thinking must be sent back in its place
        content = openai_text(content, separator)
    calls = tuple(
        Call.of(
            call["function"].get("name") or "",
            call["function"].get("arguments", ""),
            call.get("id") or "",
            _extra(call, _CALL_KEYS),
        )
        for call in chat.get("tool_calls") or ()
    )
    return Message("assistant", storable(content), calls, _extra(chat, known))


def _extra(fields: Json, known: set[str]) -> str:
    """The fields that we do not know, as JSON.

    Providers have many names for reasoning and signatures, and need them sent back unchanged.
    """
    extra = {key: value for key, value in fields.items() if key not in known and value is not None}
    return to_json(extra) if extra else ""


def request(messages: Sequence[Message], tools: Sequence[Json], cache: bool) -> Json:
    # These servers cache a repeated prefix without being asked.
    body: Json = {"messages": [to_chat(message) for message in messages]}
    if tools:
        body["tools"] = tools
    return body


def structured(schema: Json) -> Json:
    return {
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "reply", "schema": schema, "strict": True},
        }
    }


def reply(response: Json) -> Message:
    choice = response["choices"][0]
    reason = stop_reason(response)
    if reason in _BROKEN_OFF:
        raise ValueError("the server broke off its reply")
    if not reason and not any(part for key, part in choice["message"].items() if key != "role"):
        # This is the server's fault, and must not count as a model that said nothing.
        raise ValueError("there is no message")
    message = from_chat(choice["message"])
    if message.calls and reason not in ("stop", "tool_calls"):
        return replace(message, calls=mark_unfinished(message.calls, reason, ends_in_call=True))
    return message


def stop_reason(response: Json) -> str:
    reason = str(response["choices"][0].get("finish_reason") or "").lower()
    return reason.partition(":")[0]  # Gemini adds a detail, as in "content_filter: OTHER"


def refusal(response: Json) -> str:
    """The words with which the model itself declined, if it did."""
    return str((response["choices"][0]["message"] or {}).get("refusal") or "")


def usage(reported: Json) -> Usage:
    return openai_usage(reported, "prompt_tokens", "completion_tokens")
