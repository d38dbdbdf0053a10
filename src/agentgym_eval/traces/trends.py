"""The figures of everything monitored so far, and production beside the offline suite, day by day."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path

import numpy as np

from .. import stats
from .._util.words import counted, one_line
from ..calibration import to_label
from ..message import Json
from ..report.layout import aligned
from ..runs.ledger import DEFAULT_LEDGER, Attempt, Ledger
from ..runs.run import Run
from . import rules as signals
from .checker import PRODUCTION_LEDGER, REVIEW, Seen, standing


def trend(
    ledger: str | PathLike[str] = PRODUCTION_LEDGER, offline: str | PathLike[str] | None = None
) -> Json:
    """Each conversation counts once. `offline` is the ledger of the suite's runs, by default the usual one."""
    stored = Ledger(ledger)
    everything = standing(stored).values()
    production = sorted(
        (seen for seen in everything if not seen.facts.exported), key=lambda seen: seen.facts.day
    )
    days: dict[str, list[Seen]] = defaultdict(list)
    for seen in production:
        days[seen.facts.day].append(seen)
    rules = list(dict.fromkeys(name for seen in production for name in seen.monitor.rules))
    suites = {seen.spec.suite.name for seen in production}
    has_runs = offline or Path(DEFAULT_LEDGER).exists()
    tested = _offline(Ledger(offline or DEFAULT_LEDGER), suites, rules) if has_runs else {}
    queued = dict.fromkeys(
        seen.run for seen in production if None in seen.attempt.figures.judged.values()
    )
    return _figures(production) | {
        "rules": {
            name: _tally(_all_hold(seen.attempt, [name]) for seen in production) for name in rules
        },
        "anomalies": [
            {"id": seen.attempt.task, "run": seen.run, "day": seen.facts.day, "flags": flags}
            for seen in reversed(production)
            if (flags := seen.attempt.figures.failed + seen.attempt.figures.advisory)
        ],
        "gaps": {
            seen.attempt.task: seen.attempt.reason.removeprefix("content: ")
            for seen in production
            if not seen.facts.size
        },
        "to_review": {
            run: count for run in queued if (count := len(to_label(Run(stored, run), 0)))
        },
        "exported_trials": dict(
            Counter(seen.attempt.outcome for seen in everything if seen.facts.exported)
        ),
        "days": {
            day: {
                "production": _figures(days[day]) if day in days else None,
                "offline": tested.get(day),
            }
            for day in sorted(days.keys() | tested.keys())
        },
    }


def _figures(conversations: Sequence[Seen]) -> Json:
    attempts = [seen.attempt for seen in conversations]
    raised = Counter(name for attempt in attempts for name in attempt.figures.advisory)
    judged = [(seen, names) for seen in conversations if (names := _rubrics(seen))]
    return {
        "conversations": len(attempts),
        "flagged": sum(REVIEW in a.figures.scores or bool(a.figures.advisory) for a in attempts),
        "tool_calls": _calls(attempts, sum(seen.facts.pending for seen in conversations)),
        "signals": {name: raised[signals.PREFIX + name] for name in signals.NAMES},
        "any_rule": _tally(_rules_hold(seen.attempt, seen.monitor.rules) for seen in conversations),
        # Only the sample stands for production. The flagged were picked for looking bad.
        "judge_sample": _tally(
            _all_hold(seen.attempt, names) for seen, names in judged if seen.sampled
        ),
        "judge_flagged": _tally(
            _all_hold(seen.attempt, names) for seen, names in judged if not seen.sampled
        ),
        "judge_errors": sum(seen.judge_failed for seen in conversations),
    }


def _rubrics(seen: Seen) -> list[str]:
    return [name for name in seen.monitor.rubrics if name in seen.attempt.figures.scores]


def _all_hold(attempt: Attempt, names: Sequence[str]) -> bool | None:
    """Whether all of these checks hold."""
    values = [attempt.figures.scores.get(name) for name in names]
    if any(value is not None and value < 1 for value in values):
        return False
    return True if values and None not in values else None


def _rules_hold(attempt: Attempt, rules: Sequence[str]) -> bool | None:
    """Going only by the rules that could be scored."""
    return _all_hold(
        attempt, [name for name in rules if attempt.figures.scores.get(name) is not None]
    )


def _tally(verdicts: Iterable[bool | None]) -> Json:
    counts = Counter(verdicts)
    return {"passed": counts[True], "failed": counts[False], "unscored": counts[None]}


def _calls(attempts: Sequence[Attempt], pending: int = 0) -> Json:
    made, failed = (
        sum(a.figures.measures[name] for a in attempts) for name in ["calls", "failed_calls"]
    )
    return {"passed": made - failed, "failed": failed - pending}


