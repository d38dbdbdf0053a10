"""The counts, rates and costs of a run."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from statistics import fmean

from .. import stats
from ..message import Json
from ..trial import Stop, total_cost
from .attempts import Attempt, Figures
from .spec import MIXED, RunKind, RunSpec

MAX_REPLAYS = 5
"""How often a trial is played again after an outage. After one more, it is undecided."""


class RunResults:
    """The counts, rates and costs of a run, computed from its spec and its stored attempts."""

    def __init__(self, id: str, spec: RunSpec, attempts: list[Attempt]) -> None:
        self.id = id
        self.attempts, found, self.replayed = _classify(attempts)
        order = {task: index for index, task in enumerate(spec.tasks)}
        self.results = sorted(found, key=lambda attempt: (order[attempt.task], attempt.number))

        self.gated = spec.gated
        """A gate chose which trials to play, and so it planned whatever it played."""
        if self.gated:
            played = {attempt.task: attempt.number for attempt in self.results}
            spec = replace(spec, tasks=dict.fromkeys(order, 0) | played)
        self.spec = spec

        outcomes = Counter(attempt.outcome for attempt in self.results)
        self.planned: int = sum(self.spec.tasks.values())
        self.passed = outcomes["passed"]
        self.failed = outcomes["failed"]
        self.unscored = outcomes["unscored"]
        self.scored = self.passed + self.failed
        self.missing = self.planned - len(self.results)
        self.undecided = sum(attempt.undecided for attempt in self.results)
        self.outages = self.unscored - self.undecided
        self.finished = self.scored + self.undecided
        """How many trials are final: no resume plays or grades them again."""
        self.complete = self.finished == self.planned

    @property
    def kind(self) -> RunKind:
        return self.spec.kind

    @property
    def not_resumable(self) -> str | None:
        """What kind of run this is and what to do instead, if `resume` cannot complete it."""
        match self.kind:
            case "regraded":
                return (
                    f"is a regrade; regrade {self.spec.regraded_from} again, once that is complete"
                )
            case "gate":
                return "belongs to a gate; run the same `agentgym gate` command to continue it"
            case "monitor":
                return (
                    "holds monitored conversations; "
                    "`agentgym monitor` checks them again if the judge was down"
                )
            case "recorded":
                return "is a recording, so its unscored trials cannot be played again"
        return None

    @cached_property
    def counts(self) -> dict[str, tuple[int, int]]:
        """For each task, how many trials passed and how many were scored."""
        tally = Counter((attempt.task, attempt.outcome) for attempt in self.results)
        return {
            t: (tally[t, "passed"], tally[t, "passed"] + tally[t, "failed"])
            for t in self.spec.tasks
        }

    @cached_property
    def finished_by_task(self) -> dict[str, list[Attempt]]:
        """Each task's scored and undecided trials."""
        found: dict[str, list[Attempt]] = {task: [] for task in self.spec.tasks}
        for attempt in self.results:
            if not attempt.outage:
                found[attempt.task].append(attempt)
        return found

    @cached_property
    def tallies(self) -> dict[str, tuple[int, int]]:
        """Like `counts`, but with each undecided trial counted as one that did not pass."""
        return {
            task: (self.counts[task][0], len(found))
            for task, found in self.finished_by_task.items()
        }

    @property
    def replays(self) -> int:
        """How many times a trial was played again after an outage."""
        return len(self.replayed)

    @cached_property
    def failed_before_outage(self) -> Counter[str]:
        """For each task, the trials that had gone wrong when an outage came, and so stay failed.

        They bias a rate downward if the outages of other trials are left out or played again.
        """
        if not (self.replays or self.outages):
            return Counter()
        return Counter(attempt.task for attempt in self.results if attempt.failed_before_outage)

    @cached_property
    def ungraded(self) -> Counter[str]:
        """For each task, the conversations that await a judge. Those that failed need none."""
        return Counter(attempt.task for attempt in self.results if attempt.awaits_grade)

    @cached_property
    def but_for_outages(self) -> dict[str, tuple[int, int]]:
        """The best that `tallies` could be, if outages had favoured no result."""
        spared = self.failed_before_outage + self.ungraded
        return {
            task: (passed + spared[task], finished + self.ungraded[task])
            for task, (passed, finished) in self.tallies.items()
        }

    @cached_property
    def reported_outages(self) -> dict[str, int]:
        """For each task, how many outages the agent's code or a tool reported."""
        found = Counter(
            attempt.task for attempt in self.attempts if attempt.unscored_kind == "reported outage"
        )
        return {task: found[task] for task in self.spec.tasks}

    @cached_property
    def pass_hat(self) -> dict[int, stats.Estimate]:
        """By k: the chance that k trials of a task all pass."""
        return self._curve(stats.pass_hat)

    @cached_property
    def pass_at(self) -> dict[int, stats.Estimate]:
        """By k: the chance that at least one of k trials passes."""
        return self._curve(stats.pass_at)

    def _curve(
        self, estimate: Callable[..., dict[int, stats.Estimate]]
    ) -> dict[int, stats.Estimate]:
        if self.gated:  # when it stopped depended on the results, which biases any estimate
            return estimate([], 1, [])
        weights = [self.spec.task_facts[task].weight for task in self.counts]
        templates = [self.spec.task_facts[task].template for task in self.counts]
        most = max(self.spec.tasks.values())
        curve = estimate(list(self.tallies.values()), most, weights, templates)
        if not (self.undecided or self.failed_before_outage or self.ungraded):
            return curve
        undecided = Counter(attempt.task for attempt in self.results if attempt.undecided)
        hopeful = [
            (passed + undecided[task], played)
            for task, (passed, played) in self.but_for_outages.items()
        ]
        at_best = estimate(hopeful, most, weights, templates)
        return {k: curve[k].widened(at_best[k]) if curve[k].tasks else curve[k] for k in curve}

    @cached_property
    def _figures(self) -> list[Figures]:
        return [attempt.figures for attempt in self.results if not attempt.outage]

    @property
    def credit(self) -> float | None:
        """Mean partial credit. A check that an undecided trial left open counts as failed."""
        if not self._figures:
            return None
        return fmean(figures.credit or 0 for figures in self._figures)

    @property
    def dimensions(self) -> dict[str, float]:
        return _means(figures.dimensions for figures in self._figures)

    @property
    def measures(self) -> dict[str, float]:
        return _means(figures.measures for figures in self._figures)

    @property
    def advisory(self) -> dict[str, int]:
        """In how many trials each advisory check failed."""
        return dict(
            Counter(name for figures in self._figures for name in figures.advisory).most_common()
        )

    @property
    def crashes(self) -> dict[str, int]:
        """How many calls crashed each tool, in every attempt."""
        total = Counter[str]()
        for attempt in self.attempts:
            total.update(attempt.figures.crashes)
        return dict(total.most_common())

    @property
    def to_review(self) -> int:
        """How many checks the judge could not decide."""
        return sum(
            value is None for attempt in self.results for value in attempt.figures.judged.values()
        )

    @property
    def by_persona(self) -> dict[str, Json]:
        """For each persona, how many trials passed, were scored and are undecided."""
        return _by_persona(self.results)

    @property
    def simulator(self) -> Json:
        """The user's turns, the guard's rejections and the faults, over every attempt."""
        return _simulator_totals(self.attempts)

    @property
    def warnings(self) -> list[str]:
        """Models or settings that changed, played several roles, or never called a tool."""
        found = list(_warnings(self.attempts))
        if str(self.spec.agent.settings).startswith(MIXED):
            found.append(
                "the agent's settings had changed when the run was resumed, so it may mix two "
                "agents, and no baseline pools it with another run"
            )
        only_failed = self.failed and not self.passed
        if self.spec.agent.is_model and only_failed and not self.measures.get("calls"):
            found.append(
                "the agent called no tool in any trial; if it has tools, check that its "
                "server's chat template shows them to the model"
            )
        return found

    @property
    def tokens(self) -> dict[str, int]:
        """The input and output tokens of every role in every attempt, without replayed ones."""
        used = [usage for attempt in self.attempts for usage in attempt.usage.values()]
        cached = self.cached["tokens"]
        return {kind: sum(usage[kind] for usage in used) - cached[kind] for kind in cached}

    @cached_property
    def cached(self) -> Json:
        """What came from the cache: in how many trials, each role's replies, and what was saved."""
        touched = [attempt for attempt in self.attempts if attempt.figures.cached]
        rows = [row for attempt in touched for row in attempt.figures.cached.items()]
        replies = Counter[str]()
        for role, total in rows:
            replies[role] += total["replies"]
        return {
            "trials": len({(attempt.task, attempt.number) for attempt in touched}),
            "replies": dict(sorted(replies.items())),
            "tokens": {kind: sum(total[kind] for _, total in rows) for kind in ["input", "output"]},
            "saved": total_cost(total["saved"] for _, total in rows),
        }

    @property
    def cost(self) -> float | None:
        """US dollars for every request, or None if a price or the agent's spending is unknown."""
        own_client = not self.spec.agent.knows_reference and not self.spec.agent.is_model
        reported = any("agent" in attempt.usage for attempt in self.attempts)
        if own_client and self.attempts and not reported:
            return None
        return total_cost(
            usage["cost"] for attempt in self.attempts for usage in attempt.usage.values()
        )

    @property
    def cost_per_success(self) -> float | None:
        """The agent's own cost for each passed trial, or None if it reported nothing.

        It describes the agent, so a reply from the cache counts at what it first cost.
        """
        return cost_per_success(self.results)

    @property
    def known_costs(self) -> list[float]:
        """For each attempt, US dollars for the requests whose price is known."""
        return [
            sum(usage["cost"] or 0 for usage in attempt.usage.values()) for attempt in self.attempts
        ]

    def to_json(self) -> Json:
        figures = [
            "planned",
            "scored",
            "unscored",
            "missing",
            "passed",
            "failed",
            "tokens",
            "cost",
            "cost_per_success",
            "cached",
            "undecided",
            "outages",
            "replays",
            "crashes",
            "credit",
            "dimensions",
            "measures",
            "advisory",
            "to_review",
            "by_persona",
            "simulator",
            "warnings",
        ]
        return {
            "run": self.id,
            "suite": self.spec.suite._asdict(),
            "agent": self.spec.agent.to_json(),
            "user": self.spec.user._asdict(),
            "judge": self.spec.judge._asdict(),
            "seed": self.spec.seed,
            "commit": self.spec.commit,
            "failed_in": self.spec.failed_in,
            "versions": self.spec.versions._asdict(),
            **{name: getattr(self, name) for name in figures},
            "reported_outages": sum(self.reported_outages.values()),
            "pass_hat": {str(k): asdict(estimate) for k, estimate in self.pass_hat.items()},
            "pass_at": {str(k): asdict(estimate) for k, estimate in self.pass_at.items()},
            "tasks": {
                task: {"passed": passed, "scored": scored}
                for task, (passed, scored) in self.counts.items()
            },
            "unscored_trials": [
                {"task": a.task, "number": a.number, "kind": a.unscored_kind, "reason": a.reason}
                for a in self.results
                if a.outcome == "unscored"
            ],
        }


