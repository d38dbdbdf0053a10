"""Many episodes in one process, waiting for their users and judges at the same time."""

import asyncio
import pickle
from collections.abc import Coroutine, Iterable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from .._util.threads import run_in_background
from ..env import AgentEnv, Step
from ..errors import InputError, unknown
from ..message import Json
from ..models import read_action
from ..suites import SuiteLike
from .wrappers import PATIENCE, MaskUnscored

Observations = tuple[list[Json], ...]
Steps = tuple[Observations, NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_], Json]
Seeds = int | Sequence[int | None] | None


class VectorEnv(gym.vector.VectorEnv[Observations, Sequence[Any], NDArray[Any]]):
    """Forks of one env, with its wrappers. Episodes with an outage are masked by `MaskUnscored`.

    Args:
        group_size: This many adjacent envs get the same seed, task, persona and opening.
        autoreset_mode: With `"Disabled"`, a finished env ignores its actions, and repeats its last
            step with a reward of 0.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        num_envs: int,
        group_size: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        if not (_is_count(num_envs) and _is_count(group_size)) or num_envs % group_size:
            raise InputError(
                f"num_envs ({num_envs!r}) must be a positive multiple of "
                f"group_size ({group_size!r})"
            )
        try:
            self.autoreset_mode = AutoresetMode(autoreset_mode)
        except ValueError:
            modes = [mode.value for mode in AutoresetMode]
            raise InputError(unknown("autoreset mode", autoreset_mode, modes)) from None
        # An outage that hits one whole batch is still a short one, and must not stop training.
        first = MaskUnscored(env, max(PATIENCE, 2 * num_envs))
        self.envs = [first.fork() for _ in range(num_envs)]
        self.num_envs = num_envs
        self.group_size = group_size
        self.metadata = {"autoreset_mode": self.autoreset_mode}
        self.single_observation_space = env.observation_space
        self.single_action_space = env.action_space
        self.observation_space = batch_space(env.observation_space, num_envs)
        self.action_space = batch_space(env.action_space, num_envs)
        self._last: dict[int, Step] = {}  # The latest step of each env, by its index.

    def reset(
        self, *, seed: Seeds = None, options: Json | None = None
    ) -> tuple[Observations, Json]:
        """Start new episodes. Give one seed for the whole batch, or a list with one per group."""
        return run_in_background(self.areset(seed=seed, options=options))

    def step(self, actions: Sequence[Any]) -> Steps:
        return run_in_background(self.astep(actions))

    async def areset(
        self, *, seed: Seeds = None, options: Json | None = None
    ) -> tuple[Observations, Json]:
        options = dict(options or {})
        chosen = np.asarray(options.pop("reset_mask", np.ones(self.num_envs)), bool)
        if chosen.shape != (self.num_envs,) or not (self._last or chosen.all()):
            raise InputError(
                f"reset_mask needs {self.num_envs} values, and the first reset must take every env"
            )
        groups = np.arange(self.num_envs).reshape(-1, self.group_size)
        starts = []
        for group, group_seed in zip(groups, self._seeds(seed, len(groups)), strict=True):
            members = group[chosen[group]].tolist()
            if members:
                starts.append(self._start(members, group_seed, options))
        await finish_all(starts)
        observations, *_, infos = self._batch(chosen)
        return observations, infos

    async def astep(self, actions: Sequence[Any]) -> Steps:
        if not self._last:
            raise gym.error.ResetNeeded("no episodes are going; call reset() first")
        if isinstance(actions, str | dict) or len(actions) != self.num_envs:
            raise InputError(f"give a list of {self.num_envs} actions, one for each env")
        for index, action in enumerate(actions):
            if not self.envs[index].episode.stop:
                read_action(action)  # a bad one is refused before any env moves
        await finish_all(self._advance(index, action) for index, action in enumerate(actions))
        return self._batch(np.ones(self.num_envs, bool))

    def close_extras(self, **options: Any) -> None:
        for env in self.envs:
            env.close()
        self._last.clear()

    def _seeds(self, seed: Seeds, count: int) -> list[int]:
        """One seed for each of `count` groups. Those that are not given are drawn at random."""
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
            if self.group_size == 1:  # as Gymnasium's own vector envs do
                return [int(seed) + index for index in range(count)]
            # Counting up would make `reset(seed=step)` train on the last step's tasks again.
            seed = [int(seed), *[None] * (count - 1)]
        if seed is None:
            seed = [None] * count
        if len(seed) != count:
            raise InputError(f"give one seed, or {count}: one for each group of {self.group_size}")
        seeds = []
        for each in seed:
            if each is None:
                each = int(self.np_random.integers(1 << 53))
            seeds.append(int(each))
        return seeds

    async def _start(self, members: list[int], seed: int, options: Json) -> None:
        """Reset the first env of a group and fork it, so that the user opens only once."""
        first = self.envs[members[0]]
        messages, info = await first.areset(seed=seed, options=options)
        opening = messages, 0.0, False, False, info
        self._last[members[0]] = opening
        for index in members[1:]:
            self.envs[index].close()
            self.envs[index] = first.fork()
            self._last[index] = pickle.loads(pickle.dumps(opening))  # This is a fast deep copy.

    async def _advance(self, index: int, action: Any) -> None:
        env = self.envs[index]
        messages, reward, terminated, truncated, info = self._last[index]
        if not env.trial:
            messages, reward, terminated, truncated, info = await env.astep(action)
            if env.trial and self.autoreset_mode is AutoresetMode.SAME_STEP:
                ending = {"final_obs": messages, "final_info": info}
                messages, info = await env.areset()
                info |= ending
        elif self.autoreset_mode is AutoresetMode.NEXT_STEP:
            messages, info = await env.areset()
            reward = 0.0
            terminated = truncated = False
        else:
            reward = 0.0
        self._last[index] = messages, reward, terminated, truncated, info

    def _batch(self, reported: NDArray[np.bool_]) -> Steps:
        """The latest steps as arrays. Only the `reported` envs contribute their infos."""
        steps = [self._last[index] for index in range(self.num_envs)]
        observations, rewards, terminated, truncated, infos = zip(*steps, strict=True)
        reported_infos = {index: info for index, info in enumerate(infos) if reported[index]}
        return (
            observations,
            np.array(rewards, float),
            np.array(terminated),
            np.array(truncated),
            _columns(reported_infos, self.num_envs),
        )


def make_vec(
    suite: SuiteLike,
    num_envs: int,
    group_size: int = 1,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    **options: Any,
) -> VectorEnv:
    """Make a vector env of a suite. This is the entry point that `gym.make_vec` calls."""
    return VectorEnv(AgentEnv(suite, **options), num_envs, group_size, autoreset_mode)


def _is_count(number: object) -> bool:
    return isinstance(number, int | np.integer) and bool(number > 0)


async def finish_all(work: Iterable[Coroutine[Any, Any, None]]) -> None:
    """Let every env finish its move before an error is raised, so that none is left half way."""
    for result in await asyncio.gather(*work, return_exceptions=True):
        if result is not None:
            raise result


def _columns(rows: dict[int, Json], size: int) -> Json:
    """Arrange infos as Gymnasium does: an array for each key, and a mask under `_key`.

    Its own `_add_info` makes a new mask for every value, which takes quadratic time.
    """
    by_key: dict[str, dict[int, Any]] = {}
    for index, row in rows.items():
        for key, value in row.items():
            by_key.setdefault(key, {})[index] = value
    columns: Json = {}
    for key, values in by_key.items():
        if key == "passed":  # It stays an array of booleans, with undecided episodes masked out.
            values = {index: value for index, value in values.items() if value is not None}
        kinds = set(map(type, values.values())) or {bool}
        if kinds == {dict}:
            columns[key] = _columns(values, size)
        else:
            if all(issubclass(kind, int | float | np.number) for kind in kinds):
                column = np.zeros(size, np.result_type(*kinds))
            else:
                column = np.full(size, None)
            for index, value in values.items():
                column[index] = value
            columns[key] = column
        columns[f"_{key}"] = np.zeros(size, bool)
        columns[f"_{key}"][list(values)] = True
    return columns


def advantages(returns: ArrayLike, group_size: int) -> NDArray[np.float64]:
    """Each return minus the mean of its group.

    An unscored return (NaN or None) is left out of the mean, and gets 0.
    """
    flat = np.asarray(returns, float)
    if flat.ndim != 1 or group_size < 1 or len(flat) % group_size:
        raise InputError(f"returns of shape {flat.shape} do not make groups of {group_size}")
    groups = np.ma.masked_invalid(flat.reshape(-1, group_size))
    centred: NDArray[np.float64] = (groups - groups.mean(axis=1, keepdims=True)).filled(0.0).ravel()
    return centred
