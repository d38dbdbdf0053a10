"""Read trace files as conversations, in memory that does not grow with the files.

A conversation's spans may lie anywhere in any of the files. So one pass sets what we need of each aside in a temporary
file, and an index on disk then gives them back a conversation at a time.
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
from datetime import UTC, datetime
from operator import itemgetter
from pathlib import Path
from typing import IO, Any

import orjson

from ..._util.files import fingerprint
from ...errors import InputError, clip
from ...message import Json
from .conversation import Conversation, assemble
from .spans import MALFORMED, MODEL, Row, Span, in_range, problem, read_span, spans_in

MAX_RECORD_BYTES = 256 << 20
NAMED = 20

_SUFFIXES = {".json", ".jsonl", ".ndjson", ".gz"}
# A span without a conversation id belongs with the rest of its trace, and failing that the trace is the conversation.
_GROUPED = """
SELECT coalesce(nullif(conversation, ''), (
    SELECT min(conversation) FROM parts AS other WHERE other.trace = parts.trace AND other.conversation > ''
), trace) AS id, start, length FROM parts ORDER BY id, start"""

_Groups = dict[tuple[str, str], list[tuple[Any, ...]]]
"""One record's spans, by trace and conversation."""


@dataclass
class Intake:
    """What became of the input. It is complete once the conversations have been gone through."""

    spans: int = 0
    """Chat log records included."""
    conversations: int = 0
    gaps: int = 0
    """Conversations that cannot be scored."""
    repeated: int = 0
    orphans: int = 0
    """Spans whose parent is missing. They are used."""
    unreadable: int = 0
    problems: list[str] = field(default_factory=list)
    """The first of the unreadable, each with its place and cause."""


class Traces:
    """The conversations in files or folders of OTLP JSON or chat logs. It can be iterated more than once."""

    def __init__(self, *sources: str | os.PathLike[str]) -> None:
        self.intake = Intake()
        try:
            # Both are on disk, and gone once they are closed.
            self._db, self._aside = (
                sqlite3.connect("", check_same_thread=False),
                tempfile.TemporaryFile(buffering=0),
            )
            for resource in (self._db, self._aside):
                weakref.finalize(self, resource.close)
            self._db.executescript(
                "PRAGMA journal_mode = OFF; CREATE TABLE parts (trace, conversation, start, length)"
            )
            for path in [path for source in sources for path in _files(Path(source))]:
                for line, record in self._read(path):
                    self._add(record, path, line)
            self._db.execute("CREATE INDEX by_trace ON parts (trace, conversation)")
        except (sqlite3.Error, OSError) as error:
            raise InputError(
                f"cannot set the spans aside ({error}); point TMPDIR at a disk with room"
            ) from None
        if not self.intake.spans:
            why = f": {self.intake.problems[0]}" if self.intake.problems else ""
            raise InputError(
                f"no spans or chat logs in {clip(', '.join(map(str, sources)), 200)}{why}"
            )

    def __iter__(self) -> Iterator[Conversation]:
        repeated = orphans = conversations = gaps = 0
        for id, parts in itertools.groupby(self._db.execute(_GROUPED), itemgetter(0)):
            spans: list[Span] = []
            for _, start, length in parts:
                self._aside.seek(start)
                spans += map(Span._make, marshal.loads(self._aside.read(length)))
            ids = {span.id for span in spans}
            repeated += len(spans) - len(ids)
            orphans += len({span.id for span in spans if span.parent and span.parent not in ids})
            if conversation := assemble(id, spans):
                conversations += 1
                gaps += bool(conversation.gap)
                yield conversation
        vars(self.intake).update(
            repeated=repeated, orphans=orphans, conversations=conversations, gaps=gaps
        )

    def _read(self, path: Path) -> Iterator[tuple[int, Any]]:
        try:
            with (
                gzip.open(path)
                if path.suffix.lower() == ".gz"
                else path.open("rb", 1 << 20) as file
            ):
                yield from self._records(file, path)  # type: ignore[arg-type]
        except (EOFError, zlib.error):
            self._skip(str(path), "the archive is cut short or damaged")
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror or error}") from None

    def _records(self, file: IO[bytes], path: Path) -> Iterator[tuple[int, Any]]:
        """Each line's value, or the one value of a file that is laid out over many lines."""
        first = True
        for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_BYTES + 1), b""), 1):
            if first and b"\0" in line[:4]:
                raise InputError(f"{path} is not UTF-8 text; save it as UTF-8")
            line = line.removeprefix(codecs.BOM_UTF8)
            if not line or line.isspace():
                continue
            whole, first = first and line.strip() in (b"{", b"[", b"[{"), False
            if whole:
                line += file.read(MAX_RECORD_BYTES)
            if len(line) > MAX_RECORD_BYTES:
                raise InputError(
                    f"{path}:{number}: past the limit of 256 MiB for one JSON value; write JSON Lines"
                )
            try:
                value = orjson.loads(line)
            except orjson.JSONDecodeError as error:
                self._skip(f"{path}:{number + (error.lineno - 1) * whole}", problem(error))
                continue
            for record in (
                value if isinstance(value, list) and not _is_one_conversation(value) else [value]
            ):
                yield number, record

    def _add(self, record: Any, path: Path, line: int) -> None:
        groups: _Groups = defaultdict(list)
        otlp = isinstance(record, dict) and "resourceSpans" in record
        try:
            for number, item in enumerate(spans_in(record) if otlp else [record], 1):
                try:
                    trace, conversation, span = (
                        read_span(item) if otlp else read_log(item, self.intake.spans)
                    )
                except MALFORMED as error:
                    self._skip(
                        f"{path}:{line}, span {number}" if otlp else f"{path}:{line}",
                        problem(error),
                    )
                else:
                    groups[trace, conversation].append(span)
                    self.intake.spans += 1
        except MALFORMED as error:
            self._skip(f"{path}:{line}", problem(error))
        self._set_aside(groups)

    def _set_aside(self, groups: _Groups) -> None:
        start, parts, index = (
            self._aside.tell(),
            [marshal.dumps(spans) for spans in groups.values()],
            [],
        )
        for (trace, conversation), part in zip(groups, parts, strict=True):
            index.append((trace, conversation, start, len(part)))
            start += len(part)
        self._aside.write(b"".join(parts))
        if self._aside.tell() != start:
            raise OSError("the disk is full")
        self._db.executemany("INSERT INTO parts VALUES (?, ?, ?, ?)", index)

    def _skip(self, where: str, why: str) -> None:
        self.intake.unreadable += 1
        if len(self.intake.problems) < NAMED:
            self.intake.problems.append(f"{where}: {why}")


