"""What a run's figures say about its simulated user."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ..core.message import Json
from ..core.trial import Stop
from ..ledger import Attempt
from .words import counted

if TYPE_CHECKING:
    from .run import Run


def by_persona(results: Sequence[Attempt]) -> dict[str, Json]:
    found: dict[str, Json] = {}
    for attempt in results:
        if user := attempt.figures["user"]:
            row = found.setdefault(user["persona"], {"passed": 0, "scored": 0, "undecided": 0})
            row["passed"] += attempt.outcome == "passed"
            row["scored"] += attempt.outcome != "unscored"
            row["undecided"] += attempt.undecided
    return dict(sorted(found.items()))


def conduct(attempts: Sequence[Attempt]) -> Json:
    users = [attempt.figures["user"] for attempt in attempts if attempt.figures["user"]]
    return {
        "trials": len(users),
        "turns": sum(user["turns"] for user in users),
        "rejected": dict(Counter(kind for user in users for kind in user["rejected"]).most_common()),
        "faults": sum(attempt.stop == Stop.USER_FAULT for attempt in attempts),
        "left_speaking": sum(user["left_speaking"] for user in users),
    }


def warnings(attempts: Sequence[Attempt]) -> Iterator[str]:
    """Going by the models that really answered, since two names may lead to one."""
    models, roles = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for role, model in dict.fromkeys((role, model) for a in attempts for role, model in a.figures["models"]):
        models[role].append(model)
        roles[model].append(role)
    # An agent or a panel of judges may use several models by design.
    if len(models["user"]) > 1:
        yield f"the user's model changed during the run: {', then '.join(models['user'])}"
    for model, played in roles.items():
        if len(played) > 1:
            yield f"{' and '.join(played)} are the same model ({model}), which may flatter the agent"


def lines(run: "Run") -> Iterator[str]:
    if run.scored and len(personas := run.by_persona) > 1:
        shares = (f"{name} {row['passed']}/{row['scored'] + row['undecided']}" for name, row in personas.items())
        yield f"Passed, by persona: {', '.join(shares)}"
    found = run.simulator
    if found["turns"] and (run.plan["user"]["name"] != "scripted" or found["faults"]):
        rejected = sum(found["rejected"].values())
        kinds = ", ".join(f"{count} {kind}" for kind, count in found["rejected"].items())
        yield (
            f"User: the guard rejected {rejected} of {counted(found['turns'], 'turn')} ({rejected / found['turns']:.1%}"
            f"{kinds and ': '}{kinds}); faults in {found['faults']} of {counted(found['trials'], 'attempt')} "
            f"({found['faults'] / found['trials']:.1%}); {found['left_speaking']} left with words beside the marker"
        )
    yield from (f"Warning: {warning}" for warning in run.warnings)
