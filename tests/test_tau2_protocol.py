"""tau2's protocol, on a made-up checkout that keeps its texts where the real one does."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from helpers import calling

import agentgym_eval as ag
from agentgym_eval.envs.retail import world
from agentgym_eval.models.sampling import Sampling

STOP = "###STOP###"
SUM = {"name": "calculate", "arguments": {"expression": "1 + 1"}}
WRONG = {"name": "get_order_details", "arguments": {"order_id": "#W0"}}
THEIR_TOOL = {
    "type": "function",
    "function": {"name": "transfer_to_human_agents", "description": "Theirs.", "parameters": {}},
}
FILES = {
    "pyproject.toml": '[project]\nname = "tau2"\nversion = "1.0.1"\n',
    "data/tau2/user_simulator/simulation_guidelines.md": "Spend $5 {wisely}.\n",
    "data/tau2/user_simulator/simulation_guidelines_tools.md": "Use your tools.\n",
    "data/tau2/domains/retail/policy.md": "No refunds over $policy.\n",
    "src/tau2/__init__.py": "",
    "src/tau2/agent/llm_agent.py": (
        'AGENT_INSTRUCTION = " Serve. ".strip()\n'
        'SYSTEM_PROMPT = "{agent_instruction} [{domain_policy}]"'
    ),
    "src/tau2/user/user_simulator.py": (
        'SYSTEM_PROMPT = "{global_user_sim_guidelines_with_persona}[{instructions}]"'
    ),
    "src/tau2/orchestrator/orchestrator.py": 'DEFAULT_FIRST_AGENT_MESSAGE = M(content="Ahoy!")',
    "src/tau2/evaluator/evaluator_nl_assertions.py": (
        'def judge():\n system_prompt = "Judge."\n'
        ' user_prompt = f"{trajectory_str}|{nl_assertions}"'
    ),
    "src/tau2/registry.py": f"""
