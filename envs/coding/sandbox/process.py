"""A running sandbox, and the socket to the program inside it.

Closing the socket ends the sandbox, so it cannot outlive us.
"""

import os
import socket
import subprocess
import threading
import weakref
from contextlib import suppress
from typing import Any

import orjson

from agentgym_eval.sandbox import Folder, start_process

MAX_REPLY = 256 << 20
PATIENCE = 300
"""Seconds that a sandbox gets beyond a request's own limit."""


class SandboxDied(Exception):
    pass


class Sandbox:
    def __init__(
        self,
        command: list[str],
        environment: dict[str, str] | None,
        remove: list[str] | None = None,
        folder: Folder | None = None,
    ) -> None:
        """Start the command.

        On closing, `remove` is run to delete a container, and `folder` is deleted.
        """
        self._line, theirs = socket.socketpair()
        self._owner = os.getpid()
        streams = {"stdin": theirs, "stdout": theirs, "stderr": subprocess.PIPE}
        with theirs:
            try:
                self._process = start_process(command, env=environment, **streams)
            except Exception as error:
                raise SandboxDied(str(error)) from None
        self.close = weakref.finalize(
            self, _close, self._process, self._line, self._owner, remove, folder
        )

    @property
    def usable(self) -> bool:
        """Whether it is running and belongs to this process. A fork has to start its own."""
        return self.close.alive and self._owner == os.getpid() and self._process.poll() is None

    def greet(self) -> None:
        self.ask(None, 0)

    def ask(self, request: object, seconds: float) -> dict[str, Any]:
        try:
            self._line.settimeout(seconds + PATIENCE)
            if request is not None:
                self._line.sendall(orjson.dumps(request, option=orjson.OPT_APPEND_NEWLINE))
            data = bytearray()
            while not data.endswith(b"\n"):
                chunk = self._line.recv(1 << 16)
                if not chunk or len(data) > MAX_REPLY:
                    raise ConnectionError("it ended")
                data += chunk
            reply: dict[str, Any] = orjson.loads(data)
        except (OSError, ValueError) as error:
            complaint = self._complaint()
            self.close()
            raise SandboxDied(complaint or str(error)) from None
        except BaseException:  # Ctrl-C, after which a reply would answer the wrong request
            self.close()
            raise
        return reply

    def _complaint(self) -> str:
        with suppress(OSError, ValueError):
            assert self._process.stderr
            os.set_blocking(self._process.stderr.fileno(), False)
            printed = os.read(self._process.stderr.fileno(), 1 << 16)
            lines = printed.decode(errors="replace").strip().splitlines()
            return " ".join(lines[-2:])[-400:]
        return ""


def _close(
    process: subprocess.Popen[bytes],
    line: socket.socket,
    owner: int,
    remove: list[str] | None,
    folder: Folder | None,
) -> None:
    def finish(seconds: float) -> None:
        try:
            process.wait(seconds)
        except subprocess.TimeoutExpired:
            if remove:
                subprocess.run(remove, capture_output=True)
            process.kill()
            process.wait()
        if folder:
            folder.remove()
        release()

    def release() -> None:
        assert process.stderr
        process.stderr.close()
        line.close()

    if owner != os.getpid():
        release()
        return
    with suppress(OSError):
        line.shutdown(socket.SHUT_RDWR)
    if remove:
        # A container takes most of a second to go, which other trials must not wait for.
        with suppress(RuntimeError):  # no thread starts at exit, and the container ends by itself
            threading.Thread(target=finish, args=(20,), daemon=True).start()
    else:
        finish(2)
