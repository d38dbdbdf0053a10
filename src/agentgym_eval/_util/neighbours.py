"""Run a user's files so that each imports the modules beside it, as it would if it were the only program.

Python has one table of modules, so two folders cannot both have a `utils`. A file that we run therefore gets its own
`__import__`, which loads a neighbour under a name made from its path. A module that the host program could import too
keeps its real name, and so stays one module.
"""

import builtins
import importlib
import inspect
import sys
import sysconfig
import threading
from collections import Counter
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from .files import fingerprint, stamp

_SDK = __name__.partition(".")[0]
_NOT_THE_PROJECT = [
    Path(sysconfig.get_path("stdlib")).resolve(),
    Path(__file__).resolve().parent.parent,
]

_units: dict[str, "_Unit"] = {}
_aliases: dict[str, ModuleType] = {}
_added: dict[Path, list[Path]] = {}
"""For each folder, those that its files have put on `sys.path`."""
_lock = threading.RLock()  # for these tables. No module runs while it is held.
_edits = 0


def import_file(path: Path) -> ModuleType:
    """The module of this file, which is run again if its text has changed."""
    with _lock:
        _drop_aliases()
        imported = (
            path.stem in _units and path.stem in sys.modules and find_usual(path.stem) == path
        )
        name = path.stem if imported else _private_name(path)
        if (
            name in _units
            and path in _units[name].files
            and _units[name].source != path.read_bytes()
        ):
            _forget({name})
            name = _private_name(path)
        _register(name, path, [Path.cwd()])
    return importlib.import_module(name)


def import_module(name: str) -> ModuleType:
    """A module of the working directory, or an installed one."""
    if name.startswith(f"{_SDK}."):
        return importlib.import_module(name)
    return _Unit(Path.cwd() / "__main__.py", []).import_module(name)


def forget_edited() -> int:
    """Have edited modules, and those that import them, run again when next imported. The result changes if any was."""
    with _lock:
        edited = {name for name, unit in _units.items() if unit.is_edited()}
        if edited:
            _forget(edited)
        return _edits


def folders_of(file: Path) -> list[Path]:
    """Where a file that we ran looks for its imports before Python does. Empty for any other file."""
    return next((unit.folders for unit in list(_units.values()) if file in unit.files), [])


def is_library(path: Path) -> bool:
    """Whether a file is installed or is ours, as against a part of the user's project."""
    return bool({"site-packages", "dist-packages"} & set(path.parts)) or any(
        map(path.is_relative_to, _NOT_THE_PROJECT)
    )


def find_neighbour(name: str, folders: Sequence[Path]) -> Path | None:
    """The file or package that a top-level name stands for in these folders. The first is the importer's own."""
    if name in (_SDK, "__main__") or (name in sys.stdlib_module_names and name in sys.modules):
        return None
    for folder in folders:
        for place, file in [
            (folder / name, folder / name / "__init__.py"),
            (folder / f"{name}.py",) * 2,
        ]:
            if file.is_file():
                return None if folder != folders[0] and _is_loaded_library(name) else place
    # A folder with no __init__.py is a package only if nothing else has its name.
    for folder in folders:
        if (folder / name).is_dir():
            usual = find_usual(name)
            if usual and (
                usual.is_file() or (usual / "__init__.py").is_file() or is_library(usual)
            ):
                return None
            if any((folder / name).rglob("*.py")):
                return folder / name
    return None


def find_usual(name: str) -> Path | None:
    """The file or the package's folder that Python itself would take for a top-level name."""
    if name in sys.modules and name not in _aliases:
        return _place(getattr(sys.modules[name], "__spec__", None))
    finders = [finder for finder in sys.meta_path if finder not in (_Finder, _LastResort)]
    return _place(next(filter(None, (finder.find_spec(name, None) for finder in finders)), None))


def _place(spec: ModuleSpec | None) -> Path | None:
    if not isinstance(spec, ModuleSpec):
        return None
    for folder in spec.submodule_search_locations or ():
        return Path(folder).resolve()
    return Path(spec.origin).resolve() if spec.origin and spec.has_location else None


def _is_loaded_library(name: str) -> bool:
    place = find_usual(name) if name in sys.modules else None
    return place is not None and is_library(place)


