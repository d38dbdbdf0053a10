"""Read messages whose format is not known beforehand: an agent's action, or a whole log."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, Literal

from pydantic import BaseModel

from ..errors import InputError, clip, unknown
from ..message import Call, Json, Message, storable, to_json
from . import chat, messages, responses

LogRole = Literal["system", "user", "assistant", "tool"]

ROLES: dict[str, LogRole] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
}
"""The names that logs give to each role."""

ITEM_ROLES: dict[str, LogRole] = {
    "reasoning": "assistant",
    "function_call": "assistant",
    "function_call_output": "tool",
}
"""The items of the Responses API that have a type in place of a role."""

MALFORMED = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)
"""The errors that reading JSON of the wrong shape may raise."""

_ANTHROPIC_BLOCKS = {"tool_use", "thinking", "redacted_thinking"}
_TEXT_BLOCKS = ("text", "input_text", "output_text")
_CALL_KEYS = {"name", "arguments", "id"}
_MESSAGE_KEYS = {"role", "content", "tool_calls"}


def read_action(action: Any) -> Message:
    """Read text, a `{"name", "arguments"}` call, or a model's reply in any of the three formats.

    A reply may be a dict or the object that a client library returns.
    """
    if isinstance(action, Message):
        return action
    if isinstance(action, str):
        return Message("assistant", storable(action))
    try:
        return _read_reply(_as_dict(action))
    except (AttributeError, LookupError, TypeError, ValueError):
        raise InputError(
            'an action is a string, {"name": ..., "arguments": {...}} or an assistant message, '
            f"not {clip(repr(action), 200)}"
        ) from None


def _read_reply(fields: Json) -> Message:
    if "name" in fields and fields.keys() <= _CALL_KEYS:
        call = Call.of(fields["name"], fields.get("arguments", ""), fields.get("id") or "")
        return Message("assistant", calls=(call,))
    if "choices" in fields:
        return chat.reply(fields)
    if "output" in fields:
        return responses.reply(fields)
    if isinstance(fields.get("content"), list):
        blocks = [_as_dict(block) for block in fields["content"]]
        is_responses_item = any(block["type"] in ("output_text", "refusal") for block in blocks)
        if is_responses_item and fields.get("type") == "message":
            return responses.from_items([{**fields, "content": blocks}])
        is_whole_reply = fields.get("type") == "message"
        has_own_blocks = any(block["type"] in _ANTHROPIC_BLOCKS for block in blocks)
        if is_whole_reply or (has_own_blocks and not fields.get("tool_calls")):
            return messages.reply({**fields, "content": blocks})
    if fields.get("role", "assistant") != "assistant" or not fields.keys() & _MESSAGE_KEYS:
        raise ValueError("it is not an assistant message")
    calls = [_as_dict(call) for call in fields.get("tool_calls") or ()]
    return chat.from_chat({**fields, "tool_calls": calls})


def _as_dict(value: Any) -> Any:
    if type(value) is not dict and isinstance(value, BaseModel):
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
    return value


def read_log(entries: Sequence[Json], separator: str = "") -> list[Message]:
    """Read logged Chat Completions messages, Anthropic messages or Responses items.

    `separator` goes between the text blocks of one message. An entry of the wrong shape raises
    one of `MALFORMED`.
    """
    has_items = any(entry.get("type") in ITEM_ROLES for entry in entries)
    found: list[Message] = []
    for role, group in groupby(entries, role_of):
        if role == "assistant" and has_items:
            # The Responses API spreads one reply over several items.
            found.append(responses.from_items([_as_item(entry) for entry in group], separator))
        else:
            for entry in group:
                found += _read_entry(role, entry, separator)
    return found


def role_of(entry: Json) -> LogRole:
    """The role of a log's entry, under our name for it."""
    if "role" not in entry and "type" in entry:
        if entry["type"] not in ITEM_ROLES:
            raise InputError(unknown("type of item", entry["type"], ITEM_ROLES))
        return ITEM_ROLES[entry["type"]]
    name = str(entry["role"]).strip().lower()
    if name not in ROLES:
        raise InputError(unknown("role", entry["role"], ROLES))
    return ROLES[name]


def _as_item(entry: Json) -> Json:
    """An entry as an output item of the Responses API, which also takes plain messages."""
    if entry.get("type") in ITEM_ROLES:
        return entry
    if entry.get("tool_calls"):
        raise InputError("a log cannot mix Responses items with Chat Completions tool_calls")
    content = entry["content"]
    if isinstance(content, str):
        content = [{"type": "output_text", "text": content}]
    return entry | {"type": "message", "content": content}


def _read_entry(role: LogRole, entry: Json, separator: str) -> list[Message]:
    content = entry.get("content")
    if "parts" in entry:
        raise InputError("a message has parts; write it with content, as Chat Completions does")
    if role == "system":
        return [Message("system", _as_text(content))]
    if entry.get("type") == "function_call_output":
        return [_result(entry["output"], entry.get("call_id"), failed=False)]
    if role == "tool":
        failed = entry.get("is_error") or entry.get("status") == "error"
        return [_result(content, entry.get("tool_call_id"), failed)]

    if isinstance(content, str) and len(entry) == 2:  # only a role and text, as most entries are
        return [Message(role, storable(content))]
    message = _read_turn(entry, separator)
    if role == "user":
        message = Message("user", message.text, message.calls, message.extra)
    if not isinstance(content, list):
        return [message]
    # Anthropic puts tool results in a user message, usually with nothing else in it.
    results = [
        _result(block.get("content"), block.get("tool_use_id"), block.get("is_error"))
        for block in content
        if block.get("type") == "tool_result"
    ]
    if results and not (message.text or message.calls):
        return results
    return [*results, message]


def _read_turn(entry: Json, separator: str) -> Message:
    """The words and calls in a message from the agent or the user."""
    content = entry.get("content")
    if content is None and ("choices" in entry or "output" in entry):
        return _read_reply(entry)
    calls = [_as_chat_call(call) for call in entry.get("tool_calls") or ()]
    if entry.get("function_call"):  # the older form of tool_calls
        calls.append(_as_chat_call(entry["function_call"]))
    if not isinstance(content, list):
        content = _as_text(content)
    elif not calls:
        has_own_blocks = any(block.get("type") in _ANTHROPIC_BLOCKS for block in content)
        if has_own_blocks or "stop_reason" in entry:
            return messages.from_blocks(content, entry.get("stop_reason"), separator)
    return chat.from_chat(entry | {"content": content, "tool_calls": calls}, separator)


def _as_chat_call(call: Json) -> Json:
    """A call in the layout of Chat Completions. LangChain logs one as `{"id", "name", "args"}`."""
    given = call.get("function", call)
    arguments = given.get("arguments", given.get("args"))
    if arguments is None:
        arguments = ""
    function = {"name": given["name"], "arguments": arguments}
    if "function" in call:
        return call | {"function": function}
    return {"id": call.get("id"), "function": function}


def _result(content: Any, call_id: str | None, failed: object) -> Message:
    return Message("tool", _as_text(content), call_id=call_id or "", ok=not failed)


def _as_text(content: Any) -> str:
    """Content as text. Anything other than a string or a list of text blocks is written as JSON."""
    if content is None:
        return ""
    if isinstance(content, str):
        return content
    if content and isinstance(content, list) and all(map(_is_text_block, content)):
        return "\n".join(block["text"] for block in content)
    return to_json(content)


def _is_text_block(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") in _TEXT_BLOCKS
