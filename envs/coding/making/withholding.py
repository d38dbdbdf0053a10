"""Take tests out of a repository, so that a task is graded on some that the agent never saw."""

import ast
import random
from collections.abc import Sequence

from ..sandbox.repository import Repository
from ..sandbox.testing import function_of
from ..syntax import parsed

# Each file that loses a test is written into the task twice, so a few have to be enough.
_MOST = 5


def withhold(
    repository: Repository, tests: Sequence[str], chance: random.Random
) -> tuple[list[str], dict[str, str]]:
    """Remove about half of these tests' functions, but never all.

    Return the tests that are left, and the new text of each file that changed.
    """
    functions = list(dict.fromkeys(map(function_of, tests)))
    chance.shuffle(functions)
    wanted = min(_MOST, len(functions) // 2)
    removed: set[str] = set()
    files: dict[str, str] = {}
    for function in functions:
        if len(removed) == wanted:
            break
        path, *names = function.split("::")
        text = files.get(path) or repository.text(path)
        shorter = _without(text.encode(), names)
        if shorter is not None:
            files[path] = shorter.decode()
            removed.add(function)
    return [test for test in tests if function_of(test) not in removed], files


def _without(source: bytes, names: list[str]) -> bytes | None:
    """Cut a function out by its classes' names and its own. None if it is not defined there."""
    parent: ast.AST = parsed(source)
    for name in names:
        siblings: list[ast.stmt] = getattr(parent, "body", [])
        found = [node for node in siblings if getattr(node, "name", None) == name]
        if len(found) != 1:
            return None
        parent = found[0]
    if not isinstance(parent, ast.FunctionDef | ast.AsyncFunctionDef):
        return None
    lines = source.splitlines(keepends=True)
    start = min(node.lineno for node in [parent, *parent.decorator_list]) - 1
    rest = b"".join(lines[parent.end_lineno :])
    if len(siblings) == 1:  # a class cannot be empty
        rest = lines[parent.lineno - 1][: parent.col_offset] + b"pass\n" + rest
    else:
        rest = rest.lstrip(b"\r\n")
    return b"".join(lines[:start]) + rest
