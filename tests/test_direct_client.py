"""The direct client, held against the official ones on a loopback server."""

import asyncio
import gzip

import pytest
from model_server import Raw

from agentgym_eval.models import clients
from agentgym_eval.models.direct_client import DirectClient
from agentgym_eval.models.failures import explain, is_fatal, is_retryable, retry_after
from agentgym_eval.models.official_client import OfficialClient
from agentgym_eval.models.wire import Endpoint

BODY = b'{"model": "m"}'
LIBRARIES = pytest.mark.parametrize("library", ["openai", "anthropic"])


async def outcomes(kind, endpoint, count):
    client = kind(endpoint)
    found = []
    for _ in range(count):
        try:
            body, headers = await client.post("/path", BODY, {"X-Mine": "1", "ACCEPT": "*/*"})
            found.append((body, headers["content-type"]))
        except Exception as error:
            found.append((explain(error), is_retryable(error), is_fatal(error), retry_after(error)))
    await client.close()
    return found


@LIBRARIES
@pytest.mark.parametrize("is_vendor", [False, True])
def test_it_sends_what_the_official_client_sends(server, monkeypatch, library, is_vendor):
    monkeypatch.setenv("OPENAI_ORG_ID", "org")
    monkeypatch.setenv(f"{library.upper()}_CUSTOM_HEADERS", "X-Account: a\nauthorization: b")
    server.model("m", Raw({}, headers={"Set-Cookie": "node=a/b; Path=/"}))
    endpoint = Endpoint(library, f"{server.url}?api-version=1", "key", is_vendor)
    for kind in [DirectClient, OfficialClient]:
        asyncio.run(outcomes(kind, endpoint, 2))
    for headers in server.headers:
        del headers["accept-encoding"]  # each offers what it can decompress
    assert server.headers[:2] == server.headers[2:]
    assert server.paths == ["/v1/path?api-version=1"] * 4
    assert ("x-account" in server.headers[0]) == is_vendor


@LIBRARIES
def test_it_fails_as_the_official_client_fails(server, library):
    endpoint = Endpoint(library, server.url, "k", False)
    error = {"error": {"message": "No.", "type": "some_error", "code": "insufficient_quota"}}
    replies = [Raw(error, status) for status in (400, 401, 404, 413, 429, 500, 529)]
    replies += [
        Raw({"detail": "Later."}, 429, {"Retry-After": 7, "Request-Id": "r1"}),
        Raw(b"<html>\xff", 502),
        Raw(b"", 503),
        Raw(b"", 307, {"Location": f"{server.url}/elsewhere"}),
        Raw(gzip.compress(b'{"error": "Packed."}'), 400, {"Content-Encoding": "gzip"}),
        Raw(gzip.compress(b"{}"), 200, {"Content-Encoding": "gzip"}),
        Raw(b"{", headers={"Content-Length": 9}),
    ]
    found = []
    for kind in [DirectClient, OfficialClient]:
        server.model("m", *replies)
        found.append(asyncio.run(outcomes(kind, endpoint, len(replies))))
    assert found[0] == found[1]
    assert server.paths == ["/v1/path"] * 2 * len(replies)


def test_a_proxy_in_the_environment_is_used(server, monkeypatch):
    monkeypatch.setenv("http_proxy", server.root)
    monkeypatch.setenv("no_proxy", "")
    server.model("m", Raw({}))
    asyncio.run(clients.post(Endpoint("openai", server.url, "k", False), "/path", BODY, {}))
    assert server.paths == [f"{server.url}/path"]  # only a proxy is told the whole URL
