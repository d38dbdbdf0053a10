"""Send bytes with aiohttp alone, which takes far less CPU than an official client's layers."""

import ssl
from collections.abc import Mapping
from importlib.metadata import version

import aiohttp

from .official_client import CONNECT_SECONDS, KEEP_ALIVE_SECONDS, OfficialClient
from .wire import Endpoint

# What the official clients add to their default headers as they send.
_FIRST_TRY = {"connection": "keep-alive", "x-stainless-retry-count": "0"}
_EVERY_REQUEST = {
    "openai": _FIRST_TRY,
    "anthropic": _FIRST_TRY | {"x-stainless-timeout": "NOT_GIVEN"},
}


class DirectClient:
    """A client that sends what the official one would, and has that one word its errors."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._official_client: OfficialClient | None = None
        self._headers = _EVERY_REQUEST[endpoint.library] | self._own_headers()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS, ssl=_certificates(endpoint.url)
            ),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
            cookie_jar=aiohttp.CookieJar(unsafe=True, quote_cookie=False),  # an IP may set them too
        )

    def _official(self) -> OfficialClient:
        """It is made only when needed, since importing its library is slow."""
        if self._official_client is None:
            self._official_client = OfficialClient(self._endpoint)
        return self._official_client

    def _own_headers(self) -> dict[str, str]:
        """Only the library knows a vendor's account headers, and the version of Anthropic's API."""
        if self._endpoint.is_vendor or self._endpoint.library == "anthropic":
            return self._official().headers()
        return {
            "accept": "application/json",
            "content-type": "application/json",
            "user-agent": f"AsyncOpenAI/Python {version('openai')}",
            **_lower_case(self._endpoint.auth),
        }

    async def post(
        self, path: str, body: bytes, headers: dict[str, str]
    ) -> tuple[bytes, Mapping[str, str]]:
        try:
            async with self._session.post(
                self._endpoint.address(path),
                data=body,
                headers=self._headers | _lower_case(headers),
                allow_redirects=False,
            ) as response:
                content = await response.read()
        except (aiohttp.ClientError, OSError) as error:
            raise self._official().connection_error(path) from error
        if not 200 <= response.status < 300:
            # The body has been decompressed already.
            kept = [pair for pair in response.raw_headers if pair[0].lower() != b"content-encoding"]
            await self._official().raise_for(path, response.status, kept, content)
        return content, response.headers

    async def close(self) -> None:
        await self._session.close()
        if self._official_client:
            await self._official_client.close()


def _lower_case(headers: dict[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items()}


def _certificates(url: str) -> ssl.SSLContext | bool:
    """Those that the official clients trust. They are slow to load, so plain HTTP does without."""
    if not url.lower().startswith("https:"):
        return True
    import httpx2

    return httpx2.create_ssl_context()
