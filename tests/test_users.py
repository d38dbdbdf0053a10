import json

import pytest
from helpers import ANSWER, LIBRARY, RENEW, edit, good_agent

import agentgym_eval as ag


def test_the_scripted_user_answers_confirms_and_ends():
    env = ag.make(LIBRARY)
    env.reset()
    assert "40112" in env.step("Could I have your card number?")[0][-1]["content"]
    assert env.step("I will renew Atlas. Shall I go ahead?")[0][-1]["content"].startswith("Yes")
    assert env.step("Done. Is there anything else?")[2]


def test_a_script_is_followed_to_its_end(library):
    edit(library / "renew.yaml", "facts:", "script: [One, Two], facts:")
    env = ag.make(library)
    assert [env.reset()[0][-1]["content"], env.step("Hm")[0][-1]["content"], env.step("Hm?")[2]] == ["One", "Two", True]


def test_a_model_user_sees_its_brief_and_its_own_calls_and_nothing_of_the_agents(server, one_trial):
    user = server.model("customer", {"name": "read_receipt", "arguments": {}}, "Renew please", "###STOP###")
    seen = []

    async def agent(chat):
        await good_agent(chat)
        seen.append(json.dumps(chat.messages))

    assert one_trial(agent, user=user).outcome == "passed"
    last = server.requests["customer"][-1]
    assert [m["role"] for m in last["messages"]] == ["system", "user", "assistant", "tool", "assistant", "user"]
    assert "Keep the atlas" in last["messages"][0]["content"]
    assert [tool["function"]["name"] for tool in last["tools"]] == ["read_receipt"]
    assert "loan_id" not in json.dumps(last)
    assert "receipt" not in seen[0]


def test_words_beside_the_end_marker_give_the_agent_one_last_turn(server):
    env = ag.make(LIBRARY, user=server.model("customer", "Renew please", "Yes, do it. ###STOP###"))
    env.reset()
    messages, _, terminated, *_ = env.step("Shall I?")
    assert (messages[-1]["content"], terminated) == ("Yes, do it.", False)
    env.step(RENEW)
    assert env.step(ANSWER)[1:3] == (1.0, True)
    assert len(server.requests["customer"]) == 2


def test_an_end_marker_inside_reasoning_ends_nothing(server):
    env = ag.make(LIBRARY, user=server.model("customer", "Hi", "<think>###STOP### maybe</think>Go on"))
    env.reset()
    assert env.step("Yes?")[0][-1]["content"] == "Go on"
    assert not env.step("Yes?")[2]


@pytest.mark.parametrize("line", ["", "###STOP###", {"name": "read_receipt", "arguments": {}}])
def test_a_user_that_never_speaks_leaves_the_trial_unscored(server, one_trial, line):
    trial = one_trial(good_agent, user=server.model("customer", line))
    assert (trial.outcome, trial.stop) == ("unscored", "user_fault")
    assert "the user" in trial.error


def test_a_vendors_agent_gets_that_vendors_pinned_user(server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key-of-anthropic-1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.root)
    server.model("claude-haiku-5-5", "Cancel my order", "###STOP###")
    server.model("bot", "No.")
    run = ag.evaluate("retail", "anthropic/bot", tasks=["retail-001"])
    assert (run.plan["user"]["name"], run.scored) == ("anthropic/claude-haiku-5-5", 1)


def test_any_other_agent_needs_its_user_named(library):
    with pytest.raises(ag.InputError, match="name the user"):
        ag.evaluate("retail", good_agent)
    edit(library / "suite.yaml", "domain:", "user: scripted\ndomain:")
    assert ag.evaluate(library, good_agent).passed == 1
