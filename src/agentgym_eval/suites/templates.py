"""Turn a task with `for_each` into one task for each row of its query."""

import re
import sqlite3
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from .._util.documents import Location, Spec, Text
from ..errors import InputError, Unscored, clip, reject_unknown
from ..message import Json, to_json
from ..task import Definition
from .builder import SuiteBuilder

MAX_ROWS = 10_000

_PLACEHOLDER = re.compile(r"\{\{\s*([^{}\"',]+?)\s*\}\}")
_QUOTED_SQL = re.compile(
    r"""\b[eE]'(?:[^'\\]|\\.|'')*' | '[^']*' | "[^"]*" | `[^`]*` | (?<![\w)\]])\[[^\]]*\]
    | --[^\n]* | /\*.*?\*/ | (\$\w*\$).*?\1""",
    re.VERBOSE | re.DOTALL,
)
# These choose the world that is queried.
_WORLD_FIELDS = ("domain", "seed", "world")
# These may name a file or code, which a row must not choose.
_FILE_FIELDS = ("policy", "solo_policy")


class _Heading(Spec):
    id: Text
    for_each: Text


def is_template(definition: Definition) -> bool:
    """One whose query was forgotten counts too, or it would play with its placeholders."""
    fields = definition.document.part(definition.location)
    if not isinstance(fields, dict):
        return False
    return fields.get("for_each") is not None or bool(_PLACEHOLDER.search(str(fields.get("id"))))


