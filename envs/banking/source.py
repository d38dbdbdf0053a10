"""Make a task's starting world from tau2's folder, which is read once for all of its tasks."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import orjson
from pydantic import BaseModel, ConfigDict, TypeAdapter

from agentgym_eval import Document, InputError
from agentgym_eval.worlds import Start, WorldSpec

from .retrieval import Library
from .values import digest
from .world import Bank, Table, Tables, merged


class StoredTable(BaseModel):
    data: Table = {}


class Settings(BaseModel):
    """A task's `world` field."""

    model_config = ConfigDict(extra="forbid")

    rows: dict[str, Table] = {}
    """Merged into the database, by table and key."""
    graded_reads: list[str] = []
    embeddings: str | None = None


class Contents(NamedTuple):
    tables: Tables
    library: Library
    version: str
    files: list[Path]


def contents(seed: Path, embeddings: str | None) -> Contents:
    """Read a db.json and the documents beside it, unless that was done since their last edit."""
    files = [seed, *(seed.parent / "documents").glob("*")]
    if len(files) == 1 or not seed.is_file():
        raise InputError(f"{seed} must be tau2's db.json, with the folder documents beside it")
    return _read(seed, embeddings, tuple((file, file.stat().st_mtime_ns) for file in files))


@lru_cache(maxsize=4)
def _read(seed: Path, embeddings: str | None, edits: object) -> Contents:
    stored = Document(seed).validate(TypeAdapter(dict[str, StoredTable]))
    tables = {name: table.data for name, table in stored.items()}
    library = Library(seed.parent, embeddings)
    files = [seed, *library.knowledge.files]
    files += [*(seed.parent / "prompts").rglob("*"), *(seed.parent / "tasks").glob("*")]
    return Contents(tables, library, _version([tables, library.knowledge.version]), files)


def _version(value: object) -> str:
    return digest(16, orjson.dumps(value).decode())


class BankSource:
    def start(self, spec: WorldSpec) -> Start:
        if spec.seed is None:
            raise InputError("a banking task needs a seed, which is tau2's db.json")
        settings = spec.validate(Settings)
        found = _for_document(spec.document, spec.seed, settings.embeddings)
        tables = merged(found.tables, settings.rows)
        bank = Bank(tables, frozenset(settings.graded_reads), found.library)
        version = _version([found.version, settings.rows, sorted(bank.graded_reads)])
        return Start(bank, version, files=found.files)


@lru_cache(maxsize=1)
def _for_document(tasks: Document, seed: Path, embeddings: str | None) -> Contents:
    """Look for edits once for each reading of a file of tasks, and not once for each task."""
    return contents(seed, embeddings)
