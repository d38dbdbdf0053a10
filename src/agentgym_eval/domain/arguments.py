"""A tool's arguments: their JSON Schema, and the check that turns a call into keywords."""

import inspect
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from functools import cached_property
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, cast, get_args, get_origin, get_type_hints
from uuid import UUID

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    WrapValidator,
    with_config,
)
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python
from typing_extensions import TypedDict

from ..errors import InputError, ToolError, clip
from ..message import Call, Json, to_json

_STRICT = ConfigDict(extra="forbid", allow_inf_nan=False)
_LENIENT = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)
_PLAIN = (str, int, float, Decimal, Enum, date, UUID, NoneType)
_typed_dict: Any = TypedDict  # type checkers refuse a TypedDict whose fields are computed


class Untitled(GenerateJsonSchema):
    """A schema generator that omits titles, which repeat the names and cost tokens."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


class Derived:
    """Arguments whose schema is derived from type hints.

    A single parameter that is a pydantic model stands for its fields, as in agent frameworks.
    """

    def __init__(
        self, tool: str, function: Callable[..., Any], parameters: list[inspect.Parameter]
    ) -> None:
        for parameter in parameters:
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise InputError(
                    f"the tool {tool} must take named arguments, or be given a schema="
                )
            if parameter.annotation is parameter.empty:
                raise InputError(
                    f"the argument {parameter.name} of the tool {tool} needs a type annotation"
                )
        # The annotations of the state and the result are left out, because they are often
        # imported only for type checkers.
        hints = _resolve({p.name: p.annotation for p in parameters}, function)
        model: Any = None
        self._model_parameter: str | None = None
        if len(hints) == 1:
            ((name, hint),) = hints.items()
            if type(hint) is type(BaseModel):
                self._model_parameter = name
                model = hint
        # A TypedDict takes any names, and is cheaper to build than a model.
        fields = {p.name: _with_default(hints[p.name], p) for p in parameters}
        keywords = with_config(_STRICT)(_typed_dict("Arguments", fields))
        self._adapter: TypeAdapter[Any] = TypeAdapter(model if self._model_parameter else keywords)
        self.schema: Json = self._adapter.json_schema(schema_generator=Untitled)
        self.schema.pop("title", None)
        self._fields = fields
        if self._model_parameter:
            self._fields = {
                name: Annotated[info.annotation, info] for name, info in model.model_fields.items()
            }
        self._plain_text = {name for name, hint in fields.items() if _is_plain_text(hint)}
        self._known = self.schema.get("properties", {}).keys() | self._fields.keys()

    def read(self, call: Call) -> Json:
        try:
            values = self._adapter.validator.validate_json(call.json)
        except ValidationError as error:
            raise _invalid(
                call, ((problem["loc"], problem["msg"]) for problem in error.errors())
            ) from None
        if self._model_parameter:
            return {self._model_parameter: values}
        return cast(Json, values)

    def received(self, arguments: Json, names: Iterable[str]) -> Json:
        for name in names:
            if name in self._known and not (
                name in self._plain_text and type(arguments.get(name)) is str
            ):
                return self._converted(arguments)
        return arguments  # the usual case, in which there is nothing to convert

    def _converted(self, arguments: Json) -> Json:
        text = to_json(arguments)
        with suppress(Exception):  # a validator of the tool's own may raise anything
            return arguments | _as_json(self._adapter, self._adapter.validate_json(text))
        with suppress(Exception):
            return arguments | _as_json(self._one_by_one, self._one_by_one.validate_json(text))
        return arguments

    @cached_property
    def _one_by_one(self) -> TypeAdapter[Any]:
        """Converts the valid arguments of an invalid call."""
        fields = {
            name: Annotated[hint, WrapValidator(_or_as_sent)] for name, hint in self._fields.items()
        }
        return TypeAdapter(with_config(_LENIENT)(_typed_dict("Arguments", fields, total=False)))


def _is_plain_text(hint: Any) -> bool:
    """Whether a text is sure to reach the tool as it was sent. A description changes nothing."""
    if get_origin(hint) is not Annotated:
        return hint is str
    kind, *notes = get_args(hint)
    return kind is str and all(
        isinstance(note, FieldInfo)
        and not (note.metadata or note.validation_alias or note.serialization_alias)
        for note in notes
    )


def _or_as_sent(value: Any, validate: Callable[[Any], Any]) -> Any:
    """Validate a value, or return it as sent. A whole number is also tried as text."""
    spellings = [value]
    if type(value) is int:
        spellings.append(str(value))
    for spelling in spellings:
        with suppress(Exception):
            return validate(spelling)
    return value


def _as_json(adapter: TypeAdapter[Any], values: Any) -> Json:
    return cast(Json, _plain(adapter.dump_python(values, by_alias=True, warnings=False)))


def _plain(value: Any) -> Any:
    """Convert a value to JSON, with one spelling for each number, set and instant."""
    if isinstance(value, dict):
        return {str(_plain(key)): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=repr)
    if isinstance(value, Decimal | float):
        if abs(float(value)) < 2**53 and value == int(value):
            return int(value)
        return float(value)
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC)
    return to_jsonable_python(value, fallback=repr)


def _resolve(annotations: dict[str, Any], function: Callable[..., Any]) -> dict[str, Any]:
    annotated = type("Hints", (), {"__annotations__": annotations})
    body = inspect.unwrap(getattr(function, "func", function))
    return get_type_hints(annotated, {}, getattr(body, "__globals__", {}), include_extras=True)


def annotated_class(annotation: Any, function: Callable[..., Any]) -> type | None:
    """The class that a parameter is annotated with, if it is one class and can be found."""
    try:
        hint = _resolve({"value": annotation}, function)["value"]
    except (NameError, AttributeError, SyntaxError, TypeError):
        return None
    if get_origin(hint) is Annotated:
        hint = get_args(hint)[0]
    return hint if isinstance(hint, type) else None


def is_plain_value(annotation: Any, function: Callable[..., Any]) -> bool:
    """Whether a parameter is text, a number or a choice, and so cannot be an episode's state."""
    try:
        return _is_plain(_resolve({"value": annotation}, function)["value"])
    except (NameError, AttributeError, SyntaxError, TypeError):
        # The type is imported only for type checkers, so go by how the annotation is written.
        plain = r"(\w+\.)?(Literal\[|(Annotated\[|Optional\[)?(str|int|float|bool)\b)"
        return bool(re.match(plain, str(annotation)))


