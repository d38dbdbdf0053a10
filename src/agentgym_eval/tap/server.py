"""Listen for one lane's requests, and let through those that belong to its trial."""

import asyncio
import contextvars
import hmac
import os
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import aiohttp
from aiohttp import web

from ..errors import clip
from ..message import Message
from ..models.cache import TrialCache
from ..models.sending import Record
from .relay import Relay, error_response
from .traffic import Traffic
from .upstream import Route, Upstream, route_of

_MAX_REQUEST_BYTES = 64 * 2**20


class Tap:
    """The relay of one lane, which plays one trial at a time.

    Use it from the event loop that started it. The app must not block that loop.

        tap = await Tap.start()
        ...  # start the app with tap.environment()
        traffic = tap.begin()
        ...  # talk to the app, and wait until the tap is not busy
        await tap.end()
        await tap.close()
    """

    def __init__(self, environ: Mapping[str, str], prices: Mapping[str, Sequence[float]]) -> None:
        self.key = f"sk-tap-{secrets.token_hex(16)}"
        """The dummy key for both vendors. No other tap takes it."""
        self.port = 0
        """The port on 127.0.0.1, or 0 if it listens on a socket file."""
        self.last_active = 0.0
        """When a request last began or ended, by `time.monotonic`."""
        self.strays: list[str] = []
        """Requests that came between trials, and were refused. They become the next trial's
        `unseen`, so clear the list once the process that sent them is gone."""
        self._upstreams = {
            vendor: Upstream.of(vendor, environ, prices) for vendor in ("openai", "anthropic")
        }
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(connect=15, sock_read=600),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        self._runner = web.ServerRunner(
            web.Server(self._handle, access_log=None), shutdown_timeout=0.1
        )
        self._socket: Path | None = None
        self._traffic: Traffic | None = None
        self._context = contextvars.Context()
        self._in_flight: set[asyncio.Task[web.StreamResponse]] = set()

    @classmethod
    async def start(
        cls,
        socket: Path | None = None,
        *,
        environ: Mapping[str, str] = os.environ,
        prices: Mapping[str, Sequence[float]] | None = None,
    ) -> "Tap":
        """Listen on a free loopback port, or else on this socket file.

        Args:
            environ: Where the real keys and base URLs are read, once.
            prices: US dollars per million input and output tokens, by model id.
        """
        tap = cls(environ, prices or {})
        try:
            # Connections inherit this context, and they outlive the trial that starts the tap.
            await asyncio.create_task(tap._listen(socket), context=contextvars.Context())
        except BaseException:
            await tap.close()
            raise
        return tap

    async def _listen(self, socket: Path | None) -> None:
        await self._runner.setup()
        if socket:
            await web.UnixSite(self._runner, socket).start()
            self._socket = socket
        else:
            await web.TCPSite(self._runner, "127.0.0.1", 0).start()
            self.port = self._runner.addresses[0][1]

    @property
    def openai_url(self) -> str:
        return self.environment()["OPENAI_BASE_URL"]

    @property
    def anthropic_url(self) -> str:
        return self.environment()["ANTHROPIC_BASE_URL"]

    @property
    def keyed_url(self) -> str:
        """A root URL that holds the key, for a client that sends a key of its own."""
        return f"http://127.0.0.1:{self.port}/{self.key}"

    def environment(self, port: int | None = None) -> dict[str, str]:
        """The variables that point an app here. `port` is the one that leads here in a sandbox."""
        if not (port or self.port):
            raise ValueError("this tap is on a socket file; give the port that leads to it")
        root = f"http://127.0.0.1:{port or self.port}"
        return {
            "OPENAI_BASE_URL": f"{root}/v1",
            "OPENAI_API_BASE": f"{root}/v1",  # LangChain's and LlamaIndex's name for it
            "OPENAI_API_KEY": self.key,
            "ANTHROPIC_BASE_URL": root,
            "ANTHROPIC_API_KEY": self.key,
        }

    @property
    def busy(self) -> bool:
        """Whether a request is in flight."""
        return bool(self._in_flight)

    def begin(
        self,
        *,
        on_request: Record | None = None,
        on_message: Callable[[Message], None] | None = None,
        refusal: Callable[[], str | None] | None = None,
        cache: TrialCache | None = None,
        offline: bool = False,
    ) -> Traffic:
        """Begin a trial, and return its record, which fills as the app works.

        Call it from the trial's own task, so that waiting for the rate limit is off its clock.

        Args:
            on_request: Gets each of `Traffic.requests`, before the app has the end of the reply.
            on_message: Gets each of `Traffic.messages`. A result comes before `refusal` is asked.
            refusal: Is asked before each request. If it gives a reason, the app gets a 402.
            cache: Replays the replies that this trial got before.
            offline: Answer 400 to a request that has the provider search, fetch or run anything.
        """
        if self._traffic:
            raise RuntimeError("the tap's last trial has not ended")
        self._traffic = Traffic(on_request, on_message, refusal, cache, offline)
        self._context = contextvars.copy_context()
        for stray in self.strays:
            self._traffic.miss(stray)
        self.strays.clear()
        return self._traffic

    async def end(self) -> None:
        """End the trial, if there is one. A request in flight is cut off, and counts as unseen."""
        traffic, self._traffic = self._traffic, None
        if traffic and self._in_flight:
            traffic.miss("a model request was still in flight when the trial ended")
            for task in self._in_flight:
                task.cancel()
            await asyncio.wait(self._in_flight)

    async def close(self) -> None:
        await self.end()
        await self._runner.cleanup()
        await self._session.close()
        if self._socket:
            self._socket.unlink(missing_ok=True)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        prefix = f"/{self.key}"
        route = route_of(request.method, request.path.removeprefix(prefix), request.headers)
        name = clip(f"{request.method} {request.rel_url.raw_path.removeprefix(prefix)}", 80)
        if not self._has_key(request):
            if route:
                self._miss(f"{name} was refused, as it lacked the key in the app's environment")
            return error_response(401, "use the key in OPENAI_API_KEY or ANTHROPIC_API_KEY")
        if not route:
            if request.method == "POST":  # clients probe with other methods, and carry on
                self._miss(f"{name} was refused, as the tap does not relay it")
            return error_response(404, f"the tap does not relay {name}")
        traffic = self._traffic
        if not traffic and request.method == "GET":
            traffic = Traffic()  # an app may list the models as it starts, which is free
        if not traffic:
            self._miss(f"{name} came between trials, and was refused")
            return error_response(403, "no trial is being played")

        relaying = self._relay(request, route, traffic)
        task = asyncio.create_task(relaying, context=self._context.copy())
        self._in_flight.add(task)
        task.add_done_callback(self._landed)
        self.last_active = time.monotonic()
        return await task

    async def _relay(
        self, request: web.BaseRequest, route: Route, traffic: Traffic
    ) -> web.StreamResponse:
        try:
            body = await request.clone(client_max_size=_MAX_REQUEST_BYTES).read()
            upstream = self._upstreams[route.vendor]
            return await Relay(self._session, upstream, route, traffic, request, body).run()
        except Exception as error:  # such as a callback's. The trial must not pass over it.
            traffic.miss(f"the tap could not relay a request: {error!r}")
            if request.transport:
                request.transport.close()
            return error_response(500, "the tap could not relay the request")

    def _landed(self, task: asyncio.Task[web.StreamResponse]) -> None:
        self._in_flight.discard(task)
        self.last_active = time.monotonic()

    def _has_key(self, request: web.BaseRequest) -> bool:
        given = [
            request.headers.get(name, "") for name in ("authorization", "x-api-key", "api-key")
        ]
        keys = [value.rpartition(" ")[2].encode(errors="replace") for value in given]
        keys.append(request.path.removeprefix("/").partition("/")[0].encode(errors="replace"))
        return any(hmac.compare_digest(key, self.key.encode()) for key in keys)

    def _miss(self, what: str) -> None:
        if self._traffic:
            self._traffic.miss(what)
        elif what not in self.strays:
            self.strays.append(what)
