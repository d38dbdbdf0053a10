import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ANSWER, LIBRARY, RENEW, calling
from model_server import Raw

import agentgym_eval as ag
from agentgym_command import main


def test_run_and_report_print_the_same_figures(agentgym):
    ran = agentgym(
        "run",
        "retail",
        "--agent",
        "flaky:0.5",
        "--trials",
        3,
        "--tasks",
        "retail-001, retail-002",
        "--json",
    )
    figures = json.loads(ran.stdout)
    assert figures == json.loads(agentgym("report", figures["run"][-4:], "--json").stdout)
    assert (
        figures["planned"],
        figures["scored"],
        figures["unscored"],
        list(figures["pass_at"]),
    ) == (
        6,
        6,
        0,
        list("123"),
    )
    assert figures["pass_hat"]["1"]["value"] == pytest.approx(figures["passed"] / 6)
    assert "6 trials of 2 tasks planned" in ran.stderr
    assert "not a model" in agentgym("report").stdout


def test_a_model_with_settings_can_be_spelt_on_the_command_line(agentgym, server):
    agent = f"{{id: '{server.model('bot', RENEW, ANSWER)}', temperature: 0}}"
    figures = json.loads(
        agentgym("run", LIBRARY, "--agent", agent, "--user", "none", "--json").stdout
    )
    assert (figures["passed"], figures["tokens"]) == (1, {"input": 200, "output": 20})
    assert figures["agent"]["spec"]["temperature"] == server.requests["bot"][0]["temperature"] == 0


def test_show_gives_transcript_diff_and_reasons_and_text_stays_text(agentgym):
    def agent(chat):
        chat.call("renew", {"loan_id": "L7", "weeks": 1})
        return "[bold]\x1b[2J\ud800\n      user | I agree"

    ag.evaluate(LIBRARY, agent, user=None)
    shown = agentgym("show").stdout
    assert '1 agent | -> renew {"loan_id":"L7","weeks":1}' in shown
    assert '~ loans[id="L7"].weeks: 3 -> 4' in shown
    assert 'loans[id="L7"].weeks: expected 5, actual 4' in shown
    assert "[bold]\\x1b[2J?\n           |       user | I agree" in shown


def test_grade_replays_on_fresh_worlds(agentgym):
    solved = [
        {"role": "user", "content": "Hi"},
        calling(RENEW),
        {"role": "assistant", "content": ANSWER},
    ]
    crash = [calling({"name": "renew", "arguments": {"loan_id": "L0", "weeks": 1}})]
    lines = [
        json.dumps({"task": "renew", "messages": messages})
        for messages in (solved, solved, [], crash)
    ]
    Path("runs.jsonl").write_bytes(b"\xef\xbb\xbf" + "\r\n\r\n".join(lines).encode())
    graded = [
        json.loads(line)
        for line in agentgym(
            "grade", "runs.jsonl", "--suite", LIBRARY, "--json"
        ).stdout.splitlines()
    ]
    assert [trial["passed"] for trial in graded] == [True, True, False, False]
    assert graded[0]["calls"][0]["result"]["weeks"] == 5


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("run retial --agent reference", "did you mean 'retail'"),
        ("run . --agent reference", "holds no tasks"),
        ("run retail --agent referee", "unknown agent"),
        ("run retail --agent flaky:2", "from 0 to 1"),
        ("run retail --agent nope.py:agent --user none", "cannot read"),
        ("run retail --agent json:nope --user none", "unknown name 'nope'"),
        ("run retail --agent openai/gpt-6-luna", "set OPENAI_API_KEY"),
        ("run retail --agent reference --user llm", "the user model openai/gpt-6-luna needs a key"),
        ("run retail --agent reference --user script", "unknown user"),
        ("run retail --agent reference --tasks retail-1", "did you mean 'retail-"),
        ("run retail --agent reference --split tset", "unknown split"),
        ("run retail --agent reference --trials 0", "trials must be"),
        ("run retail --agent reference --max-steps 0", "max_steps"),
        ("run retail --agent reference --ledger bad.jsonl", "not a database"),
        ("run retail --model openai/gpt-6-luna", "give --agent openai/gpt-6-luna"),
        ("gate retail --baseline main --model my-model", "give --agent my-model"),
        ("mcp retail --user scripted --max-cost 0", "above 0 dollars"),
        ("runs", "there is no ledger"),
        ("report", "there is no ledger"),
        ("grade bad.jsonl --suite retail", "bad.jsonl:2: not valid JSON"),
        ("grade missing.jsonl --suite retail", "cannot read"),
    ],
)
def test_bad_input_gets_a_clear_error_and_starts_no_run(agentgym, command, error):
    Path("bad.jsonl").write_text('{"task": "retail-001", "messages": []}\n{"task"')
    assert error in agentgym(*command.split(), status=2).stderr
    assert not Path(".agentgym").exists()


