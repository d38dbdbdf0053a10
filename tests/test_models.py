import asyncio
import json
import socket
import time
from email.utils import formatdate
from pathlib import Path

import pytest
from helpers import ANSWER, LIBRARY, RENEW
from model_server import HANG, Raw

import agentgym_eval as ag
from agentgym_eval.models import read_action
from agentgym_eval.models.failures import retry_after

SOON = {"retry-after-ms": 1}


def on(server, api, name, *lines, **settings):
    server.model(name, *lines)
    return ag.Model(
        name, api=api, base_url=server.root if api == "messages" else server.url, **settings
    )


def error(status, message="trouble", headers=SOON):
    return Raw({"error": {"message": message}}, status, headers)


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_each_format_plays_both_roles_and_every_request_is_recorded(server, one_trial, api):
    agent = on(
        server,
        api,
        "bot",
        {"name": "opening_hours", "arguments": {}},
        RENEW,
        ANSWER,
        price=[2, 10],
        top_p=0.5,
    )
    trial = one_trial(agent, user=on(server, api, "customer", "Renew please", "###STOP###"))
    assert trial.outcome == "passed"
    assert [request.role for request in trial.requests] == [
        "user",
        "agent",
        "agent",
        "agent",
        "user",
    ]
    request = trial.requests[1]
    assert (request.input_tokens, request.output_tokens, request.cache_read_tokens) == (100, 10, 40)
    assert (request.answered_by, request.cost, trial.requests[0].cost) == (
        "bot-2027",
        pytest.approx(0.0003),
        None,
    )
    assert request.seconds > 0
    assert server.requests["bot"][0]["top_p"] == 0.5
    assert "top_p" not in server.requests["customer"][0]


def test_chat_sends_back_reasoning_and_signatures_and_repairs_arguments(server, one_trial):
    call = {
        "id": "a",
        "type": "function",
        "function": {"name": "renew", "arguments": "{cut"},
        "extra_content": {"s": 1},
    }
    first = Raw(
        {
            "choices": [
                {"message": {"role": "assistant", "reasoning_content": "hm", "tool_calls": [call]}}
            ]
        }
    )
    one_trial(server.model("bot", first, "Sorry"))
    sent, result = server.requests["bot"][1]["messages"][2:]
    assert (sent["reasoning_content"], sent["tool_calls"][0]["extra_content"]) == ("hm", {"s": 1})
    assert (sent["tool_calls"][0]["function"]["arguments"], "{cut" in result["content"]) == (
        "{}",
        True,
    )


def test_responses_sends_back_every_item_and_stores_nothing(server, one_trial):
    items = [
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "opaque"},
        {
            "type": "message",
            "role": "assistant",
            "phase": "commentary",
            "content": [{"text": "On it"}],
        },
        {
            "type": "function_call",
            "id": "fc_1",
            "call_id": "a",
            "name": "opening_hours",
            "arguments": "{}",
        },
    ]
    one_trial(on(server, "responses", "bot", Raw({"output": items}), "Bye"))
    first, second = server.requests["bot"]
    assert second["input"][2:] == [
        *items,
        {"type": "function_call_output", "call_id": "a", "output": "9 to 5"},
    ]
    assert (first["store"], first["tools"][0]["strict"], first["tools"][0]["name"]) == (
        False,
        False,
        "check_card",
    )
    assert first["prompt_cache_key"] == second["prompt_cache_key"]


def test_messages_keeps_thinking_groups_results_and_asks_for_caching(server, one_trial):
    blocks = [
        {"type": "thinking", "thinking": "", "signature": "opaque"},
        {"type": "tool_use", "id": "a", "name": "opening_hours", "input": {}},
        {"type": "tool_use", "id": "b", "name": "renew", "input": RENEW["arguments"]},
    ]
    trial = one_trial(
        on(server, "messages", "bot", Raw({"content": blocks, "stop_reason": "max_tokens"}), "Bye")
    )
    request = server.requests["bot"][1]
    _, sent, results = request["messages"]
    assert sent["content"] == blocks
    assert [(block["tool_use_id"], block["is_error"]) for block in results["content"]] == [
        ("a", False),
        ("b", True),
    ]
    assert not trial.changes, "a call that was cut off is not run"
    assert (
        request["cache_control"] == request["system"][0]["cache_control"] == {"type": "ephemeral"}
    )


