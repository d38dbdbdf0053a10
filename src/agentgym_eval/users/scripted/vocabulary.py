"""Load the words with which the scripted user matches an agent's instructions to its own tools."""

import re
from functools import cache
from typing import NamedTuple

from ..._util.parsing import parse_yaml
from ...message import Json
from ...text.words import topics
from ..personas import read_bundled


class Vocabulary(NamedTuple):
    """The fields are explained in `users/phone_vocabulary.yaml`."""

    verbs: dict[str, list[str]]
    bare_verbs: list[str]
    values: dict[str, dict[str, list[str]]]
    filler: frozenset[str]
    never_needed: frozenset[str]
    compounds: list[frozenset[str]]
    qualifiers: frozenset[str]
    overview: frozenset[str]
    place: re.Pattern[str]
    not_values: re.Pattern[str]


def read_vocabulary() -> Json:
    """Read the usual verbs, and the words for a phone, which apply in every domain."""
    usual = parse_yaml(read_bundled("vocabulary.yaml"), "vocabulary.yaml")
    phone = parse_yaml(read_bundled("phone_vocabulary.yaml"), "phone_vocabulary.yaml")
    return {**phone, "verbs": usual["verbs"] | phone["verbs"]}


@cache
def vocabulary() -> Vocabulary:
    data = read_vocabulary()
    return Vocabulary(
        verbs=data["verbs"],
        bare_verbs=data["bare_verbs"],
        values=data["values"],
        filler=topics(data["filler"]),
        never_needed=topics(data["never_needed"]),
        compounds=[topics(name) for name in data["compounds"]],
        qualifiers=topics(data["qualifiers"]),
        overview=topics(data["overview"]),
        place=re.compile(data["place"]),
        not_values=re.compile(data["not_values"]),
    )
