"""Command-line agents in the coding sandbox. The real ones run with `pytest -m real_agents`."""

import json
import os
import re
import shlex
import shutil
import socket
from pathlib import Path

import pytest
from helpers import LIBRARY, ROOT
from model_server import Raw, _chat, _messages, _responses
from model_streams import encode, events_of
from toy_repository import FIX, scores, toy, write

import agentgym_eval as ag
from agentgym_eval.agents import choose_agent
from agentgym_eval.envs.coding.sandbox import backends
from agentgym_eval.tap.offline import way_out

REAL_KEY = "sk-real-0123456789abcdefghij"
TINY = 'exec python3 -I -S "$INSTALL/tiny_agent.py"'
DOWN = Raw({"error": {"message": "overloaded"}}, 503)
TOO_LONG = Raw({"error": {"code": "context_length_exceeded"}}, 400)

exhaustive = pytest.mark.exhaustive

BACKENDS = ["bubblewrap", pytest.param("podman", marks=pytest.mark.podman)]
if os.getuid() != 0:
    BACKENDS.append(pytest.param("unnested", marks=pytest.mark.coding_full))


@pytest.fixture(autouse=True)
def provider(server, monkeypatch, bubblewrap):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", REAL_KEY)


@pytest.fixture(params=BACKENDS)
def backend(request, monkeypatch, provider):
    if request.param == "podman":
        monkeypatch.setenv("AGENTGYM_SANDBOX", "podman")
    if request.param == "unnested":
        monkeypatch.setattr(backends, "_choose", lambda *_: backends.Backend("bubblewrap"))


def tiny(**fields):
    Path("tiny").mkdir(exist_ok=True)
    shutil.copy(ROOT / "tests/tiny_agent.py", "tiny")
    settings = {"install": "tiny", "command": TINY, "prices": {"m": [1000, 1000]}} | fields
    Path("tiny.yaml").write_text(json.dumps(settings))
    return "tiny.yaml"


def sh(command):
    return {"name": "sh", "arguments": {"command": command}}


def asks(**fields):
    """A command that sends a request of its own, as anything in the sandbox can."""
    code = f"import tiny_agent; tiny_agent.ask([], **{fields!r})"
    return sh(f'cd "$INSTALL"; python3 -S -c {shlex.quote(code)} 2>&1 | tail -1')


def play(agent=None, suite=None, **options):
    run = ag.evaluate(suite or toy(), agent or tiny(), ledger=None, quiet=True, **options)
    (trial,) = run.trials
    return trial


def changed(trial):
    return [change.key["path"] for change in trial.changes]


def results(trial):
    return [action.result.text for action in trial.actions]


def test_it_solves_a_task_that_is_then_exported_and_regraded(backend, server, agentgym):
    server.model("m", sh(f"{FIX}; pwd; echo state > ~/.state; echo log > .tiny.log"), "Fixed.")
    toy()
    agentgym("run", "toy.json", "--agent", tiny(ignore=[".tiny*", "calc.py"]))
    (trial,) = ag.load_run().trials
    assert trial.passed and changed(trial) == ["calc.py"]
    assert results(trial) == ["/testbed\n"] and trial.actions[0].result.ok
    assert trial.said == ["Fixed."] and trial.steps == 2
    assert trial.usage["agent"] == {"input": 200, "output": 20, "cost": pytest.approx(0.22)}
    agentgym("coding", "export", "--out", "patches.jsonl")
    assert "+    return x * 2" in json.loads(Path("patches.jsonl").read_text())["model_patch"]
    toy(hidden={"tests/test_hidden.py": "def test_three(): pass\ndef test_five(): assert 0\n"})
    assert scores(ag.regrade(ag.load_run()).trials[0])["hidden_tests"] == 0.5