def test_a_vendors_model_has_its_list_price(server, one_trial, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key-of-openai-123")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.model("gpt-6-luna", "Bye")
    (request,) = one_trial("openai/gpt-6-luna").requests
    assert 60 * 0.1e-6 + 10 * 0.5e-6 < request.cost < 100 * 0.1e-6 + 10 * 0.5e-6, (
        "cached tokens cost less"
    )
    assert server.headers[0]["authorization"] == "Bearer key-of-openai-123"


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_another_server_gets_nothing_of_a_vendors_account(server, one_trial, monkeypatch, api):
    for name in ["API_KEY", "ADMIN_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID"]:
        monkeypatch.setenv(f"OPENAI_{name}", "private-1")
        monkeypatch.setenv(f"ANTHROPIC_{name}", "private-2")
    monkeypatch.setenv(
        "OPENAI_CUSTOM_HEADERS", "X-Gateway: private-3\nAuthorization: Bearer private-4"
    )
    monkeypatch.setenv(
        "ANTHROPIC_CUSTOM_HEADERS", "X-Gateway: private-3\nAuthorization: Bearer private-4"
    )
    monkeypatch.setenv("MINE", "named-on-purpose-5")
    one_trial(
        on(server, api, "bot", "Bye", key_env="MINE"),
        user=on(server, api, "customer", "Hi", "###STOP###"),
    )
    assert "private" not in json.dumps(server.headers)
    assert ["named-on-purpose-5" in json.dumps(sent) for sent in server.headers] == [
        False,
        True,
        False,
    ]


@pytest.mark.parametrize("api", ["chat", "messages"])
@pytest.mark.parametrize(
    "trouble",
    [
        error(429),
        error(500),
        error(529),
        Raw(b"<html>"),
        Raw(b"{", headers={"Content-Length": 9}),
        HANG,
    ],
)
def test_a_passing_error_is_retried_and_recorded(server, one_trial, clock, api, trouble):
    trial = one_trial(
        on(
            server,
            api,
            "bot",
            clock.after(601, HANG) if trouble is HANG else trouble,
            RENEW,
            ANSWER,
        )
    )
    assert trial.outcome == "passed"
    assert [bool(request.error) for request in trial.requests] == [True, False, False]


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("chat", {"choices": [{"message": {}}]}),
        ("chat", {"choices": [{"message": {"content": "You ha"}, "finish_reason": "abort"}]}),
        ("chat", {"choices": [{"message": {"content": "Hi"}}], "usage": {"prompt_tokens": 1e30}}),
        ("responses", {"output": {}}),
        ("responses", {"output": [], "status": "queued"}),
        ("messages", {"content": ""}),
        ("messages", {"content": [], "usage": {"input_tokens": -5}}),
    ],
)
def test_a_servers_nonsense_is_never_taken_for_the_models_reply(server, one_trial, api, body):
    assert one_trial(on(server, api, "bot", Raw(body), attempts=1)).stop == "outage"


@pytest.mark.parametrize(
    ("trouble", "sent"),
    [
        (error(503), 3),
        (error(401), 1),
        (error(400), 1),
        (Raw({"error": "trouble"}, 404), 1),
        (Raw({"detail": "trouble"}, 422), 1),
        (Raw({"error": {"message": "trouble", "code": "insufficient_quota"}}, 429), 1),
        (error(429, headers={"retry-after": 3600}), 1),
    ],
)
def test_retries_are_bounded_and_the_trial_is_unscored_with_the_providers_words(
    server, one_trial, trouble, sent
):
    trial = one_trial(on(server, "chat", "bot", trouble, attempts=3))
    assert (trial.outcome, len(server.requests["bot"]), len(trial.requests)) == (
        "unscored",
        sent,
        sent,
    )
    assert "trouble" in trial.reason


