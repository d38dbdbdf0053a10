"""Requests to a model over HTTPS, and over connections that the server closes or redirects."""

import asyncio
import gzip
import hashlib
import json
import socket
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from helpers import ANSWER, LIBRARY, RENEW
from model_server import ModelServer, Raw, _chat

import agentgym_eval as ag
from agentgym_eval.models import retries
from agentgym_eval.models.direct_client import DirectClient
from agentgym_eval.models.failures import explain
from agentgym_eval.models.official_client import OfficialClient
from agentgym_eval.models.wire import Endpoint

KEY = "key-of-the-secure-model"


@pytest.fixture(autouse=True)
def plain_machine(monkeypatch):
    monkeypatch.setattr(retries, "_jitter", lambda tries: 0)
    monkeypatch.setenv("MODEL_KEY", KEY)
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)


@pytest.fixture
def secure(tmp_path):
    """A model server with a self-signed certificate for 127.0.0.1, whose file is `certificate`."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=loopback")
    now, day = datetime.now(UTC), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    # In a folder, OpenSSL finds a certificate by this hash of its subject.
    subject = hashlib.sha1(name.public_bytes()[2:]).digest()[:4][::-1].hex()
    public, private = tmp_path / f"{subject}.0", tmp_path / "key.pem"
    pem = serialization.Encoding.PEM
    public.write_bytes(certificate.public_bytes(pem))
    private.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(public, private)
    server = ModelServer()
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.root = server.root.replace("http", "https")
    server.url = f"{server.root}/v1"
    server.certificate = public
    with server:
        yield server


def run_on(server, api="chat", **options):
    url = server.root if api == "messages" else server.url
    model = ag.Model("bot", api=api, base_url=url, key_env="MODEL_KEY")
    return ag.evaluate(LIBRARY, model, user=None, ledger=None, concurrency=1, **options)


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_a_trial_over_https(secure, monkeypatch, api):
    monkeypatch.setenv("SSL_CERT_FILE", str(secure.certificate))
    secure.model("bot", RENEW, ANSWER)
    assert run_on(secure, api).passed == 1
    assert all(KEY in str(headers) for headers in secure.headers)


@pytest.mark.parametrize(
    ("variable", "host", "outcome"),
    [
        ("SSL_CERT_FILE", "127.0.0.1", "{}"),
        ("SSL_CERT_DIR", "127.0.0.1", "{}"),
        ("SSL_CERT_FILE", "localhost", "mismatch"),
        ("UNRELATED", "127.0.0.1", "certificate verify failed: self"),
    ],
)
def test_it_trusts_what_the_official_client_trusts(secure, monkeypatch, variable, host, outcome):
    path = secure.certificate.parent if variable == "SSL_CERT_DIR" else secure.certificate
    monkeypatch.setenv(variable, str(path))
    secure.model("m", Raw({}))

    async def post(kind):
        client = kind(Endpoint("openai", secure.url.replace("127.0.0.1", host), "k", False))
        try:
            body, _ = await client.post("/path", b'{"model": "m"}', {})
            return body.decode()
        except Exception as error:
            return explain(error)
        finally:
            await client.close()

    assert outcome in asyncio.run(post(DirectClient))
    assert outcome in asyncio.run(post(OfficialClient))


@pytest.mark.parametrize("api", ["chat", "messages"])
@pytest.mark.parametrize("file", [None, "missing.pem", "key.pem"])
def test_a_certificate_problem_stops_the_run_and_fails_no_agent(
    secure, monkeypatch, capsys, api, file
):
    if file:
        monkeypatch.setenv("SSL_CERT_FILE", str(secure.certificate.with_name(file)))
    run = run_on(secure, api, trials=3)
    assert (run.outages, run.missing, secure.headers) == (1, 2, [])
    assert "SSL_CERT_FILE" in capsys.readouterr().err


def test_a_compressed_reply_is_read(secure, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(secure.certificate))
    packed = [gzip.compress(json.dumps(_chat(line)).encode()) for line in [RENEW, ANSWER]]
    bodies = [b"not gzip", *packed]
    secure.model("bot", *[Raw(body, headers={"Content-Encoding": "gzip"}) for body in bodies])
    (trial,) = run_on(secure).trials
    assert trial.passed
    assert [bool(request.error) for request in trial.requests] == [True, False, False]


@pytest.mark.parametrize("api", ["chat", "messages"])
@pytest.mark.parametrize("status", [302, 308])
def test_a_redirect_takes_the_key_nowhere_and_stops_the_run(server, capsys, api, status):
    with ModelServer() as other:
        server.model("bot", Raw(b"", status, {"Location": f"{other.url}/new?ticket=abc"}))
        run = run_on(server, api, trials=3)
    assert (run.outages, run.missing, len(server.headers), other.headers) == (1, 2, 1, [])
    assert f"it redirects to {other.url}/new; correct" in capsys.readouterr().err


@pytest.mark.parametrize("closes", ["never", "when idle", "as a request arrives"])
def test_a_kept_connection_that_the_server_closes_is_replaced(server, closes):
    handlers = []

    class Keeping(server.RequestHandlerClass):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            is_reused = self in handlers
            handlers.append(self)
            if is_reused and closes != "never":
                self.close_connection = True
            else:
                super().do_POST()

    async def agent(chat):
        await chat.step(await chat.ask(model))
        if closes == "when idle":
            handlers[0].connection.shutdown(socket.SHUT_RDWR)
            await asyncio.sleep(0.05)
        await chat.step(await chat.ask(model))

    server.RequestHandlerClass = Keeping
    model = server.model("bot", RENEW, ANSWER)
    (trial,) = ag.evaluate(LIBRARY, agent, user=None, ledger=None).trials
    assert trial.passed
    assert len(set(handlers)) == (1 if closes == "never" else 2)
    assert len(trial.requests) == (3 if closes == "as a request arrives" else 2)
