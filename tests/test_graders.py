"""Outcome graders and regrading."""

import json
import time

import pytest
from helpers import ANSWER, RENEW, edit, good_agent

import agentgym_eval as ag

CHECKS = """
import numpy, agentgym_eval as ag

def gives(trial, value):
    return value

async def explains(trial):
    return ag.Score(numpy.float32(0.5), "half way")

def crashes(trial):
    raise KeyError("oops")

def hangs(trial):
    __import__("time").hang()

def vandal(trial):
    trial.changes[0].after["weeks"] = 99
    trial.actions[0].arguments["weeks"] = 1
    with trial.state() as db:
        db.execute("DELETE FROM loans")
    return True
"""


@pytest.fixture
def graded(library, one_trial):
    def play(*graders, agent=good_agent, **options):
        (library / "checks.py").write_text(CHECKS)
        edit(
            library / "renew.yaml",
            "- matches_reference\n    - says: 5",
            "\n    ".join(f"- {g}" for g in graders),
        )
        return one_trial(agent, library, **options)

    return play


@pytest.mark.parametrize(
    ("sql", "expect", "value"),
    [
        ("SELECT weeks FROM loans WHERE id = 'L7'", "5", 1),
        ("SELECT weeks FROM loans WHERE id = 'L7'", "5.04, tolerance: 0.05", 1),
        ("SELECT weeks FROM loans WHERE id = 'L7'", "5.06, tolerance: 0.05", 0),
        ("SELECT weeks FROM loans WHERE id = 'L0'", "null", 0),
        ("SELECT weeks FROM loans WHERE id = 'L0'", "[]", 1),
        ("SELECT weeks FROM loans", "5", 0),
        ("SELECT id FROM loans", "[L9, L7, L8]", 1),
        ("SELECT id FROM loans ORDER BY id", "[L9, L7, L8]", 0),
        ("SELECT id FROM loans WHERE id != '(' ORDER BY id", "[L9, L7, L8]", 0),
        ("SELECT id FROM loans WHERE id != 'order by'", "[L9, L7, L8]", 1),
        ("SELECT id FROM loans WHERE id IN (SELECT id FROM loans ORDER BY id)", "[L9, L7, L8]", 1),
        ("SELECT rank() OVER (ORDER BY id) FROM loans", "[3, 1, 2]", 1),
        ("SELECT '2026-03-01T10:00:00+01:00'", "'2026-03-01 09:00:00'", 1),
        ("SELECT '2026-03-01T10:00:00'", "'2026-03-01 09:00:00'", 0),
        ("SELECT id, weeks FROM loans WHERE renewals", "[[L8, 3.0], {weeks: 5, id: L7}]", 1),
        ("SELECT id, weeks FROM loans", "[L7]", None),
        ("SELECT nothing FROM loans", "1", None),
        ("DELETE FROM loans", "[]", None),
    ],
)
def test_sql(graded, sql, expect, value):
    trial = graded(f'{{sql: "{sql}", expect: {expect}}}')
    assert trial.scores[0].value == value
    assert value != 0 or ("expected" in trial.reason and "actual" in trial.reason)


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ('```json\n{"weeks": 5}\n```', ""),
        ('{"weeks": "5"}', "$.weeks: '5' is not of type"),
        ("Five", "not JSON"),
    ],
)
def test_answer_schema(graded, answer, reason):
    trial = graded(
        "answer_schema: {properties: {weeks: {type: integer}}}", agent=lambda chat: answer
    )
    assert (trial.passed, reason in trial.reason) == (not reason, True)


@pytest.mark.parametrize(
    ("value", "outcome"),
    [
        ("true", "passed"),
        ("false", "failed"),
        ("0.9", "failed"),
        ("2", "unscored"),
        ("ok", "unscored"),
        ("null", "unscored"),
    ],
)
def test_a_function_returns_a_bool_or_a_share_and_nothing_else(graded, value, outcome):
    assert graded(f"{{python: checks.py:gives, arguments: {{value: {value}}}}}").outcome == outcome


def test_weights_give_partial_credit_and_advisory_checks_decide_nothing(graded):
    trial = graded(
        "matches_reference",
        "{python: checks.py:explains, required: false, weight: 3}",
        "{says: x, required: false}",
    )
    assert (trial.passed, trial.credit, trial.scores[1].reason) == (
        True,
        (1 + 3 * 0.5) / 4,
        "half way",
    )


@pytest.mark.parametrize(("other", "outcome"), [("says: 5", "unscored"), ("says: 6", "failed")])
def test_a_crashed_grader_is_never_a_pass_and_undoes_no_failure(graded, other, outcome):
    assert graded("python: checks.py:crashes", other).outcome == outcome


def test_an_advisory_check_that_cannot_be_scored_earns_no_credit(graded):
    assert (
        graded(
            "matches_reference", "{python: checks.py:crashes, required: false, weight: 3}"
        ).credit
        == 0.25
    )


def test_a_grader_that_hangs_leaves_the_trial_unscored(graded, clock, monkeypatch):
    monkeypatch.setattr(time, "hang", lambda: clock.skip(3601) or time.sleep(30), raising=False)
    trial = graded("python: checks.py:hangs")
    assert (trial.outcome, trial.reason) == (
        "unscored",
        "hangs: grading was still going after 3600 s",
    )


def test_a_grader_cannot_change_what_it_grades(graded):
    trial = graded(
        "python: checks.py:vandal",
        "matches_reference",
        '{sql: "SELECT count(*) FROM loans", expect: 3}',
    )
    assert (trial.passed, trial.changes[0].after["weeks"], trial.actions[0].arguments) == (
        True,
        5,
        RENEW["arguments"],
    )


def test_the_first_wrong_step_is_the_write_that_the_reference_does_not_make(graded):
    def agent(chat):
        chat.call(**RENEW)
        chat.call("renew", {"loan_id": "L9", "weeks": 1})
        return ANSWER

    assert graded("matches_reference", agent=agent).first_wrong_step == 2


def test_regrading_calls_no_agent_and_keeps_both_grades(agentgym, library):
    played = []

    async def agent(chat):
        played.append(await chat.call("no_such_tool"))
        await good_agent(chat)

    first = ag.evaluate(library, agent, user="scripted", trials=2)
    same = ag.regrade(first)
    assert (same.trials, same.spec.versions) == (first.trials, first.spec.versions)

    edit(
        library / "renew.yaml",
        "says: 5",
        "{sql: \"SELECT weeks FROM loans WHERE id = 'L7'\", expect: 4}",
    )
    second = json.loads(agentgym("regrade", first.id, "--json").stdout)
    assert (len(played), second["passed"], second["failed"]) == (2, 0, 2)
    assert second["versions"]["grader"] != first.spec.versions.grader
    assert "expected 4, actual 5" in agentgym("show").stdout
    assert json.loads(agentgym("report", first.id, "--json").stdout)["passed"] == 2

    edit(library / "library.sql", "Maps", "Charts")
    assert "another world" in agentgym("regrade", status=2).stderr


def test_a_python_graders_version_follows_its_source(graded, library):
    graded("python: checks.py:crashes")
    before = ag.load_suite(library).grader_version
    edit(library / "checks.py", "oops", "something else")
    assert ag.load_suite(library).grader_version != before
