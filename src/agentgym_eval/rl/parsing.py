"""Find the tool calls in what an open model wrote."""

import re
from collections.abc import Sequence
from typing import Any

import orjson

from ..core.message import Call, Json, Message, storable, unfenced

# A closing tag may be missing, as it is often the stop string.
_TAGGED = re.compile(r"<tool_call>(.*?)(?:</tool_call>|(?=<tool_call>)|\Z)", re.DOTALL)
_MARKER = re.compile(r"\[TOOL_CALLS\]|<\|python_tag\|>")
_FUNCTION = re.compile(r"<function=([\w-]+)>")
_PARAMETER = re.compile(r"<parameter=([\w-]+)>\n?(.*?)\n?(?:</parameter>|(?=<parameter=|</function>)|\Z)", re.DOTALL)
_NAME = re.compile(r"""["']name["']\s{0,9}:\s{0,9}["']([\w-]+)""")


def parse_completion(text: str, tools: Sequence[Json]) -> Message:
    """A completion as an action. A call that cannot be read is still a call, and gets an error result."""
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}
    text = storable(text)
    spoken = Message("assistant", text).spoken  # a call that is only thought about is not made
    if blocks := _TAGGED.findall(spoken):
        words = _TAGGED.sub("", spoken)
    else:
        words, *blocks = _MARKER.split(spoken)
    calls = [call for block in blocks for call in _read(block.strip(), schemas)]
    if not blocks and (bare := unfenced(spoken).strip()).startswith(("{", "[")):
        # Without a tag, only a tool's name tells a call from an answer in JSON.
        words, calls = "", [call for call in _read(bare, schemas) if call.name in schemas]
    if not calls:
        return Message("assistant", text)
    head, end, _ = text.rpartition("</think>")
    return Message("assistant", head + end + words.strip(), tuple(calls))


def _read(block: str, schemas: dict[str, Json]) -> list[Call]:
    if function := _FUNCTION.match(block):
        known = schemas.get(function[1], {}).get("properties", {})
        return [Call.of(function[1], {n: _typed(v, known.get(n, {})) for n, v in _PARAMETER.findall(block)})]
    try:
        value = orjson.loads(block)
        entries = value if isinstance(value, list) and value else [value]
        return [Call.of(entry["name"], entry.get("arguments", entry.get("parameters", ""))) for entry in entries]
    except (AttributeError, LookupError, TypeError, ValueError):
        name = _NAME.search(block)
        return [Call(name[1] if name else "unreadable", malformed=block)]


def _typed(text: str, schema: Json) -> Any:
    """The XML form quotes nothing, so only the schema tells the string 7 from the number."""
    if any(option.get("type") == "string" for option in schema.get("anyOf", [schema])):
        return text
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return text
