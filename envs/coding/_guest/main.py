"""Answer the host's requests, a line of JSON each, until it hangs up."""

from __future__ import annotations

import json
import os
import sys

from . import confine

TYPE_CHECKING = False  # importing typing would slow every reset
if TYPE_CHECKING:
    from typing import Any


def main() -> None:
    settings = json.loads(sys.argv.pop())
    confine.give_up_root(settings)
    if settings["role"] == "tests":
        from .testing import serve
    else:
        from .serving import serve
    serve(settings)


def receive() -> dict[str, Any] | None:
    """Unbuffered, so that a fork carries nothing of a later request."""
    chunks = [os.read(0, 1 << 16)]
    while chunks[-1] and not chunks[-1].endswith(b"\n"):
        chunks.append(os.read(0, 1 << 20))
    request: dict[str, Any] | None = json.loads(b"".join(chunks)) if chunks[-1] else None
    return request


def send(message: object, to: int = 1) -> None:
    data = memoryview(json.dumps(message).encode() + b"\n")
    while data:
        data = data[os.write(to, data) :]
