"""A tool's arguments: their JSON Schema, and the check that turns a call into keywords."""

import inspect
from collections.abc import Callable, Iterable
from typing import Annotated, Any, cast, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, with_config
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from typing_extensions import TypedDict

from ..core.errors import InputError, ToolError, clip
from ..core.message import Call, Json

_STRICT = ConfigDict(extra="forbid", allow_inf_nan=False)


class Untitled(GenerateJsonSchema):
    """Titles only repeat the names, and every request would pay for them."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


class Derived:
    """From type hints. A lone pydantic model stands for its fields, as agent frameworks have it."""

    def __init__(self, tool: str, function: Callable[..., Any], parameters: list[inspect.Parameter]) -> None:
        for parameter in parameters:
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise InputError(f"the tool {tool} must take named arguments, or be given a schema=")
            if parameter.annotation is parameter.empty:
                raise InputError(f"the argument {parameter.name} of the tool {tool} needs a type annotation")
        # The state's and the result's annotations are left out: they are often imported only for type checkers.
        annotated = type("Hints", (), {"__annotations__": {p.name: p.annotation for p in parameters}})
        hints = get_type_hints(annotated, {}, getattr(inspect.unwrap(function), "__globals__", {}), include_extras=True)
        lone: Any = next(iter(hints.values())) if len(hints) == 1 else None
        self._whole = next(iter(hints)) if type(lone) is type(BaseModel) else None
        # A TypedDict takes any names, and is cheaper to build than a model.
        fields = {p.name: _with_default(hints[p.name], p) for p in parameters}
        keywords: Any = with_config(_STRICT)(TypedDict("Arguments", fields))  # type: ignore[operator]
        self._adapter: TypeAdapter[Any] = TypeAdapter(lone if self._whole else keywords)
        self.schema: Json = self._adapter.json_schema(schema_generator=Untitled)
        self.schema.pop("title", None)

    def read(self, call: Call) -> Json:
        try:
            values = self._adapter.validator.validate_json(call.json)
        except ValidationError as error:
            raise _invalid(call, ((problem["loc"], problem["msg"]) for problem in error.errors())) from None
        return {self._whole: values} if self._whole else cast(Json, values)


def _with_default(hint: Any, parameter: inspect.Parameter) -> Any:
    default = parameter.default
    if default is parameter.empty:
        return hint
    return Annotated[hint, default if isinstance(default, FieldInfo) else Field(default)]


class Given:
    """The schema that production already sends to its model."""

    def __init__(self, tool: str, schema: Json, parameters: list[inspect.Parameter]) -> None:
        from ..core.schemas import validator

        self.schema = {"type": "object", "properties": {}} | schema
        try:
            self._validator, self._signature = validator(self.schema), inspect.Signature(parameters)
            self._signature.bind(**dict.fromkeys(schema.get("properties", {})))
            self._signature.bind(**dict.fromkeys(schema.get("required", [])))
        except (TypeError, ValueError) as error:
            raise InputError(f"the schema of the tool {tool} does not fit its function: {error}") from None

    def read(self, call: Call) -> Json:
        arguments = call.arguments
        if problems := [(error.path, error.message) for error in self._validator.iter_errors(arguments)]:
            raise _invalid(call, problems)
        try:
            self._signature.bind(**arguments)
        except TypeError as error:
            raise _invalid(call, [((), str(error))]) from None
        return arguments


def _invalid(call: Call, problems: Iterable[tuple[Iterable[object], str]]) -> ToolError:
    lines = (f"{'.'.join(map(str, path))}: {message}".removeprefix(": ") for path, message in problems)
    return ToolError(f"invalid arguments for {call.name}: {clip('; '.join(lines), 600)}")
