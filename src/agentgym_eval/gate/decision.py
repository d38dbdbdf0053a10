"""Play a candidate until it is clear whether it is worse than the baseline."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median_low
from typing import Any, Unpack

from .._util.files import fingerprint
from .._util.threads import run_in_background
from .._util.words import counted, dollars, listed, printable
from ..agents import AgentLike, choose_agent
from ..errors import InputError
from ..message import Json
from ..report.changes import Difference, differences, mismatch
from ..report.comparison import Move
from ..runs.failures import DEFAULT_K
from ..runs.ledger import DEFAULT_LEDGER, Ledger
from ..runs.plan import TIMEOUT, Execution, Plan, check_options
from ..runs.run import Run
from ..runs.runner import check_workers
from ..runs.spec import GateInfo, Schedule
from ..runs.spending import Spending
from ..runs.summary import participants
from ..stats.intervals import Ints
from ..suites import SuiteLike
from ..trial import total_cost
from .baseline import Baseline
from .checks import Criteria
from .earlier import Earlier, earlier_outputs
from .findings import Examination, conclude, unchecked
from .grader_inputs import why_graded_otherwise
from .history import find_run
from .tree import project_folders, tree_version
from .trials import Continued, Counts, Side, Trials
from .verdict import Verdict

DEFAULT_TRIALS = 8
# The parts of a verdict that are stored, and given again for as long as it stands.
_STANDING = [
    "verdict",
    "reasons",
    "incomplete",
    "blamed",
    "rounds",
    "k",
    "p",
    "drop",
    "ruled_out",
    "detectable_drop",
]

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
    outputs: Iterable[str | os.PathLike[str]]


def gate(
    suite: SuiteLike, agent: AgentLike, baseline: BaselineLike, **options: Unpack[GateOptions]
) -> Verdict:
    """Decide whether `agent` is worse than `baseline`.

    The baseline is a run, its id, a commit, a branch or an exported file. It takes the options
    of `aevaluate` except `resume` and `cache`, and these.

    Keyword Args:
        trials: The size of the fixed test whose power is wanted. By default the baseline's,
            up to 8.
        k: Which pass^k is guarded. By default 4, or `trials` if that is less.
        fixed: Play exactly `trials` rounds, which also bounds the drop.
        margin: Block only if pass^k has surely fallen by more than this.
        tolerance: A gate that could miss a drop this large does not say "pass".
        min_pass_hat: Block if pass^k is below this.
        max_cost_per_success: Block if a success costs the agent more US dollars than this.
        strict: Too little power is a failure too, after a full-size try at ruling the drop out.
        interleave: The baseline's agent, to be played beside the candidate in place of its
            stored trials.
        force: Go on although the user, tasks or graders differ from the baseline's.
        outputs: Files that the caller will write the verdict to. They do not count as a change
            of the working tree.
    """
    check_options(options, GateOptions)
    if options.get("resume"):
        raise InputError(
            "a gate takes no `resume`: it continues by itself when it is given the same candidate"
        )
    if options.get("cache"):
        raise InputError(
            "a gate takes no cache: a replayed trial is no new evidence, so it plays each afresh"
        )
    plan = Plan.of(suite, agent, options)
    check_workers(plan, options)
    timeout = options.get("timeout", TIMEOUT)
    run_in_background(plan.check(timeout))
    path = options.get("ledger", DEFAULT_LEDGER)
    base = _baseline(baseline, path, plan)
    ids = [task.id for task in plan.suite.tasks]
    changed = differences(base.run_spec(ids), plan.spec)
    gone = [id for id in base.tasks if not plan.suite.has_task(id)]
    if gone:
        changed.append(Difference("selection", f"the suite no longer has {listed(gone)}"))
    unknown = [task for task in ids if task not in base.tasks]
    problem = mismatch(changed, base.run)
    if unknown:
        problem = (
            f"the baseline has no finished trial of {listed(unknown)}. To re-baseline, run its "
            "agent on the present suite (`agentgym run`). --force gates the other tasks"
        )
    verdict = Verdict(
        verdict="inconclusive",
        reasons=[],
        suite=plan.suite.name,
        baseline=base.run,
        changed=changed,
        left_out=unknown,
    )
    if problem and (not options.get("force") or unknown == ids):
        return replace(verdict, reasons=[problem], incomplete=True)

    if unknown:
        ids = [task for task in ids if task in base.tasks]
        plan = replace(plan, suite=plan.suite.select(ids))
    rules = _rules(options, median_low(len(base.tasks[task].results) for task in ids))
    interleaved = _interleaved(plan, base, options)
    ledger = Ledger(path, create=True)
    if not options.get("force"):
        home = baseline.ledger if isinstance(baseline, Run) else ledger
        problem = run_in_background(why_graded_otherwise(base, plan.suite, home, timeout))
        if problem:
            return replace(verdict, reasons=[problem], incomplete=True)
    blank = replace(
        verdict,
        strict=rules.strict,
        pooled=len(base.pooled),
        differing=list(base.differing),
        baseline_undecided=sum(base.tasks[task].results.count("U") for task in ids),
        unchecked=list(unchecked(base, ids)),
    )

    earlier = Earlier(ledger, plan, _gate_info(plan, agent, rules, ledger, options))
    terms = partial(_terms, rules, base, interleaved is not None)
    ending = earlier.standing(terms)
    if ending:
        return _restored(blank, ending["verdict"], ledger)
    run = earlier.open_run()
    verdict, check = _play(blank, plan, interleaved, base, rules, run, earlier, options)
    if verdict and rules.sequential and earlier.unlifted(run, terms):
        # An early stop may leave too few trials to show an improvement.
        played, full = verdict.trials, replace(rules, sequential=False)
        run = Run(ledger, run.id)
        verdict, check = _play(blank, plan, interleaved, base, full, run, earlier, options)
        verdict = replace(verdict, trials=played + verdict.trials)
    if check:
        earlier.let_stand(run, check, terms(check), _stored(verdict))
    elif verdict:
        ending = earlier.unlifted(run, terms)
        if ending:
            return _still_in_doubt(verdict, ending)
        earlier.close_runs(run, terms)
    return verdict


def _still_in_doubt(verdict: Verdict, ending: Json) -> Verdict:
    reasons = [
        f"no check fired, but gate {ending['gate']} stopped an agent of the same identity, and "
        "these trials are not plainly better than that gate's, so this may be luck",
        f"that gate found: {ending['verdict']['reasons'][0]}",
        "if the agent has been fixed, say so with another --agent-version",
    ]
    return replace(verdict, verdict="inconclusive", reasons=reasons, incomplete=True)


def _play(
    verdict: Verdict,
    plan: Plan,
    interleaved: Plan | None,
    base: Baseline,
    rules: Criteria,
    run: Run,
    earlier: Earlier,
    options: GateOptions,
) -> tuple[Verdict, str | None]:
    """Play the trials. Return the verdict and, if it is to stand, the check behind it."""
    seed = run.spec.seed
    carried = earlier.carried(run)
    costs = run.known_costs
    if interleaved:
        interleaved = replace(interleaved, seed=seed)
        beside = earlier.open_beside(run, interleaved)
        costs += beside.known_costs
    # Carried runs count towards the cap. Otherwise any new file in the tree would renew it.
    costs += [cost for old, _ in carried for cost in old.known_costs]
    spending = Spending(options.get("max_cost"), costs)
    for old, _ in carried:
        spending.recall(plan.agent, old.attempts)

    with ExitStack() as stack:
        seeded = plan
        if seed != plan.seed:
            seeded = replace(plan, seed=seed)
        candidate = stack.enter_context(closing(Trials(seeded, run, options, spending)))
        side: Side = candidate.count
        if not options.get("quiet"):
            paid = [run, beside] if interleaved else [run]
            side = _with_progress(candidate, plan, base, paid)
        own = Examination(
            rules=rules, tasks=plan.suite.tasks, base=base, candidate=side, fresh=None
        )
        fresh = None
        if interleaved:
            fresh = Trials(interleaved, beside, options, spending, watched=False)
            stack.callback(fresh.close)
            own.fresh = fresh.count
        whole = own
        if carried:
            whole = replace(
                own,
                candidate=Continued(carried, own.ids, side),
                earlier=[old for old, _ in carried],
            )
            if fresh and interleaved:
                carried_beside = earlier.carried_beside(carried, interleaved)
                whole.fresh = Continued(carried_beside, own.ids, fresh.count)
        for old, tasks in carried:
            for attempt in old.results:
                if attempt.task in tasks:
                    candidate.note_forbidden(attempt, attempt.figures.forbidden)
        for exam in _examinations(own, whole, earlier.schedule):
            if not exam.run():
                break
    return conclude(verdict, exam, candidate, fresh)


def _examinations(
    own: Examination, whole: Examination, first: Schedule | None
) -> Iterator[Examination]:
    """Yield the examinations that must all let the build go on.

    That way, trying again never clears a build more often than the first try would. `own` has only
    this run's trials. `whole` has those of open runs before them, and `first` is the schedule of
    those runs.
    """
    rules = own.rules
    if first:
        # A stopped gate that was given far too many trials must not make the next play them all.
        trials = min(first.trials, max(rules.trials, DEFAULT_TRIALS))
        begun = replace(rules, trials=trials, k=min(first.k, trials), sequential=first.sequential)
        if begun != rules:
            yield replace(whole, rules=replace(begun, strict=False, min_pass_hat=None))
    if whole is not own:
        yield whole
    yield own


def _gate_info(
    plan: Plan,
    agent: object,
    rules: Criteria,
    ledger: Ledger,
    options: GateOptions,
) -> GateInfo:
    """What a later gate needs to continue this one."""
    outputs = [str(Path(file).resolve()) for file in options.get("outputs", [])]
    tree = None
    if ledger.path:
        written = outputs + earlier_outputs(ledger)
        tree = tree_version(project_folders(plan, agent), ledger.path, written)
    return GateInfo(Schedule(rules.trials, rules.k, rules.sequential), tree, outputs)


def _terms(rules: Criteria, base: Baseline, interleaved: bool, check: str) -> Json:
    """The settings that a check depends on. If they change, the trials are examined again."""
    against: Json = {
        "baseline": [base.agent.version, base.agent.settings, base.unscored_left_out, interleaved]
    }
    match check:
        case "suite":
            return against | {"margin": rules.margin}
        case "collapse":
            return against
        case "outages":
            return against | {
                "reported": fingerprint([task.reported_outages for task in base.tasks.values()])
            }
        case "floor":
            return {"floor": rules.min_pass_hat, "k": rules.k}
        case "ceiling":
            return {"ceiling": rules.max_cost_per_success}
    return {}


def _stored(verdict: Verdict) -> Json:
    fields = verdict.to_json()
    return {name: fields[name] for name in [*_STANDING, "run", "moved"]}


def _restored(verdict: Verdict, stored: Json, ledger: Ledger) -> Verdict:
    moved = [
        Move(move["task"], tuple(move["before"]), tuple(move["after"]), move["p"])
        for move in stored["moved"]
    ]
    return replace(
        verdict,
        run=Run(ledger, stored["run"]),
        moved=moved,
        **{name: stored[name] for name in _STANDING},
    )


def _baseline(given: BaselineLike, ledger: str | os.PathLike[str] | None, plan: Plan) -> Baseline:
    if isinstance(given, Baseline):
        return given
    if isinstance(given, Run):
        return Baseline.of(given)
    if not isinstance(given, str) or given.lower().endswith(".json") or Path(given).is_file():
        return Baseline.load(given)
    if ledger is None:
        raise InputError(
            f"with no ledger to find {given!r} in, the baseline must be a file from `agentgym "
            "baseline`"
        )
    return Baseline.of(find_run(Ledger(ledger), given, plan.suite.name, plan.spec))


def _rules(options: GateOptions, depth: int) -> Criteria:
    trials = options.get("trials") or min(depth, DEFAULT_TRIALS)
    given: dict[str, Any] = dict(options)
    limits = ["margin", "tolerance", "min_pass_hat", "max_cost_per_success", "strict"]
    k = options.get("k", min(trials, DEFAULT_K))
    rules = Criteria(
        trials,
        k,
        sequential=not options.get("fixed"),
        **{name: given[name] for name in limits if name in given},
    )
    if rules.margin and depth < k and not options.get("interleave"):
        raise InputError(
            f"a margin on pass^{k} needs a baseline of {counted(k, 'trial')} a task, and this one "
            f"has {depth}"
        )
    return rules


def _interleaved(plan: Plan, base: Baseline, options: GateOptions) -> Plan | None:
    """The plan of the baseline's agent, if that is to be played afresh."""
    given = options.get("interleave")
    if given is None:
        return None
    agent = choose_agent(given)
    changed = differences(base.run_spec(list(plan.spec.tasks)), plan.spec)
    same_source = base.agent.version.endswith(agent.version)  # after any label
    same_prompt = all(difference.part not in ("prompt", "solo_policy") for difference in changed)
    # It shares this process's environment, so a variable that changed the candidate changes it too.
    # Release 0.1.0 hashed settings in another way.
    same_settings = base.agent.settings == agent.settings or base.unscored_left_out
    if not (same_source and same_settings and same_prompt) and not options.get("force"):
        raise InputError(
            f"cannot interleave {agent.name}: its source, its settings (such as the environment "
            "variables that it names) or the policy that it would be given is not that of the "
            f"baseline's agent, {base.agent.name}; --force plays it anyway"
        )
    return replace(plan, agent=agent, agent_version=None)


def _with_progress(candidate: Trials, plan: Plan, base: Baseline, paid: list[Run]) -> Side:
    """Print a heading, and return the candidate's side, which then prints its progress.

    `paid` are the runs whose cost it shows: the candidate's, and that of an interleaved agent.
    """
    size = counted(len(plan.suite.tasks), "task")
    if candidate.run.finished:
        size += f", {counted(candidate.run.finished, 'trial')} stored"
    print(
        printable(
            f"Gating {candidate.run.id} against {base.run}: {size}; {participants(plan.spec)}"
        ),
        file=sys.stderr,
    )

    def count(wanted: Ints) -> Counts:
        before = candidate.played
        counts = candidate.count(wanted)
        if candidate.played > before + 1:
            played = counted(candidate.played, "trial")
            cost = total_cost(Run(run.ledger, run.id).cost for run in paid)
            print(f"  {played} played; cost so far: {dollars(cost)}", file=sys.stderr)
        return counts

    return count
