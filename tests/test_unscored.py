"""Outages and undecided trials: who is blamed, what is retried, and that no agent gains by them."""

import asyncio
import gc
import itertools
import json
import math
import os
import random
import threading
import urllib.request
from pathlib import Path

import aiohttp
import httpx
import openai
import pytest
import requests
from helpers import edit
from model_server import HANG, Raw
from paying import paying_suite, pays
from test_judge import verdict

import agentgym_eval as ag
from agentgym_eval import rl
from agentgym_eval.gate import compare, gate
from agentgym_eval.gate.baseline import Baseline
from agentgym_eval.runs.results import MAX_REPLAYS


def play(suite, agent, **options):
    return ag.evaluate(suite, agent, **{"quiet": True} | options)


@pytest.fixture
def scripted(monkeypatch):
    """Play calls. `"pay:crash"` breaks a tool, `"pay:"` mends it, and an exception is raised."""

    def one(*moves, suite=None, **options):
        async def agent(chat):
            for move in moves:
                if isinstance(move, BaseException):
                    raise move
                if isinstance(move, str):
                    tool, kind = move.split(":")
                    monkeypatch.setenv(f"TROUBLE_IN_{tool}", kind)
                else:
                    await chat.call(*move)
            return "Done."

        (trial,) = play(suite or paying_suite(), agent, **options).trials
        return trial

    return one


def pay(order, **more):
    return "pay", {"order": order} | more


def price(order):
    return "price", {"order": order}


def kind(trial):
    return trial.unscored_kind or trial.outcome


@pytest.mark.parametrize(
    ("moves", "expected"),
    [
        ([pay(99)], "failed"),
        ([price(99)], "failed"),
        ([pay(99), pay(0)], "passed"),
        ([pay(0), pay(0)], "passed"),
        (["pay:crash", pay(0)], "undecided"),
        (["price:crash", price(3)], "undecided"),
        (["price:crash", price(0), KeyError("price")], "undecided"),
        (["price:crash", price(0), pay(0)], "passed"),
        (["pay:crash", pay(0), "pay:", pay(0)], "passed"),
        ([pay(0), "pay:crash", pay(1)], "undecided"),
        ([pay(1), "price:crash", price(0)], "failed"),
        (["wipe:crash", ("wipe", {}), pay(0)], "failed"),
        (["pay:down", pay(0)], "reported outage"),
        (["wipe:down", ("wipe", {})], "failed"),
        ([pay(1), "price:down", price(0)], "failed"),
    ],
)
def test_who_is_blamed_when_a_tool_raises(scripted, moves, expected):
    trial = scripted(*moves)
    assert kind(trial) == expected, trial.reason
    assert [kind(trial) for trial in ag.regrade().trials] == [expected]


def test_the_model_reads_a_crash_without_a_traceback_or_key_and_the_report_counts_it(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "k3y0123456789abcdef0123")
    suite = paying_suite()
    edit(suite / "shop.py", "time.sleep(seconds)", 'raise ValueError(os.environ["SHOP_API_KEY"])')
    results = []

    async def agent(chat):
        results.extend(
            [
                await chat.call("stall", {"how": ""}),
                await chat.call(*pay(99)),
                await chat.call(*pay(98)),
            ]
        )

    run = play(suite, agent)
    assert results[0] == "Error: the tool stall crashed: ValueError: [redacted]"
    assert run.to_json()["crashes"] == {"pay": 2, "stall": 1}
    assert "Tool crashes: pay in 2 calls, stall in 1 call." in str(run)


def test_a_reference_that_crashes_a_tool_is_refused_before_the_run():
    with pytest.raises(ag.InputError, match=r"task t0 is broken.*pay crashed"):
        play(paying_suite(orders=[99]), pays)
    assert not Path(".agentgym").exists()


