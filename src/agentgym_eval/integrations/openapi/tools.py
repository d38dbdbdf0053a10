"""Make a tool of each operation in an OpenAPI document."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ..._util.files import fingerprint
from ...domain import Domain
from ...domain.remote import RemoteTool, add_tools, check_variable, chosen, tool_name
from ...domain.tool import ToolOptions
from ...errors import InputError, describe, reject_unknown
from ...message import Json
from .document import ApiDocument, Schemas
from .request import FORM, MULTIPART, SEPARATORS, Credential, Operation, Parameter

_READING = ("get", "head", "options")
_METHODS = (*_READING, "post", "put", "patch", "delete")
_OUR_HEADERS = (
    "accept",
    "authorization",
    "content-length",
    "content-type",
    "cookie",
    "host",
    "transfer-encoding",
)
_MORE_THAN_FIELDS = {"allOf", "anyOf", "oneOf", "additionalProperties", "patternProperties"}

Key = str | Mapping[str, str] | None


class _Entry(NamedTuple):
    name: str
    method: str
    path: str
    fields: Json


def add_openapi_tools(
    domain: Domain,
    document: str | Path,
    *,
    url: str,
    key: str | Mapping[str, str] | None = None,
    only: Collection[str] | None = None,
    options: Mapping[str, ToolOptions] | None = None,
) -> None:
    """Add the operations of an OpenAPI 3.0 or 3.1 document to a domain, as recorded tools.

    Args:
        document: A JSON or YAML file. A relative path starts at the domain's file.
        url: What goes in front of each path. The document's `servers` are not used, as they are
            usually production.
        key: The name of the environment variable that holds the key, or one such name for each of
            the document's security schemes.
        only: The names of the tools to add. By default, all are added.
        options: For a tool's name, options as `domain.tool` takes them.
    """
    if not re.fullmatch(r"https?://[^?#@\s]+", url):
        raise InputError("url must be like https://host/v1, with no query or password; use key=")
    for variable in [key] if isinstance(key, str) else (key or {}).values():
        check_variable(variable)
    path = domain.folder / document
    api = ApiDocument(path)
    with _blaming(f"{path}: paths"):
        entries = _named_apart(list(_entries(api)))
    wanted = chosen([entry.name for entry in entries], only, path)
    tools = []
    for entry in entries:
        if entry.name in wanted:
            with _blaming(f"{path}: {entry.name} ({entry.method.upper()} {entry.path})"):
                tools.append(_tool(api, entry, url, key))
    add_tools(domain, tools, options or {})


@contextmanager
def _blaming(where: str) -> Iterator[None]:
    """Name the part of the document at fault. Few real ones would pass a check of the whole."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{where} is not valid OpenAPI ({describe(error)})") from error


def _entries(api: ApiDocument) -> Iterator[_Entry]:
    for path, item in api.root.get("paths", {}).items():
        if path.startswith("x-"):
            continue
        if not path.startswith("/"):  # it would become part of the host's name
            raise InputError(f"{path!r} must start with /")
        item = api.follow(item)
        for method, fields in item.items():
            if method in _METHODS:
                name = fields.get("operationId") or _route(method, path)
                parameters = [*item.get("parameters", ()), *fields.get("parameters", ())]
                yield _Entry(
                    tool_name(str(name)), method, path, fields | {"parameters": parameters}
                )


def _route(method: str, path: str) -> str:
    return "_".join([method, *re.findall(r"\w+", path)])


def _named_apart(entries: list[_Entry]) -> list[_Entry]:
    """Rename all operations that share a name, so that none wins by its place in the document."""
    uses = Counter(entry.name for entry in entries)
    names = []
    for entry in entries:
        route = _route(entry.method, entry.path)
        if uses[entry.name] > 1 and entry.fields.get("operationId"):
            names.append(tool_name(f"{entry.name}_{route}"))
        else:
            names.append(entry.name)
    uses = Counter(names)
    renamed = []
    for entry, name in zip(entries, names, strict=True):
        if uses[name] > 1:  # as for /orders/id and /orders/{id}
            name = tool_name(f"{name}_{fingerprint(entry.method, entry.path)[:6]}")
        renamed.append(entry._replace(name=name))
    return renamed


def _tool(api: ApiDocument, entry: _Entry, url: str, key: Key) -> RemoteTool:
    operation = Operation(entry.method.upper(), url, entry.path, _credentials(api, entry, key))
    arguments = _Arguments(api, operation)
    arguments.add_parameters(entry.fields["parameters"])
    if "requestBody" in entry.fields:
        arguments.add_body(api.follow(entry.fields["requestBody"]))
    texts = [str(entry.fields.get(name) or "").strip() for name in ("summary", "description")]
    description = "\n\n".join(dict.fromkeys(filter(None, texts)))
    return RemoteTool(
        entry.name,
        description or f"{operation.method} {entry.path}",
        arguments.schema(),
        writes=entry.method not in _READING,
        send=operation.send,
    )


