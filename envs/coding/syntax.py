"""Read the names and strings in a repository's Python, which may be old or broken."""

import ast
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from .sandbox.repository import Files, Record, text_of
from .sandbox.testing import function_of

_filtering = threading.Lock()  # the filters of warnings are the whole process's


def parsed(source: str | bytes) -> ast.Module:
    """Return a module's tree, which is empty if it does not parse."""
    try:
        with _filtering, warnings.catch_warnings(action="ignore"):  # of old code's invalid escapes
            return ast.parse(source)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def source_of(record: Record | None) -> str:
    return text_of(record).removeprefix("\ufeff")


def sources(files: Files) -> dict[str, str]:
    """Return the text of each Python file."""
    return {path: source_of(record) for path, record in files.items() if path.endswith(".py")}


def nodes_of_tests(tests: Files, listed: Sequence[str]) -> list[ast.AST]:
    """Return the nodes of these test files, apart from those of tests that are not listed."""
    functions = {function_of(test).rpartition("::")[2] for test in listed}
    nodes: list[ast.AST] = [parsed(source) for source in sources(tests).values()]
    for node in nodes:
        is_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        name = getattr(node, "name", "")
        if not (is_function and name.startswith("test") and name not in functions):
            nodes += ast.iter_child_nodes(node)
    return nodes


def names_used(nodes: list[ast.AST]) -> Iterator[str]:
    """Yield the names by which a test can reach the code under test."""
    for node in nodes:
        match node:
            case ast.Attribute(_, name):
                yield name
                yield re.sub(r"^_[A-Za-z]\w*?(?=__)", "", name)  # `_Class__name` is `__name`
            case ast.keyword(str(name)):
                yield name
            case ast.alias(name) | ast.ImportFrom(str(name)):
                yield from name.split(".")
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):  # it may override a hook
                yield name
    for text in strings(nodes):  # as in getattr and patch
        yield from text.split(".")


def strings(nodes: list[ast.AST]) -> Iterator[str]:
    unread = {node.value for node in nodes if isinstance(node, ast.Expr)}  # docstrings
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in unread:
            yield node.value


def shared_phrases(written: str, expected: set[str]) -> Iterator[str]:
    """Yield each run of words that a string of the fix has in common with one of the tests."""
    ours = words(written)
    for text in expected:
        theirs = words(text)
        if set(ours).isdisjoint(theirs):
            continue
        for start, _, size in SequenceMatcher(None, ours, theirs, False).get_matching_blocks():
            phrase = " ".join(ours[start : start + size])
            is_whole = size in (len(ours), len(theirs))
            if (size >= 2 or is_whole) and re.search(r"[^\W\d]{3}", phrase):
                yield phrase


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())
