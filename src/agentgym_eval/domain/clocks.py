"""Tell from their source whether tools read the machine's clock, which we cannot set."""

import inspect
import re
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal
from weakref import WeakKeyDictionary

from .domain import Domain

MachineClock = Literal["local", "utc"] | None

_LOCAL = r"\.today\b|(?<!\bag)(?<!agentgym_eval)\.now\b(?!\([^)])|\b(localtime|ctime|time\.strftime)\b"
_ANY = r"(?<!\bag)(?<!agentgym_eval)\.now\b|\b(utcnow|gmtime|time_ns|time\.time)\b|(?<!\.)\btime\(\)"

_CHANCE = r"\b(random|choice|randint|randbelow|perf_counter|monotonic)\b"

_drawing: WeakKeyDictionary[Domain, bool] = WeakKeyDictionary()
_found: WeakKeyDictionary[Domain, MachineClock] = WeakKeyDictionary()


def machine_clock(domain: Domain) -> MachineClock:
    """The zone in which the domain's code seems to read that clock, if it does. It is a hint, and can miss."""
    if domain not in _found:
        source = "\n".join(_sources(domain))
        if re.search(_LOCAL, source):
            _found[domain] = "local"
        else:
            _found[domain] = "utc" if re.search(_ANY, source) else None
    return _found[domain]


def draws_lots(domain: Domain) -> bool:
    """Whether the domain's code seems to draw random values, or to time itself."""
    if domain not in _drawing:
        _drawing[domain] = any(re.search(_CHANCE, source) for source in _sources(domain))
    return _drawing[domain]


def _sources(domain: Domain) -> Iterator[str]:
    """The files of the tools, and those of the same project that they import."""
    libraries = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
    waiting = [_globals(tool.stand_in or tool.function) for tool in domain.tools.values()]
    seen = set()
    while waiting:
        names = waiting.pop()
        file = names.get("__file__")
        if not file or file in seen or names.get("__name__", "").partition(".")[0] == "agentgym_eval":
            continue
        seen.add(file)
        path = Path(file)
        homes = [library for library in libraries if path.is_relative_to(library)]
        if not homes or (path.is_relative_to(domain.folder) and domain.folder.is_relative_to(homes[-1])):
            with suppress(OSError, UnicodeDecodeError):
                yield path.read_text(encoding="utf-8")
            waiting += map(_globals, list(names.values()))


def _globals(value: object) -> dict[str, Any]:
    if inspect.ismodule(value):
        return vars(value)
    if inspect.isfunction(value) or inspect.ismethod(value):
        return dict(getattr(inspect.unwrap(value), "__globals__", {}))
    kind = value if isinstance(value, type) else type(value)
    return dict(getattr(sys.modules.get(kind.__module__), "__dict__", {}))
