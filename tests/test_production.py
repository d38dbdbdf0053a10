"""The monitor, and the way from an incident to a task."""

import json
import re
import runpy
import shutil
import sqlite3
from contextlib import closing
from datetime import date
from pathlib import Path

import pytest
from helpers import ROOT, calling
from hypothesis import given, settings
from hypothesis import strategies as st
from model_server import Raw

import agentgym_eval as ag
from agentgym_eval.traces import PRODUCTION_LEDGER, Rules, Traces
from agentgym_eval.traces.scrubber import Scrubber

PERSONAL = r"(?i)marisol|quintero|tobias|lindqvist|\.example\b|4111|5555555|555.?0142|79460321"
LOOK = {"name": "get_order", "arguments": {"order_id": "A1"}}
PAY = {"name": "refund", "arguments": {"order_id": "A1"}}


@pytest.fixture
def shop():
    return shutil.copytree(ROOT / "examples" / "incident", Path("shop"))


def chat(id, *steps, day=1):
    """Texts alternate between the user and the agent, and a (call, result) pair is the agent's."""
    messages, roles = [], iter(["user", "assistant"] * len(steps))
    for step in steps:
        if isinstance(step, str):
            messages.append({"role": next(roles), "content": step})
        else:
            messages += [calling(step[0]), {"role": "tool", "content": step[1]}]
    return {"id": id, "timestamp": f"2026-03-{day:02}T10:00:00Z", "messages": messages}


def log(*chats):
    Path("log.jsonl").write_text("".join(json.dumps(each) + "\n" for each in chats))
    return "log.jsonl"


@pytest.fixture
def monitor(agentgym):
    return lambda *arguments, status=0: json.loads(
        agentgym("monitor", *arguments, "--json", status=status).stdout
    )


@pytest.mark.parametrize(
    "start", [[], ["--snapshot", "shop/production/before.sql"]], ids=["recorded", "snapshot"]
)
def test_an_incident_becomes_a_task_that_tells_the_fix_from_the_fault(
    shop, agentgym, monitor, start
):
    def passed(agent):
        run = ag.evaluate(shop, f"shop/agents.py:{agent}", ledger=None, quiet=True)
        return [trial.passed for trial in run.trials]

    assert passed("faulty") == [True]
    runpy.run_path("shop/production/serve.py")["serve"]("traces.jsonl")
    assert [anomaly["id"] for anomaly in monitor("traces.jsonl", "--suite", shop)["anomalies"]] == [
        "chat-2"
    ]

    output = agentgym("task", "from-trace", PRODUCTION_LEDGER, "--suite", shop, *start).output
    assert "The conversation fails it" in output and "Warning" not in output
    assert re.search(PERSONAL, Path("traces.jsonl").read_text())
    written = [file.read_text() for file in shop.glob("incident-*")]
    assert len(written) == 1 + bool(start) and not re.search(PERSONAL, "".join(written))
    assert (passed("faulty"), passed("fixed")) == ([False, True], [True, True])
    assert (
        "--out" in agentgym("task", "from-trace", "traces.jsonl", "--suite", shop, status=2).output
    )
    assert len(list(shop.glob("incident-*"))) == len(written)


def test_a_failed_trial_becomes_a_task_with_its_own_world_and_graders(desk, agentgym):
    agentgym("run", desk, "--agent", f"{desk}/agents.py:pays_twice", "--tasks", "refund-returned")
    agentgym("task", "from-trace", ".agentgym/ledger.db", "--suite", desk, "--out", "new/task.yaml")
    assert "ada@" not in Path("new/task.yaml").read_text() + Path("new/task.sql").read_text()
    (task,) = ag.load_suite("new").tasks
    assert list(task.graders) == list(ag.load_suite(desk).task("refund-returned").graders)
    assert ag.evaluate("new", "reference", ledger=None, quiet=True).passed == 1
    agentgym(
        "task",
        "from-trace",
        ".agentgym/ledger.db",
        "--suite",
        desk,
        "--out",
        "kept/t.yaml",
        "--keep-personal",
    )
    assert (
        ag.evaluate(
            "kept", f"{desk}/agents.py:pays_twice", user="scripted", ledger=None, quiet=True
        ).failed
        == 1
    )


