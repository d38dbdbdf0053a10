"""YAML, JSON and TOML files as validated objects, with mistakes named by file, line and field."""

import contextlib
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
    """A part of a file that people write: frozen, and strict about names."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
    )


class _AlsoAccepts:
    """Widens a field's JSON Schema to the short form that a validator spells out."""

    def __init__(self, short: Callable[[dict[str, Any]], object]) -> None:
        self._short = short

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        return {"anyOf": [self._short(full := handler(schema)), full]}


def or_text(field: str) -> tuple[object, object]:
    """Annotations for an object that may be written as just the text of one field."""
    spell_out = BeforeValidator(lambda value: {field: value} if isinstance(value, str) else value)
    return spell_out, _AlsoAccepts(lambda full: {"type": "string"})


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
OneOrMore = Annotated[
    tuple[T, ...],
    Field(min_length=1),
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
    _AlsoAccepts(lambda full: full["items"]),
]


_adapter = cache(TypeAdapter)


class Document:
    """A YAML, JSON or TOML file that can point at its own lines. Give `data` if it was converted from `path`."""

    def __init__(self, path: Path, data: Any = None) -> None:
        self.path, self.data, self._converted = path, data, data is not None
        if not self._converted:
            self.data = _PARSERS.get(path.suffix.lower(), parse_yaml)(read_text(path), path)

    def validate(self, kind: type[T] | TypeAdapter[T], at: Location = ()) -> T:
        """The part of the file found `at` a location, as an object of this type."""
        adapter: TypeAdapter[T] = kind if isinstance(kind, TypeAdapter) else _adapter(kind)  # type: ignore[arg-type]
        data = self.data
        for step in at:
            data = data[step]
        try:
            return adapter.validate_python(data)
        except ValidationError as failure:
            error = _clearest(failure.errors(), data)
            problem = error["msg"].removeprefix("Value error, ")
            if error["type"] == "extra_forbidden":
                problem = unknown(
                    "field", error["loc"][-1], _fields(adapter, _follow(data, error["loc"][:-1])[1])
                )
            elif error["type"] == "missing":
                problem = f"{error['loc'][-1]!r} is missing"
            elif error["type"] != "value_error":
                problem += f", not {clip(repr(error['input']), 60)}"
            raise self.error([*at, *_follow(data, error["loc"])[0]], problem) from None

    @contextlib.contextmanager
    def blaming(self, at: Location) -> Iterator[None]:
        """Put this place in front of any `InputError` from inside the block."""
        try:
            yield
        except InputError as error:
            raise self.error(at, str(error)) from error.__cause__

    def error(self, at: Location, problem: str) -> InputError:
        field = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in at).lstrip(
            "."
        )
        return InputError(": ".join(filter(None, [f"{self.path}{self._line(at)}", field, problem])))

    def _line(self, at: Location) -> str:
        line = ""
        if self._converted or self.path.suffix.lower() == ".toml":
            return line
        with contextlib.suppress(yaml.YAMLError, LookupError, TypeError):
            node: Any = yaml.compose(read_text(self.path).replace("\t", " "), yaml.CSafeLoader)
            for step in at:
                if isinstance(node, yaml.MappingNode):
                    marked, node = {key.value: (key, value) for key, value in node.value}[step]
                elif isinstance(node, yaml.SequenceNode):
                    marked = node = node.value[step]
                else:
                    break
                line = f":{marked.start_mark.line + 1}"
        return line


def _clearest(errors: list[ErrorDetails], data: Any) -> ErrorDetails:
    """Of a union's branches, the one with the fewest complaints; and a misspelt name before the missing real one."""
    branches: dict[object, list[ErrorDetails]] = {}
    for error in errors:
        real = _follow(data, error["loc"])[0]
        steps = error["loc"][:-1] if error["type"] == "missing" else error["loc"]
        branches.setdefault(tuple(step for step in steps if step not in real), []).append(error)
    deepest = max(len(error["loc"]) for error in errors)
    fitting = [
        branch
        for branch in branches.values()
        if any(len(error["loc"]) == deepest for error in branch)
    ]
    fewest = min(fitting, key=lambda branch: (len(branch), branch[0]["type"].endswith("_type")))
    return max(fewest, key=lambda error: (error["type"] == "extra_forbidden", len(error["loc"])))


def _follow(data: Any, location: Location) -> tuple[list[int | str], Any]:
    """Walk a pydantic location through the data, leaving out the steps that only name a union's branch."""
    steps = []
    for step in location:
        if (
            step in data
            if isinstance(data, dict)
            else isinstance(data, list) and isinstance(step, int)
        ):
            steps.append(step)
            data = data[step]
    return steps, data


def _fields(adapter: TypeAdapter[Any], given: Any) -> list[str]:
    """The fields of whichever object in the schema is most like the given one."""
    schema = adapter.json_schema()
    shapes = [shape.get("properties", {}) for shape in [schema, *schema.get("$defs", {}).values()]]
    best = max(len(shape.keys() & given) for shape in shapes)
    return [name for shape in shapes if len(shape.keys() & given) == best for name in shape]
