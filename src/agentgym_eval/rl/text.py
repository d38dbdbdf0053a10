"""An env for policies that write raw text."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import orjson

from ..env import Step
from ..message import Call, Json, Message, storable, to_json, unfenced
from .wrappers import Wrapper

# A closing tag may be missing, as it is often the stop string.
_TAGGED = re.compile(r"<tool_call>(.*?)(?:</tool_call>|(?=<tool_call>)|\Z)", re.DOTALL)
_MARKER = re.compile(r"\[TOOL_CALLS\]|<\|python_tag\|>")
_FUNCTION = re.compile(r"<function=([\w-]+)>")
_PARAMETER = re.compile(
    r"<parameter=([\w-]+)>\n?(.*?)\n?(?:</parameter>|(?=<parameter=|</function>)|\Z)", re.DOTALL
)
_NAME = re.compile(r"""["']name["']\s{0,9}:\s{0,9}["']([\w-]+)""")


def parse_completion(text: str, tools: Sequence[Json]) -> Message:
    """Parse a completion into a message. An unreadable call stays a call, and gets an error."""
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}
    text = storable(text)
    spoken = Message("assistant", text).spoken  # a call that is only thought about is not made
    blocks = _TAGGED.findall(spoken)
    if blocks:
        words = _TAGGED.sub("", spoken)
    else:
        words, *blocks = _MARKER.split(spoken)
    calls = []
    for block in blocks:
        calls += _read_calls(block.strip(), schemas)
    if not blocks:
        bare = unfenced(spoken).strip()
        if bare.startswith(("{", "[")):
            # Without a tag, only a tool's name tells a call from an answer in JSON.
            calls = [call for call in _read_calls(bare, schemas) if call.name in schemas]
            words = ""
    if not calls:
        return Message("assistant", text)
    thinking, closing_tag, _ = text.rpartition("</think>")
    return Message("assistant", thinking + closing_tag + words.strip(), tuple(calls))


def _read_calls(block: str, schemas: dict[str, Json]) -> list[Call]:
    """Read the calls in a block of JSON, or of the XML form `<function=...><parameter=...>`."""
    function = _FUNCTION.match(block)
    if function:
        properties = schemas.get(function[1], {}).get("properties", {})
        arguments = {
            name: _typed(text, properties.get(name, {})) for name, text in _PARAMETER.findall(block)
        }
        return [Call.of(function[1], arguments)]
    try:
        entries = orjson.loads(block)
        if not (isinstance(entries, list) and entries):
            entries = [entries]
        return [
            Call.of(entry["name"], entry.get("arguments", entry.get("parameters", "")))
            for entry in entries
        ]
    except (AttributeError, LookupError, TypeError, ValueError):
        name = _NAME.search(block)
        return [Call(name[1] if name else "unreadable", malformed=block)]


def _typed(text: str, schema: Json) -> Any:
    """Convert an XML argument. It has no quotes, so only the schema tells "7" from 7."""
    if any(option.get("type") == "string" for option in schema.get("anyOf", [schema])):
        return text
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return text


_GUIDE = (
    "You have these tools:\n$tools\n"
    'To use one, write a JSON object with its "name" and its "arguments" '
    "between <tool_call> and </tool_call>."
)


class TextActions(Wrapper, gym.utils.RecordConstructorArgs):
    """Takes a string action for a raw completion, and runs its tool calls. Others pass unchanged.

    Args:
        plain: Describe the tools in the system message, and give calls and results as text. Use it
            with a chat template that does not support tools.
        guide: What `plain` adds to the system message, with the schemas in place of `$tools`.
        parse: Makes an action from a completion and the tools' schemas.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        plain: bool = False,
        guide: str = _GUIDE,
        parse: Callable[[str, Sequence[Json]], Any] = parse_completion,
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, plain=plain, guide=guide, parse=parse)
        super().__init__(env)
        self.plain = plain
        self._guide = guide
        self._parse = parse

    async def areset(
        self, *, seed: int | None = None, options: Json | None = None
    ) -> tuple[list[Json], Json]:
        messages, info = await self.env.areset(seed=seed, options=options)
        return self._shown(messages), info

    async def astep(self, action: Any) -> Step:
        episode = self.unwrapped.episode
        if episode and isinstance(action, str):
            action = self._parse(action, episode.tools())
        messages, reward, terminated, truncated, info = await self.env.astep(action)
        return self._shown(messages), reward, terminated, truncated, info

    def _shown(self, messages: list[Json]) -> list[Json]:
        if not self.plain:
            return messages
        schemas = "\n".join(to_json(tool["function"]) for tool in self.episode.tools())
        if schemas and self._guide:
            guide = {"role": "system", "content": self._guide.replace("$tools", schemas)}
            messages.insert(1 if self.episode.instructions else 0, guide)
        return _without_tool_roles(messages)


def _without_tool_roles(messages: Sequence[Json]) -> list[Json]:
    """The conversation as one system text, and then user and assistant texts in turn."""
    plain: list[Json] = []
    for message in messages:
        role = message["role"]
        text = message["content"] or ""
        if role == "tool":
            role = "user"
            text = f"<tool_response>{text}</tool_response>"
        for call in message.get("tool_calls", ()):
            name = to_json(call["function"]["name"])
            arguments = call["function"]["arguments"]
            text += f'<tool_call>{{"name": {name}, "arguments": {arguments}}}</tool_call>'
        if plain and plain[-1]["role"] == role:
            plain[-1]["content"] += f"\n\n{text}"
        else:
            plain.append({"role": role, "content": text})
    return plain
