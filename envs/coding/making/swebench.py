"""SWE-bench's files: instances into tasks, and predictions out of a run and into one."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar

import orjson
from pydantic import BaseModel, BeforeValidator, ConfigDict

from agentgym_eval import Document, InputError, Run, Suite

from ..patches import calls_that_apply, patch_of
from ..sandbox.repository import Repository
from ..workspace import Workspace

T = TypeVar("T", bound="_Row")

IMAGE_PYTHON = "/opt/miniconda3/envs/testbed/bin/python"

# The versions that SWE-bench builds on Python 3.7 or older, by its harness's constants.
_ON_OLD_PYTHON = {
    "astropy/astropy": "0.1 0.2 0.3 0.4 1.1 1.2 1.3",
    "matplotlib/matplotlib": "1.0 1.1 1.2 1.3 1.4 1.5 2.0 2.1 2.2 3.0",
    "pydicom/pydicom": "1.0 1.1 1.2 1.3",
    "scikit-learn/scikit-learn": "0.20 0.21 0.22",
}

_Tests = Annotated[
    list[str],
    BeforeValidator(lambda value: orjson.loads(value) if isinstance(value, str) else value),
]


class _Row(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    instance_id: str


class Instance(_Row):
    repo: str = ""
    base_commit: str = ""
    patch: str
    test_patch: str
    problem_statement: str
    FAIL_TO_PASS: _Tests
    PASS_TO_PASS: _Tests
    image: str | None = None
    version: str | None = None

    @property
    def published_image(self) -> str:
        name = self.instance_id.lower().replace("__", "_1776_")
        return f"docker.io/swebench/sweb.eval.x86_64.{name}:latest"

    def obstacle(self, own_python: bool) -> str | None:
        """Why it cannot be graded here, if so. `own_python` is one other than SWE-bench's."""
        if not all("::" in test for test in self.FAIL_TO_PASS):
            return "whose tests are not pytest's"
        if self.repo == "pytest-dev/pytest":
            return "of pytest itself, which grading imports before the repository"
        if not own_python and self.version in _ON_OLD_PYTHON.get(self.repo, "").split():
            return "whose image has a Python older than 3.8"
        return None


class Prediction(_Row):
    model_name_or_path: str | None = None
    model_patch: str | None


def read_rows(file: Path, kind: type[T]) -> list[T]:
    """Read rows from JSON Lines, a JSON list, or a JSON object keyed by id."""
    rows: dict[str, T] = {}
    for where, data in _entries(file):
        if not isinstance(data, dict):
            raise InputError(f"{where}: this should be a JSON object with an instance_id")
        row = Document(Path(where), data).validate(kind)
        if rows.setdefault(row.instance_id, row) is not row:
            raise InputError(f"{where}: {row.instance_id} is given twice")
    if not rows:
        raise InputError(f"{file} is empty")
    return list(rows.values())


def _entries(file: Path) -> Iterator[tuple[str, object]]:
    try:
        text = file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text; save it as JSON Lines in UTF-8") from None
    whole = file.suffix.lower() == ".json"
    for number, part in enumerate([text] if whole else text.split("\n"), 1):
        try:
            data = orjson.loads(part) if part.strip() else []
        except orjson.JSONDecodeError as error:
            raise InputError(
                f"{file}:{error.lineno if whole else number}: not valid JSON: {error.msg}"
            ) from None
        if isinstance(data, dict) and data and all(isinstance(row, dict) for row in data.values()):
            data = [{"instance_id": id} | row for id, row in data.items()]
        if not isinstance(data, list):
            data = [data]
        for index, row in enumerate(data, 1):
            where = f"{file}, entry {index}" if whole else f"{file}:{number}"
            yield where, row


def task_of(
    instance: Instance, repo: Path | None, image: str | None, python: str | None
) -> dict[str, Any]:
    """Turn an instance into a task on a local clone, or else on an image with the repository."""
    if image:
        image = image.replace("{instance_id}", instance.instance_id)
    elif not repo:
        image = instance.image or instance.published_image
    world: dict[str, Any] = {
        "image": image,
        "python": Path(python) if python and not image else python,
    }
    if repo:
        try:
            world |= {
                "repo": repo,
                "commit": Repository.at(repo, instance.base_commit or "HEAD").version,
            }
        except InputError as error:
            raise InputError(
                f"{instance.instance_id}: {error} (choose instances with --only)"
            ) from None
    else:
        world["python"] = python or IMAGE_PYTHON
    world |= {
        "rules": "swe-bench",
        "test_patch": instance.test_patch,
        "fail_to_pass": instance.FAIL_TO_PASS,
        # The lists were scraped from logs, and some hold scraps such as "[100%]".
        "pass_to_pass": [test for test in instance.PASS_TO_PASS if "::" in test],
    }
    task = {
        "id": instance.instance_id,
        "domain": "coding",
        "user": instance.problem_statement,
        "world": world,
    }
    return task | {"reference": calls_that_apply(instance.patch)}


def predictions_of(run: Run, suite: Suite, number: int) -> Iterator[Prediction]:
    """Yield the patch of one trial of each task.

    An unscored trial is left out, since an empty patch would read as a failure.
    """
    for attempt in run.results:
        if attempt.number == number and attempt.outcome != "unscored":
            task = suite.task(attempt.task)
            if not isinstance(task.start, Workspace):
                raise InputError(f"{task.id} is not a coding task")
            if task.start_version != run.spec.start_versions[task.id]:
                raise InputError(f"the repository of {task.id} has changed since run {run.id}")
            patch = patch_of(task.start.restore(run.ledger.trial(attempt).changes))
            yield Prediction(
                instance_id=task.id, model_name_or_path=run.spec.agent.name, model_patch=patch
            )
