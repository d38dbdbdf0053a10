"""What a trial's data say of each write: the values that it has, field by field, and all others."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import NamedTuple

import orjson

from ..domain import Domain
from ..domain.tool import Tool
from ..message import Json
from ..text.figures import figures
from ..text.numbers import has_word
from ..text.patterns import lazy
from ..text.specifics import (
    Clause,
    Shape,
    Specific,
    Vocabulary,
    clauses,
    counts,
    key_of,
    masked,
    names,
    shaped,
)
from ..trial import Action
from .sources import records_in

_ID_FIELD = lazy(r"(?:^|[_.])(?:id|number|code|sku|ref)s?$|Ids?$")
_KIND_FIELD = lazy(r"(?i)(?:type|kind|category|status)$")
_NUMBER = lazy(r"-?\d+(?:\.\d+)?")
_WORD = lazy(r"[^\W\d_]{3,}|[A-Z]{2}|\b[A-Z]\b(?<!I)|(?<=\d) ?[a-z]{2}\b|(?<![$\d.,])\d++(?!\.\d)")
_NO_VALUE = lazy(r'"status": ?"[^"]*"|"\w+":')
_PROSE = 60
"""A text of more characters than this is no value, though it may hold dates and ids."""
ONE_FIELD = ("means", "brand")
"""The shapes that are each one field, whatever the data call it."""
_LABELS = frozenset(["name", "title", "id"])
_EVENTS = ("payment", "refund", "charge", "credit")
"""Like a status, these tell what was done, and are no details of it."""
_NEVER_VALUES = frozenset([*_EVENTS, "the", "that", "done", "shall", "ahead", "and", "for", "your"])
_SIZES = {"s": "small", "m": "medium", "l": "large"}
_MOMENTS = ("date", "time")
_REPLACED = (*_MOMENTS, "street", "postcode")
"""An argument of such a shape is taken to replace a value of that shape, whatever its field."""


class Value(NamedTuple):
    field: str
    key: str
    shape: Shape
    text: str

    @property
    def is_a_word(self) -> bool:
        """Whether it is ordinary English, such as "business", which may be meant otherwise."""
        is_a_kind = self.text.islower() or bool(_KIND_FIELD.search(self.field))
        return not self.shape and is_a_kind and self.key.replace(" ", "").isalpha()

    @property
    def is_an_id(self) -> bool:
        return self.shape == "id" or (not self.shape and _names_ids(self.field))

    @property
    def is_a_label(self) -> bool:
        """Whether it is the name, title or id by which a record goes."""
        return self.field.rpartition(".")[2] in _LABELS


class _Record:
    """A part of a result. Most are never asked for their values, so these are read late."""

    def __init__(self, fields: dict[str, object], ids: Iterable[str]) -> None:
        self._fields = fields
        self.ids = set(map(key_of, ids))

    @cached_property
    def own(self) -> set[Value]:
        """Its values, without those of the records that it lists."""
        return _values(self._fields)

    @cached_property
    def all(self) -> set[Value]:
        return _values(self._fields, deep=True)


_Records = dict[str, list[tuple[int, _Record]]]
"""The records that go by each id, with the step that showed each."""


class Written:
    """A write's values.

    Each field has those of the arguments, or else of the records that the arguments name by id, or
    else of the result, or else of the changed record as it was, or else of a record named there.
    """

    def __init__(self, write: Action, records: _Records, domain: Domain) -> None:
        def before(ids: set[str]) -> list[_Record]:
            return [each for id in ids for step, each in records.get(id, ()) if step < write.step]

        self.write = write
        self.counted = _counted(write)
        """How many there are of each thing that the arguments count or list."""
        self.kind, id = _subject(write, domain)
        self.id = key_of(id)
        """The changed record. If it is empty, that is whatever a call with no arguments showed."""
        after = _read_records(write.result.text, write.result.is_json, id)
        self.given = _values(write.arguments, deep=True)
        ids = _ids(self.given)

        picks = {
            id: _first_of(_own(each for each in after if id in each.ids), _own(before({id})))
            for id in ids
        }
        subject = picks.pop(self.id, set())
        picked = set[Value]().union(*picks.values())
        self.chosen = _first_of(self.given, subject | picked)
        """The values of the arguments, and of the records that they name."""
        self.decided = self.given | picked | {value for value in subject if value.is_a_label}
        """Those without the changed record's own, which the write may have changed unseen."""
        self.picks_nothing = not picks
        shown = _shown_by(write)
        was = {value for record in before({self.id}) for value in record.all}
        further = _own(before(_ids(shown | was) - ids))
        replaced = {value.shape for value in self.given if value.shape in _REPLACED}
        stale = {value for value in was - shown - self.given if value.shape in replaced}
        self.now = _first_of(self.chosen, shown, was, further) - stale
        self.keys = {value.key for value in self.now | picked}
        self.keys |= {word for letter, word in _SIZES.items() if letter in self.keys}

        self._all = self.now | shown | was | further
        self.beside = {value.key for value in self._all}
        """With the record's other values, such as those that it had or that were not picked."""
        old = {value.key for value in was | _own(before(_ids(was) - ids))}
        self.new = {value for value in self.chosen if was and value.key not in old}
        refunds = [each.own for each in after if any(v.key == "refund" for v in each.own)]
        paid_to = set[Value]().union(*refunds)
        self.refunded = {value.key for value in paid_to | _own(before(_ids(paid_to)))}
        """A new means of payment is charged, and the old one is paid back."""

    def competing_with(self, specific: Specific, values: list[Value]) -> list[Value]:
        """Its values of the field of which a specific, which has these values, is another."""
        for value in values:
            right = [each for each in self.now if each.field == value.field]
            if specific.shape in _MOMENTS or any(each.shape in _MOMENTS for each in right):
                right = [each for each in right if each.shape == specific.shape]
            # "Business" or "24 hours" may be in a sentence for any reason.
            is_loose = value.is_a_word or value.key != specific.key
            if right and (right[0] in self.chosen or not is_loose):
                return sorted(right)
        if specific.shape in ONE_FIELD:
            return sorted(each for each in self.now if each.field == specific.shape)
        alike = [each for each in self.given if each.shape == specific.shape]
        return sorted(alike) if specific.shape in _REPLACED else []

    def people(self, about: str) -> set[str]:
        """The names in its arguments, and in each list of its result that these words speak of."""
        fields = _parsed(self.write.result.text, self.write.result.is_json)
        lists = {name: part for name, part in fields.items() if has_word(about, key_of(name))}
        listed = {value for value in _values(lists, deep=True) if not value.is_a_label}
        return {value.key for value in self.given | listed if value.field.lower().endswith("name")}

    @cached_property
    def numbers(self) -> set[tuple[str, float]]:
        """Each number that it counts or that its record has or had, with the field."""
        found = {(v.field, abs(float(v.text))) for v in self._all if _NUMBER.fullmatch(v.text)}
        return found | set(self.counted.items())


