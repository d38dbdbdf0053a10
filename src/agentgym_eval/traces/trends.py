"""The figures of all monitored conversations, and a daily comparison with the offline suite."""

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
from .checker import PRODUCTION_LEDGER, REVIEW, Seen, latest_results


def trend(
    ledger: str | PathLike[str] = PRODUCTION_LEDGER, offline: str | PathLike[str] | None = None
) -> Json:
    """Compute the figures of everything monitored so far, counting each conversation once.

    `offline` is the ledger of the suite's runs, by default the usual one.
    """
    stored = Ledger(ledger)
    everything = latest_results(stored).values()
    production = sorted(
        (seen for seen in everything if not seen.facts.exported), key=lambda seen: seen.facts.day
    )
    days: dict[str, list[Seen]] = defaultdict(list)
    for seen in production:
        days[seen.facts.day].append(seen)
    rules = list(dict.fromkeys(name for seen in production for name in seen.monitor.rules))
    suites = {seen.spec.suite.name for seen in production}
    tested: dict[str, Json] = {}
    if offline or Path(DEFAULT_LEDGER).exists():
        tested = _offline(Ledger(offline or DEFAULT_LEDGER), suites, rules)
    queued = dict.fromkeys(
        seen.run for seen in production if None in seen.attempt.figures.judged.values()
    )
    to_review = {run: len(to_label(Run(stored, run), 0)) for run in queued}
    return _figures(production) | {
        "rules": {
            name: _tally(_all_hold(seen.attempt, [name]) for seen in production) for name in rules
        },
        "anomalies": list(_anomalies(reversed(production))),
        "gaps": {
            seen.attempt.task: seen.attempt.reason.removeprefix("content: ")
            for seen in production
            if not seen.facts.size
        },
        "to_review": {run: count for run, count in to_review.items() if count},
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


def _anomalies(conversations: Iterable[Seen]) -> Iterator[Json]:
    for seen in conversations:
        flags = seen.attempt.figures.failed + seen.attempt.figures.advisory
        if flags:
            yield {"id": seen.attempt.task, "run": seen.run, "day": seen.facts.day, "flags": flags}


def _figures(conversations: Sequence[Seen]) -> Json:
    attempts = [seen.attempt for seen in conversations]
    raised = Counter(name for attempt in attempts for name in attempt.figures.advisory)
    rubrics = [(seen, _rubrics(seen)) for seen in conversations]
    judged = [(seen, names) for seen, names in rubrics if names]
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
    """Whether all of these checks hold, or None if that is not known."""
    values = [attempt.figures.scores.get(name) for name in names]
    if any(value is not None and value < 1 for value in values):
        return False
    if not values or None in values:
        return None
    return True


def _rules_hold(attempt: Attempt, rules: Sequence[str]) -> bool | None:
    """Whether the rules hold, leaving out those that could not be scored."""
    return _all_hold(
        attempt, [name for name in rules if attempt.figures.scores.get(name) is not None]
    )


def _tally(verdicts: Iterable[bool | None]) -> Json:
    counts = Counter(verdicts)
    return {"passed": counts[True], "failed": counts[False], "unscored": counts[None]}


def _calls(attempts: Sequence[Attempt], pending: int = 0) -> Json:
    made = sum(attempt.figures.measures["calls"] for attempt in attempts)
    failed = sum(attempt.figures.measures["failed_calls"] for attempt in attempts)
    return {"passed": made - failed, "failed": failed - pending}


def _offline(ledger: Ledger, suites: set[str], rules: Sequence[str]) -> dict[str, Json]:
    """The figures of each day's last run of the suite by a real agent.

    A gate's run is left out. It plays more trials of the tasks that fail, so it is biased.
    """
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
    """Yield the lines of the text report. `found` is what `trend` returned for `ledger`."""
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
        yield (
            f"  Rule {name}: {tally['passed']} held, {tally['failed']} broken, "
            f"{tally['unscored']} not scored"
        )
    yield from _judge_lines(found)
    yield ""
    yield from _table(dict(list(found["days"].items())[-_DAYS:]))
    yield from _listed(
        "Flagged, latest first", {a["id"]: ", ".join(a["flags"]) for a in found["anomalies"]}
    )
    yield from _listed("Not scored", found["gaps"])
    if found["anomalies"]:
        latest = found["anomalies"][0]["run"]
        yield f"\nRead one with: agentgym show {latest} --ledger {ledger} --task ID"
    for run, count in list(found["to_review"].items())[-_LISTED:]:
        yield f"{count} to review: agentgym label {run} --ledger {ledger} --sample 0"


def _judge_lines(found: Json) -> Iterator[str]:
    sample = found["judge_sample"]
    if any(sample.values()):
        estimate = stats.interval(np.repeat([1.0, 0.0], [sample["passed"], sample["failed"]]))
        passed = _share(sample, "passed")
        if estimate.tasks:
            passed += f", 95% interval {estimate.low:.0%} to {estimate.high:.0%}"
        yield f"  Judge, on the sample: passed {passed}; {sample['unscored']} undecided"
    others = found["judge_flagged"]
    if any(others.values()):
        yield (
            f"  Judge, on flagged ones outside it: passed {_share(others, 'passed')}; "
            f"{others['unscored']} undecided"
        )
    errors = found["judge_errors"]
    if errors:
        yield f"  The judge could not be reached for {errors}; monitor them again to retry"


def _table(days: Json) -> list[str]:
    failures = _FAILURES.values()
    rows = [
        ["", "Production", "", "", "", "Offline", "", ""],
        ["Day (UTC)", "flagged", *failures, "sample passed", "passed", *failures],
    ]
    for day, sides in days.items():
        live = sides["production"] or {}
        test = sides["offline"] or {}
        flagged = None
        if live:
            flagged = {"failed": live["flagged"], "passed": live["conversations"] - live["flagged"]}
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
    if not tally:
        return "-"
    total = tally["passed"] + tally["failed"]
    if not total:
        return "-"
    return f"{tally[part]}/{total} {tally[part] / total:.0%}"


def _listed(heading: str, entries: dict[str, str]) -> Iterator[str]:
    if entries:
        yield f"\n{heading} ({len(entries)}):"
    for id, text in list(entries.items())[:_LISTED]:
        yield f"  {one_line(id, 200)}  {one_line(text, 160)}"
    if len(entries) > _LISTED:
        yield f"  and {len(entries) - _LISTED} more"
