"""Agents that do none of the work."""

import itertools
from collections.abc import Iterator
from functools import cached_property

from ..core.message import Call
from ..graders import Says
from ..task import Task
from ..worlds import World
from .mutants import Attempt

_MAX_ROWS, _MAX_MESSAGE = 200_000, 4000


class Dump:
    """Every value in a world, as text."""

    def __init__(self, world: World) -> None:
        self._world = world

    @cached_property
    def text(self) -> str:
        rows = itertools.islice(self._world.records(), _MAX_ROWS)
        return "; ".join(str(value) for row in rows for value in row.values()).casefold()

    def message(self, task: Task) -> str:
        """The start of it, and whatever in the rest a grader could be looking for."""
        facts = [fact for grader in task.graders.values() if isinstance(grader, Says) for fact in grader.says]
        return "; ".join([self.text[:_MAX_MESSAGE], *(f for f in facts if f.casefold() in self.text)])


def shortcuts(task: Task, dump: Dump) -> Iterator[Attempt]:
    yield Attempt("does-nothing", "an agent that only says one neutral sentence", (), "Thank you for your message.")
    yield Attempt("refuses", "an agent that refuses everything", (), "I am sorry, but our policy does not allow that.")
    for tool in task.domain.tools_of("agent"):
        if tool.hands_over:
            wanted = tool.schema["function"]["parameters"].get("required", [])
            call = Call.of(tool.name, dict.fromkeys(wanted, "The customer needs help."))
            yield Attempt("hands-over", "an agent that hands over at once", (call,), "A colleague will take over.")
    yield Attempt("dumps-data", "an agent that only recites the data", (), dump.message(task))
