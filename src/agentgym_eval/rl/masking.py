"""Keep one outage from ending a whole batch."""

import math
from typing import Any

import gymnasium as gym

from ..core.errors import Unscored
from ..core.message import Json
from ..env import Step
from .wrapper import Wrapper

PATIENCE = 50


class MaskUnscored(Wrapper, gym.utils.RecordConstructorArgs):
    """Truncate an episode that meets an outage, with `info["scored"]` false and the reward NaN.

    An undecided episode is not masked. It has a reward, or a policy could escape its failures by bringing that about.

    Args:
        patience: After so many unscored episodes in a row, forks included, `Unscored` is raised after all.
    """

    def __init__(self, env: gym.Env[Any, Any], patience: int = PATIENCE) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, patience=patience)
        super().__init__(env)
        self._patience = patience
        self._streak: list[str] = []  # shared with forks, since an outage hits them all

    async def areset(self, *, seed: int | None = None, options: Json | None = None) -> tuple[list[Json], Json]:
        try:
            messages, info = await self.env.areset(seed=seed, options=options)
        except Unscored:  # the next step ends it
            tools = self.episode.copy_of_tools()
            return self.episode.messages(), {"task": self.episode.task.id, "tools": tools, "scored": False}
        return messages, {"scored": True} | info  # an inner mask may have said otherwise

    async def astep(self, action: Any) -> Step:
        try:
            messages, reward, terminated, truncated, info = await self.env.astep(action)
        except Unscored as fault:
            self._streak.append(str(fault))
            if len(self._streak) >= self._patience:
                raise Unscored(
                    f"{len(self._streak)} episodes in a row could not be scored. The last: {fault}"
                ) from None
            info = {"task": self.episode.task.id, "scored": False, "stop": str(self.episode.stop), "error": str(fault)}
            return self.episode.messages(), math.nan, False, True, info
        # A trial that fails without being judged does not show that the judge is back.
        trial = self.trial
        if (
            trial
            and not trial.outage
            and (trial.undecided or all(s.value is not None for s in trial.scores if s.required))
        ):
            self._streak.clear()
        return messages, reward, terminated, truncated, {"scored": True} | info
