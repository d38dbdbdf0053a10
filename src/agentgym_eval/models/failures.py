"""Tell passing errors from permanent ones, and outages from an agent's own bugs.

Errors are known by their classes' names, so that no client library is imported to recognise one.
"""

import contextlib
import re
import time
from collections.abc import Iterator
from email.utils import parsedate_to_datetime

from ..core.errors import ContextOverflow, Unscored, describe

_UNREACHABLE = {
    "aiohttp.ClientError",
    "anthropic.APIConnectionError",
    "builtins.ConnectionError",
    "httpx.TransportError",
    "httpx2.TransportError",
    "openai.APIConnectionError",
    "requests.ConnectionError",
    "requests.Timeout",
    "socket.gaierror",
    "urllib.URLError",
}
_PROVIDER = {
    "agents.ModelTimeoutError",
    "anthropic.APIError",
    "langchain_core.IncompleteStreamError",
    "langchain_core.ModelAPIError",
    "langchain_core.ModelAuthenticationError",
    "langchain_core.ModelConnectionError",
    "langchain_core.ModelNotFoundError",
    "langchain_core.ModelPermissionDeniedError",
    "langchain_core.ModelRateLimitError",
    "langchain_core.ModelTimeoutError",
    "openai.APIError",
    "pydantic_ai.ModelAPIError",
}
_TOO_LONG = {"langchain_core.ContextOverflowError", "pydantic_ai.ModelContextWindowExceededError"}
_HTTP_STATUS = {"httpx.HTTPStatusError", "httpx2.HTTPStatusError", "requests.HTTPError"}
_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|prompt.is.too.long|prompt_too_long|maximum context length"
    r"|exceeds? (the )?(available |maximum )?context",
    re.IGNORECASE,
)


class BadResponse(Exception):
    """A server said 200, but sent no reply that we can read."""


def explain(error: BaseException) -> str:
    """An error with the provider's own words, which OpenAI's client drops unless they come in OpenAI's layout."""
    body = getattr(error, "body", None)
    bare = body and str(error) == f"Error code: {_status(error)}"
    return f"{describe(error)} - {describe(Unscored(body))}" if bare else describe(error)


def is_passing(error: BaseException) -> bool:
    """Whether the same request may succeed later."""
    if status := _status(error):
        return _is_passing_status(status) and "insufficient_quota" not in str(error)
    return isinstance(error, BadResponse | TimeoutError) or bool(_classes(error) & _UNREACHABLE)


def is_overflow(error: BaseException) -> bool:
    return any(
        isinstance(cause, ContextOverflow)
        or _classes(cause) & _TOO_LONG
        or (_status(cause) in (400, 413) and _OVERFLOW.search(f"{explain(cause)} {getattr(cause, 'code', '')}"))
        for cause in _causes(error)
    )


def is_outage(error: BaseException) -> bool:
    """Whether an error from an agent's own code comes from a provider or the network."""
    return any(
        isinstance(cause, Unscored)
        or _classes(cause) & (_UNREACHABLE | _PROVIDER)
        or (_classes(cause) & _HTTP_STATUS and _is_passing_status(_status(cause)))
        for cause in _causes(error)
    )


def retry_after(error: BaseException) -> float:
    """The seconds that the server asked us to wait, or 0."""
    headers = getattr(getattr(error, "response", None), "headers", {})
    for name, unit in [("retry-after-ms", 0.001), ("retry-after", 1)]:
        with contextlib.suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * unit)
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return 0.0


def _is_passing_status(status: int) -> bool:
    return status in (408, 409, 429) or (status >= 500 and status != 501)


def _status(error: BaseException) -> int:
    return getattr(getattr(error, "response", None), "status_code", 0)


def _classes(error: BaseException) -> set[str]:
    return {f"{cls.__module__.partition('.')[0]}.{cls.__name__}" for cls in type(error).__mro__}


def _causes(error: BaseException) -> Iterator[BaseException]:
    """The error and what it wraps. One that was merely being handled does not excuse a bug in the handler."""
    found = [error]
    for cause in found:
        yield cause
        inner = cause.exceptions if isinstance(cause, BaseExceptionGroup) else [cause.__cause__]
        found += [wrapped for wrapped in inner if wrapped is not None and wrapped not in found]
