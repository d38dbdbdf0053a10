"""Play a candidate until it is clear whether it is worse than the baseline."""

import os
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import median_low
from typing import Any, Unpack

import numpy as np

from ..agents import AgentLike, choose_agent
from ..core.errors import InputError
from ..core.threads import run_in_background
from ..ledger import DEFAULT_LEDGER, Ledger
from ..report import Run, printable
from ..report.changes import differences, mismatch
from ..report.comparison import DEFAULT_K
from ..report.text import cast
from ..report.words import counted, listed
from ..runner.options import Execution, check_options
from ..runner.plan import Plan
from ..runner.spending import Spending
from ..stats.intervals import Ints
from ..stats.paired import Tally
from ..suites import SuiteLike
from .baseline import Baseline
from .checks import Checks, Draw, Finding, Rules
from .findings import conclude
from .history import find_run
from .trials import Forbidden, Incomplete, Trials, open_run
from .verdict import Verdict

DEFAULT_TRIALS = 8

BaselineLike = Baseline | Run | str | os.PathLike[str]


class GateOptions(Execution, total=False):
    k: int
    fixed: bool
    margin: float
    tolerance: float
    min_pass_hat: float | None
    max_cost_per_success: float | None
    strict: bool
    interleave: AgentLike | None
    force: bool


def gate(suite: SuiteLike, agent: AgentLike, baseline: BaselineLike, **options: Unpack[GateOptions]) -> Verdict:
    """Decide whether `agent` is worse than `baseline`: a run, its id, a commit, a branch or an exported file.

    It takes the options of `aevaluate`, and these.

    Keyword Args:
        trials: The size of the fixed test whose power is wanted. By default the baseline's, up to 8.
        k: Which pass^k is guarded. By default 4, or `trials` if that is less.
        fixed: Play exactly `trials` rounds, which also bounds the drop.
        margin: Block only if pass^k has surely fallen by more than this.
        tolerance: A gate that could miss a drop this large does not say "pass".
        min_pass_hat: Block if pass^k is below this.
        max_cost_per_success: Block if a success costs the agent more US dollars than this.
        strict: Too little power is a failure too, after a full-size try at ruling the drop out.
        interleave: The baseline's agent, to be played beside the candidate in place of its stored trials.
        force: Go on although the user, tasks or graders differ from the baseline's.
    """
    check_options(options, GateOptions)
    if options.get("resume"):
        raise InputError("a gate takes no `resume`: it continues by itself when it is given the same candidate")
    plan = Plan.of(suite, agent, options)
    path = options.get("ledger", DEFAULT_LEDGER)
    base = _baseline(baseline, path, plan)
    ids = [task.id for task in plan.suite.tasks]
    changed = differences(base.plan(ids), plan.record)
    unknown = [task for task in ids if task not in base.tasks]
    problem = mismatch(changed, base.run)
    if unknown:
        problem = (
            f"the baseline has no scored trial of {listed(unknown)}. To re-baseline, run its agent on the present "
            "suite (`agentgym run`). --force gates the other tasks"
        )
    if problem and (not options.get("force") or unknown == ids):
        return Verdict("inconclusive", [problem], plan.suite.name, base.run, changed, incomplete=True, left_out=unknown)

    ids = [task for task in ids if task in base.tasks]
    plan = replace(plan, suite=plan.suite.select(ids))
    rules = _rules(options, median_low(len(base.tasks[task].results) for task in ids))
    run_in_background(plan.suite.check_references())
    schedule, candidate, fresh = _sides(plan, base, rules, Ledger(path, create=True), options)
    tasks, history = plan.suite.tasks, base.history(ids)
    weights, critical = np.array([t.weight for t in tasks], dtype=float), np.array([t.critical for t in tasks])

    # A block stands: it is looked for in the stored trials, under the first gate's schedule, before any is played.
    first = replace(rules, **schedule, min_pass_hat=rules.min_pass_hat if schedule["k"] == rules.k else None)
    checks = Checks(first, history, weights, critical, candidate.stored, fresh.stored if fresh else None)
    finding: Finding | None = None
    stopped = None
    with suppress(Incomplete, Forbidden):
        finding = checks.run()
    if not finding:
        draw = candidate.draw if options.get("quiet") else _announced(candidate, plan, base)
        checks = Checks(rules, history, weights, critical, draw, fresh.draw if fresh else None)
        try:
            finding = checks.run()
        except Incomplete as reason:
            stopped = str(reason)
        except Forbidden:
            finding = Finding("forbidden")
        finally:
            candidate.close()
            if fresh:
                fresh.close()
    verdict = Verdict("inconclusive", [], plan.suite.name, base.run, changed, left_out=unknown, pooled=len(base.pooled))
    return conclude(verdict, tasks, checks, finding, stopped, candidate, fresh)


