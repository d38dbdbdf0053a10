"""JSON Schemas that users give us. Import this only when one is met, as jsonschema is slow to load."""

from functools import lru_cache
from typing import Any

import jsonschema
import orjson
from referencing import Registry

from ..message import Json


def validator(schema: Json) -> Any:
    """Raises `ValueError` if the schema itself is wrong."""
    return _validator(orjson.dumps(schema))


@lru_cache(1024)
def _validator(text: bytes) -> Any:
    schema = orjson.loads(text)
    kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    try:
        kind.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ValueError(f"not a valid JSON Schema: {error.message}") from None
    return kind(schema, registry=Registry())  # an empty registry fetches no $ref
