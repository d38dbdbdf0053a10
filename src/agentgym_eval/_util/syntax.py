"""Parse Python from any thread."""

import ast
import threading
from typing import Any

# Python 3.11.7 counts the depth of all threads' trees in one place, and raises SystemError if a
# collection lets a second thread in.
_parsing = threading.RLock()


def parse_python(source: str | bytes, mode: str = "exec") -> Any:
    with _parsing:
        return ast.parse(source, mode=mode)