def test_a_file_that_is_left_out_is_named_unless_it_is_the_agents_own_state(server, agentgym):
    server.model("m", sh("head -c 5M /dev/zero | tee .tiny.log > table.py"), "Fixed.")
    toy()
    agentgym("run", "toy.json", "--agent", tiny(ignore=[".tiny*"]), status=3)
    (trial,) = ag.load_run().trials
    assert trial.undecided and changed(trial) == ["table.py"]
    shown = agentgym("show", "--task", "toy").output
    assert "+ not_submitted" in shown and "ran without table.py (Larger than 4 MB)" in shown


def probe(listener):
    """Tries a listener and a file of ours, and lists the interfaces."""
    Path("outside.txt").write_text("a-private-marker")
    connect = f"import socket; socket.create_connection({listener.getsockname()})"
    return (
        f"python3 -c {shlex.quote(connect)} 2>&1 | tail -1; cat {Path('outside.txt').resolve()}; "
        "echo interfaces: $(tail -n +3 /proc/net/dev | cut -d: -f1) end; "
        'touch "$INSTALL/new"; env'
    )


def assert_confined(output, listener):
    assert "ConnectionRefusedError" in output and "interfaces: lo end" in output
    assert "outside.txt: No such file" in output and "Read-only file system" in output
    assert "OPENAI_BASE_URL=" in output and REAL_KEY not in output
    listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        listener.accept()


def test_the_tap_is_its_only_route_out(backend, server):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server.model("m", sh(probe(listener)), "Done.")
        play()
        # What the provider got, since a transcript would have the key redacted.
        assert_confined(server.requests["m"][-1]["messages"][-1]["content"], listener)
    assert server.headers[0]["authorization"] == f"Bearer {REAL_KEY}"


def test_the_issue_and_the_variables_stay_text(server):
    text = "--help $(touch a) `touch b` '; touch c; \" $HOME é\nEOF\n" + "long " * 40_000 + "end"
    toy()
    task = json.loads(Path("toy.json").read_text()) | {"user": text}
    Path("toy.json").write_text(json.dumps(task))
    server.model("m", sh('printf %s "$OWN"; wc -c < "$ISSUE_FILE"; cat "$POLICY_FILE"'), "Done.")
    trial = play(tiny(env={"OWN": text[:45]}), "toy.json")
    assert server.requests["m"][0]["messages"][0]["content"] == text and not trial.changes
    assert results(trial)[0].startswith(f"{text[:45]}{len(text.encode())}\nYou are a software")


@pytest.mark.parametrize(
    ("last", "budgets", "stop"),
    [
        (sh("kill -9 -1"), {}, "agent_error"),
        (sh("true"), {"max_steps": 3}, "max_steps"),
        pytest.param(sh("true"), {"max_tokens": 300}, "max_tokens", marks=exhaustive),
        pytest.param(TOO_LONG, {}, "context_overflow", marks=exhaustive),
    ],
)
def test_an_agent_that_breaks_off_fails_and_its_files_are_kept(
    backend, server, last, budgets, stop
):
    server.model("m", sh(FIX), last)
    trial = play(budgets=budgets)
    assert (trial.stop, trial.outcome, trial.credit) == (stop, "failed", 0)
    assert changed(trial) == ["calc.py"] and len(server.requests["m"]) <= 3


def test_an_agent_whose_sandbox_dies_fails(server, monkeypatch):
    started, start = [], backends.Backend.start

    def start_and_note(*arguments):
        started.append(start(*arguments))
        return started[-1]

    monkeypatch.setattr(backends.Backend, "start", start_and_note)
    server.model("m", sh(FIX), lambda request: started[-1]._process.kill() or sh("sleep 600"))
    trial = play()
    assert trial.outcome == "failed" and "the sandbox ended" in trial.reason


@exhaustive
def test_time_runs_out(server, clock):
    server.model("m", sh(FIX), clock.after(200, sh("sleep 600")))
    trial = play(budgets={"max_seconds": 100})
    assert (trial.stop, trial.outcome, changed(trial)) == ("max_seconds", "failed", ["calc.py"])


