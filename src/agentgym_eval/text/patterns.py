"""Regular expressions that are compiled at first use, so that importing a reader is quick."""

import re
from typing import Any, cast


class LazyPattern:
    """A stand-in for `re.Pattern` that compiles it when one of its methods is first needed."""

    def __init__(self, pattern: str, flags: int) -> None:
        self.pattern = pattern
        self.flags = flags

    def __getattr__(self, name: str) -> Any:
        method = getattr(re.compile(self.pattern, self.flags), name)
        setattr(self, name, method)  # Python calls __getattr__ only for a missing attribute
        return method


def lazy(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Use this in place of `re.compile` at the top of a module."""
    return cast(re.Pattern[str], LazyPattern(pattern, flags))
