"""Run a SQL script, as a person or `pg_dump` writes it, inside one database.

This is not left to psql, which would follow a dump's `\\connect` into a real database. Scripts
stay bytes, since a dump names its own encoding.
"""

import codecs
import gzip
import re
import subprocess
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

import psycopg

from ..._util.files import MAX_TEXT_BYTES
from ...errors import InputError
from .process import find_program

_BLANK = re.compile(rb"(?:\s+|--[^\r\n]*)*")
_TOKEN = re.compile(
    rb"""--[^\r\n]*
    | [eE]'(?:[^'\\]+|\\.|'')*+'
    | '[^']*' | "[^"]*"
    | (\$(?:[A-Za-z_\x80-\xff][\w\x80-\xff]*)?\$).*?\1
    | (?i:BEGIN\s+ATOMIC\b)
    | [A-Za-z_\x80-\xff][\w$\x80-\xff]*
    | /\* | [();]""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_EDGE = re.compile(rb"/\*|\*/")
_COPY = re.compile(rb"COPY\b.*\bFROM\s+stdin\b", re.IGNORECASE | re.DOTALL)
_END_OF_DATA = re.compile(rb"^\\\.\r?$", re.MULTILINE)
_HARMLESS_COMMAND = re.compile(rb"\\(restrict|unrestrict|connect|c|echo|set\s+ON_ERROR_STOP)\b")
_DUMP_START = re.compile(rb"--\n-- PostgreSQL database dump\n")
_DUMP_END = "-- PostgreSQL database dump complete"
_DATABASE_SETTING = re.compile(
    rb'ALTER\s+DATABASE\s+(?:"[^"]*"|\S+)\s+(SET\s+(?!TABLESPACE).*)', re.IGNORECASE | re.DOTALL
)
# Statements about the server that a dump came from, or about its roles.
_SKIPPED = re.compile(
    rb"""(CREATE|ALTER|DROP)\s+(DATABASE|ROLE|USER|GROUP|TABLESPACE|SUBSCRIPTION|PUBLICATION)\b
    | ALTER\s+(SYSTEM|DEFAULT\s+PRIVILEGES)\b
    | ALTER\s[^;]*[^,\s]  # but not beside other changes, or to rename something called owner
      (?<!\sRENAME)(?<!\sCOLUMN)(?<!\sCONSTRAINT)(?<!\sATTRIBUTE)
      \s+OWNER\s+TO\s+("[^"]*"|\w+)\s*;?$
    | (GRANT|REVOKE|REASSIGN\s+OWNED|DROP\s+OWNED)\b
    | COMMENT\s+ON\s+(DATABASE|ROLE|TABLESPACE|SUBSCRIPTION|PUBLICATION|EXTENSION)\b
    | SET\s+(SESSION\s+AUTHORIZATION|ROLE|default_tablespace|transaction_timeout)\b""",
    re.VERBOSE | re.IGNORECASE,
)


class _Statement(NamedTuple):
    offset: int
    text: bytes
    data: bytes | None = None
    """The rows that follow a COPY."""


class ScriptError(ValueError):
    """A statement failed. The message starts with its line."""


def read_script(path: Path) -> bytes:
    """Read a seed as SQL, whether it is text or one of `pg_dump`'s archives."""
    if path.is_dir():
        return _unpack(path)
    try:
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rb") as file:
            script = _read_all(cast(IO[bytes], file), path)
        if script.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # from PowerShell's >
            script = script.decode("utf-16").encode()
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        problem = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read the seed {path}: {problem}") from None
    if script.startswith(b"PGDMP") or path.suffix.lower() == ".tar":
        return _unpack(path)
    if script.startswith(b"SQLite format"):
        raise InputError(f"the seed {path} is a SQLite database, which PostgreSQL cannot load")
    if b"\0" in script:  # libpq would drop the rest of that statement
        raise InputError(f"the seed {path} has null bytes, so it is not SQL; save it as UTF-8")
    script = script.removeprefix(codecs.BOM_UTF8)
    if re.match(rb"[^\n]*\r\n", script):  # Otherwise a carriage return is part of a value.
        script = script.replace(b"\r\n", b"\n")
    # Keys and triggers come last, so a part of a dump would load as a database without them.
    if _DUMP_START.match(script) and _DUMP_END.encode() not in script:
        raise InputError(
            f"the dump {path} was cut short; if it is whole, end it with the line {_DUMP_END!r}"
        )
    return script


def _read_all(source: IO[bytes], path: Path) -> bytes:
    """Read in pieces, since the size of what is packed is not known beforehand."""
    pieces = []
    size = 0
    for piece in iter(lambda: source.read(1 << 20), b""):
        size += len(piece)
        if size > MAX_TEXT_BYTES:
            raise InputError(
                f"the seed {path} is past the limit of 1 GiB of SQL; "
                "load it with a command, such as psql or pg_restore"
            )
        pieces.append(piece)
    return b"".join(pieces)


def _unpack(archive: Path) -> bytes:
    command = [str(find_program("pg_restore")), "--file=-", str(archive)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe) as restore:
        assert restore.stdout and restore.stderr
        script = _read_all(restore.stdout, archive)
        said = restore.stderr.read().decode(errors="replace").strip()
    if restore.returncode:
        raise InputError(f"cannot read the seed {archive}: {said}")
    return script


def run_script(connection: psycopg.Connection[Any], script: bytes) -> None:
    """Run each statement on a connection that is in autocommit mode."""
    for statement in _statements(script):
        try:
            _run(connection, statement)
        except psycopg.Error as error:
            is_policy = statement.text.upper().startswith(b"CREATE POLICY")
            if is_policy and error.diag.source_function == "get_role_oid":
                continue  # It is for a role that does not exist here.
            raise _error(script, statement.offset, str(error)) from None
    if connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE:
        raise _error(script, len(script), "a transaction is still open; end it with COMMIT")


def _run(connection: psycopg.Connection[Any], statement: _Statement) -> None:
    setting = _DATABASE_SETTING.match(statement.text)
    if setting:
        connection.execute(b"ALTER DATABASE %s %s" % (connection.pgconn.db, setting[1]))
    elif statement.data is not None:
        with connection.cursor().copy(statement.text) as copy:
            copy.write(statement.data)
    elif not _SKIPPED.match(statement.text):
        connection.execute(statement.text, prepare=False)


def _error(script: bytes, offset: int, problem: str) -> ScriptError:
    line = script.count(b"\n", 0, offset) + 1
    return ScriptError(f"line {line}: {problem}")


def _statements(script: bytes) -> Iterator[_Statement]:
    start = _skip_blanks(script, 0)
    while start < len(script):
        if script.startswith(b"\\", start):
            end = _end_of_line(script, start)
            if not _HARMLESS_COMMAND.match(script, start):
                command = script[start:end].split()[0].decode(errors="replace")
                raise _error(script, start, f"{command} is a command of psql, and is not SQL")
        else:
            end = _end_of_statement(script, start)
            text = script[start:end]
            data = None
            if _COPY.match(text):
                first_row = _end_of_line(script, end)
                last = _END_OF_DATA.search(script, first_row)
                if last is None:
                    raise _error(script, start, "the rows of this COPY do not end with \\.")
                data, end = script[first_row : last.start()], last.end()
            yield _Statement(start, text, data)
        start = _skip_blanks(script, end)


def _end_of_line(script: bytes, position: int) -> int:
    return script.find(b"\n", position) + 1 or len(script)


def _skip_blanks(script: bytes, position: int) -> int:
    while True:
        blank = _BLANK.match(script, position)
        position = blank.end() if blank else position
        if not script.startswith(b"/*", position):
            return position
        position = _end_of_comment(script, position)


def _end_of_comment(script: bytes, start: int) -> int:
    depth = 0
    for edge in _COMMENT_EDGE.finditer(script, start):
        depth += 1 if edge[0] == b"/*" else -1
        if depth == 0:
            return edge.end()
    raise _error(script, start, "this comment does not end")


def _end_of_statement(script: bytes, position: int) -> int:
    """Find the next semicolon that is outside quotes, comments, brackets and function bodies."""
    brackets = blocks = 0
    while True:
        token = _TOKEN.search(script, position)
        if token is None:
            return len(script)
        word, position = token[0].upper(), token.end()
        if word == b"/*":
            position = _end_of_comment(script, token.start())
        elif word == b"(":
            brackets += 1
        elif word == b")":
            brackets -= 1
        elif word.split() == [b"BEGIN", b"ATOMIC"] or (blocks and word == b"CASE"):
            blocks += 1
        elif blocks and word == b"END":
            blocks -= 1
        elif word == b";" and brackets <= 0 and not blocks:
            return position
