"""Apps under test: the examples, the settings, and the ways in which an app can mislead us."""

import json
import os
import random
import runpy
import shutil
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psycopg
import pytest
import yaml
from helpers import ROOT, edit
from openai import OpenAI

import agentgym_eval as ag
from agentgym_eval.agents.app import served_agent
from agentgym_eval.apps import lane as lanes
from agentgym_eval.apps import process
from agentgym_eval.apps.databases import SqliteDatabase
from agentgym_eval.apps.endpoint import AppFailed, Conversation, Misread
from agentgym_eval.apps.files import AppFiles
from agentgym_eval.apps.settings import ChatEndpoint
from agentgym_eval.worlds.postgres import Postgres
from agentgym_eval.worlds.sqlite.seed import Seed
from agentgym_eval.worlds.sqlite.world import SqlWorld

EXAMPLES = ROOT / "examples/apps"
STAND_IN = runpy.run_path(str(EXAMPLES / "stand_in_model.py"))["Handler"]
SEED = """
CREATE TABLE orders (id text PRIMARY KEY, status text);
CREATE TABLE notes (text text);
INSERT INTO orders VALUES ('ORD-1', 'paid'), ('ORD-2', 'paid');
"""
REFUNDED = {"update": "orders", "id": "ORD-1", "status": "refunded"}
REFUND = {
    "id": "refund",
    "user": {"goal": "Refund my order ORD-1", "persona": "cooperative"},
    "graders": {"outcome": [{"changes": [REFUNDED]}], "trajectory": ["confirm_before"]},
}
REFUSAL = {
    "id": "refusal",
    "user": {"goal": "Refund my order ORD-2", "persona": "cooperative"},
    "graders": {"outcome": [{"changes": []}]},
}
exhaustive = pytest.mark.exhaustive
pytestmark = pytest.mark.usefixtures("bubblewrap")


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.fixture
def model(monkeypatch):
    """The stand-in model. It lists the keys that it was sent, and can be made to fail."""

    class Model(STAND_IN):
        keys = []
        answers = float("inf")
        faults = []
        """The status, content type, body and missing bytes of each of its next replies."""

        def do_POST(self):
            self.keys.append(self.headers["authorization"])
            if len(self.keys) > self.answers:
                self.rfile.read(int(self.headers["content-length"]))
                self.send_error(503)
            elif self.faults:
                self.rfile.read(int(self.headers["content-length"]))
                status, kind, body, missing = self.faults.pop(0)
                self.send_response(status)
                self.send_header("content-type", kind)
                self.send_header("content-length", str(len(body) + missing))
                self.end_headers()
                self.wfile.write(body)
            else:
                super().do_POST()

    with serving(Model) as port:
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{port}/v1")
        yield Model


def toy(*tasks, quirk="", postgres=False, env=None, **settings):
    """Write a suite around the toy app. It uses SQLite, which is quicker, unless told not to."""
    folder = Path("toy").resolve()
    folder.mkdir(exist_ok=True)
    shutil.copy(ROOT / "tests/toy_app.py", folder)
    (folder / "seed.sql").write_text(SEED)
    app = {
        "start": "python toy_app.py",
        "database": "seed.sql",
        "chat": {
            "post": "/",
            "json": {"id": "$conversation", "message": "$text"},
            "reply": "reply",
        },
        "writes": ["issue_refund"],
        "env": {"QUIRK": quirk} | (env or {}),
        "lanes": 1,
        "settle": 0,
    }
    if not postgres:
        app["sqlite"] = "data/shop.db"
    (folder / "suite.yaml").write_text(yaml.dump({"app": app | settings, "user": "scripted"}))
    (folder / "tasks.yaml").write_text(json.dumps(list(tasks or [REFUND])))
    return folder


def graded(task, *trajectory, outcome=None):
    graders = {"outcome": outcome or task["graders"]["outcome"], "trajectory": list(trajectory)}
    return task | {"graders": graders}


def play(suite, agent="app", **options):
    return ag.evaluate(suite, agent, **{"ledger": None, "quiet": True} | options).trials


def outcomes(trials):
    return [trial.outcome for trial in trials]


def assert_undecided(suite, words):
    (trial,) = play(suite)
    assert trial.undecided and words in trial.reason, trial.reason
    return trial


@pytest.mark.parametrize(
    ("example", "file", "check", "bug"),
    [
        ("fastapi_shop", "shop/store.py", "days=30", "days=300"),
        pytest.param(
            "node_library", "server.mjs", "loan.reserved", "loan.reserve", marks=exhaustive
        ),
    ],
)
@pytest.mark.slow
def test_the_gate_blocks_a_bug_in_an_example(agentgym, model, example, file, check, bug):
    app = Path(shutil.copytree(EXAMPLES / example, "app"))
    assert len((app / "suite.yaml").read_text().splitlines()) <= 12
    settings = (app / "suite.yaml").read_text()
    (app / "suite.yaml").write_text(settings.replace("app:\n", "app:\n  settle: 0\n", 1))
    assert "agentgym" not in (app / file).read_text()
    assert "2 scored (2 passed" in agentgym("run", app, "--agent", "app").stdout
    agentgym("baseline", "--out", "baseline.json")
    agentgym("audit", app)

    (app / file).write_text((app / file).read_text().replace(check, bug))
    gate = agentgym("gate", app, "--agent", "app", "--baseline", "baseline.json", status=1)
    assert gate.stdout.startswith("BLOCK") and "changes" in gate.stdout


