"""Whether an issue tells an agent enough to pass the hidden tests, and no more than that."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath

from ..sandbox.repository import Files, Repository
from ..syntax import (
    names_used,
    nodes_of_tests,
    parsed,
    shared_phrases,
    source_of,
    sources,
    strings,
    words,
)

_MISSING = re.compile(
    r"(?:has no attribute|does not have the attribute|cannot import name|No module named|"
    r"unexpected keyword argument) '(?:[\w.]+\.)?(\w+)'"
)
_SHORTEST_TELLING_LINE = 20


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
    for path, source in sources(fix).items():
        nodes = list(ast.walk(parsed(source)))
        old = set(strings(list(ast.walk(parsed(source_of(repository.original(path)))))))
        written += [text for text in strings(nodes) if text not in old]
        made_up |= {*_defined(nodes), *PurePosixPath(path).with_suffix("").parts}
    made_up |= set(written)  # such as a key of **options

    nodes = nodes_of_tests(tests, listed)
    used, expected = set(names_used(nodes)), set(strings(nodes))
    known = _all_text(repository)
    missing = {name for failure in failures for name in _MISSING.findall(failure)}
    old_words = {*re.findall(r"\w+", known), *sys.stdlib_module_names}
    names = {
        name
        for name in made_up & used
        if name.isidentifier()
        and not _is_special(name)
        and (name in missing or name not in old_words)
    }
    phrases = {phrase for text in written for phrase in shared_phrases(text, expected)}
    return sorted(names | set(not_given(sorted(phrases), known)))


def not_given(needed: Sequence[str], text: str) -> list[str]:
    """Return the names and phrases that a text lacks, whatever its case and punctuation."""
    if not needed:
        return []
    plain = f" {' '.join(words(text))} "
    return [name for name in needed if f" {' '.join(words(name))} " not in plain]


def leaked_lines(repository: Repository, fix: Files, issue: str) -> list[str]:
    """Return the fix's new lines of code that the issue quotes. Signatures and messages may be."""
    squeezed = _squeezed(issue)
    leaked = []
    for path, source in sources(fix).items():
        old = _squeezed(source_of(repository.original(path)))
        lines = source.split("\n")
        for node in ast.walk(parsed(source)):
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


def _defined(nodes: list[ast.AST]) -> Iterator[str]:
    for node in nodes:
        match node:
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                yield name
            case ast.arg(name) | ast.Name(name, ast.Store()) | ast.Attribute(_, name, ast.Store()):
                yield name
            case ast.alias(name, other_name):
                yield other_name or name


def _all_text(repository: Repository) -> str:
    base = repository.checkout()
    paths = (file.relative_to(base.path) for file in base.path.rglob("*"))
    return "\n".join(
        f"{path}\n{source_of(repository.original(str(path)))}"
        for path in paths
        if path.parts[0] != ".git"
    )


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _squeezed(code: str) -> str:
    return "".join(code.split()).replace("'", '"')
