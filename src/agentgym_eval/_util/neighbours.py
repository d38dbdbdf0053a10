"""Run a user's files so that each imports the modules beside it, as if it were the only program.

Python has one table of modules, so two suites cannot both have a `pricing`:

    shop/tools.py    import pricing    must get shop/pricing.py
    bank/tools.py    import pricing    must get bank/pricing.py

A *neighbour* is such a module beside the importing file. A *unit* is a top-level module or package
that we run ourselves. Importing `shop/tools.py` goes like this:

1. `import_file` registers a unit for it, under a private name such as `_agentgym_tools_3f9a...`,
   which holds a hash of its path.
2. `_UnitFinder`, the first entry of `sys.meta_path`, finds that name. The unit runs the file with
   an `__import__` of its own in its builtins.
3. That `__import__` sees that `pricing` is a neighbour, registers a unit for it in turn, and
   imports `_agentgym_pricing_81c2...` instead. Other names go to Python unchanged.

There are two exceptions. A module that the host program could import too keeps its real name, so
that it stays one module. And a library may import a neighbour by its real name, as in
`mock.patch("pricing.rate")`. Once every other finder has failed, `_FallbackFinder` looks for a unit
on the call stack, and puts an *alias* of the neighbour in `sys.modules`. Aliases are dropped before
the next file is imported.

Units remember which files they ran and which names they imported, so that `forget_edited` can
unload an edited module and all that depend on it.
"""

import builtins
import importlib
import inspect
import sys
import sysconfig
import threading
from collections import Counter
from collections.abc import Collection, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from .files import file_times, fingerprint

_SDK = __name__.partition(".")[0]
_NOT_THE_PROJECT = [
    Path(sysconfig.get_path("stdlib")).resolve(),
    Path(__file__).resolve().parent.parent,
]

_units: dict[str, "_Unit"] = {}
_aliases: dict[str, ModuleType] = {}
_added_folders: dict[Path, list[Path]] = {}
"""For each folder, the folders that its files have put on `sys.path`."""
_lock = threading.RLock()  # It guards these tables. No module runs while it is held.
_edits = 0


def import_file(path: Path) -> ModuleType:
    """Import a file. It is run again if its text has changed since the last time."""
    with _lock:
        _drop_aliases()
        name = path.stem
        has_real_name = name in _units and name in sys.modules and find_usual(name) == path
        if not has_real_name:
            name = _private_name(path)
        unit = _units.get(name)
        if unit and path in unit.files and unit.source != path.read_bytes():
            _forget({name})
            name = _private_name(path)
        _register(name, path, [Path.cwd()])
    return importlib.import_module(name)


def import_module(name: str) -> ModuleType:
    """Import a module of the working directory, or an installed one."""
    if name.startswith(f"{_SDK}."):
        return importlib.import_module(name)
    return _Unit(Path.cwd() / "__main__.py", []).import_module(name)


def forget_edited() -> int:
    """Unload edited modules and those that import them, so that the next import runs them again.

    Returns a counter that goes up whenever a module is unloaded.
    """
    with _lock:
        edited = {name for name, unit in _units.items() if unit.is_edited()}
        if edited:
            _forget(edited)
        return _edits


def watch(file: Path) -> None:
    """Have the modules that are being imported run again once this data file has been edited."""
    with _lock:
        for unit in _units.values():
            if unit.is_running:
                unit.files[file] = file_times([file])


def watch_for(modules: Collection[Path], file: Path) -> None:
    """The same for modules that have been run already."""
    with _lock:
        for unit in _units.values():
            if not unit.files.keys().isdisjoint(modules):
                unit.files.setdefault(file, file_times([file]))


def folders_of(file: Path) -> list[Path]:
    """The folders in which a file looks for neighbours. It is empty unless we ran that file."""
    for unit in list(_units.values()):
        if file in unit.files:
            return unit.folders
    return []


def is_library(path: Path) -> bool:
    """Whether a file is installed or is the SDK's, and so is not part of the user's project."""
    if "site-packages" in path.parts or "dist-packages" in path.parts:
        return True
    return any(path.is_relative_to(folder) for folder in _NOT_THE_PROJECT)


def find_neighbour(name: str, folders: Sequence[Path]) -> Path | None:
    """Find the file or package for a top-level name. The first folder is the importer's own."""
    if name in (_SDK, "__main__") or (name in sys.stdlib_module_names and name in sys.modules):
        return None
    for folder in folders:
        if (folder / name / "__init__.py").is_file():
            place = folder / name
        elif (folder / f"{name}.py").is_file():
            place = folder / f"{name}.py"
        else:
            continue
        # Only a file right beside the importer may hide a library that is already in use.
        if folder != folders[0] and _is_loaded_library(name):
            return None
        return place
    return _find_namespace_package(name, folders)


