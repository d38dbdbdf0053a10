"""Which requests are relayed, where to, and with which key."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from .. import redaction
from ..models import chat, messages, responses
from ..models.prices import price_of
from ..models.providers import PROVIDERS
from ..models.wire import Usage, Wire


class Route(NamedTuple):
    """A path of a vendor's API."""

    vendor: str
    path: str
    wire: Wire | None = None
    """The format of its conversations. None if it has none."""
    is_free: bool = False


# The real key opens files, batches and fine-tuning too, so nothing else is relayed.
_POSTS = {
    "/chat/completions": Route("openai", chat.PATH, chat),
    "/responses": Route("openai", responses.PATH, responses),
    "/responses/compact": Route("openai", "/responses/compact"),
    "/responses/input_tokens": Route("openai", "/responses/input_tokens", is_free=True),
    "/embeddings": Route("openai", "/embeddings"),
    "/moderations": Route("openai", "/moderations", is_free=True),
    "/messages": Route("anthropic", messages.PATH, messages),
    "/messages/count_tokens": Route("anthropic", "/v1/messages/count_tokens", is_free=True),
}
_WITHHELD = re.compile(
    r"authorization|(x-)?api-key|cookie|host|connection|keep-alive|upgrade|expect|te|proxy-.*"
    r"|content-length|(accept|content|transfer)-encoding|x-(http-method|original|rewrite).*"
)
_MASKED_KEY = re.compile(r"[\w-]*\*{4,}[\w-]*")  # OpenAI's 401 shows both ends of a key
_MIN_KEY = 12  # a shorter one is a placeholder, and may be an ordinary word


def route_of(method: str, path: str, headers: Mapping[str, str]) -> Route | None:
    """The route of a request, if it is relayed. Clients differ on whether they add `/v1`."""
    path = path.removeprefix("/v1").removeprefix("/v1")
    if method == "POST":
        return _POSTS.get(path)
    if method != "GET" or path != "/models":
        return None
    if "anthropic-version" in headers:
        return Route("anthropic", "/v1/models", is_free=True)
    return Route("openai", "/models", is_free=True)


@dataclass(frozen=True)
class Upstream:
    """A vendor, or the server that stands in for it."""

    vendor: str
    url: str
    key: str = field(repr=False)
    auth: dict[str, str] = field(repr=False)
    proxy: str | None = field(repr=False)
    prices: Mapping[str, Sequence[float]]

    @classmethod
    def of(
        cls, vendor: str, environ: Mapping[str, str], prices: Mapping[str, Sequence[float]]
    ) -> "Upstream":
        provider = PROVIDERS[vendor]
        url = environ.get(provider.url_env) or provider.url
        key = environ.get(provider.key_env, "").strip()
        auth = {"authorization": f"Bearer {key}"}
        if vendor == "anthropic" and key:
            auth = {"x-api-key": key}
        elif vendor == "anthropic":
            key = environ.get("ANTHROPIC_AUTH_TOKEN", "").strip()
            auth = {"authorization": f"Bearer {key}"}
        elif "?api-version=" in url:  # Azure's dated API has a header of its own
            auth["api-key"] = key
        redaction.remember(key)
        parts = urlsplit(url)
        proxy = None if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)
        return cls(vendor, url, key, auth if key else {}, proxy, prices)

    @property
    def missing_key(self) -> str:
        """The variable that must be set before a request can go, if there is one."""
        provider = PROVIDERS[self.vendor]
        return provider.key_env if self.url == provider.url and not self.key else ""

    def address(self, route: Route, query: str) -> str:
        root, _, own_query = self.url.partition("?")
        root = root.rstrip("/")
        if self.vendor == "anthropic":
            root = root.removesuffix("/v1")
        query = own_query or query
        return root + route.path + (f"?{query}" if query else "")

    def headers(self, given: Mapping[str, str]) -> dict[str, str]:
        """The app's headers, with the real key in place of its own."""
        lowered = {name.lower(): value for name, value in given.items()}
        kept = {name: value for name, value in lowered.items() if not _WITHHELD.fullmatch(name)}
        return kept | self.auth

    def without_key(self, reply: bytes) -> bytes:
        """A reply in which only the real key is hidden, so that the rest stays as it was."""
        if len(self.key) < _MIN_KEY:
            return reply
        return reply.replace(self.key.encode(), redaction.HIDDEN.encode())

    def cost(self, model: str, usage: Usage) -> float | None:
        """In US dollars: the given price, else the server's, else the vendor's list price."""
        if model in self.prices:
            return price_of(model, usage, None, "", self.prices[model])
        if usage.billed is not None and urlsplit(self.url).hostname == "openrouter.ai":
            return usage.billed
        for provider, url in [(None, self.url), (self.vendor, "")]:
            for name in (model, usage.model):
                cost = price_of(name, usage, provider, url, None)
                if cost is not None:
                    return cost
        return None


def without_secrets(error: bytes) -> bytes:
    """An error with no key in it, however it is spelt, and no part of one."""
    text = redaction.redact(error.decode(errors="replace"))
    if "****" in text:
        text = _MASKED_KEY.sub(redaction.HIDDEN, text)
    return text.encode()
