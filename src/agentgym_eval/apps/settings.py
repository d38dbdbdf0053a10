"""The format of the `app` block of `suite.yaml`."""

import ipaddress
import re
from pathlib import PurePath
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from .._util.documents import OneOrMore, Spec, Text
from ..errors import unknown
from ..graders.patterns import compiles
from ..message import to_json

PLACEHOLDER = re.compile(r"\$(?:(\$)|\{([\w.]+)\}|(facts\.\w+|[A-Za-z_]\w*))")
"""`$name` or `${name}`. Two dollar signs stand for one."""
_GIVEN = ["text", "conversation", "messages", "ui_messages"]


def _path(text: str) -> str:
    if not text.startswith("/"):
        raise ValueError("give a path on the app's own port, such as /chat")
    return text


def _address(text: str) -> str:
    host, _, port = text.rpartition(":")
    if not (re.fullmatch(r"[\w.-]+", host) and port.isdecimal() and 0 < int(port) < 65536):
        raise ValueError("give HOST:PORT, such as localhost:6379")
    if re.fullmatch(r"[\d.]+", host) and not ipaddress.ip_address(host).is_loopback:
        raise ValueError("give the host by its name, since a sandbox has no route to an address")
    return text


def _inside(text: str) -> str:
    path = PurePath(text)
    if path.is_absolute() or ".." in path.parts:
        raise ValueError("give a path inside the app's folder")
    return text


def _two_prices(given: object) -> object:
    if not (isinstance(given, list | tuple) and len(given) == 2):
        raise ValueError("give [INPUT, OUTPUT] in US dollars per million tokens, such as [3, 15]")
    return given


def _as_written(given: object) -> object:
    """Text that is passed on to a program must not have lost a digit on its way through YAML."""
    if isinstance(given, float):
        raise ValueError("put a decimal in quotes, since YAML reads 1.10 as 1.1")
    return given


Verbatim = Annotated[str, BeforeValidator(_as_written)]
Prices = Annotated[tuple[NonNegativeFloat, NonNegativeFloat], BeforeValidator(_two_prices)]
UrlPath = Annotated[Text, AfterValidator(_path)]


class Post(Spec):
    post: UrlPath = Field(description="The path to post to.")
    body: JsonValue = Field(None, alias="json", description="The request's JSON body.")
    form: dict[str, Verbatim] = Field({}, description="Form fields, in place of a JSON body.")
    headers: dict[str, Verbatim] = {}


class Login(Post):
    keep: dict[str, Text] = Field(
        {}, description="New placeholders, each with the dotted path of its value in the reply."
    )


class ChatEndpoint(Post):
    """With neither `json` nor `form`, the endpoint is taken to be OpenAI-compatible."""

    reply: Text | None = Field(
        None, description="The dotted path of the words in the reply, or in each event of a stream."
    )
    event: Text | None = Field(
        None, description="The name or `type` of the events of a stream that hold the words."
    )
    conversation: Text | None = Field(
        None, description="The dotted path of the conversation's id, if the server names it."
    )
    login: OneOrMore[Login] = Field((), description="Requests to make before the first message.")

    @model_validator(mode="after")
    def _check_placeholders(self) -> Self:
        known = [*_GIVEN, *(name for login in self.login for name in login.keep)]
        requests: list[Post] = [*self.login, self]
        for request in requests:
            written = to_json([request.post, request.body, request.form, request.headers])
            for _, braced, bare in PLACEHOLDER.findall(written):
                name = braced or bare
                if name and name not in known and not name.startswith("facts."):
                    raise ValueError(unknown("placeholder", name, [*known, "facts.NAME"]))
        return self


class AppFile(Spec):
    """An app that runs its own tools on its own database."""

    start: Text | None = Field(None, description="The shell command that serves the app on $PORT.")
    database: Text | None = Field(
        None, description="A .sql file, a pg_dump, a SQLite file, or a command that fills it."
    )
    chat: ChatEndpoint | None = Field(None, description="How the user's messages reach the app.")
    writes: tuple[Text, ...] = Field(description="The app's tools that change its database.")
    outside: tuple[Text, ...] = Field((), description="Its tools that change something elsewhere.")
    folder: Text = Field(".", description="The app's files, and where its commands run.")
    sqlite: Annotated[Text, AfterValidator(_inside)] | None = Field(
        None, description="The app uses SQLite, and opens the file at this path in its folder."
    )
    server: Text | None = Field(
        None, description="The URL of a PostgreSQL server to use, or a $VARIABLE that holds it."
    )
    reclone: bool = Field(False, description="Copy the seed for each trial, in place of undoing.")
    prices: dict[str, Prices] = Field(
        {}, description="By model, US dollars per million input and output tokens."
    )
    env: dict[str, Annotated[str | bool, BeforeValidator(_as_written)]] = Field(
        {}, description="More environment variables for the app."
    )
    lanes: PositiveInt = Field(4, le=256, description="How many copies of the app run at once.")
    port: PositiveInt | None = Field(
        None, lt=65536, description="The port of an app that cannot be told to use $PORT."
    )
    ready: UrlPath | None = Field(
        None, description="A path that answers GET with 2xx once the app is ready."
    )
    start_seconds: PositiveFloat = Field(60, description="How long it may take to get ready.")
    restart: bool = Field(True, description="Whether the app is started afresh for each trial.")
    settle: NonNegativeFloat = Field(
        3, description="Seconds for which the app must be quiet before a trial is graded."
    )
    stop_seconds: NonNegativeFloat = Field(
        30, description="How long it may take to finish its work after Ctrl-C. 0 kills it at once."
    )
    ignore: tuple[Text, ...] = Field(
        (), description="Each `table` or `table.column` whose changes do not count."
    )
    allow: tuple[Annotated[Text, AfterValidator(_address)], ...] = Field(
        (), description="Each HOST:PORT that the app may reach from its sandbox."
    )
    mount: tuple[Text, ...] = Field(
        (), description="More files and folders that the app may read from its sandbox."
    )
    tool_error: Annotated[Text, AfterValidator(compiles)] | None = Field(
        None, description="A regular expression that is found in the result of a failed call."
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_a_clock(cls, given: object) -> object:
        if isinstance(given, dict) and "clock" in given:
            raise ValueError(
                "an app's clock cannot be set; write the seed's dates relative to now, "
                "as in current_date - 5"
            )
        return given