def _is_plain(hint: Any) -> bool:
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Literal:
        return True
    if origin is Annotated:
        return _is_plain(parts[0])
    if origin in (Union, UnionType):
        return all(map(_is_plain, parts))
    if origin is None and isinstance(hint, type):
        return issubclass(hint, _PLAIN)
    # A NewType has `__supertype__`, and a type alias has `__value__`.
    meaning = getattr(hint, "__supertype__", None) or getattr(hint, "__value__", None)
    return meaning is not None and _is_plain(meaning)


def _with_default(hint: Any, parameter: inspect.Parameter) -> Any:
    default = parameter.default
    if default is parameter.empty:
        return hint
    if isinstance(default, FieldInfo):
        return Annotated[hint, default]
    return Annotated[hint, Field(default)]


class Given:
    """Arguments with a given schema, such as the one that production sends to its model."""

    def __init__(self, tool: str, schema: Json, parameters: list[inspect.Parameter]) -> None:
        from .._util.schemas import validator

        self.schema: Json = {"type": "object", "properties": {}} | schema
        try:
            self._validator = validator(self.schema)
            self._signature = inspect.Signature(parameters)
            self._signature.bind(**dict.fromkeys(schema.get("properties", {})))
            self._signature.bind(**dict.fromkeys(schema.get("required", [])))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"the schema of the tool {tool} does not fit its function: {error}"
            ) from None

    def read(self, call: Call) -> Json:
        arguments = call.arguments
        problems = [(error.path, error.message) for error in self._validator.iter_errors(arguments)]
        if problems:
            raise _invalid(call, problems)
        try:
            self._signature.bind(**arguments)
        except TypeError as error:
            raise _invalid(call, [((), str(error))]) from None
        return arguments

    def received(self, arguments: Json, names: Iterable[str]) -> Json:
        found = dict(arguments)
        for name in names:
            schema = self.schema["properties"].get(name)
            parameter = self._signature.parameters.get(name)
            if not isinstance(schema, dict):
                continue
            if name in arguments:
                if type(arguments[name]) is int and schema.get("type") == "string":
                    found[name] = str(arguments[name])
                else:
                    found[name] = _plain(arguments[name])
            elif parameter and parameter.default is not parameter.empty:
                found[name] = _plain(parameter.default)
            elif "default" in schema:
                found[name] = schema["default"]
        return found


def _invalid(call: Call, problems: Iterable[tuple[Iterable[object], str]]) -> ToolError:
    lines = (
        f"{'.'.join(map(str, path))}: {message}".removeprefix(": ") for path, message in problems
    )
    return ToolError(f"invalid arguments for {call.name}: {clip('; '.join(lines), 600)}")
