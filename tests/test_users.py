import json

import pytest
from helpers import ANSWER, LIBRARY, RENEW, ROOT, edit, good_agent
from model_server import Raw

import agentgym_eval as ag
from agentgym_eval._util.files import fingerprint
from agentgym_eval.users import read_personas, read_prompt


def test_the_scripted_user_answers_confirms_and_ends():
    env = ag.make(LIBRARY)
    env.reset()
    assert "40112" in env.step("Could I have your card number?")[0][-1]["content"]
    assert env.step("I will renew Atlas. Shall I go ahead?")[0][-1]["content"].startswith("Yes")
    assert env.step("Done. Is there anything else?")[2]


def test_a_script_is_followed_to_its_end(library):
    edit(library / "renew.yaml", "facts:", "script: [One, Two], facts:")
    env = ag.make(library)
    assert [
        env.reset()[0][-1]["content"],
        env.step("Hm")[0][-1]["content"],
        env.step("Hm?")[2],
    ] == ["One", "Two", True]


def test_a_model_user_sees_its_brief_and_its_own_calls_and_nothing_of_the_agents(server, one_trial):
    user = server.model(
        "customer", {"name": "read_receipt", "arguments": {}}, "Renew please", "###STOP###"
    )
    seen = []

    async def agent(chat):
        await good_agent(chat)
        seen.append(json.dumps(chat.messages))

    assert one_trial(agent, user=user).outcome == "passed"
    last = server.requests["customer"][-1]
    assert [m["role"] for m in last["messages"]] == [
        "system",
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
    ]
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
    env = ag.make(
        LIBRARY, user=server.model("customer", "Hi", "<think>###STOP### maybe</think>Go on")
    )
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
    server.model(
        "claude-haiku-5-5", ag.load_suite("retail").tasks[0].scenario.requests[0].ask, "###STOP###"
    )
    server.model("bot", "No.")
    run = ag.evaluate("retail", "anthropic/bot", tasks=["retail-001"])
    assert (run.spec.user.name, run.scored) == ("anthropic/claude-haiku-5-5", 1)


def test_any_other_agent_needs_its_user_named(library):
    with pytest.raises(ag.InputError, match="name the user"):
        ag.evaluate("retail", good_agent)
    edit(library / "suite.yaml", "domain:", "user: scripted\ndomain:")
    assert ag.evaluate(library, good_agent).passed == 1


def statuses(trial):
    return trial.outcome, trial.user.rejected


def test_a_bad_turn_is_regenerated_with_the_reason_and_never_delivered(server, one_trial):
    user = server.model("customer", "Renew loan 99887766", "Renew please", "###STOP###")
    trial = one_trial(good_agent, user=user)
    assert statuses(trial) == ("passed", ("invented",))
    assert "99887766" not in str(trial.messages)
    prompts = [request["messages"][0]["content"] for request in server.requests["customer"]]
    assert ["99887766" in prompt for prompt in prompts] == [False, True, False]


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("My order is #W0001234.", "invented"),
        ("What you tell the agent only when you are asked: card", "leak"),
        ("Thought: I should answer now.", "leak"),
        ("How can I help you today?", "role"),
        ("Thanks! ###STOP###", "left_early"),
    ],
)
def test_a_user_that_stays_wrong_is_a_simulator_fault(server, one_trial, library, line, kind):
    edit(
        library / "renew.yaml",
        "goal: Keep the atlas two more weeks",
        "requests: [Renew the atlas, Order a globe]",
    )
    trial = one_trial(good_agent, library, user=server.model("customer", "Renew my atlas", line))
    assert (*statuses(trial), trial.stop) == ("unscored", (kind,) * 3, "user_fault")


