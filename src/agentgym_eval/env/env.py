"""The Gymnasium face of an episode."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import gymnasium as gym
import orjson
from gymnasium.envs.registration import EnvSpec

from ..core.blocking import run_inline
from ..core.errors import InputError, Unscored, unknown
from ..core.message import Json
from ..core.trial import Trial
from ..domain import installed_domains
from ..episode import Episode
from ..graders import JudgeLike
from ..models import read_action
from ..suites import SuiteLike, load_suite
from ..task import Budgets
from ..users import UserLike, choose_user
from .spaces import ConversationSpace, ReplySpace

# The env checks its own order and spaces, so Gymnasium's wrappers would only cost time and hide `trial`.
_SPEC = EnvSpec("agentgym/Suite-v0", f"{__name__}:AgentEnv", order_enforce=False, disable_env_checker=True)


class AgentEnv(gym.Env[list[Json], Any]):
    """Observations are conversations, actions are replies, and the last reward is 1.0 for a pass.

    Args:
        user: `"scripted"`, `"llm"`, a model, a user object, or None. By default scripted, unless the suite has none.
        judge: A model, or False to leave out the checks that need one.
        tasks: The ids to draw from, instead of the whole suite.
        split: The split to draw from.
        budgets: Replaces those of the tasks. Only `max_steps` applies here.
        persona: A name, several with commas, or a file of personas, in place of the tasks' own.
    """

    def __init__(
        self,
        suite: SuiteLike,
        user: UserLike = "default",
        judge: JudgeLike = None,
        tasks: Iterable[object] | None = None,
        split: str | None = None,
        budgets: Mapping[str, float] | None = None,
        persona: str | None = None,
    ) -> None:
        self.suite = load_suite(suite).select(tasks, split).with_judge(judge)
        run_inline(self.suite.check_references())
        self.trial: Trial | None = None
        """The graded record of the episode, once it has ended."""
        self.observation_space = ConversationSpace()
        self.action_space = ReplySpace(self.suite.tool_names)
        self._user = choose_user(self.suite.free_user if user == "default" else user, self.suite.pins, persona)
        self._budgets = Budgets.of(budgets)
        self._episode: Episode | None = None

    def reset(self, *, seed: int | None = None, options: Json | None = None) -> tuple[list[Json], Json]:
        super().reset(seed=seed)
        for name in (options or {}).keys() - {"task"}:
            raise InputError(unknown("option", name, ["task"]))
        draw = int(self.np_random.integers(1 << 53))
        tasks = self.suite.tasks
        task = self.suite.task(options["task"]) if options else tasks[draw % len(tasks)]
        self.close()
        self.trial = None
        episode = Episode(task, self._user, draw, self._budgets, live=True)
        run_inline(episode.start())
        self._episode = episode
        return episode.messages(), {"task": task.id, "tools": orjson.loads(orjson.dumps(episode.tools()))}

    def step(self, action: Any) -> tuple[list[Json], float, bool, bool, Json]:
        """Raises `Unscored`, rather than give a reward, if the episode cannot be scored."""
        episode = self._episode
        if episode is None or episode.stop:
            raise gym.error.ResetNeeded("no episode is going; call reset() first")
        try:
            run_inline(episode.step(read_action(action)))
        finally:
            if episode.stop:
                self.trial = run_inline(episode.trial())
        info: Json = {"task": episode.task.id}
        if self.trial is None:
            return episode.messages(), 0.0, False, False, info
        trial = self.trial
        if trial.passed is None:
            raise Unscored(trial.reason)
        scores = {score.name: score.value for score in trial.scores if score.value is not None}
        info |= {"passed": trial.passed, "credit": trial.credit, "scores": scores, "stop": trial.stop.value}
        return episode.messages(), float(trial.passed), not trial.stop.truncated, trial.stop.truncated, info

    def close(self) -> None:
        if self._episode:
            self._episode.world.close()
        self._episode = None


def make(suite: SuiteLike, **options: Any) -> AgentEnv:
    """An environment over any suite. See `AgentEnv` for the options."""
    env = AgentEnv(suite, **options)
    env.spec = replace(_SPEC, kwargs={"suite": suite, **options})
    return env


def register_domains() -> None:
    """Register each installed domain's suite, without importing the domain."""
    for name in installed_domains():
        env_id = f"agentgym/{name.title().replace('_', '')}-v0"
        if env_id not in gym.registry:
            gym.registry[env_id] = replace(_SPEC, id=env_id, kwargs={"suite": name})
