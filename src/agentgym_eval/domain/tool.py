"""A function as a tool: what the model is told about it, and what runs when it is called."""

import inspect
import re
from collections.abc import Callable, Collection, Iterable
from typing import Any, Literal, TypedDict, Unpack

import docstring_parser
from pydantic import BaseModel, PydanticUserError

from .._util.blocking import call_aside, settle
from ..errors import InputError, ToolError, clip, unknown
from ..message import Call, Json
from ..worlds import World
from .arguments import Derived, Given, is_plain_value

Owner = Literal["agent", "user", "setup"]
Function = Callable[..., Any]

_STATE_NAMES = ("db", "state", "conn")
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")  # OpenAI's, Anthropic's and MCP's
_BESIDE_THE_SCHEMA = (
    "annotations",
    "outputSchema",
    "_meta",
    "cache_control",
    "additionalProperties",
)


class ToolOptions(TypedDict, total=False):
    writes: bool
    """It changes something."""
    by: Owner
    """Who may call it. Only a task's `setup` can call a `setup` tool."""
    name: str
    schema: Json
    """The arguments' JSON Schema, or a whole OpenAI, Anthropic or MCP tool definition, instead of a derived one."""
    stand_in: Function
    """Runs in place of a function that would act outside the episode."""
    live: bool
    """The function acts outside the episode, and really runs when an agent under test calls it."""
    hands_over: bool
    """It passes the conversation to a person."""
    slow: bool
    """It takes the state and may block for long, so it gets a thread. Not for a database."""
    recorded: bool
    """It calls an outside service, whose replies are replayed from `recordings/NAME.json` beside the domain."""
    varies: Collection[str]
    """Fields of a recorded result, such as a time, whose values the live check does not compare."""


