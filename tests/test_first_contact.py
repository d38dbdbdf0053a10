"""A run stops at once on a wrong key, model or setting, and on a server that spoils prompts."""

import asyncio
import itertools
import json
import socket
import threading

import pytest
from helpers import ANSWER, LIBRARY, RENEW
from model_server import Raw, _chat

import agentgym_eval as ag
from agentgym_eval.message import Message
from agentgym_eval.models import clients, retries
from agentgym_eval.models.server_faults import fault_in_growth, fault_in_reply, may_spoil
from agentgym_eval.trial import Request

EMPTY = Raw({"error": {"message": "Pay up.", "code": "insufficient_quota"}}, 429)
CALL = f"<tool_call>\n{json.dumps(RENEW)}\n</tool_call>"


def run_of(agent, suite=LIBRARY, **options):
    return ag.evaluate(suite, agent, **{"user": None, "trials": 40, "ledger": None} | options)


@pytest.mark.parametrize("role", ["agent", "user"])
@pytest.mark.parametrize("status", [400, 401, 404, 429])
def test_one_request_finds_what_is_wrong(server, capsys, role, status):
    wrong = EMPTY if status == 429 else Raw({"error": {"message": "No."}}, status)
    run = run_of(**{"agent": "reference", role: server.model("wrong", wrong)})
    assert (len(server.requests["wrong"]), run.scored, run.missing) == (1, 0, 24)
    assert f"Stopped: the {role} model wrong@" in capsys.readouterr().err


@pytest.fixture
def nowhere(monkeypatch):
    """The URL of a port that refuses connections. Retries do not wait."""
    monkeypatch.setattr(retries, "_jitter", lambda tries: 0)
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


@pytest.mark.parametrize("api", ["chat", "messages"])
@pytest.mark.parametrize("wrong", ["port", "name", "tls"])
def test_a_wrong_address_stops_the_run(server, nowhere, monkeypatch, capsys, api, wrong):
    def no_such_name(*arguments, **options):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", no_such_name)
    urls = {"port": nowhere, "name": "http://localhost", "tls": server.url.replace("http", "https")}
    run = run_of(ag.Model("bot", api=api, base_url=urls[wrong]), concurrency=1)
    assert (run.outages, run.missing, len(run.trials[0].requests)) == (1, 39, 3)
    assert "check its URL" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("first", "refused"),
    [(RENEW, range(1, 6)), (Raw({}, 503), range(1, 5)), (RENEW, range(2))],
)
def test_a_server_that_is_briefly_down_is_retried(server, nowhere, monkeypatch, first, refused):
    post, serial = clients.post, itertools.count()

    async def sometimes_refused(endpoint, *rest):
        if next(serial) in refused:
            endpoint = endpoint._replace(url=nowhere)
        return await post(endpoint, *rest)

    monkeypatch.setattr(clients, "post", sometimes_refused)
    run = run_of(server.model("bot", first, ANSWER), trials=1)
    assert (run.scored, len(run.trials[0].requests)) == (1, len(refused) + 2)


def test_outside_a_run_every_attempt_is_made(nowhere):
    attempts = []
    asking = ag.Model(f"bot@{nowhere}").complete(
        [Message("user", "Hi")], [], "user", attempts.append
    )
    with pytest.raises(ag.Unscored):
        asyncio.run(asking)
    assert len(attempts) == 6


def test_workers_stop_too(server, capsys):
    run = run_of(server.model("wrong", EMPTY), workers=2, concurrency=2)
    assert len(server.requests["wrong"]) <= 2
    assert run.missing >= 36
    assert "Pay up." in capsys.readouterr().err


def test_after_the_first_reply_the_rest_go_together(server):
    together = threading.Barrier(3, timeout=20)

    def meet(request):
        together.wait()
        return "Bye"

    agent = server.model("bot", "Bye", meet)
    assert run_of(agent, trials=4).scored == 4


def test_an_account_that_runs_dry_stops_the_run_but_one_refused_request_does_not(server):
    assert run_of(server.model("a", "Bye", EMPTY), concurrency=1).missing == 38
    for status in [400, 403]:
        agent = server.model("b", "Bye", Raw({"error": {"message": "Flagged."}}, status), "Bye")
        assert run_of(agent, trials=4, concurrency=1).scored == 3


@pytest.mark.parametrize(
    ("error", "missing"),
    [
        ("Your team 1 has either used all available credits or reached its spending limit.", 2),
        ("Your newly created team doesn't have any credits or licenses yet.", 2),
        ("You have run out of credits or need a Grok subscription.", 2),
        ({"code": 403, "message": "Key limit exceeded (total limit)"}, 2),
        ({"message": "It requires moderation", "flagged_input": "I've run out of credits"}, 0),
    ],
)
def test_a_403_stops_the_run_if_it_says_that_the_account_is_empty(server, error, missing):
    refusal = Raw({"code": "permission-denied", "error": error}, 403)
    run = run_of(server.model("a", "Bye", refusal, "Bye"), trials=4, concurrency=1)
    assert run.missing == missing


LOOK_UP = {"name": "list_all_product_types", "arguments": {}}


def counting(count, line=LOOK_UP):
    """A model that repeats a line, on a server that counts with `count`."""

    def reply(request):
        body = _chat(line)
        body["usage"] = {"prompt_tokens": count(request), "completion_tokens": 10}
        return Raw(body)

    return reply


def size(*parts):
    return len(json.dumps(parts))


def whole(request):
    return size(request["messages"], request["tools"]) // 4