def _find_namespace_package(name: str, folders: Sequence[Path]) -> Path | None:
    """A folder with no `__init__.py` is a package only if nothing else has its name."""
    for folder in folders:
        if not (folder / name).is_dir():
            continue
        usual = find_usual(name)
        if usual and (usual.is_file() or (usual / "__init__.py").is_file() or is_library(usual)):
            return None
        if any((folder / name).rglob("*.py")):
            return folder / name
    return None


def find_usual(name: str) -> Path | None:
    """Find the file or the package's folder that Python itself would take for a top-level name."""
    if name in sys.modules and name not in _aliases:
        return _place(getattr(sys.modules[name], "__spec__", None))
    for finder in list(sys.meta_path):
        if finder not in (_UnitFinder, _FallbackFinder):
            spec = finder.find_spec(name, None)
            if spec:
                return _place(spec)
    return None


def _place(spec: ModuleSpec | None) -> Path | None:
    """The folder of a package, or the file of any other module."""
    if not isinstance(spec, ModuleSpec):
        return None
    folder = next(iter(spec.submodule_search_locations or ()), None)
    if folder is not None:
        return Path(folder).resolve()
    if spec.origin and spec.has_location:
        return Path(spec.origin).resolve()
    return None


def _is_loaded_library(name: str) -> bool:
    if name not in sys.modules:
        return False
    place = find_usual(name)
    return place is not None and is_library(place)


class _Unit:
    """A top-level module or package that we run, with an `__import__` that finds its neighbours."""

    def __init__(self, place: Path, other_folders: Sequence[Path]) -> None:
        self.place = place
        self._other_folders = list(other_folders)
        self.files: dict[Path, object] = {}
        """The files that have been run, each with its modification time and size at that point."""
        self.source = b""
        """The text of the file that was run last."""
        self.names: dict[str, str] = {}
        """For each top-level name that it has imported, the module's name in `sys.modules`."""
        self._path_before: list[str] | None = None  # It is set only while a file is running.

    @property
    def folders(self) -> list[Path]:
        """The folders in which it looks for neighbours, in order."""
        home = self.place.parent
        return list(dict.fromkeys([home, *_added_folders.get(home, ()), *self._other_folders]))

    @property
    def is_running(self) -> bool:
        return self._path_before is not None

    def is_edited(self) -> bool:
        return any(file_times([file]) != old for file, old in list(self.files.items()))

    def run(self, module: ModuleType, file: Path) -> None:
        self.files[file] = file_times([file])
        # A cached .pyc would miss an edit within the same second.
        source = file.read_bytes()
        self.source = source
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        outer = self._path_before
        self._path_before = outer or list(sys.path)
        try:
            exec(compile(source, file, "exec", dont_inherit=True), vars(module))
            self._note_added_folders()
        finally:
            self._path_before = outer

    def import_module(self, name: str, package: str | None = None) -> ModuleType:
        name = self.loaded_name(name)
        if package:
            package = self.loaded_name(package)
        return importlib.import_module(name, package)

    def loaded_name(self, name: str) -> str:
        """The name in `sys.modules` of the module that this unit means by `name`."""
        top, dot, rest = name.partition(".")
        if top and self.names.get(top) not in sys.modules:
            with _lock:
                self.names[top] = self._resolve(top)
        return self.names.get(top, top) + dot + rest

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        # C code, such as pickle's, passes an empty list. It then looks in `sys.modules` under the
        # name that it gave, so that name must not be changed.
        if level or fromlist == []:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(self.loaded_name(name), globals, locals, fromlist)
        if module is importlib:
            return _UnitImportlib(self)
        return module

    def _resolve(self, name: str) -> str:
        """Register a top-level name as a unit if it is a neighbour. Returns the name to import."""
        self._note_added_folders()
        place = find_neighbour(name, self.folders)
        if place is None or _is_stub(name):
            return name
        if not _keeps_its_name(name, place):
            name = _private_name(place)
        # This unit's own folder is not passed on. Otherwise a module that two suites share would
        # depend on which of them imported it first.
        _register(name, place, self.folders[1:])
        return name

    def _note_added_folders(self) -> None:
        """Remember the folders that its code put on `sys.path`, as others may go in front later."""
        if self._path_before is None:
            return
        entries = Counter(sys.path) - Counter(self._path_before)
        added = [Path(entry).resolve() for entry in entries if not is_library(Path(entry))]
        home = self.place.parent
        _added_folders[home] = list(dict.fromkeys([*added, *_added_folders.get(home, ())]))


