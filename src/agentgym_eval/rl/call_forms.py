"""The forms in which model families write a tool call, and a reader for each.

A reader follows a call to its own end, rather than to the first closing tag, so that a tag inside
an argument is text. It returns the calls and where they end, or raises one of `UNREADABLE`.
"""

import ast
import json
import re
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import orjson

from .._util.syntax import parse_python
from ..message import Call, Json

_TOO_DEEP = (MemoryError, RecursionError)
UNREADABLE = (AttributeError, LookupError, SyntaxError, TypeError, ValueError, *_TOO_DEEP)

Schemas = dict[str, Json]
Read = tuple[list[Call], int]


def _expect(pattern: str, text: str, at: int) -> re.Match[str]:
    found = re.compile(pattern, re.DOTALL).match(text, at)
    if not found:
        raise ValueError(f"expected {pattern}")
    return found


def _json(text: str, at: int) -> tuple[Any, int]:
    start = _expect(r"\s*", text, at).end()
    _, end = json.JSONDecoder().raw_decode(text, start)
    return orjson.loads(text[start:end]), end  # orjson refuses what cannot be stored, such as NaN


def _json_arguments(name: str, text: str, at: int, schemas: Schemas) -> Read:
    arguments, end = _json(text, at)
    return [Call.of(name, arguments)], end


def _json_calls(name: str, text: str, at: int, schemas: Schemas) -> Read:
    """Objects that hold a name and arguments: one, a list, or several in a row."""
    calls = []
    while True:
        entries, end = _json(text, at)
        if not (isinstance(entries, list) and entries):
            entries = [entries]
        for entry in entries:
            calls.append(
                Call.of(entry["name"], entry.get("arguments", entry.get("parameters", "")))
            )
        at = _expect(r"[\s;,]*", text, end).end()
        if not text.startswith("{", at):
            return calls, at


def _python_calls(name: str, text: str, at: int, schemas: Schemas) -> Read:
    """A list of calls in Python's syntax. It is parsed, and never run."""
    end = text.rindex("]") + 1
    with warnings.catch_warnings(action="ignore"):
        tree = parse_python(text[at:end].strip(), mode="eval")
    calls = []
    for call in tree.body.elts:
        arguments = {word.arg: ast.literal_eval(word.value) for word in call.keywords}
        if call.args or None in arguments:
            raise ValueError("an argument has no name")
        calls.append(Call.of(call.func.id, arguments))
    return calls, end


_GEMMA_PIECE = re.compile(
    r'<\|"\|>(?P<string>.*?)<\|"\|>|(?<=[{,])\s*+(?P<key>[^<{}\[\],:"]++):|None', re.DOTALL
)


def _gemma_arguments(name: str, text: str, at: int, schemas: Schemas) -> Read:
    """JSON with bare keys, and a token in place of each quotation mark."""

    def as_json(piece: re.Match[str]) -> str:
        if piece["string"] is not None:
            return json.dumps(piece["string"])
        return json.dumps(piece["key"]) + ":" if piece["key"] else "null"

    body = _expect(r'(?:<\|"\|>.*?<\|"\|>|[^<])*+', text, at)
    return [Call.of(name, orjson.loads(_GEMMA_PIECE.sub(as_json, body[0])))], body.end()


def _tagged_arguments(
    opening: str, closing: str, last: str, name: str, text: str, at: int, schemas: Schemas
) -> Read:
    """Unquoted values between tags. A closing tag counts only before a next value or `last`."""
    schema = schemas.get(name, {})
    next_key = re.compile(rf"\s*{opening}")
    value_end = re.compile(rf"{closing}(?=\s*(?:{opening}|{last}|\Z))")
    # Qwen at times leaves its last value open.
    open_end = re.compile(r"\n?(?=</function>\s*(?:</tool_call>|\Z))")
    arguments = {}
    while key := next_key.match(text, at):
        end = value_end.search(text, key.end()) or open_end.search(text, key.end())
        if not end or key["key"] in arguments:
            raise ValueError("a value is cut short or given twice")
        value = text[key.end() : end.start()]
        for inner in re.finditer(opening, value):
            if inner["key"] in schema.get("properties", {}):
                raise ValueError("either a closing tag is missing, or this tag is text")
        is_string = key.groupdict().get("string")
        if is_string == "true":
            arguments[key["key"]] = value
        elif is_string == "false":
            arguments[key["key"]] = orjson.loads(value)
        else:
            arguments[key["key"]] = _typed(value, key["key"], schema)
        at = end.end()
    return [Call.of(name, arguments)], at