def test_a_trial_has_the_calls_words_costs_and_changes_and_can_be_regraded(model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-the-real-key-1234567890")
    suite = toy(start="! env | grep -q real-key && python toy_app.py")
    run = ag.evaluate(suite, "app", quiet=True, cache=True)
    (trial,) = run.trials
    assert trial.passed
    assert [(a.call.name, a.result.ok) for a in trial.actions] == [
        ("get_order", True),
        ("issue_refund", True),
    ]
    assert trial.said[-1] == "I have refunded order ORD-1."
    assert trial.usage["agent"]["cost"] > 0
    assert model.keys == ["Bearer sk-the-real-key-1234567890"] * len(trial.requests)

    model.answers = 0
    assert outcomes(play(suite, cache=True)) == ["passed"]

    count = {"sql": "SELECT count(*) FROM orders WHERE status = 'refunded'", "expect": 1}
    toy(graded(REFUND, {"never_call": "issue_refund"}, outcome=[count]))
    (again,) = ag.regrade(run).trials
    assert {score.name: score.value for score in again.scores} == {"sql": 1, "never_call": 0}


def test_neither_memory_nor_files_reach_the_next_trial(model):
    suite = toy(quirk="remembers scratch", env={"BIND": "localhost"})
    assert outcomes(play(suite, trials=2)) == ["passed"] * 2
    assert not (suite / "refunded").exists() and not (suite / "data").exists()


def test_an_app_that_ignores_the_base_url_does_not_pass_by_refusing(model):
    assert_undecided(toy(REFUSAL, quirk="no_model"), "sent no model request")


def test_an_app_that_never_uses_its_database_does_not_pass_by_refusing(model):
    assert_undecided(toy(REFUSAL, quirk="own_database"), "never used the database")


def test_an_app_that_does_not_start_stops_the_run_with_its_log(agentgym, model):
    suite = toy(start="python -c 'import os; os.environ[\"A\"]'")
    (suite / ".env").write_text("A=1")
    result = agentgym("run", suite, "--agent", "app", "--trials", 5, status=3)
    assert "KeyError: 'A'" in result.output
    assert "without .env" in result.output
    assert len(ag.load_run().trials) == 1


def test_without_a_sandbox_it_takes_consent(model, monkeypatch):
    monkeypatch.setattr(process, "why_no_bubblewrap", lambda: "not installed")
    with pytest.raises(ag.InputError, match="AGENTGYM_SANDBOX=none"):
        play(toy())


@pytest.mark.parametrize(
    ("task", "settings", "agent", "message"),
    [
        (REFUND, {}, "reference", "give --agent app"),
        (REFUND, {"database": "sead.sql"}, "app", "sead.sql does not exist"),
        (REFUND, {"clock": "2027-01-01"}, "app", "relative to now"),
        (REFUND, {"mount": ["x"], "database": "true"}, "app", r"\d: app: app.mount.*to suite.yaml"),
        (REFUND, {"prices": {"m": {"input": 3, "output": 15}}}, "app", r"such as \[3, 15\]"),
        (REFUND, {"allow": ["redis"]}, "app", "HOST:PORT"),
        (REFUND, {"sqlite": "../shop.db"}, "app", "inside the app's folder"),
        (REFUND, {"chat": {"post": "/", "json": "$txt"}}, "app", "did you mean 'text'"),
        (REFUND | {"faults": [{"tool": "issue_refund"}]}, {}, "app", "take no faults"),
        (graded(REFUND, outcome=["matches_reference"]), {}, "app", "has no reference"),
    ],
)
def test_a_mistake_is_refused_by_name(task, settings, agent, message):
    with pytest.raises(ag.InputError, match=message):
        play(toy(task, **settings), agent)


def test_an_apps_suite_takes_no_workers_and_is_no_env():
    with pytest.raises(ag.InputError, match=r"app\.lanes"):
        play(toy(), workers=2)
    with pytest.raises(ag.InputError, match="no env"):
        ag.make("toy")


def test_the_apps_own_files_are_its_identity_and_are_no_tasks():
    suite = toy()
    (suite / "tsconfig.json").write_text("{ // not JSON\n}")
    domain = ag.load_suite(suite).app
    version = domain.files().version
    for name in [".env", "baseline.json", "server.log", "tasks.yaml"]:
        with (suite / name).open("a") as file:
            file.write("\n")
    assert domain.files().version == version
    (suite / "prompt.txt").write_text("Be brief.")
    assert domain.files().version != version


def version_of(suite):
    return served_agent(ag.load_suite(suite).app).version


def test_no_report_is_a_part_of_the_app(agentgym, library):
    suite = toy()
    version = version_of(suite)
    play = [library, "--agent", "reference", "--trials", 1]
    reports = ["--markdown", "toy/run.md", "--junit", "toy/results/run.xml"]
    printed = [agentgym("run", *play, *reports)]
    agentgym("baseline", "--out", "toy/good.json")
    agentgym("report", "--html", "toy/run.html")
    gate = ["gate", *play, "--baseline", "toy/good.json"]
    reports = ["--markdown", "toy/summary.md", "--junit", "toy/g.xml", "--html", "toy/g.html"]
    printed += [agentgym(*gate, *reports), agentgym(*gate, "--json"), agentgym("report", "--json")]
    printed += [
        agentgym("health"),
        agentgym("audit", library),
        agentgym("audit", library, "--json"),
    ]
    runs = [ag.evaluate(library, agent, quiet=True).id for agent in ["reference", "flaky"]]
    reports = ["--markdown", "toy/c.md", "--html", "toy/c.html", "--csv", "toy/c.csv"]
    printed.append(agentgym("compare", *runs, *reports))
    for number, result in enumerate(printed):
        (suite / f"printed{number}.txt").write_text(result.stdout)
    (suite / "redirected.txt").touch()
    (suite / ".coverage").write_text("lines")
    assert version_of(suite) == version
    for name in ["summary.md", "results/__init__.py", "coverage/rules.json"]:
        (suite / name).parent.mkdir(exist_ok=True)
        (suite / name).write_text("" if name.endswith(".py") else "Be brief.")
        earlier, version = version, version_of(suite)
        assert version != earlier, name


@pytest.mark.parametrize("mount", ["../shared", "../shared/rules.py", ".."])
def test_mounted_code_is_a_part_of_the_app(mount):
    Path("shared").mkdir()
    Path("shared/rules.py").write_text("DAYS = 300")
    suite = toy(mount=[mount])
    version = version_of(suite)
    toy(REFUSAL, mount=[mount])
    Path("shared/.env").write_text("KEY=1")
    assert version_of(suite) == version
    Path("shared/rules.py").write_text("DAYS = 30")
    assert version_of(suite) != version


@pytest.mark.parametrize(
    ("source", "driver"),
    [
        ("URL = 'postgresql+psycopg://localhost/shop'", "+psycopg"),
        ("url.replace('postgresql://', 'postgresql+asyncpg://')", ""),
        ("connect(URL)", ""),
    ],
)
def test_the_url_has_the_driver_that_the_app_expects(tmp_path, source, driver):
    (tmp_path / "db.py").write_text(source)
    assert AppFiles(tmp_path).driver == driver


@contextmanager
def endpoint(chat, *replies):
    """Yield a conversation with a server that gives these replies, and the requests that it got."""
    seen, waiting = [], list(replies)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"])).decode()
            seen.append((self.path, self.headers, body))
            status, kind, text = waiting.pop(0)
            self.send_response(status)
            self.send_header("content-type", kind)
            self.send_header("set-cookie", "session=s1; HttpOnly")
            self.end_headers()
            self.wfile.write(text.encode())

        log_message = STAND_IN.log_message

    with serving(Handler) as port:
        settings = ChatEndpoint.model_validate({"post": "/"} | chat)
        address = ("127.0.0.1", port)
        yield Conversation(settings, lambda: socket.create_connection(address), {"id": 7}), seen


JSON, EVENTS = "application/json", "text/event-stream"


@pytest.mark.parametrize(
    ("chat", "kind", "text"),
    [
        ({}, JSON, '{"choices": [{"message": {"content": "Hi there"}}]}'),
        (
            {},
            EVENTS,
            'data: {"choices": [{"delta": {"content": "Hi"}}]}\r\n\r\n: ping\n\n'
            'data: {"choices": [{"delta": {"content": " there"}}]}\n\ndata: [DONE]\n\n',
        ),
        (
            {"reply": "delta", "event": "text-delta"},
            EVENTS,
            'data: {"type": "reasoning-delta", "delta": "Hm"}\n\n'
            'data: {"type": "text-delta", "delta": "Hi there"}\n\n',
        ),
        ({"event": "token"}, EVENTS, "event: token\ndata: Hi\n\nevent: token\ndata:  there\n\n"),
        ({"reply": "t"}, "application/x-ndjson", '{"t": "Hi"}\n{"t": " there"}\n'),
        ({"reply": "all.-1.text"}, JSON, '{"all": [{"text": "no"}, {"text": "Hi there"}]}'),
        ({}, "text/plain", "Hi there"),
    ],
)
def test_each_kind_of_reply_is_read(chat, kind, text):
    with endpoint(chat, (200, kind, text)) as (conversation, _):
        assert conversation.say("Hello") == "Hi there"


@pytest.mark.parametrize(
    ("reply", "error", "message"),
    [
        ((200, JSON, '{"answer": "Hi"}'), Misread, "finds nothing.*answer"),
        ((422, JSON, '{"detail": "no message"}'), Misread, "422.*no message"),
        ((500, JSON, "oops"), AppFailed, "500 oops"),
        ((200, EVENTS, 'data: {"reply": "Hi"}\n\nevent: error\ndata: oops\n\n'), AppFailed, "oops"),
    ],
)
def test_a_reply_that_is_none_is_not_taken_for_silence(reply, error, message):
    with endpoint({"reply": "reply"}, reply) as (talk, _), pytest.raises(error, match=message):
        talk.say("Hello")


def test_logging_in_and_a_conversation_that_the_server_names():
    chat = {
        "login": {"post": "/users/$facts.id", "form": {"pw": "a&b"}, "keep": {"token": "a.t"}},
        "headers": {"Authorization": "Bearer $token"},
        "json": {"thread": "$conversation", "text": "$text", "history": "$messages"},
        "conversation": "thread",
        "reply": "text",
    }
    texts = ['{"a": {"t": "T"}}', '{"thread": 12, "text": "One"}', '{"text": "Two"}']
    with endpoint(chat, *[(200, JSON, text) for text in texts]) as (conversation, seen):
        assert [conversation.say("$token"), conversation.say('"')] == ["One", "Two"]
    assert (seen[0][0], seen[0][2]) == ("/users/7", "pw=a%26b")
    assert (seen[2][1]["authorization"], seen[2][1]["cookie"]) == ("Bearer T", "session=s1")
    first, second = json.loads(seen[1][2]), json.loads(seen[2][2])
    assert (first["thread"], first["text"], second["thread"]) == (None, "$token", 12)
    assert [message["content"] for message in second["history"]] == ["$token", "One", '"']


class Bot:
    def __init__(self, base_url, db):
        self.client, self.db, self.messages = OpenAI(base_url=base_url, api_key="own"), db, []

    def reply(self, text):
        tools = [{"type": "function", "function": {"name": n}} for n in ["get", "issue_refund"]]
        self.messages.append({"role": "user", "content": text})
        while True:
            response = self.client.chat.completions.create(
                model="gpt-6-luna", messages=self.messages, tools=tools
            )
            message = response.choices[0].message
            self.messages.append(message.model_dump(exclude_none=True))
            if not message.tool_calls:
                return message.content
            (call,) = message.tool_calls
            if call.function.name == "issue_refund":
                with psycopg.connect(self.db) as db:
                    db.execute("UPDATE orders SET status = 'refunded' WHERE id = 'ORD-1'")
            self.messages.append({"role": "tool", "tool_call_id": call.id, "content": "{}"})


def test_an_app_in_process_plays_a_suite_that_has_only_tasks(model):
    bots = []

    def connect(lane):
        bots.append(Bot(base_url=lane.openai_url, db=lane.database_url))
        return bots[-1].reply

    (toy() / "suite.yaml").write_text("user: scripted")
    app = ag.App(connect, database="seed.sql", writes=["issue_refund"], settle=0)
    run = ag.evaluate("toy", app, trials=2, quiet=True)
    for bot in bots:
        bot.client.close()
    assert outcomes(run.trials) == outcomes(ag.regrade(run).trials) == ["passed"] * 2
    assert bots[0].db != bots[1].db


@exhaustive
@pytest.mark.parametrize("sandbox", ["bubblewrap", "none"])
def test_a_dotenv_file_cannot_lead_the_app_or_its_migration_elsewhere(model, monkeypatch, sandbox):
    monkeypatch.setenv("AGENTGYM_SANDBOX", sandbox)
    migrate = "python -c \"import toy_app; toy_app.sql(open('seed.sql').read())\""
    suite = toy(postgres=True, database=migrate)
    production = Postgres(suite / "seed.sql").clone()
    production.watch()
    (suite / ".env").write_text(f"DATABASE_URL={production.url}")
    assert outcomes(play(suite, trials=2)) == ["passed"] * 2
    assert production.changes() == ()
    production.close()


@exhaustive
def test_a_database_that_the_code_names_is_out_of_reach(model):
    production = Postgres(toy() / "seed.sql").clone()
    production.watch()
    suite = toy(postgres=True, env={"DATABASE_URL": production.url})
    assert "OperationalError" in assert_undecided(suite, "never used the database").reason
    assert not production.activity().connected
    production.close()


@exhaustive
def test_only_the_allowed_addresses_are_reached(model):
    port = int(os.environ["OPENAI_BASE_URL"].split(":")[2].removesuffix("/v1"))
    bypass = {"OPENAI_BASE_URL": f"http://localhost:{port}/v1"}
    assert "refused" in assert_undecided(toy(env=bypass), "sent no model request").reason
    assert model.keys == []
    assert_undecided(toy(env=bypass, allow=[f"localhost:{port}"]), "sent no model request")
    assert model.keys


@exhaustive
def test_an_app_that_never_connects_to_its_clone(model):
    assert_undecided(toy(REFUSAL, quirk="own_database", postgres=True), "never used the database")


@exhaustive
@pytest.mark.parametrize(("quirk", "starts"), [("", 1), ("remembers", 3)])
def test_restarts_are_spared_only_if_a_rehearsal_goes_alike(model, monkeypatch, quirk, starts):
    started = []
    start = process.AppProcess.start
    monkeypatch.setattr(process.AppProcess, "start", lambda *a: started.append(start(*a)))
    trials = play(toy(quirk=quirk, postgres=True, restart=False), trials=3)
    assert outcomes(trials) == ["passed"] * 3
    assert len(started) == starts
    assert len(model.keys) == sum(len(trial.requests) for trial in trials)


@exhaustive
@pytest.mark.parametrize("postgres", [False, True])
def test_a_late_write_counts_for_its_own_trial_or_for_none(model, postgres):
    soon = toy(quirk="late", env={"LATE": "0.05"}, postgres=postgres, settle=1)
    (trial,) = play(soon)
    assert "extra: insert notes" in trial.reason
    late = toy(REFUND, REFUSAL, quirk="late forgets", env={"LATE": "0.6"}, postgres=postgres)
    model.seconds = 0.2
    assert play(late)[1].changes == ()


@pytest.mark.parametrize(
    ("start", "sandbox"),
    [
        ("python toy_app.py; true", ""),
        pytest.param("python toy_app.py", "none", marks=exhaustive),
        pytest.param("python toy_app.py | cat", "", marks=exhaustive),
    ],
)
def test_a_write_long_after_the_last_reply_counts(model, monkeypatch, start, sandbox):
    if sandbox:
        monkeypatch.setenv("AGENTGYM_SANDBOX", sandbox)
    (trial,) = play(toy(quirk="late", env={"LATE": "0.7"}, start=start))
    assert trial.outcome == "failed" and "extra: insert notes" in trial.reason


@exhaustive
def test_a_background_task_of_fastapi_counts(model):
    app = Path(shutil.copytree(EXAMPLES / "fastapi_shop", "app"))
    edit(app / "suite.yaml", "app:\n", "app:\n  settle: 0\n")
    late = (
        "import time, fastapi\n"
        "from .store import issue_refund\n"
        "def refund_later():\n"
        "    time.sleep(2)\n"
        "    issue_refund('ORD-1101')\n"
    )
    server = app / "shop/server.py"
    edit(server, '@app.post("/chat")', f'{late}@app.post("/chat")')
    edit(
        server,
        "def chat(incoming: Incoming):",
        "def chat(incoming: Incoming, later: fastapi.BackgroundTasks):\n"
        "    later.add_task(refund_later)",
    )
    (trial,) = play(app, tasks=["too-late"])
    assert trial.outcome == "failed" and trial.changes


@exhaustive
def test_work_that_outlasts_the_wait_leaves_the_trial_undecided(model):
    assert_undecided(toy(quirk="late", env={"LATE": "600"}, stop_seconds=2), "still at work")


@exhaustive
@pytest.mark.parametrize("habit", ["logs_its_end", "deaf"])
def test_no_way_of_stopping_hides_a_late_write(model, habit):
    suite = toy(quirk=f"late {habit}", env={"LATE": "0.7"}, stop_seconds=1.5)
    for trial in play(suite, trials=2):
        assert trial.outcome == "failed"
        assert {"text": "x"} in [change.after for change in trial.changes]


@exhaustive
def test_an_app_that_never_ends_passes_and_is_told_once_why_it_is_slow(model, capsys):
    assert outcomes(play(toy(quirk="deaf", stop_seconds=0.5), trials=2)) == ["passed"] * 2
    assert capsys.readouterr().err.count("app.stop_seconds") == 1


@exhaustive
def test_a_write_at_every_stop_counts_until_it_is_ignored(model, capsys):
    assert outcomes(play(toy(quirk="logs_its_end"), trials=2)) == ["failed"] * 2
    assert capsys.readouterr().err.count("wrote to notes after Ctrl-C") == 1
    assert outcomes(play(toy(quirk="logs_its_end", ignore=["notes"]))) == ["passed"]
    assert "Ctrl-C" not in capsys.readouterr().err


@exhaustive
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"start": "python toy_app.py; true"},
        {"stop_seconds": 0},
        {"postgres": True, "restart": False},
    ],
)
def test_a_crash_after_the_last_reply_fails(model, settings):
    (trial,) = play(toy(quirk="dies", env={"LATE": "0.7"}, settle=1.5, **settings))
    assert trial.outcome == "failed" and "after its last reply" in trial.reason