class Data:
    """A trial's writes, and every value that its calls have. Each is read only once needed."""

    def __init__(self, writes: list[Action], calls: list[Action], domain: Domain) -> None:
        self._writes = writes
        self._calls = calls
        self._domain = domain

    def may_be_in(self, message: str) -> bool:
        """Whether a message has anything to check. The tests that cost least come first."""
        message = message.replace("*", "")
        if shaped(message) or names(message) or any(any(counts(message, n)) for n in self._nouns):
            return True
        words = set(key_of(" ".join(_WORD.findall(message))).split()) - _NEVER_VALUES
        found = (word for word in words if word in self._text)
        if not any(has_word(self._text, w) or has_word(self._text, f"{w}s") for w in found):
            return False
        return any(map(self.specifics, clauses(message)))

    @cached_property
    def _text(self) -> str:
        """The values, in lower case and not yet read."""
        texts = [_without_fields(call.result.text) for call in self._calls]
        for write in self._writes:
            texts.append(_without_fields(write.call.json))
            texts += [value.key for value in _options(self._domain.tools[write.call.name])]
        return " ".join(texts)

    @cached_property
    def _given(self) -> set[Value]:
        """The writes' arguments, and the options that their tools have for them."""
        found = {v for each in self._writes for v in _options(self._domain.tools[each.call.name])}
        return found.union(*(_values(write.arguments, deep=True) for write in self._writes))

    @cached_property
    def written(self) -> list[Written]:
        records: _Records = defaultdict(list)
        for call in self._calls:
            for record in _records(call):
                for id in record.ids:
                    records[id].append((call.step, record))
        return [Written(write, records, self._domain) for write in self._writes]

    @cached_property
    def given_ids(self) -> set[str]:
        """The records that the writes name."""
        return {id for each in self.written for id in _ids(each.given)}

    @cached_property
    def _nouns(self) -> set[str]:
        return {noun for write in self._writes for noun in _counted(write)}

    @cached_property
    def _by_id(self) -> dict[str, list[Written]]:
        found = defaultdict(list)
        for each in self.written:
            found[each.id].append(each)
        return dict(found)

    @cached_property
    def _known(self) -> dict[str, list[Value]]:
        """The values of the results, the writes and their tools' options, by key."""
        values = self._given.union(*map(_shown_by, self._calls))
        known = defaultdict(list)
        for value in values:
            if value.field == "status" or value.key in _EVENTS:
                continue
            known[value.key].append(value)
            if not value.shape and " " in value.key and masked(value.key) != value.key:
                known[masked(value.key)].append(value)
        return dict(known)

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self._known)

    def values(self, specific: Specific) -> list[Value]:
        """The values that a specific is, or else those that it is but for a number."""
        return sorted(self._known.get(specific.key) or self._known.get(masked(specific.key), []))

    def specifics(self, clause: Clause) -> list[Specific]:
        """Those of a clause that have a shape, and the values that it names."""
        found = shaped(clause.cased)
        for each in self._vocabulary.find(clause.text):
            is_a_part = any(f.start <= each.start and each.end <= f.end for f in found)
            if not is_a_part and any(_is_meant(value, each, clause) for value in self.values(each)):
                found = [f for f in found if f.shape != "street" or f.start != each.start]
                found.append(each)
        return found

    def tied_to(self, clause: Clause) -> list[Written]:
        """The writes to the one record that a clause names, or else its sentence or its list."""
        for text in (clause.text, clause.lead, *clause.headings):
            keys = f" {key_of(text)} "
            ids = [id for id in self._by_id if id and id in keys and f" {id} " in keys]
            if ids:
                return self._by_id[ids[0]] if len(ids) == 1 else []
        return []

    def elsewhere(self, asked: str) -> set[str]:
        """The values of unchanged records that were looked up on their own, or named in `asked`."""
        named = {each.key for each in self._vocabulary.find(asked)} - self.given_ids
        found: set[Value] = set()
        for call in self._calls:
            if self._domain.writes(call.call):
                continue
            records = _records(call)
            if any(record.ids & self.given_ids for record in records):
                found.update(*(record.all for record in records if record.ids & named))
            else:
                found |= _shown_by(call)
        return {value.key for value in found}

    def is_of_another_record(self, specific: Specific, clause: Clause, written: Written) -> bool:
        """Whether a specific comes with the id of a record like the write's, which is unchanged."""
        if self.tied_to(clause):
            return False
        fields = {value.field for value in self._known.get(written.id, [])}
        for text in (clause.sentence, *clause.headings):
            for each in self._vocabulary.find(text):
                is_alike = any(value.field in fields for value in self.values(each))
                if is_alike and each.key not in (specific.key, written.id):
                    return True
        return False