def _offline(ledger: Ledger, suites: set[str], rules: Sequence[str]) -> dict[str, Json]:
    """Each day's last run of the suite by a real agent. A gate's is biased, since it plays more of what fails."""
    last = {
        f"{run[:4]}-{run[4:6]}-{run[6:8]}": run
        for run, spec in ledger.runs()
        if spec.suite.name in suites and spec.kind == "run" and not spec.agent.knows_reference
    }
    return {
        day: {
            "run": run.id,
            "agent": run.spec.agent.name,
            "trials": {"passed": run.passed, "failed": run.failed, "unscored": run.unscored},
            "tool_calls": _calls(run.results),
            "any_rule": _tally(_rules_hold(attempt, rules) for attempt in run.results),
        }
        for day, run in ((day, Run(ledger, id)) for day, id in last.items())
    }


_LISTED = 10
_DAYS = 30
_FAILURES = {"any_rule": "broke a rule", "tool_calls": "calls failed"}


def lines(found: Json, ledger: str) -> Iterator[str]:
    """`found` is what `trend` gives for that ledger."""
    if found["exported_trials"]:
        tally = ", ".join(
            f"{count} {outcome}" for outcome, count in found["exported_trials"].items()
        )
        yield f"Exported trials, which do not count as production: {tally}"
    if not found["conversations"]:
        return
    counts = f"{found['flagged']} flagged, {len(found['gaps'])} with too little recorded to score"
    yield f"Production so far: {counted(found['conversations'], 'conversation')}, {counts}"
    yield f"  Tool calls that failed: {_share(found['tool_calls'], 'failed')}"
    yield f"  Signals: {', '.join(f'{name} {count}' for name, count in found['signals'].items())}"
    for name, tally in found["rules"].items():
        yield f"  Rule {name}: {tally['passed']} held, {tally['failed']} broken, {tally['unscored']} not scored"
    if any((sample := found["judge_sample"]).values()):
        estimate = stats.interval(np.repeat([1.0, 0.0], [sample["passed"], sample["failed"]]))
        interval = (
            f", 95% interval {estimate.low:.0%} to {estimate.high:.0%}" if estimate.tasks else ""
        )
        yield f"  Judge, on the sample: passed {_share(sample, 'passed')}{interval}; {sample['unscored']} undecided"
    if any((others := found["judge_flagged"]).values()):
        yield f"  Judge, on flagged ones outside it: passed {_share(others, 'passed')}; {others['unscored']} undecided"
    if found["judge_errors"]:
        yield f"  The judge could not be reached for {found['judge_errors']}; monitor them again to retry"
    yield ""
    yield from _table(dict(list(found["days"].items())[-_DAYS:]))
    yield from _listed(
        "Flagged, latest first", {a["id"]: ", ".join(a["flags"]) for a in found["anomalies"]}
    )
    yield from _listed("Not scored", found["gaps"])
    if found["anomalies"]:
        yield f"\nRead one with: agentgym show {found['anomalies'][0]['run']} --ledger {ledger} --task ID"
    for run, count in list(found["to_review"].items())[-_LISTED:]:
        yield f"{count} to review: agentgym label {run} --ledger {ledger} --sample 0"


def _table(days: Json) -> list[str]:
    rows = [["", "Production", "", "", "", "Offline", "", ""]]
    rows += [
        [
            "Day (UTC)",
            "flagged",
            *_FAILURES.values(),
            "sample passed",
            "passed",
            *_FAILURES.values(),
        ]
    ]
    for day, sides in days.items():
        live, test = sides["production"] or {}, sides["offline"] or {}
        flagged = live and {
            "failed": live["flagged"],
            "passed": live["conversations"] - live["flagged"],
        }
        production = [
            _share(flagged, "failed"),
            *_failures(live),
            _share(live.get("judge_sample"), "passed"),
        ]
        rows.append([day, *production, _share(test.get("trials"), "passed"), *_failures(test)])
    return aligned(rows)


def _failures(side: Json) -> list[str]:
    return [_share(side.get(name), "failed") for name in _FAILURES]


def _share(tally: Json | None, part: str) -> str:
    total = tally["passed"] + tally["failed"] if tally else 0
    return f"{tally[part]}/{total} {tally[part] / total:.0%}" if tally and total else "-"


def _listed(heading: str, entries: dict[str, str]) -> Iterator[str]:
    if entries:
        yield f"\n{heading} ({len(entries)}):"
    for id, text in list(entries.items())[:_LISTED]:
        yield f"  {one_line(id, 200)}  {one_line(text, 160)}"
    if len(entries) > _LISTED:
        yield f"  and {len(entries) - _LISTED} more"
