"""Plant bugs in a tested repository, and keep those that several of its tests catch.

Some of those tests are withheld from the agent, so that answering the visible ones is not enough.
"""

import ast
import random
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files
from itertools import accumulate, chain, islice, zip_longest
from pathlib import Path
from time import monotonic
from typing import Any

from agentgym_eval import InputError

from ..cheats import is_used
from ..layout import files_of_tests, is_test
from ..sandbox.repository import Files, Repository
from ..sandbox.setting import Limits, Setting
from ..sandbox.testing import run_tests
from ..syntax import parsed
from .commits import reliably_passing
from .readying import ready_for_tests
from .withholding import withhold
from .writing import write_tasks

_PAIRS: list[tuple[Any, Any]] = [
    (ast.Lt, ast.LtE),
    (ast.Gt, ast.GtE),
    (ast.Eq, ast.NotEq),
    (ast.In, ast.NotIn),
    (ast.Is, ast.IsNot),
    (ast.Add, ast.Sub),
    (ast.Mult, ast.FloorDiv),
    (ast.And, ast.Or),
    ("min", "max"),
    ("any", "all"),
]
_OPPOSITE = dict(_PAIRS) | {second: first for first, second in _PAIRS}
_SHOWN = 3


def generate(
    folder: Path, count: int, seed: int, source: str | None = None, python: str | None = None
) -> int:
    """Write tasks with planted bugs, by default in the bundled repositories.

    It writes fewer than `count` if there are no more bugs to find.
    """
    if source:
        repos = [Path(source).resolve()]
    else:
        bundled = Path(str(files("agentgym_eval.benchmarks"))) / "coding" / "repos"
        repos = sorted(path for path in bundled.iterdir() if path.is_dir())
    interpreter = Path(python).absolute() if python else None
    streams = [_tasks(repo, folder, seed, interpreter) for repo in repos]
    in_turns = chain.from_iterable(zip_longest(*streams))
    tasks = list(islice(filter(None, in_turns), count))
    if not tasks:
        raise InputError("none of the bugs that could be planted is caught by two test functions")
    write_tasks(folder / "tasks.yaml", tasks)
    return len(tasks)


def _tasks(repo: Path, folder: Path, seed: int, python: Path | None) -> Iterator[dict[str, Any]]:
    repository = Repository.at(repo, "HEAD" if (repo / ".git").exists() else None)
    setting, options = ready_for_tests(Setting(repository, python=str(python) if python else None))
    base = repository.checkout()
    started = monotonic()
    good = reliably_passing(setting, [], options)
    # Many bugs loop for ever, so their tests get little more time than the good ones took.
    hurried = replace(setting, limits=Limits(test_seconds=3 + 3 * (monotonic() - started)))
    kept = repo
    if not repository.is_commit:  # a folder may change later, so the tasks get a copy
        kept = folder / "repos" / repo.name
        repository.copy_to(kept)

    sources = (str(file.relative_to(base.path)) for file in sorted(base.path.rglob("*.py")))
    known = files_of_tests(good)
    texts = {
        path: repository.text(path)
        for path in sources
        if is_used(path, repository) and not is_test(path, repository, known)
    }
    bugs = [(path, *bug) for path, text in texts.items() for bug in _bugs(text.encode())]
    random.Random(f"{seed} {repo.name}").shuffle(bugs)
    for number, (path, start, end, wrong) in enumerate(bugs):
        right = texts[path].encode()
        planted = (right[:start] + wrong.encode() + right[end:]).decode()
        layer: Files = {path: {"text": planted}}
        first = run_tests(hurried, [layer], good, options)
        caught = [test for test in good if first.statuses.get(test) == "failed"]
        passing = [test for test in good if first.statuses.get(test) == "passed"]
        if first.timed_out or not caught or len(caught) + len(passing) < len(good):
            continue
        visible, shortened = withhold(repository, caught, random.Random(f"{seed} {number}"))
        if not shortened or run_tests(hurried, [layer], good, options).statuses != first.statuses:
            continue
        seen: Files = {name: {"text": text} for name, text in shortened.items()}
        failing = run_tests(hurried, [layer, seen], visible, options).having("failed")
        if not failing:
            continue
        symptoms = "".join(f"\n- {test}" for test in failing[:_SHOWN])
        if len(failing) > _SHOWN:
            symptoms += f"\n- and {len(failing) - _SHOWN} more"
        yield {
            "id": f"{repo.name}-{seed}-{number}",
            "domain": "coding",
            "user": (
                "These tests have started to fail. The tests are right, so please find the bug.\n"
                + symptoms
            ),
            "world": {
                "repo": kept,
                "commit": repository.version if repository.is_commit else None,
                "python": python,
                "files": {**dict(setting.repository.files), path: planted, **shortened},
                "pytest_options": list(options),
                "hidden": {name: repository.text(name) for name in shortened},
                "fail_to_pass": caught,
                "pass_to_pass": passing,
            },
            "reference": [
                {"name": "edit_file", "arguments": {"path": path, **_edit(planted, texts[path])}}
            ],
        }


