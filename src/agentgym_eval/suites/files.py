"""Find a suite's files: its manifest and its tasks, or another format that an importer reads."""

import inspect
import re
from collections.abc import Sequence
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path
from typing import NamedTuple

from .._util.documents import Document
from ..domain import Domain
from ..errors import InputError
from ..message import Json
from ..task import Definition, Task
from .schema import SuiteFile

PERSONA_FILES = ("personas.yaml", "personas.yml")
_MANIFEST_NAMES = {"suite.yaml", "suite.yml"}
_SUFFIXES = {".yaml", ".yml", ".json"}


class SuiteDefinition(NamedTuple):
    """A suite as it was written, in files or in Python."""

    name: str
    """Its name, unless the manifest gives one."""
    manifest: Definition
    tasks: Sequence[Definition | Task]
    """A `Task` here comes from another suite, and is taken as it is."""
    domain: Domain | None = None
    """The domain, if it was given as an object and not by name."""
    home: Path | None = None
    """The folder that may hold a file of personas."""
    paths: Sequence[Path] = ()
    """The files and folders to watch for edits."""
    bundled: bool = False
    foreign: bool = False
    """Whether its tasks come from another tool, so that they are graded as they stand."""


def read_suite_files(path: Path, app: Json | None = None) -> SuiteDefinition:
    """`app` has fields that take the place of those in the manifest's `app` block."""
    return _imported(path, {}) or _written(path, app)


def import_with_options(path: Path, options: Json) -> SuiteDefinition:
    """Read another tool's folder, whose importer gets the options as keywords."""
    definition = _imported(path, options)
    if definition is None:
        raise InputError(f"{path} takes no options, but is given {', '.join(options)}")
    return definition


def listed_tasks(document: Document) -> list[Definition]:
    """Return the definitions of the tasks in a document's list `tasks`."""
    count = len(document.data["tasks"])
    return [_definition(document, "tasks", index) for index in range(count)]


def _definition(document: Document, *location: int | str) -> Definition:
    return Definition(document, document.path.parent, location)


@cache
def _importers() -> EntryPoints:
    return entry_points(group="agentgym.importers")


def _imported(path: Path, options: Json) -> SuiteDefinition | None:
    """An importer turns a folder that it knows into the fields of `suite.yaml`, plus `tasks`.

    A `suite.yaml` in the folder changes those fields, unless it describes a suite of its own.
    """
    if path.name.lower() in _MANIFEST_NAMES:
        path = path.parent
    if not path.is_dir():
        return None
    manifests = [path / name for name in sorted(_MANIFEST_NAMES) if (path / name).exists()]
    own = Document(manifests[0]) if manifests else Document(path, {})
    own.data = own.data or {}
    if not isinstance(own.data, dict) or own.data.keys() & {"domain", "app"}:
        return None
    for importer in _importers():
        load = importer.load()
        try:
            inspect.signature(load).bind(path, **options)
        except TypeError:  # these options are another importer's
            continue
        fields = load(path, **options)
        if fields:
            tasks = listed_tasks(Document(path, {"tasks": fields.pop("tasks")}))
            own.validate(SuiteFile)  # here, where an error can still name the line
            manifest = Definition(Document(own.path, _overridden(fields, own.data)), path)
            paths = [path, *path.iterdir()]
            return SuiteDefinition(path.stem, manifest, tasks, home=path, paths=paths, foreign=True)
    return None


def _overridden(fields: Json, own: Json) -> Json:
    """An importer's fields under a `suite.yaml`, which may change just a part of the protocol."""
    merged = fields | own
    if fields.get("protocol") and own.get("protocol") is not None:
        changes = [f"suite.yaml sets its {name}" for name in own["protocol"]]
        differences = [*changes, *fields["protocol"].get("differences", ())]
        merged["protocol"] = fields["protocol"] | own["protocol"] | {"differences": differences}
    return merged


def _written(path: Path, app: Json | None) -> SuiteDefinition:
    name = path.stem
    if path.name.lower() in _MANIFEST_NAMES:
        path = path.parent
    root = path if path.is_dir() else path.parent
    homes = [root]
    homes += [folder.parent for folder in (root, root.parent) if folder.name == "tasks"]
    beside = [file for home in homes for file in sorted(home.iterdir())]
    manifests = [file for file in beside if file.name.lower() in _MANIFEST_NAMES]
    manifest = Document(manifests[0]) if manifests else Document(root / "suite.yaml", {})
    manifest.data = manifest.data or {}
    if app and isinstance(manifest.data, dict):
        block = (manifest.data.get("app") or {}) | app
        manifest = Document(manifest.path, manifest.data | {"app": block})

    watched = [file for file in _task_paths(path) if file not in manifests]
    if isinstance(manifest.data, dict) and "app" in manifest.data:
        watched = [file for file in watched if file.parent != path or _is_not_the_apps(file)]
    tasks = []
    for document in (Document(file) for file in watched if file.is_file()):
        if isinstance(document.data, list):
            tasks += [_definition(document, index) for index in range(len(document.data))]
        elif document.data is not None:
            tasks.append(_definition(document))
    if not tasks:
        raise InputError(f"{path} holds no tasks; a task file ends in .yaml, .yml or .json")
    paths = [*homes, *manifests, *watched]
    home = manifest.path.parent
    return SuiteDefinition(name, _definition(manifest), tasks, home=home, paths=paths)


def _is_not_the_apps(file: Path) -> bool:
    """An app's own files, such as package.json, may stand beside its suite.yaml."""
    if file.is_dir() or file.name.lower().startswith("task"):
        return True
    return re.search(rb"""\b(graders|goal)["']?\s*:""", file.read_bytes()) is not None


def _task_paths(path: Path) -> list[Path]:
    """List the files that may hold tasks, and the folders in which more could appear."""
    if not path.is_dir():
        if path.suffix.lower() not in _SUFFIXES:
            raise InputError(f"{path} is not a task file, which ends in .yaml, .yml or .json")
        return [path]
    found = sorted(path.iterdir())
    if (path / "tasks").is_dir():
        found = [path / "tasks", *sorted((path / "tasks").rglob("*"))]
    paths = []
    for file in found:
        is_hidden = any(part.startswith(".") for part in file.relative_to(path).parts)
        if is_hidden or file.name in PERSONA_FILES:
            continue
        if file.is_dir() or file.suffix.lower() in _SUFFIXES:
            paths.append(file)
    return paths
