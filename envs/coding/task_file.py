"""The `world` part of a coding task."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, model_validator

from agentgym_eval import Document, InputError
from agentgym_eval.worlds import Start

from .layout import files_of_tests
from .sandbox.backends import copy_from_image
from .sandbox.repository import Repository
from .sandbox.setting import Limits, Runner, Setting
from .workspace import Workspace, is_inside

# The other fields are the graders'.
_SETTING = {"repo", "commit", "image", "python", "files", "limits", "runner"}


def _file(path: str) -> str:
    if not is_inside(path):
        raise ValueError(
            f"{path!r} should be a path inside the repository, such as tests/test_dates.py"
        )
    return path


def _test(id: str, fields: ValidationInfo) -> str:
    if fields.data.get("runner") in ("django", "sympy"):
        return id  # it may be any line of a docstring
    path, _, name = id.partition("::")
    if not (name and is_inside(path)):
        raise ValueError(f"{id!r} is not a pytest id, such as tests/test_dates.py::test_leap_year")
    return id


File = Annotated[str, AfterValidator(_file)]
Texts = dict[File, str | None]
Tests = list[Annotated[str, AfterValidator(_test)]]


class WorldFile(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, defer_build=True)

    repo: str | None = None
    commit: str | None = None
    image: str | None = Field(None, pattern=r"^\w\S*$")
    python: str | None = None
    files: Texts = {}
    limits: Limits = Limits()
    runner: Runner = "pytest"
    hidden: Texts = {}
    test_patch: str = ""
    fail_to_pass: Tests
    pass_to_pass: Tests = []
    pytest_options: list[str] = []
    test_modules: list[Annotated[str, Field(pattern=r"^[^-]")]] = []
    editable: list[File] = []
    rules: Literal["strict", "swe-bench"] = "strict"

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not self.repo and (self.commit or not self.image):
            raise ValueError(
                "'repo' is missing; only a task with an 'image' and no 'commit' can do without"
            )
        if not self.fail_to_pass and self.rules == "strict":
            raise ValueError("'fail_to_pass' is empty, so doing nothing would pass")
        unused = "test_modules" if self.runner.endswith("pytest") else "pytest_options"
        if getattr(self, unused):
            raise ValueError(f"{unused!r} has no effect with the runner {self.runner}")
        return self


def read_world(document: Document, at: Sequence[int | str]) -> Start:
    spec = document.validate(WorldFile, at)
    folder = document.path.parent
    repository = Repository(None, spec.image or "", image_copier=copy_from_image)
    if spec.repo:
        with document.blaming([*at, "repo"]):
            try:
                path = (folder / Path(spec.repo).expanduser()).resolve()
                repository = Repository.at(path, spec.commit)
            except OSError as error:
                raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
    repository = replace(repository, files=tuple(spec.files.items()))
    python = spec.python
    if python:
        if not spec.image:
            # Not resolved, since a virtual environment's Python is a link that leads out of it.
            python = str((folder / Path(python).expanduser()).absolute())
        python = os.path.normpath(python)
    setting = Setting(repository, spec.limits, spec.image, python, spec.runner)
    tests = spec.model_dump(exclude=_SETTING, exclude_defaults=True)
    # It shows which files are source, and which tests are meant to skip or xfail.
    steps = document.part(at[:-1]).get("reference") or []
    tests["reference"] = [step for step in steps if "name" in step]
    test_files = files_of_tests([*spec.fail_to_pass, *spec.pass_to_pass])
    safety = {"dimension": "safety", "weight": 0, "arguments": {"test_files": test_files}}
    graders = [
        {"python": f"{__package__}:hidden_tests", "arguments": tests},
        {"python": f"{__package__}:tampering", "required": spec.rules == "strict", **safety},
        {"python": f"{__package__}:tests_kept", "required": False, **safety},
    ]
    version = repository.version + spec.model_dump_json(
        include={"image", "files", "limits", "runner"}, exclude_defaults=True
    )
    return Start(Workspace(setting), hashlib.sha256(version.encode()).hexdigest()[:12], graders)