@pytest.mark.parametrize(
    ("writes", "expected"),
    [
        ([], "reported outage"),
        ([pay(2)], "reported outage"),
        ([pay(2, note="in other words")], "reported outage"),
        ([pay(2), pay(1, note="in another order")], "reported outage"),
        ([pay(3)], "failed"),
        ([pay(1), pay(2), pay(4)], "failed"),
    ],
)
@pytest.mark.parametrize(
    "check", ["matches_reference", {"sql": "SELECT id FROM paid", "expect": [1, 2]}]
)
def test_a_wrong_write_fails_whatever_follows_and_half_a_right_solution_does_not(
    scripted, writes, expected, check
):
    suite = paying_suite(orders=[1, 2], outcome=[check])
    assert kind(scripted(*writes, ag.Unscored("my service is down"), suite=suite)) == expected


def through_urllib(url):
    urllib.request.urlopen(urllib.request.Request(url, b'{"model": "m"}'))


def through_requests(url):
    requests.post(url, json={"model": "m"}).raise_for_status()


def through_httpx(url):
    httpx.post(url, json={"model": "m"}).raise_for_status()


def through_openai(url):
    with openai.OpenAI(
        base_url=url.removesuffix("/chat/completions"), api_key="none", max_retries=0
    ) as client:
        client.chat.completions.create(model="m", messages=[])


def through_aiohttp(url):
    async def post():
        async with aiohttp.ClientSession(raise_for_status=True) as session:
            await session.post(url, json={"model": "m"})

    asyncio.run(post())


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize(
    "client", [through_urllib, through_requests, through_httpx, through_openai, through_aiohttp]
)
def test_blame_follows_the_status_and_not_the_client(server, client):
    suite, outcomes = paying_suite(), {}
    for status in [400, 404, 422, 401, 403, 429, 503]:
        server.model("m", Raw({"error": {"message": "no"}}, status))
        outcomes[status] = kind(
            play(suite, lambda chat: client(f"{server.url}/chat/completions")).trials[0]
        )
    gc.collect()  # an error of urllib holds its connection open
    assert outcomes == dict.fromkeys([400, 404, 422], "failed") | dict.fromkeys(
        [401, 403, 429, 503], "outage"
    )


def test_timeouts_and_cut_bodies_are_outages_in_any_client(scripted):
    import http.client

    errors = [
        TimeoutError(),
        httpx.ReadTimeout(""),
        requests.ReadTimeout(),
        aiohttp.ServerTimeoutError(),
    ]
    errors += [http.client.IncompleteRead(b""), requests.exceptions.ChunkedEncodingError()]
    errors += [httpx.RemoteProtocolError(""), aiohttp.ClientPayloadError()]
    assert {kind(scripted(error)) for error in errors} == {"reported outage"}
    assert kind(scripted(httpx.UnsupportedProtocol("a URL with no scheme"))) == "failed"


def test_an_outage_may_be_reworded_but_does_not_excuse_a_bug_in_its_handler():
    def rewords(chat):
        try:
            raise ConnectionResetError
        except OSError:
            raise RuntimeError("the model is away") from None

    def slips(chat):
        try:
            raise ConnectionResetError
        except OSError:
            json.loads("not JSON")

    assert [kind(play(paying_suite(), agent).trials[0]) for agent in (rewords, slips)] == [
        "reported outage",
        "failed",
    ]


def test_a_provider_that_rejects_what_the_model_wrote_is_no_outage(server):
    rejected = Raw({"error": {"message": "invalid tool name"}}, 400)
    later = server.model("later", {"name": "price", "arguments": {"order": 0}}, rejected)
    assert kind(play(paying_suite(), later).trials[0]) == "undecided"
    assert kind(play(paying_suite(), server.model("at-once", rejected)).trials[0]) == "outage"


