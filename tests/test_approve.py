"""Drafts of `changes` from good trials."""

import time
from pathlib import Path

import yaml
from click.testing import CliRunner

import agentgym_eval as ag
from agentgym_command import main
from agentgym_eval.audit.approval import draft_changes
from agentgym_eval.trial import Stop


def trials(*changes):
    span = time.time(), time.time()
    return [
        ag.Trial("t", 0, Stop.AGENT_STOP, (), tuple(rows), number=number, span=span)
        for number, rows in enumerate(changes, 1)
    ]


def inserted(table, **row):
    return ag.Change(table, {"id": row["id"]} if "id" in row else {}, None, row)


def refund(id, reason="broken", amount="50.90"):
    today = time.strftime("%Y-%m-%d")
    order = {"id": "A1", "status": "paid", "total": 5, "at": None}
    return [
        ag.Change("orders", {"id": "A1"}, order, order | {"status": "refunded", "at": today}),
        inserted("refunds", id=id, amount=amount, reason=reason, items=1),
        inserted("ledger", refund_id=id, delete=False),
    ]


def test_a_draft_keeps_what_is_shared_and_ties_generated_ids():
    for ids in (["x7", "y8", "z9"], [1, 1, 1]):
        draft = draft_changes(trials(*map(refund, ids, "abc")), ())
        assert draft.entries == [
            {"update": "orders", "id": "A1", "status": "refunded", "$may_change": ["at"]},
            {"insert": "refunds", "id": {"$same": "id1"}, "amount": "50.90", "items": 1},
            {"insert": "ledger", "refund_id": {"$same": "id1"}, "ledger.delete": False},
        ]
        assert 'the trials disagree on refunds.reason, so any passes: "a", "b", "c"' in draft.notes


def test_rows_are_recognised_in_any_order():
    def lines(*items):
        return [inserted("lines", id=id, item=item) for id, item in enumerate(items)]

    draft = draft_changes(trials(lines("a", "b"), lines("b", "a"), lines("a", "b")), ())
    assert draft.entries == [{"insert": "lines", "item": "a"}, {"insert": "lines", "item": "b"}]


def test_there_is_no_draft_from_trials_that_disagree():
    draft = draft_changes(trials(refund("x"), [], refund("y")), ())
    assert draft.entries is None
    assert draft.notes[-1] == "trial 2: nothing"
    assert draft.notes[-2].startswith("trial 1,3: insert ledger (x1)")


def test_the_command_writes_a_draft_that_grades_and_overwrites_nothing(library):
    def cli(*arguments):
        return CliRunner().invoke(main, [*map(str, arguments)])

    ag.evaluate(library, "reference", trials=3, user="none")
    few = cli("approve", "--trial", 1, "--trial", 2)
    assert (few.exit_code, "too few good trials: it has 2" in few.stdout) == (1, True)
    assert cli("approve", "--output", "draft.yaml").exit_code == 0
    (draft,) = yaml.safe_load(Path("draft.yaml").read_text())
    Path("draft.yaml").write_text("mine")
    assert cli("approve", "--output", "draft.yaml").exit_code == 2
    assert Path("draft.yaml").read_text() == "mine"

    file = library / "renew.yaml"
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | draft))
    assert ag.evaluate(library, "reference", user="none").passed == 1
    assert ag.evaluate(library, lambda chat: chat.say("No."), user="none").failed == 1
