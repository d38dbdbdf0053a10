"""OpenAI's Responses API."""

from collections.abc import Iterator, Sequence

import orjson

from .._util.files import fingerprint
from ..message import Call, Json, Message, storable, to_json
from .wire import Usage, listed, openai_usage

PATH = "/responses"
_KEPT = "response_items"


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


def _items(message: Message) -> Iterator[Json]:
    if message.role == "tool":
        yield {"type": "function_call_output", "call_id": message.call_id, "output": message.text}
        return
    calls = (
        {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.json}
        for c in message.calls
    )
    if kept := message.extra and orjson.loads(message.extra).get(_KEPT):
        # The episode may have given a call a new id, or emptied arguments that did not parse.
        yield from (
            item | next(calls) if item["type"] == "function_call" else item for item in kept
        )
        return
    if message.text:
        yield {"role": message.role, "content": message.text}
    yield from calls


def structured(schema: Json) -> Json:
    return {
        "text": {
            "format": {"type": "json_schema", "name": "reply", "schema": schema, "strict": True}
        }
    }


def reply(response: Json) -> Message:
    if response.get("error") or response.get("status") in (
        "failed",
        "cancelled",
        "queued",
        "in_progress",
    ):
        raise ValueError("the response failed, or is not finished")
    items = listed(response["output"])
    texts = [
        "".join(part.get("text") or part.get("refusal") or "" for part in item["content"])
        for item in items
        if item["type"] == "message"
    ]
    calls = tuple(
        Call.of(item["name"], item.get("arguments", ""), item.get("call_id") or "")
        for item in items
        if item["type"] == "function_call"
    )
    return Message("assistant", storable("\n\n".join(texts)), calls, to_json({_KEPT: items}))


def usage(reported: Json) -> Usage:
    return openai_usage(reported, "input_tokens", "output_tokens")