def test_the_report_gives_the_guards_rates_and_counts_endings_with_words(server, agentgym):
    user = server.model("customer", "My zip is 90210", "Renew please", "Yes, do it. ###STOP###")
    command = ["run", LIBRARY, "--agent", server.model("bot", "Shall I?"), "--user", user]
    assert "1 invented" in agentgym(*command).output
    figures = json.loads(agentgym("report", "--json").stdout)["simulator"]
    assert figures == figures | {
        "turns": 3,
        "rejected": {"invented": 1},
        "faults": 0,
        "left_speaking": 1,
    }


def test_the_agents_marker_and_reasoning_have_no_effect(server):
    env = ag.make(LIBRARY, user=server.model("customer", "Renew please", "Go on"))
    env.reset()
    assert not env.step("<think>secret plan</think>Hello ###STOP###")[2]
    assert "secret plan" not in json.dumps(server.requests["customer"])


def test_a_rejected_key_names_the_user(server, one_trial):
    trial = one_trial(
        good_agent, user=server.model("customer", Raw({"error": {"message": "bad key"}}, 401))
    )
    assert trial.outcome == "unscored" and "user" in trial.error


def test_the_agent_cannot_call_the_users_tool():
    env = ag.make(LIBRARY)
    env.reset()
    result = env.step({"name": "read_receipt", "arguments": {}})[0][-1]["content"]
    assert "L7" not in result and ("user" in result or "customer" in result)


def test_a_model_is_told_what_to_do_when_a_request_is_refused(server, library):
    requests = "requests: [Cancel one, {ask: Cancel two, fallbacks: Return two}]"
    edit(library / "renew.yaml", "goal: Keep the atlas two more weeks", requests)
    ag.make(library, user=server.model("customer", "Hi")).reset()
    prompt = server.requests["customer"][0]["messages"][0]["content"]
    assert "fall back on: Return two" in prompt and prompt.count("leave things as they are") == 2


def test_a_persona_changes_the_manner_and_nothing_else(server):
    for persona in ["terse", "impatient"]:
        ag.make(LIBRARY, user=server.model("customer", "Hi"), persona=persona).reset()
    first, second = (
        request["messages"][0]["content"].splitlines() for request in server.requests["customer"]
    )
    assert [a[:19] for a, b in zip(first, second, strict=True) if a != b] == ["You use as few word"]


def test_the_seed_picks_a_persona_and_the_report_splits_by_it():
    run = ag.evaluate(LIBRARY, "reference", trials=64)
    assert len(run.by_persona) == 8 and sum(row["passed"] for row in run.by_persona.values()) == 64
    assert "rambling" in str(run)


def test_the_option_beats_the_task_and_people_add_their_own(library, one_trial, tmp_path):
    (library / "personas.yaml").write_text("formal: {manner: Stiff., openers: Dear Sir.}")
    edit(library / "renew.yaml", "facts:", "persona: formal, facts:")
    assert one_trial(good_agent, library).messages[0].text.startswith("Dear Sir. Keep")
    assert one_trial(good_agent, library, persona="terse").user.persona == "terse"
    (tmp_path / "more.yaml").write_text("shy: You mumble.")
    assert one_trial(good_agent, library, persona="more.yaml").user.persona == "shy"
    edit(library / "renew.yaml", "formal", "formall")
    with pytest.raises(ag.InputError, match=r"renew.yaml:2.*did you mean 'formal'"):
        ag.load_suite(library)


def test_the_bundled_personas_are_valid_and_the_pinned_prompt_never_changes():
    assert len(read_personas(ROOT / "users" / "personas.yaml")) == 8
    assert fingerprint(read_prompt("v1")) == "787d162d05fe"


def test_the_fingerprint_follows_settings_and_prompt(server, library, one_trial):
    def version(**settings):
        trial = one_trial(
            good_agent, library, user=ag.Model(server.model("customer", "Hi"), **settings)
        )
        assert trial.requests[0].answered_by == "customer-2027"
        return trial.user.version

    versions = [version(), version(), version(temperature=0)]
    (library / "mine.md").write_text("Pay $5. $scenario")
    edit(library / "suite.yaml", "domain:", "user_prompt: mine.md\ndomain:")
    assert len({*versions, version()}) == 3
    assert server.requests["customer"][-1]["messages"][0]["content"].startswith(
        "Pay $5. Keep the atlas"
    )


