"""Turn PostgreSQL's text for a value into JSON that a grader can compare, and back."""

import json
import math
import re
from decimal import Decimal
from typing import Any, NamedTuple

from psycopg.adapt import Transformer
from psycopg.postgres import types
from psycopg.pq import Format

_FIELD = re.compile(r'(?:"((?:[^"]+|"")*+)"|([^,]*)),')
_DOUBLED = re.compile(r'(["\\])\1')
_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d) ([\d:.]+)(\+00)?")
_JSON_TYPES = ("json", "jsonb")


def split_row(row: str) -> list[str | None]:
    """The fields in a row's text, such as `(1,"a b",)`, with None for NULL."""
    fields: list[str | None] = []
    for match in _FIELD.finditer(row[1:-1] + ","):
        if match[1] is None:
            fields.append(match[2] or None)
        else:
            fields.append(_DOUBLED.sub(r"\1", match[1]))
    return fields


class Column(NamedTuple):
    name: str
    type: str
    """The name of its type, or of its elements' type, with domains resolved."""
    is_array: bool
    is_generated: bool

    def to_value(self, text: str | None) -> Any:
        if text is None:
            return None
        if not self.is_array:
            return _scalar(self.type, text)
        # A list could not show other bounds than the usual, nor where a JSON element begins.
        if text.startswith("[") or self.type in (*_JSON_TYPES, "box"):
            return text
        loader = Transformer().get_loader(types["text"].array_oid, Format.TEXT)
        return _elements(self.type, loader.load(text.encode()))

    def to_text(self, value: Any) -> str | None:
        if value is None:
            return None
        if self.type in _JSON_TYPES and not self.is_array:
            return value["json"] if _is_wrapper(value) else json.dumps(value)
        return _array_text(value) if isinstance(value, list) else str(value)


def _scalar(kind: str, text: str) -> Any:
    if kind in ("int2", "int4", "int8"):
        return int(text)
    if kind == "bool":
        return text == "t"
    if kind in ("numeric", "float4", "float8"):
        return _number(text)
    if kind in _JSON_TYPES:
        return _document(text)
    if kind in ("timestamp", "timestamptz"):
        match = _TIMESTAMP.fullmatch(text)
        if match:
            return f"{match[1]}T{match[2]}{'+00:00' if match[3] else ''}"
    return text


def _number(text: str) -> int | float | str:
    """A number, or its text if JSON cannot hold it exactly."""
    if re.fullmatch(r"-?[1-9]\d{0,17}|0", text):
        return int(text)
    number = float(text)
    if math.isfinite(number) and Decimal(repr(number)) == Decimal(text):
        return number
    return text


def _document(text: str) -> Any:
    """A JSON value. One that would be lost or taken for NULL is wrapped, as `{"json": "null"}`."""
    try:
        value = json.loads(text, parse_int=_exact_number, parse_float=_exact_number)
        json.dumps(value, ensure_ascii=False).encode()  # Half a surrogate pair cannot be stored.
    except ValueError:
        return {"json": text}
    if value is None or _is_wrapper(value):
        return {"json": text}
    return value


def _exact_number(text: str) -> int | float:
    number = _number(text)
    if isinstance(number, str):
        raise ValueError(text)
    return number


def _is_wrapper(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"json"}


def _elements(kind: str, item: Any) -> Any:
    if isinstance(item, list):
        return [_elements(kind, element) for element in item]
    return None if item is None else _scalar(kind, item)


def _array_text(item: Any) -> str:
    if item is None:
        return "NULL"
    if isinstance(item, list):
        return "{" + ",".join(map(_array_text, item)) + "}"
    return '"' + str(item).replace("\\", "\\\\").replace('"', '\\"') + '"'