@pytest.mark.parametrize(
    ("count", "cure"),
    [
        (lambda request: 1024, "OLLAMA_CONTEXT_LENGTH"),
        (lambda request: min(whole(request), 4096), "OLLAMA_CONTEXT_LENGTH"),
        (whole, None),
        (lambda request: whole(request) * 2 // 3, None),  # a far thriftier tokenizer
        (lambda request: size(request["messages"][-1]) // 4, None),  # only what was not cached
        (lambda request: 0, None),
        (lambda request: 100, None),
        (lambda request: 5000, None),
    ],
)
def test_token_counts_give_away_a_spoilt_prompt(server, capsys, count, cure):
    agent = server.model("bot", counting(count))
    options = {"user": "scripted", "trials": 2, "concurrency": 1, "budgets": {"max_steps": 16}}
    run = run_of(agent, "retail", tasks=["retail-001"], **options)
    if cure:
        assert (run.scored, run.missing) == (0, 1)
        assert cure in capsys.readouterr().err
        assert run.trials[0].outage == (len(run.trials[0].requests) == 1), "no second try"
    else:
        assert run.scored == 2


@pytest.mark.parametrize("suite", ["retail", "airline", "telecom"])
def test_a_first_prompt_that_is_too_short_to_hold_the_tools_stops_the_run(server, capsys, suite):
    def outages(count):
        agent = server.model("bot", counting(count, ""))
        return run_of(agent, suite, user="scripted", trials=1, tasks=[f"{suite}-001"]).outages

    assert outages(lambda request: size(request["messages"]) // 4) == 1
    assert "--enable-auto-tool-choice" in capsys.readouterr().err
    assert outages(lambda request: whole(request) * 2 // 3) == 0


@pytest.mark.parametrize(
    ("reply", "result", "tokens", "is_cut"),
    [
        (Message("assistant", "Hm"), "Shipped", 3700, True),
        (Message("assistant", "Hm"), "Shipped", 3950, False),
        (Message("assistant", "<think>Hm</think>Yes"), "Shipped", 3700, False),
        (Message("assistant", "Hm", extra='{"reasoning": "Hm"}'), "Shipped", 3700, False),
        (Message("assistant", "Hm"), "Shipped " * 2000, 3700, False),
    ],
)
def test_a_count_may_fall_for_dropped_reasoning_or_caching(reply, result, tokens, is_cut):
    history = [Message("user", "Hi"), reply, Message("user", result)]
    counts = [Request("agent", "m", "", count, 500) for count in [3000, 3900, tokens]]
    assert bool(fault_in_growth(history, counts)) == is_cut


def test_a_call_that_comes_back_as_text_stops_the_run_and_earns_no_second_try(server, capsys):
    run = run_of(server.model("bot", CALL), concurrency=1)
    assert (run.undecided, run.missing) == (1, 39)
    assert "--tool-call-parser" in capsys.readouterr().err


def test_nothing_that_a_spoiling_server_said_is_replayed(server):
    options = {"trials": 3, "concurrency": 1, "cache": True}
    other = server.model("other", "Bye")
    run_of(other, **options)
    spoilt = run_of(server.model("bot", "I have no tools.", CALL), **options)
    assert (spoilt.failed, spoilt.undecided) == (1, 1)

    mended = server.model("bot", *[RENEW, ANSWER] * 3)
    for replayed in [0, 3]:
        run = run_of(mended, **options)
        assert (run.passed, run.cached["trials"]) == (3, replayed)
    assert run_of(other, **options).cached["trials"] == 3


def test_nor_is_what_it_says_to_a_trial_that_was_still_open(server):
    agent = server.model("bot", CALL, "I have no tools.")
    assert run_of(agent, trials=3, cache=True).failed == 2
    assert run_of(agent, trials=3, cache=True).cached["trials"] == 0


def test_vendors_are_not_checked(server, monkeypatch):
    vendors = [
        "openai",
        "anthropic",
        "gemini",
        "azure",
        "deepseek",
        "mistral",
        "xai",
        "bedrock",
        "vertex",
    ]
    hosted = [f"{vendor}/m" for vendor in vendors]
    hosted += ["m@https://api.x.ai/v1", "m@https://own.openai.azure.com/openai/deployments/m"]
    checked = ["ollama/m", "openrouter/a/m", "m@http://localhost/v1", "m@https://x.ai.test/v1"]
    assert [name for name in hosted + checked if may_spoil(ag.Model(name))] == checked

    monkeypatch.setenv("XAI_API_KEY", "not-a-real-key")
    monkeypatch.setenv("XAI_BASE_URL", server.url)
    server.model("bot", CALL)
    assert run_of("xai/bot", trials=2).failed == 2


def test_a_model_that_fails_without_ever_calling_a_tool_is_pointed_out(server):
    assert "called no tool" in str(run_of(server.model("bot", "I cannot."), trials=2))
    assert not run_of(server.model("bot", RENEW, "I cannot."), trials=2, concurrency=1).warnings


def test_on_a_server_that_has_returned_a_call_such_text_is_the_models_own(server):
    assert run_of(server.model("bot", RENEW, ANSWER, CALL), trials=3, concurrency=1).failed == 2


@pytest.mark.parametrize(
    ("text", "is_call"),
    [
        (CALL + CALL, True),
        ('[TOOL_CALLS][{"name": "renew", "arguments": {}}]', True),
        ("[TOOL_CALLS]renew[ARGS]{}", True),
        ("<tool_call><function=renew></function></tool_call>", True),
        ('<|python_tag|>{"name": "renew", "parameters": {}}', True),
        ('<tool_call>{"name": "renew", }</tool_call>', False),
        ('<tool_call>{"name": "invented"}</tool_call>', False),
        ("I will call renew.", False),
    ],
)
def test_only_a_well_formed_call_of_an_offered_tool_blames_the_server(text, is_call):
    tools = [{"function": {"name": "renew"}}]
    assert bool(fault_in_reply(Message("assistant", text), tools)) == is_call
