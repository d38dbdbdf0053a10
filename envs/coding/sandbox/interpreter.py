"""The parts of the host that a bubblewrap sandbox sees: system programs, one Python, and pytest."""

import glob
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote, urlsplit

from agentgym_eval import InputError
from agentgym_eval.sandbox import hidden, read_only, scratch_home, system_mounts

_OWN_ETC = {
    "hosts": "127.0.0.1 localhost sandbox\n",
    "passwd": "dev:x:1000:1000::/tmp/home:/bin/sh\n",
}
_PYTEST = ["pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments"]
_LOOKED_UP = re.compile(
    r"(?m)^(?:Metadata-Version|Name|Version|Summary|Author.*?|Requires-\w+|Provides-Extra):.*"
)
_DESCRIBE = (
    "import importlib.util, json, site, sys; "
    "has_pytest = bool(importlib.util.find_spec('pytest')); "
    "print(json.dumps([sys.prefix, sys.base_prefix, site.getsitepackages(), has_pytest]))"
)


@dataclass(frozen=True)
class Interpreter:
    program: str
    prefixes: tuple[Path, ...]
    sites: tuple[Path, ...] = ()
    """The only folders of installed packages that stay visible."""
    has_pytest: bool = True

    def mounts(self, packages: frozenset[str]) -> list[str]:
        """Return bubblewrap's arguments.

        They hide any installed copy of `packages`, and of the bundled answers. Of its metadata,
        which holds a later README, they leave only what programs look up.
        """
        arguments = system_mounts(self.prefixes)
        for name in _OWN_ETC:
            arguments += read_only(_etc() / name, f"/etc/{name}")
        prefixes = sorted({Path("/usr"), Path("/usr/local"), *self.prefixes})
        visible = {site.resolve() for site in self.sites}
        modules = packages | {"agentgym_eval"}
        names = sorted([*modules, *(f"{name}.py" for name in modules)])
        covered = []
        for prefix in prefixes:
            for site in prefix.glob("lib*/python3*/*-packages"):
                if site.resolve() in visible:
                    covered += [site / name for name in names]
                    for name in modules:
                        covered += site.glob(f"__pycache__/{glob.escape(name)}.*")
                    for about in _installs(site, modules):
                        arguments += ["--ro-bind", str(_trimmed(about)), str(about)]
                        covered += _elsewhere(about, modules, prefixes)
                else:
                    covered.append(site)
        for path in covered:
            arguments += hidden(path)
        return arguments


def _installs(site: Path, modules: frozenset[str]) -> Iterator[Path]:
    """Yield the metadata folders of these modules, and of every editable install."""
    for about in sorted([*site.glob("*.dist-info/"), *site.glob("*.egg-info/")]):
        listed = _text(about / "RECORD") + _text(about / "top_level.txt")
        if _editable_source(about) or modules.intersection(re.findall(r"(?m)^\w+", listed)):
            yield about


def _editable_source(about: Path) -> Path | None:
    with suppress(ValueError, KeyError, TypeError):
        origin = json.loads(_text(about / "direct_url.json"))
        if origin["dir_info"]["editable"]:
            return Path(unquote(urlsplit(origin["url"]).path))
    return None


def _elsewhere(about: Path, modules: frozenset[str], prefixes: list[Path]) -> list[Path]:
    """Return an install's documents under `share`, and its checkout if a mount would show it."""
    shared = re.findall(r"(?m)^(?:\.\./)+share/[^,]+", _text(about / "RECORD"))
    paths = [Path(os.path.normpath(about.parent / path)) for path in shared]
    source = _editable_source(about)
    if source and any(prefix in source.parents for prefix in prefixes):
        holds_python = any(prefix.is_relative_to(source) for prefix in prefixes)
        found = {path.stem for path in [*source.glob("*"), *source.glob("src/*")]}
        if found & modules and not holds_python:
            paths.append(source)
    # A virtual environment's lib64 is a link to its lib, and is mounted as well.
    twins = [Path(str(path).replace("/lib/", "/lib64/", 1)) for path in paths]
    return sorted({*paths, *twins})


@cache
def _trimmed(about: Path) -> Path:
    """Copy a metadata folder's name, version, requirements and entry points."""
    copy = Path(tempfile.mkdtemp(dir=scratch_home("metadata")))
    copy.chmod(0o755)
    texts = {"entry_points.txt": _text(about / "entry_points.txt")}
    for name in ["METADATA", "PKG-INFO"]:
        heading = _text(about / name).partition("\n\n")[0]
        texts[name] = "".join(f"{line}\n" for line in _LOOKED_UP.findall(heading))
    for name, text in texts.items():
        if text:
            (copy / name).write_text(text, encoding="utf-8")
            (copy / name).chmod(0o644)
    return copy


def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace") if file.is_file() else ""


@cache
def _etc() -> Path:
    for name, text in _OWN_ETC.items():
        (scratch_home("etc") / name).write_text(text)
        (scratch_home("etc") / name).chmod(0o644)
    return scratch_home("etc")


@cache
def interpreter(python: str | None) -> Interpreter:
    """Describe a Python. The default is our own, without any installed package."""
    if python is None:
        program = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
        return Interpreter(str(program), _both_spellings(sys.base_prefix))
    folder, mined, _ = python.rpartition("/.venvs/")
    if mined and not Path(python).exists():
        raise InputError(f"there is no {python}; make it with: agentgym coding rebuild {folder}")
    try:
        done = subprocess.run(
            [python, "-I", "-c", _DESCRIBE], capture_output=True, text=True, timeout=60, check=True
        )
        prefix, base, sites, has_pytest = json.loads(done.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        raise InputError(f"{python} is not a Python, 3.5 or later") from None
    return Interpreter(python, _both_spellings(prefix, base), tuple(map(Path, sites)), has_pytest)


def _both_spellings(*folders: str) -> tuple[Path, ...]:
    return tuple(
        {path: None for folder in map(Path, folders) for path in [folder, folder.resolve()]}
    )


@cache
def pytest_files() -> list[Path]:
    """Our own pytest and what it imports.

    All of it is pure Python, so it also runs in a container.
    """
    try:
        import pytest  # noqa: F401  (this also compiles it, which a sandbox could not)
    except ImportError:
        raise InputError(
            "the coding environment needs pytest: install the extra agentgym-eval[coding]"
        ) from None
    specs = [find_spec(name) for name in _PYTEST]
    origins = [Path(spec.origin) for spec in specs if spec and spec.origin]
    modules = [origin.parent if origin.name == "__init__.py" else origin for origin in origins]
    return modules + [
        about for module in modules for about in module.parent.glob(f"{module.name}-*.dist-info")
    ]
