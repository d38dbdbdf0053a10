"""Messages from and to the host, each a line of JSON."""

from __future__ import annotations

import json
import os

TYPE_CHECKING = False  # importing typing would slow every reset
if TYPE_CHECKING:
    from typing import Any


def receive() -> dict[str, Any] | None:
    """Read a request without buffering, so that a fork carries nothing of a later one."""
    chunks = [os.read(0, 1 << 16)]
    while chunks[-1] and not chunks[-1].endswith(b"\n"):
        chunks.append(os.read(0, 1 << 20))
    if not chunks[-1]:
        return None
    request: dict[str, Any] = json.loads(b"".join(chunks))
    return request


def send(message: object, to: int = 1) -> None:
    data = memoryview(json.dumps(message).encode() + b"\n")
    while data:
        data = data[os.write(to, data) :]