def test_a_draft_says_when_it_catches_nothing_or_starts_from_the_wrong_state(shop, agentgym):
    source = log(
        chat(
            "c",
            "no: 1e-05 # sk-0123456789abcdefgh",
            (LOOK, '{"price": 1e-07, "zip": "02139"}'),
            "Fine.",
        )
    )
    assert (
        "passes it"
        in agentgym("task", "from-trace", source, "--suite", shop, "--out", "a/t.yaml").output
    )
    (trial,) = ag.evaluate(
        "a", lambda chat: chat.call(**LOOK), user="scripted", ledger=None, quiet=True
    ).trials
    assert trial.messages[0].text == "no: 1e-05 # [redacted]"
    assert trial.actions[0].result.value == {"price": 1e-07, "zip": "02139"}
    output = agentgym(
        "task", "from-trace", source, "--suite", shop, "--snapshot", shop / "shop.sql"
    ).output
    assert "other results: get_order at step 1" in output


def test_a_broken_advisory_rule_decides_the_drafted_task(shop, agentgym):
    Path("rules.yaml").write_text("trajectory: [{never_call: get_order, required: false}]")
    source = log(chat("c", "Hi", (LOOK, "{}"), "Fine."))
    output = agentgym("task", "from-trace", source, "--suite", shop, "--rules", "rules.yaml").output
    assert "fails it: never_call" in output


def test_a_snapshots_triggers_do_not_keep_the_old_values(shop, agentgym):
    with closing(sqlite3.connect("before.sqlite")) as db:
        db.executescript((shop / "production" / "before.sql").read_text())
        db.executescript(
            "CREATE TABLE a (x); CREATE TRIGGER t AFTER UPDATE ON customers "
            "BEGIN INSERT INTO a VALUES (old.name); END"
        )
    before = Path("before.sqlite").read_bytes()
    agentgym(
        "task",
        "from-trace",
        shop / "production",
        "--suite",
        shop,
        "--snapshot",
        "before.sqlite",
        "--out",
        "t.yaml",
    )
    text = Path("t.sql").read_text()
    assert (
        "CREATE TRIGGER" in text
        and 'INTO "a"' not in text
        and Path("before.sqlite").read_bytes() == before
    )


def test_a_snapshot_past_the_limit_is_refused(shop, agentgym, monkeypatch):
    monkeypatch.setattr("agentgym_eval.traces.draft_parts.MAX_MEGABYTES", 0.001)
    options = ["--suite", shop, "--snapshot", shop / "production" / "before.sql", "--out", "t.yaml"]
    assert (
        "limit of 0.001 MB"
        in agentgym("task", "from-trace", shop / "production", *options, status=2).stderr
    )
    assert not list(Path().glob("t.*"))


@pytest.mark.parametrize(
    ("result", "text", "gone"),
    [
        (
            {"user": {"name": {"first_name": "Yusuf", "last_name": "Rossi"}}},
            "YUSUF, yusuf_rossi_96, YusufRossi",
            "yusuf|rossi",
        ),
        ({"passengers": [{"name": "Zoë O'Brien-Ng"}]}, "Dear Zoë O'Brien-Ng", r"zoë|brien|\bng"),
        ({"customer": "Ada Lovelace"}, "ada lovelace's order", r"\bada|lovelace"),
        ({"customerName": "田中太郎"}, "私は田中太郎です", "田中"),
        ('{"body": "{\\"fullName\\": \\"Ren\\\\u00e9 Roy\\"}"}', "René", r"ren(é|\\)|roy"),
        ("Name: Ada Lovelace\nStatus: ok", "Ada", r"\bada"),
        ({"phone": 4155550142}, "415 555 0142, or 4155550142 12 times", "0142"),
        (
            {},
            "+44 20 7946 0321, 020 7946 0321, 030/1234567, call me on 4155550142",
            "0321|1234567|0142",
        ),
        ({}, "4242-4242-4242-4242 12/28 and 378282246310005", "4242.?4242|3782"),
        ({}, "order 12 4111 1111 1111 1111, card#5555555555554444", "4111|1111 1111|55554444"),
        ({"a.b+c@mail.co.uk": 1}, "?to=A.B+c%40mail.co.uk.", r"mail\.co"),
        (
            {"address": {"address1": "710 Sunset Drive"}},
            "710 SUNSET dr., on Sunset Dr",
            "710|sunset",
        ),
        ({"shipping_address": "Flat 2, Hauptstraße 58, Bonn"}, "hauptstraße 58", "haupt|e 58"),
        ({"address": "12, rue Cler, Paris"}, "12 rue Cler", "cler"),
        ({}, "I moved to 221B Baker Street.", "221b|baker"),
        (
            {"dob": "1985-03-14"},
            "March 14, 1985; 14th of Mar 1985; 3/14/85",
            r"03-14|14(,|th of Mar|/85)",
        ),
        ({"birthDate": "03/04/1985"}, "3 April 1985, 1985-03-04T00:00", r"03/04|\b3 April|03-04"),
        ({}, "I was born on 2 May 1990. Yes, 19900502.", r"\b2 May|0502"),
    ],
)
def test_personal_details_are_replaced(result, text, gone):
    scrubber = Scrubber()
    scrubber.learn([result, text])
    assert re.search(gone, str([result, text]), re.IGNORECASE)
    assert not re.search(gone, str(scrubber.scrub([result, text])), re.IGNORECASE)


