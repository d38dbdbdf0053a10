"""Turn what was given as `user=` into a user."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..core.blocking import call_aside
from ..core.errors import InputError
from ..core.files import fingerprint
from ..core.imports import source_version
from ..models import Model, ModelLike
from .scripted import scripted_user
from .simulated import ModelUser, data
from .turn import Turn

UserLike = ModelLike | Callable[[Turn], Any] | None

DEFAULT_MODELS = (
    Model("openai/gpt-6-luna", reasoning={"effort": "none"}),
    Model("anthropic/claude-haiku-5-5", thinking={"type": "disabled"}),
)


@dataclass(frozen=True)
class User:
    reply: Callable[[Turn], Awaitable[Any]]
    name: str
    spec: object
    """What makes this user again in another process, or None if only its own code can."""

    @property
    def version(self) -> str:
        if isinstance(self.reply, ModelUser):
            return fingerprint(self.spec, data("prompt.md"), data("personas.yaml"))
        return source_version(self.reply.args[0] if isinstance(self.reply, partial) else self.reply)


def choose_user(user: UserLike, pinned: Sequence[Model]) -> User | None:
    """Raises `InputError` at once if the user's key is missing."""
    if user is None or user == "none":
        return None
    if user == "scripted":
        return User(scripted_user, "scripted", "scripted")
    if callable(user):
        name = getattr(user, "__qualname__", type(user).__name__)
        return User(partial(call_aside, user), name, None)
    if isinstance(user, str) and user != "llm" and not any(sign in user for sign in "/@{"):
        raise InputError(f"unknown user {user!r}; give scripted, none, llm, openai/ID, anthropic/ID or ID@URL")
    model = _first_with_key(pinned) if user == "llm" else Model.of(user)
    model.endpoint("user")
    return User(ModelUser(model), str(model), model.spec)


def _first_with_key(models: Sequence[Model]) -> Model:
    for model in models:
        with suppress(InputError):
            model.endpoint("user")
            return model
    return models[0]
