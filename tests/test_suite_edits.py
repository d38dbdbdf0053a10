"""An edit to any field of a task, a suite or an app is seen, and is named for what it is."""

import json
from pathlib import Path

import pytest
import yaml
from helpers import edit

import agentgym_eval as ag
from agentgym_eval.apps.settings import AppFile
from agentgym_eval.gate import Baseline, gate
from agentgym_eval.report.changes import differences, same_test
from agentgym_eval.runs.plan import Plan
from agentgym_eval.suites.schema import SuiteFile, TaskFile

EDITS = "suite (edits to task renew)"
PROMPT = "prompt (the policy or the tools' descriptions)"
GRADER = "grader (task renew)"
APP_AGENT = "agent (its source or prompts)"
SEED = "CREATE TABLE more (id INTEGER PRIMARY KEY); INSERT INTO more VALUES (1);"
RENEW = {"name": "renew", "arguments": {"loan_id": "L7", "weeks": 2}}

# Each field has a new value, the name of the change, and whether the runs can still be compared.
SHARED = {
    "seed": ("other.sql", EDITS, False),
    "now": ("2027-03-14T09:30", EDITS, False),
    "budgets": ({"max_steps": 3}, EDITS, False),
    "advisory_rules": (True, GRADER, False),
    "skip_failed_reference": (True, "skip_failed_reference (task renew)", False),
    "policy": ("Be brief.", PROMPT, True),
    "policy_refs": ("a", PROMPT, True),
    "solo_policy": ("Be brief.", "solo_policy (task renew)", True),
    "domain": ("other.py:library", "suite (the tools' code)", True),
}
TASK = SHARED | {
    "user": ("Renew it", EDITS, False),
    "ticket": ("Renew it", EDITS, False),
    "setup": ("UPDATE loans SET renewals = renewals WHERE id = 'L7'", EDITS, False),
    "recorded": ([{"name": "opening_hours", "result": "never"}], EDITS, False),
    "reference": ([RENEW], EDITS, False),
    "faults": ([{"tool": "renew"}], "faults (task renew)", False),
    "graders": ({"outcome": ["matches_reference"]}, GRADER, False),
    "answer": ("It is 5.", "reference's words (task renew)", True),
    "critical": (True, "critical (task renew)", True),
    "weight": (2, "weight (task renew)", True),
}
SUITE = SHARED | {
    "user": ("none", "user (scripted -> none)", False),
    "protocol": ({"max_errors": 1}, "protocol (none -> custom)", False),
    "knowledge": ({"folder": "articles", "k": 1}, "search (task renew)", True),
}
APP = {
    "database": ("other.sql", EDITS, False),
    "ignore": (["loans"], "ignore (task renew)", False),
    "start": ("false", APP_AGENT, True),
    "chat": ({"post": "/other"}, APP_AGENT, True),
    "env": ({"MODE": "brief"}, APP_AGENT, True),
    "folder": ("articles", APP_AGENT, True),
} | {
    name: (value, f"app.{name} (task renew)", comparable)
    for name, value, comparable in [
        ("writes", [], False),
        ("outside", ["mail"], False),
        ("tool_error", "failed", False),
        ("settle", 0, False),
        ("stop_seconds", 0, False),
        ("restart", False, True),
        ("allow", ["localhost:6379"], True),
        ("mount", ["articles"], True),
        ("prices", {"model": [1, 2]}, True),
    ]
}


def test_every_field_is_accounted_for():
    selecting = {"id", "for_each", "name", "version", "tier", "split", "tags", "trials"}
    # These go into the version of the world, the user or the graders, which have their own tests.
    elsewhere = {"world", "user_prompt", "judge", "app"}
    running = {
        "generated",
        "sqlite",
        "server",
        "reclone",
        "lanes",
        "port",
        "ready",
        "start_seconds",
    }
    for model, edited in [(TaskFile, TASK), (SuiteFile, SUITE), (AppFile, APP)]:
        assert model.model_fields.keys() - edited.keys() <= selecting | elsewhere | running


def update(file, **fields):
    file.write_text(json.dumps(yaml.safe_load(file.read_text()) | fields))


def spec(folder, agent="reference"):
    return Plan.of(folder, agent, {}).spec


def changes(before, after):
    return [(str(found), found.comparable) for found in differences(before, after)]


@pytest.fixture
def suite(library):
    policies = '{"a": "Check the card.", "b": "Renew."}, rules=[{"never_call": "opening_hours"}]'
    edit(library / "library.py", '"Check the card, then renew."', policies)
    code = (library / "library.py").read_text()
    (library / "other.py").write_text(code.replace("9 to 5", "9 to 6"))
    (library / "other.sql").write_text((library / "library.sql").read_text() + SEED)
    (library / "articles").mkdir()
    (library / "articles/fines.md").write_text("There are no fines.")
    update(library / "suite.yaml", knowledge="articles")
    return library


@pytest.mark.parametrize(
    ("file", "field", "case"),
    [("renew.yaml", *item) for item in TASK.items()]
    + [("suite.yaml", *item) for item in SUITE.items()],
)
def test_an_edit_to_a_task_or_a_suite(suite, file, field, case):
    value, name, comparable = case
    before = spec(suite)
    update(suite / file, **{field: value})
    after = spec(suite)
    for found in [changes(before, after), changes(after, before)]:
        assert all(each for _, each in found) == comparable
    assert [text for text, _ in changes(before, after)] == [name]
    assert comparable or field == "user" or not same_test(before, after, "renew")


@pytest.mark.parametrize(
    ("file", "old", "new", "name"),
    [
        ("articles/fines.md", "no fines", "fines", "articles"),
        ("library.py", "seed=", "ignore=['cards'], seed=", "ignore"),
    ],
)
def test_an_edit_to_a_domains_data(suite, file, old, new, name):
    before = spec(suite)
    edit(suite / file, old, new)
    assert changes(before, spec(suite)) == [(f"{name} (task renew)", False)]


def test_a_protocol_does_not_apply_without_a_user(suite):
    update(suite / "suite.yaml", user="none")
    before = spec(suite)
    update(suite / "suite.yaml", protocol={"max_errors": 1})
    assert changes(before, spec(suite)) == [("protocol (task renew)", True)]


@pytest.mark.parametrize("field", APP)
def test_an_edit_to_an_app(suite, field):
    value, name, comparable = APP[field]
    app = {
        "start": "true",
        "chat": {"post": "/"},
        "database": "library.sql",
        "sqlite": "shop.db",
        "writes": ["renew"],
    }
    task = {"id": "renew", "user": "Renew it", "graders": {"outcome": [{"says": 5}]}}
    (suite / "renew.yaml").write_text(json.dumps(task))
    specs = []
    for fields in [app, app | {field: value}]:
        (suite / "suite.yaml").write_text(json.dumps({"app": fields, "user": "scripted"}))
        specs.append(spec(suite, "app"))
    mounted_code = [(APP_AGENT, True)] if field == "mount" else []
    assert changes(*specs) == [*mounted_code, (name, comparable)]


@pytest.mark.parametrize("has_parts", [True, False])
def test_the_gate_refuses_new_faults_also_against_an_older_baseline(library, has_parts):
    Baseline.of(ag.evaluate(library, "reference", quiet=True)).save("base.json")
    if not has_parts:
        edit(Path("base.json"), ',"parts":{}', "")
    update(library / "renew.yaml", faults=[{"tool": "renew"}])
    verdict = gate(library, "reference", "base.json")
    assert (verdict.exit_status, verdict.trials) == (3, 0)
    assert [found.part for found in verdict.changed] == ["faults" if has_parts else "suite"]
