"""What every probe shares. Standard library only, because each probe runs in its own interpreter.

A probe is a script whose functions each take one measurement: `python PROBE FUNCTION
KWARGS_AS_JSON` prints the function's result as JSON. Probes import their library inside each
function, so that `first_reset` pays for no import that it does not need.
"""

import gc
import json
import mmap
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
Call = tuple[str, dict[str, object]]


class MeasurementError(Exception):
    """The work to be timed did not happen, so there is no figure."""


def expect(what: str, found: object, wanted: object) -> None:
    """Refuse to give a figure unless `found` equals `wanted`."""
    if found != wanted:
        raise MeasurementError(f"{what}: expected {wanted!r}, found {found!r}")


def episodes_per_second(play: Callable[[T], bool], tasks: Sequence[T]) -> float:
    """Time one pass over the tasks in CPU seconds.

    `play` returns the verdict, which must be a pass.
    """
    gc.collect()
    start = time.process_time()
    verdicts = [play(task) for task in tasks]
    seconds = time.process_time() - start
    expect("positions of failed tasks", [i for i, passed in enumerate(verdicts) if not passed], [])
    return len(tasks) / seconds


def with_searches(calls: list[Call]) -> list[Call]:
    """Put a direct and a one-stop flight search before an airline episode's calls."""
    route = {"origin": "JFK", "destination": "SEA", "date": "2024-05-20"}
    return [("search_direct_flight", route), ("search_onestop_flight", route), *calls]


def bytes_each(start_episode: Callable[[], object], count: int) -> float:
    """Return the growth of resident memory per live episode, which includes what C libraries
    allocate.

    A first batch is kept alive but not counted: it fills memory that loading had freed.
    """
    live: list[object] = []
    sizes = []
    for _ in range(2):
        live.extend(start_episode() for _ in range(count))
        gc.collect()
        sizes.append(int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE)
    return (sizes[1] - sizes[0]) / count


def serve(*functions: Callable[..., object]) -> None:
    """Run the function that the command line names, and keep standard output for its result."""
    name, kwargs = sys.argv[1:]
    with redirect_stdout(sys.stderr):
        result = {function.__name__: function for function in functions}[name](**json.loads(kwargs))
    print(json.dumps(result))