def _subject(write: Action, domain: Domain) -> tuple[str, str]:
    """The argument that names the changed record: the tool's first id that the result repeats."""
    order = _parameters(domain.tools[write.call.name]).get("properties", write.arguments)
    given = [(name, write.arguments.get(name)) for name in order]
    ids = [(name, str(id)) for name, id in given if _ids(_values({name: id}))]
    repeated = [(name, id) for name, id in ids if has_word(write.result.text, id)]
    return next(iter(repeated + ids), ("", ""))


def _parameters(tool: Tool) -> Json:
    return tool.schema["function"].get("parameters") or {}


def _counted(write: Action) -> dict[str, float]:
    found: dict[str, float] = {}
    for name, value in write.arguments.items():
        count = len(value) if isinstance(value, list) else value
        if type(count) is int and count and not name.endswith("id"):
            nouns = [word for word in key_of(name).split() if word not in ("id", "ids", "count")]
            found |= dict.fromkeys(nouns[-1:], count)
    return found


def _is_meant(value: Value, found: Specific, clause: Clause) -> bool:
    """Whether words mean a value. One such as "M", "8" or "no" does only after its field's name."""
    before = clause.text[: found.start]
    if before.endswith(("$", "€", "£", "'")):
        return False
    if any(f.start < found.start < f.end for f in figures(clause.text) if f.unit != "money"):
        return False  # as in "7 business days"
    if value.shape or (found.key.isdigit() and len(found.key) > 3):
        return True
    if value.text.isupper() and value.text.isalpha() and len(found.key) > 1:
        return clause.cased[found.start : found.end] == value.text
    is_long = len(found.key) > 2 and found.key != "yes"
    if is_long and not _NUMBER.fullmatch(found.key):
        return True
    return bool(value.field) and f" {key_of(before)}".endswith(f" {key_of(value.field)}")


