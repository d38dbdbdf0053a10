"""A typed function as a tool: its schema is derived, and its arguments are validated."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, get_type_hints

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from ..core.errors import InputError, ToolError, clip
from ..core.message import Call, Json, Party


class _Untitled(GenerateJsonSchema):
    """Titles only repeat the names, and every request would pay for them."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


@dataclass(frozen=True)
class Tool:
    function: Callable[..., Any]
    """Takes the world's state first, and then the model's arguments."""
    name: str
    writes: bool
    by: Party

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise InputError(f"the tool name {self.name!r} must be 1 to 64 letters, digits, _ or -")
        if not inspect.getdoc(self.function):
            raise InputError(f"the tool {self.name} needs a docstring, which tells the model what it does")

    @cached_property
    def schema(self) -> Json:
        """The tool as Chat Completions lists it."""
        doc = docstring_parser.parse(inspect.getdoc(self.function) or "")
        try:
            parameters = self._arguments.model_json_schema(schema_generator=_Untitled)
        except (PydanticUserError, NameError) as error:
            raise InputError(f"cannot derive a schema for the tool {self.name}: {error}") from None
        del parameters["title"]
        for param in doc.params:
            if param.description and param.arg_name in parameters["properties"]:
                parameters["properties"][param.arg_name].setdefault("description", param.description)
        description = (doc.description or "").strip()
        function = {"name": self.name, "description": description, "parameters": parameters}
        return {"type": "function", "function": function}

    def validate(self, call: Call) -> Json:
        """The keyword arguments for `function`."""
        if call.malformed is not None:
            raise ToolError(f"the arguments must be one JSON object, not: {clip(call.malformed, 200)}")
        try:
            values = self._arguments.__pydantic_validator__.validate_json(call.json).__dict__
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise ToolError(f"invalid arguments for {self.name}: {clip('; '.join(problems), 600)}") from None
        return dict(zip(self._parameters, values.values(), strict=True))

    @cached_property
    def _parameters(self) -> dict[str, inspect.Parameter]:
        parameters = list(inspect.signature(self.function).parameters.values())
        if not parameters or any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters):
            raise InputError(f"the tool {self.name} must take the state first and then named arguments")
        return {parameter.name: parameter for parameter in parameters[1:]}

    @cached_property
    def _arguments(self) -> type[BaseModel]:
        # The state's own annotation is left out: it is often imported only for type checkers.
        annotated = type("Hints", (), {"__annotations__": self._annotations()})
        hints = get_type_hints(annotated, {}, inspect.unwrap(self.function).__globals__, include_extras=True)
        # Fields get neutral names, since pydantic keeps some likely ones (json, copy, schema) for itself.
        fields: dict[str, Any] = {
            f"field_{position}": (
                Annotated[hints[name], Field(alias=name)],
                ... if p.default is p.empty else p.default,
            )
            for position, (name, p) in enumerate(self._parameters.items())
        }
        return create_model(self.name, __config__=ConfigDict(extra="forbid", allow_inf_nan=False), **fields)

    def _annotations(self) -> Json:
        for name, parameter in self._parameters.items():
            if parameter.annotation is parameter.empty:
                raise InputError(f"the argument {name} of the tool {self.name} needs a type annotation")
        return {name: parameter.annotation for name, parameter in self._parameters.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return Tool, (self.function, self.name, self.writes, self.by)