def _bugs(source: bytes) -> Iterator[tuple[int, int, str]]:
    """Yield each possible bug in a function, as a range of bytes and its replacement."""
    # The first line's columns do not count a byte order mark.
    first_start = len(BOM_UTF8) if source.startswith(BOM_UTF8) else 0
    line_starts = [first_start, *accumulate(map(len, source.splitlines(keepends=True)))]
    for node in _expressions_in_functions(parsed(source)):
        wrong = _wrong(node)
        if wrong:
            assert node.end_lineno and node.end_col_offset is not None
            start = line_starts[node.lineno - 1] + node.col_offset
            yield start, line_starts[node.end_lineno - 1] + node.end_col_offset, ast.unparse(wrong)


def _expressions_in_functions(tree: ast.AST) -> list[ast.expr]:
    """List each expression in a function's body once, except those inside f-strings."""
    nodes: dict[ast.AST, None] = {}
    formatted: set[ast.AST] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            for statement in node.body:
                nodes.update(dict.fromkeys(ast.walk(statement)))
        elif isinstance(node, ast.JoinedStr):
            formatted.update(ast.walk(node))
    return [node for node in nodes if isinstance(node, ast.expr) and node not in formatted]


def _wrong(node: ast.expr) -> ast.expr | None:
    match node:
        case ast.Compare(left, [operator], comparators) if type(operator) in _OPPOSITE:
            return ast.Compare(left, [_OPPOSITE[type(operator)]()], comparators)
        case ast.BinOp(left, operator, right) if type(operator) in _OPPOSITE:
            return ast.BinOp(left, _OPPOSITE[type(operator)](), right)
        case ast.BoolOp(operator, values):
            return ast.BoolOp(_OPPOSITE[type(operator)](), values)
        case ast.UnaryOp(ast.Not() | ast.USub(), operand):
            return operand
        case ast.Constant(bool(value)):
            return ast.Constant(not value)
        case ast.Constant(int(value)):
            return ast.Constant(value + 1)
        case ast.Name(name, ast.Load()) if name in _OPPOSITE:
            return ast.Name(_OPPOSITE[name])
    return None


def _edit(wrong: str, right: str) -> dict[str, str]:
    """Return the edit that undoes a bug, in the fewest whole lines that occur only once."""
    old, new = wrong.splitlines(keepends=True), right.splitlines(keepends=True)
    head = next(
        index for index, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]
    )
    tail = next(
        index
        for index, pair in enumerate(zip(old[::-1], new[::-1], strict=False))
        if pair[0] != pair[1]
    )
    while True:
        text = "".join(old[head : len(old) - tail])
        if wrong.count(text) == 1:
            return {"old": text, "new": "".join(new[head : len(new) - tail])}
        head, tail = max(head - 1, 0), max(tail - 1, 0)
