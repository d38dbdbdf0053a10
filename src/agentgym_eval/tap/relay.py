"""Take one request to the model and its reply back, and tell the trial's record about both."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import aiohttp
import orjson
from aiohttp import web

from ..errors import Outage, clip, describe
from ..message import Json, Message, storable
from ..models import chat, responses
from ..models.failures import BadResponse
from ..models.limits import limit_of
from ..models.reading import MALFORMED
from ..models.replies import Reply, parse_body, read_response
from ..models.retries import Retries
from ..models.streams import Splitter, Stream
from ..models.wire import Usage
from ..redaction import redact
from ..trial import Request
from .contents import Prompt, read_message, read_prompt
from .offline import way_out
from .traffic import Traffic
from .upstream import Route, Upstream, without_secrets

_EVENTS = "text/event-stream"
_PASSED_BACK = re.compile(r"content-type|retry-after.*|x-should-retry|(x-)?request-id")
_NETWORK_ERRORS = (aiohttp.ClientError, OSError)
_PART_OF_CALL = re.compile(rb'"(tool_calls|\w*tool_use|\w+_call)"')


def error_response(status: int, message: str) -> web.Response:
    """An error of our own, in a layout that both vendors' clients read."""
    body = {"type": "error", "error": {"type": "agentgym_error", "message": message}}
    return web.json_response(body, status=status)


class _Declined(BadResponse):
    """An error status, with the headers in which `failures` looks for how long to wait."""

    def __init__(self, status: int, body: bytes, headers: Mapping[str, str]) -> None:
        super().__init__(f"the model's server answered {status}: {body.decode()}", status)
        self.response = SimpleNamespace(headers=headers)
        self.content = body