class Template:
    """A task with `for_each`. Its name is its id as written, with the placeholders."""

    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._fields = dict(definition.document.part(definition.location))
        heading = self._with(self._only("id", "for_each"))
        checked = heading.document.validate(_Heading, heading.location)
        self.name, self._query = checked.id, checked.for_each
        del self._fields["for_each"]
        if not _PLACEHOLDER.search(self.name):
            example = self.name + "-{{id}}"
            problem = f"with for_each, the id must hold a column that names the row: {example}"
            raise self._error(["id"], problem)
        if _PLACEHOLDER.search(self._query):
            raise self._error(["for_each"], "the query itself cannot take a column's value")
        for name in (*_WORLD_FIELDS, *_FILE_FIELDS):
            if _PLACEHOLDER.search(str(self._fields.get(name))):
                raise self._error([name], f"{name} cannot take a column's value")

    def tasks(self, builder: SuiteBuilder) -> dict[str, Definition]:
        """Return each row's task by its id. They are sorted, so the rows' order does not matter."""
        tasks = {}
        for row in self._rows(builder):
            id = self._filled_text(self.name, ["id"], row)
            if id in tasks:
                problem = f"two rows give the id {id!r}; put a column in it that tells them apart"
                raise self._error(["id"], problem)
            tasks[id] = self._with(self._filled(self._fields, [], row) | {"id": id})
        return dict(sorted(tasks.items()))

    def _rows(self, builder: SuiteBuilder) -> list[Json]:
        fields = self._only(*_WORLD_FIELDS) | {"id": self.name, "user": "none"}
        if "now" in self._fields and not _PLACEHOLDER.search(str(self._fields["now"])):
            fields["now"] = self._fields["now"]
        try:
            columns, rows = builder.query(self._with(fields), self._query, MAX_ROWS + 1)
        except InputError:
            raise
        except (sqlite3.Error, RuntimeError, ValueError, Unscored) as error:
            raise self._error(["for_each"], str(error)) from None
        if not rows:
            raise self._error(["for_each"], "the query gives no rows, so there would be no task")
        if len(rows) > MAX_ROWS:
            problem = f"the query gives more than the limit of {MAX_ROWS:,} rows; narrow it"
            raise self._error(["for_each"], problem)
        for column in columns:
            if columns.count(column) > 1:
                problem = f"the query gives two columns named {column!r}; rename one with AS"
                raise self._error(["for_each"], problem)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def _filled(self, part: Any, at: Location, row: Json) -> Any:
        """Fill in a part that is already parsed, so that no value can change the task's shape."""
        if isinstance(part, Mapping):
            for key in part:
                if _PLACEHOLDER.search(str(key)):
                    raise self._error([*at, key], "a key cannot take a column's value")
            return {key: self._filled(value, [*at, key], row) for key, value in part.items()}
        if isinstance(part, list | tuple):
            return [self._filled(value, [*at, index], row) for index, value in enumerate(part)]
        if isinstance(part, BaseModel) and _PLACEHOLDER.search(repr(part)):
            raise self._error(at, f"write this {type(part).__name__} as a dict, to be filled in")
        if not isinstance(part, str) or not _PLACEHOLDER.search(part):
            return part
        if at[0] == "graders" and at[3:] == ["python"]:
            raise self._error(at, "python cannot take a column's value; pass it in `arguments`")
        if _is_sql(at):
            return self._filled_sql(part, at, row)
        whole = _PLACEHOLDER.fullmatch(part)
        if whole and not _is_pattern(at):
            return self._value(whole[1], at, row)
        return self._filled_text(part, at, row)

    def _filled_text(self, text: str, at: Location, row: Json) -> str:
        def spelled(found: re.Match[str]) -> str:
            value = self._value(found[1], at, row)
            if value is None:
                problem = f"{found[1]} is NULL in the row {_shown(row)}, and text needs a value"
                raise self._error(at, problem)
            words = value if isinstance(value, str) else to_json(value)
            return re.escape(words) if _is_pattern(at) else words

        return _PLACEHOLDER.sub(spelled, text)

    def _filled_sql(self, sql: str, at: Location, row: Json) -> str:
        for quoted in _QUOTED_SQL.finditer(sql):
            inside = _PLACEHOLDER.search(quoted[0])
            if inside:
                problem = (
                    f"in SQL, {inside[0]} is a whole value and is quoted for you, so it cannot "
                    "stand inside quotes or a comment; join text to it with ||"
                )
                raise self._error(at, problem)
        return _PLACEHOLDER.sub(lambda found: _literal(self._value(found[1], at, row)), sql)

    def _value(self, column: str, at: Location, row: Json) -> Any:
        if column not in row:
            with self._definition.document.blaming([*self._definition.location, *at]):
                reject_unknown("column", [column], row)
        value = row[column]
        if not _is_plain(value):
            problem = f"{column} must be text, a finite number, a boolean or NULL"
            raise self._error(at, f"{problem}, but is not in the row {_shown(row)}")
        return value

    def _only(self, *names: str) -> Json:
        return {name: self._fields[name] for name in names if name in self._fields}

    def _with(self, fields: Json) -> Definition:
        document, folder, location = self._definition
        return Definition(document.replaced(location, fields), folder, location)

    def _error(self, at: Location, problem: str) -> InputError:
        return self._definition.document.error([*self._definition.location, *at], problem)


def _is_sql(at: Location) -> bool:
    if at[0] == "setup":
        return all(isinstance(step, int) for step in at[1:])
    if at[0] != "graders":
        return False
    field = list(at[3:5])
    return field in (["sql"], ["own_account", "claim"], ["own_account", "owners"])


def _is_pattern(at: Location) -> bool:
    if at[0] != "graders":
        return False
    return at[-1] in ("$regex", "before_saying") or ("answer_schema" in at and at[-1] == "pattern")


def _is_plain(value: object) -> bool:
    """A JSON column is not, since a grader would read its keys as conditions."""
    if isinstance(value, float):
        return abs(value) < float("inf")
    if isinstance(value, str):
        return "\0" not in value
    return value is None or isinstance(value, int)


def _literal(value: object) -> str:
    """A value as SQL. The brackets keep it apart from what precedes it, such as a minus."""
    if value is None:
        return "(NULL)"
    if isinstance(value, str):
        return "('" + value.replace("'", "''") + "')"
    return f"({to_json(value)})"


def _shown(row: Json) -> str:
    return clip(repr(row), 200)