def _classify(stored: list[Attempt]) -> tuple[list[Attempt], list[Attempt], list[Attempt]]:
    """Sort stored attempts into three lists, which overlap.

    They hold every attempt that was paid for, the one that stands for each trial, and those that
    were played again.
    """
    paid = {attempt.id: attempt for attempt in stored}
    standing: dict[tuple[str, int], Attempt] = {}
    replayed: list[Attempt] = []
    replays = Counter[tuple[str, int]]()
    for attempt in stored:
        slot = attempt.task, attempt.number
        earlier = standing.get(slot)
        if earlier and not _may_be_replaced(earlier):
            continue
        if earlier and Stop(earlier.stop).normal:
            # The same conversation was graded again, and the new attempt has all its requests.
            del paid[earlier.id]
        elif earlier:
            replayed.append(earlier)
            if earlier.cut_off != "interrupted":  # Ctrl-C uses up no try
                replays[slot] += 1
        standing[slot] = attempt
        last_try = replays[slot] >= MAX_REPLAYS and attempt.cut_off != "interrupted"
        if last_try and attempt.figures.unscored and Stop(attempt.stop).fault:
            reason = (
                f"played {MAX_REPLAYS + 1} times, and each met an outage; the last {attempt.reason}"
            )
            figures = attempt.figures._replace(unscored="undecided", credit=0.0)
            standing[slot] = attempt._replace(reason=reason, figures=figures)
    return list(paid.values()), list(standing.values()), replayed


