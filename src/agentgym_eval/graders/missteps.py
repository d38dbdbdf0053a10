"""Hold the writes of a failed trial against those of the reference."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any
from weakref import WeakKeyDictionary

from .._util.words import counted
from ..domain import Domain
from ..domain.expectation import Expectation
from ..errors import InputError, ToolError, Unscored, clip
from ..message import Call, to_json
from ..trial import Action, Cause, Trial

_SHOWN = 3
_MAX_REPLAYED = 20
"""With more writes than this, replaying them to clear one would cost too much."""
_needed: WeakKeyDictionary[Expectation, dict[Call, bool]] = WeakKeyDictionary()


async def missteps(trial: Trial, expected: Expectation, whole_state: bool) -> list[Cause]:
    """List the writes that were wrong, unwanted, refused or never made.

    Args:
        whole_state: A check of the whole end state failed. If only a part was checked, a write
            beyond the reference's may be harmless, so it is not listed and no step is marked.
    """
    domain = expected.fixture.domain
    if domain.open_ended:
        return []
    tried = [
        action._replace(call=_in_order(action.call, domain))
        for action in trial.actions
        if domain.writes(action.call)
    ]
    made = [action for action in tried if action.result.ok]
    wanted = _wanted(expected)

    stray, missing = list(made), []
    for call in wanted:
        right = next((action for action in stray if not _differing(action.call, call)), None)
        if right:
            stray.remove(right)
        else:
            missing.append(call)

    for aim in dict.fromkeys(_aim(action.call) for action in stray):
        if await _come_to_the_same(aim, made, expected):
            stray = [action for action in stray if _aim(action.call) != aim]
            missing = [call for call in missing if _aim(call) != aim]

    found = []
    for action, call in list(_near_misses(stray, missing)):
        stray.remove(action)
        missing.remove(call)
        if not await _serves_as_well(action.call, call, expected):
            found.append(_wrong(action, call))
    if not whole_state:
        found = [Cause(cause.kind, cause.text) for cause in found]
    else:
        for action in stray:
            if not await _left_no_trace(action, made, trial, expected):
                found.append(_unwanted(action, made, wanted))
    if not trial.stop.normal:  # it might yet have made the rest
        return found

    for call in missing:
        if await _is_needed(call, expected):
            found.append(_left_undone(call, tried, trial, expected))
    return found


def _wanted(expected: Expectation) -> list[Call]:
    domain = expected.fixture.domain
    return [_in_order(call, domain) for call in expected.calls if domain.writes(call)]


def _in_order(call: Call, domain: Domain) -> Call:
    """The call with its arguments in the order of the tool's parameters."""
    given = call.arguments
    parameters = domain.tools[call.name].schema["function"]["parameters"].get("properties", {})
    known = {name: given[name] for name in parameters if name in given}
    return Call(call.name, to_json(known | given))


def _near_misses(stray: list[Action], missing: list[Call]) -> Iterator[tuple[Action, Call]]:
    """Pair writes with the wanted calls of the same tool and record, the most alike first."""
    pairs = [(action, call) for action in stray for call in missing if _aims_at(action.call, call)]
    pairs.sort(key=lambda pair: len(_differing(pair[0].call, pair[1])))
    taken: set[int] = set()
    for action, call in pairs:
        if taken.isdisjoint([id(action), id(call)]):
            taken.update([id(action), id(call)])
            yield action, call


def _aims_at(made: Call, wanted: Call) -> bool:
    return made.name == wanted.name and _record(wanted) in ("", _record(made, wanted))


def _aim(call: Call) -> tuple[str, str]:
    return call.name, _record(call)


def _record(call: Call, like: Call | None = None) -> str:
    """The record that a call acts on: its first id, or else its first argument, if that is text."""
    names = list((like or call).arguments)
    ids = [name for name in names if name == "id" or name.endswith(("_id", "Id"))]
    first = next(iter(ids or names), "")
    value = call.arguments.get(first)
    return value if isinstance(value, str) else ""


