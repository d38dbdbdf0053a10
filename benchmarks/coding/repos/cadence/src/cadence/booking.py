"""Find time in people's calendars."""

from .spans import merge, overlaps


def free_slots(busy, window):
    """The parts of the window in which nothing is booked."""
    cursor, closing = window
    slots = []
    for start, end in merge(span for span in busy if overlaps(span, window)):
        if start > cursor:
            slots.append((cursor, start))
        cursor = end
    if cursor < closing:
        slots.append((cursor, closing))
    return slots


def first_meeting(calendars, window, length):
    """The earliest span of this length at which everybody is free, or None."""
    busy = [span for calendar in calendars for span in calendar]
    for start, end in free_slots(busy, window):
        if end - start >= length:
            return start, start + length
    return None
