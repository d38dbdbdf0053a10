"""Tell passing errors from permanent ones, and outages from an agent's own bugs.

Errors are known by their classes' names, so that no client library is imported to recognise one.
"""

import contextlib
import dis
import errno
import re
import time
from collections.abc import Iterator
from email.utils import parsedate_to_datetime

from ..errors import ContextOverflow, Outage, Undecided, Unscored, describe

# A connection that failed, timed out or was cut. Most libraries say so at the end of a class's name.
_UNREACHABLE_NAME = re.compile(r"(Connect(ion)?Error|Timeout(Error|Exception)?)$")
_UNREACHABLE = {
    "aiohttp.ClientPayloadError",
    "http.BadStatusLine",
    "http.IncompleteRead",
    "httpx.TransportError",
    "httpx2.TransportError",
    "psycopg.OperationalError",
    "psycopg2.OperationalError",
    "requests.ChunkedEncodingError",
    "socket.gaierror",
    "ssl.SSLError",
    "subprocess.TimeoutExpired",
    "urllib.URLError",
    "urllib3.MaxRetryError",
    "urllib3.ProtocolError",
}
_UNREACHABLE_ERRNOS = {errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENETDOWN, errno.ENETUNREACH}
_NEVER_SENT = (
    "LocalProtocolError",
    "UnsupportedProtocol",
)  # httpx counts these among its transport errors
_PROVIDER = {
    "agents.ModelTimeoutError",
    "anthropic.APIError",
    "langchain_core.IncompleteStreamError",
    "langchain_core.ModelAPIError",
    "langchain_core.ModelAuthenticationError",
    "langchain_core.ModelConnectionError",
    "langchain_core.ModelPermissionDeniedError",
    "langchain_core.ModelRateLimitError",
    "langchain_core.ModelTimeoutError",
    "openai.APIError",
    "pydantic_ai.ModelAPIError",
}
_TOO_LONG = {"langchain_core.ContextOverflowError", "pydantic_ai.ModelContextWindowExceededError"}
_KEY_REFUSED = re.compile(
    r"API_KEY_INVALID|API key not valid|Incorrect API key|credit balance is too low", re.IGNORECASE
)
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
    return isinstance(error, BadResponse) or _is_unreachable(error)


def is_overflow(error: BaseException) -> bool:
    return any(
        isinstance(cause, ContextOverflow)
        or _classes(cause) & _TOO_LONG
        or (
            _status(cause) in (400, 413)
            and _OVERFLOW.search(f"{explain(cause)} {vars(cause).get('code', '')}")
        )
        for cause in _causes(error)
    )


def is_outage(error: BaseException) -> bool:
    """Whether an error comes from a provider or the network, and not from what was sent, in any HTTP client."""
    causes = list(_causes(error))
    for cause in causes:
        if isinstance(cause, Unscored):
            return not isinstance(cause, Undecided)
        if _status(cause):
            return _is_passing_status(_status(cause)) or _refuses_key(cause)
    return any(_is_unreachable(cause) or _classes(cause) & _PROVIDER for cause in causes)


def is_seen_outage(error: BaseException) -> bool:
    """Whether our own client met the outage or a server answered with it, so that it is not only the agent's word."""
    return any(isinstance(cause, Outage) or _status(cause) for cause in _causes(error))


def is_service_down(error: BaseException) -> bool:
    """Like `is_outage`, for a tool. A service's 403, 409 or 500 may be its answer to the agent's arguments."""
    statuses = {_status(cause) for cause in _causes(error)}
    return is_outage(error) and not statuses & {402, 403, 409, 500}


def is_rejection(error: BaseException) -> bool:
    """Whether a server turned a request down for what it held."""
    return _status(error) in (400, 413, 422) and not _refuses_key(error)


def _refuses_key(error: BaseException) -> bool:
    """Some providers say so with a 400."""
    if _status(error) in (401, 402, 403, 407):
        return True
    body = ""
    with contextlib.suppress(Exception):  # a streamed response may refuse to give its text
        body = error.response.text  # type: ignore[attr-defined]
    return bool(_KEY_REFUSED.search(f"{explain(error)} {body}"))


def _is_unreachable(error: BaseException) -> bool:
    if type(error).__name__ in _NEVER_SENT:
        return False
    if isinstance(error, OSError) and error.errno in _UNREACHABLE_ERRNOS:
        return True
    return any(name in _UNREACHABLE or _UNREACHABLE_NAME.search(name) for name in _classes(error))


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
    """The HTTP status of the response behind a client's error, or 0."""
    classes = _classes(error)
    if classes & {"aiohttp.ClientResponseError", "urllib.HTTPError"}:
        status = getattr(error, "status", 0)
    elif classes & _PROVIDER:
        status = getattr(error, "status_code", 0)
    else:
        response = getattr(error, "response", None)
        status = getattr(response, "status_code", 0) or getattr(response, "status", 0)
    return status if isinstance(status, int) and status >= 400 else 0


def _classes(error: BaseException) -> set[str]:
    return {f"{cls.__module__.partition('.')[0]}.{cls.__name__}" for cls in type(error).__mro__}


def _causes(error: BaseException) -> Iterator[BaseException]:
    """The error and what it wraps."""
    found = [error]
    for cause in found:
        yield cause
        inner = (
            cause.exceptions
            if isinstance(cause, BaseExceptionGroup)
            else [cause.__cause__ or _replaced(cause)]
        )
        found += [wrapped for wrapped in inner if wrapped is not None and wrapped not in found]


def _replaced(error: BaseException) -> BaseException | None:
    """The error in whose handler a `raise` statement raised this one. A bug in that handler replaces nothing."""
    handled, place = error.__context__, error.__traceback__
    if handled is None or handled.__traceback__ is None or place is None:
        return None
    while place.tb_next:
        place = place.tb_next
    is_raise = place.tb_frame.f_code.co_code[place.tb_lasti] == dis.opmap["RAISE_VARARGS"]
    return handled if is_raise and place.tb_frame is handled.__traceback__.tb_frame else None