def _is_one_conversation(items: list[Any]) -> bool:
    return all(isinstance(i, dict) and "role" in i and i.keys().isdisjoint(IDS) for i in items)


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(
        f
        for f in path.rglob("*")
        if f.suffix.lower() in _SUFFIXES and f.is_file() and f.name[0] != "."
    )


IDS = ("conversation_id", "session_id", "thread_id")
_TIMES = ("timestamp", "time", "created_at", "created")


def read_log(record: Any, position: int) -> Row:
    """A record as the span of a model call. `position` tells apart messages that have neither time nor id."""
    record = {"messages": record} if isinstance(record, list) else record
    if not isinstance(record, dict) or not (
        isinstance(record.get("messages"), list) or "role" in record
    ):
        raise ValueError(
            "it is neither OTLP spans (resourceSpans) nor a chat log (messages, or role)"
        )
    conversation, start = _first(record, IDS), _nanoseconds(_first(record, _TIMES))
    if "messages" in record:
        id, heard, said = fingerprint(record["messages"], start), record["messages"], list[Json]()
        conversation = _first(record, (*IDS, "id")) or id
    elif conversation is None:
        raise ValueError(f"a message on its own needs one of {', '.join(IDS)}")
    else:
        id = fingerprint(record, 0 if start or "id" in record else position)
        heard, said = ([], [record]) if record["role"] == "assistant" else ([record], [])
    span = Span(id, "", MODEL, start, start, None, heard, said, name=str(record.get("model") or ""))
    return id, str(conversation), tuple(span)


def _first(record: Json, names: tuple[str, ...]) -> Any:
    return next((str(record[name]) for name in names if record.get(name) not in (None, "")), None)


def _nanoseconds(time: str | None) -> int:
    """From ISO 8601, which is UTC unless it says otherwise, or from a count since 1970 in any usual unit."""
    if time is None:
        return 0
    try:
        seconds = float(time)
    except ValueError:
        moment = datetime.fromisoformat(time)
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    while 1e11 < seconds < 1e21:
        seconds /= 1000
    return in_range(int(seconds * 1e9))
