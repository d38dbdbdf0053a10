"""Each provider in the table, on a loopback stub with its own layout of errors and usage."""

import json
import socket
from dataclasses import dataclass

import pytest
from botocore.exceptions import (
    ClientError,
    EndpointConnectionError,
    NoCredentialsError,
    ProfileNotFound,
)
from helpers import ANSWER, RENEW
from model_server import _FORMATS, Raw
from test_judge import judged, verdict  # noqa: F401

import agentgym_eval as ag
from agentgym_eval.models import failures, is_outage, is_overflow
from agentgym_eval.models.providers import PROVIDERS
from agentgym_eval.models.wire import Usage

KEY = "dummy-key-0123456789"


def openai(status, message, code=None, type="invalid_request_error"):
    return status, {"error": {"message": message, "type": type, "param": None, "code": code}}


def anthropic(status, type, message):
    return status, {"type": "error", "error": {"type": type, "message": message}}


def google(status, name, message, *details):
    error = {"code": status, "message": message, "status": name, "details": details}
    return status, [{"error": error}]


def router(status, message, sent_as=None):
    return sent_as or status, {"error": {"code": status, "message": message}}


def mistral(status, type, message):
    return status, {"object": "error", "message": message, "type": type, "param": None}


@dataclass
class Vendor:
    """Its `usage` always stands for 1,000 tokens in, of which `cached`, and 500 out."""

    id: str
    path: str
    usage: dict
    dollars: float | None
    busy: tuple
    fatal: list
    overflow: tuple
    cached: int = 400
    answered_by: str = ""


CHAT = {"prompt_tokens": 1000, "completion_tokens": 500, "total_tokens": 1500}
CACHED = CHAT | {"prompt_tokens_details": {"cached_tokens": 400}}
RESPONSES = {"input_tokens": 1000, "output_tokens": 500, "total_tokens": 1500}
RESPONSES["input_tokens_details"] = {"cached_tokens": 400}
MESSAGES = {"input_tokens": 600, "cache_read_input_tokens": 400, "output_tokens": 500}
TOO_LONG = "prompt is too long: 200100 tokens > 200000 maximum"
WINDOW = "This model's maximum context length is 131072 tokens. However, you requested 140000."
DAILY = {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}]}
DAILY_TOKENS = {"violations": [{"quotaId": "GenerateContentInputTokensPerModelPerDay-FreeTier"}]}
SPEND_CAP = {
    "type": "rate_limit_error",
    "message": "You have reached your API usage limits",
    "details": {"error_code": "enforced_spend_limit_reached"},
}
XAI_EMPTY = (
    "Your team 1 has either used all available credits or reached its monthly spending limit."
)


def dollars(input, cached, output):
    return (600 * input + 400 * cached + 500 * output) / 1e6


