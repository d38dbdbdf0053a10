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
        return [
            Call.of(
                function[1], {n: _typed(v, known.get(n, {})) for n, v in _PARAMETER.findall(block)}
            )
        ]
    try:
        value = orjson.loads(block)
        entries = value if isinstance(value, list) and value else [value]
        return [
            Call.of(entry["name"], entry.get("arguments", entry.get("parameters", "")))
            for entry in entries
        ]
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


_GUIDE = """\
You have these tools:
$tools
To use one, write a JSON object with its "name" and its "arguments" between <tool_call> and </tool_call>."""


class TextActions(Wrapper, gym.utils.RecordConstructorArgs):
    """A string is a raw completion, whose tool calls are run. Other actions pass as they are.

    Args:
        plain: For a chat template that knows no tools: describe them in the system message, and give calls and results
            as text.
        guide: What `plain` adds to the system message, with the schemas in place of `$tools`.
        parse: Makes an action of a completion and the tools' schemas.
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
        self.plain, self._guide, self._parse = plain, guide, parse

    async def areset(
        self, *, seed: int | None = None, options: Json | None = None
    ) -> tuple[list[Json], Json]:
        messages, info = await self.env.areset(seed=seed, options=options)
        return self._shown(messages), info

    async def astep(self, action: Any) -> Step:
        if isinstance(action, str) and (episode := self.unwrapped.episode):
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
        role, text = message["role"], message["content"] or ""
        if role == "tool":
            role, text = "user", f"<tool_response>{text}</tool_response>"
        for call in message.get("tool_calls", ()):
            name, arguments = to_json(call["function"]["name"]), call["function"]["arguments"]
            text += f'<tool_call>{{"name": {name}, "arguments": {arguments}}}</tool_call>'
        if plain and plain[-1]["role"] == role:
            plain[-1]["content"] += f"\n\n{text}"
        else:
            plain.append({"role": role, "content": text})
    return plain
