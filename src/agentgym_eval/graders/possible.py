"""Refuse a call pattern that no call could match, since a rule built on it would never fire."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from ..domain import Domain
from ..errors import InputError, clip, unknown
from ..message import HANDOFF, Json, to_json
from .base import Grader
from .patterns import CallPattern, matches

_WORDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a mapping",
    "null": "null",
}
_NUMBERS = {"integer", "number"}
_CONDITION_TYPES = {
    "$regex": {"string"},
    "$min": _NUMBERS,
    "$max": _NUMBERS,
    "$contains": {"array"},
    "$unordered": {"array"},
}


def check_patterns(grader: Grader, domain: Domain) -> None:
    """Raise `InputError` if a pattern cannot match. Tool names must be checked beforehand."""
    for pattern in _patterns(grader):
        if pattern.name == HANDOFF:
            if pattern.by == "user":
                raise InputError("`by: user` can never match, since only agents hand off")
            continue
        tool = domain.tools[pattern.name]
        if pattern.by == "user" and tool.by != "user":
            raise InputError(
                f"`by: user` can never match, since {tool.name} is not the user's tool"
            )
        if tool.by == "setup" and grader.kind != "never_call":
            raise InputError(f"{tool.name} can never match, since only a task's setup can call it")
        schema = tool.schema["function"]["parameters"]
        problem = _Schema(schema).problem(pattern.wanted_of(tool), schema, tool.name)
        if problem:
            raise InputError(f"this can never match: {problem}")


def _patterns(value: object) -> Iterator[CallPattern]:
    if isinstance(value, CallPattern):
        yield value
    elif isinstance(value, BaseModel):
        for name in type(value).model_fields:
            yield from _patterns(getattr(value, name))
    elif isinstance(value, tuple):
        for item in value:
            yield from _patterns(item)


class _Schema:
    """A tool's JSON Schema. What it leaves open, or says in unsupported keywords, may match."""

    def __init__(self, root: Json) -> None:
        self._root = root

    def problem(self, wanted: Any, schema: Any, where: str) -> str | None:
        """Why no value of this schema fits, if none does."""
        if isinstance(wanted, dict):
            if wanted.get("$one_of") == [] or wanted.get("$not") == {}:
                return f"no value of {where} fits {_show(wanted)}"
            if wanted.get("$min", float("-inf")) > wanted.get("$max", float("inf")):
                return f"$min is above $max for {where}"
            # An impossible option, or a $not of something impossible, is a mistake too.
            inner = list(wanted.get("$one_of", ()))
            if "$not" in wanted:
                inner.append(wanted["$not"])
            for option in inner:
                if option is None:
                    continue
                problem = self.problem(option, schema, where)
                if problem:
                    return problem
            wanted = {key: part for key, part in wanted.items() if key not in ("$one_of", "$not")}
        if wanted is None and not (isinstance(schema, dict) and schema.get("default") is not None):
            return None  # an argument that is left out, and has no default, is null
        problems = [
            self._branch_problem(wanted, branch, where)
            for branch in self._branches(schema, depth=0)
        ]
        if problems and all(problems):
            return problems[0]
        return None

    def _branches(self, schema: Any, depth: int) -> list[Json]:
        """The alternatives that a schema allows."""
        if not isinstance(schema, dict) or depth > 20:
            return [{}]
        if "$ref" in schema:
            if not schema["$ref"].startswith("#/"):
                return [{}]
            target: Any = self._root
            for step in schema["$ref"].split("/")[1:]:
                target = target.get(step) if isinstance(target, dict) else None
            return self._branches(target, depth + 1)
        options = schema.get("anyOf") or schema.get("oneOf")
        if options and "properties" not in schema:
            return [branch for option in options for branch in self._branches(option, depth + 1)]
        if options or "allOf" in schema:
            return [{}]
        return [schema]

    def _branch_problem(self, wanted: Any, schema: Json, where: str) -> str | None:
        choices = schema.get("enum")
        if "const" in schema:
            choices = [schema["const"]]
        if choices is not None:
            if any(matches(wanted, choice) for choice in choices):
                return None
            return f"{where} is one of {_show(choices)}, and never {_show(wanted)}"
        declared = schema.get("type", list(_WORDS))
        types = {declared} if isinstance(declared, str) else set(declared)
        if not types & _types_that_fit(wanted):
            hint = ""
            if "string" in types and isinstance(wanted, int | float):
                hint = "; put it in quotes"
            kinds = " or ".join(_WORDS.get(name, name) for name in sorted(types))
            return f"{where} is {kinds}, which {_show(wanted)} does not fit{hint}"
        return next(filter(None, self._inner_problems(wanted, schema, where)), None)

    def _inner_problems(self, wanted: Any, schema: Json, where: str) -> Iterator[str | None]:
        items = wanted if isinstance(wanted, list) else []
        fields = wanted if isinstance(wanted, dict) else {}
        for key, part in fields.items():
            if key == "$contains":
                items = [*items, part]
            elif key == "$unordered":
                items = [*items, *part]
                if any(
                    isinstance(item, dict) and any(name.startswith("$") for name in item)
                    for item in part
                ):
                    yield f"$unordered takes values and no conditions, in {where}"
            elif key not in _CONDITION_TYPES:
                yield self._field_problem(key, part, schema, where)
        if "prefixItems" not in schema:
            yield from (
                self.problem(item, schema.get("items"), f"an item of {where}") for item in items
            )

    def _field_problem(self, key: str, wanted: Any, schema: Json, where: str) -> str | None:
        fields = schema.get("properties", {})
        others = schema.get("additionalProperties")
        if key in fields:
            return self.problem(wanted, fields[key], f"{where}.{key}")
        if fields and not (others or others == {} or "patternProperties" in schema):
            return f"{where} has an {unknown('field', key, fields)}"
        return self.problem(wanted, others, f"{where}.{key}")


def _types_that_fit(wanted: Any) -> set[str]:
    if isinstance(wanted, dict):
        return set(_WORDS).intersection(*(_CONDITION_TYPES.get(key, {"object"}) for key in wanted))
    if isinstance(wanted, bool):
        return {"boolean"}
    if isinstance(wanted, int | float):
        return {"number"} if wanted % 1 else _NUMBERS
    if wanted is None:
        return {"null"}
    if isinstance(wanted, str):
        return {"string"}
    return {"array"}


def _show(value: object) -> str:
    return clip(to_json(value), 200)
