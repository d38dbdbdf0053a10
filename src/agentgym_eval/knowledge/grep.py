"""Count a pattern's matches, when the pattern comes from an agent and may never finish."""

import math
import re
import time
from collections.abc import Sequence

from ..errors import ToolError

MAX_SECONDS = 5.0
MAX_PATTERN = 2000
_MAX_COPIES = 1_000_000


def count_matches(pattern: str, texts: Sequence[str], case_sensitive: bool) -> list[int]:
    """Count the matches in each text. A pattern that does not compile is taken literally."""
    import regex  # unlike `re`, it has a time limit

    _check_size(pattern)
    flags = 0 if case_sensitive else regex.IGNORECASE
    try:
        compiled = regex.compile(pattern, flags, cache_pattern=False)
    except Exception:  # its parser raises several types
        compiled = regex.compile(regex.escape(pattern), flags, cache_pattern=False)

    # The thread's own time, so that a busy machine refuses no pattern that an idle one accepts.
    deadline = time.thread_time() + MAX_SECONDS
    counts = []
    try:
        for text in texts:
            left = max(deadline - time.thread_time(), 0)
            counts.append(len(compiled.findall(text, timeout=left)))
    except (TimeoutError, MemoryError):
        raise ToolError("the pattern takes too long; use a simpler one") from None
    return counts


def _check_size(pattern: str) -> None:
    """Refuse what is too large to compile, since `regex` makes a copy for each repeat."""
    if len(pattern) > MAX_PATTERN:
        raise ToolError(f"the pattern is longer than {MAX_PATTERN} characters")
    repeats = [int(n) + 1 for n in re.findall(r"\{([0-9]+)", "".join(pattern.split()))]
    of_groups = [int(n) + 1 for n in re.findall(r"[)\s]\{([0-9]+)", pattern)]
    if (1 + sum(repeats)) * math.prod(of_groups) > _MAX_COPIES:
        raise ToolError("the pattern repeats too much; use a simpler one")