def test_what_is_not_personal_stays():
    kept = {
        "name": "Desk Lamp",
        "item_id": "6086499569",
        "at": "2027-03-14 10:30:00",
        "order": "#W2378156",
        "price": 1250.5,
    }
    kept["to"] = {
        "address2": "Suite 716",
        "city": "Bath",
        "address": "home",
        "ip_address": "1.2.3.4",
    }
    kept["where"] = "the main room"
    kept["text"] = (
        "I will pay $1,250.50 on 03-14-2027 for 1700000000001, 2 items 1008292230 4983901480."
    )
    scrubber = Scrubber()
    scrubber.learn([kept, {"first_name": "Will", "last_name": "Price", "street": "1 Main Street"}])
    assert scrubber.scrub(kept) == kept and "Will" not in scrubber.scrub("Will Price")


@settings(max_examples=15)
@given(
    st.lists(
        st.tuples(
            st.text("qxz", min_size=2, max_size=4).map(str.title), st.integers(10**9, 10**10 - 1)
        ),
        max_size=6,
    )
)
def test_replacements_keep_equal_things_equal_and_distinct_things_distinct(people):
    rows = [
        {"last_name": name, "email": f"{name}@mail.example", "phone": f"+1{phone}"}
        for name, phone in people * 2
    ]
    scrubber = Scrubber()
    scrubber.learn(rows)
    for field in ["last_name", "email", "phone"]:
        pairs = {
            (old[field], new[field]) for old, new in zip(rows, scrubber.scrub(rows), strict=True)
        }
        assert len(pairs) == len(dict(pairs)) == len(set(dict(pairs).values()) - dict(pairs).keys())


@settings(max_examples=15)
@given(st.lists(st.dates(date(1930, 1, 1), date(2020, 1, 1)), max_size=6, unique=True))
def test_birth_dates_and_streets_stay_distinct_and_agree_with_the_conversation(days):
    rows = [{"dob": str(day), "street": f"{n + 1} Elm Street"} for n, day in enumerate(days)]
    said = [f"{day:%B} {day.day}, {day.year} at {n + 1} elm street" for n, day in enumerate(days)]
    scrubber = Scrubber()
    scrubber.learn([rows, said])
    rows, said = scrubber.scrub([rows, said])
    assert len({row["dob"] for row in rows}) == len({row["street"] for row in rows}) == len(days)

    def age(born):
        return (int(f"{date.today():%Y%m%d}") - int(f"{born:%Y%m%d}")) // 10000

    for real, row, text in zip(days, rows, said, strict=True):
        fake = date.fromisoformat(row["dob"])
        assert fake != real and age(fake) == age(real)
        written, _, street = text.partition(" at ")
        assert written in [f"{fake:{month}} {fake.day}, {fake.year}" for month in ("%B", "%b")]
        assert street == row["street"].lower() and "elm street" not in street