def _baseline(given: BaselineLike, ledger: str | os.PathLike[str] | None, plan: Plan) -> Baseline:
    if isinstance(given, Baseline | Run):
        return given if isinstance(given, Baseline) else Baseline.of(given)
    if not isinstance(given, str) or given.lower().endswith(".json") or Path(given).is_file():
        return Baseline.load(given)
    if ledger is None:
        raise InputError(f"with no ledger to find {given!r} in, the baseline must be a file from `agentgym baseline`")
    return Baseline.of(find_run(Ledger(ledger), given, plan.suite.name, plan.record))


def _rules(options: GateOptions, depth: int) -> Rules:
    trials = options.get("trials") or min(depth, DEFAULT_TRIALS)
    given: dict[str, Any] = dict(options)
    limits = ["margin", "tolerance", "min_pass_hat", "max_cost_per_success", "strict"]
    k = options.get("k", min(trials, DEFAULT_K))
    rules = Rules(trials, k, not options.get("fixed"), **{name: given[name] for name in limits if name in given})
    if rules.margin and depth < k and not options.get("interleave"):
        raise InputError(
            f"a margin on pass^{k} needs a baseline of {counted(k, 'trial')} a task, and this one has {depth}"
        )
    return rules


def _sides(
    plan: Plan, base: Baseline, rules: Rules, ledger: Ledger, options: GateOptions
) -> tuple[dict[str, Any], Trials, Trials | None]:
    """The schedule of the first gate of this candidate, its trials, and those of the baseline's agent."""
    old = _interleaved(plan, base, options)
    schedule = {name: getattr(rules, name) for name in ["trials", "k", "sequential"]}
    run = open_run(ledger, plan, {"schedule": schedule})
    seed, first = run.plan["seed"], run.plan["gate"]["schedule"]
    old = old and replace(old, seed=seed)
    old_run = old and open_run(ledger, old, {"schedule": first}, beside=run.id)
    spending = Spending(options.get("max_cost"), run.known_costs + (old_run.known_costs if old_run else []))
    fresh = Trials(old, old_run, options, spending, watched=False) if old and old_run else None
    return first, Trials(replace(plan, seed=seed), run, options, spending), fresh


def _interleaved(plan: Plan, base: Baseline, options: GateOptions) -> Plan | None:
    """The plan of the baseline's agent, if that is to be played afresh."""
    if (given := options.get("interleave")) is None:
        return None
    agent = choose_agent(given)
    changed = differences(base.plan(list(plan.record["tasks"])), plan.record)
    same_source = base.agent.version.endswith(agent.version)  # after any label
    same_prompt = all(difference.part != "prompt" for difference in changed)
    if not (same_source and same_prompt) and not options.get("force"):
        raise InputError(
            f"cannot interleave {agent.name}: its source, or the policy that it would be given, is not that of "
            f"the baseline's agent, {base.agent.name}; --force plays it anyway"
        )
    return replace(plan, agent=agent, agent_version=None)


def _announced(candidate: Trials, plan: Plan, base: Baseline) -> Draw:
    size = counted(len(plan.suite.tasks), "task")
    if candidate.run.scored:
        size += f", {counted(candidate.run.scored, 'trial')} stored"
    print(printable(f"Gating {candidate.run.id} against {base.run}: {size}; {cast(plan.record)}"), file=sys.stderr)

    def draw(wanted: Ints) -> Tally:
        before, tally = candidate.played, candidate.draw(wanted)
        if candidate.played > before + 1:
            print(f"  {counted(candidate.played, 'trial')} played", file=sys.stderr)
        return tally

    return draw
