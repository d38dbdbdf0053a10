"""An episode's sandbox: run the agent's tools, and report what they changed."""

from __future__ import annotations

import os
import select
import signal
import time

from . import confine, files
from .main import receive, send

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_PRINTED = 64 << 20
MAX_COMMAND = 120_000  # Linux takes no longer argument

_POLL = 0.02


class Refused(Exception):
    """The agent is told why."""


def serve(settings: dict[str, Any]) -> None:
    if child := confine.fork(settings):
        os._exit(bool(os.waitpid(child, 0)[1]))
    overlaid = confine.enter(settings, settings["base"])
    signal.signal(
        signal.SIGINT, signal.SIG_DFL
    )  # a sandbox's first process gets only the signals that it handles
    scanner = files.Scanner(
        settings["base"], confine.UPPER if overlaid else settings["root"], overlaid
    )
    shell, reported = Shell(), None
    tools: dict[str, Any] = {
        "shell": shell.run,
        "read": read,
        "write": write,
        "edit": edit,
        "apply": files.apply,
    }
    send({})
    try:
        while request := receive():
            try:
                reply = {"result": tools[request.pop("tool")](**request)}
            except (Refused, ValueError) as refusal:
                reply = {"error": str(refusal)}
            except OSError as error:
                reply = {"error": f"{request.get('path', 'the sandbox')}: {error.strerror}"}
            if (found := scanner.scan()) != reported:
                reported = found
                reply.update(files=found[0], left_out=found[1][:5])
            send(reply)
    finally:
        shell.kill_all()
    os._exit(0)


def read(path: str) -> str:
    return files.read(path).decode(errors="replace")


def write(path: str, content: str) -> None:
    files.write(path, content.encode())


def edit(path: str, old: str, new: str) -> None:
    data, wanted, replacement = files.read(path), old.encode(), new.encode()
    if data.count(b"\r\n") == data.count(b"\n") > 0:  # a Windows file stays one
        wanted, replacement = (
            text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for text in (wanted, replacement)
        )
    if (count := data.count(wanted)) != 1:
        advice = (
            "include more of the lines around it"
            if count
            else "read the file, and copy its text exactly"
        )
        raise Refused(f"`old` occurs {count} times in {path}, not once; {advice}")
    files.write(path, data.replace(wanted, replacement))


class Shell:
    def __init__(self) -> None:
        self._program = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
        self._environment = dict(os.environb)
        self._groups: set[int] = set()

    def run(self, command: str, seconds: float, keep: int) -> dict[str, Any]:
        """Its exit status (None if it was stopped, and then why), and the two ends of what it printed."""
        if len(command.encode()) > MAX_COMMAND:
            raise Refused(
                f"a command may be {MAX_COMMAND:,} bytes long; write it to a file and run that"
            )
        output, printing = os.pipe()
        try:
            try:
                process = self._start(command, printing)
            except BlockingIOError:  # earlier commands left the limit of processes running
                self.kill_all()
                process = self._start(command, printing)
            finally:
                os.close(printing)
            return self._follow(process, output, time.monotonic() + seconds, keep // 2)
        finally:
            os.close(output)

    def _start(self, command: str, printing: int) -> int:
        streams = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_DUP2, printing, 1),
            (os.POSIX_SPAWN_DUP2, printing, 2),
        ]
        arguments, usual = [self._program, "-c", command], [signal.SIGPIPE, signal.SIGXFSZ]
        process = os.posix_spawn(
            self._program,
            arguments,
            self._environment,
            file_actions=streams,
            setpgroup=0,
            setsigdef=usual,
        )
        self._groups.add(process)
        return process

    def _follow(self, process: int, output: int, deadline: float, half: int) -> dict[str, Any]:
        head, tail, printed, pause = b"", b"", 0, 0.0001
        status, stopped, watched = None, "", [0, output]
        while not stopped:
            # A background job may hold the pipe open, so it is the command's exit that ends the wait.
            ready = select.select(
                watched, [], [], 0 if status is not None else _POLL if output in watched else pause
            )
            if 0 in ready[0]:
                raise SystemExit  # the host has hung up
            if output in ready[0]:
                if not (chunk := os.read(output, 1 << 16)):
                    watched.remove(output)
                printed, room = printed + len(chunk), half - len(head)
                head, tail = head + chunk[:room], (tail + chunk[room:])[-half:]
            elif status is not None:
                break
            else:
                pause = min(2 * pause, _POLL)
            status = _reap(process) if status is None else status
            stopped = (
                "output" if printed > MAX_PRINTED else "time" if time.monotonic() > deadline else ""
            )
        if stopped:
            self.kill_all()
        cut = printed - len(head) - len(tail)
        text = head + (f"\n[... {cut:,} bytes cut ...]\n".encode() if cut else b"") + tail
        return {
            "output": text.decode(errors="replace"),
            "status": None if stopped else status,
            "stopped": stopped,
        }

    def kill_all(self) -> None:
        for group in list(self._groups)[: 1 if os.getpid() == 1 else None]:
            confine.kill(group)
        self._groups.clear()
        try:
            while True:
                os.wait()
        except ChildProcessError:
            pass


def _reap(process: int) -> int | None:
    """Collect whatever has ended, orphans included, and give this process's status if it is among them."""
    found = None
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == process:
                found = (
                    128 + os.WTERMSIG(ended[1])
                    if os.WIFSIGNALED(ended[1])
                    else os.WEXITSTATUS(ended[1])
                )
    except ChildProcessError:
        pass
    return found
