"""Turn a model's arguments into an HTTP request, in which they stay text, and read the reply."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import orjson

from ...domain.remote import OUTAGE_STATUSES, TIMEOUT, read_key
from ...errors import Outage, ToolError, Undecided, clip, describe
from ...message import Json, to_json
from ...redaction import without_keys

MAX_REPLY_BYTES = 5_000_000
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
SEPARATORS = {"simple": ",", "form": ",", "spaceDelimited": " ", "pipeDelimited": "|"}


class Parameter(NamedTuple):
    name: str
    place: str
    """One of path, query, header and cookie, or else `body` or a `field` of the body."""
    style: str = "form"
    """OpenAPI's style, or `json`."""
    explode: bool = True


class Credential(NamedTuple):
    name: str
    place: str
    variable: str
    scheme: str = ""

    def value(self) -> str:
        key = read_key(self.variable)
        if self.scheme == "Basic":
            key = base64.b64encode(key.encode()).decode()
        return f"{self.scheme} {key}".strip()


@dataclass
class Operation:
    method: str
    url: str
    path: str
    credentials: list[Credential]
    parameters: dict[str, Parameter] = field(default_factory=dict)
    """By the name of the tool's argument."""
    media_type: str = ""
    needs_body: bool = False

    async def send(self, arguments: Json) -> Any:
        import aiohttp
        from yarl import URL

        url = URL(str(URL(self.url)).rstrip("/") + self._target(arguments), encoded=True)
        headers = self._headers(arguments)
        body = self._body(arguments)
        if body is not None and self.media_type != MULTIPART:
            headers["Content-Type"] = self.media_type
        # A redirect is not followed, as it would take the key and the arguments somewhere else.
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(TIMEOUT)) as session,
                session.request(
                    self.method, url, headers=headers, data=body, allow_redirects=False
                ) as response,
            ):
                content = bytearray()
                async for chunk in response.content.iter_any():
                    content += chunk
                    if len(content) > MAX_REPLY_BYTES:
                        raise Undecided(
                            f"the reply to {self.method} {self.path} is past the limit of "
                            f"{MAX_REPLY_BYTES:,} bytes"
                        )
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Outage(f"{self.url} cannot be reached: {describe(error)}") from None
        value = _decoded(bytes(content), response.content_type, response.charset or "utf-8")
        return _result(response.status, value)

    def _given(self, arguments: Json, place: str) -> Iterator[tuple[Parameter, Any]]:
        for name, parameter in self.parameters.items():
            if parameter.place == place and arguments.get(name) is not None:
                yield parameter, arguments[name]

    def _keys(self, place: str) -> list[tuple[str, str]]:
        return [(each.name, each.value()) for each in self.credentials if each.place == place]

    def _target(self, arguments: Json) -> str:
        """Return the path and the query, encoded."""
        path = quote(self.path.partition("#")[0], safe="/{}:@!$&'()*+,;=?%")
        values = {each.name: _joined(each, value) for each, value in self._given(arguments, "path")}
        for parameter in self.parameters.values():
            if parameter.place == "path":
                text = values.get(parameter.name, "")
                # Servers and proxies resolve dots even where they are encoded.
                if not text.strip("/") or {".", ".."} & set(re.split(r"[/\\]", text)):
                    raise ToolError(f"{parameter.name} cannot be {clip(text, 80)!r}")
                path = path.replace(f"{{{quote(parameter.name)}}}", quote(text, safe=","))
        query = urlencode(self._query(arguments), quote_via=quote, safe=",")
        if not query:
            return path
        return f"{path}&{query}" if "?" in path else f"{path}?{query}"

    def _query(self, arguments: Json) -> list[tuple[str, str]]:
        pairs = self._keys("query")
        taken = {name for name, _ in pairs}
        taken |= {each.name for each in self.parameters.values() if each.place == "query"}
        for parameter, value in self._given(arguments, "query"):
            for name, text in _pairs(parameter, value):
                if name != parameter.name and name in taken:
                    raise ToolError(f"{parameter.name} cannot have a field named {name}")
                pairs.append((name, text))
        return pairs

    def _headers(self, arguments: Json) -> dict[str, str]:
        headers = {"Accept": "application/json, */*;q=0.5"}
        for parameter, value in self._given(arguments, "header"):
            text = _joined(parameter, value)
            if not (text.isascii() and text.isprintable()):
                raise ToolError(f"{parameter.name} must be one line of ASCII text")
            headers[parameter.name] = text
        cookies = [
            (parameter.name, quote(_joined(parameter, value), safe=""))
            for parameter, value in self._given(arguments, "cookie")
        ]
        cookies += self._keys("cookie")
        if cookies:
            headers["Cookie"] = "; ".join(f"{name}={text}" for name, text in cookies)
        return headers | dict(self._keys("header"))

    def _body(self, arguments: Json) -> Any:
        from aiohttp import FormData

        given = {self.parameters[name]: value for name, value in arguments.items()}
        body: Any = {each.name: value for each, value in given.items() if each.place == "field"}
        if Parameter("body", "body") in given:
            body = given[Parameter("body", "body")]
        elif not body and not self.needs_body:
            return None
        if "json" in self.media_type:
            return to_json(body).encode()
        if self.media_type not in (FORM, MULTIPART) or not isinstance(body, dict):
            return _text(body).encode()
        pairs = [pair for name, value in body.items() for pair in _bracketed(name, value)]
        if self.media_type == FORM:
            return urlencode(pairs).encode()
        if not all(name.isprintable() for name, _ in pairs):
            raise ToolError("the name of a field must be one line of text")
        return FormData(pairs, default_to_multipart=True)


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():  # JSON Schema takes 7.0 for an integer
        value = int(value)
    return value if isinstance(value, str) else to_json(value)


