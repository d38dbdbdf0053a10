"""A run stops at once on a wrong key, model or setting, and on a server that spoils prompts."""

import json
import threading

import pytest
from helpers import ANSWER, LIBRARY, RENEW
from model_server import Raw, _chat

import agentgym_eval as ag
from agentgym_eval.message import Message
from agentgym_eval.models.server_faults import fault_in_growth, fault_in_reply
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