def _may_be_replaced(attempt: Attempt) -> bool:
    """Whether a later attempt replaces this one: an outage, or any unscored trial of 0.1.0."""
    return attempt.outage or (attempt.outcome == "unscored" and attempt.figures.unscored is None)


def cost_per_success(attempts: Sequence[Attempt]) -> float | None:
    passed = sum(attempt.outcome == "passed" for attempt in attempts)
    return _agent_cost_for_each(attempts, passed)


def cost_per_conversation(attempts: Sequence[Attempt]) -> float | None:
    finished = sum(not attempt.outage for attempt in attempts)
    return _agent_cost_for_each(attempts, finished)


def _agent_cost_for_each(attempts: Sequence[Attempt], count: int) -> float | None:
    """The agent's cost over `count`. A trial in which it acted and reported nothing is not free."""
    spent = []
    for attempt in attempts:
        if attempt.outage:
            continue
        if "agent" in attempt.usage:
            spent.append(attempt.full_cost("agent"))
        elif attempt.cut_off or attempt.figures.measures.get("steps"):
            return None
    total = total_cost(spent)
    if not spent or not count or total is None:
        return None
    return total / count


def _means(rows: Iterable[Mapping[str, float]]) -> dict[str, float]:
    columns: dict[str, list[float]] = {}
    for row in rows:
        for name, value in row.items():
            columns.setdefault(name, []).append(value)
    return {name: fmean(values) for name, values in columns.items()}


