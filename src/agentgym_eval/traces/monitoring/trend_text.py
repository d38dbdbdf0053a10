"""The monitor's figures as text for a terminal."""

from collections.abc import Iterator

import numpy as np

from ... import stats
from ...core.message import Json
from ...report.layout import aligned
from ...report.words import counted, one_line

_LISTED = 10
_DAYS = 30
_FAILURES = {"any_rule": "broke a rule", "tool_calls": "calls failed"}


def lines(found: Json, ledger: str) -> Iterator[str]:
    """`found` is what `trend` gives for that ledger."""
    if found["exported_trials"]:
        tally = ", ".join(f"{count} {outcome}" for outcome, count in found["exported_trials"].items())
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
        interval = f", 95% interval {estimate.low:.0%} to {estimate.high:.0%}" if estimate.tasks else ""
        yield f"  Judge, on the sample: passed {_share(sample, 'passed')}{interval}; {sample['unscored']} undecided"
    if any((others := found["judge_flagged"]).values()):
        yield f"  Judge, on flagged ones outside it: passed {_share(others, 'passed')}; {others['unscored']} undecided"
    if found["judge_errors"]:
        yield f"  The judge could not be reached for {found['judge_errors']}; monitor them again to retry"
    yield ""
    yield from _table(dict(list(found["days"].items())[-_DAYS:]))
    yield from _listed("Flagged, latest first", {a["id"]: ", ".join(a["flags"]) for a in found["anomalies"]})
    yield from _listed("Not scored", found["gaps"])
    if found["anomalies"]:
        yield f"\nRead one with: agentgym show {found['anomalies'][0]['run']} --ledger {ledger} --task ID"
    for run, count in list(found["to_review"].items())[-_LISTED:]:
        yield f"{count} to review: agentgym label {run} --ledger {ledger} --sample 0"


def _table(days: Json) -> list[str]:
    rows = [["", "Production", "", "", "", "Offline", "", ""]]
    rows += [["Day (UTC)", "flagged", *_FAILURES.values(), "sample passed", "passed", *_FAILURES.values()]]
    for day, sides in days.items():
        live, test = sides["production"] or {}, sides["offline"] or {}
        flagged = live and {"failed": live["flagged"], "passed": live["conversations"] - live["flagged"]}
        production = [_share(flagged, "failed"), *_failures(live), _share(live.get("judge_sample"), "passed")]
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