def _own(records: Iterable[_Record]) -> set[Value]:
    return {value for record in records for value in record.own}


def _first_of(*layers: Iterable[Value]) -> set[Value]:
    """Each field's values in the first layer that has the field."""
    found: set[Value] = set()
    for layer in layers:
        taken = {value.field for value in found}
        found |= {value for value in layer if value.field not in taken}
    return found


def _ids(values: Iterable[Value]) -> set[str]:
    """The keys by which these values may name a record. A code such as "SEA" may."""
    return {v.key for v in values if v.is_an_id or (v.text.isupper() and not v.shape)}


def _shown_by(call: Action) -> set[Value]:
    return _read_result(call.result.text, call.result.is_json).all


def _records(call: Action) -> list[_Record]:
    asked = next(iter(call.arguments.values()), "")
    return _read_records(call.result.text, call.result.is_json, str(asked))


def _parsed(result: str, is_json: bool) -> dict[str, object]:
    data = orjson.loads(result) if is_json else result
    return data if isinstance(data, dict) else {"": data}


@lru_cache(maxsize=256)  # each trial of a task sees much the same results
def _read_result(result: str, is_json: bool) -> _Record:
    return _Record(_parsed(result, is_json), ())


@lru_cache(maxsize=256)
def _read_records(result: str, is_json: bool, asked: str) -> list[_Record]:
    """The records of a result. If the outermost has no id, it goes by what was asked for."""
    data = _parsed(result, is_json)
    found = []
    for record in filter(None, records_in(data)):
        ids = [str(id) for name, id in record.items() if _is_id_field(name, id)]
        first = next(iter(record.values()))
        if record is data:
            # Its other ids are those of its owner and the like. A search's list is no one record.
            ids = [] if "" in data and isinstance(first, list) else ids[:1] or [asked]
        elif isinstance(first, str) and first.isupper():
            ids.append(first)
        found.append(_Record(record, ids))
    return found


def _is_id_field(name: str, value: object) -> bool:
    return _names_ids(name) and isinstance(value, str | int)


@lru_cache(maxsize=1024)
def _names_ids(field: str) -> bool:
    return bool(_ID_FIELD.search(field))


def _values(record: dict[str, object], deep: bool = False) -> set[Value]:
    """A record's values. Only if `deep` do they include those of the records that it lists."""
    found: set[Value] = set()
    fields = _fields(record)
    for name, item in fields:
        if isinstance(item, dict):
            if deep or not any(map(_is_id_field, item, item.values())):
                fields += _fields(item)
        elif isinstance(item, list):
            fields += [(name, each) for each in item if deep]
        elif item is not None and not isinstance(item, bool):
            found.update(_read_leaf(name, str(item)))
    return found


def _fields(record: dict[str, object]) -> list[tuple[str, object]]:
    """A record's fields. A label's gets the kind of record, so that no person rivals a product."""
    if _LABELS.isdisjoint(record):
        return list(record.items())
    kind = next(filter(_names_ids, record), "id")
    if kind == "id":
        kind = " ".join(record)
    return [(f"{kind}.{name}" if name in _LABELS else name, item) for name, item in record.items()]


@lru_cache(maxsize=16384)
def _read_leaf(field: str, text: str) -> tuple[Value, ...]:
    """A field's value as it is, and as each date, id or the like that it holds."""
    field = field.removeprefix("new_")
    if _names_ids(field):
        field = field.removesuffix("s")
    parts = [] if len(text) < 4 else shaped(text)
    found = [Value(p.shape if p.shape in ONE_FIELD else field, p.key, p.shape, text) for p in parts]
    is_read = any(part.shape in _MOMENTS or part.key == key_of(text) for part in parts)
    if key_of(text) and len(text) <= _PROSE and not is_read:
        found.append(Value(field, key_of(text), "", text))
    return tuple(found)


@lru_cache(maxsize=1024)
def _without_fields(result: str) -> str:
    return _NO_VALUE.sub("", result).lower()


@lru_cache(maxsize=256)
def _options(tool: Tool) -> set[Value]:
    """The values that a tool's schema lists for its arguments."""
    found: set[Value] = set()
    for schema in records_in(_parameters(tool)):
        properties = schema.get("properties")
        for field, part in properties.items() if isinstance(properties, dict) else ():
            for each in records_in(part):
                found |= _values({field: each.get("enum")}, deep=True)
    return found