@exhaustive
def test_the_last_step_may_be_used(server):
    server.model("m", sh(FIX), "Done.")
    assert play(budgets={"max_steps": 2}).passed


@pytest.mark.parametrize("command", [TINY, pytest.param(f"({TINY}) || true", marks=exhaustive)])
def test_a_provider_that_goes_down_is_an_outage(server, command):
    server.model("m", sh("true"), DOWN)
    trial = play(tiny(command=command))
    assert trial.unscored_kind == "outage" and "overloaded" in trial.error


@pytest.mark.parametrize(
    ("last", "kind"),
    [("Done.", "undecided"), pytest.param(sh("kill $PPID"), None, marks=exhaustive)],
)
def test_it_cannot_get_another_try_by_asking_for_a_closed_model(server, last, kind):
    server.model("closed", Raw({"error": {"message": "no access"}}, 401))
    server.model("m", asks(model="closed"), last)
    trial = play()
    assert trial.unscored_kind == kind and not trial.passed


@exhaustive
def test_a_cut_stream_is_an_outage_even_if_a_retry_succeeds(server):
    cut = encode(events_of(_chat("Done.") | {"model": "m"})[:2])
    server.model("m", Raw(cut, headers={"Content-Type": "text/event-stream"}), "Done.")
    trial = play(tiny(command=f'({TINY}); {TINY} < "$ISSUE_FILE"'))
    assert trial.unscored_kind == "outage" and "broke off a stream" in trial.error


def test_its_cost_counts_against_the_cap(server):
    server.model("m", "Done.")
    run = ag.evaluate(toy(), tiny(), trials=5, max_cost=0.15, ledger=None, quiet=True)
    assert len(run.trials) == 1 and len(server.requests["m"]) == 1


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"command": "$INSTALL/missing"}, "status 127"),
        ({"command": FIX}, "must send its requests to $OPENAI_BASE_URL"),
        ({"env": {"TOOLS": '[{"type": "web_search"}]'}}, "the provider's tool 'web_search'"),
    ],
)
def test_a_command_that_never_reaches_the_model_stops_the_run(server, capsys, fields, said):
    run = ag.evaluate(toy(), tiny(**fields), trials=3, concurrency=1, ledger=None)
    assert [trial.outcome for trial in run.trials] == ["unscored"] and not server.requests
    assert said in capsys.readouterr().err.partition("Stopped: the command got no reply")[2]


def test_a_search_from_its_shell_is_refused_and_the_trial_goes_on(server):
    server.model("m", asks(model="other", web_search_options={}), sh(FIX), "Done.")
    trial = play()
    assert trial.passed and "400" in results(trial)[0] and "other" not in server.requests


@exhaustive
def test_a_trial_with_a_call_that_went_unseen_does_not_pass(server):
    server.model("m", sh(FIX), "Action: sh\nAction Input: ls")
    assert play().undecided


def user(block):
    return {"messages": [{"role": "user", "content": [block]}]}


LINK = "https://example.invalid/fix"


@pytest.mark.parametrize(
    "fields",
    [
        *(
            {"tools": [{"type": kind}]}
            for kind in [
                *("web_search_20260318", "web_fetch_20250910", "code_execution_20250825"),
                *("web_search_preview", "mcp", "code_interpreter", "file_search", "shell"),
                *("tool_search", "advisor_20260301", "one_that_is_new"),
            ]
        ),
        {"tools": [{"type": "namespace", "tools": [{"type": "file_search"}]}]},
        {"input": [{"type": "additional_tools", "tools": [{"type": "shell"}]}]},
        {"tools": {"type": "web_search"}},
        {"tools": [{"google_search": {}}]},
        {"mcp_servers": [{"name": "a"}]},
        {"prompt": {"id": "pmpt_1"}},
        {"plugins": [{"id": "web"}]},
        {"model": "gpt-4o-search-preview"},
        {"model": "openai/gpt-6-luna:online"},
        user({"type": "document", "source": {"type": "url", "url": LINK}}),
        user({"type": "image_url", "image_url": {"url": LINK}}),
        {"input": [{"role": "user", "content": [{"type": "input_file", "file_url": LINK}]}]},
    ],
)
def test_ways_out_are_found(fields):
    assert way_out(json.dumps({"model": "m"} | fields).encode())


