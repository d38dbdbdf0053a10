"""A shell in which an agent can read some files, and reach nothing else."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from typing import IO, NamedTuple

from ..errors import InputError, ToolError
from ..sandbox import Folder, bubblewrap, read_only, start_process, system_mounts, why_no_bubblewrap
from .articles import Article

MAX_SECONDS = 30
MAX_OUTPUT = 1 << 20
MAX_COMMAND = 10_000

# In KiB: each process's memory, and the files that take the output. Then the number of processes.
_LIMITED = 'ulimit -v 1048576 -f 2048 -c 0 -u 256; exec bash -c "$0" bash'
_ENVIRONMENT = {"PATH": "/usr/bin:/bin:/usr/local/bin", "HOME": "/articles", "LC_ALL": "C.UTF-8"}


class Output(NamedTuple):
    """What a command printed, and its exit status."""

    stdout: str
    stderr: str
    status: int


class Shell:
    """Runs commands in a sandbox that has no network, and in which nothing can be written.

    Args:
        files: The text of each file in the working folder, by its name.
    """

    def __init__(self, files: Mapping[str, str]) -> None:
        require_sandbox()
        self._folder = Folder("articles")
        for name, text in files.items():
            if "/" in name:
                raise InputError(f"{name!r} is a path, and a shell's files take plain names")
            path = self._folder.path / name
            path.write_text(text, encoding="utf-8")
            path.chmod(0o444)
        self._sandbox = [*bubblewrap(), *system_mounts()]
        self._sandbox += [*read_only(self._folder.path, "/articles"), "--chdir", "/articles"]
        for place in ["/proc", "/dev", "/"]:
            self._sandbox += ["--remount-ro", place]

    def run(self, command: str) -> Output:
        """Run a bash command. Raises `ToolError` if it takes too long."""
        if "\0" in command or len(command) > MAX_COMMAND:
            raise ToolError(f"a command has at most {MAX_COMMAND} characters, and no null byte")
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            process = start_process(
                [*self._sandbox, "bash", "-c", _LIMITED, command],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env=_ENVIRONMENT,
            )
            try:
                status = process.wait(MAX_SECONDS)
            except subprocess.TimeoutExpired:
                raise ToolError(f"the command was stopped after {MAX_SECONDS} seconds") from None
            finally:
                process.kill()  # and all that it started goes with it
                process.wait()
            return Output(_printed(stdout), _printed(stderr), status)


def require_sandbox() -> None:
    problem = why_no_bubblewrap()
    if problem:
        raise InputError(
            f"the shell over the articles needs bubblewrap, on Linux ({problem}); "
            "install it, or search with bm25 and grep instead"
        )


def files_for(articles: Iterable[Article]) -> dict[str, str]:
    """Give each article a Markdown file, and list them all in INDEX.md."""
    files = {"INDEX.md": ""}
    lines = []
    for article in articles:
        stem = re.sub(r"^[.-]|[^\w.-]", "_", article.id)[:60]
        name, number = f"{stem}.md", 1
        while name in files:
            number += 1
            name = f"{stem}-{number}.md"
        files[name] = article.content
        if article.title not in article.content:
            files[name] = f"# {article.title}\n\n{article.content}"
        lines.append(f"{name}: {article.title}\n")
    files["INDEX.md"] = "".join(lines)
    return files


def _printed(file: IO[bytes]) -> str:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    text = file.read(MAX_OUTPUT).decode(errors="replace")
    if size > MAX_OUTPUT:
        text += "\n(The rest was cut.)"
    return text
