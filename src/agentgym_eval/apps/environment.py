"""The environment variables that an app is given. It inherits none of ours."""

import os
import re
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from ..errors import InputError
from ..redaction import remember
from .settings import PLACEHOLDER, AppFile


def postgres_variables(url: str, driver: str) -> dict[str, str]:
    """`driver` is what SQLAlchemy wants after the scheme, such as `+psycopg`, or nothing."""
    parts = urlsplit(url)
    options = {name: values[0] for name, values in parse_qs(parts.query).items()}
    password = unquote(parts.password or "")
    remember(password)
    return {
        "DATABASE_URL": url.replace("://", f"{driver}://", 1),
        "PGHOST": parts.hostname or options["host"],
        "PGPORT": str(parts.port or options["port"]),
        "PGUSER": unquote(parts.username or ""),
        "PGPASSWORD": password,
        "PGDATABASE": parts.path.lstrip("/"),
    }


def sqlite_variables(file: Path) -> dict[str, str]:
    return {"DATABASE_URL": f"sqlite:///{file}", "DATABASE_PATH": str(file)}


def without_models() -> dict[str, str]:
    """The variables of a lane's port and tap, for a command that has neither."""
    given = {"PORT": "8000", "OPENAI_API_KEY": "none", "ANTHROPIC_API_KEY": "none"}
    for name in ["OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL"]:
        given[name] = "http://no-model.invalid"
    return given


def check_environment(app: AppFile, sqlite: bool) -> None:
    """Refuse a variable in `app.env` that no lane would be able to fill in."""
    if sqlite:
        database = sqlite_variables(Path())
    else:
        database = postgres_variables("postgresql://localhost:5432/app", "")
    app_environment(app, without_models() | database)


def app_environment(app: AppFile, given: dict[str, str]) -> dict[str, str]:
    """Add `app.env` to the lane's variables. Its values may name those, or else our own."""

    def value_of(placeholder: re.Match[str]) -> str:
        name = placeholder[2] or placeholder[3]
        if placeholder[1]:
            return "$"
        if name in given:
            return given[name]
        if name in os.environ:
            return os.environ[name]
        raise InputError(
            f"app.env names ${name}, which is not set. Set it, write $$ for a dollar sign, or use "
            f"one that the app is given: {', '.join(sorted(given))}"
        )

    own = {}
    for name, value in app.env.items():
        text = str(value).lower() if isinstance(value, bool) else value
        own[name] = PLACEHOLDER.sub(value_of, text)
    return given | own