def _typed(text: str, key: str, schema: Json) -> Any:
    """Convert an unquoted value. Only the tool's schema tells "7" from 7."""
    from referencing.exceptions import Unresolvable

    from .._util.schemas import validator  # slow to load

    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        try:
            with warnings.catch_warnings(action="ignore"):
                # Some templates write values as Python does: True, None, ['a'].
                value = orjson.loads(
                    orjson.dumps(ast.literal_eval(parse_python(text.strip(), "eval")))
                )
        except UNREADABLE:
            return text
    fits = validator(schema).evolve(schema=schema.get("properties", {}).get(key, {})).is_valid
    try:
        if not fits(value):
            return text
        if value is None or not fits(text):
            return value
        takes_anything = fits([]) and fits(0)
    except Unresolvable:
        return text
    return value if takes_anything else text


class Form(NamedTuple):
    """One way to write a call: patterns for its start, name and end, and a reader for the rest."""

    opening: str
    head: str
    read: Callable[[str, str, int, Schemas], Read]
    closing: str


_NAME = r"\s*(?P<name>[\w.-]+)"
_QWEN_END = r"</function>\s*(?:</tool_call>|(?=<tool_call>|<function=|<\|)|\Z)"
_qwen_arguments = partial(
    _tagged_arguments, r"<parameter=(?P<key>[^<>\n]+)>\n?", r"\n?</parameter>", _QWEN_END
)
_glm_arguments = partial(
    _tagged_arguments,
    r"<arg_key>(?P<key>[^<>\n]+)</arg_key>\s*<arg_value>",
    "</arg_value>",
    "</tool_call>",
)
_DSML = "\uff5cDSML\uff5c ?"  # DeepSeek's tokens have full-width bars
_dsml_arguments = partial(
    _tagged_arguments,
    rf'<{_DSML}parameter name="(?P<key>[^"]+)" string="(?P<string>true|false)">',
    rf"</{_DSML}parameter>",
    rf"</{_DSML}invoke>",
)
_BEGIN, _SEP, _END = (f"<\uff5ctool▁{word}\uff5c>" for word in ("call▁begin", "sep", "call▁end"))

FORMS = (
    # Qwen, in JSON and in XML
    Form("<tool_call>", "", _json_calls, "</tool_call>"),
    Form("<tool_call>", rf"\s*<function={_NAME}>", _qwen_arguments, f"{_QWEN_END}|</tool_call>"),
    Form("<function=", f"{_NAME}>", _qwen_arguments, _QWEN_END),
    # GLM
    Form("<tool_call>", _NAME, _glm_arguments, "</tool_call>"),
    # Llama
    Form(r"<\|python_tag\|>", "", _json_calls, r"<\|eom_id\|>"),
    Form("<function=", f"{_NAME}>", _json_arguments, "</function>"),
    # Mistral
    Form(r"\[TOOL_CALLS\]", "", _json_calls, "</s>"),
    Form(r"\[TOOL_CALLS\]", rf"{_NAME}(?:\[CALL_ID\]\w*)?\[ARGS\]", _json_arguments, "</s>"),
    # Kimi
    Form(
        r"<\|tool_call_begin\|>",
        rf"\s*(?:functions\.)?{_NAME}(?::\d+)?\s*<\|tool_call_argument_begin\|>",
        _json_arguments,
        r"<\|tool_call_end\|>",
    ),
    # DeepSeek V3 and R1, V3.1, and later ones
    Form(_BEGIN, rf"function{_SEP}{_NAME}\s*```(?:json)?", _json_arguments, rf"```\s*(?:{_END})?"),
    Form(_BEGIN, f"{_NAME}{_SEP}", _json_arguments, _END),
    Form(f"<{_DSML}invoke", f' name="{_NAME}">', _dsml_arguments, f"</{_DSML}invoke>"),
    # Gemma
    Form(r"<\|tool_call>", f"call:{_NAME}", _gemma_arguments, r"<tool_call\|>"),
    # gpt-oss, which names the recipient before or after the channel
    Form(
        r"<\|channel\|>\w+ to=|\bto=(?=functions\.|[\w.-]+\s*<\|)",
        rf"(?:functions\.)?{_NAME}[^{{]{{0,80}}?<\|message\|>",
        _json_arguments,
        r"<\|call\|>",
    ),
)

BARE = Form("", r"\s*+(?:```(?:json)?)?", _json_calls, r"```\s*\Z")
"""JSON with no tag, as Llama writes it."""

PYTHON = Form("", "", _python_calls, r"\Z")
"""`[f(x=1), g()]`, as Llama 3.2 and 4 may write it."""