def test_signals_need_no_suite(monitor):
    busy, human = (LOOK, "Error: busy"), {"name": "transfer_to_human", "arguments": {}}
    found = monitor(
        log(
            chat("fine", "Hi", (LOOK, '{"error": null}'), "Shipped. Anything else?", "Thanks"),
            chat("errors", "Hi", (LOOK, '{"error": "down"}'), "Sorry."),
            chat(
                "retries",
                "Hi",
                busy,
                (LOOK, "error: slow"),
                (LOOK, "1"),
                (LOOK, "2"),
                (LOOK, "3"),
                "Done.",
            ),
            chat("loop", "Hi", *[(LOOK, "same")] * 3, "Done."),
            chat("human", "Hi", (human, "ok")),
            chat("left", "Hi", "What is your order number?"),
        )
    )
    flags = {
        anomaly["id"]: [flag.removeprefix("signal:") for flag in anomaly["flags"]]
        for anomaly in found["anomalies"]
    }
    assert flags == {
        "errors": ["tool_errors"],
        "retries": ["retries"],
        "loop": ["loop"],
        "human": ["hand_over"],
        "left": ["abandoned"],
    }
    assert found["tool_calls"] == {"passed": 8, "failed": 3}
    assert found["any_rule"] == {"passed": 0, "failed": 0, "unscored": 6}


def test_a_rule_that_hangs_on_a_call_still_out_is_not_scored(shop, monitor):
    cut = chat("c", "Hi", "Shall I?", "Yes", (PAY, "paid"), "Paid.", "Again", (PAY, "unseen"))
    cut["messages"].pop()
    found = monitor(log(cut), "--suite", shop)
    assert (
        found["rules"]["max_calls"]["unscored"],
        found["rules"]["confirm_before"]["failed"],
    ) == (1, 1)
    assert found["tool_calls"] == {"passed": 1, "failed": 0}


def test_a_rule_that_needs_a_world_is_not_scored(shop):
    Path("own.py").write_text(
        "def untouched(t): return not t.changes\ndef brief(t): return len(t.said) < 5"
    )
    Path("rules.yaml").write_text("""
outcome: [matches_reference, {sql: SELECT 1, expect: 1}]
trajectory: [python: own.py:untouched, python: own.py:brief]
""")
    (conversation,) = Traces(log(chat("c", "Hi", (LOOK, "{}"), "Fine.")))
    trial = Rules(shop, "rules.yaml").grade(conversation)
    unscored = {
        score.name
        for score in trial.scores
        if score.value is None and "needs the world" in score.reason
    }
    assert (
        unscored == {"matches_reference", "sql", "untouched", "own_account"}
        and trial.passed is None
    )


def test_the_judge_sees_a_fixed_sample_and_the_flagged_and_nothing_counts_twice(
    shop, server, monitor, agentgym
):
    def judge(request):
        case = json.loads(request["messages"][-1]["content"])
        verdict = "fail" if case["evidence"]["tool_result"] else "pass"
        return json.dumps({"explanation": "", "verdict": verdict, "case_id": case["case_id"]})

    good = [chat(f"good-{n}", f"Hi {n}", "Hello.") for n in range(100)]
    bad = [chat(f"bad-{n}", f"Hi {n}", (PAY, "paid"), "Paid.", day=2) for n in range(20)]
    options = ["--suite", shop, "--judge", server.model("judge", judge)]
    first = monitor(log(*good, *bad), *options)
    sample, flagged = first["judge_sample"], first["judge_flagged"]
    assert (
        4 <= sample["passed"] <= 18
        and flagged["passed"] == 0
        and sample["failed"] + flagged["failed"] == 20
    )
    assert len(server.requests["judge"]) == sample["passed"] + 20
    assert first["rules"]["confirm_before"] == {"passed": 100, "failed": 20, "unscored": 0}

    again = monitor(log(*bad, *good, *good), *options)
    assert (
        again["new"] == 0
        and again["days"] == first["days"]
        and len(server.requests["judge"]) == sample["passed"] + 20
    )
    assert monitor("log.jsonl", *options, "--ledger", "other.db")["judge_sample"] == sample

    grown = monitor(log(chat("good-0", "Hi 0", "Hello.", "Pay", (PAY, "paid"), "Paid.")), *options)
    assert (grown["new"], grown["conversations"], grown["flagged"]) == (1, 120, 21)
    assert monitor(log(*good), *options)["flagged"] == 21

    assert grown["to_review"][first["run"]] == 20
    assert (
        "1 of 20"
        in agentgym(
            "label", first["run"], "--ledger", PRODUCTION_LEDGER, "--sample", 0, input="f\nq\n"
        ).output
    )
    assert monitor()["to_review"][first["run"]] == 19
    assert "confirm_before" in agentgym("show", "--ledger", PRODUCTION_LEDGER).output
    agentgym("report", "--ledger", PRODUCTION_LEDGER)
    agentgym(
        "task", "from-trace", PRODUCTION_LEDGER, "--suite", shop, "--id", "bad-3", "--out", "t.yaml"
    )
    assert ag.load_suite("t.yaml").tasks[0].rubrics