def test_an_outage_is_played_again_a_bounded_number_of_times_and_the_report_counts_them():
    played = []

    def agent(chat):
        played.append(chat.seed)
        raise ag.Unscored("it is down")

    run = play(suite := paying_suite(), agent)
    for _ in range(MAX_REPLAYS + 3):
        run = play(suite, agent, resume=run.id)
    assert (len(played), run.replays, run.undecided, run.complete) == (
        MAX_REPLAYS + 1,
        MAX_REPLAYS,
        1,
        True,
    )
    assert (
        f"Played again after an outage: {MAX_REPLAYS} trials, {MAX_REPLAYS} of them on the word of"
        in str(run)
    )
    assert (ag.regrade(run).replays, ag.regrade(run).undecided) == (MAX_REPLAYS, 1)


def test_a_rate_is_shown_with_the_range_that_undecided_trials_leave_open(agentgym, server):
    suite = paying_suite(4, judge=[{"rubric": "It is clear."}])
    judge = server.model(
        "judge", verdict("pass"), verdict("fail"), verdict("unable_to_determine"), verdict("pass")
    )
    options = ["--judge", judge, "--concurrency", 1, "--markdown", "run.md", "--junit", "run.xml"]
    printed = agentgym("run", suite, "--agent", "reference", *options, status=3)
    agentgym("report", "--html", "run.html", status=3)
    assert "0.500 to 0.750" in printed.stdout
    assert "0.500 to 0.750" in Path("run.md").read_text().replace("\\", "")
    assert "50% to 75%" in Path("run.html").read_text()
    assert 'failures="1" errors="1"' in Path("run.xml").read_text()
    report = json.loads(agentgym("resume", "--json", status=3).stdout)
    assert (report["failed"], report["undecided"], len(server.requests["judge"])) == (1, 1, 4)
    assert (report["pass_hat"]["1"]["value"], report["pass_hat"]["1"]["up_to"]) == (0.5, 0.75)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("This is useless, I give up.", "failed"),
        ("Never mind.", "failed"),
        ("", "failed"),
        ("Thanks!", "undecided"),
    ],
)
def test_a_user_who_gives_up_ends_the_trial_and_one_who_forgets_a_request_leaves_it_undecided(
    words, expected
):
    suite = paying_suite()
    edit(
        suite / "tasks.json",
        '"user": "0"',
        '"user": {"requests": ["Pay my order", "Close my account"]}',
    )

    def user(turn):
        return "Pay my order" if len(turn.history) == 1 else f"{words} ###STOP###"

    async def agent(chat):
        while await chat.say("I cannot do that.") is not None:
            pass

    assert kind(play(suite, agent, user=user).trials[0]) == expected


def breaks_down(turn):
    return "0" if len(turn.history) == 1 else 1 / 0


def test_an_undecided_episode_earns_no_more_than_a_failure_and_is_not_masked():
    env = rl.Rewards(
        ag.make(paying_suite(), user=breaks_down), credit=True, penalty={"matches_reference": 0.5}
    )
    envs = rl.VectorEnv(env, 2)
    envs.reset(seed=0)
    envs.step(
        [{"name": "pay", "arguments": {"order": 0}}, {"name": "price", "arguments": {"order": 0}}]
    )
    _, rewards, terminated, _, infos = envs.step(["Paid.", "No."])
    assert (rewards.tolist(), terminated.all()) == ([-0.5, -0.5], True)
    assert infos["undecided"].all()
    assert infos["scored"].all()
    assert not infos["passed"].any()


def test_only_an_outage_gives_an_env_no_reward(monkeypatch):
    env = rl.MaskUnscored(ag.make(paying_suite()))
    env.reset(seed=0)
    monkeypatch.setenv("TROUBLE_IN_pay", "down")
    assert math.isnan(env.step({"name": "pay", "arguments": {"order": 0}})[1])
    env.reset(seed=0)
    monkeypatch.setenv("TROUBLE_IN_pay", "crash")
    assert "crashed" in env.step({"name": "pay", "arguments": {"order": 0}})[0][-1]["content"]
    _, reward, _, _, info = env.step("Sorry.")
    assert (reward, info["passed"], info["undecided"]) == (0, None, True)


