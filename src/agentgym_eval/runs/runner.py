"""Start or continue a run.

One trial takes this path:

1. `evaluate` turns its arguments into a `Plan`, and `Runner.open` adds the run to the ledger.
2. `Runner.run` takes the pending trials, several at a time.
3. `Runner._play_here` makes the trial's `Episode`, and `Plan.play` plays and grades it.
4. `RunWriter.store` appends the result with `Ledger.add_trial`.
"""

import asyncio
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from itertools import groupby
from typing import Unpack

from .._util.threads import CONCURRENCY, run_in_background, side_by_side
from .._util.turnstile import Turnstile
from .._util.watchdog import Watch
from .._util.words import printable
from ..agents import AgentLike
from ..errors import InputError
from ..models.cache import caching
from ..redaction import remember_environment
from ..suites import SuiteLike
from ..task import Task
from ..trial import Stop, Trial
from .executors import WorkerLost
from .ledger import DEFAULT_LEDGER, Ledger
from .plan import TIMEOUT, Execution, Plan, check_options
from .progress import progress
from .regrades import finish_grading
from .results import MAX_REPLAYS
from .resuming import continued
from .run import Run
from .spending import Spending
from .workers import NotPlayed, Workers, start_workers
from .writer import RunWriter


def evaluate(suite: SuiteLike, agent: AgentLike, **options: Unpack[Execution]) -> Run:
    """Run a suite and return its results. It works in a notebook too.

    `aevaluate` lists the options.
    """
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
        failed_in: Only the tasks that had a failed trial in this run of the same ledger.
        split: The split to run, or several. A hold-out runs only when it is named.
        tier: Only tasks of these tiers.
        tag: Only tasks with any of these tags.
        seed: Every trial's seed follows from it.
        budgets: `max_steps`, `max_tokens` or `max_seconds`, in place of the tasks' own.
        ledger: The file to store trials in. None keeps them in memory.
        resume: The id of a run to continue, with the same arguments that started it. A larger
            `trials` adds trials to it.
        force: Resume although the agent's settings, or a Python grader's scores, have changed.
        cache: Replay the replies that models gave to the same trial before, and store new ones.
            True keeps them in `.agentgym/cache`, and a path in that folder.
        concurrency: How many trials go at once, in each worker.
        workers: How many local processes play the trials. With 1, this one does.
        cluster: The address of a Dask scheduler, whose workers play the trials.
        timeout: Seconds after which a trial that is still going is left undecided.
        max_cost: US dollars after which the run stops, to be resumed. A resume keeps it unless
            given another. An agent with its own client must report its requests with `chat.record`.
        quiet: Print neither the plan nor the progress.
        on_trial: Called with each trial and its run once the trial is stored, such as a
            `traces.Exporter`.
    """
    check_options(options, Execution)
    return await carry_out(Plan.of(suite, agent, options), options)


async def carry_out(plan: Plan, options: Execution) -> Run:
    """Play a plan as a new run, or as the one that `resume` names."""
    quiet = options.get("quiet", False)
    runner = await Runner.open(plan, options)
    writer = runner.writer
    with closing(runner), progress(writer.run, quiet) as advance:
        await runner.run(writer.pending, advance)
    if writer.spending.blind:
        raise InputError(writer.spending.blind)
    result = writer.read()
    if writer.halted and not result.complete and not quiet:
        print(printable(f"Stopped: {writer.halted}."), file=sys.stderr)
    return result


def resume(run: Run, **options: Unpack[Execution]) -> Run:
    """Continue a stored run, by calling `evaluate` with the arguments that its spec keeps."""
    spec = run.spec
    if run.gated or run.scored < run.planned:
        _check_resumable(run)
    if run.complete and "trials" not in options:
        return run
    if not spec.suite.source:
        raise InputError(
            f"the suite of run {run.id} was built in Python, so there is no file to load it from; "
            f"continue the run with evaluate(suite, agent, resume={run.id!r})"
        )
    if spec.agent.spec is None or spec.user.spec is None:
        raise InputError(
            f"run {run.id} was given Python objects, or served over MCP; "
            f"continue it with evaluate(..., resume={run.id!r}), "
            f"or agentgym mcp ... --resume {run.id}"
        )
    stored: Execution = {
        "agent_version": spec.agent.label,
        "user": spec.user.spec,
        "persona": spec.persona,
        "judge": spec.judge.spec,
        "trials": spec.trials,
        "tasks": spec.tasks,
        "seed": spec.seed,
        "budgets": spec.budgets,
        "ledger": run.ledger.path,
        "resume": run.id,
        "cache": spec.cache,
    }
    return evaluate(spec.suite.source, spec.agent.spec, **(stored | options))


class Runner:
    """Plays the trials of a run concurrently, and stores each as it ends.

    A trial that lacks only a grade is graded from the ledger, since playing it again would give
    the agent a second try. From the first `run` until `close`, nobody else can play the run.
    """

    def __init__(self, plan: Plan, run: Run, options: Execution, spending: Spending) -> None:
        remember_environment()
        self.writer = RunWriter(run, plan, spending, options.get("on_trial"))
        self.writer.recover()
        self._plan = plan
        self._ledger = run.ledger
        self._concurrency = options.get("concurrency", CONCURRENCY)
        self._timeout = options.get("timeout", TIMEOUT)
        self._processes = options.get("workers", 1)
        self._cluster = options.get("cluster")
        self._workers: Workers | None = None
        self._stack = ExitStack()
        self._playing = 0

    @classmethod
    async def open(cls, plan: Plan, options: Execution) -> "Runner":
        """Add a new run of `plan` to the ledger, or find the run that `resume` names."""
        remember_environment()
        check_workers(plan, options)
        cap = options.get("max_cost")
        Spending(cap).check_prices(plan)
        await plan.check(options.get("timeout", TIMEOUT))

        resumed = options.get("resume")
        ledger = Ledger(options.get("ledger", DEFAULT_LEDGER), create=not resumed)
        if resumed:
            run = Run(ledger, resumed)
            _check_resumable(run)
            run = await continued(run, plan, options)
        else:
            run = RunWriter.create(ledger, replace(plan.spec, max_cost=cap)).run
        return cls(plan, run, options, Spending(cap or run.spec.max_cost, run.known_costs))

    @property
    def halted(self) -> str | None:
        """The reason why no more trials may start, or None. The rest wait for a resume."""
        return self.writer.halted

    async def run(self, slots: Sequence[tuple[Task, int]], each: Callable[[Trial], None]) -> None:
        """Play or grade these trials, and hand each to `each` and then to `on_trial`.

        A trial that is already final is read from the ledger and not played again.
        """
        self.writer.open()
        stage = self._plan.agent.stage
        if stage:
            try:
                await self._run_in_groups(slots, min(self._concurrency, stage.room), each)
            finally:
                await stage.close()
            return
        here = self._processes == 1 and not self._cluster
        if here or not slots or self.halted:
            await self._run_in_groups(slots, self._concurrency, each)
            return
        if self._workers is None:
            self._workers = await start_workers(
                self._plan,
                self.writer,
                count=self._processes,
                cluster=self._cluster,
                concurrency=self._concurrency,
                timeout=self._timeout,
                stack=self._stack,
            )
        with self._workers.serving():
            await self._run_in_groups(slots, self._workers.room, each)

    def close(self) -> None:
        """Stop the workers, which are kept from one `run` to the next, and unlock the run."""
        try:
            self._stack.close()
        finally:
            self._workers = None
            self.writer.close()

    async def _run_in_groups(
        self, slots: Sequence[tuple[Task, int]], room: int, each: Callable[[Trial], None]
    ) -> None:
        """Run the trials in groups that share a limit on concurrency, the highest limit first.

        Unless a process was killed there is only one group. In each, the trials with the most
        tries left go first, so that one kill after another does not hit the same ones.
        """

        def tries_lost(slot: tuple[Task, int]) -> int:
            task, number = slot
            return self.writer.tries_lost[task.id, number]

        def limit_of(slot: tuple[Task, int]) -> int:
            task, number = slot
            return self._concurrency_limit(task, number, room)

        ordered = sorted(slots, key=lambda slot: (-limit_of(slot), tries_lost(slot)))
        for limit, group in groupby(ordered, key=limit_of):
            await self._run_together(deque(group), limit, each)

    def _concurrency_limit(self, task: Task, number: int, room: int) -> int:
        """How many trials may be in flight while this one is, out of at most `room`.

        Nobody knows which trial killed a process, if any did. So those that kills keep cutting
        off play in ever smaller groups, and have their last two tries alone.
        """
        if (task.id, number) not in self.writer.ever_killed:
            return room
        lost = self.writer.tries_lost[task.id, number]
        if lost >= MAX_REPLAYS - 1:
            return 1
        # The first kill changes nothing, and each further one cuts the group to a quarter.
        return max(1, room // 4 ** (lost - 1))

    async def _run_together(
        self, pending: deque[tuple[Task, int]], room: int, each: Callable[[Trial], None]
    ) -> None:
        """Run up to `room` trials at once, or fewer when the spending cap is near."""
        one_ended = asyncio.Event()
        turnstile = Turnstile()

        async def work() -> None:
            await turnstile.pass_through()  # so that the first request waits for few others' starts
            while pending and not self.halted:
                if self.writer.spending.allows(self._playing):
                    task, number = pending.popleft()
                    with suppress(NotPlayed):
                        trial = await self._complete(task, number)
                        each(trial)
                        self.writer.announce(trial)
                    one_ended.set()
                else:
                    one_ended.clear()
                    await one_ended.wait()

        with self.writer.contact.watching():
            await side_by_side(work, min(room, len(pending)))

    async def _complete(self, task: Task, number: int) -> Trial:
        """Play the trial, or only grade it if that is all it lacks, and store the result."""
        slot = task.id, number
        earlier = self.writer.latest.get(slot)
        if earlier and self.writer.is_final(slot):
            stored = self._ledger.trial(earlier)
            if stored.outage:  # it has used up its retries
                return replace(stored, stop=Stop.UNDECIDED)
            return stored
        self._playing += 1
        try:
            if earlier and earlier.awaits_grade:
                return await self._grade(self._ledger.trial(earlier), task)
            if self._workers:
                return await self._play_in_worker(self._workers, task, number)
            return await self._play_here(task, number)
        finally:
            self._playing -= 1

    async def _play_here(self, task: Task, number: int) -> Trial:
        episode = self._plan.episode(task, number)
        self.writer.begin_episode(episode, number)
        try:
            trial = await self._plan.play(episode, self._timeout, number)
        except KeyboardInterrupt:
            # A person's Ctrl-C arrives here as a cancellation, so the trial raised this itself.
            self.writer.store_lost((task.id, number), Stop.OUTAGE, "it raised KeyboardInterrupt")
            raise
        return self._store_played(trial)

    async def _play_in_worker(self, workers: Workers, task: Task, number: int) -> Trial:
        """Play a trial in a worker. If that dies, retry it alone, in case it was the cause."""
        slot = task.id, number
        try:
            trial = await workers.play(task, number)
        except WorkerLost as loss:
            lost = self.writer.store_lost(slot, Stop.OUTAGE, f"its worker was lost: {loss}")
            affordable = self.writer.spending.allows(self._playing - 1)
            if self.writer.is_final(slot) or self.halted or not affordable:
                return lost
            try:
                trial = await workers.play(task, number, alone=True)
            except WorkerLost as again:
                return self.writer.store_lost(
                    slot, Stop.UNDECIDED, f"its worker was lost again, alone: {again}"
                )
        return self._store_played(trial)

    def _store_played(self, trial: Trial) -> Trial:
        """Store a trial. The first one also bears what the references' searches cost."""
        prepaid = self._plan.prepaid
        if prepaid:
            trial = replace(trial, requests=(*prepaid, *trial.requests))
            prepaid.clear()
        self.writer.store(trial)
        return trial

    async def _grade(self, stored: Trial, task: Task) -> Trial:
        try:
            with caching(self._plan.trial_cache(task, stored.number)):
                trial = await Watch(self._timeout).run(finish_grading(stored, task))
        except TimeoutError:
            trial = stored
        self.writer.store(trial, counted=len(stored.requests))
        return trial


def check_workers(plan: Plan, options: Execution) -> None:
    if plan.agent.stage and (options.get("workers", 1) != 1 or options.get("cluster")):
        raise InputError(
            "an app takes no workers or cluster; give it more with app.lanes. "
            "Nor does a command-line agent, for which there is --concurrency"
        )


def _check_resumable(run: Run) -> None:
    if run.not_resumable:
        raise InputError(f"run {run.id} {run.not_resumable}")