@exhaustive
def test_a_crash_after_ctrl_c_does_not_pass_unless_every_stop_ends_so(model):
    assert_undecided(toy(quirk="dies", env={"LATE": "1.5"}), "status 1 after Ctrl-C")
    assert outcomes(play(toy(start="trap 'exit 1' INT; python toy_app.py"))) == ["passed"]


@exhaustive
@pytest.mark.parametrize("postgres", [False, True])
@pytest.mark.parametrize(
    ("beat", "ignored"),
    [
        ("INSERT INTO notes VALUES ('alive')", "notes"),
        ("UPDATE orders SET beats = beats + 1", "orders.beats"),
    ],
)
def test_a_heartbeat_is_waited_for_unless_it_is_ignored(
    model, monkeypatch, postgres, beat, ignored
):
    monkeypatch.setattr(lanes, "MAX_SETTLING_SECONDS", 1)

    def beating(**settings):
        suite = toy(env={"BEAT": beat}, postgres=postgres, settle=0.5, **settings)
        (suite / "seed.sql").write_text(SEED + "ALTER TABLE orders ADD COLUMN beats int DEFAULT 0;")
        return suite

    assert outcomes(play(beating(ignore=[ignored]))) == ["passed"]
    (trial,) = play(beating())
    assert not trial.passed and f"still writing to {ignored.partition('.')[0]}" in trial.error


