"""Run a command-line agent in its task's sandbox, with a tap as the only route out.

The program that starts an app starts it too. That calls us on a socket file in a mounted folder,
which also works in a container, and hands over a socket that listens inside the sandbox.
"""

import asyncio
import shlex
import shutil
import socket
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol, runtime_checkable

import orjson

from .._util.threads import in_thread
from ..apps.process import GUEST
from ..apps.relay import Relay, Route, receive_socket
from ..errors import InputError
from ..sandbox import Folder
from .command_file import CommandFile

PORT = 18080
"""Where the tap is, on the sandbox's own network."""

_KIT = "/opt/agentgym-agent"
_LAUNCH = f"exec python3 -I -S {_KIT}/guest.py {_KIT}/line"
_SECONDS_TO_END = 10


@runtime_checkable
class Sandboxed(Protocol):
    """A world in which a command can be run. The coding domain's `Workspace` explains it."""

    def run_agent(
        self, command: str, install: Sequence[Path], kit: dict[Path, str], ignore: Sequence[str]
    ) -> tuple[int | None, str]: ...

    def close(self) -> None: ...


class CommandProcess:
    """One run of the command. Make it, await `connect`, and in any case `end` it.

    Args:
        issue: It reaches the command as a file, so that no shell ever reads it as code.
    """

    def __init__(
        self, world: Sandboxed, settings: CommandFile, install: list[Path], issue: str, policy: str
    ) -> None:
        self._world = world
        self._settings = settings
        self._install = install
        self._open = ExitStack()
        self._kit = Folder("agents")
        kit = self._kit.path
        shutil.copyfile(GUEST, kit / "guest.py")
        (kit / "issue").write_text(issue, encoding="utf-8")
        (kit / "policy").write_text(policy, encoding="utf-8")
        self._door = self._open.enter_context(socket.socket(socket.AF_UNIX))
        self._door.bind(str(kit / "line"))
        self._door.listen()
        self._door.setblocking(False)
        for file in kit.iterdir():  # the sandbox has a user of its own
            file.chmod(0o666)
        running = in_thread(world.run_agent, _LAUNCH, install, {kit: _KIT}, settings.ignore)
        self.ended = asyncio.ensure_future(running)
        """Gives the exit status and the output, or raises what `run_agent` raised."""

    async def connect(self, tap: Path, variables: Mapping[str, str]) -> None:
        """Start the command once its sandbox is up, and join it to the tap's socket file."""
        loop = asyncio.get_running_loop()
        call = asyncio.ensure_future(loop.sock_accept(self._door))
        try:
            await asyncio.wait([call, self.ended], return_when=asyncio.FIRST_COMPLETED)
        finally:
            call.cancel()
            await asyncio.wait([call])
        if call.cancelled():
            raise InputError(
                "the sandbox cannot be joined to the tap, which takes a socket file that both can "
                f"use, as they cannot on macOS or under gVisor: {self.ended.result()[1]}"
            )
        line = self._open.enter_context(call.result()[0])
        self._door.close()
        order = {
            "command": self._script(variables),
            "folder": ".",
            "environment": None,
            "listen": [("127.0.0.1", PORT)],
            "port": 0,
        }
        await loop.sock_sendall(line, orjson.dumps(order, option=orjson.OPT_APPEND_NEWLINE))
        line.settimeout(60)
        listener = await in_thread(receive_socket, line)
        self._open.callback(Relay({listener: Route("127.0.0.1", PORT, str(tap))}).close)

    def _script(self, variables: Mapping[str, str]) -> str:
        files = {"ISSUE_FILE": f"{_KIT}/issue", "POLICY_FILE": f"{_KIT}/policy"}
        given = {"INSTALL": str(self._install[0]), **files, **variables, **self._settings.env}
        exports = [f"export {name}={shlex.quote(value)}" for name, value in given.items()]
        return "\n".join([*exports, f"exec <{_KIT}/issue", self._settings.command])

    async def end(self) -> None:
        """Hang up, which ends the command, and wait until the world has the files that it left."""
        self._open.close()
        try:
            await asyncio.wait([self.ended], timeout=_SECONDS_TO_END)
        finally:
            if not self.ended.cancel():
                self.ended.exception()  # or asyncio would log it
            self._world.close()
            self._kit.remove()
