"""Build a commit's package, to learn what it requires and which files it generates."""

import configparser
import email
import re
import tomllib
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from agentgym_eval.sandbox import Folder

from ..layout import is_named_as_test
from ..sandbox.repository import Repository
from .environments import cutoff, program_of, python_for, uv
from .readying import BUILD_SETTINGS, last_release, metadata_file


@dataclass(frozen=True)
class Project:
    name: str
    requirements: list[str]
    """What the package and its tests need."""
    files: dict[str, str]
    """What installing it would add: its generated files, and its name and version."""


class _Wheel(NamedTuple):
    name: str
    declared: list[tuple[str, str]]
    files: dict[str, str]


_wheels: dict[object, _Wheel] = {}


def project_at(repository: Repository, day: date) -> Project:
    base = repository.checkout()
    wheel = _Wheel("unnamed-project", [], {})
    if _is_package(base.path):
        # Building takes as long as testing, so commits that would build alike share the result.
        settings = tuple(_text(base.path / name) for name in BUILD_SETTINGS)
        key = repository.path, cutoff(day), last_release(repository), settings
        wheel = _wheels.get(key) or _build(repository, day)
        if all("version" in path for path in wheel.files if path.endswith(".py")):
            _wheels[key] = wheel  # any other generated code could show another commit's fix
    declared = [*wheel.declared, *_declared(base.path)]
    requirements = _needed(declared, _imported_by_tests(base.path), wheel.name)
    return Project(wheel.name, requirements, wheel.files)


def _build(repository: Repository, day: date) -> _Wheel:
    """Build a commit's package with the tools of its day, and read the result."""
    work = Folder("builds")
    source = work.path / "source"
    source.mkdir()
    repository.copy_to(source)
    version = last_release(repository)
    uv(
        *["build", "--wheel", "--no-sources", f"--out-dir={work.path}", str(source)],
        f"--python={program_of(python_for(day))}",
        f"--exclude-newer={cutoff(day)}",
        SETUPTOOLS_SCM_PRETEND_VERSION=version,
        PDM_BUILD_SCM_VERSION=version,
        PBR_VERSION=version,
    )
    with zipfile.ZipFile(next(work.path.glob("*.whl"))) as wheel:
        built = {name: wheel.read(name) for name in wheel.namelist()}
    about = next(name for name in built if re.fullmatch(r"[^/]+\.dist-info/METADATA", name))
    metadata = email.message_from_bytes(built[about])
    declared = []
    for line in metadata.get_all("Requires-Dist", []):
        extra = re.search(r"""extra == ["']([^"']+)""", line)
        if extra:
            declared.append((extra[1], line.partition(";")[0]))
        else:
            declared.append(("", line))

    files = metadata_file(metadata["Name"], metadata["Version"])
    entry_points = next(iter(files)).replace("METADATA", "entry_points.txt")
    for name, content in built.items():
        if name == about.replace("METADATA", "entry_points.txt"):
            files[entry_points] = content.decode()
        elif name.endswith(".py"):
            files |= _if_generated(repository, name, content)
    return _Wheel(canonicalize_name(metadata["Name"]), declared, files)


def _if_generated(repository: Repository, name: str, content: bytes) -> dict[str, str]:
    """Return a wheel's module under its path in the repository, if the repository lacks it."""
    base = repository.checkout()
    for path in [f"src/{name}", name]:
        if (base.path / path).exists():
            return {}
        if "/" in name and (base.path / path).parent.is_dir():
            return {path: content.decode(errors="replace")}
    return {}


def _is_package(source: Path) -> bool:
    text = _text(source / "pyproject.toml")
    is_declared = re.search(r"(?m)^\[(project|build-system)\]", text)
    return bool(is_declared) or (source / "setup.py").exists()


def _declared(source: Path) -> Iterator[tuple[str, str]]:
    """Yield each requirement that is not in the package's metadata, after its list's name."""
    with suppress(tomllib.TOMLDecodeError):
        settings = tomllib.loads(_text(source / "pyproject.toml"))
        for group, lines in settings.get("dependency-groups", {}).items():
            yield from ((group, line) for line in lines if isinstance(line, str))
        poetry = settings.get("tool", {}).get("poetry", {})
        yield from (("dev", name) for name in poetry.get("dev-dependencies", {}))
        for group, table in poetry.get("group", {}).items():
            yield from ((group, name) for name in table.get("dependencies", {}))
    for pattern in ["*requirements*.txt", "requirements/*.txt", "test*/requirements*.txt"]:
        for file in source.glob(pattern):
            # Of a compiled list, only what was asked for, since the rest follows from that.
            asked = _text(file.with_suffix(".in")) or _text(file)
            for line in asked.splitlines():
                yield str(file.relative_to(source)), re.split(r"\s[#\\]", line)[0]
    with suppress(configparser.Error):
        tox = configparser.ConfigParser(interpolation=None)
        tox.read_string(_text(source / "tox.ini"))
        yield from (("tox", line) for line in tox.get("testenv", "deps").splitlines())


def _needed(declared: list[tuple[str, str]], imported: set[str], project: str) -> list[str]:
    """Choose the package's own requirements, and those that its tests use.

    Lists for developers also hold linters and the like, which are large and often do not install.
    """
    needed = {"pytest"}
    for group, line in declared:
        try:
            requirement = Requirement(line.strip())
        except InvalidRequirement:
            continue
        name = canonicalize_name(requirement.name)
        if requirement.url or name == project:
            continue
        if group in ("", "requirements.txt") and "==" not in str(requirement.specifier):
            needed.add(str(requirement))
            continue
        module = name.replace("-", "_")
        modules = {module, module.removeprefix("py"), module.removeprefix("python_")}
        is_for_tests = group in ("", "test", "tests", "testing") or name.startswith("pytest")
        if is_for_tests or modules & imported:
            # The date does the pinning, so that a robot's every update needs no new environment.
            ranges = [str(part) for part in requirement.specifier if part.operator != "=="]
            requirement.specifier = SpecifierSet(",".join(ranges))
            needed.add(str(requirement))
    return sorted(needed)


def _imported_by_tests(source: Path) -> set[str]:
    tests = [
        file
        for file in source.rglob("*.py")
        if file.name == "tests.py" or is_named_as_test(str(file.relative_to(source)))
    ]
    pattern = re.compile(r"""(?m)(?:^\s*(?:import|from) |importorskip\(["'])(\w+)""")
    return {name.lower() for file in tests for name in pattern.findall(_text(file))}


def _text(file: Path) -> str:
    if file.is_symlink() or not file.is_file():
        return ""
    return file.read_text(encoding="utf-8", errors="replace")
