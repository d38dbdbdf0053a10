"""An env for policies that write raw text."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import gymnasium as gym

from ..env import Step
from ..message import Json, Message, to_json
from ..models import read_action
from .completions import parse_completion
from .wrappers import Wrapper

_GUIDE = (
    "You have these tools:\n$tools\n"
    'To use one, write a JSON object with its "name" and its "arguments" '
    "between <tool_call> and </tool_call>."
)


class TextActions(Wrapper, gym.utils.RecordConstructorArgs):
    """Takes a string, or a message's content, for a raw completion, and runs the tool calls in it.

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
        elif episode and not episode.stop:
            action = self._with_written_calls(read_action(action), episode.tools())
        messages, reward, terminated, truncated, info = await self.env.astep(action)
        if self.plain and self.unwrapped.observe == "new":  # the guide came with the opening
            return _without_tool_roles(messages), reward, terminated, truncated, info
        return self._shown(messages), reward, terminated, truncated, info

    def _with_written_calls(self, message: Message, tools: Sequence[Json]) -> Message:
        """Add the calls in a message's text. A server may have left there some that it parsed."""
        if not message.text:
            return message
        parsed = read_action(self._parse(message.text, tools))
        given = [(call.name, call.arguments) for call in message.calls]
        written = [call for call in parsed.calls if (call.name, call.arguments) not in given]
        return replace(message, text=parsed.text, calls=(*message.calls, *written))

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