def test_a_run_warns_when_the_model_changes_or_plays_both_seats(server):
    def reply(model):
        return Raw(
            {
                "model": model,
                "choices": [{"message": {"role": "assistant", "content": "Hi ###STOP###"}}],
            }
        )

    user = server.model("customer", reply("spring"), reply("autumn"))
    text = str(ag.evaluate(LIBRARY, "reference", user=user, trials=2))
    assert "changed during the run" in text and "autumn" in text and "same model" not in text
    both = server.model("both", "Hi ###STOP###")
    text = str(ag.evaluate(LIBRARY, both, user=both))
    assert "same model" in text and "changed during" not in text


def test_a_resumed_run_keeps_its_persona(server, agentgym):
    user = server.model("customer", "")
    agentgym("run", LIBRARY, "--agent", "reference", "--user", user, "--persona", "pushy", status=3)
    server.model("customer", "Renew please", "Yes", "###STOP###")
    assert list(json.loads(agentgym("resume", "--json").stdout)["by_persona"]) == ["pushy"]


def test_play_replays_piped_lines_and_shows_nothing_hidden(agentgym):
    lines = ["Your card?", "/call renew {oops", '/call renew {"loan_id": "L7", "weeks": 2}', ANSWER]
    start = agentgym("play", LIBRARY, input="", status=3).stdout
    assert "Check the card, then renew." in start and "check_card" in start
    assert not any(hidden in start for hidden in ["40112", "L7", "read_receipt"])
    part = agentgym("play", LIBRARY, "--brief", input=lines[0], status=3).stdout
    whole = agentgym("play", LIBRARY, "--brief", input="\r\n".join(lines)).stdout
    assert whole.startswith(part.partition("\nThe input ran out")[0]) and "40112" in part
    assert "That was not sent" in whole and "Result: passed" in whole
    failed = agentgym("play", LIBRARY, input="/end").stdout
    assert "Result: failed" in failed and "L7" not in failed
    assert "L7" in agentgym("play", LIBRARY, "--reveal", input="/end").stdout


def test_play_in_the_users_seat(agentgym):
    output = agentgym(
        "play", LIBRARY, "--agent", "reference", input="/call read_receipt\nRenew it\nYes\n"
    ).stdout
    assert all(
        part in output
        for part in ["40112", "receipt says L7", "agent | That is done", "Result: passed"]
    )


def test_a_review_lists_what_a_model_finds(server, agentgym):
    agentgym("run", LIBRARY, "--agent", "reference", "--trials", 3)
    judge = server.model("judge", '{"problems": ["asked for three weeks"]}', '{"problems": []}')
    output = agentgym("review", "--judge", judge, "--sample", 2).stdout
    assert "asked for three weeks" in output and "1 of 2" in output
    assert "loan_id" not in json.dumps(server.requests["judge"])


def test_the_audit_flags_a_policy_that_gives_the_agent_a_users_tool(library, agentgym):
    edit(
        library / "suite.yaml", "domain:", "policy: Ask the customer to use read_receipt.\ndomain:"
    )
    assert "policy-names-user-tool" not in {finding.kind for finding in ag.audit_suite(library)}
    edit(library / "suite.yaml", "Ask the customer to use", "First call")
    assert "policy-names-user-tool" in agentgym("audit", library, status=1).output


def test_the_reference_gets_its_yes_after_a_change_of_mind(library, one_trial):
    edit(
        library / "renew.yaml",
        "goal: Keep the atlas two more weeks",
        "requests: [{ask: One week, instead: Two weeks}]",
    )
    edit(library / "renew.yaml", "graders:", "graders:\n  trajectory: [confirm_before: true]")
    trial = one_trial("reference", library)
    assert trial.passed and "Two weeks" in str(trial.messages)