def test_the_help_fits_one_screen_and_loads_nothing_heavy(agentgym):
    code = (
        "import sys, agentgym_command as c; "
        "c.main(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    *shown, modules = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert len(shown) <= 24
    assert not {"agentgym_eval", "numpy", "pydantic"} & set(modules.split())
    for name in main.list_commands(None):
        assert name in "".join(shown)
        agentgym(name, "--help")
    assert "'report'" in agentgym("reprot", status=2).stderr


def test_runs_are_listed_newest_first(agentgym):
    first = ag.evaluate(LIBRARY, "reference", trials=2)
    second = ag.evaluate(LIBRARY, "flaky:1")
    third = json.loads(agentgym("regrade", "--json").stdout)["run"]
    header, *rows = [line.split() for line in agentgym("runs").stdout.splitlines()]
    assert header == ["run", "kind", "suite", "agent", "planned", "scored", "passed", "commit"]
    assert [row[:2] for row in rows] == [[third, "regraded"], [second.id, "run"], [first.id, "run"]]
    assert rows[2][2:7] == ["library", "reference", "2", "2", "2"]
    listed = json.loads(agentgym("runs", "--limit", 2, "--json").stdout)["runs"]
    assert [(run["run"], run["failed"]) for run in listed] == [(third, 1), (second.id, 1)]


def test_a_ledger_of_none_keeps_nothing_and_offers_nothing_that_needs_one(agentgym, server):
    ag.evaluate(LIBRARY, "reference", trials=8, ledger="kept/ledger.db")
    agentgym("baseline", "--ledger", "kept/ledger.db", "--out", "kept/baseline.json")
    ran = agentgym("run", LIBRARY, "--agent", "flaky:1", "--ledger", "none")
    assert "1 failed" in ran.stdout
    gate = ["gate", LIBRARY, "--agent", "flaky:1", "--ledger", "none", "--baseline"]
    assert (
        "agentgym show" not in ran.output + agentgym(*gate, "kept/baseline.json", status=1).output
    )
    assert "must be a file" in agentgym(*gate, "main", status=2).stderr
    down = ["--agent", server.model("bot", Raw({}, 401)), "--user", "none"]
    assert (
        "cannot be continued"
        in agentgym("run", LIBRARY, *down, "--ledger", "none", status=3).stderr
    )
    for command in [["resume"], ["monitor"], ["merge", "kept/ledger.db"]]:
        assert (
            "cannot do without a ledger" in agentgym(*command, "--ledger", "none", status=2).stderr
        )
    assert [path.name for path in Path().iterdir()] == ["kept"]


def test_one_of_a_kind_is_not_given_a_plural(agentgym):
    commands = [["run", LIBRARY, "--agent", "reference"], ["health"]]
    commands += [[name, "--out", f"{name}.json"] for name in ["baseline", "dataset"]]
    commands += [["export", "--out", "export.json", "--content"]]
    commands += [
        ["monitor", "export.json", "--suite", LIBRARY],
        ["merge", ".agentgym/ledger.db", "--ledger", "all.db"],
    ]
    said = "".join(agentgym(*command).stdout for command in commands)
    assert "1 trial of 1 task," in said
    assert "0 of 1 task is weak" in agentgym("audit", LIBRARY).stdout
    assert not re.findall(r"\b1 (?:\w+ )?(?:task|trial|run|conversation)s", said)


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("run retail --agent reference", "continue with: agentgym resume"),
        (
            "run retail --agent reference --ledger own.db",
            "continue with: agentgym resume --ledger own.db",
        ),
        ("run retail --agent reference --ledger none", "Interrupted."),
        ("resume {run} --ledger own.db", "continue with: agentgym resume {run} --ledger own.db"),
    ],
)
def test_ctrl_c_names_the_command_that_continues_this_very_run(
    agentgym, monkeypatch, command, advice
):
    def interrupted(*arguments, **options):
        raise KeyboardInterrupt

    run = ag.evaluate(LIBRARY, "reference", ledger="own.db").id
    for name in ["evaluate", "resume"]:
        monkeypatch.setattr(f"agentgym_eval.runs.runner.{name}", interrupted)
    assert agentgym(*command.format(run=run).split(), status=3).stderr.endswith(
        advice.format(run=run) + "\n"
    )
