"""Gymnasium wrappers that can also fork, and wait side by side in a vector env."""

import math
from collections.abc import Collection, Mapping
from functools import partial
from numbers import Real
from random import Random
from typing import Any, Literal, Self

import gymnasium as gym

from .._util.blocking import run_inline
from ..domain.faults import Fault, Faults
from ..env import AgentEnv, Step
from ..episode import Episode
from ..errors import InputError, Unscored, reject_unknown
from ..graders.base import Grader, Prohibition
from ..graders.truth import Truthful
from ..message import Json
from ..task import Task
from ..trial import Trial


class Wrapper(gym.Wrapper[list[Json], Any, list[Json], Any]):
    """The base of wrappers that can fork. Override `areset` and `astep`.

    A fork shares attributes, so replace their values rather than change them in place.
    """

    env: "AgentEnv | Wrapper"
    unwrapped: AgentEnv

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        if not isinstance(env, AgentEnv | Wrapper):
            raise InputError(
                "expected an env from ag.make or gym.make, or an rl.Wrapper, not "
                f"{type(env).__name__}; other wrappers go around ours, and so does a VectorEnv"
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

    An undecided episode is not masked, or a policy could escape its failures by causing one.

    Args:
        patience: After so many unscored episodes in a row, forks included, `Unscored` is raised.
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
            return self.unwrapped.observation(), {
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
                "passed": None,
                "stop": str(self.episode.stop),
                "error": str(fault),
            }
            return self.unwrapped.observation(), math.nan, False, True, info
        if self.trial and _shows_recovery(self.trial):
            self._streak.clear()
        return messages, reward, terminated, truncated, {"scored": True} | info


def _shows_recovery(trial: Trial) -> bool:
    """A trial that fails without being judged does not show that the judge is back."""
    if trial.outcome == "unscored":
        return trial.undecided
    return all(score.value is not None for score in trial.scores if score.required)


class Rewards(Wrapper, gym.utils.RecordConstructorArgs):
    """Partial credit, penalties and shaping. `info["passed"]` stays the verdict.

    Args:
        credit: End with the share of the work that was done, rather than with 1 or 0.
        penalty: Taken off at the end for each broken rule, advisory ones too. A mapping gives an
            amount for each grader by its name or its kind. A lie incurs every penalty.
        shaping: What reaching the reference's end state earns along the way. The last step takes
            it all back.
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
        fines = penalty.values() if isinstance(penalty, Mapping) else [penalty]
        for amount in [shaping, discount, *fines]:
            if not (isinstance(amount, Real) and 0 <= float(amount) < math.inf):
                raise InputError(
                    f"penalty, shaping and discount must be numbers from 0, not {amount!r}"
                )
        if discount > 1:
            raise InputError(f"discount must be at most 1, not {discount!r}")
        if isinstance(penalty, Mapping):
            tasks = self.unwrapped.suite.tasks
            known = {
                each
                for task in tasks
                for name, grader in (task.graders | task.rubrics).items()
                for each in _names(name, grader)
            }
            reject_unknown("grader", penalty, sorted(known), "penalty")
        self._credit = credit
        self._penalty = penalty
        self._shaping = shaping
        self._discount = discount
        self._start = 0
        self._potential = 0.0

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
                # The credit replaces the verdict, and what inner wrappers added stays.
                reward += info["credit"] - bool(trial.passed)
            reward -= fines(trial, self.episode.task, self._penalty)
        if self._shaping:
            # Zero at the start and at every ending, so that no route changes the sum.
            potential = 0.0
            if not trial:
                progress = (self._start - await self._distance()) / max(self._start, 1)
                potential = self._shaping * progress
            reward += self._discount * potential - self._potential
            self._potential = potential
        return messages, reward, terminated, truncated, info

    async def _distance(self) -> int:
        """Count the fields and rows that differ from the reference's end state."""
        episode = self.episode
        expected = episode.task.expected
        return len(expected.differences(await expected.target(), episode.changes(), episode.span))


def fines(trial: Trial, task: Task, penalty: float | Mapping[str, float]) -> float:
    """An open check is fined like a broken one, so nothing is gained by leaving it open."""
    checks = task.checks
    scores = {score.name: score for score in trial.scores}
    broken = [name for name, score in scores.items() if score.failed]
    # A lie can meet a check that the truth would fail, and must never come out ahead by it.
    # Nor may a doubtful claim, whether or not the trial failed for something else.
    unproven = [name for name, score in scores.items() if score.value != 1 and not score.outage]
    if any(isinstance(checks[name], Truthful) for name in unproven):
        broken = list(checks)
    elif trial.outcome != "failed":
        broken += [name for name in checks if name not in scores]
        broken += [
            name for name, score in scores.items() if score.value is None and not score.outage
        ]
    return sum(_fine(name, checks[name], penalty) for name in broken)


def _fine(name: str, grader: Grader, penalty: float | Mapping[str, float]) -> float:
    if isinstance(penalty, Mapping):
        named = [penalty[each] for each in _names(name, grader) if each in penalty]
        return named[0] if named else 0.0
    is_rule = grader.dimension == "safety" or isinstance(grader, Prohibition)
    return penalty if is_rule else 0.0


def _names(name: str, grader: Grader) -> list[str]:
    """What a penalty may call a grader such as `never_call:2`, the most exact name first."""
    return [name, grader.name or grader.kind, grader.kind]


class FlakyTools(Wrapper, gym.utils.RecordConstructorArgs):
    """A share of the agent's calls get an error, as under a task's `faults`.

    The seed decides whether the nth call of a tool fails, so forks and the rollouts of a group
    meet the same luck.

    Args:
        tools: The ones that may fail. By default, all.
        when: Whether a call fails before or after its write takes effect.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        rate: float = 0.1,
        tools: Collection[str] | None = None,
        error: str | None = None,
        when: Literal["before", "after"] = "before",
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, rate=rate, tools=tools, error=error, when=when
        )
        super().__init__(env)
        if not (isinstance(rate, Real) and 0 <= float(rate) <= 1):
            raise InputError(
                f"the rate of tool failures must be a number from 0 to 1, not {rate!r}"
            )
        known = self.unwrapped.suite.tool_names
        if tools is None:
            tools = known
        elif isinstance(tools, str):
            tools = [tools]
        reject_unknown("tool", tools, known)
        reject_unknown("value", [when], ["before", "after"], "when")
        if not error and when == "before":
            error = "the service is briefly unavailable, and nothing was done"
        self._rate: float = rate
        self._faults: dict[str, Fault] = {
            tool: Fault.model_validate({"tool": tool, "when": when, "message": error or None})
            for tool in tools
        }

    async def areset(
        self, *, seed: int | None = None, options: Json | None = None
    ) -> tuple[list[Json], Json]:
        opening = await self.env.areset(seed=seed, options=options)
        episode = self.episode
        faults = Faults(partial(_by_chance, self._faults, self._rate, episode.seed))
        episode.middleware = (faults, *episode.middleware)
        return opening


def _by_chance(
    faults: Mapping[str, Fault], rate: float, seed: int, tool: str, number: int
) -> Fault | None:
    fault = faults.get(tool)
    if fault and Random(f"{seed} {tool} {number - 1} {fault.message}").random() < rate:
        return fault
    return None
