"""A run's groups of failures as text, and a judge's word on why each came about."""

from collections.abc import Iterator, Mapping, Sequence

from .._util.words import counted, listed
from ..graders import Judge
from ..runs.failures import FailureGroup, cause_of
from ..runs.run import Run
from .layout import Block, as_text


def failures_text(
    run: Run, groups: Sequence[FailureGroup], limit: int, why: Mapping[str, str]
) -> str:
    return as_text(_page(run, groups, limit, why))


def _page(
    run: Run, groups: Sequence[FailureGroup], limit: int, why: Mapping[str, str]
) -> Iterator[Block]:
    failed = counted(run.failed, "failed trial")
    yield f"Run {run.id}: {failed} of {run.scored:,} scored, with {counted(len(groups), 'cause')}"
    if run.spec.selection:
        yield run.spec.selection
    for number, group in enumerate(groups[:limit], 1):
        yield [f"{number}. {group.cause}", *_details(group, why.get(group.cause))]
    if len(groups) > limit:
        yield f"And {counted(len(groups) - limit, 'rarer cause')}, which a higher --limit shows."
    if run.unscored:
        yield f"Not among these: {counted(run.unscored, 'trial')} that could not be scored."
    if groups:
        yield f"Read a trial with: agentgym show {run.id} --task TASK --trial N"


def _details(group: FailureGroup, why: str | None) -> Iterator[str]:
    yield f"{counted(len(group.attempts), 'trial')} in {listed(group.tasks)}"
    if group.gain:
        gains = (f"pass^{k} +{gain:.3f}" for k, gain in group.gain.items())
        yield f"If fixed, at most: {', '.join(gains)}"
    example = group.example
    cause = cause_of(example)
    step = f", step {cause.step}" if cause.step else ""
    yield f"Example (task {example.task}, trial {example.number}{step}): {cause.text}"
    if why:
        yield f"The judge on why: {why}"


async def reasons_why(run: Run, groups: Sequence[FailureGroup], judge: Judge) -> dict[str, str]:
    """Ask a judge about each group's example, one request for each."""
    found = {}
    for group in groups:
        trial = run.ledger.trial(group.example)
        found[group.cause] = await judge.explain(trial, cause_of(group.example).text)
    return found
