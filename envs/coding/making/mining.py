"""Turn a repository's history into a folder of verified tasks, newest commit first.

The folder holds all that its tasks need, and its log says where a second run has to go on.
"""

import json
import math
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from agentgym_eval import InputError, Model

from ..layout import is_named_as_test
from ..sandbox.backends import choose
from ..sandbox.repository import git, resolve
from .verifying import (
    LACKS_NAMES,
    LEAKS,
    NO_ENVIRONMENT,
    SAYS_TOO_LITTLE,
    Commit,
    Rejected,
    task_of,
)
from .writing import write_tasks

LOG = "log.jsonl"
TEST_SHARE = 0.2
_ALIKE = 0.6


@dataclass(frozen=True)
class Entry:
    """What became of one commit."""

    commit: str
    time: str
    task: str = ""
    reason: str = ""
    detail: str = ""
    writer: str = ""


def mine(
    source: Path,
    count: int,
    folder: Path,
    writer: Model | None,
    jobs: int,
    tell: Callable[[Entry], None],
) -> list[Entry]:
    """Add tasks until the folder has `count` or history ends. Return the whole log."""
    source, folder = source.resolve(), folder.resolve()
    if not source.is_dir():
        raise InputError(f"there is no folder {source}")
    head = resolve(source, "HEAD")
    choose(None, "a Python on the host")
    if writer:
        writer.endpoint("writer")  # a missing key shows now, not after the first build
    if (folder.is_file() or any(folder.glob("*"))) and not (folder / LOG).exists():
        raise InputError(f"{folder} is not empty, and was not made by mining")
    (folder / "tasks").mkdir(parents=True, exist_ok=True)
    (folder / LOG).touch()
    try:
        with FileLock(folder / ".lock", timeout=0):
            repo = _own_copy(source, head, folder)
            name = source.name.removesuffix(".git").lstrip(".")
            _add_tasks(repo, name, count, folder, writer, jobs, tell)
            log = list(_read_log(folder).values())
            _split(folder, [entry for entry in log if entry.task])
    except Timeout:
        raise InputError(f"another process is mining into {folder}") from None
    return log


def _own_copy(source: Path, head: str, folder: Path) -> Path:
    """Copy the history into the folder, so that the tasks outlive the clone."""
    repo = folder / "history.git"
    git(folder, "init", "--quiet", "--bare", "--template=", "--initial-branch=main", str(repo))
    last = git(repo, "for-each-ref", "--format=%(objectname)", "refs/heads/main").strip()
    if last:
        try:
            resolve(source, last)
        except InputError:
            raise InputError(f"{folder} was mined from another repository") from None
    # Every head keeps a branch, so that no task's commit is lost if history is rewritten.
    branches = ["+HEAD:refs/heads/main", f"HEAD:refs/heads/at-{head[:12]}"]
    git(
        repo,
        "fetch",
        "--quiet",
        "--update-shallow",
        "--no-write-fetch-head",
        str(source),
        *branches,
    )
    return repo


def _add_tasks(
    repo: Path,
    name: str,
    count: int,
    folder: Path,
    writer: Model | None,
    jobs: int,
    tell: Callable[[Entry], None],
) -> None:
    log = _read_log(folder)
    fixes = {entry.task: _fix(repo, entry.commit) for entry in log.values() if entry.task}
    if len(fixes) >= count:
        return
    commits = (commit for commit in _history(repo) if _is_open(log.get(commit.id), writer))
    verify = partial(task_of, repo, folder=folder, writer=writer)
    for commit, result in _in_order(verify, commits, jobs):
        entry = partial(Entry, commit.id, commit.time.isoformat(), writer=str(writer or ""))
        try:
            task = result.result()
            fix = _fix(repo, commit.id)
            for other, its_fix in fixes.items():
                if len(fix & its_fix) >= _ALIKE * max(len(fix), len(its_fix)):
                    raise Rejected("it repeats or reverts another task's fix", other)
        except Rejected as rejected:
            made = entry(reason=rejected.reason, detail=rejected.detail)
        else:
            made = entry(task=f"{name}-{commit.id[:8]}")
            _save(folder, {"id": made.task, **task})
            fixes[made.task] = fix
        _add_to_log(folder, made)
        tell(made)
        if len(fixes) >= count:
            return


