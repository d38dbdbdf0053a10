"""Opt in with `pytest -m local_model`; docs/contributing.md says how to start the server."""

import os

import pytest

import agentgym_eval as ag

pytestmark = pytest.mark.local_model

DOMAIN = '''
import agentgym_eval as ag

policy = "You are a support agent. Use get_order to look up the order, then answer."
shop = ag.Domain("shop", policy=policy)

@shop.tool
def get_order(db, order_id: str) -> str:
    """Get the status of an order."""
    return f"Order {order_id} has shipped."
'''
TASK = """
id: where
domain: shop.py:shop
user: "Ask exactly this: What is the status of order A17?"
graders: {outcome: [says: shipped]}
budgets: {max_steps: 3}
"""


def local(api, **settings):
    root = os.environ["AGENTGYM_LOCAL_MODEL"]
    limit = {"max_output_tokens" if api == "responses" else "max_tokens": 48}
    return ag.Model(
        "local",
        api=api,
        base_url=root if api == "messages" else f"{root}/v1",
        temperature=0,
        **limit | settings,
    )


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_a_real_server_plays_agent_and_user(tmp_path, one_trial, api):
    (tmp_path / "shop.py").write_text(DOMAIN)
    (tmp_path / "task.yaml").write_text(TASK)

    both = one_trial(local(api), tmp_path / "task.yaml", user=local(api))
    assert both.outcome != "unscored", both.reason
    assert {request.role for request in both.requests} == {"agent", "user"}
    assert all(
        request.input_tokens and request.output_tokens and not request.error
        for request in both.requests
    )

    # A small model is an unreliable customer, so the tool's round trip gets a fixed opening.
    alone = one_trial(
        local(api),
        tmp_path / "task.yaml",
        user=lambda turn: "What is the status of order A17? ###STOP###",
    )
    assert [action.result.text for action in alone.actions] == ["Order A17 has shipped."]
    assert alone.outcome == "passed", alone.said


def test_a_real_server_gives_a_well_formed_verdict(tmp_path, one_trial):
    (tmp_path / "shop.py").write_text(DOMAIN)
    (tmp_path / "task.yaml").write_text(
        TASK.replace("[says: shipped]", "[says: shipped], judge: [rubric: Is polite]")
    )
    trial = one_trial(
        lambda chat: "It has shipped, thank you!",
        tmp_path / "task.yaml",
        judge=local("chat", max_tokens=400),
    )
    assert trial.scores[-1].reason.split(":")[0] in ("pass", "fail", "unable_to_determine")
    assert "well-formed" not in trial.scores[-1].reason
