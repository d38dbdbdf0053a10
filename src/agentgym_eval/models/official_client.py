"""Send bytes through OpenAI's or Anthropic's own client."""

import sys
from collections.abc import Mapping
from typing import Any, NoReturn

import orjson

from .wire import Endpoint

CONNECT_SECONDS = 15
KEEP_ALIVE_SECONDS = 30

_OWN_HEADERS = {"accept", "content-type", "user-agent", "anthropic-version"}


class OfficialClient:
    """The client of an endpoint's library, which is imported when this is made."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        library: Any = __import__(endpoint.library)
        self._library = library
        # The clients' releases differ in their HTTP library.
        http_name = type(library.DEFAULT_CONNECTION_LIMITS).__module__.partition(".")[0]
        self._http = sys.modules[http_name]
        self._client = self._open()
        self._overrides = {}
        if not endpoint.is_vendor:
            # The clients pick up account headers from the environment, for the vendor alone.
            names = self._client.default_headers
            withheld = {name: library.omit for name in names if name.lower() not in _OWN_HEADERS}
            self._overrides = withheld | endpoint.auth

    def _open(self) -> Any:
        endpoint, library = self._endpoint, self._library
        # Our own layer does the retries and the timing, and the runner bounds the connections.
        limits = self._http.Limits(max_connections=0, keepalive_expiry=KEEP_ALIVE_SECONDS)
        options = {
            "base_url": endpoint.url.partition("?")[0] or None,
            "max_retries": 0,
            "timeout": library.Timeout(None, connect=CONNECT_SECONDS),
            "http_client": library.DefaultAioHttpClient(limits=limits, follow_redirects=False),
        }
        if endpoint.cloud_client:
            key_name = "access_token" if endpoint.cloud_client.endswith("Vertex") else "api_key"
            options[key_name] = endpoint.key or None
            return getattr(library, endpoint.cloud_client)(**options, open_telemetry=False)
        if endpoint.library == "openai":
            return library.AsyncOpenAI(**options, api_key=endpoint.key)
        return library.AsyncAnthropic(**options, api_key=endpoint.key, open_telemetry=False)

    async def post(
        self, path: str, body: bytes, headers: dict[str, str]
    ) -> tuple[bytes, Mapping[str, str]]:
        """Use the low-level call, as `create` checks and copies the whole history each time."""
        if self._endpoint.cloud_client:  # it moves the model from the body into the path
            url, payload = path, {"body": orjson.loads(body)}
        else:
            url, payload = self._endpoint.address(path), {"content": body}
        options = {"headers": self._overrides | headers}
        response = await self._client.post(
            url, cast_to=self._http.Response, options=options, **payload
        )
        return response.content, response.headers

    def headers(self) -> dict[str, str]:
        """The headers that `post` starts from, by their names in lower case."""
        merged: dict[str, object] = {}
        for layer in [self._client.auth_headers, self._client.default_headers, self._overrides]:
            merged |= {name.lower(): value for name, value in layer.items()}
        return {name: value for name, value in merged.items() if isinstance(value, str)}

    def connection_error(self, path: str) -> Exception:
        """The client's exception for a request that got no whole response."""
        request = self._http.Request("POST", self._endpoint.address(path))
        error: Exception = self._library.APIConnectionError(request=request)
        return error

    async def raise_for(
        self, path: str, status: int, headers: list[tuple[bytes, bytes]], body: bytes
    ) -> NoReturn:
        """Raise the client's exception for a response that is no success. Nothing is sent."""
        response = self._http.Response(status, headers=headers, content=body)
        replay = self._http.MockTransport(lambda request: response)
        async with self._http.AsyncClient(transport=replay) as http_client:
            client = self._client.with_options(http_client=http_client)
            await client.post(self._endpoint.address(path), cast_to=self._http.Response)
        raise AssertionError(f"the client took status {status} for a success")

    async def close(self) -> None:
        await self._client.close()
