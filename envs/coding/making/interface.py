"""Add to an issue what the hidden tests take from the fix, and no solver could guess."""

import ast
import re
from collections.abc import Iterator, Sequence

from ..sandbox.repository import Files, Repository
from ..syntax import names_used, nodes_of_tests, parsed, shared_phrases, source_of, sources, strings

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def interface(repository: Repository, fix: Files, tests: Files, to_fix: Sequence[str]) -> str:
    """Return a paragraph for the issue's end, or nothing if the tests need nothing new.

    It has the public names, signatures, exceptions and messages that the fix brings in and the
    tests to fix use. Private names and patterns are the fix's own business, and are never given.
    """
    nodes = nodes_of_tests(tests, to_fix)
    used, expected = set(names_used(nodes)), set(strings(nodes))
    named = used | {node.id for node in nodes if isinstance(node, ast.Name)}
    lines = []
    for path, source in sources(fix).items():
        old, new = parsed(source_of(repository.original(path))), parsed(source)
        lines += [f"`{name}` in `{path}`" for name in _new_names(old, new, used)]
        lines += [f"The exception or warning `{name}`" for name in _new_errors(old, new, named)]
        lines += [f"The message {text}" for text in _new_messages(old, new, expected)]
    if not lines:
        return ""
    listed = "".join(f"\n- {line}" for line in dict.fromkeys(lines))
    return f"\n\nOther code will rely on these:\n{listed}"


def _new_names(old: ast.AST, new: ast.AST, used: set[str]) -> Iterator[str]:
    """Yield each definition that the tests use, if it is new or has a new parameter."""
    before = dict(_definitions(old))
    for place, node in dict(_definitions(new)).items():
        name = place.removesuffix(".__init__").rpartition(".")[2]
        if name.startswith("_"):
            continue
        added = _parameters(node) - _parameters(before.get(place))
        is_new = place not in before
        if (name in used and (is_new or added)) or (not is_new and added & used):
            yield f"{place}({ast.unparse(node.args)})" if isinstance(node, _Function) else place


def _definitions(scope: ast.AST, prefix: str = "") -> Iterator[tuple[str, ast.AST]]:
    """Yield what a module or a class offers, each under its dotted name."""
    for node in ast.iter_child_nodes(scope):
        match node:
            case ast.ClassDef(name):
                yield prefix + name, node
                yield from _definitions(node, f"{prefix}{name}.")
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                for inner in ast.walk(node):
                    match inner:
                        case ast.Attribute(ast.Name("self"), attribute, ast.Store()):
                            yield prefix + attribute, inner
                yield prefix + name, node
            case ast.Name(name, ast.Store()):
                yield prefix + name, node
            case _:
                yield from _definitions(node, prefix)


def _parameters(node: ast.AST | None) -> set[str]:
    if not isinstance(node, _Function):
        return set()
    return {inner.arg for inner in ast.walk(node.args) if isinstance(inner, ast.arg)}


def _new_errors(old: ast.AST, new: ast.AST, named: set[str]) -> list[str]:
    """Return the classes that the tests name, and that the fix raises or warns with anew."""
    before = list(map(ast.dump, _complaints(old)))
    found = []
    for node in _complaints(new):
        if ast.dump(node) in before:
            before.remove(ast.dump(node))
        else:
            found += [getattr(part, "id", getattr(part, "attr", "")) for part in ast.walk(node)]
    return [name for name in found if name in named and name[:1].isupper() and not name.isupper()]


def _complaints(tree: ast.AST) -> Iterator[ast.expr]:
    """Yield what is raised, and each call that warns."""
    for node in ast.walk(tree):
        match node:
            case ast.Raise(ast.expr() as raised):
                yield raised
            case ast.Call(ast.Name("warn") | ast.Attribute(_, "warn")):
                yield node


def _new_messages(old: ast.AST, new: ast.AST, expected: set[str]) -> Iterator[str]:
    """Yield, as it is written, each new sentence that shares a run of words with the tests."""
    before = set(map(ast.unparse, _sentences(old)))
    for node in _sentences(new):
        parts = strings(list(ast.walk(node)))
        is_expected = any(any(shared_phrases(part, expected)) for part in parts)
        if is_expected and ast.unparse(node) not in before:
            yield ast.unparse(node)


def _sentences(tree: ast.AST) -> Iterator[ast.expr]:
    """Yield the strings and whole f-strings that read as text. A docstring is not one."""
    for node in ast.iter_child_nodes(tree):
        if not isinstance(node, ast.Constant | ast.JoinedStr):
            yield from _sentences(node)
        elif not isinstance(tree, ast.Expr):
            text = "".join(strings(list(ast.walk(node))))
            is_pattern_or_script = "\\" in text or "\n" in text.strip()
            if re.search(r"[^\W\d]{2} +[a-z]{2}", text) and not is_pattern_or_script:
                yield node
