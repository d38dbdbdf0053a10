"""Find in a tool's source the places where it refuses a call."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from .._util.neighbours import is_library
from .._util.syntax import parse_python
from ..domain import Domain
from ..domain.tool import Tool


class Refusal(NamedTuple):
    """One `raise` of a `ToolError`, or of another of the domain's refusals."""

    file: Path
    line: int
    message: str
    """Its words, with `{...}` for each part that is worked out."""
    fixed_parts: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.file.name}:{self.line} {self.message}"


def refusals_of(tool: Tool, domain: Domain) -> list[Refusal]:
    """Those in the tool's function, and in the project's functions that it calls by name."""
    start = inspect.unwrap(tool.stand_in or tool.function)
    if not (inspect.isfunction(start) or inspect.ismethod(start)):
        return []
    found = []
    functions = [start]
    for function in functions:  # which grows
        file = Path(function.__code__.co_filename)
        if is_library(file) and not file.is_relative_to(domain.folder):
            continue
        for node in _nodes(function):
            if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
                kind = _resolved(node.exc.func, function)
                if isinstance(kind, type) and issubclass(kind, domain.refusals):
                    line = function.__code__.co_firstlineno + node.lineno - 1
                    found.append(_refusal(file, line, node.exc))
            elif isinstance(node, ast.Call):
                called = _resolved(node.func, function)
                is_code = inspect.isfunction(called) or inspect.ismethod(called)
                if is_code and inspect.unwrap(called) not in functions:
                    functions.append(inspect.unwrap(called))
    return found


def meant_by(error: str, refusals: Iterable[Refusal]) -> Refusal | None:
    """The refusal that has the most of its own words in an error, if any has them all."""
    fitting = [
        refusal
        for refusal in refusals
        if re.search(".*".join(map(re.escape, refusal.fixed_parts)), error, re.DOTALL)
    ]
    return max(fitting, key=lambda refusal: len("".join(refusal.fixed_parts)), default=None)


def _nodes(function: Any) -> Iterator[ast.AST]:
    try:
        return ast.walk(parse_python(textwrap.dedent(inspect.getsource(function))))
    except (OSError, SyntaxError, TypeError):  # it has no source that stands by itself
        return iter(())


def _resolved(name: ast.expr, function: Any) -> Any:
    """What a name such as `ag.ToolError` stands for in a function, or None."""
    if isinstance(name, ast.Attribute):
        owner = _resolved(name.value, function)
        if inspect.ismodule(owner):
            return getattr(owner, name.attr, None)
        return inspect.getattr_static(owner, name.attr, None)
    if not isinstance(name, ast.Name):
        return None
    if name.id == "self":
        return getattr(function, "__self__", None)
    if name.id in function.__code__.co_freevars:
        return inspect.getclosurevars(function).nonlocals.get(name.id)
    return function.__globals__.get(name.id, function.__builtins__.get(name.id))


def _refusal(file: Path, line: int, error: ast.Call) -> Refusal:
    parts = error.args[:1]
    if parts and isinstance(parts[0], ast.JoinedStr):
        parts = parts[0].values
    message = ""
    fixed = []
    for part in parts:
        if isinstance(part, ast.Constant):
            fixed.append(str(part.value))
            message += fixed[-1]
        else:
            message += "{...}"
    return Refusal(file, line, message or ast.unparse(error), tuple(fixed))
