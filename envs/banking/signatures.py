"""The table of tools. A signature gives the schema, the text on unlocking, and the checks."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, TypeVar

from pydantic import WithJsonSchema

from agentgym_eval import ToolError

from .values import require
from .world import Bank, Json

Body = Callable[[Bank, Json], object]
B = TypeVar("B", bound=Body)
_REQUIRED: Any = inspect.Parameter.empty
_LARGEST = 1e15  # so that no sum or product overflows


@dataclass(frozen=True)
class Parameter:
    type: Literal["string", "number", "integer", "boolean"] = "string"
    meaning: str = ""
    default: Any = _REQUIRED
    choices: tuple[str, ...] = ()
    fold: Callable[[str], str] = str
    """Applied to a string before anything else."""
    may_be_empty: bool = False
    positive: bool = False
    table: str = ""
    """The table of which it must be a key."""

    def __call__(self, meaning: str = "", **changes: Any) -> "Parameter":
        return replace(self, meaning=meaning or self.meaning, **changes)

    @property
    def schema(self) -> Json:
        schema = {"type": self.type, "description": self.meaning, "enum": list(self.choices)}
        return {key: value for key, value in schema.items() if value}

    def read(self, name: str, value: object, db: Bank) -> object:
        if value is None and self.default is not _REQUIRED:
            return self.default
        if self.type == "string":
            return self._text(name, value, db)
        if self.type == "boolean":
            require(isinstance(value, bool), f"{name} must be true or false")
            return value
        return self._number(name, value)

    def _text(self, name: str, value: object, db: Bank) -> str:
        if not isinstance(value, str):
            raise ToolError(f"{name} must be a string")
        text = self.fold(value)
        if self.choices and text not in self.choices:
            raise ToolError(f"{name} must be one of: {', '.join(self.choices)}")
        if not (text or self.may_be_empty):
            raise ToolError(f"{name} must not be empty")
        if self.table:
            db.row(self.table, text)
        return text

    def _number(self, name: str, value: object) -> float:
        try:
            number = float(str(value))  # by way of text, so that true is not 1
        except ValueError:
            raise ToolError(f"{name} must be a number") from None
        require(abs(number) < _LARGEST, f"{name} is out of range")
        require(number > 0 or not self.positive, f"{name} must be above 0")
        if self.type == "number":
            return number
        require(number.is_integer(), f"{name} must be a whole number")
        return int(number)


TEXT = Parameter()
ANY_TEXT = TEXT(may_be_empty=True)
DATE = TEXT("MM/DD/YYYY")
FLAG = Parameter("boolean")
NUMBER = Parameter("number")
MONEY = NUMBER("In dollars")
AMOUNT = NUMBER("In dollars, above 0", positive=True)
WHOLE_AMOUNT = Parameter("integer", "In whole dollars, above 0", positive=True)
USER_ID = TEXT("The customer's id")
ACCOUNT = TEXT("The bank account's id", table="accounts")
DEBIT_CARD = TEXT("The debit card's id", table="debit_cards")
CREDIT_CARD = TEXT("The credit card account's id", table="credit_card_accounts")
ANY_CREDIT_CARD = CREDIT_CARD(table="")


def one_of(choices: str, meaning: str = "", **options: Any) -> Parameter:
    return TEXT(meaning, choices=tuple(choices.split()), **options)


@dataclass(frozen=True)
class Tool:
    name: str
    purpose: str
    body: Body
    """Gets the checked arguments, defaults included, as one object."""
    parameters: dict[str, Parameter]
    writes: bool

    def run(self, db: Bank, given: Json) -> object:
        return self.body(db, self.read(db, given))

    def read(self, db: Bank, given: Json) -> Json:
        self.reject_unknown(given)
        arguments = {}
        for name, parameter in self.parameters.items():
            if name not in given and parameter.default is _REQUIRED:
                raise ToolError(f"{self.name} needs the argument {name}")
            arguments[name] = parameter.read(name, given.get(name), db)
        return arguments

    def reject_unknown(self, given: Json) -> None:
        for name in given:
            if name not in self.parameters:
                known = ", ".join(self.parameters) or "nothing"
                raise ToolError(f"{self.name} has no parameter {name!r}; it takes {known}")

    def manual(self) -> str:
        lines = [self.purpose, "", "Parameters:" if self.parameters else "It has no parameters."]
        for name, parameter in self.parameters.items():
            need = "required" if parameter.default is _REQUIRED else "optional"
            line = f"- {name} ({parameter.type}, {need})"
            if parameter.meaning:
                line += f": {parameter.meaning}"
            if parameter.choices:
                line += f". One of: {', '.join(parameter.choices)}"
            lines.append(line)
        return "\n".join(lines)

    def function(self) -> Callable[..., object]:
        """Return it as a `Domain` takes it. The SDK then checks the names, and we the values."""

        def function(db: Bank, /, **given: object) -> object:
            return self.run(db, given)

        parameters = [inspect.Parameter("db", inspect.Parameter.POSITIONAL_ONLY)]
        for name, each in self.parameters.items():
            hint = Annotated[Any, WithJsonSchema(each.schema)]
            kind = inspect.Parameter.KEYWORD_ONLY
            parameters.append(inspect.Parameter(name, kind, default=each.default, annotation=hint))
        function.__name__ = self.name
        function.__doc__ = self.purpose
        # `__wrapped__` makes the body's file part of the suite's version.
        vars(function).update(__signature__=inspect.Signature(parameters), __wrapped__=self.body)
        return function


class Toolbox(dict[str, Tool]):
    """Tools by name. `reads` and `writes` add a function, whose docstring is the purpose."""

    def reads(self, **parameters: Parameter) -> Callable[[B], B]:
        return self._adding(parameters, writes=False)

    def writes(self, **parameters: Parameter) -> Callable[[B], B]:
        return self._adding(parameters, writes=True)

    def _adding(self, parameters: dict[str, Parameter], writes: bool) -> Callable[[B], B]:
        def add(body: B) -> B:
            purpose = " ".join((body.__doc__ or "").split())
            self[body.__name__] = Tool(body.__name__, purpose, body, parameters, writes)
            return body

        return add


AGENT = Toolbox()
USER = Toolbox()
HIDDEN_AGENT = Toolbox()
HIDDEN_USER = Toolbox()
