"""An app that is called in this process, and not over HTTP."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._util.imports import callers_folder
from ..errors import InputError
from ..message import Json

_NEED_A_PROCESS = (
    "start",
    "chat",
    "env",
    "port",
    "ready",
    "restart",
    "stop_seconds",
    "allow",
    "mount",
)


@dataclass(frozen=True)
class Lane:
    """Where one trial's database and models are. An `App` hands it to `connect`."""

    database_url: str = field(repr=False)
    openai_url: str
    anthropic_url: str
    api_key: str
    """A dummy key, for a client that has none. Whatever it sends is replaced by the real one."""


class App:
    """An agent in Python that runs its own tools and calls its own model client.

    Args:
        connect: Is called with a `Lane` once for each trial. It returns a function, plain or
            async, that takes the user's words and returns the reply.
        settings: Fields of a suite's `app` block, such as `database` and `writes`, which take
            the place of the suite's own.
    """

    def __init__(self, connect: Callable[[Lane], Any], **settings: Any) -> None:
        if not callable(connect):
            raise InputError("App takes a function first, which is called with a lane")
        for name in _NEED_A_PROCESS:
            if name in settings:
                raise InputError(f"App takes no {name}=, which is for --agent app")
        self.connect = connect
        self._settings = settings
        self._folder = callers_folder()

    def settings(self, suite_folder: Path) -> Json:
        """The settings as `suite.yaml` would hold them. A seed may also be beside the caller."""
        fields = {name: _as_written(value) for name, value in self._settings.items()}
        seed = fields.get("database")
        if isinstance(seed, str):
            for folder in [suite_folder, self._folder, Path.cwd()]:
                if os.access(folder / seed, os.F_OK):
                    return fields | {"database": str(folder / seed)}
        return fields


def _as_written(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, set | frozenset):
        names: Iterable[str] = value
        return sorted(names)
    return value