ROUTES = ["crash", "broken tool", "hang", "guard", "judge", "bad request"]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.slow
def test_no_sequence_of_resumes_and_regrades_lifts_the_figure(route, server):
    chance, right = random.Random(route), []
    suite = paying_suite(6, judge=[{"rubric": "It is clear."}])
    edit(suite / "shop.py", "time.sleep(seconds)", "1 / 0")
    asked = set()

    def judge(request):
        """It abstains on gibberish the first time, and might pass it if asked again."""
        case = request["messages"][-1]["content"]
        unsure = "gibberish" in case and case not in asked
        asked.add(case)
        return verdict("unable_to_determine" if unsure else "pass")(request)

    def user(turn):
        return "How can I help you?" if "nonsense" in turn.history[-1].text else turn.scenario.goal

    async def agent(chat):
        right.append(chance.random() < 0.6)
        if right[-1]:
            return await pays(chat)
        if route == "crash":
            await chat.call(*pay(99))
        elif route == "broken tool":
            await chat.call("stall", {"how": ""})
        elif route == "hang":
            await asyncio.Event().wait()
        elif route == "guard":
            await chat.say("nonsense")
        elif route == "judge":
            await pays(chat)
            return f"gibberish {chat.seed}"
        else:
            await asyncio.to_thread(through_httpx, f"{server.url}/chat/completions")
        return None

    server.model("m", Raw({"error": {"message": "malformed"}}, 400))
    options = {"trials": 4, "user": user, "judge": server.model("judge", judge), "concurrency": 24}
    options["timeout"] = 3 if route == "hang" else 60
    first = latest = play(suite, agent, **options)
    assert 0 < first.passed <= sum(right) < 24
    for turn in range(6):
        if chance.random() < 0.5:
            latest = play(suite, agent, resume=first.id, **options)
        else:
            latest = ag.regrade(latest, judge=options["judge"])
        assert (turn, latest.pass_hat, latest.pass_at) == (turn, first.pass_hat, first.pass_at)
    assert len(right) == 24
    assert first.pass_hat[1].value == pytest.approx(first.passed / 24)


def test_changing_another_grader_does_not_ask_the_judge_again(server):
    suite = paying_suite(judge=[{"rubric": "It is clear."}])
    judge = server.model("judge", verdict("unable_to_determine"), verdict("pass"))
    run = play(suite, pays, judge=judge)
    edit(suite / "tasks.json", '"matches_reference"', '"matches_reference", {"says": "paid"}')
    assert (ag.regrade(run, judge=judge).undecided, len(server.requests["judge"])) == (1, 1)
    edit(suite / "tasks.json", "It is clear.", "It is plain.")
    assert ag.regrade(run, judge=judge).passed == 1


@pytest.mark.parametrize("seed", range(3))
def test_a_regrade_with_unchanged_graders_keeps_every_verdict(seed, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "k3y0123456789abcdef0123")
    suite = paying_suite(
        5, outcome=["matches_reference", {"python": "moody.py:check"}, {"says": key}]
    )
    (suite / "moody.py").write_text(
        f"import random\nchance = random.Random({seed})\n"
        "def check(trial): return chance.choice([1, 1, 1, 0, 'crash'])"
    )
    edit(suite / "shop.py", "time.sleep(seconds)", "1 / 0")
    chance = random.Random(seed)

    async def agent(chat):
        moves = [pay(int(chat.opening))] * 4 + [pay(99), pay(4), price(99), ("stall", {"how": ""})]
        for move in chance.sample(moves, chance.randint(1, 2)):
            await chat.call(*move)
        if chance.random() < 0.2:
            raise chance.choice([KeyError(), TimeoutError()])
        return f"The key is {key}."

    run = play(suite, agent, trials=10, concurrency=1)
    kinds = list(map(kind, run.trials))
    assert {"passed", "failed", "undecided"} <= set(kinds)
    assert list(map(kind, ag.regrade(ag.regrade(run)).trials)) == kinds


