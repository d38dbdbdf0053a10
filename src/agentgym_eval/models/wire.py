"""What the three wire formats have in common."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import orjson

from ..message import Json, Message


class Endpoint(NamedTuple):
    """Where requests go, with which client library and which key."""

    library: str
    url: str
    key: str
    is_vendor: bool


class Usage(NamedTuple):
    """The tokens that one request used."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


class Wire(Protocol):
    """A module that writes the requests and parses the replies of one API."""

    PATH: str

    def request(self, messages: Sequence[Message], tools: Sequence[Json], cache: bool) -> Json: ...
    def structured(self, schema: Json) -> Json: ...
    def reply(self, response: Json) -> Message: ...
    def usage(self, reported: Json) -> Usage: ...


def original_parts(message: Message, key: str, call_type: str, calls: list[Json]) -> list[Json]:
    """The blocks or items in which a reply came, if its `extra` keeps them under `key`.

    Those of `call_type` are updated from `calls`, since the episode may have given a call a new
    id, or emptied arguments that did not parse.
    """
    if not message.extra:
        return []
    parts: list[Json] = orjson.loads(message.extra).get(key) or []
    remaining = iter(calls)
    for part in parts:
        if part["type"] == call_type:
            part.update(next(remaining))
    return parts


def openai_text(parts: list[Json], separator: str) -> str:
    """The text in a message's content, which OpenAI's two APIs lay out alike."""
    texts = [part.get("text") or part.get("refusal") for part in parts]
    return separator.join([text for text in texts if text])


def openai_usage(reported: Json, input_name: str, output_name: str) -> Usage:
    """Parse the usage of either of OpenAI's APIs, which differ only in these two names."""
    cache = reported.get(f"{input_name}_details") or {}
    return Usage(
        input_tokens=token_count(reported.get(input_name)),
        output_tokens=token_count(reported.get(output_name)),
        cache_read_tokens=token_count(cache.get("cached_tokens")),
        cache_write_tokens=token_count(cache.get("cache_write_tokens")),
    )


def token_count(reported: Any) -> int:
    """Check a number of tokens that a server reported.

    An absurd one would fail the agent on its budget, or defeat the spending cap.
    """
    tokens = int(reported or 0)
    if not 0 <= tokens < 2**31:
        raise ValueError(f"{tokens} is not a number of tokens")
    return tokens


def require_list(value: object) -> list[Any]:
    """Refuse anything but a list, so that `{}` or `""` is not read as a model that said nothing."""
    if not isinstance(value, list):
        raise TypeError("not a list")
    return value
