"""Replies replayed from disk: what is paid for again, and what counts as evidence."""

import json
import random
import zlib
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest
from helpers import ANSWER, RENEW, edit
from model_server import Raw
from test_judge import RUBRICS, verdict

import agentgym_eval as ag
from agentgym_eval.gate import Baseline, compare, gate
from agentgym_eval.gate.history import Pool
from agentgym_eval.gate.sizing import _cost_per_trial
from agentgym_eval.models.cache import Store
from agentgym_eval.report.html import write_html
from agentgym_eval.runs.spending import Spending
from agentgym_eval.traces.spans import spans_of

DOWN = Raw({"error": "down"}, 500)
REPLY = 110e-6


def priced(server, name, *lines, **settings):
    server.model(name, *lines)
    return ag.Model(name, base_url=server.url, price=[1, 1], attempts=1, **settings)


@pytest.fixture
def bot(server):
    """A model that does the task in two replies, and never words its answer the same twice."""
    serial = count(1000)

    def line(request):
        if request["messages"][-1]["role"] == "tool":
            return f"{ANSWER} Reference R{next(serial)}."
        return RENEW

    return priced(server, "bot", line)


@pytest.fixture
def play(library, bot):
    def run(agent=bot, **options):
        return ag.evaluate(library, agent, **{"user": "none", "cache": True} | options)

    return run


def entries():
    return list(Path(".agentgym/cache").glob("*/*"))


def sent(server):
    return len(server.headers)


def test_a_rerun_replays_every_role_and_each_trial_keeps_its_own_replies(server, library, play):
    edit(library / "renew.yaml", "says: 5", RUBRICS)
    user = priced(server, "user", lambda r: "###STOP###" if ANSWER in str(r) else "Renew please")
    options = {"user": user, "judge": priced(server, "judge", verdict("pass")), "trials": 3}
    first = play(**options)
    assert (first.passed, sent(server), first.cached["trials"]) == (3, 18, 0)
    assert len({trial.said[-1] for trial in first.trials}) == 3

    again = play(**options)
    assert sent(server) == 18
    assert [(t.messages, t.scores) for t in again.trials] == [
        (t.messages, t.scores) for t in first.trials
    ]
    assert (again.cost, again.tokens) == (0, {"input": 0, "output": 0})
    assert again.cost_per_success == pytest.approx(2 * REPLY)
    assert again.measures["tokens"] == 220
    assert again.to_json()["cached"] == {
        "trials": 3,
        "replies": {"agent": 6, "judge": 6, "user": 6},
        "tokens": {"input": 1800, "output": 180},
        "saved": pytest.approx(18 * REPLY),
    }
    write_html(again, "report.html")
    for report in [str(again), Path("report.html").read_text()]:
        assert "from the cache, in 3 of 3 trials: agent 6, judge 6, user 6" in report


def test_spans_keep_replayed_tokens_apart_from_usage(play):
    for paid, replayed in [([200, 100, 100], [None] * 3), ([None] * 3, [200, 100, 100])]:
        run = play()
        spans = [s for s in spans_of(run.trials[0], run, False) if "execute_tool" not in s.name]
        assert [s.attributes.get("gen_ai.usage.input_tokens") for s in spans] == paid
        assert [s.attributes.get("agentgym.replayed.input_tokens") for s in spans] == replayed


def test_it_is_off_by_default_and_on_with_the_flag(server, library, bot, agentgym):
    command = ["run", library, "--agent", str(bot), "--user", "none", "--json"]
    agentgym(*command)
    assert not entries()
    agentgym(*command, "--cache")
    assert json.loads(agentgym(*command, "--cache").stdout)["cached"]["replies"] == {"agent": 2}
    assert json.loads(agentgym(*command).stdout)["cached"]["replies"] == {}
    assert sent(server) == 6


def test_only_the_same_request_of_the_same_trial_is_replayed(server, play):
    play()
    for other in [
        {"seed": 1},
        {"agent_version": "new weights"},
        {"agent": ag.Model("bot", base_url=server.url, temperature=0.5)},
        {"agent": ag.Model("bot", base_url=server.url, extra_headers={"X-Route": "b"})},
        {"cache": "elsewhere"},
    ]:
        assert play(**other).cached["trials"] == 0, other
    assert play(trials=2).cached["trials"] == 1


def test_a_request_that_is_made_again_gets_another_reply(server, play):
    model = priced(server, "fickle", "one", "two", "three")

    def agent(chat):  # on a thread
        return " ".join(chat.ask(model).text for _ in range(2))

    assert [play(agent).trials[0].said for _ in range(2)] == [["one two"]] * 2


def test_budgets_count_a_replay_as_they_counted_the_original(server, play, clock):
    slow = priced(server, "slow", clock.after(100, RENEW), ANSWER)
    assert play(slow).passed == 1
    assert play(slow, budgets={"max_tokens": 150}).trials[0].stop == "max_tokens"
    assert play(slow, budgets={"max_seconds": 50}).trials[0].stop == "max_seconds"
    assert sent(server) == 2


