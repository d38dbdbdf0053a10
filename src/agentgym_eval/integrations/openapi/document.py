"""Read an OpenAPI document, follow its references, and turn its schemas into JSON Schema."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ..._util.files import read_text
from ..._util.neighbours import watch
from ..._util.parsing import parse_json, parse_yaml
from ...errors import InputError
from ...message import Json

MAX_BYTES = 20_000_000

_ONE_SCHEMA = {"items", "additionalProperties", "not", "if", "then", "else", "contains"}
_SCHEMA_LISTS = {"allOf", "anyOf", "oneOf", "prefixItems"}
_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
_COUNTS = {"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"}
_AS_THEY_ARE = {"type", "enum", "const", "default", "uniqueItems", "dependentRequired"}


class ApiDocument:
    """A document and the files that it refers to. Each `$ref` is made absolute as it is read."""

    def __init__(self, path: Path) -> None:
        self._files: dict[Path, Any] = {}
        self._bytes = 0
        self.root: Json = self._file(path.resolve())
        version = self.root.get("openapi") if isinstance(self.root, dict) else None
        if not re.match(r"3\.[01]\b", str(version)):
            raise InputError(f"{path} is not OpenAPI 3.0 or 3.1; convert it if it is Swagger 2")

    def follow(self, node: Any) -> Any:
        """Return what a node refers to, with any fields that stand beside the `$ref` on top."""
        seen = set()
        while isinstance(node, dict) and "$ref" in node:
            if node["$ref"] in seen:
                raise InputError(f"the $ref {node['$ref']} leads back to itself")
            seen.add(node["$ref"])
            target = self.target(node["$ref"])
            if not isinstance(target, dict):
                return target
            node = target | {name: value for name, value in node.items() if name != "$ref"}
        return node

    def target(self, reference: str) -> Any:
        if "://" in reference:
            raise InputError(f"the $ref {reference} is not fetched; save it beside the document")
        file, _, pointer = reference.rpartition("#")
        node = self._file(Path(file))
        try:
            if pointer and not pointer.startswith("/"):
                raise LookupError
            for escaped in unquote(pointer).split("/")[1:]:
                step = escaped.replace("~1", "/").replace("~0", "~")
                node = node[int(step)] if isinstance(node, list) else node[step]
        except (LookupError, TypeError, ValueError):
            raise InputError(f"the $ref {reference} leads nowhere") from None
        return node

    def _file(self, path: Path) -> Any:
        if path not in self._files:
            watch(path)
            if path.is_file():
                self._bytes += path.stat().st_size
            if self._bytes > MAX_BYTES:
                raise InputError(f"{path}: an OpenAPI document may have {MAX_BYTES:,} bytes in all")
            if path.suffix.lower() == ".json":
                data = parse_json(read_text(path), path)
            else:  # the document is often another team's, and cannot be tidied for us
                data = parse_yaml(read_text(path), path, wary=False)
            self._files[path] = _anchored(data, path)
        return self._files[path]


def _anchored(node: Any, path: Path) -> Any:
    """Copy data with text for every key, and with each `$ref` as `absolute path#pointer`."""
    if isinstance(node, list):
        return [_anchored(item, path) for item in node]
    if not isinstance(node, dict):
        return node
    copy = {str(name): _anchored(value, path) for name, value in node.items()}
    reference = copy.get("$ref")
    if isinstance(reference, str) and "://" not in reference:
        file, _, pointer = reference.partition("#")
        if "\0" in unquote(file):
            raise InputError(f"{path}: the $ref {reference!r} cannot name a file")
        target = (path.parent / unquote(file)).resolve() if file else path
        copy["$ref"] = f"{target}#{pointer}"
    return copy


class Schemas:
    """Converts the schemas of one tool, keeping only what says which requests are valid.

    What they refer to is listed once under `$defs`, since it may be recursive.
    """

    def __init__(self, document: ApiDocument) -> None:
        self._document = document
        self._names: dict[str, str] = {}
        self._waiting: list[str] = []

    def definitions(self) -> Json:
        """Return the `$defs` that the schemas converted so far need."""
        found = {}
        while self._waiting:
            reference = self._waiting.pop()
            self._document.follow({"$ref": reference})  # refuses a loop of nothing but references
            found[self._names[reference]] = self.convert(self._document.target(reference))
        return found

    def convert(self, schema: Any) -> Any:
        if isinstance(schema, bool):
            return schema
        result: Json = {}
        for name, value in schema.items():
            if name == "$ref":
                result[name] = f"#/$defs/{self._name_for(value)}"
            elif name in _ONE_SCHEMA:
                result[name] = self.convert(value)
            elif name in _SCHEMA_LISTS:
                result[name] = [self.convert(each) for each in value]
            elif name in _BOUNDS or name in _COUNTS:
                result[name] = _number(value)
            elif name in ("description", "format") and value:
                result[name] = str(value)
            elif name in _AS_THEY_ARE or (name == "pattern" and _compiles(value)):
                result[name] = value
        self._add_fields(schema, result)
        if "patternProperties" in schema:  # which was dropped, so its fields must stay allowed
            result.pop("additionalProperties", None)
        # Choices often overlap, and the server tells them apart by a discriminator.
        if "oneOf" in result and "anyOf" not in result:
            result["anyOf"] = result.pop("oneOf")
        return _from_version_30(result, nullable=schema.get("nullable") is True)

    def _add_fields(self, schema: Json, result: Json) -> None:
        """Fields that only the server sets are left out."""
        fields = schema.get("properties") or {}
        read_only = {name for name, field in fields.items() if self._is_read_only(field)}
        if fields:
            result["properties"] = {
                name: self.convert(field) for name, field in fields.items() if name not in read_only
            }
        if isinstance(schema.get("required"), list):
            names = dict.fromkeys(map(str, schema["required"]))
            result["required"] = [name for name in names if name not in read_only]

    def _is_read_only(self, field: Any) -> bool:
        field = self._document.follow(field)
        return isinstance(field, dict) and field.get("readOnly") is True

    def _name_for(self, reference: str) -> str:
        if reference not in self._names:
            name = re.sub(r"\W+", "_", reference.rpartition("/")[2], flags=re.ASCII)
            while name in self._names.values():
                name += "_"
            self._names[reference] = name
            self._waiting.append(reference)
        return self._names[reference]


def _from_version_30(schema: Json, nullable: bool) -> Json:
    """Rewrite the two things that OpenAPI 3.0 spells differently from JSON Schema."""
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(exclusive), bool):
            is_exclusive = schema.pop(exclusive)
            if is_exclusive and bound in schema:
                schema[exclusive] = schema.pop(bound)
    if nullable:
        return {"anyOf": [schema, {"type": "null"}]}
    return schema


def _number(value: Any) -> Any:
    """Our YAML reader leaves `1e6` and very long numbers as text."""
    return float(value) if isinstance(value, str) else value


def _compiles(pattern: Any) -> bool:
    """A pattern that Python cannot read is left for the server to check."""
    try:
        re.compile(pattern)
    except (re.error, TypeError, OverflowError, RecursionError):
        return False
    return True
