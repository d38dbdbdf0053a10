"""Find an argument that chance may hide: a salted hash looks random whatever went into it."""

import re
from collections import Counter
from collections.abc import Sequence

from ..errors import ToolError, Undecided, Unscored
from ..message import Call, to_json
from ..trial import Change
from ..worlds.generated.tokens import UUID, Generated, Place, Tokens
from .domain import Domain
from .plays import Play, Script, Steps

_PLAIN_ID = re.compile(r"[0-9a-f-]{8,}|[0-9A-F-]{8,}|-?[0-9]{5,}")
_ID_FIELD = re.compile(
    r"^$|(id|key|ref|no)s?$|reference|num|code|token|confirm|receipt|track|transaction|ticket",
    re.IGNORECASE,
)
_HASHED_FIELD = re.compile(
    r"hash|digest|passw|passcode|pwd|salt|crypt|cipher|signature|secret|(^|_)(pw|pass|pin)($|_)",
    re.IGNORECASE,
)


async def check_for_hidden_arguments(
    reference: Play, trial: Script, changes: Sequence[Change]
) -> None:
    """Raise `Undecided` if end states that look alike may have come from other arguments."""
    fields = {field for field, _ in _mixed(await reference.generated())}
    if not fields:
        return
    call = _with_a_new_argument(reference.script, trial, changes)
    call = call or await _odd_author(reference.script, trial)
    if call:
        raise Undecided(
            f"{min(fields) or 'a value'} is new each time, so it cannot show whether "
            f"{call.name} was given the right arguments ({call.json}); ignore that field, and "
            "check it with a python grader or must_call"
        )


def _mixed(generated: Generated) -> set[Place]:
    """The random values that are not plainly ids."""
    ids = {
        text
        for (field, _), text in generated.ids.items()
        if re.fullmatch(UUID, text) or (_PLAIN_ID.fullmatch(text) and _ID_FIELD.search(field))
    }
    return {
        place
        for place, text in generated.ids.items()
        if _HASHED_FIELD.search(place[0]) or text not in ids
    }


def _with_a_new_argument(
    reference: Script, trial: Script, changes: Sequence[Change]
) -> Call | None:
    """Find a write with a word that the reference does not give and the end state does not show."""
    known = Tokens(call.arguments for call in reference.calls).texts + Tokens.after(changes).texts
    for call in filter(trial.fixture.domain.writes, trial.calls):
        if any(text not in known for text in _words(call)):
            return call
    return None


async def _odd_author(reference: Script, trial: Script) -> Call | None:
    """Find a call that made a mixed value on one side only, and may have hidden an argument."""
    domain = reference.fixture.domain
    try:
        sides = [await _authors(reference), await _authors(trial)]
    except (ToolError, Unscored) as error:
        raise Undecided(f"the calls that made a random value cannot be repeated: {error}") from None
    wanted, made = (Counter(_essence(call, domain) for call, _ in side) for side in sides)
    for side, surplus in zip(reversed(sides), [made - wanted, wanted - made], strict=True):
        for call, may_hide in side:
            if may_hide and _essence(call, domain) in surplus:
                return call
    return None


async def _authors(script: Script) -> list[tuple[Call, bool]]:
    """The calls that made the mixed values of the end state, and whether each may hide anything."""
    steps: Steps = []
    play = await script.play(steps=steps)
    left = _mixed(await play.random())
    authors = []
    for call, changes in steps:
        tokens = Tokens.after(changes)
        own = left & tokens.places.keys()
        if own:
            is_hash = any(_HASHED_FIELD.search(field) for field, _ in own)
            authors.append((call, is_hash or not _words(call) <= tokens.texts))
            left -= own
    return authors


def _words(call: Call) -> Counter[str]:
    return Tokens(call.arguments.values()).texts


def _essence(call: Call, domain: Domain) -> str:
    """A call as its tool received it, without the order of lists and what the domain ignores."""
    tool = domain.tools[call.name]
    names = tool.schema["function"]["parameters"].get("properties", {})
    ignored = {name.rpartition(".")[2] for name in domain.ignore if "." in name}
    received = tool.received(call.arguments, names)
    return _unordered({call.name: {key: received[key] for key in received.keys() - ignored}})


def _unordered(value: object) -> str:
    if isinstance(value, dict):
        return to_json(sorted([str(key), _unordered(item)] for key, item in value.items()))
    if isinstance(value, list):
        return to_json(sorted(map(_unordered, value)))
    return to_json(value)
