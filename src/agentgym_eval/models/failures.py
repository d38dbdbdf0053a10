"""Tell errors worth retrying from permanent ones, and outages from an agent's own bugs.

Errors are recognised by the names of their classes, so that no client library has to be imported.
"""

import contextlib
import dis
import errno
import re
from collections.abc import Iterator, Sequence

from ..errors import ContextOverflow, Outage, Undecided, Unfinished, Unscored, clip, describe
from ..message import Json
from ..redaction import redact
from .retry_after import seconds_asked

# A connection that failed, timed out or was cut. Most libraries end the class's name this way.
_UNREACHABLE_NAME = re.compile(r"(Connect(ion)?Error|Timeout(Error|Exception)?)$")
_UNREACHABLE = {
    "aiohttp.ClientPayloadError",
    "botocore.ConnectionClosedError",
    "botocore.ResponseStreamingError",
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
# httpx counts these among its transport errors, though the request never left.
_NEVER_SENT = ("LocalProtocolError", "UnsupportedProtocol")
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
_NO_CREDENTIALS = {
    "botocore.NoCredentialsError",
    "botocore.PartialCredentialsError",
    "botocore.ProfileNotFound",
    "botocore.SSOError",
    "botocore.TokenRetrievalError",
    "google.DefaultCredentialsError",
    "google.RefreshError",
}
_KEY_REFUSED = re.compile(
    r"API_KEY_INVALID|API key not valid|pass a valid API key|Incorrect API key"
    r"|credit balance is too low|reached your specified (workspace )?API usage limits",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(
    r"insufficient_quota|billing_hard_limit_reached|credit_balance_exhausted"
    r"|(spend|usage)_limit_(exceeded|reached)|exceeded_current_quota_error"
    r"|used all available credits|PerDay|free-models-per-day|Too many tokens per day"
    r"|doesn.{1,2}t have any credits|run out of credits|Key limit exceeded"
)
_WRONG_MODEL_OR_SETTING = re.compile(
    r"model.not.(found|exist)|invalid.model|not a valid model|model identifier is invalid"
    r"|supported API model names|on-demand throughput isn.t supported"
    r"|un(known|supported)_(parameter|value)|Unrecognized request argument",
    re.IGNORECASE,
)
_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|prompt.is.too.long|prompt_too_long"
    r"|maximum context length|exceed(s|ed)? (the )?(available |maximum |max )?context"
    r"|longer than the (model.{1,2}s context|maximum model) length"
    r"|exceeds the maximum (allowed length|number of tokens allowed)|maximum prompt length"
    r"|input is too long|input tokens exceeded|reduce the length of the messages",
    re.IGNORECASE,
)
_ROOM_FOR_REPLY = re.compile(
    r"max_\w*tokens\W+(is too large|exceed)"
    r"|\b[1-9]\d* (output tokens|(tokens )?(in|for) the (completion|output))"
)
# The status that goes with an error's code or type, where it comes inside a 200.
_STATUS_OF_CODE = {
    "bio_policy": 400,
    "misalignment_policy_violation": 400,
    "invalid_prompt": 400,
    "invalid_request_error": 400,
    "invalid_api_key": 401,
    "authentication_error": 401,
    "model_not_found": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "too_many_requests": 429,
}


class BadResponse(Exception):
    """A server said 200, but sent no reply that we can read. It may have named another status."""

    def __init__(self, text: str, status_code: int = 0) -> None:
        super().__init__(text)
        self.status_code = status_code


class CutShort(Unfinished):
    """A reply reached the limit on its tokens."""


def status_in_body(error: object) -> int:
    """The status that the `error` in a response's body stands for, or 0."""
    if _OVERFLOW.search(str(error)):
        return 400
    if _NO_CREDIT.search(str(error)):
        return 429
    if not isinstance(error, dict):
        return 0
    code = str(error.get("code"))
    if re.fullmatch(r"[45]\d\d", code):
        return int(code)
    return _STATUS_OF_CODE.get(code) or _STATUS_OF_CODE.get(str(error.get("type")), 0)


def explain(error: BaseException) -> str:
    """Describe an error, including the provider's own message.

    OpenAI's client leaves that message out unless it comes in OpenAI's layout. It also calls a
    refused connection or a bad certificate a timeout.
    """
    if _classes(error) & {"openai.APIConnectionError", "anthropic.APIConnectionError"}:
        causes = [cause for cause in _causes(error) if str(cause)]
        return f"the connection failed: {describe(causes[-1])}"
    body = getattr(error, "body", None)
    if body and str(error) == f"Error code: {_status(error)}":
        return f"{describe(error)} - {describe(Unscored(body))}"
    return describe(error)


def is_retryable(error: BaseException) -> bool:
    """Whether the same request may succeed later."""
    status = _status(error)
    if status:
        return _is_retryable_status(status) and not (has_no_credit(error) or _never_fits(error))
    return isinstance(error, BadResponse) or _is_unreachable(error)


def is_rate_limit(error: BaseException) -> bool:
    """Whether a server asked us to slow down, so that waiting is the cure."""
    return _status(error) == 429 and is_retryable(error)


def is_fatal(error: BaseException) -> bool:
    """Whether the key, the model or a setting is wrong, or the account is empty.

    Every other request to that model would then fail too.
    """
    if _redirect(error):
        return True
    status = _status(error)
    if not status:
        return any(_has_no_credentials(cause) for cause in _causes(error))
    if status in (400, 422) and _WRONG_MODEL_OR_SETTING.search(_all_text(error)):
        return True
    return status == 404 or _refuses_key(error) or has_no_credit(error)


def final_error(error: Exception, who: str) -> Exception:
    """The exception for a request that has failed for good. Its type says whose fault that is."""
    problem = f"{who} failed: {explain(error)}"
    if _status(error) == 404:
        problem += " (check the model's id and its URL: OpenAI's formats need /v1 at the end)"
    if _redirect(error):
        problem += f" (it redirects to {_redirect(error)}; correct the model's URL)"
    if isinstance(error, Unfinished):
        return type(error)(problem)
    if is_overflow(error):
        return ContextOverflow(problem)
    if is_rejection(error):  # what the agent wrote is in the request, and may be the reason
        return Undecided(problem)
    return Outage(problem)


def is_overflow(error: BaseException) -> bool:
    """Whether an error says that the conversation does not fit the model's context window."""
    for cause in _causes(error):
        if isinstance(cause, Undecided):  # whose fault it is has been settled
            return False
        if isinstance(cause, ContextOverflow) or _classes(cause) & _TOO_LONG:
            return True
        if _status(cause) in (400, 413):
            code = vars(cause).get("code", "")
            if _OVERFLOW.search(f"{explain(cause)} {code}"):
                return True
    return False


def counts_room_for_reply(overflow: BaseException) -> bool:
    """Whether a server counted `max_tokens` against the window, so that the prompt may well fit."""
    return any(_ROOM_FOR_REPLY.search(explain(cause)) for cause in _causes(overflow))


def is_outage(error: BaseException) -> bool:
    """Whether an error is the fault of a provider or the network, and not of what was sent.

    The answer is the same whichever HTTP client raised it.
    """
    causes = list(_causes(error))
    for cause in causes:
        if isinstance(cause, Unscored):
            return not isinstance(cause, Undecided)
        status = _status(cause)
        if status:
            return _is_retryable_status(status) or _refuses_key(cause)
    return any(
        _is_unreachable(cause) or _has_no_credentials(cause) or _classes(cause) & _PROVIDER
        for cause in causes
    )


def is_seen_outage(error: BaseException) -> bool:
    """Whether we have more than the agent's word for an outage.

    That is so if our own client met it, or if a server answered with an error status.
    """
    return any(isinstance(cause, Outage) or _status(cause) for cause in _causes(error))


def is_service_down(error: BaseException) -> bool:
    """Whether an error that a tool raised is an outage.

    This is stricter than `is_outage`, as a service's 403, 409 or 500 may be its answer to the
    agent's arguments.
    """
    statuses = {_status(cause) for cause in _causes(error)}
    return is_outage(error) and not statuses & {402, 403, 409, 500}


def is_rejection(error: BaseException) -> bool:
    """Whether a server refused a request because of its content."""
    if _never_fits(error):
        return True
    return _status(error) in (400, 403, 413, 422) and not _refuses_key(error)


def _refuses_key(error: BaseException) -> bool:
    """Whether a server refused the key. Some providers say so with status 400."""
    status = _status(error)
    if status == 403 and "requires moderation" in _all_text(error):
        return False  # OpenRouter flagged what was written
    return status in (401, 402, 403, 407) or bool(_KEY_REFUSED.search(_all_text(error)))


def has_no_credit(error: BaseException) -> bool:
    """Whether a server says that the account is empty, or that the day's quota is used up.

    Most do so with a 429, and xAI and OpenRouter with a 403.
    """
    if _status(error) != 429 and not _refuses_key(error):
        return False
    return bool(_NO_CREDIT.search(_all_text(error)))


def _redirect(error: BaseException) -> str:
    """Where a server sent us instead of answering, if it did. We never follow, as the key would.

    The query is left out, since it may hold a token.
    """
    response = getattr(error, "response", None)
    if getattr(response, "status_code", 0) not in range(300, 400):
        return ""
    location = getattr(response, "headers", {}).get("location") or "another address"
    return clip(redact(location.partition("?")[0]), 200)


def _never_fits(error: BaseException) -> bool:
    """Whether OpenAI's 429 says that this request alone is above a minute's limit on tokens."""
    return _status(error) == 429 and "must be reduced in order to run" in _all_text(error)


def _has_no_credentials(error: BaseException) -> bool:
    """Whether a cloud's library could not sign in."""
    if type(error) is RuntimeError:  # Anthropic's client has no class for it
        return str(error).startswith("Could not resolve AWS credentials")
    return bool(_classes(error) & _NO_CREDENTIALS)


def _all_text(error: BaseException) -> str:
    """An error's message with the body of its response, which holds the codes."""
    body = getattr(error, "body", "")
    with contextlib.suppress(Exception):  # a streamed response may refuse to give its text
        body = error.response.text  # type: ignore[attr-defined]
    return f"{explain(error)} {body}"


def _is_unreachable(error: BaseException) -> bool:
    if type(error).__name__ in _NEVER_SENT:
        return False
    if isinstance(error, OSError) and error.errno in _UNREACHABLE_ERRNOS:
        return True
    return any(name in _UNREACHABLE or _UNREACHABLE_NAME.search(name) for name in _classes(error))


def retry_after(error: BaseException) -> float:
    """The seconds that the server asked us to wait, or 0."""
    headers = getattr(getattr(error, "response", None), "headers", {})
    asked = seconds_asked(headers)
    if asked:
        return asked
    delay = re.search(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"', _all_text(error))  # Gemini's way
    return float(delay[1]) if delay else 0.0


def _is_retryable_status(status: int) -> bool:
    return status in (408, 409, 429) or (status >= 500 and status != 501)


def _status(error: BaseException) -> int:
    """The HTTP status of the response behind a client's error, or 0."""
    classes = _classes(error)
    if classes & {"aiohttp.ClientResponseError", "urllib.HTTPError"}:
        status = getattr(error, "status", 0)
    elif "botocore.ClientError" in classes:
        status = _aws_status(getattr(error, "response", {}))
    elif classes & {"google.APIError", "google.GoogleAPICallError"}:
        status = getattr(error, "code", 0)
    elif classes & _PROVIDER or isinstance(error, BadResponse):
        status = getattr(error, "status_code", 0)
    else:
        response = getattr(error, "response", None)
        status = getattr(response, "status_code", 0) or getattr(response, "status", 0)
    if isinstance(status, int) and status >= 400:
        return status
    return 0


def _aws_status(response: Json) -> object:
    """AWS may throttle with status 400, and an error inside a stream has only its code."""
    code = str(response.get("Error", {}).get("Code")).lower()
    if code.startswith("throttl"):
        return 429
    if code in ("internalserverexception", "modelstreamerrorexception"):
        return 500
    if code == "serviceunavailableexception":
        return 503
    return response.get("ResponseMetadata", {}).get("HTTPStatusCode")


def _classes(error: BaseException) -> set[str]:
    """The error's class and its bases, each as `package.Name`."""
    return {f"{cls.__module__.partition('.')[0]}.{cls.__name__}" for cls in type(error).__mro__}


def is_caused_by(error: BaseException, *kinds: type[BaseException]) -> bool:
    return any(isinstance(cause, kinds) for cause in _causes(error))


def _causes(error: BaseException) -> Iterator[BaseException]:
    """The error and what it wraps."""
    found = [error]
    for cause in found:
        yield cause
        inner: Sequence[BaseException | None]
        if isinstance(cause, BaseExceptionGroup):
            inner = cause.exceptions
        else:
            inner = [cause.__cause__ or _replaced(cause)]
        found += [wrapped for wrapped in inner if wrapped is not None and wrapped not in found]


def _replaced(error: BaseException) -> BaseException | None:
    """The error that was being handled when a `raise` statement in its handler raised this one.

    An error that comes from a bug in the handler has a `__context__` too, but replaces nothing.
    """
    handled = error.__context__
    place = error.__traceback__
    if handled is None or handled.__traceback__ is None or place is None:
        return None
    while place.tb_next:
        place = place.tb_next
    is_raise = place.tb_frame.f_code.co_code[place.tb_lasti] == dis.opmap["RAISE_VARARGS"]
    if is_raise and place.tb_frame is handled.__traceback__.tb_frame:
        return handled
    return None
