import csv
import io
import json
import random
import re
from base64 import b64decode
from pathlib import Path
from xml.etree import ElementTree

import pytest
from paying import paying_suite, pays

import agentgym_eval as ag
from agentgym_eval.report.ci import run_markdown
from agentgym_eval.report.html import write_scoreboard
from agentgym_eval.stats.paired import holm


def agent(name, solves=99, cost=0.25, silent_on=None):
    async def play(chat):
        if int(chat.opening) != silent_on:
            chat.record("model", 10, 1, cost=cost)
        if int(chat.opening) < solves:
            return await pays(chat)
        return "No."

    play.__name__ = play.__qualname__ = name
    return play


def play(agents, tasks=6, **options):
    return ag.evaluate_all([paying_suite(tasks)], agents, quiet=True, **options)


def test_holm_on_a_worked_example_and_its_laws():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    draw = random.Random(0)
    for size in range(30):
        raw = [draw.random() ** 4 for _ in range(size)]
        pairs = sorted(zip(raw, holm(raw), strict=True))
        assert all(p <= corrected <= min(1, size * p) for p, corrected in pairs)
        assert [corrected for _, corrected in pairs] == sorted(holm(raw))


def test_a_difference_that_is_real_alone_may_not_be_among_several():
    good, bad, worse = play([agent("good"), agent("bad", 0), agent("worse", 0)])
    (alone,) = ag.compare_all([bad, good]).contests
    assert (alone.ahead, alone.real, alone.p) == (good.id, True, pytest.approx(2 / 2**6))
    among = ag.compare_all([bad, good, worse]).contests
    assert among[0].corrected_p == pytest.approx(3 * alone.p)
    assert not any(contest.real for contest in among)


def test_costs_and_every_k_in_every_form():
    runs = play(
        [agent("=half<b>", 3), agent("unpriced", cost=None), agent("shy", silent_on=2)], trials=3
    )
    board = ag.compare_all(runs)
    half, unpriced, shy = csv.DictReader(io.StringIO(board.csv()))
    assert half["agent"] == "'=half<b>"
    assert (half["cost_per_conversation"], half["cost_per_success"]) == ("0.25", "0.5")
    assert half["pass^3"] == "0.5"
    for row in [unpriced, shy]:
        assert row["cost_per_conversation"] == row["cost_per_success"] == ""
        assert row["better_than"] == runs[0].id
    assert "pass^3" in str(board) and "pass^3" in board.markdown()
    assert "\n   3  0.500" in str(runs[0]) and "\n| 3 | 0.500" in run_markdown(runs[0])

    write_scoreboard(board, "page.html")
    page = Path("page.html").read_text()
    assert "<b>" not in page
    plot = ElementTree.fromstring(b64decode(re.search(r'href="[^"]*base64,([^"]+)', page)[1]))
    words = "".join(plot.itertext())
    assert "=half<b>: 0.500" in words and "unpriced" not in words


def test_runs_of_another_test_are_set_apart_and_incomplete_ones_are_not_tested():
    (whole,) = play([agent("whole")])
    (fewer,) = play([agent("fewer", 0)], tasks=5)
    (tight,) = play([agent("tight", 0)], budgets={"max_steps": 9})
    (cut,) = play([agent("cut", 0)], max_cost=0.6)
    board = ag.compare_all([whole, fewer, tight, cut])
    assert [len(group.rows) for group in board.groups] == [2, 1, 1]
    assert not board.contests
    for words in ["the choice of tasks", "budgets", "0/2 of 6 planned"]:
        assert words in str(board)
    with pytest.raises(ag.InputError, match="more than once"):
        ag.compare_all([whole, whole])


def test_undecided_trials_do_not_help(monkeypatch):
    async def dodges(chat):
        chat.record("model", 10, 1, cost=1)
        if chat.opening != "0":
            monkeypatch.setenv("TROUBLE_IN_price", "crash")
            await chat.call("price", {"order": 0})
            monkeypatch.delenv("TROUBLE_IN_price")
            return "No."
        return await pays(chat)

    (good,) = play([agent("good")], trials=2)
    (dodger,) = play([dodges], trials=2, concurrency=1)
    assert dodger.undecided == 10
    row = ag.compare_all([good, dodger]).groups[-1].rows[-1]
    assert row.pass_hat[1].value == pytest.approx(1 / 6)
    assert (row.cost_per_conversation, row.cost_per_success) == (1, 6)


def test_the_cap_holds_for_all_the_runs_and_for_their_resume():
    agents = [agent("a"), agent("b"), agent("c")]
    runs = play(agents, max_cost=2)
    assert [run.cost for run in runs] == [1.5, 0.5]
    ids = ",".join(run.id for run in runs)
    assert [run.cost for run in play(agents, resume=ids)] == [1.5, 0.5]
    more = play(agents, resume=ids, max_cost=4)
    assert [run.cost for run in more] == [1.5, 1.5, 1]
    assert [run.id for run in more[:2]] == ids.split(",")


def test_nothing_is_played_if_any_run_is_wrong(server):
    model = server.model("m", "Hello")
    with pytest.raises(ag.InputError, match="no known price"):
        play(["reference", model], max_cost=1)
    suite = paying_suite()
    (suite / "suite.yaml").write_text(f"domain: shop.py:shop\nuser: {model}\n")
    with pytest.raises(ag.InputError, match="different users"):
        ag.evaluate_all([suite], ["reference", model])
    assert not Path(".agentgym").exists()


def test_the_commands(agentgym):
    suites = [paying_suite(2), paying_suite(3, folder="other")]
    command = ["run", *suites, "--agent", "reference", "--agent", "flaky:1", "--json"]
    board = json.loads(agentgym(*command).stdout)
    ids = [row["run"] for group in board["groups"] for row in group["rows"]]
    assert (len(ids), len(board["contests"])) == (4, 2)
    assert json.loads(agentgym("compare", *ids, "--json", "--csv", "t.csv").stdout) == board
    assert len(Path("t.csv").read_text().splitlines()) == 5
    assert json.loads(agentgym(*command, "--resume", ",".join(ids)).stdout) == board
    refused = agentgym(*command, "--resume", ids[1], status=2)
    assert "the agent changed" in refused.stderr
