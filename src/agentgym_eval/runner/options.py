"""The options of a run that decide how it is played, and not what comes of it."""

from collections.abc import Callable
from os import PathLike

from ..core.errors import InputError, unknown
from ..core.trial import Trial
from ..report import Run
from .plan import PlanOptions

MAX_WORKERS = 512
TIMEOUT = 3600


class Execution(PlanOptions, total=False):
    """With those of the plan, every option of `evaluate`."""

    ledger: str | PathLike[str] | None
    resume: str | None
    concurrency: int
    workers: int
    cluster: str | None
    timeout: float
    max_cost: float | None
    quiet: bool
    on_trial: Callable[[Trial, Run], object] | None


def check_options(options: Execution, known: type) -> None:
    for name in options.keys() - known.__annotations__.keys():
        raise InputError(unknown("option", name, known.__annotations__))
    if options.get("concurrency", 1) < 1 or not options.get("timeout", 1) > 0:
        raise InputError("concurrency must be at least 1, and timeout above 0")
    if options.get("workers", 1) not in range(1, MAX_WORKERS + 1) or ("workers" in options and options.get("cluster")):
        raise InputError(f"give either a cluster, or workers from 1 to {MAX_WORKERS}")
    if (cap := options.get("max_cost")) is not None and not cap > 0:
        raise InputError(f"the spending cap must be above 0 dollars, not {cap}")
