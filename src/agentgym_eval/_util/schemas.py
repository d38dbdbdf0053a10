"""Validators for users' JSON Schemas. Import this only when needed: jsonschema is slow to load."""

from collections.abc import Iterator
from datetime import datetime
from fractions import Fraction
from functools import cache, lru_cache
from math import isfinite
from typing import Any

import jsonschema
import orjson
from referencing import Registry

FORMATS = jsonschema.FormatChecker(["date", "email", "ipv4", "ipv6", "uuid"])
"""The formats that are checked. Any other would depend on which packages are installed."""


@FORMATS.checks("date-time", raises=ValueError)
def _is_date_and_time(value: object) -> bool:
    return not isinstance(value, str) or (":" in value and bool(datetime.fromisoformat(value)))


def validator(schema: dict[str, Any]) -> Any:
    """A cached validator for the schema. Raises `ValueError` if the schema itself is wrong."""
    return _validator(orjson.dumps(schema))


@lru_cache(1024)
def _validator(text: bytes) -> Any:
    schema = orjson.loads(text)
    kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    try:
        if kind is jsonschema.Draft202012Validator and isinstance(schema.get("$defs"), dict):
            # Checking is slow, and the tools of one API share most of their definitions.
            kind.check_schema(schema | {"$defs": {}})
            for definition in schema["$defs"].values():
                _check_definition(orjson.dumps(definition))
        else:
            kind.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ValueError(f"not a valid JSON Schema: {error.message}") from None
    if isinstance(schema, dict):
        schema.pop("$schema", None)  # or a $ref to the root would lead back to the plain kind
    return _with_decimals(kind)(schema, registry=Registry())  # an empty registry fetches no $ref


@cache
def _with_decimals(kind: Any) -> Any:
    return jsonschema.validators.extend(kind, {"multipleOf": _multiple_of})  # type: ignore[no-untyped-call]


def _multiple_of(validator: Any, step: float, value: Any, schema: object) -> Iterator[Exception]:
    """Divide the numbers as they are written, since in binary 19.99 is no multiple of 0.01."""
    if not validator.is_type(value, "number"):
        return
    is_number = isinstance(value, int) or isfinite(value)
    if not is_number or Fraction(str(value)) % Fraction(str(step)):
        yield jsonschema.ValidationError(f"{value!r} is not a multiple of {step}")


@lru_cache(4096)
def _check_definition(text: bytes) -> None:
    jsonschema.Draft202012Validator.check_schema(orjson.loads(text))
