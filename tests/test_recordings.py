import json
from pathlib import Path

import pytest
from helpers import edit
from model_server import Raw

import agentgym_eval as ag
from agentgym_eval.domain import recording

DOMAIN = '''
import json, urllib.request
import agentgym_eval as ag

shipping = ag.Domain("shipping")

def post(**body):
    with urllib.request.urlopen("URL", json.dumps(body).encode()) as reply:
        return json.load(reply)

@shipping.tool(recorded=True, writes=False, varies="at")
def track(parcel: str, weight: float = 1) -> dict:
    """Ask the carrier."""
    if parcel == "none":
        raise ag.ToolError("no such parcel")
    return post(model="carrier", parcel=parcel)

@shipping.tool(recorded=True)
def book(parcel: str) -> dict:
    """Book a collection."""
    return post(model="booking")
'''
TASK = """
id: where
domain: domain.py:shipping
user: Where is P1?
reference: [{name: track, arguments: {parcel: P1}}]
graders: {trajectory: [must_call: track]}
"""
FILE = Path("shipping/recordings/track.json")


@pytest.fixture
def shipping(server):
    Path("shipping").mkdir()
    Path("shipping/domain.py").write_text(DOMAIN.replace("URL", server.url))
    Path("shipping/tasks.yaml").write_text(TASK)
    server.model("carrier", Raw({"status": "in transit", "at": 1, "stops": [{"city": "Oslo"}]}))
    server.model("booking", Raw({"booked": True}))
    return "shipping"


def making(*calls):
    async def agent(chat):
        for call in calls:
            await chat.call(*call)

    return agent


def test_a_changed_service_is_caught_live_while_recorded_runs_stay_the_same(
    shipping, server, agentgym, one_trial
):
    agentgym("record", shipping)
    recorded, before = FILE.read_text(), one_trial("reference", shipping)
    server.model("carrier", Raw({"status": "in transit", "at": 2, "stops": [{"city": "Oslo"}]}))
    assert "1 same" in agentgym("audit", shipping, "--live").output

    server.model("carrier", Raw({"state": "in transit", "at": 3, "stops": [{"city": "Bergen"}]}))
    output = agentgym("audit", shipping, "--live", status=1).output
    assert 'result.status: recorded "in transit", now absent' in output
    assert 'result.stops[0].city: recorded "Oslo", now "Bergen"' in output
    agentgym("audit", shipping)
    after = one_trial("reference", shipping)
    assert after.passed and after.messages == before.messages and FILE.read_text() == recorded
    assert len(server.requests["carrier"]) == 3

    server.model("carrier", Raw(b"<html>down for repairs"))
    (check,) = json.loads(agentgym("audit", shipping, "--live", "--json", status=3).stdout)["live"]
    assert check["status"] == "unreachable"


def test_a_call_with_no_recording_is_unscored_and_goes_nowhere(
    shipping, server, agentgym, one_trial
):
    assert "agentgym record" in agentgym("run", shipping, "--agent", "reference", status=2).output
    assert not server.requests
    agentgym("record", shipping)
    assert one_trial(making(("track", {"weight": 1.0, "parcel": "P1"})), shipping).passed
    trial = one_trial(making(("track", {"parcel": "P2"})), shipping)
    assert trial.passed is None and "has no recording" in trial.reason
    assert len(server.requests["carrier"]) == 1


def test_a_write_is_recorded_only_when_asked_and_never_checked_live(
    shipping, server, agentgym, one_trial
):
    agent = making(("track", {"parcel": "none"}), ("book", {"parcel": "P1"}))
    with recording():
        assert "--writes" in one_trial(agent, shipping).reason
    assert not server.requests["booking"]
    version = ag.load_suite(shipping).version
    with recording(writes=True):
        one_trial(agent, shipping)
    assert ag.load_suite(shipping).version != version
    results = [action.result.text for action in one_trial(agent, shipping).actions]
    assert results == ["Error: no such parcel", '{"booked":true}']
    assert "2 same, 1 skipped" in agentgym("audit", shipping, "--live").output
    assert len(server.requests["booking"]) == 1


def test_keys_stay_out_of_a_recording(shipping, server, agentgym, monkeypatch):
    monkeypatch.setenv("CARRIER_TOKEN", "one-0123456789abcdef")
    reply = {
        "echo": "sent one-0123456789abcdef and Bearer two0123456789abcdef",
        "auth": {"accessToken": "three3"},
        "label": "https://example.com/l?id=7&api_key=four4",
        "body": '{"password": "five5"}',
        "next_page_token": "kept",
    }
    server.model("carrier", Raw(reply))
    agentgym("record", shipping)
    text = FILE.read_text()
    assert [
        word for word in ["one-0", "two0", "three3", "four4", "five5", "kept"] if word in text
    ] == ["kept"]
    agentgym("audit", shipping, "--live")


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ('"format": 1', '"format": 2', "newer agentgym-eval"),
        ('"result"', '"reslt"', "did you mean 'result'"),
        ('"calls": [', '"calls": [{"arguments": {"parcel": "P1"}, "error": "x"},', "another reply"),
        ('"calls": [', '"calls": [{},', "either 'result' or 'error'"),
    ],
)
def test_a_wrong_recording_is_refused_by_name(shipping, agentgym, old, new, problem):
    agentgym("record", shipping)
    edit(FILE, old, new)
    output = agentgym("run", shipping, "--agent", "reference", status=2).output
    assert "track.json" in output and problem in output


def test_a_tasks_recorded_results_follow_its_writes(desk, one_trial, agentgym):
    look, pay = ("get_order", {"order_id": "Z"}), ("refund", {"order_id": "Z", "amount": 5})
    (desk / "tasks.yaml").write_text("""
id: replayed
user: Refund Z.
advisory_rules: true
recorded:
  - {name: get_order, arguments: {order_id: Z}, error: busy}
  - {name: get_order, arguments: {order_id: Z}, result: returned}
  - {name: refund, arguments: {order_id: Z, amount: 5.0}, result: paid}
  - {name: get_order, arguments: {order_id: Z}, result: refunded}
  - {name: email_receipt, result: sent}
reference: [{name: refund, arguments: {order_id: Z, amount: 5}}]
graders: {outcome: [matches_reference]}
""")
    trial = one_trial(making(look, look, look, pay, look), desk)
    assert [a.result.text for a in trial.actions] == [
        "Error: busy",
        "returned",
        "returned",
        "paid",
        "refunded",
    ]
    assert trial.passed and [s.value for s in trial.scores if s.name == "own_account"] == [None]
    assert one_trial(making(pay, pay), desk).passed is False
    assert one_trial(making(pay, ("email_receipt", {"order_id": "any"})), desk).passed is False
    assert "`recorded` list" in one_trial(making(("get_order", {"order_id": "A1001"})), desk).reason
    agentgym("run", desk, "--agent", "reference")
    assert "1 passed" in agentgym("regrade").output
