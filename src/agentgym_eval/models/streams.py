"""Put a streamed reply together as the body that the same request gets without streaming."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import orjson

from ..message import Json
from . import chat, responses
from .replies import parse_body
from .wire import Wire

_BLANK_LINE = re.compile(rb"(?:\r\n|\n|\r(?!\n|\Z)){2}")
_LAST_EVENTS = {
    "response.completed",
    "response.incomplete",
    "response.failed",
    "message_stop",
    "error",
}
_SENT_WHOLE = ("id", "type", "role", "name")  # some servers repeat these in every chunk


class Splitter:
    """Cuts server-sent events out of bytes, wherever the network divided them."""

    def __init__(self) -> None:
        self.rest = b""

    def feed(self, chunk: bytes) -> list[bytes]:
        """The events that are now whole, each with the blank line that ends it."""
        text = self.rest + chunk
        if b"\r" not in text:  # nearly every server, and several times quicker
            *events, self.rest = text.split(b"\n\n")
            return [event + b"\n\n" for event in events]
        events = []
        start = 0
        for blank in _BLANK_LINE.finditer(text):
            events.append(text[start : blank.end()])
            start = blank.end()
        self.rest = text[start:]
        return events


class Stream:
    """The events of one reply."""

    def __init__(self, wire: Wire) -> None:
        self.wire = wire
        self.events: list[Json] = []
        self.has_ended = False
        """The server has said that no more will come."""
        self.is_garbled = False

    def add(self, event: bytes) -> Json:
        """Take an event, and return its data, which is empty if it has none."""
        lines = event.removeprefix(b"\xef\xbb\xbf").splitlines()
        text = b"\n".join([line[5:] for line in lines if line.startswith(b"data:")]).strip()
        if not text:
            return {}
        if text == b"[DONE]":
            self.has_ended = True
            return {}
        try:
            data = parse_body(text)
        except (ValueError, RecursionError):
            data = None
        if not isinstance(data, dict):
            self.is_garbled = True
            return {}
        self.events.append(data)
        if str(data.get("type")) in _LAST_EVENTS or data.get("error"):
            self.has_ended = True
        return data

    def response(self) -> tuple[Json, bool]:
        """The body so far, and whether it is whole. Events of the wrong shape raise `MALFORMED`."""
        if self.is_garbled:
            raise ValueError("an event is not a JSON object")
        if self.wire is chat:
            body = _chat(self.events)
            reasons = [choice.get("finish_reason") for choice in body["choices"]]
            is_whole = bool(reasons) and (self.has_ended or all(reasons))
        elif self.wire is responses:
            body = _responses(self.events)
            is_whole = body.get("status") in ("completed", "incomplete")
        else:
            body = _messages(self.events)
            is_whole = any(event.get("type") == "message_stop" for event in self.events)
        for event in self.events:
            if event.get("error") or event.get("type") == "error":
                body["error"] = event.get("error") or event
        return body, is_whole and not body.get("error")


def _chat(chunks: list[Json]) -> Json:
    body: Json = {}
    choices: dict[int, Json] = {}
    for chunk in chunks:
        for name in ("model", "service_tier", "usage"):
            if chunk.get(name):
                body[name] = chunk[name]
        for part in chunk.get("choices") or ():
            choice = choices.setdefault(part.get("index") or 0, {"message": {}})
            for name in ("finish_reason", "error"):
                if part.get(name):
                    choice[name] = part[name]
            _extend(choice["message"], part.get("delta") or {})
    return body | {"choices": [choices[index] for index in sorted(choices)]}


def _extend(whole: Json, delta: Json) -> None:
    for name, value in delta.items():
        before = whole.get(name)
        if value is None:
            continue
        if name == "tool_calls":
            for part in value:
                _extend(_call_of(part, whole.setdefault(name, [])), part)
        elif not before:
            whole[name] = _copied(value)
        elif name in _SENT_WHOLE and (name != "name" or value == before):
            continue
        elif isinstance(value, dict):
            _extend(before, value)
        elif isinstance(value, str | list):
            whole[name] = _joined(before, value)


def _copied(value: Any) -> Any:
    return orjson.loads(orjson.dumps(value)) if isinstance(value, dict) else value


def _joined(before: Any, more: Any) -> Any:
    """Mistral's content changes from a list of parts to text once it has finished thinking."""
    if type(before) is type(more):
        return before + more
    parts = [[{"type": "text", "text": x}] if isinstance(x, str) else x for x in (before, more)]
    return parts[0] + parts[1]


def _call_of(part: Json, calls: list[Json]) -> Json:
    """The call that a delta continues. Gemini gives all calls one index, so a new id starts one."""
    for call in reversed(calls):
        is_new_id = part.get("id") and call.get("id") and part["id"] != call["id"]
        if (call.get("index") or 0) == (part.get("index") or 0) and not is_new_id:
            return call
    calls.append({})
    return calls[-1]


def _responses(events: list[Json]) -> Json:
    body: Json = {}
    items = []
    begun = {}
    for event in events:
        if "response" in event:
            body = dict(event["response"])
        elif event.get("type") == "response.output_item.done":
            items.append(event["item"])
        elif event.get("type") == "response.output_item.added":
            begun[event.get("output_index")] = event["item"]
    output = body.get("output") or items  # some servers do not repeat the items
    # An app may act on a call's own events, and never look at the last one.
    streamed = _names_called(items) | _names_called(begun.values())
    if body.get("status") == "completed" and streamed - _names_called(output):
        raise ValueError("a call that was streamed is missing from the response")
    return body | {"output": output}


def _names_called(items: Iterable[Json]) -> Counter[str]:
    return Counter(item["name"] for item in items if item.get("name"))


def _messages(events: list[Json]) -> Json:
    body: Json = {}
    blocks: dict[int, Json] = {}
    inputs: dict[int, str] = {}
    for event in events:
        kind = event.get("type")
        if kind == "message_start":
            body = dict(event["message"])
        elif kind == "content_block_start":
            if blocks.get(event["index"], {}).get("type") == "tool_use":
                raise ValueError("a block takes the place of a call")
            blocks[event["index"]] = dict(event["content_block"])
        elif kind == "content_block_delta":
            index, delta = event["index"], event["delta"]
            block = blocks[index]
            if "partial_json" in delta:
                inputs[index] = inputs.get(index, "") + delta["partial_json"]
            for name in delta.keys() & {"text", "thinking", "signature"}:
                block[name] = block.get(name, "") + delta[name]
        elif kind == "message_delta":
            counts = {name: n for name, n in (event.get("usage") or {}).items() if n is not None}
            body |= event["delta"] | {"usage": (body.get("usage") or {}) | counts}
    for index, text in inputs.items():
        if text:
            blocks[index]["input"] = text  # `Call.of` parses it, and marks it if it was cut
    return body | {"content": [*(body.get("content") or ()), *blocks.values()]}
