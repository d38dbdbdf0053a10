"""Carry a user's messages to an app's chat endpoint, and read what it says back."""

import http.client
import re
import socket
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import orjson

from ..errors import InputError, clip, unknown
from ..message import Json, to_json
from .settings import PLACEHOLDER, ChatEndpoint, Post

MAX_REPLY_BYTES = 32 << 20
_OPENAI_BODY = {"model": "app", "messages": "$messages"}
_OPENAI_PATHS = ["choices.0.message.content", "choices.0.delta.content"]
_JSON_LINES = ("ndjson", "jsonl", "json-lines")


class AppFailed(Exception):
    """The app answered with an error, or not at all."""


class Misread(InputError):
    """The app and the `chat` settings do not fit each other."""


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str


class Event(NamedTuple):
    """A whole reply, or one part of a stream."""

    name: str
    text: str
    value: Any
    """The text as JSON, or None if it is no JSON."""


def send(
    connection: socket.socket,
    method: str,
    path: str,
    body: bytes | None = None,
    headers: Mapping[str, str] | None = None,
) -> Reply:
    """Make one request on this connection, and read the reply to its end."""
    with connection, closing(http.client.HTTPConnection("localhost")) as client:
        client.port = connection.getpeername()[1]
        client.sock = connection
        client.request(method, path, body, dict(headers or {}))
        with client.getresponse() as response:
            data = response.read(MAX_REPLY_BYTES)
            if response.length or response.read(1):
                raise http.client.HTTPException("the reply was cut short, or has no end")
        return Reply(response.status, response.headers, data.decode(errors="replace"))


class Conversation:
    """One user's conversation with an app, with its id, cookies and history."""

    def __init__(
        self, chat: ChatEndpoint, connect: Callable[[], socket.socket], facts: Mapping[str, Any]
    ) -> None:
        self._chat = chat
        self._connect = connect
        self._cookies: dict[str, str] = {}
        self._values: Json = {f"facts.{name}": value for name, value in facts.items()}
        self._values |= {"text": "", "messages": [], "ui_messages": []}
        self._values["conversation"] = None if chat.conversation else str(uuid.uuid4())

    def say(self, text: str) -> str:
        """Send the user's words, and return the app's."""
        chat = self._chat
        if not self._values["messages"]:
            self._log_in()
        self._values["text"] = text
        self._remember("user", text)
        body = chat.body
        if body is None:
            body = _OPENAI_BODY
        reply = self._post(chat, body)
        if chat.conversation:
            named = _find(reply, chat.conversation)
            if named is not None:
                self._values["conversation"] = named
            elif self._values["conversation"] is None:
                raise _not_found("conversation", chat.conversation, reply)
        words = self._words(reply)
        self._remember("assistant", words)
        return words

    def _log_in(self) -> None:
        for login in self._chat.login:
            reply = self._post(login, login.body)
            for name, path in login.keep.items():
                self._values[name] = _find(reply, path)
                if self._values[name] is None:
                    raise _not_found(f"login.keep.{name}", path, reply)

    def _remember(self, role: str, text: str) -> None:
        self._values["messages"].append({"role": role, "content": text})
        parts = [{"type": "text", "text": text}]
        self._values["ui_messages"].append({"id": uuid.uuid4().hex, "role": role, "parts": parts})

    def _post(self, request: Post, body: Any) -> Reply:
        path = self._text(request.post, lambda value: quote(value, safe=""))
        data = to_json(self._filled({} if body is None else body))
        headers = {"content-type": "application/json"}
        if request.form:
            data = urlencode(self._filled(request.form))
            headers = {"content-type": "application/x-www-form-urlencoded"}
        headers["accept"] = "application/json, text/event-stream, */*"
        if self._cookies:
            headers["cookie"] = "; ".join(self._cookies.values())
        headers |= {name.lower(): self._text(value) for name, value in request.headers.items()}
        try:
            reply = send(self._connect(), "POST", path, data.encode(), headers)
        except (OSError, http.client.HTTPException) as error:
            raise AppFailed(f"the app did not answer POST {request.post}: {error}") from None
        except ValueError:
            raise Misread(
                f"a header of POST {request.post} has a value that HTTP forbids"
            ) from None
        if reply.status >= 300:
            problem = f"the app answered POST {request.post} with {reply.status}"
            problem += f" {clip(reply.text.strip(), 300)}"
            if reply.status >= 500:
                raise AppFailed(problem)
            raise Misread(f"{problem}; check app.chat in suite.yaml")
        for cookie in reply.headers.get_all("set-cookie", []):
            pair = cookie.partition(";")[0]
            self._cookies[pair.partition("=")[0]] = pair
        return reply

    def _words(self, reply: Reply) -> str:
        chat = self._chat
        events = list(_events(reply))
        streamed = _is_stream(reply)
        for event in events:
            if streamed and (event.name == "error" or _at(event.value, "error")):
                raise AppFailed(f"the app's stream reported an error: {clip(event.text, 300)}")
        if chat.event and streamed:
            events = [event for event in events if event.name == chat.event]
        if not any(event.text for event in events) and not chat.event:
            return ""
        if not chat.reply and not any(isinstance(event.value, dict) for event in events):
            if not events:
                raise _not_found("event", chat.event or "", reply)
            return "".join(_plain(event) for event in events)
        paths = [chat.reply] if chat.reply else _OPENAI_PATHS
        found = [_at(event.value, path) for event in events for path in paths]
        pieces = [piece for piece in found if isinstance(piece, str)]
        if not pieces:
            raise _not_found("reply", chat.reply or "", reply)
        return "".join(pieces)

    def _filled(self, template: Any) -> Any:
        """Fill a body in. A placeholder that stands alone keeps its value's type."""
        if isinstance(template, dict):
            return {key: self._filled(value) for key, value in template.items()}
        if isinstance(template, list):
            return [self._filled(value) for value in template]
        if not isinstance(template, str):
            return template
        alone = PLACEHOLDER.fullmatch(template)
        return self._value(alone) if alone else self._text(template)

    def _text(self, template: str, escape: Callable[[str], str] = str) -> str:
        def written(placeholder: re.Match[str]) -> str:
            value = self._value(placeholder)
            return "" if value is None else escape(str(value))

        return PLACEHOLDER.sub(written, template)

    def _value(self, placeholder: re.Match[str]) -> Any:
        if placeholder[1]:
            return "$"
        name = placeholder[2] or placeholder[3]
        if name not in self._values:
            raise Misread(f"app.chat has an {unknown('placeholder', name, self._values)}")
        return self._values[name]