def _differing(made: Call, wanted: Call) -> list[str]:
    """Name the arguments that differ, in the reference's order. Another tool differs in all."""
    if made.name != wanted.name:
        return ["*"]
    given, right = made.arguments, wanted.arguments
    return [name for name in right | given if _form(given.get(name)) != _form(right.get(name))]


def _form(value: Any) -> Any:
    """The value in a form that ignores the order of keys, and whether 1 is written 1.0."""
    if isinstance(value, dict):
        return sorted((key, repr(_form(item))) for key, item in value.items())
    if isinstance(value, list):
        return [_form(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value


def _can_replay(calls: Sequence[Call], expected: Expectation) -> bool:
    tools = expected.fixture.domain.tools
    outside = any(call.name in tools and tools[call.name].outside for call in calls)
    return not outside and len(calls) <= _MAX_REPLAYED


async def _is_needed(call: Call, expected: Expectation) -> bool:
    """Whether a call of the reference has an effect. It has none if it is refused, say."""
    known = _needed.setdefault(expected, {})
    if call not in known:
        known[call] = not await _serves_as_well(None, call, expected)
    return known[call]


async def _serves_as_well(made: Call | None, wanted: Call, expected: Expectation) -> bool:
    """Whether the reference leaves the same state with this call, or none, in place of its own."""
    calls = _wanted(expected)
    at = calls.index(wanted)
    calls[at : at + 1] = [made] if made else []
    return await _reach_the_target(calls, expected)


async def _come_to_the_same(
    aim: tuple[str, str], made: list[Action], expected: Expectation
) -> bool:
    """Whether several calls of a tool on a record do what the reference does with that tool there.

    A refund in two halves is such a case, and so is a change that was undone.
    """
    own = [action.call for action in made if _aim(action.call) == aim]
    if len(own) < 2:
        return False
    wanted = _wanted(expected)
    at = next((index for index, call in enumerate(wanted) if _aim(call) == aim), len(wanted))
    later = [call for call in wanted[at:] if _aim(call) != aim]
    return await _reach_the_target([*wanted[:at], *own, *later], expected)


async def _reach_the_target(calls: list[Call], expected: Expectation) -> bool:
    if not (_can_replay(calls, expected) and _can_replay(_wanted(expected), expected)):
        return False
    try:
        target = await expected.target()
        changes = await expected.changes_after(calls) if calls else ()
        return not expected.differences(target, changes)
    except (Unscored, InputError, ToolError):
        return False


async def _left_no_trace(
    action: Action, made: list[Action], trial: Trial, expected: Expectation
) -> bool:
    """Whether the trial would have ended in the same state without this write."""
    others = [other.call for other in made if other is not action]
    if not _can_replay([*others, action.call], expected):
        return False
    try:
        changes = await expected.changes_after(others) if others else ()
        return not expected.differences(changes, trial.changes, trial.span)
    except (Unscored, InputError, ToolError):
        return False


def _wrong(action: Action, wanted: Call) -> Cause:
    name, contrast = _contrast(action.call, wanted)
    called = _called(action)
    text = f"{called} {_named(wanted)} with {contrast}"
    return Cause(f"{called} {wanted.name} with wrong {name}", text, action.step)


def _unwanted(action: Action, made: list[Action], wanted: list[Call]) -> Cause:
    call = action.call
    if any(_aims_at(call, other) for other in wanted):
        times = sum(_aims_at(other.call, call) for other in made)
        right = sum(_aims_at(call, other) for other in wanted)
        kind = f"{_called(action)} {call.name} too often"
        text = f"{_called(action)} {_named(call)} {times} times, not {right}"
        alike = [other for other in wanted if _aims_at(call, other)]
        if all(_differing(call, other) for other in alike):
            text += f", once with {_contrast(call, alike[-1])[1]}"
    else:
        kind = f"{_called(action)} {call.name} where the reference does not"
        text = f"{_called(action)} {_named(call)}, which the reference does not"
    return Cause(kind, text, action.step)


def _left_undone(call: Call, tried: list[Action], trial: Trial, expected: Expectation) -> Cause:
    theirs = expected.fixture.domain.tools[call.name].by == "user" and not trial.alone
    party = "user" if theirs else "agent"
    tries = [action for action in tried if action.by == party and _aims_at(action.call, call)]
    # A refusal that a later try made good is no fault.
    refused = list(takewhile(lambda action: not action.result.ok, reversed(tries)))
    if refused:
        return _refused(refused[-1], call)
    if tries:
        times = counted(sum(action.result.ok for action in tries), "time")
        right = sum(_aims_at(other, call) for other in _wanted(expected))
        called = _called(tries[0])
        return Cause(
            f"{called} {call.name} too seldom", f"{called} {_named(call)} {times}, not {right}"
        )
    never = "never had the user call" if theirs else "never called"
    return Cause(f"{never} {call.name}", f"{never} {_named(call)}")


def _refused(action: Action, wanted: Call) -> Cause:
    kind = f"had {wanted.name} refused"
    error = clip(action.result.text.removeprefix("Error: "), 100)
    if not _differing(action.call, wanted):  # so the fault lies elsewhere
        return Cause(kind, f"tried {_named(wanted)} as wanted, and was refused ({error})")
    _, contrast = _contrast(action.call, wanted)
    text = f"tried {_named(wanted)} with {contrast}, and was refused ({error})"
    return Cause(kind, text, action.step)


def _contrast(made: Call, wanted: Call) -> tuple[str, str]:
    """Return the first argument that differs, and each as in `bags 1, not 0`."""
    right = wanted.arguments
    given = {name: _cut_to(value, right.get(name)) for name, value in made.arguments.items()}
    names = _differing(made, wanted)
    # Another order or a further key is seldom the fault, if anything else differs.
    names = [n for n in names if _unordered(given.get(n)) != _unordered(right.get(n))] or names
    names = [name for name in names if name in right] or names
    parts = {name: _narrowed(name, given.get(name), right.get(name)) for name in names}
    # A number inside a list, such as a payment's amount, mostly follows from another argument.
    names.sort(key=lambda n: parts[n][0] != n and isinstance(parts[n][1], int | float))
    shown = [
        f"{at} {_shown(got)}, not {_shown(due)}" for at, got, due in map(parts.__getitem__, names)
    ]
    if len(shown) > _SHOWN:
        shown[_SHOWN:] = [f"other {', '.join(names[_SHOWN:])}"]
    return names[0], ", and ".join(shown)


def _narrowed(path: str, given: Any, right: Any) -> tuple[str, Any, Any]:
    """Go down into two values for as long as they differ in only one place."""
    if isinstance(given, list) and isinstance(right, list) and len(given) == len(right):
        pairs = {f"{path}[{at}]": pair for at, pair in enumerate(zip(given, right, strict=True))}
    elif isinstance(given, dict) and isinstance(right, dict):
        pairs = {f"{path}.{key}": (given.get(key), right.get(key)) for key in right | given}
    else:
        return path, given, right
    places = [place for place, (got, due) in pairs.items() if _form(got) != _form(due)]
    if len(places) != 1:
        return path, given, right
    return _narrowed(places[0], *pairs[places[0]])


def _cut_to(value: Any, model: Any) -> Any:
    """A list of objects with only the keys of the reference's, in the same order."""
    if not (isinstance(value, list) and isinstance(model, list) and model):
        return value
    if not all(isinstance(item, dict) for item in [*value, *model]):
        return value
    keys = dict.fromkeys(key for item in model for key in item)
    return [{key: item[key] for key in keys if key in item} for item in value]


def _unordered(value: Any) -> Any:
    if isinstance(value, list):
        return sorted(repr(_form(item)) for item in value)
    return _form(value)


def _shown(value: Any) -> str:
    return clip(to_json(value), 240)


def _called(action: Action) -> str:
    return "called" if action.by == "agent" else "had the user call"


def _named(call: Call) -> str:
    record = _record(call)
    return f"{call.name}({clip(record, 60)})" if record else call.name
