"""Keep one client for each endpoint and event loop."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from typing import NamedTuple
from urllib.request import getproxies

from .direct_client import DirectClient
from .official_client import OfficialClient
from .wire import Endpoint


class _Open(NamedTuple):
    """An open client, and the generator that will close it."""

    client: DirectClient | OfficialClient
    lifetime: AsyncGenerator[None, None]


_clients: dict[tuple[asyncio.AbstractEventLoop, Endpoint], _Open] = {}


async def connect(endpoint: Endpoint) -> DirectClient | OfficialClient:
    """The client for this endpoint on the running loop, which is opened on first use."""
    slot = asyncio.get_running_loop(), endpoint
    if slot not in _clients:
        _clients[slot] = _Open(_open(endpoint), _close_with_loop(slot))
        await anext(_clients[slot].lifetime)
    return _clients[slot].client


async def post(
    endpoint: Endpoint, path: str, body: bytes, headers: dict[str, str]
) -> tuple[bytes, Mapping[str, str]]:
    """Send a request, and return the response's body and headers."""
    client = await connect(endpoint)
    return await client.post(path, body, headers)


def _open(endpoint: Endpoint) -> DirectClient | OfficialClient:
    """The official client signs a cloud's requests, and knows which hosts a proxy is for."""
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
