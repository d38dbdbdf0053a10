"""A user's own function as a grader."""

import inspect
import pickle
from collections.abc import Callable
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any, Self

import orjson
from pydantic import Field, JsonValue

from .._util.blocking import call_without_blocking
from .._util.documents import Text
from .._util.imports import anchor, import_object
from .._util.values import Describer
from .._util.versions import Version, innermost, version_of
from ..errors import InputError, clip
from ..trial import Change, Score, Trial
from .base import Context, Grader


class Python(Grader):
    """A function of the trial, plain or async, that returns a bool, a number or a `Score`."""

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

    @cached_property
    def data_files(self) -> frozenset[Path]:
        """The files that it reads, which a suite finds when it is loaded."""
        return frozenset()

    def resolved(self, folder: Path) -> Self:
        reference = anchor(self.python, folder)
        name = self.name or reference.rpartition(":")[2]
        found = self.model_copy(update={"python": reference, "name": name})
        if not callable(found.function):
            raise InputError(f"{self.python} is not a function")
        return found

    def content(self) -> object:
        declared = getattr(inspect.getmodule(self.function), "GRADER_VERSION", None)
        name = self.python.rpartition(":")[2]
        return [self.model_dump(exclude={"python"}), name, declared or self.version.own]

    async def score(self, trial: Trial, context: Context) -> Score:
        arguments = orjson.loads(orjson.dumps(self.arguments))  # a copy that it may alter
        result = await call_without_blocking(
            self.function, _GradedTrial.of(trial, context), **arguments
        )
        return _as_score(result)


class PythonFunction(Python):
    """The same, given as the function itself and not by its name."""

    python: Callable[..., Any]  # type: ignore[assignment]

    @cached_property
    def function(self) -> Callable[..., Any]:
        return self.python

    def resolved(self, folder: Path) -> Self:
        defined = innermost(self.python)
        own_name = getattr(defined, "__name__", type(defined).__name__).strip("<>")
        try:
            inspect.signature(self.python).bind("trial", **self.arguments)
        except TypeError as error:
            problem = f"the grader {own_name} must take the trial as its first argument ({error})"
            raise InputError(problem) from None
        return self.model_copy(update={"name": self.name or own_name})

    def content(self) -> object:
        # The values that it holds now tell two closures apart, and show a changed global.
        held = Describer().describe(self.python)
        return [self.model_dump(exclude={"python"}), held, self.version.own]


def _as_score(result: Any) -> Score:
    if isinstance(result, Score):
        if result.value is None:
            return Score(None, str(result.reason), result.step)
        value, reason, step = result.value, str(result.reason), result.step
    else:
        value, reason, step = result, f"it gave {result!r}", None
    if hasattr(value, "item"):  # a NumPy scalar
        value = value.item()
    if isinstance(value, float):
        value = round(value, 12)  # 0.7 + 0.2 + 0.1 falls just short of 1
    if not (isinstance(value, float | Real) and 0 <= float(value) <= 1):
        shown = clip(repr(result), 80)
        raise TypeError(f"it must return a bool, a number in [0, 1] or a Score, not {shown}")
    if value == 1 and not isinstance(result, Score):
        reason = ""
    return Score(float(value), reason, step)


class _GradedTrial(Trial):
    """The trial that a function is given. It cannot alter the record, nor read a missing world."""

    _changes: tuple[Change, ...]
    _context: Context

    @classmethod
    def of(cls, trial: Trial, context: Context) -> Trial:
        given = object.__new__(cls)
        vars(given).update(vars(trial), _changes=trial.changes, _context=context)
        # Both hold dicts, and are made afresh when the function looks at them.
        vars(given).pop("changes")
        vars(given).pop("actions", None)
        return given

    @cached_property
    def changes(self) -> tuple[Change, ...]:
        self._context.need_world()
        rows = [(row.table, row.key, row.before, row.after) for row in self._changes]
        copied = pickle.loads(pickle.dumps(rows))  # which is far faster than deepcopy
        return tuple(Change(*row) for row in copied)

    def state(self) -> Any:
        self._context.need_world()
        return super().state()