def _joined(parameter: Parameter, value: Any) -> str:
    """Write a value as one text."""
    if parameter.style == "json":
        return to_json(value)
    separator = SEPARATORS.get(parameter.style, ",")
    if isinstance(value, dict):
        between = "=" if parameter.explode else separator
        return separator.join(f"{name}{between}{_text(item)}" for name, item in value.items())
    if isinstance(value, list):
        return separator.join(map(_text, value))
    return _text(value)


def _pairs(parameter: Parameter, value: Any) -> list[tuple[str, str]]:
    """Write a value as the names and texts of a query."""
    if parameter.style == "deepObject":
        return list(_bracketed(parameter.name, value))
    if parameter.explode and isinstance(value, dict):
        return [pair for name, item in value.items() for pair in _bracketed(name, item)]
    if parameter.explode and isinstance(value, list):
        return [(parameter.name, _text(item)) for item in value]
    return [(parameter.name, _joined(parameter, value))]


def _bracketed(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """Write nested values as forms do: `address[city]=Oslo`."""
    if isinstance(value, dict):
        for inner, item in value.items():
            yield from _bracketed(f"{name}[{inner}]", item)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _bracketed(f"{name}[{index}]" if isinstance(item, dict) else name, item)
    elif value is not None:
        yield name, _text(value)


def _decoded(content: bytes, media_type: str, charset: str) -> Any:
    try:
        text = content.decode(charset)
    except (LookupError, UnicodeDecodeError):
        return f"({len(content)} bytes of {media_type})"
    if "json" in media_type:
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(text)
    return text


def _result(status: int, value: Any) -> Any:
    if status < 300:
        return f"HTTP {status}" if value == "" else value
    # Keys are hidden first, because a text that was cut short is no longer JSON.
    problem = f"HTTP {status}: {clip(_text(without_keys(value)), 2000)}".removesuffix(": ")
    if status in OUTAGE_STATUSES:
        raise Outage(problem)
    if 400 <= status < 500:
        raise ToolError(problem)
    raise RuntimeError(problem)