def test_a_server_that_is_down_is_an_outage(one_trial):
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        assert (
            one_trial(
                ag.Model(f"bot@http://127.0.0.1:{bound.getsockname()[1]}/v1", attempts=1)
            ).stop
            == "outage"
        )


def test_back_off_and_silence_do_not_use_up_the_agents_time(server, one_trial, clock, monkeypatch):
    sleep = asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: sleep(clock.skip(seconds) or 0))
    agent = on(
        server,
        "chat",
        "bot",
        error(429, headers={"retry-after": 110}),
        clock.after(601, HANG),
        RENEW,
        ANSWER,
    )
    trial = one_trial(agent, budgets={"max_seconds": 100})
    assert (trial.outcome, trial.requests[1].waited, trial.requests[1].seconds > 600) == (
        "passed",
        110,
        True,
    )


def test_retry_after_may_be_a_date():
    class Limited(Exception):
        response = Raw(None, headers={"retry-after": formatdate(time.time() + 6000, usegmt=True)})

    assert 5900 < retry_after(Limited()) <= 6000


@pytest.mark.parametrize(
    ("api", "words"), [("chat", "context_length_exceeded"), ("messages", "prompt is too long")]
)
def test_outgrowing_the_context_fails_the_agent_but_never_for_the_user(
    server, one_trial, api, words
):
    model = on(server, api, "bot", error(400, words))
    as_agent, as_user = one_trial(model), one_trial("reference", user=model)
    assert (as_agent.outcome, as_agent.stop, len(as_agent.requests)) == (
        "failed",
        "context_overflow",
        1,
    )
    assert as_user.outcome == "unscored"


def test_a_long_outage_stops_the_run_for_a_resume(server):
    run = ag.evaluate(
        LIBRARY, server.model("bot", error(401)), user="scripted", trials=500, concurrency=4
    )
    assert (run.scored, run.unscored + run.missing) == (0, 500)
    assert run.missing > 400


def test_no_key_reaches_the_ledger_or_a_report(server, monkeypatch):
    monkeypatch.setenv("MINE", "gateway-key-000111")
    monkeypatch.setenv("SEARCH_API_KEY", "search-key-2223334")
    leak = error(401, "bad gateway-key-000111 header-key-444555 sk-proj-666777888999000111")
    model = on(
        server, "chat", "bot", leak, key_env="MINE", extra_headers={"X-Key": "header-key-444555"}
    )

    async def chatty(chat):
        await chat.call("check_card", {"card": "search-key-2223334"})

    runs = [ag.evaluate(LIBRARY, agent, user="scripted") for agent in (model, chatty)]
    stored = b"".join(file.read_bytes() for file in Path(".agentgym").iterdir()).decode(
        errors="replace"
    )
    assert server.headers[0]["x-key"] == "header-key-444555"
    assert "[redacted]" in str(runs[0])
    for key in ["gateway-key-000111", "header-key-444555", "sk-proj-666", "search-key-2223334"]:
        assert key not in stored + str(runs[0]) + repr(model)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"id": "gpt-6-luna"}, "PROVIDER/ID or ID@URL"),
        ({"id": "m@http://me:secret@127.0.0.1/v1"}, "key_env"),
        ({"id": "openai/m", "api_key": "secret"}, "key_env"),
        ({"id": "openai/m", "key_env": "sk-secret"}, "name of an environment variable"),
        ({"id": "m", "base_url": "127.0.0.1:8000"}, "must start with http"),
        ({"id": "openai/m", "api": "response"}, "did you mean 'responses'"),
        ({"id": "openai/m", "stream": True}, "set by the harness"),
        ("{temperature: 0}", "a model is"),
    ],
)
def test_a_wrong_model_is_refused_without_echoing_a_key(given, message):
    with pytest.raises(ag.InputError, match=message) as refusal:
        ag.Model.of(given)
    assert "secret" not in str(refusal.value)


def test_a_lone_message_item_of_the_responses_api_keeps_its_text():
    item = {"type": "message", "role": "assistant", "id": "msg_1", "status": "completed"}
    item["content"] = [{"type": "output_text", "text": "Done.", "annotations": []}]
    assert read_action(item).text == "Done."