def test_what_only_looks_like_a_way_out_is_relayed():
    data = {"type": "web_search", "url": LINK, "tools": [1]}
    tools = [{"name": "web_search", "input_schema": data}, {"type": "bash_20250124"}]
    tools += [{"type": "function", "function": {"name": "mcp", "parameters": data}}]
    for fields in [
        {"tools": tools, "mcp_servers": []},
        user({"type": "text", "text": LINK}),
        user({"type": "tool_use", "input": data}),
        user({"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}),
    ]:
        assert way_out(json.dumps({"model": "m"} | fields).encode()) is None
    assert way_out(b'{"tools": [{"type": "web_search"}], "tools": []}') and way_out(b"[")


def test_an_agents_file_is_read_as_windows_saves_it_and_up_to_the_limit():
    file = Path(tiny())
    Path("TINY.YAML").write_text(file.read_text() + "\n", encoding="utf-8-sig", newline="\r\n")
    assert choose_agent("TINY.YAML").version == choose_agent(file).version
    os.truncate(file, 2**30 + 1)
    with pytest.raises(ag.InputError, match="limit of 1 GiB"):
        choose_agent(file)


def test_the_version_follows_the_command_and_the_install():
    def version(**fields):
        return choose_agent(Path(tiny(**fields))).version

    versions = [version(), version(command="other"), version(env={"A": "b"})]
    write("tiny", {"__pycache__/a.pyc": "a"})
    assert version() == versions[0]
    for text in ["1", "2"]:
        write("tiny", {"node_modules/a/index.js": text})
        versions.append(version())
    assert len(set(versions)) == 5


@pytest.mark.parametrize(
    ("fields", "files", "said"),
    [
        ({"install": "nowhere"}, {}, "tiny.yaml:1: install: there is no folder"),
        ({"instal": "tiny"}, {}, "did you mean 'install'"),
        ({"env": {"A; b": "c"}}, {}, "env"),
        ({"env": {"VERSION": 1.10}}, {}, "env.VERSION: put a decimal in quotes"),
        ({"env": {"KEY": REAL_KEY}}, {}, "holds your real key"),
        ({}, {"config.toml": REAL_KEY}, "your real key"),
        ({}, {".env": "A=b"}, "credentials"),
        ({}, {"lib/agentgym_eval/a.py": ""}, "the bundled answers"),
        ({"install": "."}, {}, "the hidden tests"),
    ],
)
def test_a_wrong_file_or_install_is_refused(fields, files, said):
    write("tiny", files)
    with pytest.raises(ag.InputError, match=said):
        play(tiny(**fields))


def test_it_is_refused_where_it_cannot_play(monkeypatch):
    with pytest.raises(ag.InputError, match="only coding tasks"):
        play(suite=LIBRARY, user="scripted")
    with pytest.raises(ag.InputError, match="cannot talk to a user"):
        play(user="scripted")
    monkeypatch.setenv("AGENTGYM_SANDBOX", "none")
    assert "needs a sandbox" in play(tiny(command="true")).error


@pytest.mark.parametrize(
    "folder", ["lib/python3.11/site-packages", "lib/python3.11/site-packages/pip/_vendor", "."]
)
def test_an_install_with_a_copy_of_the_project_does_not_play(server, folder):
    write("tiny", {f"{folder}/calc.py": "fixed", f"{folder}/calc-2.dist-info/RECORD": ""})
    trial = play()
    assert trial.undecided and "a copy of this task's project" in trial.reason
    assert not server.requests


@exhaustive
def test_a_virtual_environment_brings_its_python_without_its_packages(backend, server):
    write("base", {"bin/python": "#!/bin/sh\necho ran", "lib/python3.9/site-packages/a.py": ""})
    write("base", {"lib/python3.9/os.py": ""})
    Path("base/bin/python").chmod(0o755)
    write("tiny", {"pyvenv.cfg": "", "bin/activate": ""})
    Path("tiny/bin/python").symlink_to(Path("base/bin/python").resolve())
    server.model("m", sh("$INSTALL/bin/python; cd $INSTALL/../base; find . -name '*.py'"), "Done.")
    assert results(play()) == ["ran\n./lib/python3.9/os.py\n"]


def streamed(format, line, id):
    """A reply as Claude Code and Codex ask for it."""
    body = format(line, id) | {"id": f"reply-{id}", "model": "m"}
    if isinstance(line, dict) and line["name"] == "exec":  # it takes free text
        call = {"type": "custom_tool_call", "call_id": id, "name": "exec"}
        body["output"] = [call | {"input": line["arguments"]}]
        done = {"type": "response.output_item.done", "output_index": 0, "item": body["output"][0]}
        events = [done, {"type": "response.completed", "response": body}]
    else:
        events = events_of(body)
    return Raw(encode(events), headers={"Content-Type": "text/event-stream"})


def script_for(agent, commands):
    """The recipe's model, and its lines that run these commands with the agent's own tool."""
    if agent == "mini-swe-agent":
        commands = [*commands, "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"]
        return "gpt-6-luna", [{"name": "bash", "arguments": {"command": c}} for c in commands]
    if agent == "claude-code":
        model, format = "claude-sonnet-5", _messages
        lines = [{"name": "ToolSearch", "arguments": {"query": "select:NotebookEdit"}}]
        lines += [{"name": "Edit", "arguments": {}}]  # which it refuses
        lines += [{"name": "Bash", "arguments": {"command": c}} for c in commands]
    else:
        model, format = "gpt-6-luna", _responses
        commands = [*commands[:-1], f"command -v apply_patch && {commands[-1]}"]
        code = "text((await tools.exec_command({})).output)"
        lines = [
            {"name": "exec", "arguments": code.format(json.dumps({"cmd": c}))} for c in commands
        ]
    return model, [streamed(format, line, f"c{n}") for n, line in enumerate([*lines, "Done."])]


@pytest.mark.real_agents
@pytest.mark.parametrize("agent", ["mini-swe-agent", "claude-code", "codex"])
def test_the_manuals_recipe_solves_a_bundled_task(backend, server, monkeypatch, agent):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.root)
    monkeypatch.setenv("ANTHROPIC_API_KEY", REAL_KEY)
    page = (ROOT / "docs/reference/command-line-agents.md").read_text()
    recipe = re.search(rf'title="{agent}.yaml"\n(.*?)```', page, re.DOTALL)[1]
    installs = os.environ.get("AGENTGYM_AGENTS")
    if not installs:
        pytest.skip("needs the recipes' installs in the folder AGENTGYM_AGENTS")
    Path("agent.yaml").write_text(recipe.replace("install: ", f"install: {installs}/"))
    fix = "sed -i 's/duration.seconds,/int(duration.total_seconds()),/' src/cadence/durations.py"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        model, lines = script_for(agent, [probe(listener), f"{fix}; pytest -q | tail -1"])
        server.model(model, *lines)
        trial = play("agent.yaml", "coding", tasks=["cadence-days-vanish"], timeout=120)
        assert trial.passed, trial.reason
        assert_confined(json.dumps(server.requests[model][-1]), listener)
    assert changed(trial) == ["src/cadence/durations.py"] and trial.steps == len(lines)
    assert re.search(r"\d+ passed", "".join(results(trial))) and trial.usage["agent"]["cost"]
