"""People's verdicts on the cases that a judge saw."""

import random
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import orjson

from .._util.files import fingerprint, new_file, read_csv, read_json_lines
from ..errors import InputError, unknown
from ..message import Json, to_json
from ..runs.ledger import Attempt, Ledger
from ..runs.run import Run

FORMAT = 1
_WORDS = {
    "pass": True,
    "true": True,
    "yes": True,
    "1": True,
    "fail": False,
    "false": False,
    "no": False,
    "0": False,
}


@dataclass(frozen=True)
class JudgedCase:
    """What the judge was shown for one rubric, without its verdict."""

    run: str
    task: str
    trial: int
    case: str

    @property
    def id(self) -> str:
        return fingerprint(self.case)

    def labelled(self, passes: bool) -> Json:
        return asdict(self) | {"label": "pass" if passes else "fail"}


def _stored(ledger: Ledger) -> list[Json]:
    """Return people's labels, without the labels that record how a gate ended."""
    return [label for label in ledger.labels() if "case" in label]


def _cases(run: Run, attempt: Attempt) -> dict[str, JudgedCase]:
    scores = run.ledger.trial(attempt).scores
    return {
        score.name: JudgedCase(run.id, attempt.task, attempt.number, score.case)
        for score in scores
        if score.case
    }


def to_label(run: Run, sample: int) -> list[JudgedCase]:
    """Choose the cases to label: all that the judge was unsure of, and a sample of the rest.

    They are shuffled together, so that the order gives no verdict away.
    """
    chance = random.Random(run.id)
    judged = [
        (attempt, name, value)
        for attempt in run.results
        for name, value in attempt.figures.judged.items()
    ]
    if not judged:
        raise InputError(
            f"run {run.id} has no judged checks to label; run or regrade it with --judge"
        )
    chance.shuffle(judged)
    seen = {fingerprint(label["case"]) for label in _stored(run.ledger)}
    chosen = []
    for attempt, name, value in judged:
        unsure = value is None
        if not unsure and sample <= 0:
            continue
        case = _cases(run, attempt)[name]
        if case.id in seen:
            continue
        seen.add(case.id)
        chosen.append(case)
        if not unsure:
            sample -= 1
    chance.shuffle(chosen)
    return chosen


def import_labels(run: Run, path: Path) -> int:
    """Store the labels in a CSV or JSON Lines file of task, trial, rubric and label.

    If any row is wrong, nothing is stored.
    """
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
        rows = read_json_lines(path)
    else:
        rows = read_csv(path, ["task", "label"])
    attempts = {(attempt.task, str(attempt.number)): attempt for attempt in run.results}
    labels: dict[JudgedCase, bool] = {}
    for line, row in rows:
        try:
            case, passes = _read_row(row, run, attempts)
            if passes is not None and labels.setdefault(case, passes) is not passes:
                raise InputError("an earlier row gives the same check the other label")
        except InputError as error:
            raise InputError(f"{path}:{line}: {error}") from None
    if not labels:
        raise InputError(f"{path} holds no labels")
    run.ledger.add_labels(case.labelled(passes) for case, passes in labels.items())
    return len(labels)


def _read_row(
    row: Any, run: Run, attempts: dict[tuple[str, str], Attempt]
) -> tuple[JudgedCase, bool | None]:
    if not isinstance(row, dict):
        raise InputError("each line must be an object with task, trial, rubric and label")
    fields = {
        str(name).lower(): "" if value is None else str(value).strip()
        for name, value in row.items()
    }
    task, word = fields.get("task", ""), fields.get("label")
    if task not in run.spec.tasks:
        raise InputError(unknown("task", task, run.spec.tasks))
    number = fields.get("trial", "").removesuffix(".0")
    if not number and run.spec.tasks[task] == 1:
        number = "1"
    if (task, number) not in attempts:
        raise InputError(f"trial must be the number of one of the stored trials of {task}")
    cases = _cases(run, attempts[task, number])
    if not cases:
        raise InputError(f"trial {number} of {task} was not judged")
    names = cases | {orjson.loads(case.case)["rubric"]: case for case in cases.values()}
    rubric = fields.get("rubric", "")
    if not rubric and len(cases) == 1:
        rubric = next(iter(cases))
    case = next((case for name, case in names.items() if name.lower() == rubric.lower()), None)
    if case is None:
        raise InputError(unknown("rubric", rubric, names))
    if word is None or (word and word.lower() not in _WORDS):
        raise InputError(unknown("label", word, ["pass", "fail"]))
    return case, _WORDS.get(word.lower())  # a blank cell is a row that nobody has labelled yet


def freeze(ledger: Ledger, path: Path) -> int:
    """Write each case with its latest label to a file that needs neither ledger nor suite."""
    latest = {label["case"]: label for label in _stored(ledger)}
    if not latest:
        raise InputError("there are no labels yet; make some with agentgym label")
    lines = [
        to_json({"format": FORMAT} | label | {"case": orjson.loads(case)})
        for case, label in latest.items()
    ]
    with new_file(path) as file:
        print(*lines, sep="\n", file=file)
    return len(lines)


def _is_case(case: object) -> bool:
    match case:
        case {"rubric": str(), "conversation": list(turns)}:
            return all(
                isinstance(t, dict) and "from" in t and isinstance(t.get("text"), str)
                for t in turns
            )
    return False


def read_frozen(path: Path) -> list[tuple[Json, bool]]:
    cases = []
    for line, row in read_json_lines(path):
        case: Any = row.get("case") if isinstance(row, dict) else None
        if not _is_case(case):
            raise InputError(
                f"{path}:{line}: not a frozen set, which agentgym label --freeze writes"
            )
        if row.get("format") != FORMAT:
            raise InputError(f"{path}:{line}: written by a newer agentgym-eval; upgrade to read it")
        word = str(row.get("label")).lower()
        if word not in _WORDS:
            raise InputError(f"{path}:{line}: {unknown('label', word, ['pass', 'fail'])}")
        cases.append((case, _WORDS[word]))
    if not cases:
        raise InputError(f"{path} holds no labels")
    return cases
