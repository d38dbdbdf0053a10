"""Turn what was given as `user=` into a user."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from string import Template
from typing import Any

import orjson

from .._util.blocking import call_without_blocking
from .._util.files import fingerprint, read_text
from .._util.versions import version_of
from ..errors import InputError
from ..message import Message, unfenced
from ..models import Model, ModelLike
from ..models.sampling import Sampling
from ..protocol import labelled
from ..trial import Act, ActKind
from . import guard, scripted
from .personas import Casting, read_bundled
from .turn import Reply, Turn, read_ending

VERSION = 2
"""Raise this whenever what a model is sent around the prompt changes. A test notices when."""
PROMPTS = ("v1",)
"""The bundled prompts, oldest first. Suites pin them by name, so a better one gets a new name."""
DEFAULT_MODELS = (
    Model("openai/gpt-6-luna", reasoning={"effort": "none"}),
    Model("anthropic/claude-haiku-5-5", thinking={"type": "disabled"}),
)

_ACTS: dict[str, ActKind] = {
    "agree": "agreed",
    "refuse": "refused",
    "not_understood": "unclear",
    "other": "informed",
}
_ASK_FOR_ACT = """
Reply with one JSON object. "message" is what you write to the agent, with any marker. "act" is \
"agree" if by it you agree to a change that the agent has just proposed, "refuse" if you turn one \
down or take your agreement back, "not_understood" if you ask what was meant, and else "other"."""
_SCHEMA = {
    "type": "object",
    "properties": {"message": {"type": "string"}, "act": {"type": "string", "enum": list(_ACTS)}},
    "required": ["message", "act"],
    "additionalProperties": False,
}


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

    async def __call__(self, turn: Turn) -> Reply:
        protocol = turn.protocol
        system = self._system(turn)
        wants_act = protocol is None or protocol.acts
        # Only these vendors are known to take a schema beside tools.
        schema = _SCHEMA if wants_act and self.model.vendor in ("openai", "anthropic") else None
        if schema:
            system += _ASK_FOR_ACT
        # In the history, a model would take the objections for the agent's words and answer them.
        for reason in turn.objections:
            system += f"\nYour last try at this message was not sent, because {reason}."
        history = list(turn.history)
        is_claude = self.model.api == "messages" or "claude" in self.model.id
        if is_claude:
            history = _without_stale_thinking(history, turn)
        sampling = Sampling(protocol.temperature, turn.seed) if protocol else None
        message = await self.model.complete(
            [Message("system", system), *history], turn.tools, "user", turn.record, schema, sampling
        )
        if turn.objections and is_claude:
            message = replace(message, extra="")
        return _with_act(message) if schema else Reply(message)

    def _system(self, turn: Turn) -> str:
        protocol, scenario = turn.protocol, turn.scenario
        manner = turn.persona.style.manner
        if protocol is None:
            return Template(self.prompt).safe_substitute(persona=manner, scenario=scenario.notes)
        notes = scenario.briefing or scenario.notes
        prompt = protocol.user_prompt
        if turn.tools:
            prompt = protocol.user_prompt_with_tools or prompt
        template = Template(prompt or self.prompt)
        if manner and "persona" not in template.get_identifiers():
            if scenario.persona and scenario.persona.strip() == manner:
                manner = scenario.persona  # with the blank lines that the task has around it
            notes = f"{labelled('Persona', manner)}\n{notes}"
        return template.safe_substitute(persona=manner, scenario=notes)


def _without_stale_thinking(history: list[Message], turn: Turn) -> list[Message]:
    """Claude ties thinking to all that came before it, and an objection changes the prompt.

    So it goes back only where it has to, beside the calls of the current turn.
    """
    fresh = max(index for index, message in enumerate(history) if message.role == "user")
    if turn.objections:
        fresh = len(history)
    return [replace(message, extra="") for message in history[:fresh]] + history[fresh:]


def _with_act(message: Message) -> Reply:
    """Split a structured reply into its words and its act. Plain words stay as they are."""
    try:
        fields = orjson.loads(unfenced(message.spoken))
        words, act = fields["message"], _ACTS[fields["act"]]
    except (orjson.JSONDecodeError, LookupError, TypeError):
        return Reply(message)
    # What the provider wants back holds the JSON, and is needed only beside calls.
    extra = message.extra if message.calls else ""
    return Reply(replace(message, text=str(words), extra=extra), [Act(act)])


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
    def model(self) -> Model | None:
        return self.reply.model if isinstance(self.reply, ModelUser) else None

    @property
    def prompt(self) -> str:
        """The prompt of a model user, and empty for any other."""
        return self.reply.prompt if isinstance(self.reply, ModelUser) else ""

    def objection(self, message: Message, turn: Turn) -> guard.Objection | None:
        """Why the guard turns this message down, if it does."""
        if not self.guarded or (message.calls and not message.spoken):
            return None
        if turn.protocol and not turn.protocol.guard:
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
        raise InputError(f"unknown user {user!r}; give scripted, none, llm, PROVIDER/ID or ID@URL")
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