class Tool:
    def __init__(self, function: Function, **options: Unpack[ToolOptions]) -> None:
        given: Any = options.get("schema", {})
        if isinstance(given, BaseModel):  # as an MCP client lists it
            given = given.model_dump(mode="json", by_alias=True, exclude_none=True)
        self._given: Json = given.get("function", given)
        self.function, self.stand_in = function, options.get("stand_in")
        self.name: str = (
            options.get("name") or self._given.get("name") or getattr(function, "__name__", "")
        )
        self.by, self.live = options.get("by", "agent"), options.get("live", False)
        self.recorded, varies = options.get("recorded", False), options.get("varies", ())
        self.varies = {varies} if isinstance(varies, str) else set(varies)
        self.outside = self.live or self.recorded or self.stand_in is not None
        self.writes = options.get("writes", self.outside)
        self.hands_over = options.get("hands_over", False)
        self._options = options
        self._given_arguments = _arguments_schema(self.name, self._given)
        self._states = {
            function: _state_name(function, (self._given_arguments or {}).get("properties", ()))
        }
        if self.stand_in:
            self._states[self.stand_in] = _state_name(
                self.stand_in, [p.name for p in self._parameters(function)]
            )
        self.takes_state = bool(self._states[self.stand_in or function])
        self.live_takes_state = bool(self._states[function]) if self.live else self.takes_state
        """Whether the body that runs for an agent under test does."""
        self._arguments: Derived | Given | None = None
        self._schema: Json = {}
        self._check()

    def _check(self) -> None:
        stateful = self._states[self.function]
        for option in self._options.keys() - ToolOptions.__annotations__.keys():
            raise InputError(
                f"the tool {self.name}: {unknown('option', option, ToolOptions.__annotations__)}"
            )
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise InputError(f"the tool name {self.name!r} must be 1 to 64 letters, digits, _ or -")
        if self.by not in ("agent", "user", "setup"):
            raise InputError(
                f"the tool {self.name}: {unknown('party', self.by, ['agent', 'user', 'setup'])}"
            )
        if not (self._given.get("description") or inspect.getdoc(self.function)):
            raise InputError(
                f"the tool {self.name} needs a docstring, which tells the model what it does"
            )
        if self.recorded and (stateful or self.stand_in or self.live):
            raise InputError(
                f"the recorded tool {self.name} cannot also take the state, be live or have a stand-in"
            )
        if not (stateful or self.outside or self._options.get("writes") is False):
            raise InputError(
                f"the tool {self.name} does not take the episode's state (a first argument named db, conn or state), "
                "so whatever it changes is changed for real; give it a stand_in=, or declare it live=True, "
                "or recorded=True, or writes=False if it changes nothing"
            )
        if stateful and self.live and self.writes and not self.stand_in:
            raise InputError(
                f"the live tool {self.name} also writes the state, so audits need a stand_in= for it"
            )

    @property
    def schema(self) -> Json:
        """The tool as Chat Completions lists it."""
        if not self._schema:
            doc = docstring_parser.parse(inspect.getdoc(self.function) or "")
            parameters: Json = self._reader().schema
            for param in doc.params if not self._given else ():
                if param.description and param.arg_name in parameters.get("properties", {}):
                    parameters["properties"][param.arg_name].setdefault(
                        "description", param.description
                    )
            description = self._given.get("description") or (doc.description or "").strip()
            function: Json = {
                "name": self.name,
                "description": description,
                "parameters": parameters,
            }
            self._schema = {"type": "function", "function": function}
        return self._schema

    def read(self, call: Call) -> Json:
        """The function's keyword arguments. Raises `ToolError` if the call's are wrong."""
        if call.malformed is not None:
            raise ToolError(
                f"the arguments must be one JSON object, not: {clip(call.malformed, 200)}"
            )
        return self._reader().read(call)

    def received(self, arguments: Json, names: Iterable[str]) -> Json:
        """These arguments as the function gets them, after coercion and defaults, as JSON values.

        One that is invalid stays as it was sent. Only those in `names` are sure to have been converted.
        """
        return self._reader().received(arguments, names)

    async def run(
        self,
        arguments: Json,
        world: World,
        live: bool,
        then: Callable[[Any], Any],
        aside: bool = False,
    ) -> Any:
        """Call the right body. `then` gets its result while the state is still open, and may refuse it.

        With `aside`, a plain function that takes the state gets a thread, as a slow tool does.
        """
        body = (
            self.function
            if self.live and live
            else self.stand_in or (None if self.live else self.function)
        )
        if body is None:
            return then(f"({self.name} is live, and was not really called.)")
        if not (name := self._states[body]):
            return then(await call_aside(body, **arguments))
        with world.open(self.writes) as state:
            lent = state.conn if name == "conn" else state
            if aside or self._options.get("slow"):
                return then(await call_aside(body, lent, **arguments))
            return then(await settle(body(lent, **arguments)))

    def _parameters(self, body: Function) -> list[inspect.Parameter]:
        """Those that the model fills in."""
        return list(inspect.signature(body).parameters.values())[bool(self._states[body]) :]

    def _reader(self) -> Derived | Given:
        if self._arguments is None:
            parameters, given = self._parameters(self.function), self._given_arguments
            try:
                self._arguments = (
                    Given(self.name, given, parameters)
                    if given
                    else Derived(self.name, self.function, parameters)
                )
            except (PydanticUserError, NameError) as error:
                raise InputError(
                    f"cannot derive a schema for the tool {self.name}: {error}"
                ) from None
            if self.stand_in:
                try:
                    names = (p.name for p in parameters if p.kind is not p.VAR_KEYWORD)
                    inspect.Signature(self._parameters(self.stand_in)).bind(**dict.fromkeys(names))
                except TypeError as error:
                    raise InputError(
                        f"the stand-in for {self.name} must take the same arguments: {error}"
                    ) from None
        return self._arguments

    def __getstate__(self) -> Json:
        return vars(self) | {"_arguments": None}


def _state_name(function: Function, arguments: Collection[str]) -> str | None:
    """The name of the first parameter, if it takes the state. `arguments` are known to be the model's."""
    first = next(iter(inspect.signature(function).parameters.values()), None)
    if first is None or first.name not in _STATE_NAMES or first.name in arguments:
        return None
    # An argument such as `state: Literal["CA", "NY"]` is the model's to give.
    return None if is_plain_value(first.annotation, function) else first.name


def _arguments_schema(tool: str, given: Json) -> Json | None:
    """The JSON Schema in what was given as `schema=`, which may be a whole tool definition."""
    if not given:
        return None
    for key in _SCHEMA_KEYS:
        if key in given:
            schema: Json = given[key] or {"type": "object"}
            break
    else:
        schema = given
    if schema.get("type") == "object" or schema.keys() & {
        "properties",
        "$ref",
        "allOf",
        "anyOf",
        "oneOf",
    }:
        return schema
    if any(
        isinstance(value, dict) for key, value in schema.items() if key not in _BESIDE_THE_SCHEMA
    ):
        raise InputError(
            f"the schema of the tool {tool} is neither the JSON Schema of an object, "
            f"nor a tool definition that has one under {', '.join(_SCHEMA_KEYS)}"
        )
    return {"type": "object"}
