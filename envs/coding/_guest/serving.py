"""An episode's sandbox: run the agent's tools, and report what they changed."""

from __future__ import annotations

import os
import select
import signal
import time

from . import confine, files
from .messages import receive, send

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_PRINTED = 64 << 20
MAX_COMMAND = 120_000  # Linux takes no longer argument

_POLL = 0.02


class Refused(Exception):
    """A tool's refusal, whose message the agent is shown."""


def serve(settings: dict[str, Any]) -> None:
    child = confine.fork(settings)
    if child:
        os._exit(bool(os.waitpid(child, 0)[1]))
    overlaid = confine.enter(settings, settings["base"])
    # A sandbox's first process gets only the signals that it handles.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    scanner = files.Scanner(
        settings["base"], confine.UPPER if overlaid else settings["root"], overlaid
    )
    shell = Shell()
    reported = None
    tools: dict[str, Any] = {
        "shell": shell.run,
        "read": read,
        "write": write,
        "edit": edit,
        "apply": files.apply,
        "ignore": scanner.ignore,
        "stop": shell.kill_all,
    }
    send({})
    try:
        while True:
            request = receive()
            if not request:
                break
            try:
                reply = {"result": tools[request.pop("tool")](**request)}
            except (Refused, ValueError) as refusal:
                reply = {"error": str(refusal)}
            except OSError as error:
                reply = {"error": f"{request.get('path', 'the sandbox')}: {error.strerror}"}
            found = scanner.scan()
            if found != reported:
                reported = found
                reply.update(files=found[0], left_out=found[1])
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
    count = data.count(wanted)
    if count != 1:
        advice = "read the file, and copy its text exactly"
        if count > 1:
            advice = "include more of the lines around it"
        raise Refused(f"`old` occurs {count} times in {path}, not once; {advice}")
    files.write(path, data.replace(wanted, replacement))


class Shell:
    def __init__(self) -> None:
        self._program = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
        self._environment = dict(os.environb)
        self._groups: set[int] = set()

    def run(self, command: str, seconds: float, keep: int) -> dict[str, Any]:
        """Run a command, and return its exit status and the start and end of its output.

        If it was stopped, the status is None and `stopped` says why.
        """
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
        process = os.posix_spawn(
            self._program,
            [self._program, "-c", command],
            self._environment,
            file_actions=streams,
            setpgroup=0,
            setsigdef=[signal.SIGPIPE, signal.SIGXFSZ],
        )
        self._groups.add(process)
        return process

    def _follow(self, process: int, output: int, deadline: float, half: int) -> dict[str, Any]:
        head = tail = b""
        printed = 0
        pause = 0.0001
        status = None
        stopped = ""
        watched = [0, output]
        while not stopped:
            # A background job may hold the pipe open, so the command's exit ends the wait.
            if status is not None:
                timeout = 0.0
            elif output in watched:
                timeout = _POLL
            else:
                timeout = pause
            ready = select.select(watched, [], [], timeout)[0]
            if 0 in ready:
                raise SystemExit  # the host has hung up
            if output in ready:
                chunk = os.read(output, 1 << 16)
                if not chunk:
                    watched.remove(output)
                printed += len(chunk)
                room = half - len(head)
                head += chunk[:room]
                tail = (tail + chunk[room:])[-half:]
            elif status is not None:
                break
            else:
                pause = min(2 * pause, _POLL)
            if status is None:
                status = _reap(process)
            if printed > MAX_PRINTED:
                stopped = "output"
            elif time.monotonic() > deadline:
                stopped = "time"
        if stopped:
            self.kill_all()
        cut = printed - len(head) - len(tail)
        if cut:
            head += f"\n[... {cut:,} bytes cut ...]\n".encode()
        text = head + tail
        return {
            "output": text.decode(errors="replace"),
            "status": None if stopped else status,
            "stopped": stopped,
        }

    def kill_all(self) -> None:
        groups = list(self._groups)
        if os.getpid() == 1:  # a sandbox's first process ends all the others with one signal
            groups = groups[:1]
        for group in groups:
            confine.kill(group)
        self._groups.clear()
        try:
            while True:
                os.wait()
        except ChildProcessError:
            pass


def _reap(process: int) -> int | None:
    """Collect every child that has ended, and return this one's status if it is among them."""
    found = None
    try:
        while True:
            ended, status = os.waitpid(-1, os.WNOHANG)
            if not ended:
                break
            if ended == process and os.WIFSIGNALED(status):
                found = 128 + os.WTERMSIG(status)
            elif ended == process:
                found = os.WEXITSTATUS(status)
    except ChildProcessError:
        pass
    return found