def _by_persona(results: Sequence[Attempt]) -> dict[str, Json]:
    found: dict[str, Json] = {}
    for attempt in results:
        user = attempt.figures.user
        if user:
            row = found.setdefault(user["persona"], {"passed": 0, "scored": 0, "undecided": 0})
            row["passed"] += attempt.outcome == "passed"
            row["scored"] += attempt.outcome != "unscored"
            row["undecided"] += attempt.undecided
    return dict(sorted(found.items()))


def _simulator_totals(attempts: Sequence[Attempt]) -> Json:
    users = [attempt.figures.user for attempt in attempts if attempt.figures.user]
    return {
        "trials": len(users),
        "turns": sum(user["turns"] for user in users),
        "rejected": dict(
            Counter(kind for user in users for kind in user["rejected"]).most_common()
        ),
        "faults": sum(attempt.stop == Stop.USER_FAULT for attempt in attempts),
        "left_speaking": sum(user["left_speaking"] for user in users),
    }


def _warnings(attempts: Sequence[Attempt]) -> Iterator[str]:
    """Yield warnings about the models that really answered, since two names may lead to one."""
    models = defaultdict[str, list[str]](list)
    roles = defaultdict[str, list[str]](list)
    pairs = ((role, model) for attempt in attempts for role, model in attempt.figures.models)
    for role, model in dict.fromkeys(pairs):
        models[role].append(model)
        roles[model].append(role)
    # An agent or a panel of judges may use several models by design.
    if len(models["user"]) > 1:
        yield f"the user's model changed during the run: {', then '.join(models['user'])}"
    for model, played in roles.items():
        if len(played) > 1:
            who = " and ".join(played)
            yield f"{who} are the same model ({model}), which may flatter the agent"
