"""Turn what was given as `user=` into a user."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from string import Template
from typing import Any

from .._util.blocking import call_without_blocking
from .._util.files import fingerprint, read_text
from .._util.versions import version_of
from ..errors import InputError
from ..message import Message
from ..models import Model, ModelLike
from . import guard, scripted
from .personas import Casting, read_bundled
from .turn import Turn, read_ending

VERSION = 1
"""Raise this whenever what a model is sent around the prompt changes. A test notices when."""
PROMPTS = ("v1",)
"""The bundled prompts, oldest first. Suites pin them by name, so a better one gets a new name."""
DEFAULT_MODELS = (
    Model("openai/gpt-6-luna", reasoning={"effort": "none"}),
    Model("anthropic/claude-haiku-5-5", thinking={"type": "disabled"}),
)


def read_prompt(pinned: str | Path) -> str:
    """The text of a bundled prompt, given its name, or of a prompt file, given its path."""
    if isinstance(pinned, str):
        return read_bundled(f"prompts/{pinned}.md")
    template = Template(read_text(pinned))
    if "scenario" not in template.get_identifiers():
        raise InputError(
            f"{pinned} must hold $scenario, where the user's situation goes, and may hold $persona"
        )
    return template.template


@dataclass(frozen=True)
class ModelUser:
    """A user played by a model."""

    model: Model
    prompt: str

    async def __call__(self, turn: Turn) -> Message:
        style = turn.persona.style
        system = Template(self.prompt).safe_substitute(
            persona=style.manner, scenario=turn.scenario.notes
        )
        # In the history, a model would take the objections for the agent's words and answer them.
        for reason in turn.objections:
            system += f"\nYour last try at this message was not sent, because {reason}."
        return await self.model.complete(
            [Message("system", system), *turn.history], turn.tools, "user", turn.record
        )


@dataclass(frozen=True)
class Pins:
    """What a suite fixes about its simulated user."""

    models: Sequence[Model] = DEFAULT_MODELS
    prompt: str | None = None
    """The prompt's text. None stands for the newest bundled one."""
    casting: Casting = field(default_factory=Casting)


@dataclass(frozen=True)
class User:
    """A simulated user of any kind, as an episode uses it."""

    reply: Callable[[Turn], Awaitable[Any]]
    name: str
    spec: object
    """The `user=` value that recreates this user in another process. None for a function."""
    casting: Casting
    guarded: bool = True

    @property
    def prompt(self) -> str:
        """The prompt of a model user, and empty for any other."""
        return self.reply.prompt if isinstance(self.reply, ModelUser) else ""

    def objection(self, message: Message, turn: Turn) -> guard.Objection | None:
        """Why the guard turns this message down, if it does."""
        if not self.guarded or (message.calls and not message.spoken):
            return None
        text, ending = read_ending(message.spoken)
        if message.calls:  # the user is not leaving while they wait for a result
            ending = None
        return guard.objection(text, ending, turn, self.prompt)

    @cached_property
    def version(self) -> str:
        """A hash of whatever decides this user's words."""
        behaviour: list[object]
        if isinstance(self.reply, ModelUser):
            behaviour = [self.reply.model.version, self.prompt, VERSION]
        elif isinstance(self.reply, partial):  # it wraps the caller's own function
            behaviour = [version_of(self.reply.args[0]).own]
        else:
            behaviour = ["scripted", scripted.VERSION]
        if self.guarded:
            behaviour.append(guard.VERSION)
        personas = self.casting.chosen or self.casting.known.values()
        return fingerprint(behaviour, [[name, vars(style)] for name, style in personas])


UserLike = ModelLike | Callable[[Turn], Any] | None


def choose_user(user: UserLike, pins: Pins, persona: str | None = None) -> User | None:
    """The user that `user=` names, if any. A missing API key raises `InputError` at once."""
    casting = pins.casting.choose(persona)
    if user is None or user == "none":
        if persona:
            raise InputError(
                "a persona needs a user; leave out the persona, or give another user than none"
            )
        return None
    if user == "scripted":
        # It needs no guard, as it says only what the task's author wrote.
        return User(
            scripted.scripted_user, name="scripted", spec="scripted", casting=casting, guarded=False
        )
    if callable(user):
        return User(
            partial(call_without_blocking, user),
            name=getattr(user, "__qualname__", type(user).__name__),
            spec=None,
            casting=casting,
            guarded=getattr(user, "guarded", True),
        )
    if isinstance(user, str) and user != "llm" and not any(sign in user for sign in "/@{"):
        raise InputError(
            f"unknown user {user!r}; give scripted, none, llm, openai/ID, anthropic/ID or ID@URL"
        )
    model = _first_with_key(pins.models) if user == "llm" else Model.of(user)
    model.endpoint("user")  # raises if the key is missing
    prompt = pins.prompt or read_prompt(PROMPTS[-1])
    return User(ModelUser(model, prompt), name=str(model), spec=model.spec, casting=casting)


def _first_with_key(models: Sequence[Model]) -> Model:
    """The first model whose API key is set, or else the first, so that the error names its key."""
    for model in models:
        with suppress(InputError):
            model.endpoint("user")
            return model
    return models[0]
