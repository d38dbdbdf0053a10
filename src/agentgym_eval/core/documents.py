"""YAML, JSON and TOML files as validated objects, with mistakes named by file, line and field."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

import orjson
import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from .errors import InputError, clip, unknown
from .files import read_text

T = TypeVar("T")
Location = Sequence[int | str]

MAX_DEPTH = 100
MAX_VALUES = 5_000_000
_ID_AS_COMMENT = re.compile(r"[ \t]+(#[A-Za-z_-]{0,20}[0-9][\w-]{0,40})")


class Spec(BaseModel):
    """A part of a file that people write: frozen, and strict about names."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, coerce_numbers_to_str=True, allow_inf_nan=False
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


class _Loader(yaml.CSafeLoader):
    """YAML with JSON's scalars only, so that `no`, `01234` and `2027-03-14` stay text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, value in node.value:
            problem = None
            if (name := str(key.value)) in seen:
                problem = f"{name!r} is given twice"
            elif value.tag.endswith(":null") and not value.value:
                problem = f"{name!r} has no value (text that starts with # needs quotes; write null for none)"
            if problem:
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "null": r"null|Null|NULL|~|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]{0,17})",
    "float": r"-?(0|[1-9][0-9]*)\.[0-9]+",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(rf"(?:{_pattern})\Z"), None)


def parse_yaml(text: str, where: object) -> Any:
    try:
        _check(text)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = " ".join(filter(None, [error.context, error.problem]))
        source = "".join(text.split("\n")[line - 1 : line])
        hint = " (indent with spaces, not tabs)" if source.lstrip(" ").startswith("\t") else ""
        raise InputError(f"{where}:{line}: {problem}{hint}, in {clip(source.strip(' '), 60)!r}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{where}: {error}") from None
    except (AttributeError, LookupError, TypeError):  # from PyYAML's constructors
        raise InputError(f"{where}: a value does not fit the !!tag in front of it") from None


def _parse_toml(text: str, where: object) -> Any:
    import tomllib

    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where}: not valid TOML: {error}") from None


def _check(text: str) -> None:
    """Refuse nesting that would overflow the stack, aliases that multiply without end, and ids read as comments."""
    count = 0
    opened: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    for event in yaml.parse(text, _Loader):
        count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // 200  # a long text weighs more each time it is repeated
            count += sizes[event.anchor] - 1
            end: Any = event.end_mark
            if not event.style and (cut := _ID_AS_COMMENT.match(text, end.index)):
                problem = f"{cut[1]} would be dropped as a comment, so the text needs quotes (or a space after the #)"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=end)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
            sizes[event.anchor] = MAX_VALUES  # an alias to it from inside would never end
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = count - start
        if len(opened) > MAX_DEPTH or count > MAX_VALUES:
            raise ValueError(f"past the limit of {MAX_DEPTH} levels or {MAX_VALUES:,} values")


_adapter = cache(TypeAdapter)


class Document:
    """A YAML, JSON or TOML file that can point at its own lines. Give `data` if it was converted from `path`."""

    def __init__(self, path: Path, data: Any = None) -> None:
        self.path, self.data, self._converted = path, data, data is not None
        if self._converted:
            return
        text, suffix = read_text(path), path.suffix.lower()
        parse = _parse_toml if suffix == ".toml" else parse_yaml
        try:
            self.data = orjson.loads(text) if suffix == ".json" else parse(text, path)
        except orjson.JSONDecodeError as error:
            raise InputError(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from None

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
                problem = unknown("field", error["loc"][-1], _fields(adapter, _follow(data, error["loc"][:-1])[1]))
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
        field = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in at).lstrip(".")
        return InputError(": ".join(filter(None, [f"{self.path}{self._line(at)}", field, problem])))

    def _line(self, at: Location) -> str:
        line = ""
        if self._converted or self.path.suffix.lower() == ".toml":
            return line
        with contextlib.suppress(yaml.YAMLError, LookupError, TypeError):
            node: Any = yaml.compose(read_text(self.path).replace("\t", " "), _Loader)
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
    fitting = [branch for branch in branches.values() if any(len(error["loc"]) == deepest for error in branch)]
    fewest = min(fitting, key=lambda branch: (len(branch), branch[0]["type"].endswith("_type")))
    return max(fewest, key=lambda error: (error["type"] == "extra_forbidden", len(error["loc"])))


def _follow(data: Any, location: Location) -> tuple[list[int | str], Any]:
    """Walk a pydantic location through the data, leaving out the steps that only name a union's branch."""
    steps = []
    for step in location:
        if step in data if isinstance(data, dict) else isinstance(data, list) and isinstance(step, int):
            steps.append(step)
            data = data[step]
    return steps, data


def _fields(adapter: TypeAdapter[Any], given: Any) -> list[str]:
    """The fields of whichever object in the schema is most like the given one."""
    schema = adapter.json_schema()
    shapes = [shape.get("properties", {}) for shape in [schema, *schema.get("$defs", {}).values()]]
    best = max(len(shape.keys() & given) for shape in shapes)
    return [name for shape in shapes if len(shape.keys() & given) == best for name in shape]