def test_an_error_is_not_stored_and_a_resume_keeps_the_cache(server, library, agentgym):
    model = priced(server, "shaky", RENEW, DOWN, ANSWER)
    assert ag.evaluate(library, model, user="none", cache=True).outages == 1
    assert len(entries()) == 1
    agentgym("resume")
    assert (ag.load_run().passed, sent(server)) == (1, 3)


def test_a_verdict_that_a_resume_gets_is_stored_too(server, library, play):
    edit(library / "renew.yaml", "says: 5", RUBRICS)
    judge = priced(server, "judge", DOWN, DOWN, verdict("pass"))
    assert play(judge=judge, resume=play(judge=judge).id).passed == 1
    assert play(judge=judge).cached["replies"] == {"agent": 2, "judge": 2}


def test_a_user_who_broke_down_at_the_start_is_asked_afresh(server, play):
    user = priced(server, "user", "###STOP###")
    first = play(user=user)
    assert (first.outages, first.trials[0].stop) == (1, "user_fault")
    server.model("user", "Renew please", "###STOP###")
    assert play(user=user, resume=first.id).passed == 1


def test_no_key_is_stored_and_a_renewed_one_changes_nothing(server, play, monkeypatch):
    key = "first-0123456789abcdef"
    monkeypatch.setenv("BOT_KEY", key)
    model = priced(server, "leaky", RENEW, f"{ANSWER} {key}", key_env="BOT_KEY")
    play(model)
    (entry,) = entries()
    assert key.encode() not in zlib.decompress(entry.read_bytes())
    monkeypatch.setenv("BOT_KEY", "second-0123456789abcdef")
    assert play(model).cached["replies"] == {"agent": 1}


def test_workers_share_the_cache(server, play):
    play(trials=1)
    assert play(trials=2, workers=2).cached["trials"] == 1
    assert (play(trials=2).cached["trials"], sent(server)) == (2, 4)


def test_a_value_is_read_whole_or_not_at_all():
    store = Store(Path("store"))
    values = [random.Random(seed).randbytes(2000).hex(" ").encode() for seed in range(40)]

    def put_and_get(value):
        store.put("abcd", value)
        return store.get("abcd")

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(put_and_get, values)) <= set(values)
    (file,) = Path("store").glob("*/*")
    whole = file.read_bytes()
    for size in [0, 1, len(whole) // 2, len(whole) - 1]:
        file.write_bytes(whole[:size])
        assert store.get("abcd") is None


def test_a_cache_that_cannot_be_used_is_refused_before_any_request(server, play):
    Path("taken").touch()
    for cache, problem in [("taken", "cannot use the cache"), (3, "True, False or a folder")]:
        with pytest.raises(ag.InputError, match=problem):
            play(cache=cache)
    assert sent(server) == 0


def test_replays_are_free_under_the_cap_but_do_not_let_it_be_overrun(play):
    play(trials=6)
    replay = play(trials=6, max_cost=REPLY / 10)
    assert replay.passed == 6
    spending = Spending(5 * REPLY)
    for attempt in replay.attempts:
        spending.add(ag.agents.choose_agent("reference"), attempt, [])
    assert (spending.allows(2), spending.allows(3)) == (True, False)


def test_a_gate_takes_no_cache_and_leaves_it_unread(server, library, bot, play, agentgym):
    base = play(trials=2)
    command = ["gate", library, "--agent", str(bot), "--user", "none", "--baseline", base.id]
    assert "no new evidence" in agentgym(*command, "--cache", status=2).output
    played = gate(library, bot, base, user="none").run
    assert played.finished and sent(server) == 4 + 2 * played.finished


def test_a_baseline_counts_each_sample_once_also_after_a_merge(play, agentgym):
    def depth(run):
        return len(Baseline.of(ag.load_run(run.id)).tasks["renew"].results)

    first = play(trials=2)
    replay = play(trials=2)
    assert (depth(first), depth(replay)) == (2, 2)
    assert Baseline.of(replay).pooled == (first.id,)
    play(trials=3, ledger="other.db")
    agentgym("merge", "other.db")
    assert depth(ag.load_run()) == 3
    agentgym("resume", replay.id, "--trials", 4)
    assert depth(replay) == 4
    assert depth(ag.regrade(replay.id)) == 4
    assert depth(play(trials=2, seed=1)) == 6


def test_a_replay_whose_original_is_not_pooled_is_a_baseline_at_its_full_cost(library, play):
    play(trials=2)
    edit(library / "renew.yaml", "says: 5", "says: weeks")
    pool = Pool.around(play(trials=2))
    assert pool.counts == {"renew": (2, 2)}
    assert _cost_per_trial(pool) == pytest.approx(2 * REPLY)


def test_a_run_and_its_replay_are_not_compared_as_independent(server, play):
    first, replay = play(trials=2), play(trials=2)
    for found in [compare(first, replay), compare(replay, first)]:
        assert (found.p_worse, found.p_better, found.pass_hat[1].low) == (None, None, None)
        assert "not independent samples" in str(found)
    write_html(replay, "report.html", against=first)
    assert "not independent samples" in Path("report.html").read_text()
    for other in [play(trials=2, seed=1), play(priced(server, "other", "No."), trials=2)]:
        assert compare(other, replay).p_worse is not None