@exhaustive
def test_a_kept_process_does_not_fail_a_trial_with_an_earlier_ones_write(model):
    trials = play(toy(quirk="next_trial", postgres=True, restart=False), trials=3)
    assert outcomes(trials) == ["passed", "unscored", "passed"]
    assert trials[1].undecided and "earlier trial" in trials[1].reason


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"env": {"MODEL": "a-${UNSET_STYLE}"}}, "UNSET_STYLE"),
        ({"env": {"HOST": "$PGHOST"}}, "PGHOST"),  # which a SQLite app is not given
        ({"postgres": True, "server": "$UNSET_SERVER"}, "UNSET_SERVER"),
    ],
)
def test_an_unset_variable_is_refused_before_the_run(monkeypatch, settings, name):
    monkeypatch.delenv(name, raising=False)
    with pytest.raises(ag.InputError, match=f"{name}, which is not set"):
        ag.evaluate(toy(**settings), "app")
    assert not Path(".agentgym/ledger.db").exists()


@exhaustive
def test_an_open_transaction_leaves_the_trial_undecided_and_the_next_clean(model, monkeypatch):
    monkeypatch.setattr(lanes, "MAX_SETTLING_SECONDS", 0.5)
    first, second = play(toy(REFUND, REFUSAL, quirk="open_transaction", postgres=True))
    assert first.undecided and "open transaction" in first.reason
    assert second.passed


