"""Load a suite by a domain's name, from files, or from the Python file that makes it."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, unquote

import orjson

from .._util.documents import Document
from .._util.files import file_times
from .._util.imports import anchor, import_object
from .._util.neighbours import forget_edited
from ..apps.in_process import App
from ..domain import installed_domains, load_domain
from ..errors import InputError, unknown
from ..message import to_json
from .files import SuiteDefinition, import_with_options, listed_tasks, read_suite_files
from .suite import Suite

SuiteLike = Suite | str | os.PathLike[str]

_APP_MARK = "?app="


class _Loaded(NamedTuple):
    suite: Suite
    state: object
    """What its files were like when it was loaded."""


# Thousands of environments may share a suite, so it is loaded again only after an edit.
_loaded: dict[str, _Loaded] = {}


def load_suite(source: SuiteLike) -> Suite:
    """Load a suite.

    Args:
        source: A bundled suite's name, a task file, a folder of them, a tau2-bench domain folder,
            or a `Suite` in Python as `file.py:name` or `module:name`. Another tool's folder may be
            followed by options, as in `banking_knowledge?retrieval=alltools`.
    """
    if isinstance(source, Suite):
        return source.as_of_now()
    if source == "":
        raise InputError("this suite was made in Python and has no file; pass it as suite=")
    if isinstance(source, str) and source in installed_domains():
        bundled = load_domain(source).suite
        if bundled:
            return _load_files(partial(read_suite_files, bundled), source, bundled=True)
    if isinstance(source, str) and _APP_MARK in source:
        name, _, fields = source.rpartition(_APP_MARK)
        read = partial(read_suite_files, Path(name), orjson.loads(unquote(fields)))
        return _load_files(read, source, bundled=False)
    path = Path(source).expanduser().resolve()
    if path.suffix == ".py":
        raise InputError(f"name the Suite's variable in {source} too, as in {source}:suite")
    if path.exists():
        return _load_files(partial(read_suite_files, path), str(path), bundled=False)
    name, _, query = os.fspath(source).partition("?")
    folder = Path(name).expanduser().resolve()
    if query and folder.is_dir():
        options = dict(parse_qsl(query, keep_blank_values=True))
        read = partial(import_with_options, folder, options)
        return _load_files(read, f"{folder}?{query}", bundled=False)
    if ":" in path.name:
        return _import_suite(anchor(os.fspath(source), Path.cwd()))
    problem = unknown("suite", source, installed_domains())
    raise InputError(f"no file or folder {path}, and {problem}")


def load_app_suite(source: SuiteLike, app: App) -> Suite:
    """Load a suite with an `App`'s settings. Its `source` holds them, for regrading."""
    name = source.source if isinstance(source, Suite) else os.fspath(source)
    path = Path(name.partition(_APP_MARK)[0]).expanduser().resolve()
    if not (name and path.exists()):
        raise InputError(f"an App plays a task file or a folder of them, and {name!r} is neither")
    fields = app.settings(path if path.is_dir() else path.parent)
    suite = load_suite(f"{path}{_APP_MARK}{quote(to_json(fields), safe='')}" if fields else path)
    if suite.app is None:
        raise InputError("give the App database= and writes=, or the suite an `app` block")
    if isinstance(source, Suite):
        return suite.select([task.id for task in source.tasks])
    return suite


def with_tasks(suite: Suite, document: Document) -> Suite:
    """Return a suite with the same defaults, and the document's list `tasks` as its tasks."""
    definition = suite.definition._replace(
        tasks=listed_tasks(document), bundled=False, foreign=True
    )
    return Suite.of(definition).changed(source=suite.source, domain_size=suite.domain_size)


def _load_files(read: Callable[[], SuiteDefinition], source: str, bundled: bool) -> Suite:
    earlier = _loaded.get(source)
    current = _state(earlier.suite if earlier else None, bundled)
    if earlier and earlier.state == current:
        return earlier.suite
    suite = Suite.of(read()._replace(bundled=bundled)).by_default()
    suite = suite.changed(source=source, reload=partial(load_suite, source))
    _loaded[source] = _Loaded(suite, _state(suite, bundled))
    return suite


def _state(suite: Suite | None, bundled: bool) -> object:
    code = None if bundled else forget_edited()
    return file_times(suite.files if suite else []), code


def _import_suite(reference: str) -> Suite:
    forget_edited()
    suite = import_object(reference)
    if not isinstance(suite, Suite):
        raise InputError(f"{reference} is a {type(suite).__name__}, not an agentgym Suite")
    return suite.as_of_now().changed(source=reference, reload=partial(load_suite, reference))