class Relay:
    """One request of the app's, through all its attempts."""

    def __init__(
        self,
        session: aiohttp.ClientSession,
        upstream: Upstream,
        route: Route,
        traffic: Traffic,
        request: web.BaseRequest,
        body: bytes,
    ) -> None:
        self.session = session
        self.upstream = upstream
        self.route = route
        self.traffic = traffic
        self.request = request
        self.body = body
        self.url = upstream.address(route, request.rel_url.raw_query_string)
        # Only 429s are retried. Other errors reach the app, as they would in production.
        self.retries = Retries(limit_of(upstream.url, upstream.key), attempts=1)
        self.model = ""
        self.prompt = Prompt()
        self.body_with_usage = b""
        """The body to send instead, if the app did not ask for its stream's tokens."""
        self.cache_key = ""
        self.started = 0.0
        self.seconds = 0.0
        """How long the reply took. A replay keeps the original's, for the sake of budgets."""
        self.is_replay = False
        self.usage = Usage()
        self.is_recorded = False

    async def run(self) -> web.StreamResponse:
        if self.body and self.traffic.offline:
            found = way_out(self.body)
            if found:
                self.traffic.blocked = f"the tap does not relay {found}, as the task is offline"
                return error_response(400, self.traffic.blocked)
        if self.body:
            self._read_request()
        if self._is_refused():
            return error_response(402, self.traffic.refused)
        stored = self._look_up()
        if stored:
            seconds, content_type, content = stored.split(b"\n", 2)
            self.seconds = float(seconds)
            self.is_replay = True
            return await self._pass_back({"content-type": content_type.decode()}, _once(content))
        if self.upstream.missing_key:
            problem = f"the app's model needs a key; set {self.upstream.missing_key}"
            self._fail(Outage(problem))
            return error_response(401, problem)
        while True:
            try:
                return await self._attempt()
            except _Declined as error:
                if self.body_with_usage and b"stream_options" in error.content:
                    self.body_with_usage = b""  # this server does not know the option
                elif self.retries.may_retry(error):
                    await self.retries.back_off(error)
                else:
                    headers = _passed_back(error.response.headers)
                    return web.Response(
                        status=error.status_code, body=error.content, headers=headers
                    )

    def _read_request(self) -> None:
        try:
            fields = parse_body(self.body)
            self.model = clip(storable(str(fields.get("model") or "")), 200)
            if self.route.wire is chat and fields.get("stream"):
                options = fields.get("stream_options") or {}
                if not options.get("include_usage"):
                    options = options | {"include_usage": True}
                    self.body_with_usage = orjson.dumps(fields | {"stream_options": options})
            if self.route.wire:
                self.prompt = read_prompt(fields)
        except MALFORMED:
            self.traffic.miss(f"a request to {self.route.path} is in a format the tap cannot read")
        if self.route.wire:
            self.traffic.add_prompt(self.prompt)

    def _is_refused(self) -> bool:
        traffic = self.traffic
        if traffic.refusal and not traffic.refused:
            traffic.refused = traffic.refusal() or ""
        return bool(traffic.refused)

    def _look_up(self) -> bytes | None:
        cache = self.traffic.cache
        if not cache:
            return None
        betas = [self.request.headers.get(name) for name in ("anthropic-beta", "openai-beta")]
        spare = self.traffic.spare_keys.pop(self.body, "")
        self.cache_key = spare or cache.next_key(["tap", self.url, betas], self.body)
        return cache.store.get(self.cache_key)

    async def _attempt(self) -> web.StreamResponse:
        limit = self.retries.limit
        permit = await self.retries.permit()
        if self.retries.waited and self._is_refused():  # other lanes have spent meanwhile
            return error_response(402, self.traffic.refused)
        if self.retries.waited and not self.request.transport:
            self._fail(Outage("the app gave up on a request that waited for the rate limit"))
            return error_response(504, "nobody is waiting")
        self.started = time.perf_counter()
        self.is_recorded = False
        try:
            async with self.session.request(
                self.request.method,
                self.url,
                data=self.body_with_usage or self.body or None,
                headers=self.upstream.headers(self.request.headers),
                proxy=self.upstream.proxy,
                allow_redirects=False,
            ) as answer:
                if 300 <= answer.status < 400:  # passed on, it would lead the app around the tap
                    raise ConnectionError(f"it redirects ({answer.status}); correct its base URL")
                if answer.status >= 400:
                    content = without_secrets(await answer.read())
                    raise _Declined(answer.status, content, answer.headers)
                headers = _passed_back(answer.headers)
                response = await self._pass_back(headers, answer.content.iter_any())
            tokens = self.usage.input_tokens, self.usage.output_tokens
            limit.report(permit, answer.status, answer.headers, *tokens)
            return response
        except _Declined as error:
            self.retries.report_failure(permit, error)
            self._record(Reply(), error)
            raise
        except _NETWORK_ERRORS as error:
            if self.is_recorded:  # it is not the network's, but a callback's
                raise
            self._record(Reply(), Outage(f"the model's server failed: {describe(error)}"))
            return error_response(502, "the model's server could not be reached")
        finally:
            if not self.is_recorded:
                self._record(Reply(), Outage("cancelled"))
                self.traffic.failures.pop(self.body)  # we broke it off, so it is no outage

    async def _pass_back(
        self, headers: dict[str, str], chunks: AsyncIterator[bytes]
    ) -> web.StreamResponse:
        content_type = headers.get("content-type", "")
        if content_type.startswith(_EVENTS):
            return await self._pass_stream(headers, chunks)
        content = self.upstream.without_key(b"".join([chunk async for chunk in chunks]))
        try:
            response = parse_body(content)
        except MALFORMED:
            response = None
        if self._settle(response):
            self._store(content_type, content)
        else:
            content = without_secrets(content)
        return web.Response(body=content, headers=headers)

    async def _pass_stream(
        self, headers: dict[str, str], chunks: AsyncIterator[bytes]
    ) -> web.StreamResponse:
        """Pass on each event as it comes. If the app hangs up, read on for the calls and cost."""
        response = web.StreamResponse(headers=headers)
        stream = Stream(self.route.wire or responses)
        splitter = Splitter()
        received: list[bytes] = []
        is_broken = False
        with suppress(ConnectionError):
            await response.prepare(self.request)
        while not self.is_recorded:
            try:
                chunk = await anext(chunks, b"")
            except _NETWORK_ERRORS:
                chunk, is_broken = b"", True
            received.append(chunk)
            events = splitter.feed(chunk) if chunk else [splitter.rest]
            passed = b"".join([self._screen(event, stream, bool(chunk)) for event in events])
            if chunk and stream.has_ended:
                passed += without_secrets(splitter.rest + await _remainder(chunks))
            # The record comes first, since the app may act as soon as it has the last event.
            if stream.has_ended or not chunk:
                content = self.upstream.without_key(b"".join(received))
                self._settle_stream(stream, content, is_broken)
            with suppress(ConnectionError):
                await response.write(passed)
        if is_broken and self.request.transport:
            self.request.transport.close()  # so that the app does not take it for a clean end
        return response

    def _screen(self, event: bytes, stream: Stream, is_whole: bool) -> bytes:
        """Read an event, and return what the app gets of it."""
        event = self.upstream.without_key(event)
        if not is_whole and not event.rstrip().endswith((b"}", b"[DONE]")):
            return without_secrets(event)  # the stream was cut inside it
        data = stream.add(event)
        if data.get("error") or data.get("type") in ("error", "response.failed"):
            return without_secrets(event)
        if self.body_with_usage and data.get("usage") and not data.get("choices"):
            return b""
        return event

    def _settle_stream(self, stream: Stream, content: bytes, is_broken: bool) -> None:
        try:
            response, is_whole = stream.response()
        except MALFORMED:
            self._settle(None)
            return
        if response.get("error"):
            if _PART_OF_CALL.search(content):
                self.traffic.miss("a stream failed after it had begun a call")
                self.traffic.lost_a_reply = True
            self._settle(response)
        elif is_broken or not is_whole:  # the app sees a break, however late it comes
            self.traffic.miss("a stream was cut, and the app may have acted on a part of it")
            self.traffic.lost_a_reply = True
            self._record(self._read(response), Outage("the model's stream was cut"))
        elif self._settle(response):
            self._store(_EVENTS, content)

    def _read(self, response: Json | None) -> Reply[Message]:
        wire = self.route.wire or (chat if self.route.path == "/embeddings" else responses)
        return read_response(wire, response, "agent")

    def _settle(self, response: Json | None) -> bool:
        """Record a reply that came with status 200, and say whether it was a good one."""
        reply = self._read(response)
        if isinstance(response, dict) and response.get("error"):
            text = without_secrets(orjson.dumps(response["error"]))
            status = getattr(reply.outcome, "status_code", 0) or 500
            self._record(reply, _Declined(status, text, {}))
            return False
        if not self.route.wire:
            self._record(replace(reply, stop_reason=""), None)
            return True
        try:
            message, unseen = read_message(self.route.wire, response or {})
        except MALFORMED:
            self.traffic.miss(f"a reply from {self.route.path} is in a format the tap cannot read")
            self.traffic.lost_a_reply = True
            self._record(reply, Outage("the model's server sent a reply that cannot be read"))
            return False
        for why in unseen:
            self.traffic.miss(why)
        self._record(reply, None)
        self.traffic.add_reply(message, self.prompt)
        return True

    def _store(self, content_type: str, content: bytes) -> None:
        if self.traffic.cache and not self.is_replay:
            heading = f"{self.seconds}\n{content_type}\n"
            self.traffic.cache.store.put(self.cache_key, heading.encode() + content)

    def _model_name(self) -> str:
        return redact(f"{self.upstream.vendor}/{self.model}")

    def _fail(self, error: Exception) -> None:
        self.traffic.failures[self.body] = error
        self.traffic.failed_models[self.body] = self._model_name()
        self.traffic.spare_keys[self.body] = self.cache_key

    def _record(self, reply: Reply[Message], error: Exception | None) -> None:
        self.is_recorded = True
        if not self.is_replay:
            self.seconds = time.perf_counter() - self.started
        if not error:
            self.traffic.failures.pop(self.body, None)
            self.traffic.spare_keys.pop(self.body, None)
        elif not (self.route.is_free and getattr(error, "status_code", 0) == 404):
            # Compatible servers often lack the free paths, and clients do without them.
            self._fail(error)
        if self.route.is_free:
            return
        self.usage = reply.usage or Usage()
        cost = 0.0 if error else None  # None: there was a reply, but its tokens were not counted
        if reply.usage:
            cost = self.upstream.cost(self.model, reply.usage)
        request = Request(
            role="agent",
            model=self._model_name(),
            answered_by=reply.answered_by,
            **self.usage.tokens,
            cost=cost,
            seconds=self.seconds,
            waited=self.retries.waited,
            error=describe(error) if error else "",
            stop_reason=reply.stop_reason,
        )
        if self.is_replay:
            request = replace(request, replayed=True, cost=0.0, saved=cost)
        self.traffic.add_request(request)


def _passed_back(headers: Mapping[str, str]) -> dict[str, str]:
    wanted = [name for name in map(str.lower, headers) if _PASSED_BACK.fullmatch(name)]
    return {name: redact(headers[name]) for name in wanted}


async def _remainder(chunks: AsyncIterator[bytes]) -> bytes:
    """What follows a stream's last event. A connection is used again only if it is read out."""
    rest = b""
    with suppress(*_NETWORK_ERRORS):  # a timeout is one of them
        async with asyncio.timeout(0.2):
            async for chunk in chunks:
                rest += chunk
    return rest


async def _once(content: bytes) -> AsyncIterator[bytes]:
    yield content
