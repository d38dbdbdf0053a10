"""The hooks for a domain that brings its own world and generator."""

import asyncio
from pathlib import Path

import pytest

import agentgym_eval as ag

DOMAIN = """
import contextlib, pathlib, threading
import agentgym_eval as ag
from agentgym_eval.worlds import Start

class Counter:
    held, meeting = set(), threading.Barrier(2, timeout=60)
    def __init__(self, value): self.value = value
    def open(self, writes=True):
        self.held.add(self)
        return contextlib.nullcontext(self)
    def close(self): self.held.discard(self)
    def fork(self): return Counter(self.value)
    def changes(self, start):
        return (ag.Change("n", {}, None, {"n": self.value}),) * (self.value != start.value)
    def records(self): return iter(())

def begin(document, at):
    value = document.validate(dict[str, int], at)["value"]
    grader = {"python": "counter.py:grew", "arguments": {"past": value}}
    return Start(Counter(value), str(value), [grader])

def check(world):
    if world.value < 0:
        raise ag.InputError("no room")

def grew(trial, past): return trial.world.value > past

def write(folder, count, seed):
    (folder / "made").write_text(f"{count} {seed}")
    return count

counter = ag.Domain("counter", world=begin, check=check, alone=True, open_ended=True,
                    generate="counter.py:write")

@counter.tool(writes=True)
def add(state, amount: int):
    "Add."
    state.value += amount

@counter.tool(slow=True)
def meet(state):
    "Wait for another episode."
    state.meeting.wait()
"""
ADD = {"name": "add", "arguments": {"amount": 1}}


def suite(world="{value: 1}"):
    Path("counter.py").write_text(DOMAIN)
    Path("t.yaml").write_text(
        f"id: t\ndomain: counter.py:counter\nuser: Add.\nworld: {world}\nreference: [{ADD}]"
    )
    return ag.load_suite("t.yaml")


def test_a_world_is_closed_however_its_episode_goes():
    env = ag.make(suite())
    held = env.suite.tasks[0].start.held
    for leave in [env.reset, env.close, lambda: env.step("Done.")]:
        env.reset()
        env.step(ADD)
        assert len(held) == 1
        leave()
        assert not held
    assert env.trial.passed and env.trial.alone
    assert ag.audit_suite(env.suite) == [] and not held

    async def interrupted():
        async def agent(chat):
            await chat.call(**ADD)
            running.cancel()
            await asyncio.sleep(60)

        running = asyncio.create_task(ag.aevaluate(env.suite, agent, ledger=None, quiet=True))
        await asyncio.wait([running])
        await asyncio.sleep(0)

    asyncio.run(interrupted())
    assert not held


def test_slow_tools_run_side_by_side():
    async def agent(chat):
        await chat.call("meet")
        await chat.call(**ADD)

    assert ag.evaluate(suite(), agent, trials=2, ledger=None, quiet=True).passed == 2


@pytest.mark.parametrize(
    ("world", "message"),
    [("{value: x}", r"t.yaml:4: world.value"), ("{}", "missing"), ("{value: -1}", "no room")],
)
def test_a_bad_world_is_refused(world, message):
    with pytest.raises(ag.InputError, match=message):
        ag.make(suite(world))


def test_generate_calls_the_domain(agentgym, library):
    suite()
    command = ["generate", "counter.py:counter", "--count", 3, "--seed", 5]
    assert "Wrote 3 tasks" in agentgym(*command).output
    assert Path("counter-5/made").read_text() == "3 5"
    assert "not empty" in agentgym(*command, status=2).output
    assert "--from" in agentgym(*command, "--from", "x", status=2).output
    assert "no generator" in agentgym("generate", library / "library.py:library", status=2).output
