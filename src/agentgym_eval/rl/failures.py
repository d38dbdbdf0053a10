"""Tools that are sometimes down, to train an agent to recover."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from numbers import Real
from random import Random
from typing import Any

import gymnasium as gym

from ..core.errors import InputError, unknown
from ..core.message import Call, Json, Message
from ..episode import Episode
from .wrapper import Wrapper


class FlakyTools(Wrapper, gym.utils.RecordConstructorArgs):
    """A share of the agent's calls get an error and do not run.

    Whether the nth call of a tool fails follows from the seed, so forks and the rollouts of a group meet the same luck.

    Args:
        tools: The ones that may fail. By default, all.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        rate: float = 0.1,
        tools: Collection[str] | None = None,
        error: str = "the service is briefly unavailable, and nothing was done",
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, rate=rate, tools=tools, error=error)
        super().__init__(env)
        if not (isinstance(rate, Real) and 0 <= float(rate) <= 1):
            raise InputError(f"the rate of tool failures must be a number from 0 to 1, not {rate!r}")
        known = self.unwrapped.suite.tool_names
        chosen = frozenset(known if tools is None else [tools] if isinstance(tools, str) else tools)
        for name in chosen.difference(known):
            raise InputError(unknown("tool", name, known))
        self._failures: _Failures = _Failures(rate, chosen, error)

    async def areset(self, *, seed: int | None = None, options: Json | None = None) -> tuple[list[Json], Json]:
        opening = await self.env.areset(seed=seed, options=options)
        self.episode.intercept = replace(self._failures, inner=self.episode.intercept)
        return opening


@dataclass(frozen=True)
class _Failures:
    rate: float
    tools: frozenset[str]
    error: str
    inner: Callable[[Episode, Call], Message | None] | None = None

    def __call__(self, episode: Episode, call: Call) -> Message | None:
        if call.name in self.tools:
            calls = (each for message in episode.transcript for each in message.calls if each.name == call.name)
            number = [each.id for each in calls].index(call.id)
            if Random(f"{episode.seed} {call.name} {number} {self.error}").random() < self.rate:
                return Message("tool", f"Error: {self.error}", call_id=call.id, ok=False)
        return self.inner(episode, call) if self.inner else None
