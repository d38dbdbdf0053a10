"""Rewards that say more than pass or fail."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import gymnasium as gym

from ..core.errors import InputError, unknown
from ..core.message import Json
from ..core.trial import Trial
from ..env import Step
from ..graders.base import Prohibition
from .wrapper import Wrapper


class Rewards(Wrapper, gym.utils.RecordConstructorArgs):
    """Partial credit, penalties and shaping. `info["passed"]` stays the verdict.

    Args:
        credit: End with the weighted mean of the scores, rather than with 1 or 0.
        penalty: Taken off at the end for each broken rule, advisory ones too; or an amount for each grader by name.
        shaping: What reaching the reference's end state earns along the way. The last step takes it all back.
        discount: The trainer's, which shaping needs in order to cancel out.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        credit: bool = False,
        penalty: float | Mapping[str, float] = 0.0,
        shaping: float = 0.0,
        discount: float = 1.0,
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, credit=credit, penalty=penalty, shaping=shaping, discount=discount
        )
        super().__init__(env)
        for amount in [shaping, discount, *(penalty.values() if isinstance(penalty, Mapping) else [penalty])]:
            if not (isinstance(amount, Real) and 0 <= float(amount) < math.inf):
                raise InputError(f"penalty, shaping and discount must be numbers from 0, not {amount!r}")
        if discount > 1:
            raise InputError(f"discount must be at most 1, not {discount!r}")
        if isinstance(penalty, Mapping):
            known = {name for task in self.unwrapped.suite.tasks for name in task.graders | task.rubrics}
            for name in penalty.keys() - known:
                raise InputError(f"penalty: {unknown('grader', name, sorted(known))}")
        self._credit, self._penalty, self._shaping, self._discount = credit, penalty, shaping, discount
        self._start, self._potential = 0, 0.0

    async def areset(self, *, seed: int | None = None, options: Json | None = None) -> tuple[list[Json], Json]:
        opening = await self.env.areset(seed=seed, options=options)
        self._start = await self._distance() if self._shaping else 0
        self._potential = 0.0
        return opening

    async def astep(self, action: Any) -> Step:
        messages, reward, terminated, truncated, info = await self.env.astep(action)
        trial = self.trial
        if trial and not trial.outage:  # a masked one keeps its NaN
            if self._credit:
                reward += info["credit"] - bool(trial.passed)  # in place of the verdict, beside what inner wrappers add
            reward -= self._fines(trial)
        if self._shaping:
            # Zero at the start and at every ending, so that no route changes the sum.
            potential = 0.0 if trial else self._shaping * (self._start - await self._distance()) / max(self._start, 1)
            reward += self._discount * potential - self._potential
            self._potential = potential
        return messages, reward, terminated, truncated, info

    async def _distance(self) -> int:
        """How many fields and rows differ from the reference's end state."""
        task = self.episode.task
        return len(task.differences(await task.target(), self.episode.world.changes(task.start)))

    def _fines(self, trial: Trial) -> float:
        """A check that is left open is fined like a broken one, so that nothing is gained by leaving it open."""
        task = self.episode.task
        checks = task.graders | (task.rubrics if task.judge else {})
        scores = {score.name: score for score in trial.scores}
        broken = [name for name, score in scores.items() if score.failed]
        if trial.outcome != "failed":
            broken += [name for name in checks if name not in scores]
            broken += [name for name, score in scores.items() if score.value is None and not score.outage]
        if isinstance(self._penalty, Mapping):
            return sum(self._penalty.get(name, 0.0) for name in broken)
        rules = [checks[name] for name in broken]
        return self._penalty * sum(rule.dimension == "safety" or isinstance(rule, Prohibition) for rule in rules)
