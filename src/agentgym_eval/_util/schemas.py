"""Validators for users' JSON Schemas. Import this only when needed: jsonschema is slow to load."""

from functools import lru_cache
from typing import Any

import jsonschema
import orjson
from referencing import Registry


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
    return kind(schema, registry=Registry())  # an empty registry fetches no $ref


@lru_cache(4096)
def _check_definition(text: bytes) -> None:
    jsonschema.Draft202012Validator.check_schema(orjson.loads(text))
