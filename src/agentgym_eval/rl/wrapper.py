"""Gymnasium wrappers that can also fork, and wait side by side in a vector env."""

from typing import Any, Self

import gymnasium as gym

from ..core.blocking import run_inline
from ..core.errors import InputError
from ..core.message import Json
from ..core.trial import Trial
from ..env import AgentEnv, Step
from ..episode import Episode


class Wrapper(gym.Wrapper[list[Json], Any, list[Json], Any]):
    """Override `areset` and `astep`. A fork shares attributes, so replace their values rather than change them."""

    env: "AgentEnv | Wrapper"
    unwrapped: AgentEnv

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        if not isinstance(env, AgentEnv | Wrapper):
            raise InputError(
                f"expected an env from ag.make or gym.make, or an rl.Wrapper, not {type(env).__name__}; "
                "other wrappers go around ours, and a VectorEnv around ours too"
            )
        super().__init__(env)

    @property
    def episode(self) -> Episode:
        assert self.env.episode, "call reset() first"
        return self.env.episode

    @property
    def trial(self) -> Trial | None:
        return self.env.trial

    def reset(self, *, seed: int | None = None, options: Json | None = None) -> tuple[list[Json], Json]:
        return run_inline(self.areset(seed=seed, options=options))

    def step(self, action: Any) -> Step:
        return run_inline(self.astep(action))

    async def areset(self, *, seed: int | None = None, options: Json | None = None) -> tuple[list[Json], Json]:
        return await self.env.areset(seed=seed, options=options)

    async def astep(self, action: Any) -> Step:
        return await self.env.astep(action)

    def fork(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), env=self.env.fork())
        return twin
