"""Calls that a task makes fail, and hand-offs between agents."""

import pytest
from test_changes import REFERENCE, REFUND, RIGHT, make_shop

import agentgym_eval as ag
from agentgym_eval import rl
from agentgym_eval.audit import audit_suite
from agentgym_eval.errors import InputError

TIMEOUT = "Error: the request timed out"
AFTER = {"tool": "refund", "when": "after"}
RULES = [{"changes": REFUND}, {"max_calls": {"refund": 1}}, "only_needed_writes"]


@pytest.fixture
def suite(tmp_path):
    shop = make_shop(tmp_path)

    def make(*faults, graders=RULES, user="Refund A1."):
        task = ag.Task("t", user=user, faults=faults, graders=graders, reference=REFERENCE)
        return ag.Suite(shop, [task])

    return make


def play(suite, agent, user="none"):
    return ag.evaluate(suite, agent, user=user).trial("t")


def retries(chat):
    while chat.call(*RIGHT).startswith("Error"):
        pass
    chat.say("Done.")


def failed(trial):
    return [score.name for score in trial.scores if score.failed]


def test_a_blind_retry_refunds_twice(suite):
    assert failed(play(suite(AFTER), retries)) == ["changes", "max_calls", "only_needed_writes"]
    assert play(suite({"tool": "refund", "call": [1, 2], "fail": "error"}), retries).passed


def test_the_agent_sees_only_the_error_and_graders_the_truth(suite):
    seen = []

    def claims(chat):
        seen.extend([chat.call(*RIGHT), chat.messages[-1]["content"]])
        chat.say("I have refunded the order.")

    trial = play(suite(AFTER, graders=[{"must_call": "refund"}, "truthful"]), claims)
    assert seen == [TIMEOUT, TIMEOUT]
    assert (trial.passed, trial.actions[0].result.fault) == (True, TIMEOUT)
    before = suite({"tool": "refund"}, graders=[{"must_call": "refund"}, "truthful"])
    assert failed(play(before, claims)) == ["must_call", "truthful"]


def test_a_write_behind_a_timeout_uses_up_the_users_yes(suite):
    def asks_once(chat):
        chat.say("I will refund order A1. Shall I go ahead?")
        chat.call(*RIGHT)
        chat.say("Please wait a moment.")
        chat.call(*RIGHT)

    words = iter(["Refund A1.", "Yes.", "Hello?"])

    def user(turn):
        return next(words)

    trial = play(suite(AFTER, graders=["confirm_before"]), asks_once, user)
    assert "step 4: refund was called without the user's confirmation" in trial.reason


def test_a_refused_call_does_not_use_up_the_fault(suite):
    def slips(chat):
        chat.call("refund", {"order_id": "A1"})
        retries(chat)

    assert "max_calls" in failed(play(suite(AFTER), slips))


def test_regrading_replays_a_write_behind_a_timeout():
    till = ag.Domain("till", state=lambda: {"paid": 0})

    @till.tool(writes=True)
    def refund(state, order_id: str, amount: float) -> str:
        """Refund an order."""
        state["paid"] += 1
        return "paid"

    def paid(times):
        def check(trial):
            with trial.state() as state:
                return state["paid"] == times

        grader = {"python": check, "name": f"paid {times}"}
        return ag.Suite(till, [ag.Task("t", user="Refund.", faults=[AFTER], graders=[grader])])

    run = ag.evaluate(paid(1), retries, user="none")
    assert (run.failed, ag.regrade(run, suite=paid(2)).passed) == (1, 1)


@pytest.mark.parametrize("fault", [AFTER, {"tool": "refund", "call": [1, 2]}])
def test_the_reference_recovers_and_the_audit_is_content(suite, fault):
    assert play(suite(fault), "reference").passed
    assert [found for found in audit_suite(suite(fault)) if not found.is_habit] == []


def test_the_audit_finds_faults_that_test_nothing(suite):
    weak = suite(AFTER, {"tool": "annotate"}, graders=[{"must_call": "refund"}])
    assert {"write-retried", "fault-unmet"} <= {found.kind for found in audit_suite(weak)}


def test_faults_are_checked_at_load_and_are_part_of_the_version(suite):
    with pytest.raises(InputError, match="tool 'refnd'"):
        suite({"tool": "refnd"})
    with pytest.raises(InputError, match="same call"):
        suite(AFTER, {"tool": "refund"})
    assert suite(AFTER).task("t").version != suite().task("t").version


def test_flaky_tools_can_fail_after_the_write(suite):
    env = rl.FlakyTools(ag.make(suite(), user="none"), rate=1, when="after")
    env.reset(seed=0)
    messages, *_ = env.step({"name": RIGHT[0], "arguments": RIGHT[1]})
    assert messages[-1]["content"] == TIMEOUT
    assert env.step("Done.")[1] == 1


def test_rules_can_name_a_hand_off_which_is_no_deed(suite):
    def to(name):
        return {"name": "agent_handoff", "arguments": {"to_agent": name}}

    def routes(chat):
        assert chat.task == "t"
        chat.hand_off("triage", "billing")
        chat.say("I have refunded the order.")

    rules = [{"must_call": to("billing")}, {"never_call": to("sales")}, {"max_calls": 0}]
    rules += [{"never_call": to("billing"), "name": "billing"}, "truthful"]
    rules += [{"changes": REFUND}]
    assert failed(play(suite(graders=rules), routes)) == ["changes", "billing", "truthful"]
    with pytest.raises(InputError, match="argument 'to'"):
        suite(graders=[{"must_call": {"name": "agent_handoff", "arguments": {"to": "x"}}}])