def _is_stream(reply: Reply) -> bool:
    return reply.headers.get_content_type().endswith(("event-stream", *_JSON_LINES))


def _events(reply: Reply) -> Iterator[Event]:
    kind = reply.headers.get_content_type()
    if kind.endswith(_JSON_LINES):
        yield from (_event("", line) for line in reply.text.split("\n") if line.strip())
    elif kind.endswith("event-stream"):
        for block in re.sub(r"\r\n?", "\n", reply.text).split("\n\n"):
            names = re.findall(r"(?m)^event: ?(.*)", block)
            lines = re.findall(r"(?m)^data: ?(.*)", block)
            if lines and lines != ["[DONE]"]:
                yield _event(names[-1] if names else "", "\n".join(lines))
    else:
        yield _event("", reply.text)


def _event(name: str, text: str) -> Event:
    value = None
    with suppress(orjson.JSONDecodeError):
        value = orjson.loads(text)
    return Event(name or str(_at(value, "type") or "message"), text, value)


def _plain(event: Event) -> str:
    return event.value if isinstance(event.value, str) else event.text


def _at(value: Any, path: str) -> Any:
    """Follow a dotted path, in which a number picks from a list, or return None."""
    for step in path.split("."):
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and re.fullmatch(r"-?\d+", step):
            value = value[int(step)] if -len(value) <= int(step) < len(value) else None
        else:
            return None
    return value


def _find(reply: Reply, path: str) -> Any:
    """Return the first value at this path in a reply, or else the header of that name."""
    for event in _events(reply):
        value = _at(event.value, path)
        if value is not None:
            return value
    return reply.headers.get(path)


def _not_found(setting: str, path: str, reply: Reply) -> Misread:
    problem = f"app.chat.{setting} is {path!r}, which finds nothing in the app's reply"
    if not path:
        problem = f"set app.chat.{setting} to the dotted path of the words in the app's reply"
    return Misread(f"{problem}: {clip(reply.text.strip(), 400)}")
