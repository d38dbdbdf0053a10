"""A model at an endpoint."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal
from urllib.parse import urlsplit

import orjson

from .. import redaction as secrets
from .._util.blocking import await_if_needed
from .._util.files import fingerprint
from .._util.parsing import parse_yaml
from ..errors import InputError, unknown
from ..message import Json, Message, to_json
from ..trial import Request, Role
from . import chat, messages, responses
from .prices import price_of
from .wire import Endpoint, Usage, Wire

Api = Literal["chat", "responses", "messages"]

_WIRES: dict[str, Wire] = {"chat": chat, "responses": responses, "messages": messages}
_VENDOR_APIS: dict[str, Api] = {"openai": "responses", "anthropic": "messages"}
_VENDOR_URLS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
_FORMS = "openai/ID, anthropic/ID or ID@URL"


class Model:
    """A model, where to reach it, and what to send with each request.

    It holds no key and no connection.

    Args:
        id: `openai/ID`, `anthropic/ID`, `ID@URL`, or a bare id beside `api` or `base_url`.
        api: `responses`, `messages` or `chat`.
        base_url: Another server than the vendor's. It gets no key unless `key_env` names one.
        key_env: The environment variable that holds the key.
        timeout: Seconds to wait for each reply.
        attempts: How many times to send a request that fails in a way worth retrying.
        cache: Whether to ask for prompt caching.
        price: US dollars per million input and output tokens, for a model with no list price.
        extra_headers: Sent with each request. Their values are never recorded.
        settings: Sent in each request's body as they are.
    """

    def __init__(
        self,
        id: str,
        *,
        api: Api | None = None,
        base_url: str | None = None,
        key_env: str | None = None,
        timeout: float = 600,
        attempts: int = 6,
        cache: bool = True,
        price: Sequence[float] | None = None,
        extra_headers: Mapping[str, str] | None = None,
        **settings: Any,
    ) -> None:
        at_url = re.fullmatch(r"(.+?)@(https?://.*)", id)
        if at_url:
            id, base_url = at_url.groups()
        vendor, _, bare = id.partition("/")
        if vendor in _VENDOR_APIS and not base_url:
            id = bare
            api = api or _VENDOR_APIS[vendor]
        if not id or not (api or base_url):
            raise InputError(f"cannot tell where the model {id!r} runs; write {_FORMS}")
        self.id = id
        self.api = api or "chat"
        self.base_url = base_url and base_url.rstrip("/")
        self.key_env = key_env
        self.timeout = timeout
        self.attempts = attempts
        self.cache = cache
        self.price = price
        self.extra_headers = dict(extra_headers or {})
        extra_body = settings.pop("extra_body", {})  # how the official clients spell other settings
        self.settings: Json = settings | extra_body
        self._check()

    def _check(self) -> None:
        url = urlsplit(self.base_url or _VENDOR_URLS["openai"])
        if self.api not in _WIRES:
            raise InputError(unknown("api", self.api, _WIRES))
        if url.username or url.password or url.query or "api_key" in self.settings:
            raise InputError(
                "a model's settings and URL are recorded, so pass its key by name with key_env"
            )
        if url.scheme not in ("http", "https") or not url.hostname:
            raise InputError(f"base_url must start with http:// or https://, not {self.base_url!r}")
        if self.key_env and not re.fullmatch(r"[A-Za-z_]\w*", self.key_env):
            raise InputError("key_env is the name of an environment variable, not the key itself")
        fixed = self.settings.keys() & {"model", "messages", "input", "tools", "stream"}
        if fixed:
            raise InputError(f"{min(fixed)!r} is set by the harness and cannot be a model setting")
        if not (self.attempts >= 1 and self.timeout > 0):
            raise InputError("a model needs attempts of at least 1 and a timeout above 0")
        if self.price is not None and (len(self.price) != 2 or min(self.price) < 0):
            raise InputError("price is [input, output], in US dollars per million tokens")
        to_json(self.settings)  # raises if they cannot be sent

    @classmethod
    def of(cls, model: "ModelLike") -> "Model":
        """Make a model from its short form, or from its arguments as a mapping or as YAML."""
        if isinstance(model, Model):
            return model
        try:
            if not isinstance(model, str):
                return cls(**model)
            if model.lstrip().startswith("{"):
                return cls(**parse_yaml(model, "model"))
            return cls(model)
        except InputError:
            raise
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(
                f"a model is {_FORMS}, or {{id: ..., setting: ...}}: {error}"
            ) from None

    @property
    def vendor(self) -> str | None:
        """`openai` or `anthropic`, unless the model is on another server."""
        if self.base_url in (None, _VENDOR_URLS[self._library]):
            return self._library
        return None

    @property
    def wire(self) -> Wire:
        return _WIRES[self.api]

    @property
    def spec(self) -> Json:
        """The arguments that make this model again, apart from header values."""
        given = {
            "id": self.id,
            "api": self.api,
            "base_url": self.base_url,
            "key_env": self.key_env,
            "price": self.price,
            "timeout": self.timeout,
            "attempts": self.attempts,
            "cache": self.cache,
            "extra_headers": dict.fromkeys(self.extra_headers) or None,
        }
        return {name: value for name, value in given.items() if value is not None} | self.settings

    @property
    def version(self) -> str:
        """A hash of what decides its replies. The key, price, timeout and attempts are left out."""
        return fingerprint(self.id, self.api, self.base_url, self.settings)

    def endpoint(self, role: Role) -> Endpoint:
        """Where requests go, and with which key. Call it before a run to find a missing key."""
        prefix = self._library.upper()
        key = "none"  # the client libraries insist on having one
        if self.key_env or self.vendor:
            key_env = self.key_env or f"{prefix}_API_KEY"
            key = os.environ.get(key_env, "").strip()
            if not key:
                raise InputError(f"the {role} model {self} needs a key; set {key_env}")
        if None in self.extra_headers.values():
            raise InputError(
                f"the {role} model {self} needs its extra_headers again; resume from Python"
            )
        secrets.remember(key)
        secrets.remember_headers(self.extra_headers)
        url = self.base_url or os.environ.get(f"{prefix}_BASE_URL") or _VENDOR_URLS[self._library]
        return Endpoint(self._library, url, key, is_vendor=self.vendor is not None)

    async def complete(
        self,
        messages: Sequence[Message],
        tools: Sequence[Json],
        role: Role,
        record: Callable[[Request], None],
        schema: Json | None = None,
    ) -> Message:
        """Ask for the next message, as JSON if a schema is given.

        Each attempt is passed to `record`. If they all fail, this raises `Unscored`.
        """
        # Imported late, since scripted episodes never need its asyncio and tenacity.
        from .sending import send

        body = self.wire.request(messages, tools, self.cache) | self.settings | {"model": self.id}
        if schema:
            for name, value in self.wire.structured(schema).items():
                # Merge, because settings such as the effort are sent in the same objects.
                body[name] = body.get(name, {}) | value
        return await await_if_needed(send(self, orjson.dumps(body), role, record))

    def cost(self, usage: Usage) -> float | None:
        return price_of(self.id, usage, self.vendor, self.base_url or "", self.price)

    @property
    def _library(self) -> str:
        return "anthropic" if self.api == "messages" else "openai"

    def __str__(self) -> str:
        if self.vendor:
            return f"{self.vendor}/{self.id}"
        return f"{self.id}@{self.base_url}"

    def __repr__(self) -> str:
        return f"Model({', '.join(f'{name}={value!r}' for name, value in self.spec.items())})"


ModelLike = Model | str | Mapping[str, Any]
