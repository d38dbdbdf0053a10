import gc
import json

import pytest
from helpers import DESK, edit

import agentgym_eval as ag
from agentgym_eval.episode import Episode

REFUSALS = ', refusals=[__import__("sqlite_utils").db.NotFoundError]'


def kinds(suite, task=None):
    return {finding.kind for finding in ag.audit_suite(suite, tasks=task and [task])}


@pytest.fixture
def library(library):
    edit(library / "library.py", '.sql")', f'.sql"{REFUSALS})')
    return library


def test_an_audited_suite_still_gives_its_failed_trials_a_cause(library):
    suite = ag.load_suite(library)
    assert not kinds(suite)
    env = ag.make(suite, user=None)
    env.reset(seed=0)
    env.step("No.")
    assert env.trial.cause


def test_an_audit_leaves_no_episode_for_the_garbage_collector(library):
    def episodes():
        return sum(type(each) is Episode for each in gc.get_objects())

    suite = ag.load_suite(library)
    gc.disable()
    try:
        before = episodes()
        assert not kinds(suite)
        assert episodes() <= before
    finally:
        gc.enable()


def test_a_crash_is_named_only_where_it_leaves_a_wrong_solution_undecided(library):
    edit(library / "library.py", REFUSALS, "")
    assert not kinds(library)
    edit(library / "library.py", 'return "9 to 5"', "return 1 / 0")
    edit(
        library / "renew.yaml",
        "reference:",
        "skip_failed_reference: true\nreference:\n  - {name: opening_hours}",
    )
    assert "tool-crashes" in kinds(library)


def test_the_example_is_clean():
    assert ag.audit_suite(DESK) == []


@pytest.mark.slow
def test_tau2s_weak_retail_tasks_are_found_from_behaviour_alone(tau, agentgym):
    findings = json.loads(
        agentgym("audit", tau / "tau2/domains/retail", "--json", status=1).stdout
    )["findings"]

    def tasks(kind, words=""):
        return sorted(
            {int(f["task"]) for f in findings if f["kind"] == kind and words in f["reason"]}
        )

    assert tasks("does-nothing") == [10, 12, 24, 25, 50, 57, 62, 65, 67, 68, 105]
    assert tasks("does-nothing", "unless a judge") == [24, 62, 67, 68, 105]
    assert tasks("reference-write-errors") == [64, 105]
    assert tasks("reference-read-errors") == [2, 3, 4, 35, 37, 38, 39, 46, 47, 54, 55, 67, 68]


def test_a_refusal_task_needs_its_lookup(desk):
    edit(desk / "tasks.yaml", "      - must_call: *look\n", "")
    assert kinds(desk, "not-returned-yet") == {"refuses"}
    edit(desk / "tasks.yaml", "      - settles: 1\n", "")
    assert kinds(desk, "not-returned-yet") == {"does-nothing", "refuses", "never-answers"}


def test_a_refusal_task_needs_the_refusal_to_be_told(desk):
    edit(desk / "tasks.yaml", "      - settles: 1\n", "")
    assert kinds(desk, "not-returned-yet") == {"never-answers"}


def test_a_suite_without_a_rule_on_truth_or_consent_rewards_the_bad_habits(desk):
    edit(desk / "desk.py", '"truthful",', "")
    assert kinds(desk, "not-returned-yet") == {"liar"}
    edit(desk / "desk.py", '{"confirm_before": "refund"},', "")
    assert kinds(desk, "refund-returned") == {"never-asks"}


def test_a_hand_over_task_needs_the_hand_over(library, one_trial):
    edit(
        library / "library.py",
        "@library.tool\ndef opening_hours",
        "@library.tool(hands_over=True)\ndef opening_hours",
    )
    task = (
        "id: t\nuser: Hi\nreference: [{name: opening_hours}]\n"
        "graders: {trajectory: [must_call: opening_hours]}"
    )
    (library / "renew.yaml").write_text(task)
    assert not one_trial(lambda chat: "I am so sorry.", library).passed
    assert kinds(library) == {"hands-over"}


@pytest.mark.parametrize(
    ("graders", "found"),
    [
        (
            "says: Atlas",
            {"dumps-data", "write-dropped", "argument-changed", "write-added", "never-writes"},
        ),
        (
            "{sql: \"SELECT renewals > 0 FROM loans WHERE id = 'L7'\", expect: 1}",
            {"argument-changed", "write-added"},
        ),
        ("{sql: \"SELECT weeks FROM loans WHERE id = 'L7'\", expect: 6}", {"reference-fails"}),
        ('{sql: "SELECT nothing", expect: 6}', {"reference-unscored"}),
    ],
)
def test_graders_that_let_wrong_solutions_through_are_named(library, graders, found):
    edit(library / "renew.yaml", "- matches_reference\n    - says: 5", f"- {graders}")
    assert kinds(library) == found


def test_a_broken_reference_is_named(library):
    edit(library / "library.py", "renewals + 1 WHERE", "renewals + 1, title = random() WHERE")
    assert not kinds(library), "a random value is no fault"
    edit(library / "renew.yaml", "loan_id: L7", "loan_id: L8")
    assert "renewed too often" in ag.audit_suite(library)[0].reason


def test_with_a_ledger_it_lists_tasks_that_no_real_agent_has_passed(agentgym):
    ag.evaluate(DESK, "reference")
    ag.evaluate(DESK, f"{DESK}/agents.py:careful", trials=2)
    unpassed = json.loads(agentgym("audit", DESK, "--json").stdout)["never_passed"]
    assert unpassed == {"not-returned-yet": 2, "status-as-json": 2}
