"""Which new booking got which code is no difference between two end states."""

from collections.abc import Sequence
from dataclasses import replace

from agentgym_eval import Change


def name_bookings_by_content(changes: Sequence[Change]) -> tuple[Change, ...]:
    """Hand the codes of new reservations out again, in the order of what they hold."""
    codes = sorted(
        c.key["reservation_id"] for c in changes if c.table == "reservations" and c.before is None
    )
    if len(codes) < 2:
        return tuple(changes)

    def content(code: str) -> list[str]:
        """Without the code, and without any order but that of the flights."""
        rows = [
            (c.table, c.after) for c in changes if c.after and c.after.get("reservation_id") == code
        ]
        blank = {"reservation_id": None, "position": None}
        return sorted(
            repr((table, row | blank, table == "legs" and row["position"])) for table, row in rows
        )

    names = {
        old: {"reservation_id": new}
        for old, new in zip(sorted(codes, key=content), codes, strict=True)
    }
    return tuple(
        replace(c, key=c.key | name, after=c.after | name)
        if c.after and (name := names.get(c.after.get("reservation_id")))
        else c
        for c in changes
    )
