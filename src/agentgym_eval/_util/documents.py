"""YAML, JSON and TOML files as validated objects, with mistakes named by file, line and field."""

import contextlib
import copy
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    TypeAdapter,
    ValidationError,
)
from pydantic_core import ErrorDetails

from ..errors import InputError, clip, unknown
from .files import read_text
from .parsing import parse_json, parse_toml, parse_yaml

T = TypeVar("T")
Location = Sequence[int | str]

_PARSERS = {".json": parse_json, ".toml": parse_toml}


class Spec(BaseModel):
    """The base of each part of a file that people write. It is frozen and refuses unknown keys."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
    )


class _AlsoAccepts:
    """Adds to a field's JSON Schema the short form that a validator expands."""

    def __init__(self, short: Callable[[dict[str, Any]], object]) -> None:
        self._short = short

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        full = handler(schema)
        return {"anyOf": [self._short(full), full]}


def or_text(field: str) -> tuple[object, object]:
    """Annotations for an object that may be written as just the text of one field."""

    def expand(value: object) -> object:
        if isinstance(value, str):
            return {field: value}
        return value

    return BeforeValidator(expand), _AlsoAccepts(lambda full: {"type": "string"})


def _as_sequence(value: object) -> object:
    if isinstance(value, list | tuple):
        return value
    return [value]


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
OneOrMore = Annotated[
    tuple[T, ...],
    Field(min_length=1),
    BeforeValidator(_as_sequence),
    _AlsoAccepts(lambda full: full["items"]),
]


_cached_adapter = cache(TypeAdapter)


def _adapter_for(kind: Any) -> TypeAdapter[Any]:
    if isinstance(kind, TypeAdapter):
        return kind
    return _cached_adapter(kind)


class Document:
    """A YAML, JSON or TOML file whose errors name the line and the field.

    Give `data` if it was converted from the file at `path`. Errors then name no line.
    """

    def __init__(self, path: Path, data: Any = None) -> None:
        self.path = path
        self.data = data
        self._converted = data is not None
        if not self._converted:
            parse = _PARSERS.get(path.suffix.lower(), parse_yaml)
            self.data = parse(read_text(path), path)

    def part(self, at: Location) -> Any:
        """Return the data found `at` a location."""
        data = self.data
        for step in at:
            data = data[step]
        return data

    def replaced(self, at: Location, value: Any) -> "Document":
        """Return a copy with another value `at` a location. Its errors name the same lines."""
        if at:
            parent = copy.copy(self.part(at[:-1]))
            parent[at[-1]] = value
            return self.replaced(at[:-1], parent)
        document = copy.copy(self)
        document.data = value
        return document

    def validate(self, kind: type[T] | TypeAdapter[T], at: Location = ()) -> T:
        """Return the part of the file found `at` a location, as an object of this type."""
        adapter: TypeAdapter[T] = _adapter_for(kind)
        data = self.part(at)
        try:
            return adapter.validate_python(data)
        except ValidationError as failure:
            error = _clearest(failure.errors(), data)
            steps, _ = _follow(data, error["loc"])
            raise self.error([*at, *steps], _explain(error, adapter, data)) from None

    @contextlib.contextmanager
    def blaming(self, at: Location) -> Iterator[None]:
        """Put this location in front of any `InputError` from inside the block."""
        try:
            yield
        except InputError as error:
            raise self.error(at, str(error)) from error.__cause__

    def error(self, at: Location, problem: str) -> InputError:
        """Make an error such as `tasks.yaml:12: tasks[0].user: the problem`."""
        parts = [f"{self.path}{self._line(at)}", _field_path(at), problem]
        return InputError(": ".join(part for part in parts if part))

    def _line(self, at: Location) -> str:
        """The line of a location, written as `:12`. It is empty if the line is not known."""
        line = ""
        if self._converted or self.path.suffix.lower() == ".toml":
            return line
        with contextlib.suppress(yaml.YAMLError, LookupError, TypeError):
            node: Any = yaml.compose(read_text(self.path).replace("\t", " "), yaml.CSafeLoader)
            for step in at:
                if isinstance(node, yaml.MappingNode):
                    entries = {key.value: (key, value) for key, value in node.value}
                    marked, node = entries[step]
                elif isinstance(node, yaml.SequenceNode):
                    marked = node = node.value[step]
                else:
                    break
                line = f":{marked.start_mark.line + 1}"
        return line


def _field_path(location: Location) -> str:
    path = ""
    for step in location:
        if isinstance(step, int):
            path += f"[{step}]"
        else:
            path += f".{step}"
    return path.lstrip(".")


def _explain(error: ErrorDetails, adapter: TypeAdapter[Any], data: Any) -> str:
    """Put one of pydantic's errors in our own words."""
    if error["type"] == "extra_forbidden":
        _, parent = _follow(data, error["loc"][:-1])
        return unknown("field", error["loc"][-1], _known_fields(adapter, parent))
    if error["type"] == "missing":
        return f"{error['loc'][-1]!r} is missing"
    problem = error["msg"].removeprefix("Value error, ")
    if error["type"] == "value_error":
        return problem
    return f"{problem}, not {clip(repr(error['input']), 60)}"


def _clearest(errors: list[ErrorDetails], data: Any) -> ErrorDetails:
    """Choose the one error to show.

    Pydantic reports on every branch of a union. The author most likely meant the branch that got
    deepest with the fewest errors. Within it, a misspelt name explains a missing one.
    """
    branches: dict[object, list[ErrorDetails]] = {}
    for error in errors:
        steps_in_data, _ = _follow(data, error["loc"])
        steps = error["loc"]
        if error["type"] == "missing":
            steps = steps[:-1]
        branch_name = tuple(step for step in steps if step not in steps_in_data)
        branches.setdefault(branch_name, []).append(error)
    depth = max(len(error["loc"]) for error in errors)
    deepest = [
        branch
        for branch in branches.values()
        if any(len(error["loc"]) == depth for error in branch)
    ]
    meant = min(deepest, key=lambda branch: (len(branch), branch[0]["type"].endswith("_type")))
    return max(meant, key=lambda error: (error["type"] == "extra_forbidden", len(error["loc"])))


def _follow(data: Any, location: Location) -> tuple[list[int | str], Any]:
    """Follow a pydantic location through the data, and return the steps taken and the value found.

    Steps that only name a branch of a union are skipped.
    """
    steps = []
    for step in location:
        if _has_child(data, step):
            steps.append(step)
            data = data[step]
    return steps, data


def _has_child(data: object, step: int | str) -> bool:
    if isinstance(data, dict):
        return step in data
    return isinstance(data, list) and isinstance(step, int)


def _known_fields(adapter: TypeAdapter[Any], given: Any) -> list[str]:
    """The fields of the objects in the schema that share the most keys with the given one."""
    schema = adapter.json_schema()
    shapes = [shape.get("properties", {}) for shape in [schema, *schema.get("$defs", {}).values()]]
    most_shared = max(len(shape.keys() & given) for shape in shapes)
    fields: list[str] = []
    for shape in shapes:
        if len(shape.keys() & given) == most_shared:
            fields.extend(shape)
    return fields
