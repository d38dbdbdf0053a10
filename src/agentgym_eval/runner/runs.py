"""Start or continue a run."""

import asyncio
import sys
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Unpack

from ..agents import AgentLike
from ..core.errors import InputError, unknown
from ..core.secrets import remember_environment
from ..core.threads import run_in_background
from ..core.trial import Stop, Trial
from ..ledger import DEFAULT_LEDGER, Ledger
from ..report import Run
from ..suites import SuiteLike
from ..task import Task
from .plan import Plan, PlanOptions
from .progress import progress
from .regrading import finish_grading
from .spending import Spending

if TYPE_CHECKING:
    from .workers import Workers

MAX_OUTAGES_IN_A_ROW = 50
MAX_WORKERS = 512

_Play = Callable[[Task, int], Awaitable[Trial]]


class Execution(PlanOptions, total=False):
    """With those of the plan, every option of `evaluate`."""

    ledger: str | PathLike[str] | None
    resume: str | None
    concurrency: int
    workers: int
    cluster: str | None
    timeout: float
    max_cost: float | None
    quiet: bool
    on_trial: Callable[[Trial, Run], object] | None


def evaluate(suite: SuiteLike, agent: AgentLike, **options: Unpack[Execution]) -> Run:
    """Run a suite and return its results. It works in a notebook too; `aevaluate` lists the options."""
    return run_in_background(aevaluate(suite, agent, **options))


async def aevaluate(suite: SuiteLike, agent: AgentLike, **options: Unpack[Execution]) -> Run:
    """Run a suite on the caller's event loop.

    Keyword Args:
        agent_version: A label for whatever changed in the agent that its files do not show.
        user: A model, `"llm"`, `"scripted"`, a user object, or None.
        persona: A name, several with commas, or a file of personas, in place of the tasks' own.
        judge: A model, several that must agree, or False to leave out the checks that need one.
        trials: For each task. By default the task's own number, or else 1.
        tasks: The ids to run.
        split: The split to run, or several. A hold-out runs only when it is named.
        tier: Only tasks of these tiers.
        tag: Only tasks with any of these tags.
        seed: Every trial's seed follows from it.
        budgets: `max_steps`, `max_tokens` or `max_seconds`, in place of the tasks' own.
        ledger: The file to store trials in. None keeps them in memory.
        resume: The id of a run to continue, with the same arguments that started it.
        concurrency: How many trials go at once, in each worker.
        workers: How many local processes play the trials. With 1, this one does.
        cluster: The address of a Dask scheduler, whose workers play the trials.
        timeout: Seconds after which a trial that is still going is left unscored.
        max_cost: US dollars after which the run stops, to be resumed.
        quiet: Print neither the plan nor a progress bar.
        on_trial: Called with each trial and its run once the trial is stored, such as a `traces.Exporter`.
    """
    check_options(options, Execution)
    plan = Plan.of(suite, agent, options)
    run, pending = await open_run(plan, options.get("ledger", DEFAULT_LEDGER), options.get("resume"))

    player = Player(plan, run, options, Spending(options.get("max_cost"), run.known_cost))
    with closing(player), progress(run, options.get("quiet", False)) as advance:

        def finished(trial: Trial) -> None:
            advance(trial)
            if on_trial := options.get("on_trial"):
                on_trial(trial, run)

        await player.play(pending, finished)
    if player.halted and not options.get("quiet"):
        print(f"Stopped: {player.halted}.", file=sys.stderr)
    return Run(run.ledger, run.id)


async def open_run(
    plan: Plan, path: str | PathLike[str] | None, resumed: str | None
) -> tuple[Run, list[tuple[Task, int]]]:
    """A new run of `plan`, or the one to resume, and the trials that it still needs."""
    remember_environment()
    await plan.suite.check_references()
    ledger = Ledger(path, create=not resumed)
    run = Run(ledger, resumed or ledger.add_run(plan.record))
    if resumed:
        _check_resumable(run)
        plan.check_continues(run.id, run.plan)
    done = {(attempt.task, attempt.number) for attempt in run.results if attempt.outcome != "unscored"}
    return run, [(task, number) for task, number in plan.slots() if (task.id, number) not in done]


def check_options(options: Execution, known: type) -> None:
    for name in options.keys() - known.__annotations__.keys():
        raise InputError(unknown("option", name, known.__annotations__))
    if options.get("concurrency", 1) < 1 or not options.get("timeout", 1) > 0:
        raise InputError("concurrency must be at least 1, and timeout above 0")
    if options.get("workers", 1) not in range(1, MAX_WORKERS + 1) or ("workers" in options and options.get("cluster")):
        raise InputError(f"give either a cluster, or workers from 1 to {MAX_WORKERS}")
    if (cap := options.get("max_cost")) is not None and not cap > 0:
        raise InputError(f"the spending cap must be above 0 dollars, not {cap}")


