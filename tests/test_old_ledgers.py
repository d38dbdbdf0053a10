"""A ledger of release 0.1.0 opens whole. The figures here are those that it reported."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from helpers import ANSWER, LIBRARY, ROOT

import agentgym_eval as ag
from agentgym_eval.message import to_json
from agentgym_eval.runs.ledger import Ledger

# Kind, planned, passed, failed, unscored, attempts, input tokens and cost.
FIGURES = [
    (
        "run",
        5,
        3,
        1,
        1,
        8,
        800,
        2,
    ),  # resumed after an outage and two crashed tools, of which one crashed again
    ("regraded", 5, 3, 1, 1, 5, 500, 1.25),
    ("run", 2, 2, 0, 0, 2, 0, 0),
    ("gate", 2, 0, 2, 0, 2, 0, 0),
    (
        "run",
        5,
        2,
        1,
        2,
        5,
        600,
        0.00066,
    ),  # resumed after its judge abstained twice and was down once
]


@pytest.fixture
def old():
    with closing(sqlite3.connect("old.db")) as db:
        db.executescript((ROOT / "tests" / "released" / "ledger-0.1.0.sql").read_text())
    return "old.db"


def runs(path):
    return [ag.load_run(id, path) for id, _ in Ledger(path).runs()]


def figures(run):
    counts = run.planned, run.passed, run.failed, run.unscored, len(run.attempts)
    return run.kind, *counts, run.tokens["input"], round(run.cost, 8)


def test_its_figures_transcripts_and_labels_are_as_they_were(old):
    played, *_, judged = found = runs(old)
    assert list(map(figures, found)) == FIGURES
    assert [trial.outcome for trial in played.trials] == [
        "passed",
        "failed",
        "passed",
        "passed",
        "unscored",
    ]
    assert [trial.outcome for trial in judged.trials] == [
        "passed",
        "failed",
        "passed",
        "unscored",
        "unscored",
    ]
    assert played.trials[4].stop == "tool_fault"
    assert (
        played.trials[1].reason == 'matches_reference: loans[id="L7"].weeks: expected 5, actual 4'
    )
    assert [message.text for message in played.trials[1].messages] == [
        "Keep the atlas two more weeks\ncard: 40112",
        "",
        '{"id":"L7","card":"40112","title":"Atlas","weeks":4,"renewals":1}',
        ANSWER,
    ]
    assert [(label["trial"], label["label"]) for label in judged.ledger.labels()] == [
        (1, "pass"),
        (2, "fail"),
    ]
    assert [attempt.unscored_kind for attempt in judged.results[3:]] == ["undecided", "outage"]


def test_reading_it_changes_no_byte(agentgym, old):
    before = Path(old).read_bytes()
    assert agentgym("runs", "--ledger", old).stdout.count("library") == 5
    assert ANSWER in agentgym("show", runs(old)[0].id, "--ledger", old).stdout
    agentgym("report", runs(old)[0].id, "--html", "r.html", "--ledger", old, status=3)
    assert Path(old).read_bytes() == before


def test_it_merges_and_takes_new_runs(agentgym, old):
    assert "5 new runs, 25 new trials" in agentgym("merge", old, "--ledger", "new.db").stdout
    assert (list(map(figures, runs("new.db"))), Ledger("new.db").labels()) == (
        FIGURES,
        Ledger(old).labels(),
    )
    assert ag.evaluate(LIBRARY, "reference", ledger=old).passed == 1
    assert [figures(run) for run in runs(old) if run.spec.suite.source == "library"] == FIGURES


def test_the_empty_file_that_it_left_after_a_kill_is_refused(agentgym):
    with closing(sqlite3.connect("copy.db")) as db:
        db.execute("PRAGMA journal_mode = WAL")
    assert "copy.db is empty" in agentgym("merge", "copy.db", status=2).stderr


def test_nothing_that_it_stored_about_a_run_is_lost_in_its_spec(old):
    with closing(sqlite3.connect(old)) as db:
        stored = {id: json.loads(text) for id, text in db.execute("SELECT id, plan FROM runs")}
    for data in stored.values():
        data.get("gate", {}).pop("key", None)  # only release 0.1.0 found a gate's run by it
    specs = dict(Ledger(old).runs())
    assert {id: json.loads(to_json(spec.to_json())) for id, spec in specs.items()} == {
        id: _with_gate_defaults(data) for id, data in stored.items()
    }


def _with_gate_defaults(data):
    if "gate" in data:
        return data | {"gate": {"tree": None, "outputs": []} | data["gate"]}
    return data