VENDORS = {
    "openai": Vendor(
        "gpt-4.1",
        "/v1/responses",
        RESPONSES,
        dollars(2, 0.5, 8),
        openai(429, "Rate limit reached", "rate_limit_exceeded", "tokens"),
        [
            openai(401, "Incorrect API key provided", "invalid_api_key"),
            openai(429, "You exceeded your current quota", "insufficient_quota"),
            openai(429, "Your project is over its limit", "project_spend_limit_exceeded"),
            openai(400, "'top_p' is not supported with this model", "unsupported_parameter"),
        ],
        openai(400, "Your input is too big for this model", "context_length_exceeded"),
    ),
    "anthropic": Vendor(
        "claude-sonnet-4-6",
        "/v1/messages",
        MESSAGES,
        dollars(3, 0.3, 15),
        anthropic(429, "rate_limit_error", "This request would exceed your rate limit"),
        [
            anthropic(401, "authentication_error", "invalid x-api-key"),
            anthropic(400, "invalid_request_error", "Your credit balance is too low"),
            anthropic(404, "not_found_error", "model: claude"),
            (429, {"type": "error", "error": SPEND_CAP}),
        ],
        anthropic(400, "invalid_request_error", TOO_LONG),
    ),
    "gemini": Vendor(
        "gemini-2.5-flash",
        "/v1/chat/completions",
        CACHED | {"completion_tokens": 10},
        dollars(0.3, 0.03, 2.5),
        google(429, "RESOURCE_EXHAUSTED", "You exceeded your current quota"),
        [
            google(400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key."),
            google(429, "RESOURCE_EXHAUSTED", "You exceeded your current quota", DAILY),
            google(429, "RESOURCE_EXHAUSTED", "You exceeded your current quota", DAILY_TOKENS),
        ],
        google(
            400,
            "INVALID_ARGUMENT",
            "The input token count (9) exceeds the maximum number of tokens allowed (8).",
        ),
    ),
    "azure": Vendor(
        "my-deployment",
        "/openai/v1/responses",
        RESPONSES,
        dollars(2, 0.5, 8),
        (429, {"error": {"code": "429", "message": "You have exceeded the token rate limit"}}),
        [
            (401, {"error": {"code": "401", "message": "Access denied: invalid subscription key"}}),
            (404, {"error": {"code": "DeploymentNotFound", "message": "It does not exist"}}),
        ],
        openai(400, "Your input is too big for this model", "context_length_exceeded"),
        answered_by="gpt-4.1",
    ),
    "openrouter": Vendor(
        "anthropic/claude-haiku-4.5",
        "/v1/chat/completions",
        CACHED | {"cost": 0.0042, "is_byok": False},
        0.0042,
        router(429, "Rate limit exceeded", sent_as=200),
        [
            router(402, "Insufficient credits"),
            router(400, "x/y is not a valid model ID"),
            router(429, "Rate limit exceeded: free-models-per-day."),
        ],
        router(400, WINDOW, sent_as=200),
    ),
    "deepseek": Vendor(
        "deepseek-v3.2",
        "/v1/chat/completions",
        CHAT | {"prompt_cache_hit_tokens": 400, "prompt_cache_miss_tokens": 600},
        None,
        openai(429, "Rate limit reached", type="rate_limit_error"),
        [
            openai(402, "Insufficient Balance", "invalid_request_error", "unknown_error"),
            openai(400, "Model Not Exist", "invalid_request_error"),
            openai(400, "The supported API model names are a or b, but you passed c."),
        ],
        openai(400, WINDOW, "invalid_request_error"),
    ),
    "mistral": Vendor(
        "mistral-large-latest",
        "/v1/chat/completions",
        CHAT,
        None,
        mistral(429, "rate_limited", "Rate limit exceeded"),
        [(401, {"detail": "Unauthorized"}), mistral(400, "invalid_model", "Invalid model: x")],
        mistral(
            400,
            "invalid_request_error",
            "Prompt contains 9 tokens, too large for model with 8 maximum context length",
        ),
        cached=0,
    ),
    "xai": Vendor(
        "grok-code-fast-1",
        "/v1/chat/completions",
        CACHED | {"completion_tokens": 10, "completion_tokens_details": {"reasoning_tokens": 490}},
        None,
        (429, {"code": "Some resource has been exhausted", "error": "Too many requests"}),
        [
            (400, {"code": "Invalid argument", "error": "Incorrect API key provided: du***89"}),
            (429, {"code": "Some resource has been exhausted", "error": XAI_EMPTY}),
            (403, {"code": "permission-denied", "error": XAI_EMPTY}),
        ],
        (400, {"code": "invalid-argument", "error": "This model's maximum prompt length is 8"}),
    ),
    "ollama": Vendor(
        "qwen3:8b",
        "/v1/chat/completions",
        CHAT,
        0.0,
        openai(503, "server busy, please try again", type="api_error"),
        [openai(404, "model 'qwen3:8b' not found", type="not_found_error")],
        openai(400, "prompt too long; exceeded max context length by 9 tokens"),
        cached=0,
    ),
    "bedrock": Vendor(
        "us.anthropic.claude-sonnet-4-6",
        "/model/us.anthropic.claude-sonnet-4-6/invoke",
        MESSAGES,
        dollars(3.3, 0.33, 16.5),
        (429, {"message": "Too many tokens, please wait before trying again."}),
        [
            (403, {"message": "The security token included in the request is invalid."}),
            (400, {"message": "The provided model identifier is invalid."}),
            (400, {"message": "Model ID x with on-demand throughput isn\u2019t supported."}),
            (429, {"message": "Too many tokens per day, please wait before trying again."}),
        ],
        (400, {"message": "Input is too long for requested model."}),
    ),
    "vertex": Vendor(
        "claude-sonnet-4-5@20250929",
        "/v1/projects/dummy/locations/global/publishers/anthropic/models/"
        "claude-sonnet-4-5@20250929:rawPredict",
        MESSAGES,
        dollars(3, 0.3, 15),
        google(429, "RESOURCE_EXHAUSTED", "Quota exceeded for online_prediction_requests"),
        [google(401, "UNAUTHENTICATED", "Request had invalid authentication credentials.")],
        anthropic(400, "invalid_request_error", TOO_LONG),
    ),
}


@pytest.fixture
def at(server, monkeypatch, tmp_path):
    """Point a provider at the stub, with dummy credentials that need no discovery."""
    environment = {
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": KEY,
        "AWS_CONFIG_FILE": tmp_path / "none",
        "AWS_SHARED_CREDENTIALS_FILE": tmp_path / "none",
        "CLOUD_ML_REGION": "global",
        "ANTHROPIC_VERTEX_PROJECT_ID": "dummy",
        "VERTEX_TOKEN": KEY,
        "OPENAI_CUSTOM_HEADERS": "X-Account: private",
        "ANTHROPIC_CUSTOM_HEADERS": "X-Account: private",
    }
    for name, provider in PROVIDERS.items():
        has_own_path = name in ("anthropic", "azure", "bedrock")
        environment[provider.url_env] = server.root if has_own_path else server.url
        if provider.key_env:
            environment[provider.key_env] = KEY
    for name, value in environment.items():
        monkeypatch.setenv(name, str(value))

    def model(name, *lines, **settings):
        server.model(VENDORS[name].id, *lines)
        if name == "vertex":
            settings["key_env"] = "VERTEX_TOKEN"
        return ag.Model(f"{name}/{VENDORS[name].id}", **settings)

    return model


def reply(name, line):
    vendor = VENDORS[name]
    api = PROVIDERS[name].api
    body = _FORMATS["/v1/chat/completions" if api == "chat" else f"/v1/{api}"](line)
    return Raw(body | {"usage": vendor.usage, "model": vendor.answered_by or vendor.id})


def failing(error):
    status, body = error
    return Raw(body, status, {"retry-after-ms": 1})


@pytest.mark.parametrize("name", PROVIDERS)
def test_a_whole_episode_is_played_and_priced(server, at, one_trial, name):
    vendor = VENDORS[name]
    model = at(name, failing(vendor.busy), reply(name, RENEW), reply(name, ANSWER))
    trial = one_trial(model)
    assert trial.outcome == "passed"
    assert set(server.paths) == {vendor.path}
    last = trial.requests[-1]
    assert (last.model, last.stop_reason) == (f"{name}/{vendor.id}", "")
    assert (last.input_tokens, last.cache_read_tokens) == (1000, vendor.cached)
    assert last.output_tokens == 500
    if vendor.dollars is None:  # its price changes with the date or the hour
        assert 0 < last.cost < 0.01
    else:
        assert last.cost == pytest.approx(vendor.dollars)

    headers = server.headers[-1]
    credential = headers.get("authorization") or f"Bearer {headers['x-api-key']}"
    expected = {"ollama": "Bearer none", "bedrock": "AWS4-HMAC-SHA256 Cred"}
    assert credential.startswith(expected.get(name, f"Bearer {KEY}"))
    assert ("x-account" in headers) == (name in ("openai", "anthropic"))
    again = ag.Model.of(model.spec)
    assert (str(again), again.version) == (str(model), model.version)


@pytest.mark.parametrize("name", PROVIDERS)
def test_each_error_is_laid_at_the_right_door(at, one_trial, monkeypatch, name):
    vendor = VENDORS[name]
    seen = []
    is_overflow = failures.is_overflow
    monkeypatch.setattr(failures, "is_overflow", lambda e: seen.append(e) or is_overflow(e))
    for error in vendor.fatal:
        trial = one_trial(at(name, failing(error)))
        assert (trial.stop, len(trial.requests)) == ("outage", 1), error
        assert failures.is_fatal(seen[-1]), error
        assert not failures.is_rate_limit(seen[-1]), error
    trial = one_trial(at(name, failing(vendor.overflow)))
    assert (trial.outcome, trial.stop) == ("failed", "context_overflow")
    assert not failures.is_fatal(seen[-1])


def test_each_provider_is_asked_in_its_own_way(server, at, one_trial):
    def sent(name, **settings):
        one_trial(at(name, "Bye", **settings))
        return server.requests[VENDORS[name].id][-1]

    marker = {"type": "ephemeral"}
    assert sent("azure")["include"] == ["reasoning.encrypted_content"]
    assert sent("azure", include=[])["include"] == []
    assert sent("openrouter")["cache_control"] == marker
    assert "cache_control" not in sent("openrouter", cache=False)
    for cloud in ["bedrock", "vertex"]:
        request = sent(cloud)
        assert "anthropic_version" in request
        assert request["messages"][-1]["content"][-1]["cache_control"] == marker
        assert "cache_control" not in request


@pytest.mark.parametrize("name", ["anthropic", "bedrock", "vertex"])
def test_a_judge_on_a_cloud_is_sent_no_schema(server, at, one_trial, judged, name):  # noqa: F811
    assert one_trial("reference", judged, judge=at(name, verdict("pass"))).passed
    assert ("output_config" in server.requests[VENDORS[name].id][-1]) == (name == "anthropic")


def test_a_request_above_the_limit_on_tokens_is_not_waited_for(at, one_trial):
    words = (
        "Request too large for gpt-4.1 on tokens per min (TPM): Limit 30000, Requested 37313. "
        "The input or output tokens must be reduced in order to run successfully."
    )
    too_large = failing(openai(429, words, "rate_limit_exceeded", "tokens"))
    trial = one_trial(at("openai", RENEW, too_large, ANSWER))
    assert (trial.undecided, len(trial.requests)) == (True, 2)
    assert "Limit 30000" in trial.error


def test_missing_aws_credentials_are_no_fault_of_the_agent_and_stop_a_run():
    missing = RuntimeError("Could not resolve AWS credentials from session")
    for error in [missing, ProfileNotFound(profile="x")]:
        assert failures.is_fatal(error) and is_outage(error)
    assert not is_outage(RuntimeError("Could not resolve the order"))


def test_azures_dated_api_can_be_named(server, one_trial, monkeypatch):
    monkeypatch.setenv("MINE", KEY)
    trial = one_trial(ag.Model(f"m@{server.url}?api-version=2024-10-21", key_env="MINE"))
    assert not trial.requests[0].error
    assert server.paths[0] == "/v1/chat/completions?api-version=2024-10-21"
    assert server.headers[0]["api-key"] == KEY
    with pytest.raises(ag.InputError, match="key_env"):
        ag.Model(f"m@{server.url}?api-version=1&key=secret")


@pytest.mark.parametrize(
    ("agent", "missing"),
    [("gemini/m", "GEMINI_API_KEY"), ("bedrock/a.b-v1:0", "AWS_REGION")],
)
def test_what_a_provider_lacks_is_named_before_the_run(one_trial, agent, missing):
    with pytest.raises(ag.InputError, match=missing):
        one_trial(agent)


@pytest.mark.parametrize(
    ("given", "id", "version"),
    [
        ({"id": "openai/m"}, "m", "4815c695fdc1"),
        ({"id": "anthropic/m", "max_tokens": 9}, "m", "90d375a37163"),
        ({"id": "gemini/m", "api": "chat"}, "gemini/m", "df9701011cf9"),
        ({"id": "deepseek/m@https://openrouter.ai/api/v1"}, "deepseek/m", "77baaf8fa57b"),
    ],
)
def test_models_of_the_first_release_keep_their_id_and_version(given, id, version):
    model = ag.Model.of(given)
    assert (model.spec["id"], model.spec["api"], model.version) == (id, model.api, version)


def test_one_id_at_two_providers_is_two_models():
    assert len({ag.Model(f"{name}/m").version for name in PROVIDERS}) == len(PROVIDERS)


def test_the_service_tier_sets_the_price(at, one_trial):
    def cost(tier):
        line = Raw(reply("openai", "Bye").body | {"service_tier": tier})
        return one_trial(at("openai", line)).requests[0].cost

    assert cost("priority") > 1.5 * cost("default")
    model = ag.Model("openai/gpt-6-luna")
    assert model.cost(Usage(1000, service_tier="flex")) == model.cost(Usage(1000)) / 2


def test_a_refused_connection_is_not_called_a_timeout(one_trial):
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        port = bound.getsockname()[1]
        trial = one_trial(ag.Model(f"bot@http://127.0.0.1:{port}/v1", attempts=1))
    assert "ConnectionRefusedError" in trial.reason
    assert "timed out" not in trial.reason


def test_geminis_wait_is_read_from_the_body():
    error = Exception()
    error.body = json.dumps(google(429, "RESOURCE_EXHAUSTED", "Wait", {"retryDelay": "14s"})[1])
    assert failures.retry_after(error) == 14


def aws(code, status, message="trouble"):
    response = {"Error": {"Code": code, "Message": message}}
    return ClientError(response | {"ResponseMetadata": {"HTTPStatusCode": status}}, "Converse")


def genai(code, message="trouble"):
    error = type("APIError", (Exception,), {"__module__": "google.genai.errors"})(message)
    error.code = code
    return error


@pytest.mark.parametrize(
    ("error", "outage", "overflow"),
    [
        (aws("ThrottlingException", 400), True, False),
        (aws("ServiceUnavailableException", 503), True, False),
        (aws("ValidationException", 400), False, False),
        (aws("ValidationException", 400, "Input is too long for requested model."), False, True),
        (EndpointConnectionError(endpoint_url="http://127.0.0.1"), True, False),
        (NoCredentialsError(), True, False),
        (genai(429), True, False),
        (genai(400), False, False),
        (genai(400, "The input (9 tokens) is longer than the model's context length"), False, True),
        (genai(400, "Input length (9 tokens) exceeds the maximum allowed length"), False, True),
        (genai(400, "Please reduce the length of the messages or completion."), False, True),
    ],
)
def test_errors_from_an_agents_own_client_are_known(error, outage, overflow):
    assert (is_outage(error), is_overflow(error)) == (outage, overflow)