def test_conversations_too_large_to_keep_in_memory_are_read_again(shop, monitor, monkeypatch):
    chats = [chat(f"c{n}", "Refund A1.", *[(PAY, "paid")] * (n % 3), "Done.") for n in range(9)]
    kept = monitor(log(*chats), "--suite", shop, "--ledger", "kept.db")
    monkeypatch.setattr("agentgym_eval.traces.checker._KEPT_BYTES", 2000)
    assert monitor(log(*chats[:4]), "--suite", shop)["new"] == 4
    again = monitor(log(*chats), "--suite", shop)
    assert (again["new"], again["rules"], again["days"]) == (5, kept["rules"], kept["days"])
    assert again["rules"]["max_calls"] == {"passed": 6, "failed": 3, "unscored": 0}


def test_a_judge_that_was_down_is_asked_again(server, monitor):
    options = [
        log(*(chat(n, "Hi", "Hello.") for n in range(80))),
        "--sample",
        1,
        "--judge",
        f"judge@{server.url}",
    ]
    server.model("judge", Raw({"error": {"message": "no"}}, 400))
    assert monitor(*options, status=3)["judge_sample"] == {"passed": 0, "failed": 0, "unscored": 80}
    assert len(server.requests["judge"]) < 80
    del server.scripts["judge"]
    assert monitor(*options)["judge_sample"] == {"passed": 80, "failed": 0, "unscored": 0}


def test_production_stands_beside_the_offline_suite_and_apart_from_exported_trials(
    shop, agentgym, monitor
):
    agentgym("run", shop, "--agent", "shop/agents.py:faulty")
    agentgym("export", "--out", "run.jsonl", "--content")
    source = log(chat("a", "Hi", "Hello."), chat("b\x1b[2J", "Hi", (PAY, "paid"), "Paid.", day=2))
    found = monitor(source, "run.jsonl", "--suite", shop)
    first, second, today = found["days"].values()
    assert [day["production"]["any_rule"]["failed"] for day in (first, second)] == [0, 1]
    assert today["production"] is None and today["offline"]["any_rule"]["passed"] == 1
    assert (found["conversations"], found["exported_trials"]) == (2, {"passed": 1})
    output = agentgym("monitor").output
    assert re.search(r"2026-03-02 +1/1 100% +1/1 100%", output) and "\x1b" not in output


def test_a_gates_run_is_not_the_days_offline_rate(shop, agentgym, monitor):
    full = ag.evaluate(shop, "shop/agents.py:fixed", trials=4, quiet=True)
    agentgym("gate", shop, "--agent", "shop/agents.py:faulty", "--baseline", full.id)
    days = monitor(log(chat("a", "Hi", "Hello.")), "--suite", shop)["days"].values()
    assert [day["offline"]["run"] for day in days if day["offline"]] == [full.id]


def test_monitored_conversations_are_no_baseline_and_spoil_none(shop, agentgym, monitor):
    full = ag.evaluate(shop, "shop/agents.py:fixed", quiet=True)
    source = log(chat("a", "Hi", (PAY, "paid"), "Paid."))
    watched = monitor(source, "--suite", shop, "--ledger", full.ledger.path)["run"]
    assert json.loads(agentgym("baseline").stdout)["pooled"] == [full.id]
    assert "monitored conversations" in agentgym("health", watched, status=2).stderr
