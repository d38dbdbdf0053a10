"""Read how long a response asks us to wait."""

import contextlib
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime


def seconds_asked(headers: Mapping[str, str]) -> float:
    """The seconds in a response's `Retry-After`, which may be a date, or 0."""
    for name, unit in [("retry-after-ms", 0.001), ("retry-after", 1)]:
        with contextlib.suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * unit)
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return 0.0
