"""Send bytes through the official clients: one client for each endpoint and event loop."""

import asyncio
import sys
from collections.abc import AsyncGenerator, Mapping
from typing import Any, NamedTuple

import orjson

from .wire import Endpoint

_OWN_HEADERS = {"accept", "content-type", "user-agent", "anthropic-version"}


class _Client(NamedTuple):
    """An open client, the headers for its requests, and the generator that will close it."""

    client: Any
    headers: dict[str, Any]
    response_type: type
    lifetime: AsyncGenerator[None, None]


_clients: dict[tuple[asyncio.AbstractEventLoop, Endpoint], _Client] = {}


async def connect(endpoint: Endpoint) -> _Client:
    """The client for this endpoint on the running loop, which is opened on first use."""
    slot = asyncio.get_running_loop(), endpoint
    if slot not in _clients:
        library: Any = __import__(endpoint.library)
        # The clients' releases differ in their HTTP library.
        http = sys.modules[type(library.DEFAULT_CONNECTION_LIMITS).__module__.partition(".")[0]]
        client, headers = _open(endpoint, library, http)
        _clients[slot] = _Client(client, headers, http.Response, _close_with_loop(slot))
        await anext(_clients[slot].lifetime)
    return _clients[slot]


async def post(
    endpoint: Endpoint, path: str, body: bytes, headers: dict[str, str]
) -> tuple[bytes, Mapping[str, str]]:
    """Send a request with the client's low-level call, and return the response's body and headers.

    That call costs a third of `create`, which checks and copies the whole history each time.
    """
    client, own_headers, response_type, _ = await connect(endpoint)
    if endpoint.cloud_client:  # it moves the model from the body into the path
        url, payload = path, {"body": orjson.loads(body)}
    else:
        root, mark, query = endpoint.url.partition("?")
        url = root.rstrip("/") + path + mark + query  # whole, or the client would parse it twice
        payload = {"content": body}
    response = await client.post(
        url, cast_to=response_type, options={"headers": own_headers | headers}, **payload
    )
    return response.content, response.headers


def _open(endpoint: Endpoint, library: Any, http: Any) -> tuple[Any, dict[str, Any]]:
    # Our own layer does the retries and the timing, and the runner bounds the connections.
    limits = http.Limits(max_connections=0, keepalive_expiry=30)
    options = {
        "base_url": endpoint.url.partition("?")[0] or None,
        "max_retries": 0,
        "timeout": library.Timeout(None, connect=15),
        "http_client": library.DefaultAioHttpClient(limits=limits, follow_redirects=False),
    }
    auth = {}
    if endpoint.cloud_client:
        key_name = "access_token" if endpoint.cloud_client.endswith("Vertex") else "api_key"
        options[key_name] = endpoint.key or None
        client = getattr(library, endpoint.cloud_client)(**options, open_telemetry=False)
    elif endpoint.library == "openai":
        client = library.AsyncOpenAI(**options, api_key=endpoint.key)
        auth["Authorization"] = f"Bearer {endpoint.key}"
        if "?api-version=" in endpoint.url:  # Azure's dated API has a header of its own
            auth["api-key"] = endpoint.key
    else:
        client = library.AsyncAnthropic(**options, api_key=endpoint.key, open_telemetry=False)
        auth["X-Api-Key"] = endpoint.key
    if endpoint.is_vendor:
        return client, {}
    # The clients pick up account headers from the environment, and those are for the vendor alone.
    withheld = {
        name: library.omit for name in client.default_headers if name.lower() not in _OWN_HEADERS
    }
    return client, withheld | auth


async def _close_with_loop(
    slot: tuple[asyncio.AbstractEventLoop, Endpoint],
) -> AsyncGenerator[None, None]:
    """Close a client when its event loop shuts down.

    A loop has no callback for that, but it does close its async generators.
    """
    try:
        yield
    finally:
        await _clients.pop(slot).client.close()
