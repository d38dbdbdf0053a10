"""A world that opens asynchronously, its checker, middleware, and calls that an agent reports."""

import asyncio
import sqlite3
from contextlib import asynccontextmanager, closing, nullcontext

import pytest

import agentgym_eval as ag
from agentgym_eval.worlds import QueryResult, Start, check_world
from agentgym_eval.worlds.objects import ObjectWorld


class Server:
    """Like a database server, it has to be waited for."""

    def __init__(self, count=0):
        self.count = count

    @asynccontextmanager
    async def open(self, writes=True):
        await asyncio.sleep(0.001)
        state = {"count": self.count}
        yield state
        await asyncio.sleep(0.001)
        if not writes and state["count"] != self.count:
            raise RuntimeError("it wrote")
        self.count = state["count"]

    def fork(self):
        return type(self)(self.count)

    def changes(self, start):
        if self.count == start.count:
            return ()
        return (ag.Change("counter", {}, {"count": start.count}, {"count": self.count}),)

    def restore(self, changes):
        return None

    def records(self):
        yield {"count": self.count}

    def close(self):
        pass

    async def query(self, sql, parameters, limit):
        await asyncio.sleep(0.001)
        with closing(sqlite3.connect(":memory:")) as db:
            rows = db.execute(f"WITH c(n) AS (SELECT {self.count}) {sql}")
            return QueryResult(["n"], rows.fetchmany(limit))

    async def execute(self, script):
        await asyncio.sleep(0.001)
        self.count = int(script)


class ServerSource:
    def start(self, spec):
        return Start(Server(), "empty")


def add_one(state):
    """Add one."""
    state["count"] += 1


def counter(**options):
    domain = ag.Domain("counter", **options or {"state": lambda: {"count": 0}})
    domain.tool(add_one, writes=True)
    return domain


def suite_of(domain, *graders, **fields):
    task = ag.Task("t", user="Add.", reference=[{"name": "add_one"}], graders=graders, **fields)
    return ag.Suite(domain, [task])


def adding(times):
    async def agent(chat):
        for _ in range(times):
            await chat.call("add_one")

    return agent


def reads_plainly(trial):
    with trial.state() as state:
        return state["count"] == 6


async def reads_async(trial):
    async with trial.state() as state:
        return state["count"] == 6


@pytest.mark.parametrize(("times", "value"), [(1, 1.0), (2, 0.0)])
def test_an_async_world_serves_every_kind_of_grader(times, value):
    graders = ["matches_reference", {"sql": "SELECT n FROM c", "expect": 6}]
    graders += [reads_plainly, reads_async]
    suite = suite_of(counter(world=ServerSource()), *graders, setup="5")
    run = ag.evaluate(suite, adding(times), user="none")
    assert [score.value for score in run.trials[0].scores] == [value] * 4

    env = ag.make(suite, user="none")
    env.reset()
    for _ in range(times):
        env.step({"name": "add_one", "arguments": {}})
    assert env.step("Done.")[1] == value

    fewer = suite_of(counter(world=ServerSource()), reads_async, setup="5")
    assert ag.regrade(run, suite=fewer).passed == value


def test_an_async_world_is_entered_and_left_on_one_loop(monkeypatch):
    loops, open_world = [], Server.open

    @asynccontextmanager
    async def watched(self, writes=True):
        loops.append([asyncio.get_running_loop()])
        async with open_world(self, writes) as state:
            yield state
        loops[-1].append(asyncio.get_running_loop())

    monkeypatch.setattr(Server, "open", watched)
    suite = suite_of(counter(world=ServerSource()), "matches_reference", setup="5")
    assert ag.evaluate(suite, adding(2), user="none").failed == 1
    assert len(loops) > 3
    assert all(len(pair) == 2 and pair[0] is pair[1] for pair in loops)


def test_an_async_grader_must_open_an_async_world_with_async_with():
    async def grader(trial):
        return reads_plainly(trial)

    run = ag.evaluate(suite_of(counter(world=ServerSource()), grader), adding(1), user="none")
    assert (run.undecided, "use `async with`" in run.trials[0].reason) == (1, True)


def test_a_reference_that_does_nothing_the_second_time_makes_no_value_look_random():
    domain, plays = counter(), []

    @domain.middleware
    async def only_once(call, next):
        plays.append(call)
        return await next(call) if call.under_test or len(plays) == 1 else call.result("Skipped.")

    assert ag.evaluate(suite_of(domain, "matches_reference"), adding(2), user="none").passed == 0


@pytest.mark.parametrize(("times", "passed"), [(0, 0), (1, 1)])
def test_changes_may_be_yielded(times, passed, monkeypatch):
    changes = Server.changes
    monkeypatch.setattr(Server, "changes", lambda self, start: iter(changes(self, start)))
    suite = suite_of(counter(world=ServerSource()), "matches_reference")
    assert ag.evaluate(suite, adding(times), user="none").passed == passed


def test_a_world_that_episodes_would_share_is_refused(monkeypatch):
    monkeypatch.setattr(Server, "fork", lambda self: self)
    with pytest.raises(ag.InputError, match="must return a new world"):
        suite_of(counter(world=ServerSource()), "matches_reference")
    with pytest.raises(ag.InputError, match="the source of worlds"):
        counter(world=Server())


