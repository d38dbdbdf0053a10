"""Keep one client for each endpoint and event loop."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from typing import TYPE_CHECKING, NamedTuple
from urllib.request import getproxies

from .._util.turnstile import Turnstile
from .official_client import OfficialClient
from .wire import Endpoint

if TYPE_CHECKING:
    from .direct_client import DirectClient


class _Open(NamedTuple):
    """An open client, the generator that will close it, and its callers' turnstile."""

    client: "DirectClient | OfficialClient"
    lifetime: AsyncGenerator[None, None]
    turnstile: Turnstile


_clients: dict[tuple[asyncio.AbstractEventLoop, Endpoint], _Open] = {}


async def connect(endpoint: Endpoint) -> "DirectClient | OfficialClient":
    """The client for this endpoint on the running loop, which is opened on first use."""
    slot = asyncio.get_running_loop(), endpoint
    if slot not in _clients:
        _clients[slot] = _Open(_open(endpoint), _close_with_loop(slot), Turnstile())
        await anext(_clients[slot].lifetime)
    return _clients[slot].client


async def post(
    endpoint: Endpoint, path: str, body: bytes, headers: dict[str, str]
) -> tuple[bytes, Mapping[str, str]]:
    """Send a request, and return the response's body and headers."""
    client = await connect(endpoint)
    return await client.post(path, body, headers)


def turnstile(endpoint: Endpoint) -> Turnstile:
    """The one for the running loop's requests to an endpoint, which must be connected."""
    return _clients[asyncio.get_running_loop(), endpoint].turnstile


def _open(endpoint: Endpoint) -> "DirectClient | OfficialClient":
    """The official client signs a cloud's requests, and knows which hosts a proxy is for."""
    from .direct_client import DirectClient  # which imports aiohttp

    has_proxy = getproxies().keys() & {"http", "https", "all"}
    if endpoint.cloud_client or has_proxy:
        return OfficialClient(endpoint)
    return DirectClient(endpoint)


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