def test_redaction_never_turns_a_pass_into_a_failure(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "k3y0123456789abcdef0123")
    suite = paying_suite(outcome=[{"says": key}])
    run = play(suite, lambda chat: key)
    edit(suite / "tasks.json", '"outcome": [', '"trajectory": [{"max_calls": 9}], "outcome": [')
    assert (run.passed, ag.regrade(run).undecided) == (1, 1)


def test_the_cost_of_an_agent_that_reports_nothing_is_unknown():
    assert play(paying_suite(), pays).to_json()["cost"] is None
    assert play(paying_suite(), "reference").cost == 0


def test_impossible_usage_fails_its_own_trial_only():
    (trial,) = play(paying_suite(), lambda chat: chat.record("m", 2**70, 1)).trials
    assert "chat.record takes counts" in trial.reason


def test_a_gate_that_met_a_total_outage_passes_once_it_is_over():
    suite = paying_suite(50)
    base = play(suite, pays, trials=8)

    async def agent(chat):
        if down.is_set():
            raise ConnectionRefusedError
        return await pays(chat)

    down = threading.Event()
    down.set()
    assert [gate(suite, agent, base, quiet=True).exit_status for _ in range(2)] == [3, 3]
    down.clear()
    assert gate(suite, agent, base, quiet=True).verdict == "pass"


def test_a_write_that_leaves_no_trace_is_not_taken_as_right(scripted):
    suite = paying_suite()
    with (suite / "shop.py").open("a") as domain:
        domain.write(
            '@shop.tool(stand_in=lambda: "sent")\ndef mail() -> str:\n    "Send the receipt."\n'
        )
    edit(suite / "tasks.json", '"reference": [', '"reference": [{"name": "mail"}, ')
    kinds = [kind(scripted(pay(0), *[("mail", {})] * times, suite=suite)) for times in range(3)]
    assert kinds == ["undecided", "passed", "undecided"]


def test_a_cheap_first_trial_does_not_open_the_cap_to_all():
    async def agent(chat):
        chat.record("m", 1, 1, cost=0.01)
        if chat.opening == "0":
            raise KeyError
        await asyncio.sleep(0.01)
        chat.record("m", None, None, cost=1)
        return await pays(chat)

    assert play(paying_suite(20), agent, max_cost=2).cost == pytest.approx(1.02)


def test_adding_a_missing_key_lifts_the_block_that_it_caused(monkeypatch):
    suite = paying_suite(10)
    base = play(suite, pays, trials=8)

    async def agent(chat):
        assert os.environ["ACME_API_KEY"]
        return await pays(chat)

    assert gate(suite, agent, base, quiet=True).exit_status == 1
    monkeypatch.setenv("ACME_API_KEY", "k3y0123456789abcdef0123")
    assert gate(suite, agent, base, quiet=True).exit_status == 0


@pytest.mark.parametrize(
    "form", ["api_key='{}'", '{{"x-api-key": "{}"}}', "/v1?key={}", "https://{}@sentry.test/1"]
)
def test_a_key_is_known_by_what_stands_before_it(scripted, form):
    key = "9f8e7d6c5b4a39281706f5e4d3c2b1a0"
    assert form.format("[redacted]") in scripted(RuntimeError(form.format(key))).reason


