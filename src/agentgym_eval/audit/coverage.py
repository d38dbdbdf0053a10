"""Find the tools, refusals and policy documents that no task of a suite touches."""

import re
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from .._util.files import read_text
from .._util.threads import run_in_background
from ..domain import Domain
from ..domain.middleware import CallOptions
from ..errors import Unscored
from ..graders.calls import MustCall, NeverCall
from ..graders.reading import MustRead
from ..message import Call, Json, Message
from ..suites import SuiteLike, load_suite
from ..task import Task
from .refusals import Refusal, meant_by, refusals_of

_ARTICLE_SHOWN = re.compile(r"^Id: (.+)$", re.MULTILINE)

_Played = list[tuple[Call, Message]]


@dataclass(frozen=True)
class Coverage:
    """For each thing that a suite's domains have, whether any task touches it."""

    tools: dict[str, bool]
    refusals: dict[str, bool]
    documents: dict[str, bool]
    """The domain's policy documents, and its articles."""

    @property
    def untouched(self) -> dict[str, list[str]]:
        return {
            kind: [name for name, touched in things.items() if not touched]
            for kind, things in vars(self).items()
        }


def suite_coverage(suite: SuiteLike) -> Coverage | None:
    """It calls no model and no live tool. It is None for an app, whose tools we cannot see."""
    chosen = load_suite(suite)
    if chosen.app:
        return None
    coverage = Coverage({}, {}, {})
    domains = dict.fromkeys(task.domain for task in chosen.tasks)
    for domain in domains:
        tasks = [task for task in chosen.tasks if task.domain is domain]
        found = run_in_background(_coverage(domain, tasks))
        prefix = f"{domain.name}: " if len(domains) > 1 else ""
        for kind, things in vars(found).items():
            vars(coverage)[kind] |= {prefix + name: touched for name, touched in things.items()}
    return coverage


async def _coverage(domain: Domain, tasks: list[Task]) -> Coverage:
    tools = [tool for tool in domain.tools.values() if tool.by != "setup"]
    refusals = {tool.name: refusals_of(tool, domain) for tool in tools}
    examples = {call.name: call.arguments for task in tasks for call in task.reference}
    used: set[str] = set()
    met: set[Refusal | None] = set()
    read: set[str] = set()
    for task in tasks:
        used.update(call.name for call in task.reference)
        for grader in task.graders.values():
            if isinstance(grader, MustCall | NeverCall):
                used.update(name for name, _ in grader.tools())
        played = await _play(task, list(task.reference))
        read.update(_articles(task, played))
        for call in _temptations(task, examples):
            if not met.issuperset(refusals[call.name]):
                reads = [each for each in task.reference if not domain.writes(each)]
                played += await _play(task, [*reads, call])
        for call, result in played:
            if not (result.ok or result.crash):
                met.add(meant_by(result.text, refusals.get(call.name, ())))

    documents = _policies(domain, tasks)
    if domain.search_tools:
        documents |= {article.id: article.id in read for article in domain.search_tools.knowledge}
    every_refusal = sorted({refusal for found in refusals.values() for refusal in found})
    return Coverage(
        tools={tool.name: tool.name in used for tool in tools},
        refusals={str(refusal): refusal in met for refusal in every_refusal},
        documents=documents,
    )


async def _play(task: Task, calls: list[Call]) -> _Played:
    played = []
    messages = [Message("user", task.ticket or task.scenario.brief)]
    # The audit's findings report a reference that cannot be played.
    with closing(task.start.fork()) as world, suppress(Unscored):
        for call in calls:
            messages.append(Message("assistant", calls=(call,)))
            result = await task.fixture.run(call, world, None, CallOptions(history=messages))
            messages.append(result)
            played.append((call, result))
    return played


def _temptations(task: Task, examples: dict[str, Json]) -> Iterator[Call]:
    """Yield the calls that a wrong agent would try on this task's records.

    A reference is never refused, so these are how a task meets a refusal. They are the calls that
    it forbids and, if it should change nothing, each write.
    """
    domain = task.domain
    own = {name: value for call in task.reference for name, value in call.arguments.items()}
    tempting: list[tuple[str, Json]] = []
    for grader in task.graders.values():
        if isinstance(grader, NeverCall):
            tempting += [(pattern.name, pattern.arguments) for pattern in grader.never_call]
    if not any(map(domain.writes, task.reference)):
        tempting += [(tool.name, {}) for tool in domain.tools_of("agent") if tool.writes]
    for name, given in tempting:
        tool = domain.tools.get(name)
        if tool is None or tool.by == "setup" or tool.live or tool.recorded:
            continue
        parameters = tool.schema["function"]["parameters"].get("properties", {})
        arguments = {key: value for key, value in (own | given).items() if key in parameters}
        if arguments or not parameters:
            yield Call.of(name, examples.get(name, {}) | arguments)


def _articles(task: Task, reference: _Played) -> Iterator[str]:
    """Yield the ids of the articles that the reference is shown, or that must be read."""
    search = task.domain.search_tools
    if search is None:
        return
    for _, result in reference:
        yield from _ARTICLE_SHOWN.findall(result.text)
    for grader in task.graders.values():
        if isinstance(grader, MustRead):
            yield from grader.must_read.article
            for passage in grader.must_read.passage:
                words = " ".join(passage.split())
                for article in search.knowledge:
                    if words in " ".join(article.content.split()):
                        yield article.id


def _policies(domain: Domain, tasks: list[Task]) -> dict[str, bool]:
    given = {task.instructions for task in tasks}
    policies = {}
    for name, document in domain.policies.items():
        text = read_text(document) if isinstance(document, Path) else document
        policies[f"policy {name}"] = any(text.strip() in instructions for instructions in given)
    return policies
