"""A run as CI systems read it: JUnit XML, and Markdown for a pull request."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from .._util.words import dollars, printable
from ..errors import clip
from ..runs.run import Run
from ..runs.summary import notices, participants, weighting
from .layout import Block, Table, as_markdown


class JUnitCase(NamedTuple):
    """One `<testcase>` element of a JUnit report."""

    name: str
    problem: Literal["failure", "error", "skipped"] | None = None
    message: str = ""
    detail: str = ""


def task_cases(run: Run) -> list[JUnitCase]:
    """A task fails if a trial failed. Otherwise it is an error if one is unscored or missing."""
    problems: dict[str, list[str]] = {task: [] for task in run.counts}
    for attempt in sorted(run.results, key=lambda attempt: attempt.outcome):
        if attempt.outcome != "passed":
            outcome = "undecided" if attempt.undecided else attempt.outcome
            problems[attempt.task].append(f"trial {attempt.number} {outcome}: {attempt.reason}")
    cases = []
    for task, (passed, scored) in run.counts.items():
        planned = run.spec.tasks[task]
        problem: Literal["failure", "error"] | None = None
        if passed < scored:
            problem = "failure"
        elif not scored or scored != planned:
            problem = "error"
        message = f"{planned} planned, {scored} scored, {passed} passed"
        cases.append(JUnitCase(task, problem, message, detail="\n".join(problems[task][:10])))
    return cases


def junit(suite: str, cases: Sequence[JUnitCase]) -> str:
    from xml.etree import ElementTree as xml

    problems = Counter(case.problem for case in cases)
    counts = {
        "failures": problems["failure"],
        "errors": problems["error"],
        "skipped": problems["skipped"],
    }
    root = xml.Element("testsuites")
    parent = xml.SubElement(root, "testsuite", {n: str(c) for n, c in counts.items()}, name=suite)
    parent.set("tests", str(len(cases)))
    for case in cases:
        element = xml.SubElement(parent, "testcase", classname=suite, name=case.name)
        if case.problem:
            xml.SubElement(element, case.problem, message=case.message).text = case.detail
    xml.indent(root)
    # XML cannot hold control characters or lone surrogates, even escaped.
    text = printable(xml.tostring(root, encoding="unicode"))
    text = re.sub("[\ud800-\udfff\ufffe\uffff]", "\ufffd", text)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'


def run_junit(run: Run) -> str:
    return junit(run.spec.suite.name, task_cases(run))


def run_markdown(run: Run) -> str:
    return as_markdown(_page(run))


def _page(run: Run) -> Iterator[Block]:
    yield f"{run.spec.suite.name}: {run.planned} planned, {run.scored} scored, {run.passed} passed"
    facts = [f"Run {run.id}: {participants(run.spec)}"]
    if not run.complete:
        facts.append(f"Incomplete: {run.unscored} unscored, {run.missing} not run")
    facts += notices(run)
    if run.tokens["input"] or run.cached["trials"]:
        facts.append(
            f"Cost: {dollars(run.cost)}. Agent's cost per success: {dollars(run.cost_per_success)}"
        )
    yield facts
    rows = [[str(k), str(run.pass_hat[k]), str(run.pass_at[k])] for k in run.pass_hat]
    yield Table(["k", "all k pass, with its 95% interval", "any of k passes"], rows, whole=True)
    if rows:
        yield from weighting(run.spec.task_facts.values())
    troubled = [
        [case.name, case.message, clip(case.detail, 160)]
        for case in task_cases(run)
        if case.problem
    ]
    if troubled:
        yield Table(["task", "trials", "why"], troubled)
