"""What a checkout lacks before its tests can run: packages, generated files and pytest plugins."""

import configparser
import email
import re
import shlex
import tomllib
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from agentgym_eval import InputError
from agentgym_eval.sandbox import Folder

from ..cheats import is_test
from ..sandbox.repository import Repository, git
from ..sandbox.setting import Setting
from ..workspace import Workspace
from .environments import cutoff, program_of, python_for, uv

_LIST_PLUGINS = (
    "import importlib.metadata as m; [print('plugin', e.name, e.value) "
    "for d in m.distributions() for e in d.entry_points if e.group == 'pytest11']"
)
# These measure, shuffle, repeat, spread or redraw a run, which makes grading slow or unsteady.
_UNWANTED_PLUGIN = re.compile(
    r"(pytest_)?(agentgym|benchmark|codspeed|cov|memray|mypy|mypy_plugins|pretty|randomly|"
    r"random_order|rerunfailures|reverse|sugar|testmon|xdist)\b"
)
_NEEDED_OPTION = re.compile(r"(--asyncio-mode|--import-mode)[= ](\w+)")


@dataclass(frozen=True)
class Project:
    name: str
    requirements: list[str]
    """What the package and its tests need."""
    files: dict[str, str]
    """What installing it would add: its generated files, and its name and version."""


def project_at(repository: Repository, day: date) -> Project:
    """Build a commit's package with the tools of its day, and read the result."""
    work = Folder("builds")
    source = work.path / "source"
    source.mkdir()
    repository.copy_to(source)
    declared = list(_declared(source))
    imported = _imported_by_tests(source)
    if not ((source / "setup.py").exists() or _is_package(source)):
        return Project("unnamed-project", _needed(declared, imported, ""), {})
    version = _last_release(repository)
    uv(
        *["build", "--wheel", "--no-config", f"--out-dir={work.path}", str(source)],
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
    for line in metadata.get_all("Requires-Dist", []):
        extra = re.search(r"""extra == ["']([^"']+)""", line)
        if extra:
            declared.append((extra[1], line.partition(";")[0]))
        else:
            declared.append(("", line))

    files = {
        about: f"Metadata-Version: 2.1\nName: {metadata['Name']}\nVersion: {metadata['Version']}\n"
    }
    for name, content in built.items():
        if name.endswith(".dist-info/entry_points.txt"):
            files[name] = content.decode()
        elif name.endswith(".py"):
            files |= _if_generated(repository, name, content)
    name = canonicalize_name(metadata["Name"])
    return Project(name, _needed(declared, imported, name), files)


def _if_generated(repository: Repository, name: str, content: bytes) -> dict[str, str]:
    """Return a wheel's module under its path in the repository, if the repository lacks it."""
    base = repository.checkout()
    for path in [f"src/{name}", name]:
        if (base.path / path).exists():
            return {}
        if "/" in name and (base.path / path).parent.is_dir():
            return {path: content.decode(errors="replace")}
    return {}


def _last_release(repository: Repository) -> str:
    assert repository.path
    try:
        tag = git(repository.path, "describe", "--tags", "--abbrev=0", repository.version)
    except InputError:
        tag = ""
    number = re.search(r"\d+(\.\d+)+", tag)
    return number[0] if number else "0.0.0"


def _is_package(source: Path) -> bool:
    text = _text(source / "pyproject.toml")
    return bool(re.search(r"(?m)^\[(project|build-system)\]", text))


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
    tests = [file for file in source.rglob("*.py") if is_test(str(file.relative_to(source)))]
    pattern = re.compile(r"""(?m)(?:^\s*(?:import|from) |importorskip\(["'])(\w+)""")
    return {name.lower() for file in tests for name in pattern.findall(_text(file))}


def _text(file: Path) -> str:
    if file.is_symlink() or not file.is_file():
        return ""
    return file.read_text(encoding="utf-8", errors="replace")


def ready_for_tests(setting: Setting, options: Sequence[str] = ()) -> tuple[Setting, list[str]]:
    """Return the setting with its version files, and the options with its pytest plugins.

    A task needs both: `dict(setting.repository.files)` as `files`, and the `pytest_options`.
    """
    repository = setting.repository
    files = _version_files(setting) | dict(repository.files)
    setting = replace(setting, repository=replace(repository, files=tuple(files.items())))
    return setting, [*options, *plugin_options(setting, options)]


def _version_files(setting: Setting) -> dict[str, str | None]:
    return {}


def plugin_options(setting: Setting, given: Sequence[str] = ()) -> list[str]:
    """Return the options that load the installed pytest plugins, apart from any in `given`."""
    found = []
    if setting.python or setting.image:
        with closing(Workspace(setting)) as workspace:
            listed = workspace.run(f"python -c {shlex.quote(_LIST_PLUGINS)}").output
        named = {option.removeprefix("-p").strip().removeprefix("no:") for option in given}
        for name, module in sorted(set(re.findall(r"(?m)^plugin (\S+) (\S+)$", listed))):
            if not (_UNWANTED_PLUGIN.match(module) or named & {name, module}):
                found.append(f"-p{name}")
    for path in ["pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg"]:
        text = (setting.repository.original(path) or {}).get("text", "")
        for option, value in _NEEDED_OPTION.findall(text):
            can_be_used = option == "--import-mode" or "-pasyncio" in found
            if can_be_used and option not in " ".join([*given, *found]):
                found.append(f"{option}={value}")
    return found