def resume(run: Run, **options: Unpack[Execution]) -> Run:
    """Continue a stored run from its own record."""
    plan = run.plan
    if run.complete and not run.gated:
        return run
    _check_resumable(run)
    if plan["agent"]["spec"] is None or plan["user"]["spec"] is None:
        raise InputError(
            f"run {run.id} was given Python objects, or served over MCP; "
            f"continue it with evaluate(..., resume={run.id!r}), or agentgym mcp ... --resume {run.id}"
        )
    stored: Execution = {
        "agent_version": plan["agent"]["label"],
        "user": plan["user"]["spec"],
        "persona": plan["persona"],
        "judge": plan["judge"]["spec"],
        "trials": plan["trials"],
        "tasks": plan["tasks"],
        "seed": plan["seed"],
        "budgets": plan["budgets"],
        "ledger": run.ledger.path,
        "resume": run.id,
    }
    return evaluate(plan["suite"]["source"], plan["agent"]["spec"], **(stored | options))


def _check_resumable(run: Run) -> None:
    if run.not_resumable:
        raise InputError(f"run {run.id} {run.not_resumable}")


class Player:
    """Plays whichever trials of a run it is given, side by side, and stores each as it ends.

    One that lacks only a grade is graded from the ledger, since playing it again would give the agent a second try.
    """

    def __init__(self, plan: Plan, run: Run, options: Execution, spending: Spending) -> None:
        remember_environment()
        self._plan, self._run, self._spending = plan, run, spending
        self._concurrency, self._timeout = options.get("concurrency", 16), options.get("timeout", 3600)
        self._processes, self._cluster = options.get("workers", 1), options.get("cluster")
        self._workers: Workers | None = None
        self._stack = ExitStack()
        self._outages = self._playing = 0
        self._ungraded = {(a.task, a.number): a for a in run.results if a.awaits_grade}

    @property
    def halted(self) -> str | None:
        """Why it starts no more trials. The rest wait for a resume."""
        if self._outages >= MAX_OUTAGES_IN_A_ROW:
            return f"{MAX_OUTAGES_IN_A_ROW} model outages in a row"
        return self._spending.exhausted

    async def play(self, slots: Sequence[tuple[Task, int]], each: Callable[[Trial], None]) -> None:
        if not slots or (self._processes == 1 and not self._cluster):
            await self._play_all(slots, partial(self._plan.play, timeout=self._timeout), self._concurrency, each)
            return
        if self._workers is None:
            from .workers import start_workers

            self._workers = await start_workers(
                self._plan, self._processes, self._cluster, self._concurrency, self._timeout, self._stack
            )
        with self._workers.serving():
            await self._play_all(slots, self._workers.play, self._workers.room, each)

    def close(self) -> None:
        """Stop the workers, which are kept from one `play` to the next."""
        self._stack.close()

    async def _play_all(
        self, slots: Sequence[tuple[Task, int]], play: _Play, room: int, each: Callable[[Trial], None]
    ) -> None:
        pending = deque(slots)
        while pending and self._spending.unmeasured and not self.halted:
            await self._play(*pending.popleft(), play, each)

        async def work() -> None:
            while pending and not self.halted and self._spending.allows(self._playing):
                await self._play(*pending.popleft(), play, each)

        workers = [asyncio.create_task(work()) for _ in range(min(room, len(pending)))]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()

    async def _play(self, task: Task, number: int, play: _Play, each: Callable[[Trial], None]) -> None:
        self._playing += 1
        attempt = self._ungraded.pop((task.id, number), None)
        stored = self._run.ledger.trial(attempt) if attempt else None
        trial = await (self._grade(stored, task) if stored else play(task, number))
        self._playing -= 1
        self._run.ledger.add_trial(self._run.id, trial, self._plan.record)
        self._spending.add(trial, len(stored.requests) if stored else 0)
        model_down = trial.stop is Stop.OUTAGE and any(request.error for request in trial.requests[-1:])
        self._outages = self._outages + 1 if model_down else 0
        each(trial)

    async def _grade(self, stored: Trial, task: Task) -> Trial:
        try:
            return await asyncio.wait_for(finish_grading(stored, task), self._timeout)
        except TimeoutError:
            return stored
