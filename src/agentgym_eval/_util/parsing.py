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
        # orjson keeps the last of two equal keys. The colon of the other is then missing, which is quick to see.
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


def parse_yaml(text: str, where: object) -> Any:
    try:
        return _build(text)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = " ".join(filter(None, [error.context, error.problem]))
        source = "".join(text.split("\n")[line - 1 : line])
        hint = " (indent with spaces, not tabs)" if source.lstrip(" ").startswith("\t") else ""
        raise InputError(
            f"{where}:{line}: {problem}{hint}, in {clip(source.strip(' '), 60)!r}"
        ) from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{where}: {error}") from None


def _build(text: str) -> Any:
    """Straight from libyaml's events: `yaml.load` is several times slower, and deep nesting overflows its stack."""
    items: list[_Item] = []
    outer: list[
        tuple[list[_Item], Any, int]
    ] = []  # for each open collection: what it is in, its event, the count
    anchors: dict[
        str, tuple[Any, int]
    ] = {}  # a value, and how much it counts each time that it is repeated
    count = 0
    event: Any
    for event in yaml.parse(text, yaml.CSafeLoader):
        kind, before = type(event), count
        if kind is yaml.ScalarEvent:
            value, count = _scalar(event, text), count + 1 + len(event.value) // 200
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            outer.append((items, event, count))
            items, count = [], count + 1
            if event.tag not in _COLLECTION_TAGS:
                raise _problem(event, "only a single value may have a !!tag")
            if len(outer) > MAX_DEPTH:
                raise ValueError(f"past the limit of {MAX_DEPTH} levels")
            anchors.pop(event.anchor, None)
            continue
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            value = _mapping(items) if kind is yaml.MappingEndEvent else [item for item, _ in items]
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
    return items[0][0] if items else None


def _scalar(event: Any, text: str) -> Any:
    word = event.value
    if not event.style and (cut := _ID_AS_COMMENT.match(text, event.end_mark.index)):
        problem = f"{cut[1]} would be dropped as a comment, so the text needs quotes (or a space after the #)"
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.end_mark)
    if (
        not event.style
        and (cut := _THOUSANDS.match(text, event.end_mark.index))
        and _is_one_amount(word, cut[0])
    ):
        problem = f"{word}{cut[0]} would be cut at the comma, so the text needs quotes (or a space after the comma)"
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.end_mark)
    if event.tag not in (None, "!"):
        try:
            return SafeConstructor().construct_document(
                yaml.ScalarNode(event.tag, word, event.start_mark)
            )
        except (AttributeError, LookupError, TypeError, ValueError):
            raise _problem(event, "a value does not fit the !!tag in front of it") from None
    if event.style:
        return word
    if number := _NUMBER.fullmatch(word):
        return int(word) if number[1] else float(word)
    return _WORDS.get(word, word)


def _is_one_amount(before: str, after: str) -> bool:
    """Inside [ ] and { } a comma ends a value, which is meant in [100,200] but not in [$1,250] or [1,000]."""
    if re.fullmatch(r"-?[1-9][0-9]{0,2}", before):
        return after.startswith(",0")
    return bool(re.search(r"[$€£¥₹ ]-?[0-9]{1,3}$", before))


def _mapping(items: list[_Item]) -> dict[Any, Any]:
    own: dict[Any, Any] = {}
    merged: dict[Any, Any] = {}
    seen = set()
    for (key, at), (value, written) in zip(items[::2], items[1::2], strict=True):
        if isinstance(key, list | dict):
            raise _problem(
                at,
                "a key cannot be a list or a mapping (text that starts with { or [ needs quotes)",
            )
        if (name := str(key)) in seen or key in own:
            raise _problem(at, f"{name!r} is given twice")
        if value is None and getattr(written, "value", None) == "":
            raise _problem(
                at,
                f"{name!r} has no value (text that starts with # needs quotes; write null for none)",
            )
        seen.add(name)
        if key != "<<" or getattr(at, "style", None):
            own[key] = value
            continue
        for other in reversed(value if isinstance(value, list) else [value]):
            if not isinstance(other, dict):
                raise _problem(at, "<< takes a mapping, or a list of them")
            merged |= other
    return merged | own if merged else own


def _problem(event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