class _Arguments:
    """Collects a tool's schema, and tells the operation where each argument goes."""

    def __init__(self, api: ApiDocument, operation: Operation) -> None:
        self._api = api
        self._operation = operation
        self._schemas = Schemas(api)
        self._properties: Json = {}
        self._required: list[str] = []

    def schema(self) -> Json:
        schema = {
            "type": "object",
            "properties": self._properties,
            "required": self._required,
            "additionalProperties": False,
        }
        definitions = self._schemas.definitions()
        if definitions:
            schema["$defs"] = definitions
        return schema

    def add_parameters(self, listed: list[Json]) -> None:
        # An operation's own parameter comes later, and so replaces that of its path.
        found = {(each["in"], str(each["name"])): each for each in map(self._api.follow, listed)}
        in_path = re.findall(r"\{(.+?)\}", self._operation.path)
        for name in in_path:
            found.setdefault(("path", name), {"schema": {"type": "string"}})
        ours = {("header", name) for name in _OUR_HEADERS}
        ours |= {(each.place, each.name.lower()) for each in self._operation.credentials}
        for (place, name), fields in found.items():
            reject_unknown("place", [place], ("path", "query", "header", "cookie"), name)
            if (place, name.lower()) not in ours:
                self._add_parameter(place, name, fields)

    def _add_parameter(self, place: str, name: str, fields: Json) -> None:
        style = fields.get("style", "form" if place in ("query", "cookie") else "simple")
        reject_unknown("style", [style], [*SEPARATORS, "deepObject"], name)
        parameter = Parameter(name, place, style, fields.get("explode", style == "form"))
        schema = fields.get("schema", {})
        for media_type, content in fields.get("content", {}).items():
            schema = content.get("schema", {})
            parameter = Parameter(name, place, "json" if "json" in media_type else "simple", False)
        schema = self._schemas.convert(self._api.follow(schema))
        if fields.get("description") and isinstance(schema, dict):
            schema["description"] = str(fields["description"])
        self._add(parameter, schema, place == "path" or fields.get("required") is True)

    def add_body(self, body: Json) -> None:
        """The fields of a plain object become arguments, so that graders can name them."""
        content = body["content"]
        if not content:
            return
        media_type = min(content, key=lambda each: ("json" not in each, each != FORM))
        schema = self._api.follow(content[media_type].get("schema", {}))
        media_type = media_type.partition(";")[0]
        if "*" in media_type:
            media_type = "application/json"
        required = body.get("required") is True
        self._operation.media_type = media_type
        self._operation.needs_body = required
        if "json" not in media_type and media_type not in (FORM, MULTIPART):
            text = {"type": "string", "description": f"The request's body, as {media_type}."}
            self._add(Parameter("body", "body"), text, required)
        elif self._has_only_new_fields(schema):
            converted = self._schemas.convert(schema | {"nullable": False})
            for name, field in converted["properties"].items():
                is_required = required and name in converted.get("required", ())
                self._add(Parameter(name, "field"), field, is_required)
        else:
            self._add(Parameter("body", "body"), self._schemas.convert(schema), required)

    def _has_only_new_fields(self, schema: Json | bool) -> bool:
        if isinstance(schema, bool) or not schema.get("properties"):
            return False
        if any(schema.get(name, False) is not False for name in _MORE_THAN_FIELDS):
            return False
        return not schema["properties"].keys() & self._properties.keys()

    def _add(self, parameter: Parameter, schema: object, required: bool) -> None:
        name = parameter.name
        while name in self._properties:
            name = f"{name}_{parameter.place}"
        self._operation.parameters[name] = parameter
        self._properties[name] = schema
        if required:
            self._required.append(name)


def _credentials(api: ApiDocument, entry: _Entry, key: Key) -> list[Credential]:
    """Meet the first of the operation's security requirements that the given keys can."""
    if not key:
        return []
    schemes = api.root.get("components", {}).get("securitySchemes", {})
    if not isinstance(key, str):
        reject_unknown("security scheme", key, schemes)
    elif not schemes:
        return [Credential("Authorization", "header", key, "Bearer")]
    unless_stated: list[Json] = [{name: []} for name in schemes]
    choices: Any = entry.fields.get("security", api.root.get("security", unless_stated))
    for choice in filter(None, choices):
        variables = {next(iter(choice)): key} if isinstance(key, str) else key
        if choice.keys() <= variables.keys():
            return [_credential(api.follow(schemes[name]), variables[name]) for name in choice]
    if choices and all(choices):  # an empty choice means that no key is needed
        needed = ", ".join(f"{name!r}: 'VARIABLE'" for name in choices[0])
        raise InputError(f"it needs key={{{needed}}}")
    return []


def _credential(scheme: Json, variable: str) -> Credential:
    if scheme["type"] == "apiKey":
        return Credential(scheme["name"], scheme["in"], variable)
    word = scheme["scheme"].capitalize() if scheme["type"] == "http" else "Bearer"
    return Credential("Authorization", "header", variable, word)
