"""No unscored trial and no retry clears a bad candidate more often than one gate does."""

import asyncio
import json
import random
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from model_server import Raw

import agentgym_eval as ag
from agentgym_eval.agents import Agent
from agentgym_eval.gate import gate

TASKS, RATE, CANDIDATES = 6, 0.12, 8
DOMAIN = """
import agentgym_eval as ag

shop = ag.Domain("shop", seed="shop.sql")

@shop.tool
def price(db, order: int) -> int:
    "The price of an order."
    return [5][order]
"""


class Killed(Exception):
    pass


def judge(request):
    case = json.loads(request["messages"][-1]["content"])
    verdict = "unable_to_determine" if "gibberish" in str(case) else "pass"
    return json.dumps({"explanation": "So.", "verdict": verdict, "case_id": case["case_id"]})


def user(turn):
    return "How can I help you?" if "nonsense" in str(turn.messages[-1]) else turn.scenario.goal


class World:
    """Says which attempts go wrong.

    A replay draws anew, as a model would, so it could turn a bad trial good.
    """

    def __init__(self, route, model, clock):
        self.route, self.model, self.clock = route, model, clock
        self.start(None)

    def start(self, candidate):
        self.candidate, self.attempts = candidate, Counter()

    async def play(self, chat):
        task = re.search(r"case \d+", chat.opening)[0]
        self.attempts[task] += 1
        if (
            self.candidate is None
            or random.Random(f"{self.candidate} {task} {self.attempts[task]}").random() >= RATE
        ):
            return "It is 5."
        match self.route:
            case "crash":
                await chat.call("price", {"order": 9})
            case "hang":
                self.clock.skip(4000)
                await asyncio.Event().wait()
            case "guard":
                await chat.say("nonsense")
                return "It is 5."
            case "judge":
                return "It is 5, gibberish."
            case "bad request":
                await chat.call(
                    "price", {"order": 0}
                )  # so that the request holds something of the agent's
                await chat.ask(self.model)
            case "reported outage":
                raise ag.Unscored("no answer in time")
        return "No idea."


@pytest.fixture
def shop():
    def write(**graders):
        Path("shop").mkdir()
        Path("shop/shop.sql").write_text("CREATE TABLE orders (id INTEGER PRIMARY KEY);")
        Path("shop/shop.py").write_text(DOMAIN)
        Path("shop/suite.yaml").write_text("domain: shop.py:shop\nuser: none\n")
        graders["outcome"] = [{"says": 5}]
        tasks = [{"id": f"t{n}", "user": f"case {n}", "graders": graders} for n in range(TASKS)]
        Path("shop/tasks.yaml").write_text(json.dumps(tasks))

    return write


def clears_in_the_end(agent, base, chance, options):
    """Whether any of a series of gates exits 0.

    Each may be killed, and may follow a change that fixes nothing.
    """
    for attempt in range(4):
        allowed = iter(range(chance.randrange(4, 20) if attempt < 2 else 1000))

        def kill(trial, run, allowed=allowed):
            if next(allowed, None) is None:
                raise Killed

        varied = chance.choice([{}, {"seed": attempt}, {"trials": 2}, {"k": 1}]) if attempt else {}
        with suppress(Killed):
            if gate("shop", agent, base, on_trial=kill, **options | varied):
                return True
        if chance.random() < 0.7:
            Path("notes.txt").write_text(str(chance.random()))
        if chance.random() < 0.2:
            base = ag.regrade(base, judge=options.get("judge"))
    return False


@pytest.mark.parametrize(
    "route", ["plain", "crash", "hang", "guard", "judge", "bad request", "reported outage"]
)
@pytest.mark.slow
def test_repeated_gates_clear_no_candidate_that_one_gate_would_not(shop, server, clock, route):
    """Bad trials are drawn beforehand, in the order of play, so both ways meet the same luck."""
    shop(**({"judge": [{"rubric": "Is clear"}]} if route == "judge" else {}))
    options = {"quiet": True, "concurrency": 1, "user": user if route == "guard" else None}
    if route == "judge":
        options["judge"] = server.model("judge", judge)
    world = World(
        route, ag.Model.of(server.model("strict", Raw({"error": "invalid history"}, 400))), clock
    )
    # An agent whose identity stays the same while its luck changes, like one behind a URL.
    agent = Agent(lambda chat, task: world.play(chat), "agent", None, "1")
    base = ag.evaluate("shop", agent, trials=8, **options)
    assert base.passed == base.planned

    once, repeated = [], []
    for number in range(CANDIDATES):
        world.start(number)
        once.append(bool(gate("shop", agent, base, ledger=None, **options)))
        world.start(number)
        label = {"agent_version": str(number)}
        repeated.append(clears_in_the_end(agent, base, random.Random(number), options | label))
    assert 0 < sum(once) < CANDIDATES, "the rate must be one at which luck matters"
    assert [number for number in range(CANDIDATES) if repeated[number] and not once[number]] == []
