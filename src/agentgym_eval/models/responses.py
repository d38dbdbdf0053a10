"""OpenAI's Responses API."""

from collections.abc import Sequence
from dataclasses import replace

from .._util.files import fingerprint
from ..message import Call, Json, Message, storable, to_json
from .wire import Usage, mark_unfinished, openai_text, openai_usage, original_parts, require_list

PATH = "/responses"
_ORIGINAL_ITEMS = "response_items"  # their key in `Message.extra`
_UNFINISHED = ("failed", "cancelled", "queued", "in_progress")


def request(messages: Sequence[Message], tools: Sequence[Json], cache: bool) -> Json:
    body: Json = {
        "input": [item for message in messages for item in _items(message)],
        "store": False,
    }
    if tools:
        body["tools"] = [
            {"type": "function", "strict": False, **tool["function"]} for tool in tools
        ]
    if cache:
        body["prompt_cache_key"] = fingerprint(messages[0].text)
    return body


def _items(message: Message) -> list[Json]:
    if message.role == "tool":
        return [
            {"type": "function_call_output", "call_id": message.call_id, "output": message.text}
        ]
    calls: list[Json] = [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.json}
        for call in message.calls
    ]
    original = original_parts(message, _ORIGINAL_ITEMS, "function_call", calls)
    if original:
        return original
    if message.text:
        return [{"role": message.role, "content": message.text}, *calls]
    return calls


def structured(schema: Json) -> Json:
    return {
        "text": {
            "format": {"type": "json_schema", "name": "reply", "schema": schema, "strict": True}
        }
    }


def reply(response: Json) -> Message:
    if response.get("error") or response.get("status") in _UNFINISHED:
        raise ValueError("the response failed, or is not finished")
    items = require_list(response["output"])
    message = from_items(items)
    reason = stop_reason(response)
    if reason and message.calls:
        ends_in_call = items[-1]["type"] == "function_call"
        return replace(message, calls=mark_unfinished(message.calls, reason, ends_in_call))
    return message


def stop_reason(response: Json) -> str:
    if response.get("status") != "incomplete":
        return ""
    return str((response.get("incomplete_details") or {}).get("reason") or "incomplete")


def refusal(response: Json) -> str:
    """The words with which the model itself declined, if it did."""
    said = [item for item in response["output"] if item["type"] == "message"]
    return "".join(part.get("refusal") or "" for item in said for part in item["content"])


def from_items(items: list[Json], separator: str = "") -> Message:
    """Parse the output items of one reply. `separator` goes between the parts of an item's text."""
    texts = [openai_text(item["content"], separator) for item in items if item["type"] == "message"]
    calls = tuple(
        Call.of(item["name"], item.get("arguments", ""), item.get("call_id") or "")
        for item in items
        if item["type"] == "function_call"
    )
    extra = to_json({_ORIGINAL_ITEMS: items})
    return Message("assistant", storable("\n\n".join(texts)), calls, extra)


def usage(reported: Json) -> Usage:
    return openai_usage(reported, "input_tokens", "output_tokens")
