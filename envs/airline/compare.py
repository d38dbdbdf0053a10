"""Compare end states regardless of which new booking got which code."""

from collections.abc import Sequence
from dataclasses import replace

from agentgym_eval import Change


def name_bookings_by_content(changes: Sequence[Change]) -> tuple[Change, ...]:
    """Reassign the codes of the new reservations, in the order of their contents."""
    codes = sorted(
        change.key["reservation_id"]
        for change in changes
        if change.table == "reservations" and change.before is None
    )
    if len(codes) < 2:
        return tuple(changes)
    by_content = sorted(codes, key=lambda code: _content(changes, code))
    new_codes = dict(zip(by_content, codes, strict=True))
    renamed = []
    for change in changes:
        if change.after and change.after.get("reservation_id") in new_codes:
            code = {"reservation_id": new_codes[change.after["reservation_id"]]}
            change = replace(change, key=change.key | code, after=change.after | code)
        renamed.append(change)
    return tuple(renamed)


def _content(changes: Sequence[Change], code: str) -> list[str]:
    """Describe a reservation's rows without its code. Only the order of the flights counts."""
    rows = []
    for change in changes:
        if change.after and change.after.get("reservation_id") == code:
            row = change.after | {"reservation_id": None, "position": None}
            position = change.after["position"] if change.table == "legs" else False
            rows.append(repr((change.table, row, position)))
    return sorted(rows)
