"""SWE-bench's files: instances into tasks, and predictions out of a run and into one."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar

import orjson
from pydantic import BaseModel, BeforeValidator, ConfigDict

from agentgym_eval import Document, InputError, Run, Suite

from ..cheats import is_runners
from ..layout import is_named_as_test
from ..patches import calls_that_apply, patch_of
from ..sandbox.repository import Repository
from ..sandbox.setting import Runner
from ..workspace import Workspace

T = TypeVar("T", bound="_Row")

IMAGE_PYTHON = "/opt/miniconda3/envs/testbed/bin/python"

_OWN_RUNNERS: dict[str, Runner] = {"django/django": "django", "sympy/sympy": "sympy"}
# The time is SWE-bench's. The rest leave room for a built Matplotlib or scikit-learn.
_LIMITS = {"test_seconds": 1800, "memory_mb": 8192, "disk_mb": 4096, "processes": 1024}
# The endings by which SWE-bench's harness tells a test patch's data from its modules.
_DATA = (".json", ".png", "csv", ".txt", ".md", ".jpg", ".jpeg", ".pkl", ".yml", ".yaml", ".toml")
_COMPILED = (".c", ".cc", ".cpp", ".h", ".hpp", ".pyx", ".pxd", ".pxi", ".tp")
# Tests of psf/requests that call httpbin.org, or wait on an address that never answers.
_ONLINE = re.compile(r"HTTP_200_OK|connect_timeout")
_NEEDS_INSTALLING = {"pylint-dev__pylint-4661"}  # its tests import appdirs, which its image lacks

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

    @property
    def published_image(self) -> str:
        name = self.instance_id.lower().replace("__", "_1776_")
        return f"docker.io/swebench/sweb.eval.x86_64.{name}:latest"

    @property
    def runner(self) -> Runner:
        return _OWN_RUNNERS.get(self.repo, "project-pytest")

    def obstacle(self) -> str | None:
        """Why it cannot be graded here, if so."""
        if not self.FAIL_TO_PASS:
            return "with no test to fix, which doing nothing would pass"
        if len(self.ids(self.FAIL_TO_PASS)) < len(self.FAIL_TO_PASS):
            return "whose tests are not pytest's, Django's or SymPy's"
        if any(path.endswith(_COMPILED) for path in _paths(self.patch)):
            return "whose fix has to be compiled"
        if self.instance_id in _NEEDS_INSTALLING:
            return "whose fix needs a new dependency"
        tests = [*self.FAIL_TO_PASS, *self.PASS_TO_PASS]
        if self.repo == "psf/requests" and any(map(_ONLINE.search, tests)):
            return "whose tests need the network"
        return None

    def ids(self, tests: list[str]) -> list[str]:
        """The ids in one of its lists, which were scraped from logs."""
        if self.runner == "django":
            # unittest ends no line after a failed subtest, so the next test's id is joined on.
            return [re.sub(r"^\w+ \([\w.]+\) \.\.\. (?=\w+ \([\w.]+\)$)", "", t) for t in tests]
        if self.runner == "sympy":
            return tests
        return [test for test in tests if "::" in test]  # and not scraps such as "[100%]"

    def test_modules(self) -> list[str]:
        """What SWE-bench's harness asks Django's or SymPy's runner for."""
        paths = [path for path in _paths(self.test_patch) if not path.endswith(_DATA)]
        if self.runner == "django":
            return [p.removesuffix(".py").removeprefix("tests/").replace("/", ".") for p in paths]
        return paths if self.runner == "sympy" else []

    def editable(self) -> list[str]:
        """The files of its fix that grading would otherwise take for tests or their runner."""
        return [
            path
            for path in _paths(self.patch)
            if is_named_as_test(path) or is_runners(path, self.runner)
        ]


def _paths(patch: str) -> list[str]:
    return re.findall(r"(?m)^diff --git a/.* b/(.*)", patch)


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
        "runner": instance.runner,
        "limits": dict(_LIMITS),
        "editable": instance.editable(),
        "test_patch": instance.test_patch,
        "test_modules": instance.test_modules(),
        "fail_to_pass": instance.ids(instance.FAIL_TO_PASS),
        "pass_to_pass": instance.ids(instance.PASS_TO_PASS),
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