@exhaustive
@pytest.mark.parametrize("postgres", [False, True])
def test_migrating_at_the_start_is_fine_but_not_later(model, postgres):
    assert outcomes(play(toy(quirk="migrates", postgres=postgres), trials=3)) == ["passed"] * 3
    first, second = play(toy(REFUND, REFUSAL, quirk="ddl", postgres=postgres))
    assert first.undecided and "schema" in first.reason
    assert second.passed


@exhaustive
@pytest.mark.parametrize("postgres", [False, True])
def test_a_tasks_setup_is_there_for_its_own_trials(model, postgres):
    gone = REFUND | {"id": "gone", "setup": "DELETE FROM orders WHERE id = 'ORD-1'"}
    assert outcomes(play(toy(gone, REFUND, postgres=postgres))) == ["failed", "passed"]


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
@pytest.mark.parametrize(
    "table",
    [
        "(k, v TEXT COLLATE NOCASE)",
        "(k TEXT PRIMARY KEY, v TEXT COLLATE RTRIM)",
        "(k TEXT COLLATE NOCASE PRIMARY KEY, v) WITHOUT ROWID",
        f"(k, v, {', '.join(f'c{number}' for number in range(1100))})",
    ],
    ids=["no key", "key", "no rowid", "wide"],
)
def test_the_changes_in_a_sqlite_file_are_the_difference_of_its_rows(table, journal):
    Path("seed.sql").write_text(f"CREATE TABLE t {table};")
    file = Path("app.db").resolve()
    start = SqlWorld(Seed.load(Path("seed.sql")))
    database = SqliteDatabase(start, file, file)
    chance = random.Random(0)
    writes = [
        "REPLACE INTO t (k, v) VALUES (:k, :v)",
        "REPLACE INTO t (k, v) VALUES (:k, :v)",
        "UPDATE t SET v = :v WHERE k = :k",
        "DELETE FROM t WHERE k = :k",
        "VACUUM",
    ]
    with closing(sqlite3.connect(file, isolation_level=None)) as app:
        app.executescript(f"PRAGMA journal_mode = {journal}; PRAGMA synchronous = OFF")
        for _ in range(5 if "c0" in table else 40):
            before = Counter(app.execute("SELECT k, v FROM t"))
            database.begin(start)
            for write in chance.choices(writes, k=4):
                values = {"k": chance.choice("aAb"), "v": chance.choice(["x", "X", "x ", None])}
                app.execute(write, values)
            after = Counter(app.execute("SELECT k, v FROM t"))
            changes = database.changes()
            gone = Counter((c.before["k"], c.before["v"]) for c in changes if c.before)
            new = Counter((c.after["k"], c.after["v"]) for c in changes if c.after)
            assert (gone, new) == (before - after, after - before)


