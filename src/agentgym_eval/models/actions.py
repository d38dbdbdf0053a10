"""Read whatever an agent or a user object hands us as one message."""

from typing import Any

from pydantic import BaseModel

from ..core.errors import InputError, clip
from ..core.message import Call, Message, storable
from . import chat, messages, responses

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
            return chat.reply(fields)
        if "output" in fields:
            return responses.reply(fields)
        if isinstance(content := fields.get("content"), list):
            blocks = [_plain(block) for block in content]
            if fields.get("type") == "message" or any(block["type"] in _ANTHROPIC_BLOCKS for block in blocks):
                return messages.reply({**fields, "content": blocks})
        if fields.get("role", "assistant") == "assistant" and fields.keys() & {"role", "content", "tool_calls"}:
            return chat.from_chat({**fields, "tool_calls": [_plain(c) for c in fields.get("tool_calls") or ()]})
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
