"""A model at an endpoint."""

import importlib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

import orjson

from .. import redaction as secrets
from .._util.blocking import await_if_needed
from .._util.files import fingerprint
from .._util.parsing import parse_yaml
from ..errors import ContextOverflow, InputError, ReplyTooLong, Undecided, needs_extra, unknown
from ..message import Json, Message, to_json
from ..trial import Request, Role
from . import chat, messages, responses
from .failures import CutShort, counts_room_for_reply
from .prices import price_of
from .providers import PROVIDERS, Api
from .sampling import Sampling, takes_temperature
from .wire import Endpoint, Usage, Wire, has_cut_call

_WIRES: dict[str, Wire] = {"chat": chat, "responses": responses, "messages": messages}
_LIBRARIES = ("openai", "anthropic")
_REPLY_LIMITS = {"max_tokens", "max_completion_tokens", "max_output_tokens"}
_WITHOUT_SEED = ("gemini", "googleapis", "mistral", "deepseek")
_FORMS = f"PROVIDER/ID or ID@URL (the providers are {', '.join(PROVIDERS)})"


class Model:
    """A model, where to reach it, and what to send with each request.

    It holds no key and no connection.

    Args:
        id: `PROVIDER/ID` as in `openai/ID`, `ID@URL`, or a bare id beside `api` or `base_url`.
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
        prefix, _, bare = id.partition("/")
        self._other_provider = None  # one that has no client library of its own
        if prefix in _LIBRARIES and not base_url:
            id = bare
            api = api or PROVIDERS[prefix].api
        elif prefix in PROVIDERS and not (api or base_url):  # else it is part of a gateway's id
            id = bare
            api = PROVIDERS[prefix].api
            self._other_provider = prefix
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
        url = urlsplit(self.base_url or PROVIDERS["openai"].url)
        if self.api not in _WIRES:
            raise InputError(unknown("api", self.api, _WIRES))
        has_query = not re.fullmatch(r"(api-version=[\w.-]+)?", url.query)  # Azure needs that one
        if url.username or url.password or has_query or "api_key" in self.settings:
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
        """The provider's name, such as `openai`, unless the model is on another server."""
        if self._other_provider:
            return self._other_provider
        if self.base_url in (None, PROVIDERS[self._library].url):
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
        if self._other_provider:
            given |= {"id": str(self), "api": None}
        return {name: value for name, value in given.items() if value is not None} | self.settings

    @property
    def version(self) -> str:
        """A hash of what decides its replies. The key, price, timeout and attempts are left out."""
        return fingerprint(self.id, self.api, self.base_url or self._other_provider, self.settings)

    def endpoint(self, role: Role) -> Endpoint:
        """Where requests go, and with which key. Call it before a run to find a missing key."""
        vendor, library = self.vendor, self._library
        provider = PROVIDERS[vendor or library]
        key_env = self.key_env or (vendor and provider.key_env)
        key = ""
        if key_env:
            key = os.environ.get(key_env, "").strip()
            if not key:
                raise InputError(f"the {role} model {self} needs a key; set {key_env}")
        for name in provider.needs:
            if not os.environ.get(name):
                raise InputError(f"the {role} model {self} needs {name} to be set")
        if not provider.cloud_client:
            key = key or "none"  # the client libraries insist on having one
        elif not key:
            self._check_cloud_library()
        if None in self.extra_headers.values():
            raise InputError(
                f"the {role} model {self} needs its extra_headers again; resume from Python"
            )
        secrets.remember(key)
        secrets.remember_headers(self.extra_headers)
        url = self.base_url or os.environ.get(provider.url_env) or provider.url
        if vendor == "azure":  # its portal shows the address with and without this path
            url = url.rstrip("/").removesuffix("/openai/v1") + "/openai/v1"
        return Endpoint(library, url, key, vendor == library, provider.cloud_client)

    def _check_cloud_library(self) -> None:
        """Without a key, Anthropic's client signs in through the cloud's own library."""
        if self.vendor == "vertex":
            with needs_extra("vertex"):
                importlib.import_module("google.auth")
        elif not os.environ.get("AWS_BEARER_TOKEN_BEDROCK"):
            with needs_extra("bedrock"):
                importlib.import_module("boto3")

    def ask(self, prompt: str, role: Role = "judge") -> str:
        """Send one message, outside any run, and wait for the reply's text.

        It raises `Unscored` if no attempt succeeds. Errors name the model by its `role`.
        """
        from .._util.threads import run_in_background  # which imports asyncio

        asking = self.complete([Message("user", prompt)], [], role, lambda request: None)
        return run_in_background(asking).spoken

    async def complete(
        self,
        messages: Sequence[Message],
        tools: Sequence[Json],
        role: Role,
        record: Callable[[Request], None],
        schema: Json | None = None,
        sampling: Sampling | None = None,
    ) -> Message:
        """Ask for the next message, as JSON if a schema is given.

        Each attempt is passed to `record`. If they all fail, this raises `Unscored`.
        """
        from .cache import replay_or_send  # late, since scripted episodes never need its asyncio

        fields = self._body(messages, tools, schema)
        if sampling:
            self._add_sampling(fields, sampling)
        body = orjson.dumps(fields)
        try:
            reply: Message = await await_if_needed(replay_or_send(self, body, role, record))
            if has_cut_call(reply) and _was_cut_last_time(messages):
                raise CutShort("two calls in a row were cut at the limit on a reply's tokens")
            return reply
        except CutShort as cut:
            if role == "agent" and self._has_own_limit:
                raise ReplyTooLong(str(cut)) from None
            raise CutShort(f"{cut}; raise that limit in the model's settings") from None
        except ContextOverflow as overflow:
            has_replied = any(message.role == "assistant" for message in messages)
            is_our_default = self.api == "messages" and not self._has_own_limit
            if counts_room_for_reply(overflow) and (is_our_default or not has_replied):
                raise Undecided(f"{overflow} (set a lower max_tokens)") from None
            raise

    @property
    def _has_own_limit(self) -> bool:
        return any(self.settings.get(name) for name in _REPLY_LIMITS)

    def _body(self, history: Sequence[Message], tools: Sequence[Json], schema: Json | None) -> Json:
        body = self.wire.request(history, tools, self.cache)
        is_in_cloud = self.vendor in ("bedrock", "vertex")
        if is_in_cloud:
            messages.mark_last_block(body)
        elif "anthropic/" in self.id and self.cache and self._is_at("openrouter"):
            body["cache_control"] = {"type": "ephemeral"}  # Claude caches only when asked
        elif self.api == "responses" and self._is_at("azure") and not self.id.startswith("gpt-4"):
            body["include"] = ["reasoning.encrypted_content"]  # or it cannot be sent back
        body |= self.settings | {"model": self.id}
        # Both clouds refuse a schema for some models or accounts, and the prompts describe it too.
        if schema and not is_in_cloud:
            self._ask_for_json(body, schema)
        return body

    @property
    def takes_temperature(self) -> bool:
        return takes_temperature(self.id, self.api, self.settings)

    def _add_sampling(self, body: Json, sampling: Sampling) -> None:
        """Add what this model takes, unless the settings give another value or, with null, none."""
        wanted: Json = {"temperature": None, "seed": None, "tool_choice": None}
        if self.takes_temperature:
            wanted["temperature"] = sampling.temperature
        if self.api == "chat":
            if "tools" in body:
                wanted["tool_choice"] = "auto"
            if sampling.seed is not None and not self._is_at(*_WITHOUT_SEED):
                wanted["seed"] = sampling.seed % 2**31
        for name, value in wanted.items():
            if body.setdefault(name, value) is None:
                del body[name]

    def _ask_for_json(self, body: Json, schema: Json) -> None:
        """Add the schema, unless the settings ask for another format or, with null, for none."""
        wanted = self.wire.structured(schema)
        if self._is_at("deepseek") and self.api == "chat":  # it takes no schema
            wanted = {"response_format": {"type": "json_object"}}
        for name, value in wanted.items():
            if name not in body:
                body[name] = value
            elif body[name] is None:
                del body[name]
            elif name != "response_format":  # the others also hold settings such as the effort
                body[name] = value | body[name]

    def cost(self, usage: Usage) -> float | None:
        """In US dollars, at the given price or else the provider's. None if that is unknown."""
        if self.price is not None:
            return price_of(self.id, usage, None, "", self.price)
        if usage.billed is not None and self._is_at("openrouter"):
            return usage.billed
        if self.vendor == "ollama":
            return None if self.id.endswith("cloud") else 0.0
        names = [self.id, usage.model]
        if self._is_at("azure"):  # the id is a deployment's, which may be called anything
            names.reverse()
        provider = PROVIDERS[self.vendor].prices if self.vendor else ""
        for name in names:
            cost = price_of(name, usage, provider, self.base_url or "", None)
            if cost is not None:
                return cost
        return None

    def _is_at(self, *providers: str) -> bool:
        """Whether the model is at one of these providers, by name or by host, as `azure.com`."""
        if self.base_url:
            return not _domain_of(self.base_url).isdisjoint(providers)
        return self.vendor in providers

    @property
    def _library(self) -> str:
        return "anthropic" if self.api == "messages" else "openai"

    def __str__(self) -> str:
        if self.vendor:
            return f"{self.vendor}/{self.id}"
        return f"{self.id}@{self.base_url}"

    def __repr__(self) -> str:
        return f"Model({', '.join(f'{name}={value!r}' for name, value in self.spec.items())})"


@lru_cache
def _domain_of(url: str) -> frozenset[str]:
    """The last two parts of a URL's host. It is asked for several times in each request."""
    return frozenset((urlsplit(url).hostname or "").split(".")[-2:])


ModelLike = Model | str | Mapping[str, Any]


def _was_cut_last_time(history: Sequence[Message]) -> bool:
    for message in reversed(history):
        if message.role == "assistant":
            return has_cut_call(message)
    return False
