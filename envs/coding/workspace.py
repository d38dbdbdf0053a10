"""The world of a coding episode.

Its state is the files that differ from the repository, which the sandbox reports after each call.
The sandbox itself starts with the first call and can be made again from them, so forking, pickling
and regrading need none.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from agentgym_eval import Change, InputError, ToolError
from agentgym_eval.sandbox import Folder

from .sandbox.backends import choose
from .sandbox.install import install_mounts
from .sandbox.interpreter import interpreter
from .sandbox.process import Sandbox, SandboxDied
from .sandbox.repository import Files, Record
from .sandbox.setting import Setting

_NO_TIME_LIMIT = 10**8
_LOG_BYTES = 8000
_LISTED = 5
_LEFT_OUT = "not_submitted"


class Ran(NamedTuple):
    output: str
    status: int | None
    stopped: str
    """`time` or `output` if that limit was reached."""


class Workspace:
    def __init__(
        self, setting: Setting, files: Files | None = None, left_out: dict[str, str] | None = None
    ) -> None:
        self.setting = setting
        self.files = files or {}
        self.left_out = left_out or {}
        """What the agent changed but `files` could not take, with the reason."""
        self.forged = False
        """Whether grading saw the canary test pass, which it cannot honestly do."""
        self._sandbox: Sandbox | None = None
        self._base: Folder | None = None

    def check(self) -> None:
        choose(self.setting.image, self.setting.python)
        if self.setting.image:
            return
        python = interpreter(self.setting.python)
        if self.setting.runner == "pytest" and not python.has_pytest:
            raise InputError(f"{python.program} cannot import pytest; install pytest there")

    def ask(self, tool: str, **arguments: Any) -> Any:
        """Have the sandbox do something. Raises `ToolError` if it refuses."""
        sandbox = self._sandbox
        if not (sandbox and sandbox.usable):
            sandbox = self._start()
        try:
            reply = sandbox.ask({"tool": tool, **arguments}, arguments.get("seconds", 0))
        except SandboxDied:
            # It started well, so the call did this. Leaving the trial unscored would reward an
            # agent for it.
            raise ToolError(
                "the sandbox ended; the next call gets a new one, with the files as they were"
            ) from None
        if "files" in reply:
            self.files = {
                path: record for path, record in reply["files"].items() if is_inside(path)
            }
            self.left_out = reply["left_out"]
        if "error" in reply:
            raise ToolError(reply["error"])
        return reply["result"]

    def run(self, command: str, keep: int | None = None) -> Ran:
        limits = self.setting.limits
        keep = keep or limits.output_bytes
        return Ran(**self.ask("shell", command=command, seconds=limits.command_seconds, keep=keep))

    def run_agent(
        self, command: str, install: Sequence[Path], kit: dict[Path, str], ignore: Sequence[str]
    ) -> tuple[int | None, str]:
        """Run a command-line agent, and take the files that it leaves. The SDK calls this.

        Returns its exit status, or None if it was stopped, and its output. Raises `InputError` if
        no sandbox can be had, and `ToolError` if this task cannot be played with this install.

        Args:
            install: Folders to show at their own paths.
            kit: Folders to show at other paths.
            ignore: Patterns for the new files that are the agent's own state.
        """
        try:
            self._start(install_mounts(install, self.setting) | kit)
        except SandboxDied as problem:
            raise InputError(f"the sandbox did not start: {problem}") from None
        try:
            self.ask("ignore", patterns=list(ignore))
            ran = Ran(**self.ask("shell", command=command, seconds=_NO_TIME_LIMIT, keep=_LOG_BYTES))
            self.ask("stop")  # so that no background job is half way through a file
        except ToolError:
            return None, "[the sandbox ended]"
        finally:
            self.close()
        if ran.stopped:
            return None, f"{ran.output}\n[stopped for too much {ran.stopped}]"
        return ran.status, ran.output

    def _start(self, mounts: dict[Path, str] | None = None) -> Sandbox:
        self.close()
        backend = choose(self.setting.image, self.setting.python)
        self._base = self.setting.repository.checkout()
        sandbox = self._sandbox = backend.start("shell", self.setting, self._base, mounts)
        sandbox.greet()
        if self.files:
            error = sandbox.ask({"tool": "apply", "files": self.files}, 0).get("error")
            if error:
                raise SandboxDied(f"cannot restore the files: {error}")
        return sandbox

    def close(self) -> None:
        sandbox, self._sandbox = self._sandbox, None
        if sandbox:
            if sandbox.usable:
                self.setting.repository.checkout()  # grading is next, so it counts as just used
            sandbox.close()
        self._base = None  # or every finished trial would keep its checkout

    def open(self, writes: bool = True) -> AbstractContextManager["Workspace"]:
        return nullcontext(self)

    def fork(self) -> "Workspace":
        """Copy the repository's files, but not running processes, `/tmp` or git's own state."""
        return Workspace(self.setting, self.files, self.left_out)

    def changes(self, start: "Workspace") -> tuple[Change, ...]:
        found = []
        for path in sorted(self.files | start.files):
            before, after = start._file(path), self._file(path)
            if before != after:
                found.append(Change("files", {"path": path}, before, after))
        for path, why in self.left_out.items():
            if path not in start.left_out:
                found.append(Change(_LEFT_OUT, {"path": path}, None, {"why": why}))
        return tuple(found)

    def _file(self, path: str) -> Record | None:
        if path in self.files:
            return self.files[path]
        return self.setting.repository.original(path)

    def restore(self, changes: tuple[Change, ...]) -> "Workspace":
        files, left_out = dict(self.files), dict(self.left_out)
        for change in changes:
            if change.table == _LEFT_OUT and change.after:
                left_out[change.key["path"]] = change.after["why"]
            else:
                files[change.key["path"]] = change.after
        return Workspace(self.setting, files, left_out)

    def records(self) -> Iterator[dict[str, Any]]:
        return iter(())  # reciting files can pass no test

    def __reduce__(self) -> tuple[Any, ...]:
        return Workspace, (self.setting, self.files, self.left_out)


def is_inside(path: str) -> bool:
    """Whether a path is plainly one of the repository's files."""
    return "\0" not in path and not {"", ".", "..", ".git"}.intersection(path.split("/"))


def named_with_reasons(left_out: dict[str, str]) -> str:
    named = [f"{path} ({why})" for path, why in left_out.items()]
    return ", ".join(first_few(named))


def first_few(items: list[str], indent: str = "") -> list[str]:
    """The start of a list, with a last item that says how many were left out."""
    if len(items) <= _LISTED:
        return items
    return [*items[:_LISTED], f"{indent}and {len(items) - _LISTED} more"]
