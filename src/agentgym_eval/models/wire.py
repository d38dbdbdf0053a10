"""What the three wire formats have in common."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import orjson

from ..message import Call, Json, Message

_UNFINISHED = "an unfinished call ({})"
# The stop reasons of all three formats.
CUT = ("length", "max_tokens", "max_output_tokens")
REFUSED = ("refusal", "content_filter", "sensitive", "safety")


class Endpoint(NamedTuple):
    """Where requests go, with which client library and which key."""

    library: str
    url: str
    key: str
    is_vendor: bool
    """Whether it is the library's own vendor, which alone gets its account headers."""
    cloud_client: str = ""

    @property
    def auth(self) -> dict[str, str]:
        """The headers that take the key to a server that is not the vendor's."""
        if self.cloud_client:  # it signs in by itself
            return {}
        if self.library == "anthropic":
            return {"X-Api-Key": self.key}
        headers = {"Authorization": f"Bearer {self.key}"}
        if "?api-version=" in self.url:  # Azure's dated API has a header of its own
            headers["api-key"] = self.key
        return headers

    def address(self, path: str) -> str:
        """The whole URL of one of the API's paths."""
        root, mark, query = self.url.partition("?")
        return root.rstrip("/") + path + mark + query


class Usage(NamedTuple):
    """The tokens that one request used, and what else the server said that decides its price."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    model: str = ""
    service_tier: str = ""
    speed: str = ""
    billed: float | None = None
    """The server's own figure for the cost."""

    @property
    def tokens(self) -> dict[str, Any]:
        """The counts alone, by name."""
        return {name: value for name, value in self._asdict().items() if name.endswith("_tokens")}


class Wire(Protocol):
    """A module that writes the requests and parses the replies of one API."""

    PATH: str

    def request(self, messages: Sequence[Message], tools: Sequence[Json], cache: bool) -> Json: ...
    def structured(self, schema: Json) -> Json: ...
    def reply(self, response: Json) -> Message: ...
    def stop_reason(self, response: Json) -> str: ...
    def refusal(self, response: Json) -> str: ...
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


def mark_unfinished(
    calls: Sequence[Call], stop_reason: str, ends_in_call: bool
) -> tuple[Call, ...]:
    """Mark the calls that must not be run, since their arguments may parse all the same."""
    whole = len(calls)
    if stop_reason in (*REFUSED, "schema_enforcement_failed"):
        whole = 0
    elif stop_reason in CUT and ends_in_call:
        whole -= 1
    problem = _UNFINISHED.format(stop_reason)
    return (*calls[:whole], *[replace(call, malformed=problem) for call in calls[whole:]])


def has_cut_call(message: Message) -> bool:
    """Whether a reply reached the limit on its tokens inside a call."""
    problem = message.calls[-1].malformed if message.calls else None
    return problem is not None and problem in map(_UNFINISHED.format, CUT)


def openai_text(parts: list[Json], separator: str) -> str:
    """The text in a message's content, which OpenAI's two APIs lay out alike."""
    texts = [part.get("text") or part.get("refusal") for part in parts]
    return separator.join([text for text in texts if text])


def openai_usage(reported: Json, input_name: str, output_name: str) -> Usage:
    """Parse the usage of either of OpenAI's APIs, which differ only in these two names."""
    cache = reported.get(f"{input_name}_details") or {}
    input_tokens = token_count(reported.get(input_name))
    output_tokens = token_count(reported.get(output_name))
    if input_tokens:  # Gemini and xAI count thinking in the total, but not in the output.
        output_tokens = max(output_tokens, token_count(reported.get("total_tokens")) - input_tokens)
    cached = cache.get("cached_tokens") or reported.get("prompt_cache_hit_tokens")  # DeepSeek's
    return Usage(
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cache_read_tokens=token_count(cached),
        cache_write_tokens=token_count(cache.get("cache_write_tokens")),
        billed=_billed(reported),
    )


def _billed(reported: Json) -> float | None:
    """What OpenRouter charged, plus what the provider behind it charged to one's own key."""
    amounts = [reported.get("cost")]
    if reported.get("is_byok"):
        amounts.append((reported.get("cost_details") or {}).get("upstream_inference_cost"))
    known = [amount for amount in amounts if isinstance(amount, int | float) and amount >= 0]
    return float(sum(known)) if known == amounts else None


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
