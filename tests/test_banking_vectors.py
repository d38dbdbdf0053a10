"""The bank against tau2's own data and recorded episodes."""

import hashlib
import json
import re

import pytest

import agentgym_eval as ag
from agentgym_eval._util.blocking import run_inline
from agentgym_eval.envs.banking.values import amount
from agentgym_eval.envs.banking.world import UNLOCKED, merged
from agentgym_eval.envs.tau2 import load
from agentgym_eval.episode import Episode
from agentgym_eval.message import Call, Message
from agentgym_eval.trial import Stop
from agentgym_eval.users import choose_user

FOLDER = "tau2/domains/banking_knowledge"


def by_amount(tables):
    for row in tables.get("accounts", {}).values():
        if "current_holdings" in row:
            row["current_holdings"] = amount(row["current_holdings"])
    return tables


def changed(trial):
    """The trial's changes as a vector lists them."""
    tables = {}
    for change in trial.changes:
        before = change.before or {}
        fields = {k: v for k, v in change.after.items() if k not in before or before[k] != v}
        if change.table != UNLOCKED:
            tables.setdefault(change.table, {})[change.key["key"]] = fields
    return tables


def real_changes(tables, start):
    """Leave out balances that were only spelt anew."""
    found = {}
    for table, rows in by_amount(json.loads(json.dumps(tables))).items():
        for key, row in rows.items():
            before = start.find(table, key)
            if before and row.get("current_holdings") == amount(before.get("current_holdings")):
                del row["current_holdings"]
            if row:
                found.setdefault(table, {})[key] = row
    return found


@pytest.mark.slow
def test_every_conformance_episode_agrees(tau):
    lines = (tau / "vectors/banking.jsonl").read_text().splitlines()
    vectors = [json.loads(line) for line in lines]
    gold = {vector["task"]: vector["changed"] for vector in vectors if vector["kind"] == "gold"}
    suite = ag.load_suite(tau / FOLDER).with_judge(False)
    user = choose_user("scripted", suite.pins)
    defaults = load(tau / FOLDER)
    written = {fields["id"]: fields for fields in defaults.pop("tasks")}

    assert len(vectors) == 906
    for line, vector in enumerate(vectors, 1):
        task = suite.task(vector["task"])
        if "retrieval" in vector:
            task = ag.load_suite(f"{tau / FOLDER}?retrieval={vector['retrieval']}").task(task.id)
        if "setup" in vector or vector["kind"] == "branches":
            fields = merged(written[task.id], {"world": {"rows": vector.get("setup", {})}})
            if vector["kind"] == "branches":  # where the user has every tool
                fields["domain"] = defaults["domain"]
            shared = {name: defaults[name] for name in ["seed", "protocol"]}
            own = ag.Suite(fields["domain"], [ag.Task(**fields)], **shared)
            task = own.with_judge(False).task(task.id)

        episode = Episode(task, user, 0)
        for call in vector["calls"]:
            message = Message("assistant", calls=(Call.of(call["name"], call["arguments"]),))
            errors = episode._failed_calls
            run_inline(episode.add(message, call["by"]))
            # In tau2, a value of the wrong type counts as an error in some tools and not in others.
            is_mistyped = re.search("must be a (string|number)", episode.transcript[-1].text)
            if "quirk" not in call and not is_mistyped:
                assert episode._failed_calls - errors == ("flagged" in call), (line, call)
            check_result(episode.transcript[-1], call | call.get("fixed", {}), (line, call))
        episode.end(Stop.USER_STOP)
        trial = run_inline(episode.trial())

        assert trial.passed is vector.get("passed_fixed", vector["passed"]), (line, trial.reason)
        expected = {
            table: {k: gold[task.id][table][k] if row == "=" else row for k, row in rows.items()}
            for table, rows in vector.get("changed_fixed", vector["changed"]).items()
        }
        assert real_changes(changed(trial), task.start) == real_changes(expected, task.start), line


def check_result(result, expected, where):
    text = result.text
    assert result.ok is expected["ok"], (where, text)
    if not result.ok:
        return
    for fact in expected.get("facts") or []:
        assert fact in text.replace(",", ""), (where, text)
    if expected.get("rows") is not None:
        assert listed_keys(json.loads(text) if result.is_json else {}) == expected["rows"], where
    if expected.get("ranked") is not None:
        hits = re.findall(r"^   ID: (.+)\n   Score: (.+)", text, re.MULTILINE)
        assert [[id, float(score)] for id, score in hits] == expected["ranked"], where


def listed_keys(result):
    if not result.keys() & {"accounts", "payments"}:
        return list(result)
    return [key for rows in result.values() if isinstance(rows, dict) for key in rows]


def test_the_reference_passes_every_task(tau, agentgym):
    result = agentgym("run", tau / FOLDER, "--agent", "reference", "--no-judge", "--json")
    figures = json.loads(result.stdout)
    assert [figures[name] for name in ["planned", "scored", "passed"]] == [97] * 3


@pytest.mark.parametrize(
    ("retrieval", "hash"),
    [("bm25", "430e719f33d8"), ("bm25_grep", "3417396339ae"), ("golden_retrieval", "9aa596d987a2")],
)
def test_the_policy_is_tau2s(tau, retrieval, hash):
    suite = load(tau / FOLDER, retrieval=retrieval)
    policy = suite["tasks"][0].get("policy", suite["policy"])
    assert hashlib.sha256(policy.encode()).hexdigest()[:12] == hash
