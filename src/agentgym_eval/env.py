"""The Gymnasium face of an episode."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, Self

import gymnasium as gym
import numpy as np
from gymnasium import Space
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import seeding

from ._util.blocking import run_inline
from .domain import installed_domains
from .episode import Episode
from .errors import InputError, Unscored, reject_unknown
from .graders import JudgeLike
from .message import Json
from .models import read_action, to_chat
from .suites import SuiteLike, load_suite
from .task import Budgets, Task
from .trial import Trial
from .users import UserLike, choose_user

_SENTENCES = ["Could you tell me more?", "Let me look into that.", "Is there anything else?"]


class ConversationSpace(Space[list[Json]]):
    """Lists of Chat Completions messages."""

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def sample(self, mask: Any = None, probability: Any = None) -> list[Json]:
        return [{"role": "user", "content": str(self.np_random.choice(_SENTENCES))}]

    def contains(self, x: Any) -> bool:
        roles = ("system", "user", "assistant", "tool")
        return isinstance(x, list) and all(
            isinstance(m, dict) and m.get("role") in roles for m in x
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ConversationSpace)

    def __repr__(self) -> str:
        return "ConversationSpace()"


class ReplySpace(Space[Any]):
    """Text, a tool call or an assistant message. A call that cannot work gets an error result."""

    def __init__(self, tools: Sequence[str]) -> None:
        super().__init__()
        self.tools = tuple(tools)

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def sample(self, mask: Any = None, probability: Any = None) -> str | Json:
        options: list[str | Json] = [
            *_SENTENCES,
            *({"name": name, "arguments": {}} for name in self.tools),
        ]
        return options[self.np_random.integers(len(options))]

    def contains(self, x: Any) -> bool:
        try:
            read_action(x)
        except InputError:
            return False
        return True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ReplySpace) and other.tools == self.tools

    def __repr__(self) -> str:
        return f"ReplySpace({len(self.tools)} tools)"


Step = tuple[list[Json], float, bool, bool, Json]

# The env checks its own order and spaces. Gymnasium's wrappers would cost time and hide `trial`.
_SPEC = EnvSpec(
    "agentgym/Suite-v0",
    f"{__name__}:AgentEnv",
    order_enforce=False,
    disable_env_checker=True,
    vector_entry_point="agentgym_eval.rl.vector:make_vec",
)


class AgentEnv(gym.Env[list[Json], Any]):
    """Observations are conversations, actions are replies, and the last reward is 1.0 for a pass.

    Args:
        user: `"scripted"`, `"llm"`, a model, a user object, or None. By default it is scripted,
            unless the suite has no user.
        judge: A model, or False to leave out the checks that need one.
        tasks: The ids to draw from, instead of the whole suite.
        split: The split to draw from. If the domain has a generator, `"train"` gives a fresh
            task for each seed.
        difficulty: Of those fresh tasks: 1 to 4, or a list. It is also an option of `reset`.
        tier: Only tasks of these tiers.
        tag: Only tasks with any of these tags.
        budgets: Replaces those of the tasks. Only `max_steps` applies here.
        persona: A name, several with commas, or a file of personas, in place of the tasks' own.
        render_mode: Only None, which training libraries pass to every env.
        observe: With `"new"`, a step gives only the messages that it added, the agent's own first.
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
        difficulty: int | Iterable[int] | None = None,
        tier: str | Iterable[str] | None = None,
        tag: str | Iterable[str] | None = None,
        render_mode: None = None,
        observe: Literal["all", "new"] = "all",
    ) -> None:
        reject_unknown("value", [observe], ["all", "new"], "observe")
        if render_mode is not None:
            raise InputError(f"render_mode must be None, not {render_mode!r}: nothing is drawn")
        selected = load_suite(suite).select(tasks, split, tier, tag)
        if selected.app:
            raise InputError(
                f"the suite {selected.name} has no tools but its app's, so it is no env"
            )
        self.suite = selected.at(difficulty).with_judge(judge)
        run_inline(self.suite.check_references())
        self.trial: Trial | None = None
        """The graded record of the episode, once it has ended."""
        self.observation_space = ConversationSpace()
        self.action_space = ReplySpace(self.suite.tool_names)
        if user == "default":
            user = self.suite.free_user
        self._user = choose_user(user, self.suite.pins, persona)
        self._budgets = Budgets.of(budgets)
        self.observe = observe
        self._shown = 0  # how many messages the observations have given so far
        self.episode: Episode | None = None
        """For wrappers. It holds the answer, so keep it from the policy."""

    def reset(
        self, *, seed: int | None = None, options: Json | None = None
    ) -> tuple[list[Json], Json]:
        return run_inline(self.areset(seed=seed, options=options))

    def step(self, action: Any) -> Step:
        """Take one reply from the agent.

        An outage raises `Unscored`. An undecided episode is rewarded as if its open checks failed.
        """
        return run_inline(self.astep(action))

    async def areset(
        self, *, seed: int | None = None, options: Json | None = None
    ) -> tuple[list[Json], Json]:
        super().reset(seed=seed)
        options = options or {}
        reject_unknown("option", options, ["task", "difficulty"])
        draw = _draw(self.np_random)
        if "task" in options:
            task = self.suite.task(options["task"])
        else:
            task = self.suite.draw(draw, options.get("difficulty"))
        self.close()
        self.trial = None
        self._shown = 0
        self.episode = episode = Episode(task, self._user, draw, self._budgets, under_test=True)
        await episode.start()
        return self.observation(), {"task": task.id, "tools": episode.copy_of_tools()}

    async def astep(self, action: Any) -> Step:
        episode = self.episode
        if episode is None or self.trial or not (episode.transcript or episode.stop):
            raise gym.error.ResetNeeded("no episode is going; call reset() first")
        if not episode.stop:  # else it was ended from outside, and only awaits its grade
            # The trial decides, since a broken rule fails it even if a fault follows.
            with suppress(Unscored):
                await episode.step(read_action(action))
        info: Json = {"task": episode.task.id}
        if not episode.stop:
            return self.observation(), 0.0, False, False, info
        self.trial = trial = await episode.trial()
        if trial.outage:
            raise Unscored(trial.reason)
        scores = {score.name: score.value for score in trial.scores if score.value is not None}
        info |= {
            "passed": trial.passed,
            "undecided": trial.undecided,
            "credit": trial.least_credit,
            "scores": scores,
            "stop": trial.stop.value,
        }
        reward = 1.0 if trial.passed else 0.0
        truncated = trial.stop.truncated
        return self.observation(), reward, not truncated, truncated, info

    def observation(self) -> list[Json]:
        """For wrappers. Return the conversation, or what it has gained since the last call."""
        assert self.episode, "call reset() first"
        if self.observe == "all":
            return self.episode.messages()
        history = self.episode.history()
        new = history[self._shown :]
        self._shown = len(history)
        return [to_chat(message) for message in new]

    def task_of(self, seed: int) -> Task:
        """Return the task that `reset(seed=seed)` would start. It holds the answer."""
        generator, _ = seeding.np_random(seed)
        return self.suite.draw(_draw(generator))

    def fork(self) -> Self:
        """Return an independent copy at this point of the conversation, user included."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), episode=self.episode and self.episode.fork())
        if self._np_random:  # several times faster than copying the generator
            bits: Any = self._np_random.bit_generator
            twin._np_random = np.random.Generator(type(bits)(bits.seed_seq))
            twin._np_random.bit_generator.state = bits.state
        return twin

    def close(self) -> None:
        if self.episode:
            self.episode.world.close()
        self.episode = None


def _draw(generator: np.random.Generator) -> int:
    """The number that decides an episode's task and its user's choices."""
    return int(generator.integers(1 << 53))


def make(suite: SuiteLike, **options: Any) -> AgentEnv:
    """Make an environment over any suite. See `AgentEnv` for the options."""
    env = AgentEnv(suite, **options)
    env.spec = replace(_SPEC, kwargs={"suite": suite, **options})
    return env


def register_domains() -> None:
    """Register each installed domain's suite, without importing the domain."""
    for name in installed_domains():
        env_id = f"agentgym/{name.title().replace('_', '')}-v0"
        if env_id not in gym.registry:
            gym.registry[env_id] = replace(_SPEC, id=env_id, kwargs={"suite": name})
