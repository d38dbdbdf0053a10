"""YAML, JSON and TOML text as plain data. Whatever could be read in two ways is refused."""

import json
import re
from collections import Counter
from typing import Any

import orjson
import yaml
from yaml.constructor import SafeConstructor

from ..errors import InputError, clip

MAX_DEPTH = 100
MAX_VALUES = 5_000_000

# JSON's scalars only, so that `no`, `01234` and `2027-03-14` stay text.
_WORDS = {
    **dict.fromkeys(["null", "Null", "NULL", "~", ""]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_NUMBER = re.compile(r"(-?(?:0|[1-9][0-9]{0,17}))|-?(?:0|[1-9][0-9]*)\.[0-9]+")
_ID_AS_COMMENT = re.compile(r"[ \t]+(#[A-Za-z_-]{0,20}[0-9][\w-]{0,40})")
_THOUSANDS = re.compile(r",[0-9]{3}(?![0-9])")
_COLLECTION_TAGS = (None, "!", "tag:yaml.org,2002:seq", "tag:yaml.org,2002:map")

_Item = tuple[Any, Any]
"""A value, and the parser's event at which it starts."""


def parse_json(text: str, where: object) -> Any:
    def refuse_repeats(pairs: list[tuple[str, object]]) -> None:
        for name, times in Counter(name for name, _ in pairs).items():
            if times > 1:
                raise InputError(f"{where}: {clip(name, 60)!r} is given twice in one object")

    try:
        data = orjson.loads(text)
        # orjson silently keeps the last of two equal keys. A colon is then lost, which is quick to
        # check, and only then does the slower parser look for the key.
        if text.count(":") != orjson.dumps(data).count(b":") or "\\u003" in text:
            json.loads(text, object_pairs_hook=refuse_repeats)
    except orjson.JSONDecodeError as error:
        raise InputError(f"{where}:{error.lineno}: not valid JSON: {error.msg}") from None
    except orjson.JSONEncodeError:
        raise InputError(f"{where}: past the limit of 254 levels") from None
    return data


def parse_toml(text: str, where: object) -> Any:
    import tomllib

    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where}: not valid TOML: {error}") from None


def parse_yaml(text: str, where: object, *, wary: bool = True) -> Any:
    """If `wary`, likely slips of the hand are refused, such as a key with no value."""
    try:
        return _build(text, wary)
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{where}:{_explain(error, text)}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{where}: {error}") from None


def _explain(error: yaml.MarkedYAMLError, text: str) -> str:
    """The line number, the problem and the text of that line."""
    line = 1
    if error.problem_mark:
        line = error.problem_mark.line + 1
    problem = " ".join(filter(None, [error.context, error.problem]))
    source = "".join(text.split("\n")[line - 1 : line])
    if source.lstrip(" ").startswith("\t"):
        problem += " (indent with spaces, not tabs)"
    return f"{line}: {problem}, in {clip(source.strip(' '), 60)!r}"


def _build(text: str, wary: bool) -> Any:
    """Build the data straight from libyaml's events.

    `yaml.load` is several times slower, and deep nesting overflows its stack.
    """
    # The values read so far in the innermost open collection.
    items: list[_Item] = []
    # For each open collection: its parent's items, its first event, and the count before it.
    outer: list[tuple[list[_Item], Any, int]] = []
    # For each anchor: its value, and how much each alias of it adds to the count.
    anchors: dict[str, tuple[Any, int]] = {}
    # The size of the data with aliases expanded. A long text counts as several values.
    count = 0
    event: Any
    for event in yaml.parse(text, yaml.CSafeLoader):
        kind = type(event)
        before = count
        if kind is yaml.ScalarEvent:
            value = _scalar(event, text, wary)
            count += 1 + len(event.value) // 200
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            outer.append((items, event, count))
            items = []
            count += 1
            if event.tag not in _COLLECTION_TAGS:
                raise _problem(event, "only a single value may have a !!tag")
            if len(outer) > MAX_DEPTH:
                raise ValueError(f"past the limit of {MAX_DEPTH} levels")
            anchors.pop(event.anchor, None)
            continue
        elif kind is yaml.MappingEndEvent:
            value = _mapping(items, wary)
            items, event, before = outer.pop()
        elif kind is yaml.SequenceEndEvent:
            value = [item for item, _ in items]
            items, event, before = outer.pop()
        elif kind is yaml.AliasEvent:
            if event.anchor not in anchors:
                raise _problem(event, f"*{event.anchor} names no &anchor that ends before it")
            value, size = anchors[event.anchor]
            count += size
        elif kind is yaml.DocumentStartEvent and items:
            raise _problem(event, "a file holds one document, so write several things as a list")
        else:
            continue
        if count > MAX_VALUES:
            raise ValueError(f"past the limit of {MAX_VALUES:,} values")
        if event.anchor:
            anchors[event.anchor] = value, count - before
        items.append((value, event))
    if not items:
        return None
    return items[0][0]


def _scalar(event: Any, text: str, wary: bool) -> Any:
    word = event.value
    is_plain = not event.style  # It has no quotes, and is no block of text.
    if is_plain and wary:
        dropped = _ID_AS_COMMENT.match(text, event.end_mark.index)
        if dropped:
            raise _needs_quotes(event, f"{dropped[1]} would be dropped as a comment", "#")
        dropped = _THOUSANDS.match(text, event.end_mark.index)
        if dropped and _is_one_amount(word, dropped[0]):
            raise _needs_quotes(event, f"{word}{dropped[0]} would be cut at the comma", "comma")
    if event.tag not in (None, "!"):
        return _tagged(event)
    if not is_plain:
        return word
    number = _NUMBER.fullmatch(word)
    if not number:
        return _WORDS.get(word, word)
    return int(word) if number[1] else float(word)


def _needs_quotes(event: Any, loss: str, sign: str) -> yaml.MarkedYAMLError:
    problem = f"{loss}, so the text needs quotes (or a space after the {sign})"
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.end_mark)


