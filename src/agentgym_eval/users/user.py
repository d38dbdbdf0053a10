"""Turn what was given as `user=` into a user."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Any

from .._util.blocking import call_aside
from .._util.files import fingerprint, read_text
from .._util.versions import version_of
from ..errors import InputError
from ..message import Message
from ..models import Model, ModelLike
from . import scripted
from .personas import Casting, read_bundled
from .turn import Turn, read_ending

if TYPE_CHECKING:
    from .guard import Objection


VERSION = 1
"""Raised whenever what a model is sent around the prompt changes, which a test notices."""
PROMPTS = ("v1",)
"""The bundled prompts, oldest first. Suites pin them by name, so a better prompt gets a new one."""


def read_prompt(pinned: str | Path) -> str:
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
    model: Model
    prompt: str

    async def __call__(self, turn: Turn) -> Message:
        style = turn.persona.style
        system = Template(self.prompt).safe_substitute(
            persona=style.manner, scenario=turn.scenario.notes
        )
        # Here rather than in the history, where a model would take it for the agent's words and answer it.
        system += "".join(
            f"\nYour last try at this message was not sent, because {why}."
            for why in turn.objections
        )
        return await self.model.complete(
            [Message("system", system), *turn.history], turn.tools, "user", turn.record
        )


DEFAULT_MODELS = (
    Model("openai/gpt-6-luna", reasoning={"effort": "none"}),
    Model("anthropic/claude-haiku-5-5", thinking={"type": "disabled"}),
)


@dataclass(frozen=True)
class Pins:
    """What a suite fixes about its simulated user."""

    models: Sequence[Model] = DEFAULT_MODELS
    prompt: str | None = None
    """The text. None stands for the newest bundled one."""
    casting: Casting = field(default_factory=Casting)


@dataclass(frozen=True)
class User:
    reply: Callable[[Turn], Awaitable[Any]]
    name: str
    spec: object
    """What makes this user again in another process, or None if only its own code can."""
    casting: Casting
    guarded: bool = True

    @property
    def prompt(self) -> str:
        return self.reply.prompt if isinstance(self.reply, ModelUser) else ""

    def objection(self, message: Message, turn: Turn) -> "Objection | None":
        """Why the guard turns this message down, if it does."""
        if not self.guarded or (message.calls and not message.spoken):
            return None
        from .guard import objection  # its patterns would slow the first reset

        text, ending = read_ending(message.spoken)
        return objection(text, None if message.calls else ending, turn, self.prompt)

    @cached_property
    def version(self) -> str:
        """The fingerprint of whatever decides this user's words."""
        behaviour: list[object] = ["scripted", scripted.VERSION]
        if isinstance(self.reply, ModelUser):
            behaviour = [self.reply.model.version, self.prompt, VERSION]
        elif isinstance(self.reply, partial):
            behaviour = [version_of(self.reply.args[0]).own]
        if self.guarded:
            from . import guard

            behaviour.append(guard.VERSION)
        personas = self.casting.chosen or self.casting.known.values()
        return fingerprint(behaviour, [[name, vars(style)] for name, style in personas])


UserLike = ModelLike | Callable[[Turn], Any] | None


def choose_user(user: UserLike, pins: Pins, persona: str | None = None) -> User | None:
    """Raises `InputError` at once if the user's key is missing."""
    casting = pins.casting.choose(persona)
    if user is None or user == "none":
        if persona:
            raise InputError(
                "a persona needs a user; leave out the persona, or give another user than none"
            )
        return None
    if user == "scripted":
        # It says only what the task's author wrote.
        return User(scripted.scripted_user, "scripted", "scripted", casting, guarded=False)
    if callable(user):
        name = getattr(user, "__qualname__", type(user).__name__)
        return User(partial(call_aside, user), name, None, casting, getattr(user, "guarded", True))
    if isinstance(user, str) and user != "llm" and not any(sign in user for sign in "/@{"):
        raise InputError(
            f"unknown user {user!r}; give scripted, none, llm, openai/ID, anthropic/ID or ID@URL"
        )
    model = _first_with_key(pins.models) if user == "llm" else Model.of(user)
    model.endpoint("user")
    return User(
        ModelUser(model, pins.prompt or read_prompt(PROMPTS[-1])), str(model), model.spec, casting
    )


def _first_with_key(models: Sequence[Model]) -> Model:
    for model in models:
        with suppress(InputError):
            model.endpoint("user")
            return model
    return models[0]
