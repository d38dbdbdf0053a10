"""Find a suite's files: by an installed domain's name, by path, or through another format's importer."""

import os
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path

from .._util.documents import Document, Location
from .._util.files import stamp
from .._util.neighbours import forget_edited
from ..domain import installed_domains, load_domain
from ..errors import InputError, unknown
from ..models import Model
from ..task import Task
from ..users import DEFAULT_MODELS, PROMPTS, Casting, Pins, read_personas, read_prompt
from ..worlds import Start
from .builder import TaskBuilder
from .deferred import defer
from .resources import Resources
from .schema import SuiteFile
from .suite import Suite
from .training import Training

SuiteLike = Suite | str | os.PathLike[str]

_MANIFEST_NAMES = {"suite.yaml", "suite.yml"}
_PERSONA_FILES = {"personas.yaml", "personas.yml"}
_SUFFIXES = {".yaml", ".yml", ".json"}

# Thousands of environments may share a suite, so it is loaded again only when one of its files changes.
_loaded: dict[str, tuple[Suite, list[Path], object]] = {}


def load_suite(source: SuiteLike) -> Suite:
    """Load a bundled suite by name, a task file, a folder of them, or a tau2-bench domain folder."""
    if isinstance(source, Suite):
        return source
    bundled = (
        load_domain(source).suite
        if isinstance(source, str) and source in installed_domains()
        else None
    )
    path = bundled or Path(source).expanduser().resolve()
    if not path.exists():
        raise InputError(
            f"no file or folder {path}, and {unknown('suite', source, installed_domains())}"
        )
    name = str(source if bundled else path)

    def state(files: list[Path]) -> object:
        return stamp(files), None if bundled else forget_edited()

    before = state(_loaded[name][1] if name in _loaded else [])
    if name not in _loaded or before != _loaded[name][2]:
        suite, files = _load(path, name, bundled is not None)
        _loaded[name] = suite, files, state(files)
    return _loaded[name][0]


def with_tasks(suite: Suite, tasks: Document) -> Suite:
    """The suite's domain, seed and other defaults, with the list under `tasks` in place of its own."""
    path = (load_domain(suite.source).suite if suite.bundled else None) or Path(suite.source)
    return _load(path, suite.source, False, tasks)[0]


def _load(
    path: Path, source: str, bundled: bool, instead: Document | None = None
) -> tuple[Suite, list[Path]]:
    imported = _imported(path)
    manifest, entries, files = imported or _written(path)
    entries = _listed(instead) if instead else entries
    defaults = manifest.validate(SuiteFile)
    # Our own tests check the bundled tasks, and those of another format are graded as they stand.
    shared = Resources(check_patterns=not (bundled or imported or instead))
    home = manifest.path if manifest.path.is_dir() else manifest.path.parent
    persona_files = [file for name in sorted(_PERSONA_FILES) if (file := home / name).is_file()]
    casting = Casting(
        tuple(persona for file in persona_files for persona in read_personas(file).values())
    )
    tasks: dict[str, Task] = {}

    def build(document: Document, at: Location = (), start: Start | None = None) -> Task:
        return TaskBuilder(document, at, manifest, defaults, shared).build(start)

    with manifest.blaming(["domain"]):
        domain = shared.domain(defaults.domain, home)[0] if defaults.generated else None
    for document, at in entries:
        task = defer(build, document, at, domain, defaults.tier) if domain else build(document, at)
        if tasks.setdefault(task.id, task) is not task:
            raise document.error([*at, "id"], f"another task already has the id {task.id!r}")
        if not domain and task.scenario.persona:
            with document.blaming([*at, "user", "persona"]):
                casting.pick(task.scenario.persona, seed=0)
    if not tasks:
        raise InputError(f"{path} holds no tasks; a task file ends in .yaml, .yml or .json")

    with manifest.blaming(["user"]):
        users = [u if u in ("scripted", "none") else Model.of(u) for u in defaults.user]
    if all(task.domain.alone for task in tasks.values()) and "scripted" not in users:
        users.insert(0, "none")
    with manifest.blaming(["judge"]):
        judges = tuple(map(Model.of, defaults.judge))
    pinned = defaults.user_prompt
    with manifest.blaming(["user_prompt"]):
        prompt = read_prompt(pinned if pinned in PROMPTS else home / pinned) if pinned else None
    suite = Suite(
        name=defaults.name or path.stem,
        source=source,
        tasks=tuple(tasks.values()),
        all_tasks=tasks,
        label=defaults.version,
        user=users[0] if users and (not bundled or users[0] == "none") else None,
        bundled=bundled,
        pinned_judge=judges,
        training=Training(domain, build) if bundled and domain and domain.training else None,
        pins=Pins(
            tuple(user for user in users if isinstance(user, Model)) or DEFAULT_MODELS,
            prompt,
            casting,
        ),
    )
    split = None if instead else defaults.split
    return suite.by_default(split), [*files, *shared.files, *persona_files, home / (pinned or "")]


_Found = tuple[Document, list[tuple[Document, Location]], list[Path]]
"""The manifest, where each task stands, and the paths to watch."""


@cache
def _importers() -> EntryPoints:
    return entry_points(group="agentgym.importers")


def _imported(path: Path) -> _Found | None:
    """An importer turns a folder that it recognises into the fields of `suite.yaml`, plus `tasks`."""
    if not path.is_dir() or any((path / name).exists() for name in _MANIFEST_NAMES):
        return None
    for importer in _importers():
        if converted := importer.load()(path):
            tasks = Document(path, {"tasks": converted.pop("tasks")})
            return Document(path, converted), _listed(tasks), [path, *path.iterdir()]
    return None


def _listed(tasks: Document) -> list[tuple[Document, Location]]:
    return [(tasks, ["tasks", index]) for index in range(len(tasks.data["tasks"]))]


def _written(path: Path) -> _Found:
    if path.name.lower() in _MANIFEST_NAMES:
        path = path.parent
    root = path if path.is_dir() else path.parent
    homes = [root, *(folder.parent for folder in [root, root.parent] if folder.name == "tasks")]
    manifests = [
        f for home in homes for f in sorted(home.iterdir()) if f.name.lower() in _MANIFEST_NAMES
    ]
    manifest = Document(manifests[0]) if manifests else Document(root / "suite.yaml", {})
    manifest.data = manifest.data or {}

    found = [path]
    if path.is_dir():
        found = _walk(path / "tasks") if (path / "tasks").is_dir() else sorted(path.iterdir())
        found = [file for file in found if not file.name.startswith(".") and file not in manifests]
        found = [file for file in found if file.name not in _PERSONA_FILES]
    elif path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path} is not a task file, which ends in .yaml, .yml or .json")
    entries: list[tuple[Document, Location]] = []
    for document in (
        Document(file) for file in found if file.suffix.lower() in _SUFFIXES and file.is_file()
    ):
        if isinstance(document.data, list):
            entries += [(document, [index]) for index in range(len(document.data))]
        elif document.data is not None:
            entries.append((document, []))
    watched = [file for file in found if file.is_dir() or file.suffix.lower() in _SUFFIXES]
    return manifest, entries, [*homes, *manifests, *watched]


def _walk(folder: Path) -> list[Path]:
    inside = (
        f
        for f in folder.rglob("*")
        if not any(p.startswith(".") for p in f.relative_to(folder).parts)
    )
    return [folder, *sorted(inside)]
