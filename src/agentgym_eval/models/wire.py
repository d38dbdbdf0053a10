"""What the three wire formats have in common."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from ..message import Json, Message


class Endpoint(NamedTuple):
    library: str
    url: str
    key: str
    is_vendor: bool


class Usage(NamedTuple):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


class Wire(Protocol):
    """A module that speaks one API."""

    PATH: str

    def request(self, messages: Sequence[Message], tools: Sequence[Json], cache: bool) -> Json: ...
    def structured(self, schema: Json) -> Json: ...
    def reply(self, response: Json) -> Message: ...
    def usage(self, reported: Json) -> Usage: ...


def openai_usage(reported: Json, read: str, written: str) -> Usage:
    """OpenAI's two APIs count alike, under different names."""
    cache = reported.get(f"{read}_details") or {}
    counts = (
        reported.get(read),
        reported.get(written),
        cache.get("cached_tokens"),
        cache.get("cache_write_tokens"),
    )
    return Usage(*map(count, counts))


def count(reported: Any) -> int:
    """A number of tokens. A wild one would fail the agent on its budget, or defeat the spending cap."""
    if not 0 <= (tokens := int(reported or 0)) < 2**31:
        raise ValueError(f"{tokens} is not a number of tokens")
    return tokens


def listed(value: object) -> list[Any]:
    """An empty value of another type must not pass for a model that said nothing."""
    if not isinstance(value, list):
        raise TypeError("not a list")
    return value
