"""Anthropic's Messages API."""

from collections.abc import Sequence

from ..errors import ContextOverflow
from ..message import Call, Json, Message, storable, to_json
from .wire import Usage, mark_unfinished, original_parts, require_list, token_count

PATH = "/v1/messages"
_ORIGINAL_BLOCKS = "anthropic_content"  # their key in `Message.extra`


def request(messages: Sequence[Message], tools: Sequence[Json], cache: bool) -> Json:
    marker = {"cache_control": {"type": "ephemeral"}} if cache else {}
    turns: list[Json] = []
    body: Json = {"messages": turns, "max_tokens": 16_000, **marker}
    for message in messages:
        role = "assistant" if message.role == "assistant" else "user"
        if message.role == "system":
            # A marker of its own lets every episode share the cached tools and policy.
            body["system"] = [{"type": "text", "text": message.text, **marker}]
        elif turns and turns[-1]["role"] == role:
            turns[-1]["content"] += _blocks(message)
        else:
            turns.append({"role": role, "content": _blocks(message)})
    if tools:
        body["tools"] = [_tool(tool["function"]) for tool in tools]
    return body


def mark_last_block(body: Json) -> None:
    """Move the request's cache marker to its last block, where every cloud's models take it."""
    turns = body["messages"]
    if "cache_control" in body and turns and turns[-1]["content"]:
        turns[-1]["content"][-1]["cache_control"] = body.pop("cache_control")


def _tool(function: Json) -> Json:
    return {
        "name": function["name"],
        "description": function["description"],
        "input_schema": function["parameters"],
    }


def _blocks(message: Message) -> list[Json]:
    if message.role == "tool":
        result = {
            "type": "tool_result",
            "tool_use_id": message.call_id,
            "content": message.text,
            "is_error": not message.ok,
        }
        return [result]
    calls: list[Json] = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        for call in message.calls
    ]
    original = original_parts(message, _ORIGINAL_BLOCKS, "tool_use", calls)
    if original:
        return original
    if message.text.strip():
        return [{"type": "text", "text": message.text}, *calls]
    return calls


def structured(schema: Json) -> Json:
    return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}


def reply(response: Json) -> Message:
    blocks = require_list(response["content"])
    reason = stop_reason(response)
    if reason == "model_context_window_exceeded":
        raise ContextOverflow("the reply filled the model's context window")
    return from_blocks(blocks, reason)


def stop_reason(response: Json) -> str:
    return str(response.get("stop_reason") or "")


def refusal(response: Json) -> str:
    return ""  # this API has only the stop reason


def from_blocks(blocks: list[Json], stop_reason: str | None, separator: str = "") -> Message:
    """Parse an assistant message's content. `separator` goes between its text blocks."""
    text = separator.join(block["text"] for block in blocks if block["type"] == "text")
    calls = [
        Call.of(block["name"], block.get("input", ""), block.get("id") or "")
        for block in blocks
        if block["type"] == "tool_use"
    ]
    ends_in_call = bool(blocks) and blocks[-1]["type"] == "tool_use"
    marked = mark_unfinished(calls, stop_reason or "", ends_in_call)
    extra = ""
    if any(block["type"] not in ("text", "tool_use") for block in blocks):
        extra = to_json({_ORIGINAL_BLOCKS: blocks})  # thinking must be sent back unchanged
    return Message("assistant", storable(text), marked, extra)


def usage(reported: Json) -> Usage:
    cache_read = token_count(reported.get("cache_read_input_tokens"))
    cache_write = token_count(reported.get("cache_creation_input_tokens"))
    return Usage(
        input_tokens=token_count(reported.get("input_tokens")) + cache_read + cache_write,
        output_tokens=token_count(reported.get("output_tokens")),
        cache_read_tokens=cache_read,
        cache_write_tokens=cache_write,
        speed=str(reported.get("speed") or ""),
    )