import os
from types import SimpleNamespace as Thing
assert "OPENAI_API_KEY" not in os.environ
tools = [Thing(openai_schema={THEIR_TOOL})]
environment = Thing(get_tools=lambda: tools, user_tools=None)
registry = Thing(get_env_constructor=lambda domain: lambda: environment)
""",
}
SCENARIO = {"domain": "retail", "reason_for_call": "A lamp.\nA red one.", "known_info": None}
BRIEFING = "Instructions:\n\tDomain: retail\n\tReason for call:\n\t\tA lamp.\n\t\tA red one."
TASKS = [
    {"id": "plain", "user_scenario": {"instructions": SCENARIO}},
    {"id": "shy", "user_scenario": {"instructions": SCENARIO, "persona": "\nYou are shy.\n"}},
    {
        "id": "judged",
        "user_scenario": {"instructions": "Ask."},
        "evaluation_criteria": {"nl_assertions": ["A", "B"], "reward_basis": ["NL_ASSERTION"]},
    },
]


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("AGENTGYM_TAU2_PYTHON", raising=False)
    data = {"tasks.json": TASKS, "db.json": world.generate(customers=2, seed=0)}
    files = {f"data/tau2/domains/retail/{name}": json.dumps(data[name]) for name in data}
    for name, text in (FILES | files).items():
        path = tmp_path / "tau2-bench" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path / "tau2-bench"


@pytest.fixture
def home(root):
    return root / "data/tau2/domains/retail"


@pytest.fixture
def play(home, server):
    def run(agent=("Done.",), user=("Hi.", STOP), folder=home, **options):
        options = {"tasks": ["plain"], "judge": False, "quiet": True} | options
        server.requests.clear()
        if user != "scripted":
            user = server.model("user", *user)
        return ag.evaluate(folder, server.model("agent", *agent), user=user, **options)

    return run


def texts(request):
    return [message["content"] for message in request["messages"]]


def test_the_models_get_the_checkouts_texts_and_settings(play, server, monkeypatch):
    monkeypatch.setenv("AGENTGYM_TAU2_PYTHON", sys.executable)
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-the-checkout")
    run = play(agent=["<think>Hm.</think> Done. "], user=["I am made.up@example.com\n", STOP])
    (agent,), (_, user) = server.requests["agent"], server.requests["user"]
    opening = "I am made.up@example.com\n"  # which the guard would have turned down
    assert texts(agent) == ["Serve. [No refunds over $policy.\n]", "Ahoy!", opening]
    assert texts(user) == [
        f"Spend $5 {{wisely}}.\n[{BRIEFING}]",
        "Ahoy!",
        opening,
        "<think>Hm.</think> Done. ",
    ]
    assert (agent["tools"][0], len(agent["tools"])) == (THEIR_TOOL, 16)
    assert (agent["temperature"], user["temperature"], agent["tool_choice"]) == (0, 0, "auto")
    assert agent["seed"] == user["seed"]
    assert (run.passed, run.trials[0].user.persona) == (1, "none")
    assert "we use our own" not in str(ag.load_run(run.id).spec.protocol)


def test_tool_schemas_are_dumped_again_only_when_their_sources_change(root, home, monkeypatch):
    def protocol():
        (home / f"touched{len(list(home.iterdir()))}").touch()
        return ag.load_suite(home).tasks[0].protocol

    assert "uv sync" in protocol().differences[0]
    monkeypatch.setenv("AGENTGYM_TAU2_PYTHON", sys.executable)
    assert protocol().tools == (THEIR_TOOL,)
    assert ag.make(home, judge=False).reset()[1]["tools"][0] == THEIR_TOOL
    (root / "src/tau2/registry.py").write_text("import not_installed")
    assert protocol().tools == (THEIR_TOOL,)
    (root / "src/tau2/domains/retail").mkdir(parents=True)
    (root / "src/tau2/domains/retail/tools.py").write_text("edited = True")
    assert "No module named 'not_installed'" in protocol().differences[0]


def test_a_persona_is_the_tasks_or_the_callers(play, server):
    play(tasks=["shy"])
    assert f"[Persona:\n\n\tYou are shy.\n\n{BRIEFING}]" in texts(server.requests["user"][0])[0]
    run = play(tasks=["shy"], persona="cooperative")
    system = texts(server.requests["user"][0])[0]
    assert ("Persona:" in system, "shy" in system) == (True, False)
    assert "the personas were chosen" in run.spec.protocol.differences


def test_a_report_says_that_the_scripted_user_gives_its_scenario_away(play):
    scripted, modelled = play(tasks=["shy"], user="scripted"), play(tasks=["shy"])
    assert "private scenario aloud" in str(scripted) and "aloud" not in str(modelled)
    assert scripted.spec.versions.user != modelled.spec.versions.user


def test_words_beside_a_call_reach_nobody_and_a_marker_ends_at_once(home):
    def user(turn):
        heard.append([message.text for message in turn.history])
        return "Hi." if len(heard) == 1 else f"Yes, go ahead. {STOP}"

    heard = []
    env = ag.make(home, user=user, judge=False)
    env.reset(options={"task": "plain"})
    listing = {"name": "list_all_product_types", "arguments": {}}
    env.step(calling(listing) | {"content": "One moment."})
    messages, _, done, _, info = env.step("Shall I?")
    assert heard[1] == ["Ahoy!", "Hi.", "Shall I?"]
    assert (done, info["stop"], messages[-1]["content"]) == (True, "user_stop", "Yes, go ahead.")


def test_json_is_spaced(home):
    env = ag.make(home, judge=False)
    env.reset(options={"task": "plain"})
    customer = next(iter(json.loads((home / "db.json").read_text())["users"]))
    function = {"name": "get_user_details", "arguments": f'{{"user_id":"{customer}"}}'}
    *_, call, result = env.step({"tool_calls": [{"id": "1", "function": function}]})[0]
    assert call["tool_calls"][0]["function"]["arguments"] == f'{{"user_id": "{customer}"}}'
    assert result["content"] == json.dumps(json.loads(result["content"]))


@pytest.mark.parametrize(
    ("agent", "user", "stop", "steps"),
    [
        ([*[WRONG] * 9, "Sorry."], ["Hi.", STOP], "user_stop", 10),
        ([WRONG], ["Hi."], "agent_error", 10),
        ([SUM], ["Hi."], "max_steps", 15),
        (["More?"], ["Yes."], "max_steps", 15),
        (["Done."], [f"Bye. {STOP}"], "user_fault", 0),
        (["Done."], [WRONG], "user_fault", 0),
        (["Done."], ["Hi.", " "], "user_fault", 1),
    ],
)
def test_limits_count_both_parties(play, agent, user, stop, steps):
    (trial,) = play(agent, user, budgets={"max_steps": 30}).trials
    assert (trial.stop, trial.steps) == (stop, steps)


@pytest.mark.parametrize(
    ("results", "values"),
    [([("B", False), ("A", True)], [1, 0]), ([("A", True)], [None, None]), ([], [None, None])],
)
def test_one_request_judges_every_rubric(play, server, results, values):
    answer = [{"expectedOutcome": rubric, "metExpectation": met} for rubric, met in results]
    judge = server.model("judge", json.dumps({"results": answer}))
    (trial,) = play([SUM, "Done."], tasks=["judged"], judge=judge).trials
    (request,) = server.requests["judge"]
    said = "assistant: Ahoy!\nuser: Hi.\nassistant: None\ntool: 2.0\nassistant: Done."
    assert texts(request) == ["Judge.", f"{said}\nuser: {STOP}|['A', 'B']"]
    assert [score.value for score in trial.scores if score.required] == values


def test_without_a_checkout_the_rules_hold_and_the_run_says_what_differs(
    play, home, server, agentgym
):
    folder = shutil.copytree(home, "copy")
    play([WRONG], folder=folder)
    assert (len(server.requests["agent"]), server.requests["agent"][0]["temperature"]) == (10, 0)
    assert "the folder is in no checkout" in agentgym("report").stdout


def test_a_suite_file_changes_a_part_of_the_protocol(play, home, server):
    (home / "suite.yaml").write_text("user_prompt: v1\nprotocol: {guard: true}")
    run = play(user=["I am made.up@example.com", "Hi.", STOP])
    assert len(run.trials[0].user.rejected) == 1
    assert texts(server.requests["user"][0])[0].startswith("You are a customer")
    assert texts(server.requests["agent"][0])[1] == "Ahoy!"
    assert "suite.yaml sets its guard" in run.spec.protocol.differences
    (home / "suite.yaml").write_text("trials: 2\nprotocol: {gaurd: true}")
    with pytest.raises(ag.InputError, match=r"suite.yaml:2.*gaurd"):
        ag.load_suite(home / "suite.yaml")


def test_a_run_without_the_protocol_is_not_compared_even_after_a_regrade(
    play, home, server, agentgym
):
    (home / "suite.yaml").write_text("protocol: null")
    before = play()
    assert "temperature" not in server.requests["agent"][0]
    (home / "suite.yaml").unlink()
    after = play()
    for baseline in [before, ag.regrade(before.id)]:
        refusal = agentgym("compare", baseline.id, after.id, status=2).output
        assert "protocol (none -> tau2)" in refusal and "re-baseline" in refusal
    assert "the guard is off" in agentgym("report", after.id).stdout
    (home / "suite.yaml").write_text("protocol: {guard: true}")
    guarded = play()
    assert "the guard rejected 0" in agentgym("report").stdout
    assert "protocol (tau2, with" in agentgym("compare", after.id, guarded.id, status=2).output


def test_an_export_has_the_protocols_greeting_limits_and_endings(play, agentgym):
    def exported(*scripts):
        play(*scripts)
        Path("out.json").unlink(missing_ok=True)
        agentgym("export", "--format", "tau2", "--out", "out.json")
        results = json.loads(Path("out.json").read_text())
        assert (results["info"]["max_steps"], results["info"]["max_errors"]) == (200, 10)
        return results["simulations"][0]

    assert exported([WRONG])["termination_reason"] == "too_many_errors"
    simulation = exported(["Done."], ["Hi.", "Bye. ###TRANSFER###"])
    assert simulation["termination_reason"] == "user_stop"
    said = [message["content"] for message in simulation["messages"]]
    assert said == ["Ahoy!", "Hi.", "Done.", "Bye. ###TRANSFER###"]


def test_a_recording_is_graded_beyond_the_protocols_limits(play, home, agentgym):
    (home / "suite.yaml").write_text("protocol: {max_errors: 50}")
    played = play([*[WRONG] * 12, SUM, "Done."])
    agentgym("export", "--format", "tau2", "--out", "out.json")
    (home / "suite.yaml").write_text("budgets: {max_steps: 4}")
    agentgym("grade", "out.json", "--suite", home)
    graded = ag.load_run().trial()
    assert played.passed and (graded.outcome, len(graded.actions)) == ("passed", 13)


def test_a_root_names_its_domains_and_release_2_is_refused(root, home):
    for folder in [root, root / "data", home.parent]:
        with pytest.raises(ag.InputError, match=f"give one of {home}$"):
            ag.load_suite(folder)
    (root / "pyproject.toml").write_text('[project]\nversion = "2.0.0"')
    for folder in [root, home]:
        with pytest.raises(ag.InputError, match=r"tau2-bench 2\.0\.0.*git checkout v1\.0\.1"):
            ag.load_suite(folder)

    (root / "pyproject.toml").unlink()  # so that only the data is left
    assert ag.load_suite(home).tasks
    copy = Path(shutil.copytree(root / "data", root.parent / "copy"))
    (copy / "tau2/multilingual/en").mkdir(parents=True)
    (copy / "tau2/multilingual/en/pack.yaml").write_text("language: en")
    for folder in [copy, copy / "tau2/domains", copy / "tau2/domains" / home.name]:
        with pytest.raises(ag.InputError, match=r"data of tau2-bench 2\.0"):
            ag.load_suite(folder)


@pytest.mark.parametrize(
    ("model", "sent"),
    [
        ("qwen@http://localhost/v1", {"temperature": 0, "seed": 7}),
        ("{id: 'qwen@http://localhost/v1', temperature: null, seed: 1}", {"seed": 1}),
        ("openai/gpt-4.1", {"temperature": 0}),
        ("openai/gpt-6.2-sol", {}),
        ("{id: openai/gpt-6-luna, reasoning: {effort: none}}", {"temperature": 0}),
        ("openrouter/openai/gpt-6-luna", {"seed": 7}),
        ("azure/my-deployment", {}),
        ("mistral/mistral-large", {"temperature": 0}),
        ("anthropic/claude-haiku-4-5", {"temperature": 0}),
        ("{id: anthropic/claude-haiku-4-5, thinking: {type: enabled}}", {}),
        ("anthropic/claude-opus-4-7", {}),
        ("{id: anthropic/claude-haiku-5-5, thinking: {type: disabled}}", {}),
    ],
)
def test_a_model_is_sent_only_the_sampling_that_it_takes(model, sent):
    model = ag.Model.of(model)
    body = dict(model.settings)
    model._add_sampling(body, Sampling(0, 7))
    assert {name: body[name] for name in body.keys() & {"temperature", "seed"}} == sent


def test_bankings_refusals_do_not_end_a_conversation(tau):
    home = tau / "tau2/domains/banking_knowledge"
    env = ag.make(home, user=lambda turn: "Hi.", judge=False, tasks=["task_001"])
    env.reset()
    unlock = {"name": "unlock_discoverable_agent_tool", "arguments": {"agent_tool_name": "none"}}
    messages, _, done, _, _ = env.step(calling(*[unlock] * 11))
    assert (sum(m["role"] == "tool" and "Error" in m["content"] for m in messages), done) == (
        11,
        False,
    )
