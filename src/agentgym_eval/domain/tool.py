"""A function as a tool: what the model is told about it, and what runs when it is called."""

import inspect
import re
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any, Literal, NamedTuple, TypedDict, Unpack, get_args

import docstring_parser
from pydantic import BaseModel, PydanticUserError

from ..errors import InputError, ToolError, clip, reject_unknown
from ..message import Call, Json
from ..worlds.base import SessionSource
from .arguments import Derived, Given, annotated_class, is_plain_value

Owner = Literal["agent", "user", "setup"]
Function = Callable[..., Any]

_STATE_NAMES = ("db", "state", "conn")
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")  # OpenAI's, Anthropic's and MCP's
_OBJECT_KEYS = {"properties", "$ref", "allOf", "anyOf", "oneOf"}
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
    """The arguments' JSON Schema, or a whole OpenAI, Anthropic or MCP tool definition."""
    stand_in: Function
    """Runs in place of a function that would act outside the episode."""
    live: bool
    """It acts outside the episode, and really runs when an agent under test calls it."""
    hands_over: bool
    """It passes the conversation to a person."""
    slow: bool
    """It takes the state and may block for long, so it gets a thread. Not for a database."""
    recorded: bool
    """It calls an outside service, whose replies are replayed from `recordings/NAME.json`."""
    varies: Collection[str]
    """Fields of a recorded result, such as a time, that the live check does not compare."""


class StateUse(NamedTuple):
    """How a function reaches the episode's state."""

    parameter: str | None
    """None if it takes no argument for it, and opens sessions that are bound to the episode."""
    make_session: Callable[[], object] | None = None

    def given(self, function: Function, state: object) -> Function:
        """Return the function with what it takes of an open world filled in."""
        if self.parameter is None:
            return function
        if self.make_session:
            return partial(function, **{self.parameter: self.make_session()})
        if self.parameter == "conn":
            state = getattr(state, "conn", state)
        return partial(function, state)