def _in_order(
    work: Callable[[Commit], dict[str, Any]], commits: Iterable[Commit], jobs: int
) -> Iterator[tuple[Commit, Future[dict[str, Any]]]]:
    """Work on several commits at once, but yield them in order, so that `jobs` changes nothing."""
    pool = ThreadPoolExecutor(jobs)
    started = ((commit, pool.submit(work, commit)) for commit in commits)
    try:
        waiting = deque(islice(started, 8 * jobs))  # most are rejected at a glance
        while waiting:
            yield waiting.popleft()
            waiting.extend(islice(started, 1))
    finally:
        pool.shutdown(cancel_futures=True)


def _history(repo: Path) -> Iterator[Commit]:
    """Yield the commits that have one parent."""
    options = ["--min-parents=1", "--max-parents=1", "--no-renames", "--numstat", "-z"]
    listed = git(repo, "log", *options, "--format=%x00%x00%H %P %ct", "main", "--")
    for record in filter(None, re.split("\0{2,}", listed)):
        heading, _, files = record.partition("\0")
        id, parent, seconds = heading.split()
        lines = {
            path: int(added.replace("-", "0")) + int(removed.replace("-", "0"))
            for added, removed, path in re.findall(r"([\d-]+)\t([\d-]+)\t([^\0]+)", files)
        }
        yield Commit(id, parent, datetime.fromtimestamp(int(seconds), UTC), lines)


def _is_open(entry: Entry | None, writer: Model | None) -> bool:
    """Whether a commit is new, or might fare better this time."""
    if entry is None or entry.reason == NO_ENVIRONMENT:
        return True
    has_new_writer = writer is not None and str(writer) != entry.writer
    return has_new_writer and entry.reason in (SAYS_TOO_LITTLE, LACKS_NAMES, LEAKS)


def _fix(repo: Path, commit: str) -> set[str]:
    """Return the lines of code that a commit adds or removes, which a revert has in common."""
    patch = git(repo, "diff-tree", "--patch", "--unified=0", f"{commit}^", commit, "--", "*.py")
    lines = set()
    for part in re.split(r"(?m)^diff --git a/", patch):
        if not is_named_as_test(part.partition(" b/")[0]):
            changed = re.findall(r"(?m)^[+-](.*)", part.partition("\n@@")[2])
            lines |= {"".join(line.split()) for line in changed}
    return {line for line in lines if line and not line.startswith("#")}


def _split(folder: Path, entries: list[Entry]) -> None:
    """Put the newest tasks in `test`, and the rest in `train`.

    A task keeps its split, since a model may have been trained on it. So a later one goes by the
    border that is already there.
    """
    tasks = {entry: _load(folder, entry.task) for entry in entries}
    times = sorted(entry.time for entry in entries)
    tested = [entry.time for entry, task in tasks.items() if task.get("split") == "test"]
    border = min(tested or times[-math.ceil(TEST_SHARE * len(times)) :], default="")
    for entry, task in tasks.items():
        if "split" not in task:
            split = "test" if entry.time >= border else "train"
            _save(folder, {"id": entry.task, "split": split, **task})


def _load(folder: Path, id: str) -> dict[str, Any]:
    text = (folder / "tasks" / f"{id}.yaml").read_text(encoding="utf-8")
    task: dict[str, Any] = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))[0]
    return task


def _save(folder: Path, task: dict[str, Any]) -> None:
    """Write a task's file whole or not at all."""
    draft = folder / "tasks" / ".draft.yaml"
    draft.unlink(missing_ok=True)
    write_tasks(draft, [task])
    draft.replace(folder / "tasks" / f"{task['id']}.yaml")


def _add_to_log(folder: Path, entry: Entry) -> None:
    with (folder / LOG).open("a+b") as file:
        file.seek(max(file.tell() - 1, 0))
        if file.read() not in (b"", b"\n"):  # an editor dropped the last one
            file.write(b"\n")
        file.write(json.dumps(asdict(entry)).encode() + b"\n")


def _read_log(folder: Path) -> dict[str, Entry]:
    """Return the last entry for each commit. A task whose file was deleted stays rejected."""
    entries = {}
    for number, line in enumerate((folder / LOG).read_bytes().splitlines(), 1):
        if not line.strip():
            continue
        try:
            entry = Entry(**json.loads(line))
        except (ValueError, TypeError):
            raise InputError(f"{folder / LOG}: line {number} is damaged; delete it") from None
        if entry.task and not (folder / "tasks" / f"{entry.task}.yaml").exists():
            entry = Entry(entry.commit, entry.time, reason="its task was deleted")
        entries[entry.commit] = entry
    return entries
