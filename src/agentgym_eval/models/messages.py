"""Anthropic's Messages API."""

from collections.abc import Sequence
from dataclasses import replace

import orjson

from ..errors import ContextOverflow
from ..message import Call, Json, Message, storable, to_json
from .wire import Usage, count, listed

PATH = "/v1/messages"
_KEPT = "anthropic_content"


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
        body["tools"] = [
            {"name": f["name"], "description": f["description"], "input_schema": f["parameters"]}
            for f in (tool["function"] for tool in tools)
        ]
    return body


def _blocks(message: Message) -> list[Json]:
    if message.role == "tool":
        result = {
            "tool_use_id": message.call_id,
            "content": message.text,
            "is_error": not message.ok,
        }
        return [{"type": "tool_result", **result}]
    calls = (
        {"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments}
        for c in message.calls
    )
    if kept := message.extra and orjson.loads(message.extra).get(_KEPT):
        return [block | next(calls) if block["type"] == "tool_use" else block for block in kept]
    return [{"type": "text", "text": message.text}, *calls] if message.text.strip() else list(calls)


def structured(schema: Json) -> Json:
    return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}


def reply(response: Json) -> Message:
    blocks, stop = listed(response["content"]), response.get("stop_reason")
    if stop == "model_context_window_exceeded":
        raise ContextOverflow("the reply filled the model's context window")
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    calls = [
        Call.of(b["name"], b.get("input", ""), b.get("id") or "")
        for b in blocks
        if b["type"] == "tool_use"
    ]
    # Unlike text arguments, an unfinished object still parses, and must not be run.
    cut_off = stop == "max_tokens" and calls and blocks[-1]["type"] == "tool_use"
    for index in (
        range(len(calls)) if stop == "schema_enforcement_failed" else [-1] if cut_off else []
    ):
        calls[index] = replace(calls[index], malformed=f"an unfinished call ({stop})")
    thinks = any(block["type"] not in ("text", "tool_use") for block in blocks)
    return Message(
        "assistant", storable(text), tuple(calls), to_json({_KEPT: blocks}) if thinks else ""
    )


def usage(reported: Json) -> Usage:
    names = (
        "input_tokens",
        "output_tokens",
        "cache_read_input_tokens",
        "cache_creation_input_tokens",
    )
    fresh, output, read, written = (count(reported.get(name)) for name in names)
    return Usage(fresh + read + written, output, read, written)
