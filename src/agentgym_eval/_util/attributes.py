"""Read what an object stores, without running its properties."""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from types import MemberDescriptorType
from typing import Any

_PYDANTIC_SLOTS = {"__pydantic_extra__", "__pydantic_fields_set__", "__pydantic_private__"}


def stored_attributes(value: object) -> dict[str, Any]:
    """The values in an object's slots and in its `__dict__`.

    Cached properties are left out, because merely reading one would then look like a change. So
    are the slots that pydantic keeps for itself.
    """
    kind: type = type(value)
    slots, cached = _slots_and_cached_properties(kind)
    found = {}
    for name, slot in slots.items():
        try:
            found[name] = slot.__get__(value)
        except AttributeError:  # The slot is empty.
            continue
    try:  # noqa: SIM105 (`suppress` is slow, and this runs for every object in a world)
        found.update(object.__getattribute__(value, "__dict__"))
    except (AttributeError, TypeError):
        pass
    for name in cached:
        found.pop(name, None)
    return found


def pickled_parts(value: object) -> list[Any]:
    """What pickle would rebuild an object from. This reaches state that is held in C."""
    return [list(part) if isinstance(part, Iterator) else part for part in value.__reduce_ex__(4)]


@lru_cache(maxsize=4096)
def _slots_and_cached_properties(kind: type) -> tuple[dict[str, MemberDescriptorType], list[str]]:
    slots: dict[str, MemberDescriptorType] = {}
    members: dict[str, object] = {}
    for base in kind.__mro__:
        for name, member in vars(base).items():
            members.setdefault(name, member)
            is_slot = isinstance(member, MemberDescriptorType) and "__slots__" in vars(base)
            if is_slot and name not in _PYDANTIC_SLOTS:
                slots.setdefault(name, member)
    cached = [name for name, member in members.items() if isinstance(member, cached_property)]
    return slots, cached
