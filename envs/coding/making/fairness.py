"""Whether an issue tells an agent enough to pass the hidden tests, and no more than that."""

import ast
import re
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import PurePosixPath

from ..sandbox.repository import Files, Record, Repository, text_of

_MISSING = re.compile(
    r"(?:has no attribute|does not have the attribute|cannot import name|No module named|"
    r"unexpected keyword argument) '(?:[\w.]+\.)?(\w+)'"
)
_SHORTEST_TELLING_LINE = 20

_filtering = threading.Lock()  # the filters of warnings are the whole process's


def needed_names(
    repository: Repository, fix: Files, tests: Files, listed: Sequence[str], failures: Iterable[str]
) -> list[str]:
    """Return the names and messages that the fix makes up and the hidden tests rely on.

    Args:
        listed: The ids of the tests that count.
        failures: What the tests say without the fix. It shows a name to be new where it is used,
            even if the repository has the same word elsewhere.
    """
    made_up, written = set(), []
    for path, record in fix.items():
        if path.endswith(".py"):
            nodes = list(ast.walk(_parsed(record)))
            old_texts = set(_texts(list(ast.walk(_parsed(repository.original(path))))))
            written += [text for text in _texts(nodes) if text not in old_texts]
            made_up |= {*_defined(nodes), *PurePosixPath(path).with_suffix("").parts}
    made_up |= set(written)  # such as a key of **options

    used, expected = set(), set()
    for path, record in tests.items():
        if path.endswith(".py"):
            nodes = _nodes_that_count(_parsed(record), listed)
            used |= set(_used(nodes))
            expected |= set(_texts(nodes))
    used |= {part for text in expected for part in text.split(".")}  # as in getattr and patch

    known = _all_text(repository)
    missing = {name for failure in failures for name in _MISSING.findall(failure)}
    words = {*re.findall(r"\w+", known), *sys.stdlib_module_names}
    names = {
        name
        for name in made_up & used
        if name.isidentifier() and not _is_special(name) and (name in missing or name not in words)
    }
    phrases = {phrase for text in written for phrase in _shared_phrases(text, expected)}
    return sorted(names | set(not_given(sorted(phrases), known)))


def not_given(needed: Sequence[str], text: str) -> list[str]:
    """Return the names and phrases that a text lacks, whatever its case and punctuation."""
    if not needed:
        return []
    plain = f" {' '.join(_words(text))} "
    return [name for name in needed if f" {' '.join(_words(name))} " not in plain]


def leaked_lines(repository: Repository, fix: Files, issue: str) -> list[str]:
    """Return the fix's new lines of code that the issue quotes. Signatures and messages may be."""
    squeezed = _squeezed(issue)
    leaked = []
    for path, record in fix.items():
        if not path.endswith(".py"):
            continue
        old = _squeezed(_source(repository.original(path)))
        lines = _source(record).split("\n")
        for node in ast.walk(_parsed(record)):
            for code in _logic(node, lines):
                is_telling = len(_squeezed(code)) >= _SHORTEST_TELLING_LINE
                if is_telling and _squeezed(code) in squeezed and _squeezed(code) not in old:
                    leaked.append(code)
    return leaked


def _logic(node: ast.AST, lines: list[str]) -> list[str]:
    """Return the code of an assignment, a call, a returned value or a condition."""
    if isinstance(node, ast.If | ast.While):
        node = node.test
    elif isinstance(node, ast.Return) and node.value:
        node = node.value
    elif not isinstance(node, ast.Assign | ast.AugAssign | ast.Expr):
        return []
    if isinstance(node, ast.Constant | ast.JoinedStr | ast.Name) or _is_docstring(node):
        return []
    spanned = [line.encode() for line in lines[node.lineno - 1 : node.end_lineno]]
    spanned[-1] = spanned[-1][: node.end_col_offset]
    spanned[0] = spanned[0][node.col_offset :]
    return [b" ".join(line.strip() for line in spanned).decode(errors="replace")]


def _nodes_that_count(tree: ast.AST, listed: Sequence[str]) -> list[ast.AST]:
    """Return a test file's nodes, apart from those of tests that are in neither list."""
    functions = {test.partition("[")[0].rpartition("::")[2] for test in listed}
    nodes = [tree]
    for node in nodes:
        is_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        name = getattr(node, "name", "")
        if not (is_function and name.startswith("test") and name not in functions):
            nodes += ast.iter_child_nodes(node)
    return nodes


def _defined(nodes: list[ast.AST]) -> Iterator[str]:
    for node in nodes:
        match node:
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                yield name
            case ast.arg(name) | ast.Name(name, ast.Store()) | ast.Attribute(_, name, ast.Store()):
                yield name
            case ast.alias(name, other_name):
                yield other_name or name


def _used(nodes: list[ast.AST]) -> Iterator[str]:
    """Yield the names by which a test can reach the code under test."""
    for node in nodes:
        match node:
            case ast.Attribute(_, name) | ast.keyword(str(name)):
                yield name
            case ast.alias(name) | ast.ImportFrom(str(name)):
                yield from name.split(".")
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):  # it may override a hook
                yield name


def _texts(nodes: list[ast.AST]) -> Iterator[str]:
    unread = {node.value for node in nodes if isinstance(node, ast.Expr)}  # docstrings
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in unread:
            yield node.value


def _shared_phrases(written: str, expected: set[str]) -> Iterator[str]:
    """Yield each run of words that a text of the fix has in common with one of the tests."""
    ours = _words(written)
    for text in expected:
        theirs = _words(text)
        if set(ours).isdisjoint(theirs):
            continue
        for start, _, size in SequenceMatcher(None, ours, theirs, False).get_matching_blocks():
            phrase = " ".join(ours[start : start + size])
            is_whole = size in (len(ours), len(theirs))
            if (size >= 2 or is_whole) and re.search(r"[^\W\d]{3}", phrase):
                yield phrase


def _all_text(repository: Repository) -> str:
    base = repository.checkout()
    paths = (file.relative_to(base.path) for file in base.path.rglob("*"))
    return "\n".join(
        f"{path}\n{_source(repository.original(str(path)))}"
        for path in paths
        if path.parts[0] != ".git"
    )


def _parsed(record: Record | None) -> ast.AST:
    try:
        with _filtering, warnings.catch_warnings(action="ignore"):  # of old code's invalid escapes
            return ast.parse(_source(record))
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def _source(record: Record | None) -> str:
    return text_of(record).removeprefix("\ufeff")


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def _squeezed(code: str) -> str:
    return "".join(code.split()).replace("'", '"')
