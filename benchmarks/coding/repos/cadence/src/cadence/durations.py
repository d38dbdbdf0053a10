import re
from datetime import timedelta

UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = re.compile(r"(\d+)\s*([dhms])")


def parse_duration(text):
    """Read text such as "1h 30m"."""
    parts = _PART.findall(text.lower())
    if not parts:
        raise ValueError(f"not a duration: {text!r}")
    return timedelta(seconds=sum(int(count) * UNITS[unit] for count, unit in parts))


def format_duration(duration):
    left, parts = duration.seconds, []
    for unit, size in UNITS.items():
        count, left = divmod(left, size)
        if count:
            parts.append(f"{count}{unit}")
    return " ".join(parts) or "0s"
