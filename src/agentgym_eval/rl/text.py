"""An env for policies that write raw text."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym

from ..core.message import Json, to_json
from ..env import Step
from .parsing import parse_completion
from .wrapper import Wrapper

_HOW_TO_CALL = """\
You have these tools:
{}
To use one, write: <tool_call>{{"name": "NAME", "arguments": {{...}}}}</tool_call>"""


class TextActions(Wrapper, gym.utils.RecordConstructorArgs):
    """A string is a raw completion, whose tool calls are run. Other actions pass as they are.

    Args:
        plain: For a chat template that knows no tools: describe them in the system message, and give calls and results
            as text.
        parse: Makes an action of a completion and the tools' schemas.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        plain: bool = False,
        parse: Callable[[str, Sequence[Json]], Any] = parse_completion,
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, plain=plain, parse=parse)
        super().__init__(env)
        self._plain, self._parse = plain, parse

    async def areset(self, *, seed: int | None = None, options: Json | None = None) -> tuple[list[Json], Json]:
        messages, info = await self.env.areset(seed=seed, options=options)
        return self._shown(messages), info

    async def astep(self, action: Any) -> Step:
        if isinstance(action, str) and (episode := self.unwrapped.episode):
            action = self._parse(action, episode.tools())
        messages, reward, terminated, truncated, info = await self.env.astep(action)
        return self._shown(messages), reward, terminated, truncated, info

    def _shown(self, messages: list[Json]) -> list[Json]:
        return without_tool_roles(messages, self.episode.tools()) if self._plain else messages


def without_tool_roles(messages: Sequence[Json], tools: Sequence[Json]) -> list[Json]:
    """The conversation as system, user and assistant texts, in which the last two take turns."""
    listing = _HOW_TO_CALL.format("\n".join(to_json(tool["function"]) for tool in tools))
    plain: list[Json] = []
    for message in messages:
        role, text = message["role"], message["content"] or ""
        if role == "tool":
            role, text = "user", f"<tool_response>{text}</tool_response>"
        for function in (call["function"] for call in message.get("tool_calls", ())):
            text += (
                f'<tool_call>{{"name": {to_json(function["name"])}, "arguments": {function["arguments"]}}}</tool_call>'
            )
        if plain and plain[-1]["role"] == role:
            plain[-1]["content"] += f"\n{text}"
        else:
            plain.append({"role": role, "content": text})
    if tools:
        policy = [plain.pop(0)["content"]] if plain and plain[0]["role"] == "system" else []
        plain.insert(0, {"role": "system", "content": "\n\n".join([*policy, listing])})
    return plain
