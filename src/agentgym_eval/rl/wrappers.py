"""Gymnasium wrappers that can also fork, and wait side by side in a vector env."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from random import Random
from typing import Any, Self

import gymnasium as gym

from .._util.blocking import run_inline
from ..env import AgentEnv, Step
from ..episode import Episode
from ..errors import InputError, Unscored, unknown
from ..graders.base import Prohibition
from ..message import Call, Json, Message
from ..trial import Trial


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

    def reset(
        self, *, seed: int | None = None, options: Json | None = None
    ) -> tuple[list[Json], Json]:
        return run_inline(self.areset(seed=seed, options=options))

    def step(self, action: Any) -> Step:
        return run_inline(self.astep(action))

    async def areset(
        self, *, seed: int | None = None, options: Json | None = None
    ) -> tuple[list[Json], Json]:
        return await self.env.areset(seed=seed, options=options)

    async def astep(self, action: Any) -> Step:
        return await self.env.astep(action)

    def fork(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), env=self.env.fork())
        return twin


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

    async def areset(
        self, *, seed: int | None = None, options: Json | None = None
    ) -> tuple[list[Json], Json]:
        try:
            messages, info = await self.env.areset(seed=seed, options=options)
        except Unscored:  # the next step ends it
            tools = self.episode.copy_of_tools()
            return self.episode.messages(), {
                "task": self.episode.task.id,
                "tools": tools,
                "scored": False,
            }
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
            info = {
                "task": self.episode.task.id,
                "scored": False,
                "stop": str(self.episode.stop),
                "error": str(fault),
            }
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
        for amount in [
            shaping,
            discount,
            *(penalty.values() if isinstance(penalty, Mapping) else [penalty]),
        ]:
            if not (isinstance(amount, Real) and 0 <= float(amount) < math.inf):
                raise InputError(
                    f"penalty, shaping and discount must be numbers from 0, not {amount!r}"
                )
        if discount > 1:
            raise InputError(f"discount must be at most 1, not {discount!r}")
        if isinstance(penalty, Mapping):
            known = {
                name for task in self.unwrapped.suite.tasks for name in task.graders | task.rubrics
            }
            for name in penalty.keys() - known:
                raise InputError(f"penalty: {unknown('grader', name, sorted(known))}")
        self._credit, self._penalty, self._shaping, self._discount = (
            credit,
            penalty,
            shaping,
            discount,
        )
        self._start, self._potential = 0, 0.0

    async def areset(
        self, *, seed: int | None = None, options: Json | None = None
    ) -> tuple[list[Json], Json]:
        opening = await self.env.areset(seed=seed, options=options)
        self._start = await self._distance() if self._shaping else 0
        self._potential = 0.0
        return opening

    async def astep(self, action: Any) -> Step:
        messages, reward, terminated, truncated, info = await self.env.astep(action)
        trial = self.trial
        if trial and not trial.outage:  # a masked one keeps its NaN
            if self._credit:
                reward += info["credit"] - bool(
                    trial.passed
                )  # in place of the verdict, beside what inner wrappers add
            reward -= self._fines(trial)
        if self._shaping:
            # Zero at the start and at every ending, so that no route changes the sum.
            potential = (
                0.0
                if trial
                else self._shaping * (self._start - await self._distance()) / max(self._start, 1)
            )
            reward += self._discount * potential - self._potential
            self._potential = potential
        return messages, reward, terminated, truncated, info

    async def _distance(self) -> int:
        """How many fields and rows differ from the reference's end state."""
        episode, task = self.episode, self.episode.task
        return len(
            task.differences(await task.target(), episode.world.changes(task.start), episode.span)
        )

    def _fines(self, trial: Trial) -> float:
        """A check that is left open is fined like a broken one, so that nothing is gained by leaving it open."""
        task = self.episode.task
        checks = task.graders | (task.rubrics if task.judge else {})
        scores = {score.name: score for score in trial.scores}
        broken = [name for name, score in scores.items() if score.failed]
        if trial.outcome != "failed":
            broken += [name for name in checks if name not in scores]
            broken += [
                name for name, score in scores.items() if score.value is None and not score.outage
            ]
        if isinstance(self._penalty, Mapping):
            return sum(self._penalty.get(name, 0.0) for name in broken)
        rules = [checks[name] for name in broken]
        return self._penalty * sum(
            rule.dimension == "safety" or isinstance(rule, Prohibition) for rule in rules
        )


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
            raise InputError(
                f"the rate of tool failures must be a number from 0 to 1, not {rate!r}"
            )
        known = self.unwrapped.suite.tool_names
        chosen = frozenset(known if tools is None else [tools] if isinstance(tools, str) else tools)
        for name in chosen.difference(known):
            raise InputError(unknown("tool", name, known))
        self._failures: _Failures = _Failures(rate, chosen, error)

    async def areset(
        self, *, seed: int | None = None, options: Json | None = None
    ) -> tuple[list[Json], Json]:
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
            calls = (
                each
                for message in episode.transcript
                for each in message.calls
                if each.name == call.name
            )
            number = [each.id for each in calls].index(call.id)
            if Random(f"{episode.seed} {call.name} {number} {self.error}").random() < self.rate:
                return Message("tool", f"Error: {self.error}", call_id=call.id, ok=False)
        return self.inner(episode, call) if self.inner else None