def _is_stub(name: str) -> bool:
    """Whether the host program has put a mock or a hand-made module in `sys.modules`."""
    if name not in sys.modules:
        return False
    return not isinstance(getattr(sys.modules[name], "__spec__", None), ModuleSpec)


def _keeps_its_name(name: str, place: Path) -> bool:
    """Whether the host program has this module under its real name, or would get it by that."""
    if name in _aliases or (name not in sys.modules and _private_name(place) in sys.modules):
        return False
    usual = find_usual(name)
    return usual == place.resolve() or (usual is None and place.parent == Path.cwd())


def _private_name(place: Path) -> str:
    """A module name made from a path. It is the same in every process, as pickle needs."""
    return f"_agentgym_{place.stem.replace('.', '_')}_{fingerprint(ascii(str(place.resolve())))}"


def _register(name: str, place: Path, other_folders: Sequence[Path]) -> None:
    """Make a unit ready to be imported under this name."""
    if _UnitFinder not in sys.meta_path:
        sys.meta_path.insert(0, _UnitFinder)
        sys.meta_path.append(_FallbackFinder)
    unit = _units.get(name)
    is_about_to_run = unit is not None and unit.place == place and not unit.files
    if name not in sys.modules and not is_about_to_run:
        _units[name] = _Unit(place, other_folders)


def _forget(names: set[str]) -> None:
    """Unload these units, then the units that import them, and so on."""
    global _edits
    _edits += 1
    _drop_aliases()
    while names:
        for name in names:
            unit = _units.pop(name)
            # The host may since have put another module under this name.
            if find_usual(name) == unit.place.resolve():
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


class _UnitLoader(SourceFileLoader):
    """Has a unit run a source file."""

    unit: _Unit

    def exec_module(self, module: ModuleType) -> None:
        self.unit.run(module, Path(self.path))


class _AliasLoader:
    """Loads a module by putting another in its place in `sys.modules`."""

    def __init__(self, target: str) -> None:
        self._target = target

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        sys.modules[name] = importlib.import_module(self._target)
        if "." not in name:
            _aliases[name] = sys.modules[name]


class _UnitFinder:
    """Finds the units, and the submodules of units and aliases."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        top, dot, rest = name.partition(".")
        if dot and top in _aliases:
            real_name = f"{_aliases[top].__name__}.{rest}"
            return _alias_spec(name, real_name, PathFinder.find_spec(name, path))
        unit = _units.get(top)
        if unit is None:
            return None
        spec = None
        if dot:
            if find_usual(top) == unit.place.resolve():
                spec = PathFinder.find_spec(name, path)
        elif target or not unit.files:  # This is a reload, or the first import.
            spec = _unit_spec(name, unit.place)
        if spec and spec.origin and isinstance(spec.loader, SourceFileLoader):
            loader = _UnitLoader(name, spec.origin)
            loader.unit = unit
            spec.loader = loader
        return spec


class _FallbackFinder:
    """Finds a neighbour that a library imports by its real name, as pickle and mock.patch do."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        if path is not None:  # It is a submodule.
            return None
        frame = inspect.currentframe()
        while frame:
            unit = getattr(frame.f_builtins.get("__import__"), "__self__", None)
            if isinstance(unit, _Unit):
                found = PathFinder.find_spec(name, [str(folder) for folder in unit.folders])
                if found:
                    return _alias_spec(name, unit.loaded_name(name), found)
            frame = frame.f_back
        return None


def _alias_spec(name: str, target: str, found: ModuleSpec | None) -> ModuleSpec | None:
    """A spec like `found`, except that importing it gives the module named `target`."""
    if found is None or target == name:
        return found
    spec = ModuleSpec(name, _AliasLoader(target), origin=found.origin)  # type: ignore[arg-type]
    spec.submodule_search_locations = found.submodule_search_locations
    return spec


def _unit_spec(name: str, place: Path) -> ModuleSpec | None:
    if place.is_file():
        return spec_from_file_location(name, place, submodule_search_locations=None)
    if (place / "__init__.py").is_file():
        return spec_from_file_location(
            name, place / "__init__.py", submodule_search_locations=[str(place)]
        )
    if not place.is_dir():
        return None
    spec = ModuleSpec(name, None)
    spec.submodule_search_locations = [str(place)]
    return spec


class _UnitImportlib(ModuleType):
    """The `importlib` that a unit gets, since the real `import_module` bypasses `__import__`."""

    def __init__(self, unit: _Unit) -> None:
        super().__init__("importlib")
        self.import_module = unit.import_module

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib, name)
