"""Judge a frozen set afresh, and compare with the last accepted result."""

from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel

from .._util.documents import Document
from .._util.files import fingerprint, read_json_lines, replace_text
from .._util.threads import run_in_background, side_by_side
from ..errors import InputError, Unscored
from ..graders import Judge
from ..message import Json, to_json
from ..trial import Request
from .agreement import Judged, agreement
from .labels import FORMAT, read_frozen


class _Figures(BaseModel, strict=True):
    kappa: float | None
    agreement: float


class _HistoryLine(BaseModel):
    """The fields that are read back from a line of the history."""

    set: str
    date: str
    judge: str
    baseline: bool
    overall: _Figures
    rubrics: dict[str, _Figures]


def _read_history(path: Path) -> list[Json]:
    if not path.exists():
        return []
    entries = [entry for _, entry in read_json_lines(path)]
    if not all(isinstance(entry, dict) and entry.get("format") == FORMAT for entry in entries):
        raise InputError(f"{path} is not a history that this version of agentgym-eval can read")
    Document(path, entries).validate(list[_HistoryLine])
    return entries


def calibrate(path: Path, judge: Judge, max_drop: float, accept: bool) -> Json:
    """Judge a frozen set, add the figures to the history beside it, and return them.

    Raises `Unscored` on an outage.
    """
    cases = read_frozen(path)
    frozen = fingerprint(sorted(fingerprint(case) for case in cases))
    history = path.with_suffix(".history.jsonl")
    earlier = _read_history(history)
    baseline = next(
        (entry for entry in reversed(earlier) if entry["baseline"] and entry["set"] == frozen), None
    )

    requests: list[Request] = []
    by_rubric: dict[str, list[Judged]] = defaultdict(list)
    verdicts = run_in_background(_verdicts(judge, cases, requests))
    for (case, label), verdict in zip(cases, verdicts, strict=True):
        length = sum(len(turn["text"]) for turn in case["conversation"] if turn["from"] == "agent")
        by_rubric[case["rubric"]].append(Judged(label, verdict, length))
    result = {
        "format": FORMAT,
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "set": frozen,
        "judge": str(judge),
        "judge_version": judge.version,
        "answered_by": sorted({request.answered_by for request in requests} - {""}),
        "baseline": accept or baseline is None,
        "overall": agreement([case for judged in by_rubric.values() for case in judged]),
        "rubrics": {rubric: agreement(judged) for rubric, judged in by_rubric.items()},
    }
    result["drift"] = []
    if baseline is not None and not accept:
        result["drift"] = _drift(baseline, result, max_drop)
    replace_text(history, "".join(f"{to_json(entry)}\n" for entry in [*earlier, result]))
    return result


async def _verdicts(
    judge: Judge, cases: list[tuple[Json, bool]], requests: list[Request]
) -> list[bool | None]:
    verdicts: list[bool | None] = [None] * len(cases)
    pending = enumerate(cases)

    async def work() -> None:
        for index, (case, _) in pending:
            score = await judge.decide(to_json(case), requests.append)
            if not score.case:  # no judge answered
                raise Unscored(score.reason)
            if score.value is not None:
                verdicts[index] = not score.failed

    await side_by_side(work)
    return verdicts


def _drift(baseline: Json, result: Json, max_drop: float) -> list[str]:
    """Describe each figure that fell by more than `max_drop`.

    A rubric with few cases counts only in the overall figure, since one verdict would swing it.
    """
    pairs = {"overall": (baseline["overall"], result["overall"])}
    pairs |= {
        name: (baseline["rubrics"][name], now)
        for name, now in result["rubrics"].items()
        if now["cases"] >= 20
    }
    falls = []
    for name, (was, now) in pairs.items():
        for figure in ["kappa", "agreement"]:
            if was[figure] is None or now[figure] is None:
                continue
            if round(was[figure] - now[figure], 9) > max_drop:
                falls.append(
                    f"{name}: {figure} fell from {was[figure]:.2f} "
                    f"({baseline['judge']}, {baseline['date']}) to {now[figure]:.2f}"
                )
    return falls
