"""Turn what was given as `agent=` into an agent."""

import inspect
import os
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from .._util.blocking import is_async
from .._util.files import fingerprint
from .._util.imports import anchor, import_object
from .._util.neighbours import forget_edited
from .._util.threads import in_thread
from ..apps.in_process import App
from ..episode import Episode
from ..errors import InputError, Undecided
from ..models import PREFIXES, Model, ModelLike
from ..models.cache import TrialCache
from ..suites import Suite
from ..task import Task
from ..users import User
from .builtin import flaky_agent, model_agent, reference_agent
from .chat import BlockingChat, Chat
from .identity import identify

AgentLike = (
    ModelLike | App | Path | Callable[[Chat], Awaitable[object]] | Callable[[BlockingChat], object]
)

Act = Callable[[Chat, Task], Awaitable[object]]

_FORMS = "PROVIDER/ID, ID@URL, file.py:name, module:name, file.yaml, app, reference or flaky:RATE"


class Stage(Protocol):
    """What an agent has to set up around each of its trials, such as an app's lanes."""

    room: int
    """How many trials it can hold at once."""

    def take(self, episode: Episode, cache: TrialCache | None) -> AbstractAsyncContextManager[Act]:
        """Give what plays the episode. It may add to the episode afterwards."""

    async def close(self) -> None:
        """Free all that it holds. It can be used again afterwards."""


@dataclass(frozen=True)
class Agent:
    act: Act
    name: str
    spec: object
    """What makes this agent again in another process, or None if only its own code can."""
    version: str
    model: Model | None = None
    knows_reference: bool = False
    settings: str = ""
    """With `version`, its identity when trials are pooled or a gate is continued."""
    stage: Stage | None = None
    check: Callable[[Suite, User | None], None] | None = None
    """Raises `InputError` if the agent cannot play this suite with this user."""


def choose_agent(agent: AgentLike | Agent) -> Agent:
    """Raises `InputError` at once if the agent cannot be imported or its key is missing."""
    if isinstance(agent, Agent):
        return agent
    if isinstance(agent, App) or agent == "app":
        raise InputError("an app can play only the suite that describes it, and only as --agent")
    if callable(agent):
        return _function(agent, getattr(agent, "__qualname__", type(agent).__name__), None)
    if isinstance(agent, Path) or (isinstance(agent, str) and _is_file(agent)):
        return _command_line(Path(agent))
    if isinstance(agent, str) and not _is_model(agent):
        kind, _, rate = agent.partition(":")
        if agent == "reference":
            return Agent(reference_agent, agent, agent, fingerprint(agent), knows_reference=True)
        if kind == "flaky":
            act = partial(flaky_agent, _rate(rate or "0.2"))
            return Agent(act, agent, agent, fingerprint(agent), knows_reference=True)
        if agent.endswith(".py"):
            raise InputError(f"name the function in {agent} too, as in {agent}:agent")
        if ".py:" not in agent and ("@" in agent or "://" in agent):
            raise InputError(
                f"{agent!r} is not ID@URL; give both in full, as in "
                "my-model@http://localhost:8000/v1"
            )
        if ":" not in agent:
            raise InputError(f"unknown agent {agent!r}; give {_FORMS}")
        forget_edited()
        spec = anchor(agent, Path.cwd())
        return _function(import_object(spec), Path(agent).name, spec)
    model = Model.of(agent)
    model.endpoint("agent")
    return Agent(partial(model_agent, model), str(model), model.spec, model.version, model)


def as_app(agent: object) -> App | None:
    """Return the `App` that was given, or that `file.py:name` or `module:name` stands for."""
    if isinstance(agent, str) and ":" in agent and not (_is_model(agent) or _is_file(agent)):
        is_reference = ".py:" in agent or not ("@" in agent or "://" in agent)
        if is_reference and not agent.startswith("flaky:"):
            forget_edited()
            agent = import_object(anchor(agent, Path.cwd()))
    return agent if isinstance(agent, App) else None


def _is_model(agent: str) -> bool:
    if "@http" in agent:
        return True
    return agent.lstrip().startswith(("{", *PREFIXES)) and ".py:" not in agent


def _is_file(agent: str) -> bool:
    return agent.lower().endswith((".yaml", ".yml"))


def _command_line(file: Path) -> Agent:
    from .command_line import CommandLine  # which imports aiohttp

    stage = CommandLine(file)
    settings = fingerprint(base_urls())
    spec = str(file.resolve())
    return Agent(
        idle, file.name, spec, stage.version, settings=settings, stage=stage, check=stage.check
    )


def base_urls() -> list[str | None]:
    """Where the tap forwards to, which is a setting of any agent behind it."""
    return [os.environ.get(name) for name in ["OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"]]


async def idle(chat: Chat, task: object) -> None:
    """Stands in for an agent that its stage plays, or whose episode has ended before it could."""


def _rate(text: str) -> float:
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise InputError(f"the rate in flaky:{text} must be a number from 0 to 1")


def _function(function: Any, name: str, spec: str | None) -> Agent:
    try:
        inspect.signature(function).bind("chat")
    except (TypeError, ValueError):
        raise InputError(
            f"the agent {name} must be a function that takes one argument, the chat"
        ) from None
    is_generator = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
    if is_generator or inspect.isclass(function):
        raise InputError(
            f"the agent {name} is a class or a generator, so calling it would run nothing"
        )
    version, settings = identify(function)
    return Agent(partial(_call, function), name, spec, version, settings=settings)


async def _call(function: Any, chat: Chat, task: Task) -> object:
    if is_async(function):
        return await function(chat)
    result = await in_thread(function, BlockingChat(chat))
    if inspect.iscoroutine(result):
        result.close()
        raise Undecided(
            "the agent is a plain function that returned a coroutine; declare it with async def"
        )
    return result
