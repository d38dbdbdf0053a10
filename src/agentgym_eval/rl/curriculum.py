"""Choose the tasks that teach: those that the policy sometimes passes and sometimes fails."""

import math
from collections.abc import Iterable
from functools import lru_cache
from numbers import Real
from random import Random
from typing import Any

import gymnasium as gym

from ..env import AgentEnv
from ..errors import InputError
from ..message import Json
from ..task import Task

_KEPT = 0.97
"""The weight that a kind's past keeps at each new outcome, so that its rate follows the policy."""
_HARDLY_EVER = 0.01
# No kind is dropped for good, since one may come within reach, or be forgotten.
_TOO_HARD_WEIGHT = 0.25
_MASTERED_WEIGHT = 0.05


class Curriculum:
    """Draws seeds for `reset`, favouring the families and levels whose outcomes are mixed.

    A task's `family:` and `difficulty:` tags give its kinds. One with no family is its own kind.

    Args:
        env: The env that will be given the seeds, or one with the same tasks.
        state: What `state()` returned, to go on from there.
    """

    def __init__(self, env: gym.Env[Any, Any], seed: int = 0, state: Json | None = None) -> None:
        base = env.unwrapped
        if not isinstance(base, AgentEnv):
            raise InputError(f"expected an env from ag.make, not {type(base).__name__}")
        self._env = base
        self._seed = seed
        self._draws = 0
        self._counts: dict[str, tuple[float, float]] = {}  # passes and episodes, by kind
        if state is not None:
            self._restore(state)

    def seeds(self, count: int) -> list[int]:
        """Return a seed for each of `count` groups."""
        return [self._draw() for _ in range(count)]

    def record(self, tasks: Iterable[str], passed: Iterable[float | None]) -> None:
        """Take each episode's task id and whether it passed. None or NaN is an outage."""
        tasks, passed = list(tasks), list(passed)
        if len(tasks) != len(passed):
            raise InputError(f"got {len(tasks)} tasks and {len(passed)} outcomes")
        find = lru_cache(self._env.suite.task)  # a group's task is generated only once
        outcomes = []
        for id, outcome in zip(tasks, passed, strict=True):
            if outcome is None or (isinstance(outcome, Real) and math.isnan(outcome)):
                continue
            if outcome not in (0, 1):
                raise InputError(f"an outcome is a pass (1) or a failure (0), not {outcome!r}")
            outcomes += [(kind, float(outcome)) for kind in _kinds(find(id))]
        for kind, value in outcomes:
            passes, episodes = self._counts.get(kind, (0.0, 0.0))
            self._counts[kind] = _KEPT * passes + value, _KEPT * episodes + 1

    def rates(self) -> dict[str, float]:
        """Return the recent pass rate of each kind that has been played."""
        return {kind: passes / episodes for kind, (passes, episodes) in self._counts.items()}

    def state(self) -> Json:
        """Return all that is needed to go on with the same draws, as JSON values."""
        counts = {kind: list(pair) for kind, pair in self._counts.items()}
        return {"seed": self._seed, "draws": self._draws, "counts": counts}

    def _restore(self, state: Json) -> None:
        try:
            self._seed = int(state["seed"])
            self._draws = int(state["draws"])
            for kind, (passes, episodes) in state["counts"].items():
                self._counts[kind] = float(passes), float(episodes)
        except (AttributeError, LookupError, TypeError, ValueError):
            raise InputError("state must be what Curriculum.state() returned") from None

    def _draw(self) -> int:
        """Try seeds until one is kept, since a generated split cannot list its tasks."""
        chance = Random(f"{self._seed} {self._draws}")
        self._draws += 1
        while True:
            seed = chance.getrandbits(53)
            kinds = _kinds(self._env.task_of(seed))
            if chance.random() < sum(map(self._weight, kinds)) / len(kinds):
                return seed

    def _weight(self, kind: str) -> float:
        """Among the kinds with mixed outcomes, the harder weigh more.

        A weight that peaks at one half favours whatever is learned first, and the policy then
        settles on that kind's answer for every task.
        """
        passes, episodes = self._counts.get(kind, (0.0, 0.0))
        rate = (passes + 0.25) / (episodes + 0.5)
        if rate < _HARDLY_EVER:
            return _TOO_HARD_WEIGHT
        return max(1 - rate, _MASTERED_WEIGHT)


def _kinds(task: Task) -> list[str]:
    families = sorted({tag for tag in task.tags if tag.startswith("family:")})
    levels = sorted(tag for tag in task.tags if tag.startswith("difficulty:"))
    return [" ".join([family, *levels]) for family in families] or [f"task:{task.id}"]