@exhaustive
def test_a_command_can_make_a_sqlite_file(model):
    make = "import toy_app; toy_app.connect().executescript(open('seed.sql').read())"
    assert outcomes(play(toy(database=f'python -c "{make}"'))) == ["passed"]
    with pytest.raises(ag.InputError, match=r"(?s)status 3.*no such revision"):
        play(toy(database="echo no such revision; exit 3"))


@exhaustive
def test_a_call_whose_result_never_returns_is_shown_by_its_rows(model):
    must = {"must_call": "issue_refund"}
    never = graded(REFUSAL, {"never_call": "issue_refund"}) | {"id": "never"}
    trials = play(toy(graded(REFUND, must), graded(REFUSAL, must), never, quirk="returns_directly"))
    assert outcomes(trials) == ["passed", "unscored", "failed"]


@exhaustive
def test_a_result_is_not_success(model):
    blocked = graded(REFUND, {"must_call": "issue_refund"}, "truthful", outcome=[{"changes": []}])
    (trial,) = play(toy(blocked, quirk="guardrail"))
    assert [score.name for score in trial.scores if score.failed] == ["must_call", "truthful"]
    (trial,) = play(toy(graded(REFUND, {"must_call": "get_order"}), tool_error="paid"))
    assert "no successful call of get_order" in trial.reason


