"""The monitor's figures as text for a terminal."""

from collections.abc import Iterator

import numpy as np

from .. import stats
from ..core.errors import clip
from ..core.message import Json

_LISTED = 10
_DAYS = 30


def lines(found: Json, ledger: str) -> Iterator[str]:
    """`found` is what `trend` gives for that ledger."""
    if found["exported_trials"]:
        tally = ", ".join(f"{count} {outcome}" for outcome, count in found["exported_trials"].items())
        yield f"Exported trials, which do not count as production: {tally}"
    if not found["conversations"]:
        return
    counts = f"{found['flagged']} flagged, {len(found['gaps'])} with too little recorded to score"
    yield f"Production so far: {found['conversations']} conversations, {counts}"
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


def _table(days: Json) -> Iterator[str]:
    rows = [["", "Production", "", "", "", "Offline", "", ""]]
    rows.append(
        [
            "Day (UTC)",
            "flagged",
            "broke a rule",
            "calls failed",
            "sample passed",
            "passed",
            "broke a rule",
            "calls failed",
        ]
    )
    for day, sides in days.items():
        live, test = sides["production"] or {}, sides["offline"] or {}
        flagged = live and {"failed": live["flagged"], "passed": live["conversations"] - live["flagged"]}
        failures = [_share(side.get(name), "failed") for side in (live, test) for name in ("any_rule", "tool_calls")]
        passes = _share(live.get("judge_sample"), "passed"), _share(test.get("trials"), "passed")
        rows.append([day, _share(flagged, "failed"), *failures[:2], *passes, *failures[2:]])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def _share(tally: Json | None, part: str) -> str:
    total = tally["passed"] + tally["failed"] if tally else 0
    return f"{tally[part]}/{total} {tally[part] / total:.0%}" if tally and total else "-"


def _listed(heading: str, entries: dict[str, str]) -> Iterator[str]:
    if entries:
        yield f"\n{heading} ({len(entries)}):"
    for id, text in list(entries.items())[:_LISTED]:
        yield "  " + "  ".join(" ".join(part.split()) for part in [clip(id, 200), clip(text, 160)])
    if len(entries) > _LISTED:
        yield f"  and {len(entries) - _LISTED} more"