class Tool:
    """A function with its options, its schema, and a reader for its arguments."""

    def __init__(
        self,
        function: Function,
        sessions: SessionSource | None = None,
        /,
        **options: Unpack[ToolOptions],
    ) -> None:
        given: Any = options.get("schema", {})
        if isinstance(given, BaseModel):  # as an MCP client lists it
            given = given.model_dump(mode="json", by_alias=True, exclude_none=True)
        self._given: Json = given.get("function", given)
        own_name = getattr(function, "__name__", "")
        self.name: str = options.get("name") or self._given.get("name") or own_name
        self.function = function
        self.stand_in = options.get("stand_in")
        self.by = options.get("by", "agent")
        self.live = options.get("live", False)
        self.recorded = options.get("recorded", False)
        self.outside = self.live or self.recorded or self.stand_in is not None
        """Whether the function acts outside the episode."""
        self.writes = options.get("writes", self.outside)
        self.hands_over = options.get("hands_over", False)
        self.slow = options.get("slow", False)
        varies = options.get("varies", ())
        self.varies = {varies} if isinstance(varies, str) else set(varies)

        self._given_arguments = _arguments_schema(self.name, self._given)
        given_names = (self._given_arguments or {}).get("properties", ())
        self._states = {function: _state_use(function, given_names, sessions, self.outside)}
        if self.stand_in:
            names = [parameter.name for parameter in self._parameters(function)]
            self._states[self.stand_in] = _state_use(self.stand_in, names, sessions, False)
        self.takes_state = bool(self._states[self.stand_in or function])
        """Whether the function that runs for a reference solution takes the state."""
        self.live_takes_state = bool(self._states[function]) if self.live else self.takes_state
        """Whether the function that runs for an agent under test does."""
        self._arguments: Derived | Given | None = None
        self._schema: Json = {}
        self._check(options)

    @property
    def schema(self) -> Json:
        """The tool as Chat Completions lists it."""
        if not self._schema:
            self._schema = {"type": "function", "function": self._definition()}
        return self._schema

    def state_use(self, function: Function) -> StateUse | None:
        """Return how the function or its stand-in reaches the state, if it does."""
        return self._states[function]

    def read(self, call: Call) -> Json:
        """Return the function's keyword arguments. Raises `ToolError` if the call's are wrong."""
        if call.malformed is not None:
            sent = clip(call.malformed, 200)
            raise ToolError(f"the arguments must be one JSON object, not: {sent}")
        return self._reader().read(call)

    def received(self, arguments: Json, names: Iterable[str]) -> Json:
        """Return the arguments as the function gets them, after coercion and defaults, as JSON.

        An invalid one stays as it was sent. Only those in `names` are sure to be converted.
        """
        return self._reader().received(arguments, names)

    def _check(self, options: ToolOptions) -> None:
        name = self.name
        takes_state = self._states[self.function]
        reject_unknown("option", options, ToolOptions.__annotations__, f"the tool {name}")
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
            raise InputError(f"the tool name {name!r} must be 1 to 64 letters, digits, _ or -")
        reject_unknown("party", [self.by], get_args(Owner), f"the tool {name}")
        if not (self._given.get("description") or inspect.getdoc(self.function)):
            raise InputError(
                f"the tool {name} needs a docstring, which tells the model what it does"
            )
        if self.recorded and (takes_state or self.stand_in or self.live):
            raise InputError(
                f"the recorded tool {name} cannot also take the state, be live or have a stand-in"
            )
        if not (takes_state or self.outside or options.get("writes") is False):
            raise InputError(
                f"the tool {name} does not take the episode's state (a first argument named db, "
                "conn or state), so whatever it changes is changed for real; give it a stand_in=, "
                "or declare it live=True, or recorded=True, or writes=False if it changes nothing"
            )
        if takes_state and self.live and self.writes and not self.stand_in:
            raise InputError(
                f"the live tool {name} also writes the state, so audits need a stand_in= for it"
            )

    def _definition(self) -> Json:
        doc = docstring_parser.parse(inspect.getdoc(self.function) or "")
        parameters: Json = self._reader().schema
        if not self._given:
            properties = parameters.get("properties", {})
            for documented in doc.params:
                if documented.description and documented.arg_name in properties:
                    schema = properties[documented.arg_name]
                    schema.setdefault("description", documented.description)
        description = self._given.get("description") or (doc.description or "").strip()
        return {"name": self.name, "description": description, "parameters": parameters}

    def _parameters(self, function: Function) -> list[inspect.Parameter]:
        """List the parameters that the model fills in."""
        parameters = list(inspect.signature(function).parameters.values())
        use = self._states[function]
        return [each for each in parameters if not use or each.name != use.parameter]

    def _reader(self) -> Derived | Given:
        if self._arguments is None:
            self._arguments = self._make_reader()
        return self._arguments

    def _make_reader(self) -> Derived | Given:
        parameters = self._parameters(self.function)
        if self.stand_in:
            names = [each.name for each in parameters if each.kind is not each.VAR_KEYWORD]
            try:
                inspect.Signature(self._parameters(self.stand_in)).bind(**dict.fromkeys(names))
            except TypeError as error:
                problem = f"the stand-in for {self.name} must take the same arguments: {error}"
                raise InputError(problem) from None
        try:
            if self._given_arguments:
                return Given(self.name, self._given_arguments, parameters)
            return Derived(self.name, self.function, parameters)
        except (PydanticUserError, NameError) as error:
            raise InputError(f"cannot derive a schema for the tool {self.name}: {error}") from None

    def __getstate__(self) -> Json:
        return vars(self) | {"_arguments": None}


def _state_use(
    function: Function, arguments: Collection[str], sessions: SessionSource | None, outside: bool
) -> StateUse | None:
    if sessions:
        for parameter in inspect.signature(function).parameters.values():
            kind = annotated_class(parameter.annotation, function)
            make_session = sessions.session_maker(kind) if kind else None
            if make_session:
                return StateUse(parameter.name, make_session)
    name = _state_name(function, arguments)
    if name:
        return StateUse(name)
    if sessions and sessions.binds_sessions and not outside:
        return StateUse(None)
    return None


def _state_name(function: Function, arguments: Collection[str]) -> str | None:
    """Return the name of the first parameter, if it takes the state.

    Args:
        arguments: The names that are known to be the model's to fill in.
    """
    first = next(iter(inspect.signature(function).parameters.values()), None)
    if first is None or first.name not in _STATE_NAMES or first.name in arguments:
        return None
    # An argument such as `state: Literal["CA", "NY"]` is the model's to give.
    return None if is_plain_value(first.annotation, function) else first.name


def _arguments_schema(tool: str, given: Json) -> Json | None:
    """Find the JSON Schema in what was given as `schema=`, which may be a whole definition."""
    if not given:
        return None
    schema = given
    for key in _SCHEMA_KEYS:
        if key in given:
            schema = given[key] or {"type": "object"}
            break
    if schema.get("type") == "object" or schema.keys() & _OBJECT_KEYS:
        return schema
    for key, value in schema.items():
        if isinstance(value, dict) and key not in _BESIDE_THE_SCHEMA:
            raise InputError(
                f"the schema of the tool {tool} is neither the JSON Schema of an object, "
                f"nor a tool definition that has one under {', '.join(_SCHEMA_KEYS)}"
            )
    return {"type": "object"}