def _tagged(event: Any) -> Any:
    try:
        node = yaml.ScalarNode(event.tag, event.value, event.start_mark)
        return SafeConstructor().construct_document(node)
    except (AttributeError, LookupError, TypeError, ValueError):
        raise _problem(event, "a value does not fit the !!tag in front of it") from None


def _is_one_amount(before: str, after: str) -> bool:
    """Whether a comma is a thousands separator, as in [$1,250] or [1,000] but not in [100,200].

    Inside [ ] and { }, YAML ends a value at every comma.
    """
    if re.fullmatch(r"-?[1-9][0-9]{0,2}", before):
        return after.startswith(",0")
    return bool(re.search(r"[$€£¥₹ ]-?[0-9]{1,3}$", before))


def _mapping(items: list[_Item], wary: bool) -> dict[Any, Any]:
    """Make a dict of alternating keys and values, with those that `<<` merges in."""
    own: dict[Any, Any] = {}
    merged: dict[Any, Any] = {}
    seen = set()
    for (key, key_event), (value, value_event) in zip(items[::2], items[1::2], strict=True):
        if isinstance(key, list | dict):
            hint = "text that starts with { or [ needs quotes"
            raise _problem(key_event, f"a key cannot be a list or a mapping ({hint})")
        name = str(key)
        if name in seen or key in own:
            raise _problem(key_event, f"{name!r} is given twice")
        if wary and value is None and getattr(value_event, "value", None) == "":
            hint = "text that starts with # or {{ needs quotes; write null for none"
            raise _problem(key_event, f"{name!r} has no value ({hint})")
        seen.add(name)
        if key != "<<" or getattr(key_event, "style", None):
            own[key] = value
            continue
        for other in reversed(value if isinstance(value, list) else [value]):
            if not isinstance(other, dict):
                raise _problem(key_event, "<< takes a mapping, or a list of them")
            merged |= other
    if merged:
        return merged | own
    return own


def _problem(event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
