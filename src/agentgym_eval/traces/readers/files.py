"""Read trace files as conversations, in memory that does not grow with the files.

A conversation's spans may lie anywhere in any of the files. So one pass copies what we need of each
span to a temporary file, and an index on disk then gives them back one conversation at a time.
"""

import codecs
import gzip
import itertools
import marshal
import os
import sqlite3
import tempfile
import weakref
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path
from typing import IO, Any, cast

import orjson

from ...errors import InputError, clip
from ...models.reading import MALFORMED
from ...runs.conversations import Conversation, problem
from .conversation import assemble
from .logs import is_one_conversation, read_record
from .spans import SpanRecord, read_span, spans_in

MAX_RECORD_BYTES = 256 << 20
MAX_NAMED_PROBLEMS = 20

_SUFFIXES = {".json", ".jsonl", ".ndjson", ".gz"}
# A span without a conversation id takes that of another span in its trace. If none has one, the
# trace is the conversation.
_GROUPED = """
SELECT coalesce(nullif(conversation, ''), (
    SELECT min(conversation) FROM parts AS other
    WHERE other.trace = parts.trace AND other.conversation > ''
), trace) AS id, start, length FROM parts ORDER BY id, start"""

_Groups = dict[tuple[str, str], list[tuple[Any, ...]]]
"""One record's spans, by trace and conversation."""


@dataclass
class Intake:
    """Counts of what was read. They are complete once the conversations have been iterated."""

    spans: int = 0
    """This includes the records of chat logs."""
    conversations: int = 0
    gaps: int = 0
    """Conversations that cannot be scored."""
    repeated: int = 0
    orphans: int = 0
    """Spans whose parent is missing. They are used."""
    unreadable: int = 0
    problems: list[str] = field(default_factory=list)
    """The place and cause of the first unreadable records."""


class Traces:
    """The conversations in files or folders of OTLP JSON or chat logs.

    It can be iterated more than once.
    """

    def __init__(self, *sources: str | os.PathLike[str]) -> None:
        self.intake = Intake()
        try:
            # Both are on disk, and are deleted when they are closed.
            self._db = sqlite3.connect("", check_same_thread=False)
            self._spool = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            for resource in (self._db, self._spool):
                weakref.finalize(self, resource.close)
            self._db.executescript(
                "PRAGMA journal_mode = OFF; CREATE TABLE parts (trace, conversation, start, length)"
            )
            paths = [path for source in sources for path in _files(Path(source))]
            for path in paths:
                for line, record in self._read(path):
                    self._add(record, path, line)
            self._db.execute("CREATE INDEX by_trace ON parts (trace, conversation)")
        except (sqlite3.Error, OSError) as error:
            raise InputError(
                f"cannot copy the spans to a temporary file ({error}); "
                "point TMPDIR at a disk with room"
            ) from None
        if not self.intake.spans:
            names = clip(", ".join(map(str, sources)), 200)
            if self.intake.problems:
                raise InputError(f"no spans or chat logs in {names}: {self.intake.problems[0]}")
            raise InputError(f"no spans or chat logs in {names}")

    def __iter__(self) -> Iterator[Conversation]:
        repeated = orphans = conversations = gaps = 0
        for id, parts in itertools.groupby(self._db.execute(_GROUPED), itemgetter(0)):
            spans: list[SpanRecord] = []
            for _, start, length in parts:
                self._spool.seek(start)
                spans += map(SpanRecord._make, marshal.loads(self._spool.read(length)))
            ids = {span.id for span in spans}
            repeated += len(spans) - len(ids)
            orphans += len({span.id for span in spans if span.parent and span.parent not in ids})
            conversation = assemble(id, spans)
            if conversation:
                conversations += 1
                if conversation.gap:
                    gaps += 1
                yield conversation
        self.intake.repeated = repeated
        self.intake.orphans = orphans
        self.intake.conversations = conversations
        self.intake.gaps = gaps

    def _read(self, path: Path) -> Iterator[tuple[int, Any]]:
        """Each record in a file, with its line number."""
        try:
            with _open(path) as file:
                for line, value in self._values(file, path):
                    if isinstance(value, list) and not is_one_conversation(value):
                        for record in value:
                            yield line, record
                    else:
                        yield line, value
        except (EOFError, zlib.error):
            self._skip(str(path), "the archive is cut short or damaged")
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror or error}") from None

    def _values(self, file: IO[bytes], path: Path) -> Iterator[tuple[int, Any]]:
        """Each line's JSON value, or the one value of a file that is laid out over many lines."""
        is_first = True
        for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_BYTES + 1), b""), 1):
            if is_first and b"\0" in line[:4]:
                raise InputError(f"{path} is not UTF-8 text; save it as UTF-8")
            line = line.removeprefix(codecs.BOM_UTF8)
            if not line or line.isspace():
                continue
            is_indented = is_first and line.strip() in (b"{", b"[", b"[{")
            is_first = False
            if is_indented:
                line += file.read(MAX_RECORD_BYTES)
            if len(line) > MAX_RECORD_BYTES:
                raise InputError(
                    f"{path}:{number}: past the limit of 256 MiB for one JSON value; "
                    "write JSON Lines"
                )
            try:
                value = orjson.loads(line)
            except orjson.JSONDecodeError as error:
                if is_indented:
                    number += error.lineno - 1
                self._skip(f"{path}:{number}", problem(error))
            else:
                yield number, value

    def _add(self, record: Any, path: Path, line: int) -> None:
        groups: _Groups = defaultdict(list)
        try:
            if isinstance(record, dict) and "resourceSpans" in record:
                self._group_spans(record, groups, f"{path}:{line}")
            else:
                trace, conversation, span = read_record(record, self.intake.spans)
                groups[trace, conversation].append(span)
                self.intake.spans += 1
        except MALFORMED as error:
            self._skip(f"{path}:{line}", problem(error))
        self._store(groups)

    def _group_spans(self, request: Any, groups: _Groups, where: str) -> None:
        for number, item in enumerate(spans_in(request), 1):
            try:
                trace, conversation, span = read_span(item)
            except MALFORMED as error:
                self._skip(f"{where}, span {number}", problem(error))
            else:
                groups[trace, conversation].append(span)
                self.intake.spans += 1

    def _store(self, groups: _Groups) -> None:
        """Append each group of spans to the temporary file, and index it."""
        offset = self._spool.tell()
        parts = []
        index = []
        for (trace, conversation), spans in groups.items():
            part = marshal.dumps(spans)
            parts.append(part)
            index.append((trace, conversation, offset, len(part)))
            offset += len(part)
        self._spool.write(b"".join(parts))
        if self._spool.tell() != offset:
            raise OSError("the disk is full")
        self._db.executemany("INSERT INTO parts VALUES (?, ?, ?, ?)", index)

    def _skip(self, where: str, why: str) -> None:
        self.intake.unreadable += 1
        if len(self.intake.problems) < MAX_NAMED_PROBLEMS:
            self.intake.problems.append(f"{where}: {why}")


def _open(path: Path) -> IO[bytes]:
    if path.suffix.lower() == ".gz":
        return cast(IO[bytes], gzip.open(path))
    return path.open("rb", 1 << 20)


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in _SUFFIXES and file.is_file() and not file.name.startswith(".")
    )
