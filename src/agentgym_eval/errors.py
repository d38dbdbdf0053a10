"""The SDK's exceptions, each of which says whose fault it is, and helpers for their messages."""

import difflib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

from .redaction import redact


class InputError(ValueError):
    """A suite, file, option or setting is wrong. The message names the cause and the way out."""


class ToolError(Exception):
    """A tool refuses a call. The model reads the message, and the episode goes on."""


class Unscored(Exception):
    """The trial cannot be scored. An agent, tool, user or grader raises it to report an outage."""


class Outage(Unscored):
    """An outage that the SDK saw for itself, such as a provider that is down.

    The trial may be played again.
    """


class Undecided(Unscored):
    """The trial cannot be scored, and the agent may be the cause, so it is never played again."""


class ToolCrash(Undecided):
    """A tool raised an exception that is neither a refusal nor an outage."""


class Unfinished(Undecided):
    """A model's reply was cut short or withheld, so it cannot be used."""


class ReplyTooLong(Exception):
    """The agent's reply was cut at the limit that its own settings give."""


class ContextOverflow(Exception):
    """The conversation no longer fits the model's context window."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of an optional feature, so that a failure names the extra to install."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"{error}; install it with: pip install 'agentgym-eval[{extra}]'"
        ) from None


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Say that a name does not exist, and offer the nearest one or else the choices."""
    choices = {choice.lower(): choice for choice in known}
    shown = clip(str(name), 80)
    close = difflib.get_close_matches(shown.lower(), choices, n=1)
    if close:
        return f"unknown {kind} {shown!r}; did you mean {choices[close[0]]!r}?"
    listed = clip(", ".join(choices.values()), 500) or "(none)"
    return f"unknown {kind} {shown!r}; choose from: {listed}"


def reject_unknown(
    kind: str, names: Iterable[str], known: Collection[str], where: str = ""
) -> None:
    """Raise `InputError` for the first of these names that is not known."""
    for name in names:
        if name not in known:
            problem = unknown(kind, name, known)
            raise InputError(f"{where}: {problem}" if where else problem)


def describe(error: BaseException) -> str:
    """An exception as text that is safe to store."""
    try:
        if isinstance(error, InputError | Unscored | ContextOverflow | ReplyTooLong):
            text = str(error)
        else:
            text = f"{type(error).__name__}: {error}"
    except Exception:  # its own __str__ is broken
        text = type(error).__name__
    return clip(redact(text.encode(errors="replace").decode()), 2000)


def clip(text: str, limit: int) -> str:
    """Cut a text to at most `limit` characters, ending in an ellipsis if it was longer."""
    if len(text) <= limit:
        return text
    return text[: limit - 1] + "…"