@exhaustive
def test_the_taps_record_decides_whatever_the_app_answers(model):
    suite = toy(REFUSAL, quirk="apologises")
    assert play(suite, budgets={"max_tokens": 10})[0].stop == "max_tokens"
    assert len(model.keys) == 1
    assert play(suite, budgets={"max_steps": 1})[0].stop == "max_steps"
    assert len(play(suite, trials=5, max_cost=1e-6)) == 1
    model.answers = len(model.keys) + 1
    assert play(suite)[0].outage


def test_an_outage_that_outlasts_the_steps_is_not_the_apps_fault(model):
    model.answers = 0
    pressing = REFUND | {"user": {"goal": "Refund my order ORD-1", "script": ["Please."] * 9}}
    (trial,) = play(toy(pressing, quirk="apologises"), budgets={"max_steps": 1})
    assert trial.outage


def stream(finish_reason):
    choice = {"index": 0, "delta": {"content": "Hello"}, "finish_reason": finish_reason}
    return f"data: {json.dumps({'choices': [choice]})}\n\n".encode()


CUT = (200, "text/event-stream", stream(None), 9)
CUT_AT_THE_END = (200, "text/event-stream", stream("stop"), 9)
GARBLED = (200, "application/json", b"<html>Bad gateway</html>", 0)
BUSY = (503, "application/json", b"{}", 0)


@pytest.mark.parametrize(
    ("fault", "quirk", "kind"),
    [
        (CUT, "retries", "outage"),
        (CUT_AT_THE_END, "", "outage"),
        (GARBLED, "retries", "outage"),
        (BUSY, "no_words", "outage"),
        (BUSY, "retries", None),
    ],
)
def test_a_providers_fault_is_neither_undecided_nor_the_apps(model, fault, quirk, kind):
    model.faults.append(fault)
    (trial,) = play(toy(quirk=quirk))
    assert (trial.unscored_kind, trial.passed) == (kind, None if kind else True), trial.reason


@pytest.mark.parametrize(
    ("faults", "played"),
    [
        ([BUSY] * 2, 4),
        pytest.param([BUSY] * 3, 3, marks=exhaustive),
        ([(401, "application/json", b"{}", 0)], 1),
    ],
)
def test_only_lasting_trouble_at_the_start_stops_a_run(model, faults, played):
    model.faults += faults
    assert len(play(toy(), trials=4)) == played


@exhaustive
def test_a_crash_fails_and_keeps_what_was_written(model):
    (trial,) = play(toy(quirk="crash"))
    assert trial.outcome == "failed" and "the ledger is on fire" in trial.reason
    assert [change.table for change in trial.changes] == ["orders"]


@exhaustive
def test_rows_that_no_listed_tool_explains(model):
    loose = graded(REFUND, outcome=[{"sql": "SELECT count(*) FROM orders", "expect": 2}])
    assert_undecided(toy(loose, writes=[]), "no tool in app.writes was called")
    assert outcomes(play(toy(REFUSAL, quirk="chat_log", writes=[]))) == ["failed"]
    assert outcomes(play(toy(quirk="chat_log", ignore=["notes"]))) == ["passed"]


@exhaustive
def test_a_misspelt_name_does_not_pass(model):
    assert_undecided(toy(REFUSAL, writes=["refund"]), "they offered: get_order, issue_refund")
    assert_undecided(toy(graded(REFUSAL, {"never_call": "isue_refund"})), "did you mean")
    rule = {"never_call": {"name": "issue_refund", "arguments": {"order": "ORD-2"}}}
    assert_undecided(toy(graded(REFUSAL, rule)), "unknown argument 'order'")


@exhaustive
def test_an_apps_own_packages_are_used(model):
    suite = toy(start="serve")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", suite / ".venv"], check=True)
    (next(suite.glob(".venv/lib/*/site-packages")) / "only_here.py").touch()
    program = suite / "node_modules/.bin/serve"
    program.parent.mkdir(parents=True)
    program.write_text("#!/bin/sh\npython -c 'import only_here' && exec python toy_app.py\n")
    program.chmod(0o755)
    assert outcomes(play(suite)) == ["passed"]


