"""Bounds on the SQL that stands in seeds and task files."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager

MAX_BYTES = 2 * 10**9  # SQLite serializes no more
MAX_SECONDS = 20
"""Of CPU time, and one more for each megabyte of SQL."""


def confine(connection: sqlite3.Connection) -> None:
    """Keep a database from other files, and from filling the memory."""
    connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # VACUUM INTO attaches too
    (page,) = connection.execute("PRAGMA page_size").fetchone()
    connection.execute(f"PRAGMA max_page_count = {MAX_BYTES // page}")


@contextmanager
def bounded(connection: sqlite3.Connection, sql: str) -> Iterator[None]:
    """Around running `sql`, which no timeout of the event loop could stop. Names the bound that it meets."""
    seconds = MAX_SECONDS + len(sql) / 1e6
    deadline = time.thread_time() + seconds
    connection.set_progress_handler(lambda: time.thread_time() > deadline, 1000)
    try:
        yield
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname == "SQLITE_INTERRUPT":
            if time.thread_time() <= deadline:  # the handler swallows Ctrl-C
                raise KeyboardInterrupt from None
            problem = f"the SQL was still running after {seconds:.0f} s, which is the limit"
        elif error.sqlite_errorname == "SQLITE_FULL":
            problem = "the database grew past the limit of 2 GB"
        elif "too many attached" in str(error):
            problem = "the SQL may open no other file, so leave out ATTACH and VACUUM"
        else:
            raise
        raise sqlite3.OperationalError(problem) from None
    finally:
        connection.set_progress_handler(None, 0)