class _Unit:
    """A top-level module or package that we run, and what its imports stand for."""

    def __init__(self, place: Path, further: Sequence[Path]) -> None:
        self.place = place
        self._further = list(further)
        self.files: dict[Path, object] = {}
        """Those that have been run, with their stamps."""
        self.source = b""
        """Of the file that was run last."""
        self.names: dict[str, str] = {}
        """For each top-level name that it has imported, the one in `sys.modules`."""
        self._path_before: list[str] | None = None

    @property
    def folders(self) -> list[Path]:
        home = self.place.parent
        return list(dict.fromkeys([home, *_added.get(home, ()), *self._further]))

    def is_edited(self) -> bool:
        return any(stamp([file]) != old for file, old in list(self.files.items()))

    def run(self, module: ModuleType, file: Path) -> None:
        self.files[file] = stamp([file])
        self.source = source = (
            file.read_bytes()
        )  # not a .pyc, which misses an edit within the same second
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        outer, self._path_before = self._path_before, self._path_before or list(sys.path)
        try:
            exec(compile(source, file, "exec", dont_inherit=True), vars(module))
            self._note_added_folders()
        finally:
            self._path_before = outer

    def import_module(self, name: str, package: str | None = None) -> ModuleType:
        return importlib.import_module(self._full_name(name), package and self._full_name(package))

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        # C code, such as pickle's, passes an empty list, and then looks in `sys.modules` under the name that it gave.
        if level or fromlist == []:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(self._full_name(name), globals, locals, fromlist)
        return _Importlib(self) if module is importlib else module

    def _full_name(self, name: str) -> str:
        top, dot, rest = name.partition(".")
        if top and self.names.get(top) not in sys.modules:
            with _lock:
                self.names[top] = self._resolve(top)
        return self.names.get(top, top) + dot + rest

    def _resolve(self, name: str) -> str:
        self._note_added_folders()
        place = find_neighbour(name, self.folders)
        if place is None:
            return name
        if name in sys.modules and not isinstance(
            getattr(sys.modules[name], "__spec__", None), ModuleSpec
        ):
            return name  # the host program has put a stub there
        chosen = name if _keeps_its_name(name, place) else _private_name(place)
        # Not this unit's home, or a module that two suites share would depend on which of them came first.
        _register(chosen, place, self.folders[1:])
        return chosen

    def _note_added_folders(self) -> None:
        """Folders that its code puts on `sys.path` are its own too, whatever another's puts in front later."""
        if self._path_before is None:
            return
        entries = Counter(sys.path) - Counter(self._path_before)
        added = [Path(entry).resolve() for entry in entries if not is_library(Path(entry))]
        _added[self.place.parent] = list(
            dict.fromkeys([*added, *_added.get(self.place.parent, ())])
        )


def _keeps_its_name(name: str, place: Path) -> bool:
    """Whether the host program has this module under its real name, or would get it by that name."""
    if name in _aliases or (name not in sys.modules and _private_name(place) in sys.modules):
        return False
    usual = find_usual(name)
    return usual == place.resolve() or (usual is None and place.parent == Path.cwd())


def _private_name(place: Path) -> str:
    """The same in every process, so that what the module defines can be pickled for a worker."""
    return f"_agentgym_{place.stem.replace('.', '_')}_{fingerprint(ascii(str(place.resolve())))}"


def _register(name: str, place: Path, further: Sequence[Path]) -> None:
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
        sys.meta_path.append(_LastResort)
    waiting = name in _units and _units[name].place == place and not _units[name].files
    if name not in sys.modules and not waiting:
        _units[name] = _Unit(place, further)


def _forget(names: set[str]) -> None:
    global _edits
    _edits += 1
    _drop_aliases()
    while names:
        for name in names:
            unit = _units.pop(name)
            if (
                find_usual(name) == unit.place.resolve()
            ):  # or the host has since put another module there
                _unload(name)
        names = {name for name, unit in _units.items() if not names.isdisjoint(unit.names.values())}
    importlib.invalidate_caches()


def _drop_aliases() -> None:
    while _aliases:
        name, module = _aliases.popitem()
        if sys.modules.get(name) is module:
            _unload(name)


def _unload(top: str) -> None:
    for name in list(sys.modules):
        if name.partition(".")[0] == top:
            del sys.modules[name]


class _Loader(SourceFileLoader):
    unit: _Unit

    def exec_module(self, module: ModuleType) -> None:
        self.unit.run(module, Path(self.path))


class _Alias:
    """Loads a module by putting another in its place."""

    def __init__(self, target: str) -> None:
        self._target = target

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        sys.modules[name] = importlib.import_module(self._target)
        if "." not in name:
            _aliases[name] = sys.modules[name]


class _Finder:
    """Finds the units, and the modules inside them."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        top, dot, rest = name.partition(".")
        if dot and top in _aliases:
            return _alias(
                name, f"{_aliases[top].__name__}.{rest}", PathFinder.find_spec(name, path)
            )
        unit = _units.get(top)
        if unit is None:
            return None
        if dot:
            spec = (
                PathFinder.find_spec(name, path)
                if find_usual(top) == unit.place.resolve()
                else None
            )
        else:
            spec = _spec(name, unit.place) if target or not unit.files else None
        if spec and spec.origin and isinstance(spec.loader, SourceFileLoader):
            spec.loader = loader = _Loader(name, spec.origin)
            loader.unit = unit
        return spec


class _LastResort:
    """Finds a neighbour for a library that imports it by name on a file's behalf, as pickle and mock.patch do."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        frame = inspect.currentframe() if path is None else None
        while frame:
            unit = getattr(frame.f_builtins.get("__import__"), "__self__", None)
            if isinstance(unit, _Unit):
                found = PathFinder.find_spec(name, [str(folder) for folder in unit.folders])
                if found:
                    return _alias(name, unit._full_name(name), found)
            frame = frame.f_back
        return None


def _alias(name: str, target: str, found: ModuleSpec | None) -> ModuleSpec | None:
    if found is None or target == name:
        return found
    spec = ModuleSpec(name, _Alias(target), origin=found.origin)  # type: ignore[arg-type]
    spec.submodule_search_locations = found.submodule_search_locations
    return spec


def _spec(name: str, place: Path) -> ModuleSpec | None:
    file = place / "__init__.py" if place.is_dir() else place
    if file.is_file():
        return spec_from_file_location(
            name, file, submodule_search_locations=[str(place)] if file != place else None
        )
    if not place.is_dir():
        return None
    spec = ModuleSpec(name, None)
    spec.submodule_search_locations = [str(place)]
    return spec


class _Importlib(ModuleType):
    """`importlib` as a unit sees it, since the real `import_module` does not go through `__import__`."""

    def __init__(self, unit: _Unit) -> None:
        super().__init__("importlib")
        self.import_module = unit.import_module

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib, name)
