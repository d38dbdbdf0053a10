"""A user's own function as a grader."""

import inspect
import pickle
from collections.abc import Callable
from functools import cached_property
from itertools import starmap
from numbers import Real
from pathlib import Path
from typing import Any, Self

import orjson
from pydantic import Field, JsonValue

from .._util.blocking import call_aside
from .._util.documents import Text
from .._util.imports import anchor, import_object
from .._util.versions import Version, version_of
from ..errors import InputError, clip
from ..task import Task
from ..trial import Change, Score, Trial
from .base import Grader


class Python(Grader):
    """A function of the trial, plain or async, that returns a bool, a number in [0, 1] or a `Score`."""

    kind = "python"
    python: Text = Field(description="file.py:name or module:name.")
    arguments: dict[str, JsonValue] = Field({}, description="Passed to it as keywords.")

    @cached_property
    def function(self) -> Callable[..., Any]:
        function: Callable[..., Any] = import_object(self.python)
        return function

    @cached_property
    def version(self) -> Version:
        return version_of(self.function)

    def resolved(self, folder: Path) -> Self:
        reference = anchor(self.python, folder)
        found = self.model_copy(
            update={"python": reference, "name": self.name or reference.rpartition(":")[2]}
        )
        if not callable(found.function):
            raise InputError(f"{self.python} is not a function")
        return found

    def content(self) -> object:
        declared = getattr(inspect.getmodule(self.function), "GRADER_VERSION", None)
        name = self.python.rpartition(":")[2]
        return [self.model_dump(exclude={"python"}), name, declared or self.version.own]

    async def score(self, trial: Trial, task: Task) -> Score:
        result = await call_aside(
            self.function, _LentTrial.of(trial), **orjson.loads(orjson.dumps(self.arguments))
        )
        score = (
            result
            if isinstance(result, Score)
            else Score(result, "" if result == 1 else f"it gave {result!r}")
        )
        value = score.value.item() if hasattr(score.value, "item") else score.value  # type: ignore[union-attr]
        if not (isinstance(value, float | Real) and 0 <= float(value) <= 1) and not (
            value is None and score is result
        ):
            raise TypeError(
                f"it must return a bool, a number in [0, 1] or a Score, not {clip(repr(result), 80)}"
            )
        return Score(None if value is None else float(value), str(score.reason), score.step)


class _LentTrial(Trial):
    """A trial that a function cannot alter for others. What is not frozen in it is copied when it is looked at."""

    _changes: tuple[Change, ...]

    @classmethod
    def of(cls, trial: Trial) -> Trial:
        lent = object.__new__(cls)
        vars(lent).update(vars(trial), _changes=trial.changes)
        vars(lent).pop("changes")
        vars(lent).pop("actions", None)
        return lent

    @cached_property
    def changes(self) -> tuple[Change, ...]:
        rows = [(change.table, change.key, change.before, change.after) for change in self._changes]
        return tuple(starmap(Change, pickle.loads(pickle.dumps(rows))))  # far faster than deepcopy
