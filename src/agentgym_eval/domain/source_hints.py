"""Guess from a domain's source whether its tools read the clock or draw random values.

These are only hints. They can miss, and they decide only how closely plays are compared.
"""

import inspect
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal
from weakref import WeakKeyDictionary

from .._util.neighbours import is_library
from .domain import Domain

Zone = Literal["local", "utc"]

_NOT_OURS = r"(?<!\bag)(?<!agentgym_eval)"
_LOCAL_CLOCK = rf"\.today\b|{_NOT_OURS}\.now\b(?!\([^)])|\b(localtime|ctime|time\.strftime)\b"
_ANY_CLOCK = rf"{_NOT_OURS}\.now\b|\b(utcnow|gmtime|time_ns|time\.time)\b|(?<!\.)\btime\(\)"
_CHANCE = r"\b(random|choice|randint|randbelow|perf_counter|monotonic)\b"

_found: WeakKeyDictionary[Domain, set[str]] = WeakKeyDictionary()


def machine_clock(domain: Domain) -> Zone | None:
    """Return the zone in which the domain's code seems to read the machine's clock, if it does."""
    patterns = _patterns_in(domain)
    if _LOCAL_CLOCK in patterns:
        return "local"
    if _ANY_CLOCK in patterns:
        return "utc"
    return None


def draws_lots(domain: Domain) -> bool:
    """Whether the domain's code seems to draw random values, or to time itself."""
    return _CHANCE in _patterns_in(domain)


def _patterns_in(domain: Domain) -> set[str]:
    if domain not in _found:
        source = "\n".join(_sources(domain))
        patterns = (_LOCAL_CLOCK, _ANY_CLOCK, _CHANCE)
        _found[domain] = {pattern for pattern in patterns if re.search(pattern, source)}
    return _found[domain]


def _sources(domain: Domain) -> Iterator[str]:
    """Yield the text of the tools' files, and of the files of the project that they import."""
    waiting = [_globals(tool.stand_in or tool.function) for tool in domain.tools.values()]
    seen = set()
    while waiting:
        names = waiting.pop()
        file = names.get("__file__")
        package = names.get("__name__", "").partition(".")[0]
        if not file or file in seen or package == "agentgym_eval":
            continue
        seen.add(file)
        if _is_in_project(Path(file), domain.folder):
            with suppress(OSError, UnicodeDecodeError):
                yield Path(file).read_text(encoding="utf-8")
            waiting += map(_globals, list(names.values()))


def _is_in_project(path: Path, domain_folder: Path) -> bool:
    if not is_library(path):
        return True
    # The domain itself may have been installed.
    return path.is_relative_to(domain_folder) and is_library(domain_folder)


def _globals(value: object) -> dict[str, Any]:
    if inspect.ismodule(value):
        return vars(value)
    if inspect.isfunction(value) or inspect.ismethod(value):
        return dict(getattr(inspect.unwrap(value), "__globals__", {}))
    kind = value if isinstance(value, type) else type(value)
    return dict(getattr(sys.modules.get(kind.__module__), "__dict__", {}))