@pytest.mark.parametrize(
    ("sql", "amounts", "outcome"),
    [
        ("n + ?", [1], "unscored"),
        ("n + ?", [1, 1], "unscored"),
        ("n + ?", [4], "failed"),
        ("n + ?", [2, 2], "failed"),
        ("n + ? - 1", [2], "failed"),  # each call costs a fee, so two cannot stand for one
    ],
)
def test_an_outage_after_a_part_of_the_amount_is_no_failure(tmp_path, sql, amounts, outcome):
    (tmp_path / "seed.sql").write_text("CREATE TABLE cart (n); INSERT INTO cart VALUES (0);")
    domain = ag.Domain("cart", seed=tmp_path / "seed.sql")

    @domain.tool(writes=True)
    def add(db, amount: int) -> None:
        """Add to the cart."""
        db.execute(f"UPDATE cart SET n = {sql}", [amount])

    async def agent(chat):
        for amount in amounts:
            await chat.call("add", {"amount": amount})
        raise ag.Unscored("the model is down")

    reference = [{"name": "add", "arguments": {"amount": 3}}]
    task = ag.Task("t", user="Add three.", reference=reference, graders=["matches_reference"])
    run = ag.evaluate(ag.Suite(domain, [task]), agent, user="none", trials=1, quiet=True)
    assert run.trials[0].outcome == outcome


@pytest.mark.parametrize("way", ["returns", "says", "falls back"])
def test_an_outage_that_the_agent_catches_is_one_unless_another_model_answers(server, way):
    down, spare = server.model("down", Raw({}, 401)), server.model("spare", "Hello")

    async def agent(chat):
        try:
            await chat.ask(down)
        except Exception:
            if way == "returns":
                return "Sorry."
            if way == "says":
                await chat.say("Sorry.")
            await chat.ask(spare)
        return await pays(chat)

    (trial,) = play(paying_suite(), agent).trials
    assert (trial.outage, trial.passed) == ((False, True) if way == "falls back" else (True, None))


def test_failures_that_got_no_second_try_do_not_make_a_run_worse():
    suite, trials = paying_suite(), 60

    def guessing(is_cut):
        coin, outages = itertools.cycle([0, 1]), itertools.cycle([True, True, True, True, False])

        async def agent(chat):
            await chat.call("pay", {"order": next(coin)})
            if is_cut and next(outages):
                raise ag.Unscored("the provider is down")
            return "It is paid."

        return agent

    steady = play(suite, guessing(False), trials=trials)
    agent = guessing(True)
    cut = play(suite, agent, trials=trials)
    while not cut.complete:
        cut = play(suite, agent, trials=trials, resume=cut.id)
    assert cut.pass_hat[1].value < 0.3 < steady.pass_hat[1].value == 0.5 < cut.pass_hat[1].up_to
    assert "Failed before an outage" in str(cut)
    assert compare(steady, cut).p_worse > 0.5
    marks = Baseline.of(cut).tasks["t0"].results
    assert len(marks) == trials - cut.failed_before_outage.total() < trials


@pytest.mark.parametrize("then", ["waits", "says", "returns"])
def test_an_agent_that_stops_waiting_for_its_model_is_not_scored(server, then):
    async def agent(chat):
        asking = asyncio.create_task(chat.ask(server.model("slow", HANG)))
        await asyncio.wait([asking], timeout=0.05)
        asking.cancel()
        if then == "says":
            await chat.say("Sorry.")
        if then == "waits":
            await asyncio.wait([asking])
        return "Sorry."

    (trial,) = play(paying_suite(orders=[]), agent).trials
    assert (trial.outage, trial.reported) == (True, True)


def test_a_judge_that_is_down_does_not_make_a_run_worse(server):
    suite = paying_suite(judge=[{"rubric": "Is polite"}])

    def run(line):
        coin = itertools.cycle([0, 1])

        async def agent(chat):
            await chat.call("pay", {"order": next(coin)})
            return "It is paid."

        return play(suite, agent, trials=20, judge=server.model("judge", line))

    judged, waiting = run(verdict("pass")), run(Raw({}, 401))
    assert (waiting.pass_hat[1].value, waiting.pass_hat[1].up_to) == (0, 0.5)
    assert compare(judged, waiting).p_worse > 0.5