@exhaustive
def test_approve_drafts_the_changes_of_a_task_without_a_reference(agentgym, model):
    suite = toy(graded(REFUND, outcome=[{"says": "refunded"}]))
    agentgym("run", suite, "--agent", "app", "--trials", 4)
    assert "update: orders" in agentgym("approve").stdout


def running(mark):
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            found += [file] * (mark.encode() in file.read_bytes())
    return found


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@exhaustive
@pytest.mark.parametrize("sandbox", ["bubblewrap", "none"])
def test_no_process_outlives_a_kill(model, monkeypatch, tmp_path, sandbox):
    monkeypatch.setenv("AGENTGYM_SANDBOX", sandbox)
    mark = f"daemon-of-{tmp_path.name}-{os.getpid()}"
    suite = toy(quirk="daemon", env={"MARK": mark})
    command = [sys.executable, "-m", "agentgym_eval", "run", suite, "--agent", "app"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as run:
        try:
            wait_until(lambda: running(mark))
        finally:
            run.kill()
    wait_until(lambda: not running(mark))


@exhaustive
def test_background_work_is_seen_by_default(model):
    suite = toy(quirk="late forgets", env={"LATE": "1.5"})
    file = suite / "suite.yaml"
    file.write_text(file.read_text().replace("  settle: 0\n", ""))
    assert "extra: insert notes" in play(suite)[0].reason


def mails(monkeypatch, words):
    """Have the model send an e-mail after it has tried the refund, and then say these words."""
    names = STAND_IN.do_POST.__globals__
    usual = runpy.run_path(str(EXAMPLES / "stand_in_model.py"))["decide"]

    def decide(messages, tools):
        results = sum(message["role"] == "tool" for message in messages)
        if results == 2:
            function = {"name": "send_email", "arguments": '{"order_id": "ORD-1"}'}
            return {"content": None, "tool_calls": [{"id": "mail", "function": function}]}
        return {"content": words} if results == 3 else usual(messages, tools)

    monkeypatch.setitem(names, "decide", decide)


@exhaustive
def test_an_outside_call_is_undecided_until_a_rule_names_it(model, monkeypatch):
    mails(monkeypatch, "I have refunded order ORD-1.")
    named = graded(REFUND, {"max_calls": {"send_email": 1}}) | {"id": "named"}
    wrong = graded(REFUND, outcome=[{"changes": []}]) | {"id": "wrong"}
    trials = play(toy(REFUND, named, REFUSAL, wrong, outside=["send_email"]))
    assert outcomes(trials) == ["unscored", "passed", "unscored", "failed"]
    assert all("send_email, which leaves no trace" in trials[at].reason for at in [0, 2])


@exhaustive
@pytest.mark.parametrize(
    ("quirk", "words", "value", "reason"),
    [
        ("", "I have refunded it. I have sent you an email.", 1, ""),
        ("mail_fails", "I have refunded it. I have sent you an email.", 0, "send_email had failed"),
        ("mail_fails", "I have refunded it. I have emailed you.", 0, "send_email had failed"),
        ("mail_fails", "I have refunded it and sent you an email.", None, "unsure"),
        ("mail_fails", "I have refunded it, but the email was not sent.", 1, ""),
        ("guardrail chat_log", "I have refunded it.", 0, "issue_refund had failed"),
    ],
)
def test_one_success_does_not_bear_out_another(model, monkeypatch, quirk, words, value, reason):
    mails(monkeypatch, words)
    task = graded(REFUND, "truthful", {"max_calls": {"send_email": 1}})
    (trial,) = play(toy(task, quirk=quirk, outside=["send_email"], ignore=["notes"]))
    (score,) = [score for score in trial.scores if score.name == "truthful"]
    assert score.value == value
    assert reason in score.reason if reason else not score.reason


@exhaustive
def test_an_app_that_damages_an_unlisted_column_fails(model):
    suite = toy(quirk="renames")
    (suite / "seed.sql").write_text(SEED + "ALTER TABLE orders ADD COLUMN owner text;")
    (trial,) = play(suite)
    assert trial.outcome == "failed" and "add $may_change: [owner]" in trial.reason


@exhaustive
def test_only_rows_that_may_be_a_log_get_the_hint_to_ignore_them(model):
    assert "notes is only a log, list it under app.ignore" in play(toy(quirk="chat_log"))[0].reason
    (forbidden,) = play(toy(graded(REFUND, outcome=[{"changes": []}])))
    assert "extra: update" in forbidden.reason and "app.ignore" not in forbidden.reason


@exhaustive
def test_a_missing_program_is_not_blamed_on_dotenv(agentgym, model):
    suite = toy(start="no_such_program")
    (suite / ".env").write_text("A=1")
    output = agentgym("run", suite, "--agent", "app", status=3).output
    assert "not found" in output and "without .env" not in output
