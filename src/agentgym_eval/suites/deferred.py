"""A generated suite's tasks are built when they are first used, so that its size hardly slows its loading."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic import ConfigDict

from .._util.documents import Document, Location, OneOrMore, Spec, Text
from ..domain import Domain
from ..graders import Rubric, named
from ..task import Task, Tier


class _Part(Spec):
    model_config = ConfigDict(extra="ignore")


class _Judged(_Part):
    judge: tuple[Rubric, ...] = ()


class _Heading(_Part):
    """What selecting tasks takes."""

    id: Text
    domain: Text | None = None
    tier: Tier | None = None
    split: OneOrMore[Text] = ()
    tags: tuple[Text, ...] = ()
    graders: _Judged


def defer(
    build: Callable[[Document, Location], Task],
    document: Document,
    at: Location,
    domain: Domain,
    tier: Tier,
) -> Task:
    heading = document.validate(_Heading, at)
    if heading.domain:
        return build(document, at)
    task = object.__new__(DeferredTask)
    task.id, task.domain, task.tier = heading.id, domain, heading.tier or tier
    task.splits, task.tags, task.rubrics = heading.split, heading.tags, named(heading.graders.judge)
    vars(task)["_build"] = partial(build, document, at)
    return task


class DeferredTask(Task):
    """Knows only its heading, and fills in the rest when it is asked for anything else."""

    def __getattr__(self, name: str) -> Any:
        self._fill_in()
        return object.__getattribute__(self, name)

    def __getstate__(self) -> object:
        self._fill_in()
        return vars(self)

    def _fill_in(self) -> None:
        # In this order, a second thread at worst builds it again.
        if build := vars(self).get("_build"):
            vars(self).update(vars(build()))
            vars(self).pop("_build", None)