def test_right_worlds_pass_the_checker(library):
    check_world(Server(), add_one)
    check_world(ObjectWorld({"count": 0}), add_one)
    database = ag.load_suite(library).tasks[0].start
    check_world(database, lambda db: db.execute("UPDATE loans SET weeks = 9"))


async def closes_later(self):
    pass


def keeps_a_failed_write(self, writes=True):
    return nullcontext(vars(self))


@pytest.mark.parametrize(
    ("method", "body", "rule"),
    [
        ("fork", lambda self: self, "must return a new world"),
        ("fork", lambda self: type(self)(), "a fork must keep the changes"),
        ("changes", lambda self, start: (), r"must show in changes"),
        ("records", lambda self: iter(()), "must show in records"),
        ("records", lambda self: iter([{"n": object()}]), "that JSON can hold"),
        ("restore", lambda self, changes: self.fork(), "restore"),
        ("open", keeps_a_failed_write, "a call that raises must change nothing"),
        ("close", lambda self: vars(self).pop("count", None), "must work after it"),
        ("close", closes_later, "cannot be async"),
        ("changes", lambda self, start: None, "must return a tuple"),
        ("open", lambda self, writes: Server.open(self), r"open\(writes=False\)"),
        ("query", lambda *_: QueryResult(["n"], [{"n": 1}]), "not as a mapping"),
        ("query", lambda *_: [(1,)], "must return a QueryResult"),
        ("close", None, "lacks the methods close"),
    ],
)
def test_the_checker_names_the_broken_rule(method, body, rule):
    with pytest.raises(ag.InputError, match=rule):
        check_world(type("Broken", (Server,), {method: body})(), add_one)


def test_middleware_runs_in_order_and_can_answer():
    domain, seen = counter(), []

    @domain.middleware
    async def outer(call, next):
        seen.append(call.under_test)
        return await next(call)

    @domain.middleware
    async def pretend(call, next):
        return call.result("Added.") if call.under_test else await next(call)

    run = ag.evaluate(suite_of(domain, "matches_reference"), adding(1), user="none")
    (trial,) = run.trials
    assert (trial.outcome, trial.actions[0].result.text) == ("failed", "Added.")
    assert set(seen) == {False, True}


def test_middleware_is_part_of_the_version():
    def version(*limits):
        domain = counter()
        for limit in limits:

            async def refuse(call, next, limit=limit):
                return await next(call)

            domain.middleware(refuse)
        return suite_of(domain, "matches_reference").version

    assert len({version(), version(1), version(2), version(2)}) == 3


def test_broken_middleware_gives_no_verdict():
    domain = counter()
    with pytest.raises(ag.InputError, match="async def"):
        domain.middleware(lambda call, next: next(call))

    @domain.middleware
    async def forgets_to_return(call, next):
        result = await next(call)
        return None if call.under_test else result

    run = ag.evaluate(suite_of(domain, "matches_reference"), adding(1), user="none")
    assert run.undecided == 1
    assert "middleware must return" in run.trials[0].reason


@pytest.mark.parametrize(("name", "outcome"), [("web", "passed"), ("search", "failed")])
def test_rules_see_a_call_that_the_agent_reports(name, outcome):
    domain = counter()
    domain.tool(lambda: 1 / 0, writes=False, schema={"name": "search", "description": "Search."})

    def agent(chat):
        chat.observe(name, {}, {"hits": 2})
        chat.call("add_one")

    suite = suite_of(domain, "matches_reference", {"never_call": "search"})
    (trial,) = ag.evaluate(suite, agent, user="none").trials
    assert (trial.outcome, trial.actions[0].result.text) == (outcome, '{"hits":2}')


@pytest.mark.parametrize(
    ("rule", "arguments", "outcome"),
    [
        ("never_call", {}, "failed"),
        ("must_call", {}, "passed"),
        ("must_call", {"x": 1}, "unscored"),
    ],
)
def test_a_report_after_the_last_words_counts(rule, arguments, outcome):
    domain = counter()
    domain.tool(lambda: 1 / 0, writes=False, schema={"name": "search", "description": "Search."})

    async def agent(chat):
        await chat.call("add_one")
        assert await chat.say("Done.") is None
        await chat.observe("search", arguments, "Nothing.")

    suite = suite_of(domain, "matches_reference", {rule: "search"})
    assert ag.evaluate(suite, agent, user="none").trials[0].outcome == outcome


@pytest.mark.parametrize(("max_steps", "outcome"), [(3, "passed"), (2, "failed")])
def test_a_late_report_may_take_the_last_allowed_step(max_steps, outcome):
    async def agent(chat):
        await chat.call("add_one")
        await chat.say("Done.")
        await chat.observe("web", {}, "Nothing.")

    suite = suite_of(counter(), "matches_reference", budgets={"max_steps": max_steps})
    assert ag.evaluate(suite, agent, user="none").trials[0].outcome == outcome


def test_an_agent_cannot_report_a_call_that_takes_the_state():
    async def agent(chat):
        await chat.observe("add_one", {}, "Added.")

    run = ag.evaluate(suite_of(counter(), {"must_call": "add_one"}), agent, user="none")
    assert (run.passed, run.undecided) == (0, 1)
